"""Fetching the next rows from memory a little at a time, between steps of arithmetic.

A kernel that reads and then computes leaves memory idle half of the time. A *queue* is a few
integers that list the stretches of memory still to ask for.
"""

import numpy as np

from streamgda.kernels.compiler import inline, routine
from streamgda.kernels.simd import LANES, Pointer, pointer_at, prefetch
from streamgda.kernels.tiles import COLUMN_STEP, Layout, lies_by_rows, locate_column

_LINE = 64  # bytes
_BURST = 4  # lines
_CURRENT, _END, _STRETCHES = range(3)  # then each stretch's next address and its end


@inline
def queue_size(width: int) -> int:
    return _STRETCHES + 2 * width


@inline
def clear(queue: Pointer) -> None:
    queue[_CURRENT] = queue[_END] = _STRETCHES


@routine
def enqueue(queue: Pointer, layout: Layout, width: int, start: int, rows: int) -> int:
    """Replace the queue by some rows of a block. Returns how many cache lines they take."""
    by_rows = lies_by_rows(layout)
    lines = 0
    clear(queue)
    for j in range(1 if by_rows else width):
        address, _, step = locate_column(layout, j, start)
        dense = 2 * width * layout[0, COLUMN_STEP] if by_rows else 8
        if rows > 0 and 0 < step <= dense:  # Otherwise most of what is fetched goes unused.
            queue[queue[_END]] = address
            queue[queue[_END] + 1] = address + rows * step
            queue[_END] += 2
            lines += (rows * step + _LINE - 1) // _LINE
    return lines


@inline
def dequeue(queue: Pointer, values: int) -> Pointer:
    """The start of the next float64-sized `values` to ask for, or once all are, a harmless address.

    A loop should ask for a line in each step: a burst of requests stalls it.
    """
    if queue[_CURRENT] == queue[_END]:
        return pointer_at(queue, np.float64)
    stretch = queue + queue[_CURRENT]
    start = stretch[0]
    stretch[0] += 8 * values
    if stretch[0] >= stretch[1]:
        queue[_CURRENT] += 2
    return pointer_at(start, np.float64)


@inline
def fetch(queue: Pointer, lines: int) -> None:
    """Ask for about so many lines at once."""
    for _ in range(0, lines, _BURST):
        start = dequeue(queue, _BURST * LANES)
        for line in range(_BURST):
            prefetch(start + line * LANES)
