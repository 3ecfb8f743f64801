"""From files, folders and globs to a list of files."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pyarrow import fs

from streamgda.errors import InputError
from streamgda.sources.files.format import File, FileFormat
from streamgda.sources.files.tables import refuse_table_formats
from streamgda.storage.paths import GDA, Location, reading

EMPTY = "empty"
_LEFTOVERS = (".tmp", ".bak")


class NoFilesError(InputError):
    """A folder or glob has no file of some format."""


class Listing(NamedTuple):
    """The files of a source, each once."""

    files: list[File]
    passed_over: Mapping[str, str]  # name within the source: reason


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _refuse_broken_links(folder: Location, form: type[FileFormat]) -> None:
    """pyarrow would leave them out in silence."""
    for parent, folders, files in os.walk(folder.path):
        folders[:] = [name for name in folders if not is_hidden(name)]
        for name in files:
            path = os.path.join(parent, name)
            could_be_data = name.endswith(form.suffixes) or "=" in name
            if could_be_data and not is_hidden(name) and not os.path.exists(path):
                raise InputError(f"{path} is a link to nothing. Fetch its file, or remove it.")


def _within(folder: Location, form: type[FileFormat]) -> Iterator[tuple[fs.FileInfo, bool]]:
    """Every file below a folder, and whether it is hidden."""
    if folder.is_local:
        _refuse_broken_links(folder, form)
    for info in folder.children(recursive=True):
        if info.is_file:
            yield info, any(map(is_hidden, info.path[len(folder.path) :].split("/")))


def _matches(name: str, pattern: str) -> bool:
    visible = not is_hidden(name) or is_hidden(pattern)
    return name == pattern or (visible and fnmatchcase(name, pattern))


def _glob(
    folder: Location, patterns: Sequence[str], form: type[FileFormat]
) -> Iterator[tuple[fs.FileInfo, bool]]:
    """Like `_within`, for what some patterns match."""
    any_depth = patterns[0] == "**"
    first, *rest = patterns[1:] if any_depth and patterns[1:] else patterns
    for info in folder.children():
        here = folder.at(info.path)
        is_folder = info.type == fs.FileType.Directory
        if any_depth and is_folder and not is_hidden(info.base_name):
            yield from _glob(here, patterns, form)
        if not _matches(info.base_name, first):
            continue
        if is_folder:
            yield from _glob(here, rest, form) if rest else _within(here, form)
        elif info.is_file and not rest:
            yield info, False


def _covers(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a path would be found by the patterns, or in a folder that they find."""
    if not patterns or not names:
        return not patterns and not any(map(is_hidden, names))
    if patterns[0] == "**" and _covers(patterns[1:], names):
        return True
    rest = patterns if patterns[0] == "**" else patterns[1:]
    return _matches(names[0], patterns[0]) and _covers(rest, names[1:])


def _reason_to_pass_over(file: File, form: type[FileFormat]) -> str | None:
    if not file.size:
        return EMPTY
    if file.location.path.endswith(_LEFTOVERS):
        return "temporary or a backup"
    return None if form.recognises(file.location) else f"not {form.name}"


class Root(NamedTuple):
    """A path that exists, and the glob patterns for what lies below it."""

    location: Location
    patterns: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Location) -> "Root":
        """A path that exists is never read as a pattern."""
        location = given
        patterns = list[str]()
        with reading(given, "a source"):
            while location.info().type == fs.FileType.NotFound:
                if not (location.parent.path and re.search(r"[*?\[]", location.path)):
                    raise FileNotFoundError
                patterns.insert(0, location.name)
                location = location.parent
        return cls(location, tuple(patterns))

    def listing(self, form: type[FileFormat]) -> Listing:
        with reading(self.location, "a source"):
            info = self.location.info()
            if info.is_file and not self.patterns:
                return Listing([File.of(self.location, info)], {})
            return self._list_below(form)

    def _list_below(self, form: type[FileFormat]) -> Listing:
        folder = self.location
        found = _glob(folder, self.patterns, form) if self.patterns else _within(folder, form)
        files = []
        strays = []
        passed_over = {}
        for info, hidden in sorted(found, key=lambda entry: entry[0].path):
            file = File.of(self.location.at(info.path), info)
            name = info.path[len(self.location.path) :].lstrip("/")
            if hidden:
                if name.endswith(form.suffixes):
                    passed_over[name] = "hidden"
            elif name.endswith((GDA, "$folder$")):  # Neither can be mistaken for rows.
                strays.append(file)
            elif reason := _reason_to_pass_over(file, form):
                strays.append(file)
                passed_over[name] = reason
            else:
                files.append(file)
        if not files and not (strays and form.has_signature):
            refuse_table_formats([self.location.child("*")])
            name = "/".join([str(self.location), *self.patterns])
            raise NoFilesError(f"There are no Parquet files at {name}, nor CSV. Check the path.")
        # With no file of the format at all, opening a stray one will say what it is instead.
        return Listing(files or strays[:1], passed_over)

    def covers(self, location: Location) -> bool:
        """Whether a file written there would be found, by the name given or where that leads."""
        root = self.location.identity.rstrip("/") + "/"
        spellings = (
            (root, location.identity),
            (root, location.parent.resolved().child(location.name).path),
            (f"{self.location}/", str(location)),
        )
        return any(
            f"{path}/".startswith(start)
            and _covers(self.patterns, f"{path}/"[len(start) :].split("/")[:-1])
            for start, path in spellings
        )


def list_files(roots: Sequence[Root], form: type[FileFormat]) -> Listing:
    files: dict[str, File] = {}
    passed_over: dict[str, str] = {}
    for root in roots:
        found = root.listing(form)
        passed_over.update(found.passed_over)
        for file in found.files:
            files.setdefault(file.location.identity, file)
    return Listing(list(files.values()), passed_over)
