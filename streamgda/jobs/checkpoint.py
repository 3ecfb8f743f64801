"""A state file: statistics with a record of the rows that they hold, saved as a scan goes."""

import fcntl
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from streamgda.core.ledger import FileRecord
from streamgda.core.stats import Stats
from streamgda.errors import InputError
from streamgda.formats.container import GDA_FILE
from streamgda.formats.source import Source, Split
from streamgda.parquet.pieces import Piece
from streamgda.parquet.source import ParquetSource
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PathLike, Place

_REBUILD = "Start over with rebuild=True (--rebuild)"
_SHORTEST_INTERVAL = 0.25  # seconds between saves
_WORK_PER_SAVE = 20  # so that saving takes at most a twentieth of the time


class Progress:
    """Which row groups of which files some statistics hold."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._current: dict[str, FileRecord] = {}
        self._elsewhere: list[FileRecord] = []  # held, but not in this source
        self._identities: dict[Place, str] = {}
        filters = source.filter.description if source.filter else None
        for footer in source.footers if isinstance(source, ParquetSource) else ():
            place, size, modified = footer.file
            self._identities[place] = path = place.identity
            self._current[path] = FileRecord(
                path,
                size,
                modified,
                footer.digest,
                footer.content,
                filters,
                len(footer.group_rows),
                0,
            )

    def advance(self, splits: Sequence[Split]) -> None:
        for piece in (part for split in splits for part in split.parts if isinstance(part, Piece)):
            path = self._identities[piece.file.place]
            self._current[path] = replace(self._current[path], row_groups_read=piece.groups.stop)

    def records(self) -> tuple[FileRecord, ...]:
        return (*self._elsewhere, *(r for r in self._current.values() if r.row_groups_read))

    def resume(self, held: Sequence[FileRecord], expired: bool) -> None:
        """Skip what is held already, or refuse if a row could then count twice."""
        known = {record.path for record in held}
        arrived = defaultdict(list)
        for path, record in self._current.items():
            if path not in known:
                arrived[record.content].append(record)
        for record in held:
            now = self._current.get(record.path)
            if now and record.expired:  # Its name is in use again: by it, or by a new file.
                now = now if now.content == record.content else None
            elif now and _stamp(now) != _stamp(record):
                raise InputError(
                    f"{record.path} was rewritten after its rows were counted, and they can't be "
                    f"taken out. {_REBUILD}."
                )
            elif not now and arrived[record.content]:  # It has moved.
                now = arrived[record.content].pop(0)
                if _stamp(now) != _stamp(record):
                    raise InputError(
                        f"{now.path} looks like a copy of {record.path}, whose rows were counted "
                        f"already. {_REBUILD}, or leave it out."
                    )
            elif not (now or record.expired or _is_still_there(record)):
                if not expired:
                    raise InputError(
                        f"{record.path} has vanished since its rows were counted. If it was "
                        f"compacted into a new file, they would count twice. {_REBUILD}; or, if it "
                        "merely expired, keep its rows with expired=True (--expired)."
                    )
                record = replace(record, expired=True)
            if now:
                self._current[now.path] = replace(now, row_groups_read=record.row_groups_read)
            else:
                self._elsewhere.append(record)

        source = cast(ParquetSource, self._source)
        for i, footer in enumerate(source.footers):
            done = self._current[self._identities[footer.file.place]].row_groups_read
            source.groups[i] = [group for group in source.groups[i] if group >= done]


def _stamp(record: FileRecord) -> tuple[int, int, str]:
    return record.size, record.modified, record.footer


def _is_still_there(record: FileRecord) -> bool:
    """Whether a local file is as it was, though this scan wasn't given it."""
    if not os.path.isfile(record.path):
        return False
    found = os.stat(record.path)
    return (found.st_size, found.st_mtime_ns) == (record.size, record.modified)


class Checkpoint:
    """The state file of the one process that holds its lock."""

    def __init__(self, output: Output) -> None:
        self.path = output.place.path
        self._overwrite = output.overwrite
        self._due = 0.0

    def load(self, options: Mapping[str, Any], scatters: Sequence[str]) -> Stats | None:
        if not os.path.exists(self.path) or not os.path.getsize(self.path):
            return None
        stats = Stats.load(self.path)
        if stats.ledger.options is None:
            raise InputError(f"{self.path} wasn't made by one scan of files. {_REBUILD}.")
        before = {**stats.ledger.options, "scatter": stats.scatter}
        scatter = stats.scatter if stats.scatter in scatters else scatters[0]
        for name, value in {**options, "scatter": scatter}.items():
            if before[name] != value:
                raise InputError(
                    f"{self.path} was made with different options: {name} was {before[name]!r}, "
                    f"and is now {value!r}. Use the same options or another state. {_REBUILD} to "
                    "replace it."
                )
        return stats

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, stats: Stats) -> None:
        start = time.monotonic()
        stats.save(self.path, overwrite=self._overwrite)
        end = time.monotonic()
        self._due = end + max(_SHORTEST_INTERVAL, _WORK_PER_SAVE * (end - start))


@contextmanager
def locked(state: PathLike | None, source: Source, overwrite: bool) -> Iterator[Checkpoint | None]:
    """The system drops the lock with the process, so a kill leaves nothing to clean up."""
    if state is None:
        yield None
        return
    place = Place.of(state)
    if not place.is_local:
        raise InputError("The state must be a local file, so that it can be locked.")
    if not isinstance(source, ParquetSource):
        raise InputError("state= needs Parquet files. For other data, use Stats.update and save.")
    output = Output(place, GDA_FILE, overwrite)
    source.guard(output)
    output.check()
    with open(place.resolved().hidden_sibling("lock").path, "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another process is using the state {place}. Wait for it, or use another state."
            ) from None
        yield Checkpoint(output)
