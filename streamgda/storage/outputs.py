"""The one rule for what an output may replace, and writing that is all or nothing.

An output never replaces an input. It replaces only an empty file or an earlier output of its own
kind, unless the user passes `overwrite`.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

from streamgda.errors import InputError
from streamgda.storage.paths import Location, format_of

# Suffixes that promise a format. Any other, or none, suits every output.
_FORMAT_SUFFIXES = frozenset({
    ".arrow", ".csv", ".feather", ".gda", ".gz", ".htm", ".html", ".jpg", ".json", ".jsonl",
    ".npy", ".npz", ".onnx", ".orc", ".parq", ".parquet", ".pdf", ".pmml", ".png", ".pq", ".sql",
    ".svg", ".tsv", ".xls", ".xlsx", ".zip",
})  # fmt: skip
_OPENING_BYTES = 1 << 16


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that the library writes."""

    name: str  # for messages, such as "a report"
    suffixes: tuple[str, ...]  # the usual one first
    recognises: Callable[[pa.NativeFile], bool]  # whether a file is an earlier one


def opens_with(pattern: bytes) -> Callable[[pa.NativeFile], bool]:
    """Recognises the files whose start matches a regular expression."""
    return lambda file: re.match(pattern, file.read(_OPENING_BYTES)) is not None


def _described(location: Location) -> str:
    if location.info().type == fs.FileType.Directory:
        return "files"
    known = format_of(location)
    return f"a {known} file" if known else "a file"


@dataclass(frozen=True)
class Output:
    """Where a file is to go, and what it may replace there."""

    location: Location
    kind: OutputKind
    overwrite: bool = False

    def replaces_input(self) -> InputError:
        """The error for a destination that the job reads."""
        return InputError(
            f"The destination {self.location} is, or holds, an input: writing would overwrite "
            f"{_described(self.location)} that the job may be reading. Write elsewhere."
        )

    def check_spares(self, inputs: Iterable[Location]) -> None:
        """Refuse to replace any of these files."""
        if self.location.info().type == fs.FileType.NotFound:
            return
        destination = self.location.identity.rstrip("/") + "/"
        if any(f"{location.identity}/".startswith(destination) for location in inputs):
            raise self.replaces_input()

    def is_earlier_output(self) -> bool:
        if not self.location.info().is_file:
            return False
        with self.location.filesystem.open_input_file(self.location.path) as file:
            return self.kind.recognises(file)

    def check(self) -> None:
        """Refuse a place where no such file can go, or where it would replace other data."""
        location = self.location
        found = self.location.info()
        if found.type not in (fs.FileType.File, fs.FileType.NotFound):
            raise InputError(f"{location} is a folder or a device. Name a file to write.")
        if location.is_local and not os.path.isdir(location.parent.path):
            raise InputError(
                f"The folder {location.parent} doesn't exist. Create it, or write elsewhere."
            )
        if found.size and self.is_earlier_output():
            return
        if found.size and not self.overwrite:
            raise InputError(
                f"Writing {location} would overwrite {_described(location)} that isn't "
                f"{self.kind.name}. Write elsewhere, or pass overwrite=True (--overwrite)."
            )
        if location.suffix in _FORMAT_SUFFIXES and location.suffix not in self.kind.suffixes:
            raise InputError(
                f"{location} is named as a {location.suffix} file, but would be {self.kind.name}. "
                f"Name a {self.kind.suffixes[0]} file."
            )

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """A stream whose content takes the destination's place only once it is complete."""
        self.check()
        location = self.location.resolved()
        temporary = location.unused_sibling()
        try:
            with location.filesystem.open_output_stream(temporary.path, compression=None) as stream:
                keep_private(location, temporary)
                yield stream
            if location.is_local:
                with open(temporary.path, "rb") as written:
                    os.fsync(written.fileno())
            move(temporary, location)
        except BaseException as error:
            with suppress(OSError):
                location.filesystem.delete_file(temporary.path)
            if isinstance(error, OSError):
                cause = os.strerror(error.errno) if error.errno else error
                error.strerror = f"{location} wasn't written, and is as it was: {cause}"
                error.args = (error.strerror,)
            raise

    def write_text(self, text: str) -> None:
        with self.open() as stream:
            stream.write(text.encode(errors="backslashreplace"))


def keep_private(old: Location, new: Location) -> None:
    """Give what is about to be written the permissions of what it will replace."""
    if old.is_local and os.path.exists(old.path):
        shutil.copymode(old.path, new.path)


def move(source: Location, target: Location) -> None:
    if source.is_local:
        os.replace(source.path, target.path)
        return
    try:
        source.filesystem.move(source.path, target.path)
    except NotImplementedError:  # A flat store, such as Azure Blob, can only copy.
        source.filesystem.copy_file(source.path, target.path)
        source.filesystem.delete_file(source.path)
