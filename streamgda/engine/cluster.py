"""Splits on a Dask cluster. Workers read the files, and only results reach the client.

Splits go in waves of a fixed size, each merged by a fixed tree on the workers. So the bits don't
depend on the workers, and the client holds only a few waves however long the job is.
"""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Generic, NamedTuple

from streamgda.engine.reduction import State
from streamgda.sources.source import Split, Tick

if TYPE_CHECKING:
    from distributed import Client, Future

_FAN_IN = 8
_WAVE = _FAN_IN**2


class Work(NamedTuple, Generic[State]):
    """What is sent to the workers once."""

    of_split: Callable[[int, Split], State]  # given its number too
    of_states: Callable[[Iterable[State]], State]  # never in place: Dask may need an input again


class _Wave(NamedTuple):
    splits: list[Split]
    branches: list["Future"]  # each the result of _FAN_IN splits
    total: "Future"


def _run(work: Work[State], number: int, split: Split) -> State:
    return work.of_split(number, split)


def _merge(work: Work[State], *states: State) -> State:
    return work.of_states(states)


def _waves(client: "Client", work: "Future", splits: Iterator[Split]) -> Iterator[_Wave]:
    """Each is submitted as it is asked for."""
    submitted = 0
    while wave := list(islice(splits, _WAVE)):
        numbers = range(submitted, submitted + len(wave))
        leaves = client.map(_run, [work] * len(wave), numbers, wave, pure=False)
        branches = [
            client.submit(_merge, work, *leaves[start : start + _FAN_IN], pure=False)
            for start in range(0, len(wave), _FAN_IN)
        ]
        del leaves  # A future that is held keeps its result in a worker's memory.
        submitted += len(wave)
        yield _Wave(wave, branches, client.submit(_merge, work, *branches, pure=False))


def _await(wave: _Wave, tick: Tick) -> None:
    for number, branch in enumerate(wave.branches):
        if error := branch.exception():
            raise error
        start = number * _FAN_IN
        tick(sum(split.rows for split in wave.splits[start : start + _FAN_IN]))


def results(
    client: "Client", work: Work[State], splits: Iterator[Split], tick: Tick
) -> Generator[tuple[Sequence[Split], State], None, None]:
    """For each wave in order, its splits and their merged result."""
    # A task's result, unlike scattered data, is made again if its worker dies.
    shared = client.submit(pickle.loads, pickle.dumps(work), pure=False)
    threads = sum(client.nthreads().values())
    if not threads:
        warnings.warn("The cluster has no workers yet, so the job waits for one.", stacklevel=2)
    most_in_flight = 2 + 2 * threads // _WAVE
    coming = _waves(client, shared, splits)
    in_flight: deque[_Wave] = deque()
    try:
        while True:
            in_flight.extend(islice(coming, most_in_flight - len(in_flight)))
            if not in_flight:
                return
            _await(in_flight[0], tick)
            result = in_flight[0].total.result()
            yield in_flight.popleft().splits, result
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        raise ConnectionError(
            f"The cluster gave up the job ({type(error).__name__}: {error}). Run it again; a fit "
            "with a state goes on where it stopped."
        ) from error
    finally:
        # The scheduler cancels whatever nobody wants any more.
        shared.release()
        for wave in in_flight:
            for future in (*wave.branches, wave.total):
                future.release()
