"""Keeping an output off a source's files, and out of the folders that it would read next time."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

import psutil
from pyarrow import fs

from streamgda.errors import InputError
from streamgda.sources.files.discover import Root, is_hidden, list_files
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PARQUET_SUFFIXES, Place
from streamgda.storage.scores import SCORES

_POLARS_SCAN = re.compile(r" SCAN \[(.*)\]")
_POLARS_UNLISTED = re.compile(r"\.\.\. \d+ other sources")
_SQL_TEXT = re.compile(r"""'((?:[^']|'')+)'|"([^"]+)\"""")


def _refuse_within(roots: Sequence[Root], output: Output) -> None:
    taken_for_rows = output.kind is SCORES or output.place.suffix in ("", *PARQUET_SUFFIXES)
    if taken_for_rows and any(root.covers(output.place) for root in roots):
        raise InputError(
            f"The destination {output.place} lies within the source, so it would be read as input "
            "next time. Write elsewhere."
        )


def guard_paths(places: Sequence[Place], output: Output) -> None:
    """For files, folders and globs."""
    roots = [Root.of(place) for place in places]
    if output.place.info().type != fs.FileType.NotFound:
        output.check_spares(file.place for file in list_files(roots).files)
    _refuse_within(roots, output)


def _seen_from(destination: Place, files: Sequence[Place]) -> Sequence[Place]:
    """A filesystem written in Python hides where files lie, so look above the destination."""
    first = files[0]
    if isinstance(first.filesystem, fs.PyFileSystem):
        size = first.info().size
        for folder in destination.ancestors():
            if folder.child(first.path.lstrip("/")).info().size == size:
                return [folder.child(file.path.lstrip("/")) for file in files]
    return files


def _folder_of(files: Sequence[Place]) -> Place | None:
    """The folder that a dataset was made from. It doesn't say, so: one that holds nothing else."""
    paths = {file.path for file in files}
    folder = files[0].at(posixpath.commonpath([file.parent.path for file in files]))
    # A lone file in the company of any other was surely named by itself.
    suffixes = {file.suffix for file in files} if len(files) > 1 else None

    def holds_only_these(folder: Place) -> bool:
        return not any(
            info.is_file
            and info.path not in paths
            and not any(map(is_hidden, info.path[len(folder.path) :].split("/")))
            and (suffixes is None or folder.at(info.path).suffix in suffixes)
            for info in folder.children(recursive=True)
        )

    if not holds_only_these(folder):
        return None
    while "=" in folder.name and holds_only_these(folder.parent):
        folder = folder.parent
    return folder


def guard_dataset(files: Sequence[Place], output: Output) -> None:
    """For the files of a pyarrow dataset."""
    if not files:
        return
    files = _seen_from(output.place, files)
    output.check_spares(files)
    above = next((folder for folder in files[0].ancestors() if "=" not in folder.name), None)
    is_near = above and (above.holds(output.place) or output.place.parent.holds(above))
    if is_near and (folder := _folder_of(files)):
        _refuse_within([Root(folder)], output)


def guard_open_files(output: Output) -> None:
    """For a stream or a memory map, which names no file but keeps it open."""
    if output.place.info().size:
        output.check_spares(Place.of(file.path) for file in psutil.Process().open_files())


def guard_memory(output: Output) -> None:
    """For arrays and frames. Scores can't be mapped as one, whoever has them open."""
    if not output.is_earlier_output():
        guard_open_files(output)


def _guard_named(texts: Sequence[str], output: Output) -> None:
    """For texts in a query, some of which are paths or globs."""
    roots = []
    for text in texts:
        if "://" not in text or text.startswith("file://"):
            with suppress(ValueError):  # It is no path.
                roots.append(Root.of(Place.of(text)))
        elif text == str(output.place):
            raise output.replaces_input()
    if output.place.info().is_file and any(root.covers(output.place) for root in roots):
        raise output.replaces_input()
    _refuse_within(roots, output)


def guard_polars_plan(plan: str, output: Output) -> None:
    """For a lazy frame. Its plan lists only the first of many files."""
    for listed in _POLARS_SCAN.findall(plan):
        paths = listed.split(", ")
        _guard_named([listed, *paths], output)
        may_be_unlisted = (
            _POLARS_UNLISTED.fullmatch(paths[-1])
            and posixpath.splitext(paths[0])[1].lower() == output.place.suffix
            and output.place.info().size
            and not output.is_earlier_output()
        )
        if may_be_unlisted:
            raise output.replaces_input()
    guard_memory(output)


def guard_sql(query: str, output: Output) -> None:
    """For a DuckDB relation."""
    texts = [literal.replace("''", "'") or name for literal, name in _SQL_TEXT.findall(query)]
    # A slash or a dot alone is far more often a separator than a folder.
    _guard_named([text for text in texts if text.strip("./~*")], output)
    guard_open_files(output)
