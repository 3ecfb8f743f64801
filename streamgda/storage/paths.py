"""Paths on any `pyarrow.fs` filesystem, and reading from them."""

import os
import posixpath
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import TypeAlias
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from streamgda.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str] | fs.SubTreeFileSystem
PATH_TYPES = (str, os.PathLike, fs.SubTreeFileSystem)

PARQUET = "Parquet"
GDA = ".gda"
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
MAGIC = {PARQUET: b"PAR1", GDA: b"\x89GDA\r\n\x1a\n"}

# Only `?key=value` starts a URI's options. Any other question mark belongs to a glob.
_URI = re.compile(r"(?P<host>.*?://[^/?]*)(?P<path>.*?)(?P<options>\?\w+=[^?]*)?", re.DOTALL)
_LONGEST_STEM = 200  # bytes: most filesystems allow 255 for a whole name


def _absolute(path: str) -> str:
    """What the system would open, which follows a link before it takes a `..`."""
    parts = PurePath(path).parts
    if ".." not in parts:
        return os.path.abspath(path)
    through_last = len(parts) - parts[::-1].index("..")
    folder = os.path.join(*parts[:through_last])
    if not os.path.isdir(folder):
        raise InputError(f"{folder} doesn't exist. Check the path, and put no glob before '..'.")
    return os.path.join(os.path.realpath(folder), *parts[through_last:])


def _open_uri(uri: str) -> tuple[fs.FileSystem, str]:
    parts = _URI.fullmatch(uri)
    assert parts is not None
    path = parts["path"]
    options = parts["options"] or ""
    if uri.startswith("file://"):  # It has no options, so this is a glob such as "?=1".
        path += options
        options = ""
    escaped = parts["host"] + quote(path, safe="/%") + options
    try:
        return fs.FileSystem.from_uri(escaped)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"The {uri.partition('://')[0]}:// URI can't be opened ({type(error).__name__}). "
            "Check its scheme, escaping, region and credentials, or pass a pyarrow.fs."
            "SubTreeFileSystem."
        ) from None


def require_utf8(path: str | bytes) -> None:
    """Arrow can't spell any other path."""
    try:
        os.fsencode(path).decode()
    except UnicodeError:
        raise InputError(f"The path {os.fsencode(path)!r} isn't UTF-8. Rename it.") from None


@dataclass(frozen=True)
class Location:
    """A path and its filesystem. It prints without the credentials that a URI may hold."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def of(cls, given: PathLike) -> "Location":
        """Locate a local path, a URI, or the base of a `SubTreeFileSystem`."""
        if isinstance(given, fs.SubTreeFileSystem):
            return cls.on(given, "")
        text = os.fspath(given)
        if not text:
            raise InputError("A path is empty. Name a file or folder.")
        require_utf8(text)
        if "://" in text:
            return cls.on(*_open_uri(text))
        return cls.on(fs.LocalFileSystem(), os.path.expanduser(text))

    @classmethod
    def on(cls, filesystem: fs.FileSystem, path: str) -> "Location":
        """A path on the filesystem that really holds it."""
        while isinstance(filesystem, fs.SubTreeFileSystem):
            path = filesystem.base_path + path
            filesystem = filesystem.base_fs
        if not isinstance(filesystem, fs.LocalFileSystem):
            return cls(filesystem, path.rstrip("/"))
        path = _absolute(path)
        require_utf8(path)
        return cls(filesystem, path)

    def __hash__(self) -> int:
        return hash(self.path)

    def __str__(self) -> str:
        return self.path if self.is_local else f"{self.filesystem.type_name}://{self.path}"

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @cached_property
    def identity(self) -> str:
        """The same for every route to one file."""
        return os.path.realpath(self.path) if self.is_local else str(self)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.path)[1].lower()

    @property
    def parent(self) -> "Location":
        return self.at(posixpath.dirname(self.path))

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    def child(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def resolved(self) -> "Location":
        """Where any symbolic links lead."""
        return self.at(self.identity) if self.is_local else self

    def ancestors(self) -> Iterator["Location"]:
        """The folders above, nearest first."""
        below = self
        folder = self.parent
        while folder.path not in ("", below.path):
            yield folder
            below = folder
            folder = folder.parent

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place, or lies below it."""
        return f"{other.identity}/".startswith(self.identity.rstrip("/") + "/")

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def children(self, *, recursive: bool = False) -> list[fs.FileInfo]:
        """What a folder holds, in order of path."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=recursive))
        try:
            return sorted(found, key=lambda info: info.path)
        except UnicodeDecodeError as error:
            require_utf8(error.object)
            raise

    def hidden_sibling(self, ending: str) -> "Location":
        """A name in the same folder, which readers of Parquet folders pass over."""
        stem = self.name.encode()[:_LONGEST_STEM].decode(errors="ignore")
        return self.parent.child(f".{stem}.{ending}")

    def unused_sibling(self, ending: str = "tmp") -> "Location":
        return self.hidden_sibling(f"{secrets.token_hex(6)}.{ending}")


@contextmanager
def reading(location: Location, what: str) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{location} doesn't exist. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{location} holds the name {error.object[:80]!r}, which isn't UTF-8. Rename it."
        ) from error
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"{location} can't be read as {what}: {cause}. Check that it is reachable and whole."
        ) from error


@contextmanager
def opened(location: Location, what: str) -> Iterator[pa.NativeFile]:
    """A file to read, whose failures are as for `reading`."""
    with reading(location, what), location.filesystem.open_input_file(location.path) as file:
        yield file


def format_of(location: Location) -> str | None:
    """PARQUET or GDA, if a file is there and starts like one."""
    if not location.info().is_file:
        return None
    with location.filesystem.open_input_file(location.path) as file:
        start = file.read(max(map(len, MAGIC.values())))
    return next((name for name, magic in MAGIC.items() if start.startswith(magic)), None)
