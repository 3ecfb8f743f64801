"""From files, folders and globs to a list of files."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pyarrow import fs

from streamgda.errors import InputError
from streamgda.storage import PARQUET, Place, format_of, reading

_SUFFIXES = ("", ".parquet", ".parq", ".pq")
_LEFTOVERS = (".tmp", ".bak", "$folder$")


class File(NamedTuple):
    place: Place
    size: int
    modified: int


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _children(folder: Place, recursive: bool = False) -> list[fs.FileInfo]:
    found = folder.filesystem.get_file_info(fs.FileSelector(folder.path, recursive=recursive))
    return sorted(found, key=lambda info: info.path)


def _could_be_parquet(place: Place, info: fs.FileInfo) -> bool:
    if not info.size or info.path.endswith(_LEFTOVERS):
        return False
    suffix = posixpath.splitext(info.base_name)[1].lower()
    return suffix in _SUFFIXES or format_of(place.at(info.path)) == PARQUET


def _within(folder: Place) -> Iterator[fs.FileInfo]:
    for parent, _, files in os.walk(folder.path) if folder.is_local else ():
        for path in (f"{parent}/{name}" for name in files if name.endswith(_SUFFIXES[1:])):
            hidden = any(map(_is_hidden, path[len(folder.path) :].split("/")))
            if not (hidden or os.path.exists(path)):  # pyarrow would leave it out in silence.
                raise InputError(f"{path} is a link to nothing. Fetch its file, or remove it.")
    for info in _children(folder, recursive=True):
        names = info.path[len(folder.path) :].split("/")
        if "_delta_log" in names:
            raise InputError(
                f"{folder} is a Delta table, whose folder holds deleted rows too. Pass the pyarrow "
                "dataset that the deltalake package makes of it."
            )
        if info.is_file and not any(map(_is_hidden, names)):
            yield info


def _matches(name: str, pattern: str) -> bool:
    visible = not _is_hidden(name) or _is_hidden(pattern)
    return name == pattern or (visible and fnmatchcase(name, pattern))


def _glob(place: Place, patterns: Sequence[str]) -> Iterator[fs.FileInfo]:
    for info in _children(place):
        here = place.at(info.path)
        if patterns[0] == "**" and not info.is_file and not _is_hidden(info.base_name):
            yield from _glob(here, patterns)
        first, *rest = patterns[1:] if patterns[0] == "**" and patterns[1:] else patterns
        if _matches(info.base_name, first) and info.type != fs.FileType.NotFound:
            if not info.is_file:
                yield from _glob(here, rest) if rest else _within(here)
            elif not rest:
                yield info


def _covers(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a path would be found by the patterns, or in a folder that they find."""
    if not patterns or not names:
        return not patterns and not any(map(_is_hidden, names))
    if patterns[0] == "**" and _covers(patterns[1:], names):
        return True
    rest = patterns if patterns[0] == "**" else patterns[1:]
    return _matches(names[0], patterns[0]) and _covers(rest, names[1:])


class Root(NamedTuple):
    """A path that exists, and the glob patterns for what lies below it."""

    place: Place
    patterns: tuple[str, ...]

    @classmethod
    def of(cls, given: Place) -> "Root":
        """A path that exists is never read as a pattern."""
        place, patterns = given, list[str]()
        with reading(given, "a source"):
            while place.info().type == fs.FileType.NotFound:
                folder, name = posixpath.split(place.path)
                if not (folder and re.search(r"[*?\[]", place.path)):
                    raise FileNotFoundError
                place, patterns = place.at(folder), [name, *patterns]
        return cls(place, tuple(patterns))

    def files(self) -> list[File]:
        with reading(self.place, "a source"):
            found = [self.place.info()]
            if self.patterns or not found[0].is_file:
                listed = _glob(self.place, self.patterns) if self.patterns else _within(self.place)
                found = sorted(listed, key=lambda info: info.path)
                # With no Parquet at all, a stray file's footer will say what it is instead.
                found = [info for info in found if _could_be_parquet(self.place, info)] or found[:1]
        if not found:
            name = "/".join([str(self.place), *self.patterns])
            raise InputError(f"There are no Parquet files at {name}. Check the path.")
        return [File(self.place.at(info.path), info.size, info.mtime_ns or 0) for info in found]

    def covers(self, place: Place) -> bool:
        """Whether a file written there would become part of the source."""
        root, path = self.place.identity.rstrip("/") + "/", place.identity + "/"
        return path.startswith(root) and _covers(self.patterns, path[len(root) :].split("/")[:-1])


def distinct_files(roots: Sequence[Root]) -> list[File]:
    files: dict[str, File] = {}
    for root in roots:
        for file in root.files():
            files.setdefault(file.place.identity, file)
    return list(files.values())
