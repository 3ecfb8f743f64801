"""Splits on a Dask cluster. Workers read the files, and only results reach the client.

Splits go in waves of a fixed size, each merged by a fixed tree on the workers. So the bits don't
depend on the workers, and the client holds only a few waves however long the job is.
"""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

from streamgda.sources.source import Split

_FAN_IN = 8
_WAVE = _FAN_IN**2


def _run(work: Callable[[int, Split], Any], number: int, split: Split) -> Any:
    return work(number, split)


def _sum(*results: Any) -> Any:
    return reduce(add, results)  # Never in place: Dask may need an input again.


def partials(
    client: Any,
    work: Callable[[int, Split], Any],
    splits: Iterator[Split],
    tick: Callable[[int], object],
) -> Generator[tuple[Sequence[Split], Any], None, None]:
    """For each wave, its splits and the sum of `work` on each split and its number."""
    # A task's result, unlike scattered data, is made again if its worker dies.
    shared = client.submit(pickle.loads, pickle.dumps(work), pure=False)
    if not (threads := sum(client.nthreads().values())):
        warnings.warn("The cluster has no workers yet, so the job waits for one.", stacklevel=2)
    in_flight = 2 + 2 * threads // _WAVE
    waves: deque[tuple[list[Split], list[Any], Any]] = deque()
    submitted = 0
    try:
        while True:
            while len(waves) < in_flight and (wave := list(islice(splits, _WAVE))):
                numbers = range(submitted, submitted + len(wave))
                leaves = client.map(_run, [shared] * len(wave), numbers, wave, pure=False)
                branches = [
                    client.submit(_sum, *leaves[i : i + _FAN_IN], pure=False)
                    for i in range(0, len(wave), _FAN_IN)
                ]
                waves.append((wave, branches, client.submit(_sum, *branches, pure=False)))
                submitted += len(wave)
                del leaves  # A future that is held keeps its result in a worker's memory.
            if not waves:
                return
            wave, branches, total = waves[0]
            for i, branch in enumerate(branches):
                if error := branch.exception():
                    raise error
                tick(sum(split.rows for split in wave[i * _FAN_IN : (i + 1) * _FAN_IN]))
            result = total.result()
            waves.popleft()
            yield wave, result
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        raise ConnectionError(
            f"The cluster gave up the job ({type(error).__name__}: {error}). Run it again; a fit "
            "with a state goes on where it stopped."
        ) from error
    finally:
        # The scheduler cancels whatever nobody wants any more.
        for future in (shared, *(future for _, rest, top in waves for future in (*rest, top))):
            future.release()
