"""Running a function on every split of a source, on threads or on a cluster."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice
from operator import iadd
from typing import Any, TypeVar

from tqdm import tqdm

from streamgda.core.rows import reading_sizes
from streamgda.data.batch import Batch
from streamgda.errors import InputError
from streamgda.jobs import cluster
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.source import MemorySource, Sizes, Source, Split
from streamgda.threads import ordered_map, read_ahead, thread_count

Result = TypeVar("Result")
Tick = Callable[[int], object]

_READER_BUDGET = 100_000_000  # bytes for each thread
_RESULT_BUDGET = 1 << 30
_CLUSTER_SPLITS = 8  # local splits in one task, so that scheduling costs little beside it


def _on_batches(work: Callable[[Iterable[Batch]], Result], number: int, split: Split) -> Result:
    return work(split.batches())


@dataclass
class Engine:
    """Where a job runs. Its results don't depend on the number of threads or workers."""

    source: Source
    threads: int | None = None
    client: Any = None
    progress: bool = False

    def __post_init__(self) -> None:
        self.cores = thread_count(self.threads)
        if self.client is not None and not isinstance(self.source, ParquetSource):
            raise InputError(
                "A cluster's workers read Parquet files themselves. Write the data to files that "
                "they can reach, or leave out client=."
            )

    def sizes(self, values_per_row: int, columns: Sequence[str]) -> Sizes:
        total = self.source.rows if isinstance(self.source, MemorySource) else None
        batch, split = reading_sizes(values_per_row, len(columns), total)
        return Sizes(batch, split if self.client is None else split * _CLUSTER_SPLITS)

    @contextmanager
    def ticking(self, task: str) -> Iterator[Tick]:
        if not self.progress:
            yield lambda rows: None
            return
        style = {"unit": " rows", "unit_scale": True, "delay": 0.3, "leave": False}
        with tqdm(desc=task, total=self.source.rows, **style) as bar:
            yield bar.update

    def workers(self, columns: Sequence[str], sizes: Sizes, result_bytes: int = 0) -> int:
        """How many splits to run at once: as many as cores, memory and the source allow."""
        readers = _READER_BUDGET * self.cores // (self.source.reader_bytes(columns) + 1)
        most = max(1, min(self.cores, readers, max(2, _RESULT_BUDGET // (result_bytes + 1))))
        if self.source.rows is None:
            return most
        return max(1, len(list(islice(self.source.splits(columns, sizes), most))))

    def partials(
        self,
        task: str,
        work: Callable[[Iterable[Batch]], Result],
        columns: Sequence[str],
        sizes: Sizes,
        result_bytes: int = 0,
    ) -> Generator[tuple[Sequence[Split], Result], None, None]:
        """Results in the source's order, each with the splits that it covers. They support `+`."""
        splits = self.source.splits(columns, sizes)
        with self.ticking(task) as tick:
            if self.client is not None:
                yield from cluster.partials(self.client, partial(_on_batches, work), splits, tick)
                return
            workers = self.workers(columns, sizes, result_bytes)
            # Cores without a split of their own decode columns, a batch ahead of the work.
            spare = workers < self.cores and isinstance(self.source, ParquetSource)
            stopped = threading.Event()

            def tick_or_stop(rows: int) -> None:
                if stopped.is_set():
                    raise CancelledError
                tick(rows)

            def run(split: Split) -> tuple[Sequence[Split], Result]:
                batches = split.batches(spare, tick_or_stop)
                if not spare or split.rows <= sizes.batch:
                    return [split], work(batches)
                with closing(read_ahead(batches)) as ahead:
                    return [split], work(ahead)

            yield from ordered_map(run, splits, workers, stopped.set)

    def total(
        self,
        task: str,
        work: Callable[[Iterable[Batch]], Result],
        columns: Sequence[str],
        sizes: Sizes,
        result_bytes: int = 0,
    ) -> Result:
        """The sum of all results."""
        with closing(self.partials(task, work, columns, sizes, result_bytes)) as partials:
            return reduce(iadd, (result for _, result in partials), work(()))

    def map_batches(
        self, task: str, work: Callable[[Batch], Result], columns: Sequence[str], sizes: Sizes
    ) -> Generator[Result, None, None]:
        """Results for each batch in order, on threads."""
        if is_large := self.source.largest_part > 2 * sizes.split:
            # A single reader leaves memory for larger batches.
            sizes = sizes._replace(batch=max(sizes.batch, sizes.split // 2))
        splits = self.source.splits(columns, sizes)
        with self.ticking(task) as tick:
            if is_large and self.cores > 1:
                # Its results are too many to hold, so one split is read at a time, by all cores.
                readers = (split.batches(True, tick) for split in splits)
                with closing(read_ahead(chain.from_iterable(readers))) as batches:
                    yield from ordered_map(work, batches, self.cores)
            elif is_large:
                for split in splits:
                    yield from map(work, split.batches(False, tick))
            else:

                def run(split: Split) -> list[Result]:
                    return [work(batch) for batch in split.batches(False, tick)]

                with closing(ordered_map(run, splits, self.workers(columns, sizes))) as results:
                    yield from chain.from_iterable(results)
