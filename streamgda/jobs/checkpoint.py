"""A state file: statistics with a record of the rows that they hold, saved as a scan goes."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import asdict

from streamgda.core.ledger import ScanOptions
from streamgda.core.stats import Stats
from streamgda.errors import InputError
from streamgda.jobs.resume import REBUILD
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.source import Source
from streamgda.storage.gda.container import GDA_FILE
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PathLike, Place

_SHORTEST_INTERVAL = 0.25  # seconds between saves
_WORK_PER_SAVE = 20  # so that saving takes at most a twentieth of the time


class Checkpoint:
    """The state file of the one process that holds its lock."""

    def __init__(self, output: Output) -> None:
        self.path = output.place.path
        self._overwrite = output.overwrite
        self._due = 0.0

    def load(self, options: ScanOptions, scatters: Sequence[str]) -> Stats | None:
        if not os.path.exists(self.path) or not os.path.getsize(self.path):
            return None
        stats = Stats.load(self.path)
        if stats.ledger.options is None:
            raise InputError(f"{self.path} wasn't made by one scan of files. {REBUILD}.")
        before = {**asdict(stats.ledger.options), "scatter": stats.scatter}
        scatter = stats.scatter if stats.scatter in scatters else scatters[0]
        for name, value in {**asdict(options), "scatter": scatter}.items():
            if before[name] != value:
                raise InputError(
                    f"{self.path} was made with different options: {name} was {before[name]!r}, "
                    f"and is now {value!r}. Use the same options or another state. {REBUILD} to "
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
