"""Keeping an output off a source's files, and out of the folders that it would read next time."""

import posixpath
from collections.abc import Sequence

import psutil
from pyarrow import fs

from streamgda.errors import InputError
from streamgda.sources.files.discover import Root, is_hidden
from streamgda.sources.formats import find_files
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PARQUET_SUFFIXES, Location
from streamgda.storage.scores import SCORES


def _refuse_within(roots: Sequence[Root], output: Output) -> None:
    taken_for_rows = output.kind is SCORES or output.location.suffix in ("", *PARQUET_SUFFIXES)
    if taken_for_rows and any(root.covers(output.location) for root in roots):
        raise InputError(
            f"The destination {output.location} lies within the source, so it would be read as "
            "input next time. Write elsewhere."
        )


def guard_paths(locations: Sequence[Location], output: Output) -> None:
    """For files, folders and globs."""
    if output.location.info().type != fs.FileType.NotFound:
        listing = find_files(locations, expect_csv=True).listing
        output.check_spares(file.location for file in listing.files)
    _refuse_within([Root.of(location) for location in locations], output)


def _seen_from(destination: Location, files: Sequence[Location]) -> Sequence[Location]:
    """A filesystem written in Python hides where files lie, so look above the destination."""
    first = files[0]
    if isinstance(first.filesystem, fs.PyFileSystem):
        size = first.info().size
        for folder in destination.ancestors():
            if folder.child(first.path.lstrip("/")).info().size == size:
                return [folder.child(file.path.lstrip("/")) for file in files]
    return files


def _folder_of(files: Sequence[Location]) -> Location | None:
    """The folder that a dataset was made from. It doesn't say, so: one that holds nothing else."""
    paths = {file.path for file in files}
    folder = files[0].at(posixpath.commonpath([file.parent.path for file in files]))
    # A lone file in the company of any other was surely named by itself.
    suffixes = {file.suffix for file in files} if len(files) > 1 else None

    def holds_only_these(folder: Location) -> bool:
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


def guard_dataset(files: Sequence[Location], output: Output) -> None:
    """For the files of a pyarrow dataset."""
    if not files:
        return
    files = _seen_from(output.location, files)
    output.check_spares(files)
    above = next((folder for folder in files[0].ancestors() if "=" not in folder.name), None)
    is_near = above and (above.holds(output.location) or output.location.parent.holds(above))
    if is_near and (folder := _folder_of(files)):
        _refuse_within([Root(folder)], output)


def guard_open_files(output: Output) -> None:
    """For a stream or a memory map, which names no file but keeps it open."""
    if output.location.info().size:
        output.check_spares(Location.of(file.path) for file in psutil.Process().open_files())


def guard_memory(output: Output) -> None:
    """For arrays and frames. Scores can't be mapped as one, whoever has them open."""
    if not output.is_earlier_output():
        guard_open_files(output)


def guard_query(roots: Sequence[Root], uris: Sequence[str], output: Output) -> None:
    """For the local paths and the URIs that a query names."""
    location = output.location
    is_read = location.info().is_file and any(root.covers(location) for root in roots)
    if is_read or str(location) in uris:
        raise output.replaces_input()
    _refuse_within(roots, output)
    guard_memory(output)
