"""A folder of Parquet parts, which appears only when they are all there."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pyarrow import fs

from streamgda.errors import InputError
from streamgda.storage.outputs import Output, keep_private, move
from streamgda.storage.paths import Location
from streamgda.storage.scores import SCORES

_SUCCESS = "_SUCCESS"
_PART = re.compile(r"scores-\d{6,}\.parquet")


def part_of(folder: Location, number: int) -> Output:
    return Output(folder.child(f"scores-{number:06d}.parquet"), SCORES)


def _is_folder(location: Location) -> bool:
    return bool(location.info().type == fs.FileType.Directory)


def _names(folder: Location) -> list[str]:
    """Sorted, so that the marker of success comes first."""
    return [info.base_name for info in folder.children()] if _is_folder(folder) else []


def _is_earlier_part(location: Location) -> bool:
    return bool(_PART.fullmatch(location.name)) and Output(location, SCORES).is_earlier_output()


def _check(output: Output) -> None:
    location = output.location
    if location.info().is_file:
        output.check()
    if not all(
        name == _SUCCESS or _is_earlier_part(location.child(name)) for name in _names(location)
    ):
        raise InputError(
            f"{location} exists and isn't a folder of earlier scores. A cluster writes a folder: "
            "name a new one."
        )


@contextmanager
def replacing_folder(output: Output) -> Iterator[Location]:
    """A hidden folder for parts, which take the destination's place once they are all there."""
    _check(output)
    location = output.location.resolved()
    staging = location.unused_sibling()
    try:
        location.filesystem.create_dir(staging.path)
        if _is_folder(location):
            keep_private(location, staging)
        elif location.is_local and location.info().is_file:
            _keep_as_private_as_file(location, staging)
        yield staging
        for name in _names(staging):
            if not _PART.fullmatch(name):  # A killed worker left it.
                location.filesystem.delete_file(staging.child(name).path)
        location.filesystem.open_output_stream(staging.child(_SUCCESS).path).close()
        _publish(staging, location)
    finally:
        with suppress(OSError):
            location.filesystem.delete_dir(staging.path)


def _keep_as_private_as_file(file: Location, folder: Location) -> None:
    mode = stat.S_IMODE(os.stat(file.path).st_mode)
    enter_if_readable = (mode & 0o444) >> 2
    os.chmod(folder.path, mode | enter_if_readable | stat.S_IRWXU)


def _moves(source: Location, target: Location) -> list[tuple[Location, Location]]:
    """A store can't rename a folder, so there its files move one by one."""
    if source.info().type == fs.FileType.NotFound:
        return []
    if source.is_local or source.info().is_file:
        return [(source, target)]
    return [(source.child(name), target.child(name)) for name in _names(source)]


def _publish(staging: Location, location: Location) -> None:
    """Set the old aside and move the new in. The marker is the first to go and the last to come."""
    aside = location.unused_sibling("old")
    _move_all([*_moves(location, aside), *reversed(_moves(staging, location))])
    if aside.info().is_file:
        location.filesystem.delete_file(aside.path)
    elif _is_folder(aside):
        location.filesystem.delete_dir(aside.path)


def _move_all(moves: Sequence[tuple[Location, Location]]) -> None:
    """Make every move or, after a failure or an interrupt, none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            move(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if source.info().type == fs.FileType.NotFound:
                move(target, source)
        raise
