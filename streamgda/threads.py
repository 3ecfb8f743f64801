"""Running work on threads, with results in order and a bounded number in flight.

Pools last for one call, so there is nothing to repair after a fork.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

import numba

from streamgda import machine
from streamgda.errors import require_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None = None) -> int:
    """`threads`, or else NUMBA_NUM_THREADS, or else the cores that this process may use."""
    if threads is not None:
        require_count("threads", threads)
        return int(threads)
    if "NUMBA_NUM_THREADS" in os.environ:
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(min(numba.config.NUMBA_NUM_THREADS, machine.processor_quota()))


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads, thread_name_prefix="streamgda")
    interrupted = False
    try:
        yield pool
    except KeyboardInterrupt:
        interrupted = True  # Don't wait for a thread that may be compiling.
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    on_exit: Callable[[], object] = lambda: None,
) -> Generator[Result, None, None]:
    """Like `map`. `on_exit` runs before the threads are awaited, so it can tell them to stop."""
    items = iter(items)
    first = list(islice(items, min(2, threads)))
    if len(first) < 2:
        yield from map(function, chain(first, items))
        return
    with _pool(threads) as pool:
        pending = deque(pool.submit(function, item) for item in first)
        first.clear()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            on_exit()


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The items, with a thread making each next one while this one is used.

    The thread never waits for the consumer, so an abandoned generator holds up nothing.
    """
    with _pool(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
