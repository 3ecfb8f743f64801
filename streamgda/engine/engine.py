"""The one way to make a pass over a source."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from tqdm import tqdm

from streamgda.data.batch import Batch
from streamgda.engine import cluster
from streamgda.engine.checkpoints import Checkpoint
from streamgda.engine.reduction import Reduction, State
from streamgda.engine.sizes import sizes_in_memory, sizes_to_read
from streamgda.errors import InputError
from streamgda.sources.source import Request, Sizes, Source, Split, Tick, ignore
from streamgda.threads import ordered_map, read_ahead, thread_count

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
_Results = Generator[tuple[Sequence[Split], State], None, None]  # each with the splits it covers

_READER_BUDGET = 100_000_000  # bytes for each thread
_STATE_BUDGET = 1 << 30
_CLUSTER_SPLITS = 8  # local splits in one task, so that scheduling costs little beside it


def _reduce_split(reduction: Reduction[State], number: int, split: Split) -> State:
    return reduction.of_batches(split.batches())


@dataclass(frozen=True)
class Engine:
    """Where a job runs. Its results don't depend on the number of threads or workers."""

    source: Source
    threads: int | None = None
    client: "Client | None" = None
    progress: bool = False

    def __post_init__(self) -> None:
        thread_count(self.threads)  # A wrong count is refused before any work.
        if self.client is not None and not self.source.can.go_to_workers:
            raise InputError(
                "A cluster's workers read Parquet files themselves, and CSV. Write the data to "
                "files that they can reach, or leave out client=."
            )

    @property
    def _cores(self) -> int:
        return thread_count(self.threads)

    def numbered(self) -> "Engine":
        """For a pass whose rows' numbers matter."""
        return replace(self, source=self.source.numbered(self._cores))

    def sizes(self, *, values_per_row: int, columns: int) -> Sizes:
        if self.source.can.slice_freely:
            rows = self.source.rows or 0
            return sizes_in_memory(values_per_row=values_per_row, columns=columns, rows=rows)
        sizes = sizes_to_read(values_per_row=values_per_row, columns=columns)
        return sizes if self.client is None else sizes._replace(split=sizes.split * _CLUSTER_SPLITS)

    def reduce(
        self,
        reduction: Reduction[State],
        request: Request,
        *,
        start: State | None = None,
        checkpoint: Checkpoint[State] | None = None,
    ) -> State:
        """The state of all the rows, merged into `start` if that is given."""
        state = reduction.zero() if start is None else start
        with (
            self._ticking(reduction.task) as tick,
            closing(self._results(reduction, request, tick)) as results,
        ):
            for splits, result in results:
                state = reduction.merge(state, result)
                del result  # It may be large, and the next is on its way.
                if checkpoint:
                    checkpoint.advance(splits)
                    checkpoint.save_if_due(state)
        return state

    def map_batches(
        self, task: str, work: Callable[[Batch], Result], request: Request
    ) -> Generator[Result, None, None]:
        """A result for each batch, in order, on threads."""
        with self._ticking(task) as tick:
            if self.source.largest_part > 2 * request.sizes.split:
                yield from self._map_large_parts(work, request, tick)
                return

            def run(split: Split) -> list[Result]:
                return [work(batch) for batch in split.batches(tick=tick)]

            splits = self.source.splits(request)
            with closing(ordered_map(run, splits, self._splits_at_once(request))) as results:
                yield from chain.from_iterable(results)

    def count_on_cluster(
        self, task: str, work: Callable[[int, Split], int], request: Request
    ) -> list[int]:
        """Run `work` on each split and its number. Returns what it counted, a sum for each wave."""
        splits = self.source.splits(request)
        with self._ticking(task) as tick:
            waves = cluster.results(self.client, cluster.Work(work, sum), splits, tick)
            with closing(waves):
                return [count for _, count in waves]

    @contextmanager
    def _ticking(self, task: str) -> Iterator[Tick]:
        if not self.progress:
            yield ignore
            return
        style = {"unit": " rows", "unit_scale": True, "delay": 0.3, "leave": False}
        with tqdm(desc=task, total=self.source.rows, **style) as bar:
            yield bar.update

    def _splits_at_once(self, request: Request, state_bytes: int = 0) -> int:
        """As many as the cores, the memory and the source allow."""
        if self.source.one_reader_fills_all_cores:
            return 1
        readers = _READER_BUDGET * self._cores // (self.source.reader_bytes(request) + 1)
        states = max(2, _STATE_BUDGET // (state_bytes + 1))
        most = max(1, min(self._cores, readers, states))
        if not self.source.can.keep_order:  # Looking at its splits would read them.
            return most
        return max(1, len(list(islice(self.source.splits(request), most))))

    def _results(
        self, reduction: Reduction[State], request: Request, tick: Tick
    ) -> _Results[State]:
        if self.client is None:
            return self._on_threads(reduction, request, tick)
        work = cluster.Work(partial(_reduce_split, reduction), reduction.of_states)
        return cluster.results(self.client, work, self.source.splits(request), tick)

    def _on_threads(
        self, reduction: Reduction[State], request: Request, tick: Tick
    ) -> _Results[State]:
        at_once = self._splits_at_once(request, reduction.state_bytes)
        reduction = reduction.with_threads(self._cores // at_once)
        request = replace(request, threads=self._cores // at_once)
        # Cores without a split of their own decode columns, a batch ahead of the work.
        has_spare_cores = at_once < self._cores and self.source.can.decode_on_threads
        stopped = threading.Event()

        def tick_or_stop(rows: int) -> None:
            if stopped.is_set():
                raise CancelledError
            tick(rows)

        def run(split: Split) -> tuple[Sequence[Split], State]:
            batches = split.batches(threaded=has_spare_cores, tick=tick_or_stop)
            if not has_spare_cores or split.rows <= request.sizes.batch:
                return [split], reduction.of_batches(batches)
            with closing(read_ahead(batches)) as ahead:
                return [split], reduction.of_batches(ahead)

        return ordered_map(run, self.source.splits(request), at_once, on_exit=stopped.set)

    def _map_large_parts(
        self, work: Callable[[Batch], Result], request: Request, tick: Tick
    ) -> Iterator[Result]:
        """A split's results are too many to hold, so one is read at a time, by all cores."""
        # A single reader leaves memory for larger batches.
        sizes = request.sizes._replace(batch=max(request.sizes.batch, request.sizes.split // 2))
        splits = self.source.splits(replace(request, sizes=sizes, threads=self._cores))
        is_threaded = self._cores > 1
        batches = chain.from_iterable(s.batches(threaded=is_threaded, tick=tick) for s in splits)
        if not is_threaded:
            yield from map(work, batches)
            return
        with closing(read_ahead(batches)) as ahead:
            yield from ordered_map(work, ahead, self._cores)
