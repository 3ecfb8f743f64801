"""Paths on any `pyarrow.fs` filesystem, and writing that is all or nothing."""

import os
import posixpath
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import pyarrow as pa
from pyarrow import fs

from streamgda.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str] | fs.SubTreeFileSystem
PATH_TYPES = (str, os.PathLike, fs.SubTreeFileSystem)

PARQUET, GDA = "Parquet", ".gda"
MAGIC = {PARQUET: b"PAR1", GDA: b"\x89GDA\r\n\x1a\n"}


@dataclass(frozen=True)
class Place:
    """A path and its filesystem. It prints without the credentials that a URI may hold."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def of(cls, given: PathLike) -> "Place":
        """Locate a local path, a URI, or the base of a `SubTreeFileSystem`."""
        if isinstance(given, fs.SubTreeFileSystem):
            return cls(given.base_fs, given.base_path.rstrip("/"))
        text = os.fspath(given)
        if not text:
            raise InputError("A path is empty. Name a file or folder.")
        if "://" not in text:
            return cls(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text)))
        try:
            filesystem, path = fs.FileSystem.from_uri(text)
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"The {text.partition('://')[0]}:// URI can't be opened ({type(error).__name__}). "
                "Check its scheme, escaping, region and credentials, or pass a pyarrow.fs."
                "SubTreeFileSystem."
            ) from None
        return cls(filesystem, path.rstrip("/"))

    def __hash__(self) -> int:
        return hash(self.path)

    def __str__(self) -> str:
        return self.path if self.is_local else f"{self.filesystem.type_name}://{self.path}"

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def identity(self) -> str:
        """The same for every route to one file."""
        return os.path.realpath(self.path) if self.is_local else str(self)

    def at(self, path: str) -> "Place":
        return replace(self, path=path)

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def hidden_sibling(self) -> "Place":
        """An unused name in the same folder, which readers of Parquet folders pass over."""
        folder, name = posixpath.split(self.path)
        return self.at(posixpath.join(folder, f".{name[:100]}.{secrets.token_hex(6)}.tmp"))


@contextmanager
def reading(place: Place, what: str) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{place} doesn't exist. Check the path.") from error
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"{place} can't be read as {what}: {cause}. Check that it is reachable and whole."
        ) from error


@contextmanager
def opened(place: Place, what: str) -> Iterator[pa.NativeFile]:
    """A file to read, whose failures are as for `reading`."""
    with reading(place, what), place.filesystem.open_input_file(place.path) as file:
        yield file


def format_of(place: Place) -> str | None:
    """PARQUET or GDA, if a file is there and starts like one."""
    if not place.info().is_file:
        return None
    with place.filesystem.open_input_file(place.path) as file:
        start = file.read(max(map(len, MAGIC.values())))
    return next((name for name, magic in MAGIC.items() if start.startswith(magic)), None)


def check_destination(place: Place, kind: str = "text") -> None:
    """Refuse a place where no file can go, or where one would replace data of another kind."""
    if place.info().type not in (fs.FileType.File, fs.FileType.NotFound):
        raise InputError(f"{place} is a folder or a device. Name a file to write.")
    if place.is_local and not os.path.isdir(folder := os.path.dirname(place.path)):
        raise InputError(f"The folder {folder} doesn't exist. Create it, or write elsewhere.")
    if (held := format_of(place)) not in (None, kind):
        raise InputError(f"Writing {place} would overwrite a {held} file. Write elsewhere.")


@contextmanager
def replacing(place: Place, kind: str = "text") -> Iterator[pa.NativeFile]:
    """A stream whose content takes the place of `place` only once it is complete."""
    check_destination(place, kind)
    if place.is_local:
        place = place.at(place.identity)  # Write through a symbolic link.
    temporary = place.hidden_sibling()
    try:
        with place.filesystem.open_output_stream(temporary.path, compression=None) as stream:
            if place.is_local and os.path.exists(place.path):
                os.chmod(temporary.path, os.stat(place.path).st_mode)  # Private stays private.
            yield stream
        if place.is_local:
            with open(temporary.path, "rb") as written:
                os.fsync(written.fileno())
        place.filesystem.move(temporary.path, place.path)
    except BaseException as error:
        with suppress(OSError):
            place.filesystem.delete_file(temporary.path)
        if isinstance(error, OSError):
            cause = os.strerror(error.errno) if error.errno else error
            error.strerror = f"{place} wasn't written, and is as it was: {cause}"
            error.args = (error.strerror,)
        raise


def write_text(place: Place, text: str) -> None:
    with replacing(place) as stream:
        stream.write(text.encode())
