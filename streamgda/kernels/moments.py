"""Counts, means and scatter, to within a few roundings of exact arithmetic.

Rows are taken class by class in short runs. Each run is centred on its own mean and joined to its
class by the update of Chan, Golub and LeVeque, whose correction term rides along as one more row.
Every term of the scatter is then a square, so nothing cancels. All running totals are two floats,
high and low, whose sum is the value.

With w the width rounded up to whole registers, the state is
    counts   (classes, 4)     weight high, weight low, rows, sum of squared weights
    means    (classes, 2, w)
    scatter  (groups, 2, n)   w sums of squares, or the lower triangle as 8 × 8 blocks, row by row
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.compiler import inline, kernel, routine
from streamgda.kernels.lookahead import dequeue, enqueue, queue_size
from streamgda.kernels.simd import (
    LANES,
    WIDE,
    Pack,
    Pointer,
    aligned,
    fma,
    if_less,
    lane_sum,
    load,
    load_first,
    outer_add,
    pointer,
    pointer_at,
    prefetch,
    splat,
    store,
)
from streamgda.kernels.tiles import BAND_SIZE, LARGEST, Layout, copied_step, padded, read_rows

Floats = NDArray[np.float64]

CLASS, POOLED, DIAGONAL = range(3)
BLOCK = LANES * LANES

TILE_ROWS = 256
CACHED_VALUES = 1 << 15  # of a window that stays in the second-level cache
_PLAIN_SUM = 64  # terms added in plain floats: longer sums of like terms drift towards 1e-14
_BAND_PANELS = 24  # of a wide tile, which stay in the second-level cache while the rest pass
_HEIGHT = LANES if WIDE else LANES // 2  # rows of a block that stay in registers


@inline
def panel_size(tile_rows: int) -> int:
    """A tile is panels of eight features. An odd number of rows spreads them over the cache."""
    return (tile_rows | 1) * LANES


@inline
def _two_sum(a: Pack, b: Pack) -> tuple[Pack, Pack]:
    """a + b and its rounding error, for floats or packs."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inline
def _carry(high: Pointer, low: Pointer, sums: Pack) -> None:
    """Kahan's step, for sums that started from the low part."""
    before = load(high, _HEIGHT)
    after = before + sums
    store(high, after)
    store(low, sums - (after - before))


@inline
def _add_exactly(high: Pointer, low: Pointer, term: Pack, term_low: Pack) -> None:
    total, error = _two_sum(load(high, 1), term)
    total, error = _two_sum(total, error + (load(low, 1) + term_low))
    store(high, total)
    store(low, error)


@inline
def _add_blocks(
    left: Pointer, right: Pointer, second_right: Pointer, paired: bool, rows: int,
    high: Pointer, low: Pointer, queue: Pointer, pace: int,
) -> None:  # fmt: skip
    """Add leftᵀ·right to a block, and if `paired` leftᵀ·second_right to the next."""
    for start in range(0, rows * LANES, _PLAIN_SUM * LANES):
        stop = min(start + _PLAIN_SUM * LANES, rows * LANES)
        first = load(low, _HEIGHT)
        ahead = dequeue(queue, (stop - start) // LANES * pace)
        if paired:
            second = load(low + BLOCK, _HEIGHT)
            for row in range(start, stop, LANES):
                prefetch(ahead)
                ahead = ahead + pace
                first = outer_add(first, left + row, load(right + row, 1))
                second = outer_add(second, left + row, load(second_right + row, 1))
            _carry(high + BLOCK, low + BLOCK, second)
        else:
            for row in range(start, stop, LANES):
                prefetch(ahead)
                ahead = ahead + pace
                first = outer_add(first, left + row, load(right + row, 1))
        _carry(high, low, first)


@routine
def _add_products(
    tile: Pointer, panel: int, panels: int, rows: int, scatter: Pointer, size: int, queue: Pointer,
    share: tuple[int, int],
) -> None:  # fmt: skip
    """Add tileᵀ·tile to one group's scatter."""
    pace = LANES if panels < 8 else LANES // 2  # values to ask for in a step
    for band in range(0, panels, _BAND_PANELS):
        for i in range(band + (share[0] - band) % share[1], panels, share[1]):
            stop = min(i + 1, band + _BAND_PANELS)
            for j in range(band, stop, 2 if WIDE else 1):
                for part in range(0, LANES, _HEIGHT):
                    high = scatter + ((i * (i + 1) // 2 + j) * BLOCK + part * LANES)
                    left = tile + (i * panel + part)
                    right = tile + j * panel
                    if j + 2 < stop:  # A wide scatter comes from memory too.
                        for line in range(2 * BLOCK, 4 * BLOCK, LANES):
                            prefetch(high + line)
                            prefetch(high + size + line)
                    _add_blocks(
                        left, right, right + panel, WIDE and j + 1 < stop, rows, high, high + size,
                        queue, pace,
                    )  # fmt: skip


@inline
def _add_deviation(
    column: Pointer, weights: Pointer, i: int, pivot: Pack, sums: Pack, squares: Pack
) -> tuple[Pack, Pack]:
    deviation = load(column + i * LANES, 1) - pivot
    weighted = deviation * weights[i]
    return sums + weighted, fma(weighted, deviation, squares)


@inline
def _sums_about(
    column: Pointer, weights: Pointer, rows: int, pivot: Pack, queue: Pointer, pace: int
) -> tuple[Pack, Pack]:
    """Σ w·(x − pivot) and Σ w·(x − pivot)², in four chains for speed and accuracy."""
    a = b = c = d = aa = bb = cc = dd = splat(0.0, 1)
    ahead = dequeue(queue, rows * pace)
    for i in range(0, rows - 3, 4):
        prefetch(ahead + i * pace)
        prefetch(ahead + (i + 2) * pace)
        a, aa = _add_deviation(column, weights, i, pivot, a, aa)
        b, bb = _add_deviation(column, weights, i + 1, pivot, b, bb)
        c, cc = _add_deviation(column, weights, i + 2, pivot, c, cc)
        d, dd = _add_deviation(column, weights, i + 3, pivot, d, dd)
    for i in range(rows & ~3, rows):
        a, aa = _add_deviation(column, weights, i, pivot, a, aa)
    return (a + b) + (c + d), (aa + bb) + (cc + dd)


@inline
def _join_count(
    count: Pointer, weight: float, weight_low: float, rows: float, squares: float
) -> float:
    """Add to a class's count, and return its weight before."""
    before: float = count[0]
    total, error = _two_sum(before, weight)
    count[0], count[1] = _two_sum(total, error + (count[1] + weight_low))
    count[2] += rows
    count[3] += squares
    return before


@inline
def _join_mean(
    high: Pointer, low: Pointer, held: float, mean: Pack, mean_low: Pack, weight: float
) -> Pack:
    """Join a mean to one of weight `held`. Returns the row whose square the scatter gains."""
    gap = (mean - load(high, 1)) + (mean_low - load(low, 1))
    share = weight / (held + weight)
    if weight > held:  # Step from the heavier side: the shorter step has the smaller error.
        store(high, mean)
        store(low, mean_low)
        share = -held / (held + weight)
    _add_exactly(high, low, gap * share, splat(0.0, 1))
    return gap * math.sqrt(max(held, weight) * abs(share))


@inline
def _sort_by_class(codes: Pointer, count: int, classes: int, ends: Pointer, order: Pointer) -> None:
    """A counting sort: class c gets order[ends[c] : ends[c + 1]], after the rows coded -1."""
    for c in range(classes + 2):
        ends[c] = 0
    for row in range(count):
        ends[codes[row] + 2] += 1
    for c in range(classes):
        ends[c + 1] += ends[c]
    for row in range(count):
        place = ends + (codes[row] + 1)
        order[place[0]] = row
        place[0] += 1


@routine
def _gather(
    rows: Pointer, step: int, width: int, order: Pointer, count: int, known: int,
    tile: Pointer, panel: int,
) -> None:  # fmt: skip
    """Copy `count` rows to a tile, while asking for later ones among the `known` of `order`."""
    lead = 2 + 512 // padded(width + 1)
    whole = width & -LANES
    for i in range(count):
        row = rows + order[i] * step
        target = tile + i * LANES
        later = rows + order[i + lead] * step if i + lead < known else tile
        for j in range(0, whole, LANES):
            prefetch(later + j)
            store(target, load(row + j, 1))
            target = target + panel
        if whole < width:
            prefetch(later + whole)
            store(target, load_first(row + whole, width - whole))


@routine
def _centre_run(
    run: Pointer, panel: int, width: int, rows: int, weights: Pointer, roots: Pointer,
    weight: float, held: float, mean: Pointer, squares: Pointer, diagonal: bool, queue: Pointer,
) -> bool:  # fmt: skip
    """Join one class's run to its mean, and leave rows + 1 rows whose squares are the scatter.

    A diagonal scatter is added to `squares` at once. Returns whether all values were in range.
    """
    faults = splat(0.0, 1)
    pace = LANES // 2 if diagonal else 1
    for j in range(0, width, LANES):
        column = run + j // LANES * panel
        # Starting from a row makes the pivot of a constant column exact.
        pivot = load(column, 1)
        pivot += _sums_about(column, weights, rows, pivot, queue, pace)[0] / weight
        sums, sum_of_squares = _sums_about(column, weights, rows, pivot, queue, pace)
        rest = sums / weight
        faults += if_less(fma(pivot, pivot, sum_of_squares / weight), 2 * LARGEST**2, 0.0, 1.0)
        joint = _join_mean(mean + j, mean + width + j, held, pivot, rest, weight)
        if diagonal:
            own = sum_of_squares - sums * rest
            _add_exactly(squares + j, squares + width + j, own + joint * joint, splat(0.0, 1))
        else:
            for i in range(rows):
                store(column + i * LANES, (load(column + i * LANES, 1) - pivot - rest) * roots[i])
            store(column + rows * LANES, joint)
    return bool(lane_sum(faults) == 0)


def accumulate_scratch(width: int, tile_rows: int, copied_rows: int) -> Floats:
    """Room for `accumulate`, which copies a window's rows unless their layout is plain."""
    tile = padded(width) // LANES * panel_size(tile_rows)
    copies = BAND_SIZE + copied_rows * copied_step(width)
    return np.empty(queue_size(width) + LANES + 2 * TILE_ROWS + tile + copies)


@kernel
def accumulate(
    layout: Layout, width: int, codes: NDArray[np.int32], slots: NDArray[np.int64],
    row_weights: Floats, mode: int, counts: Floats, means: Floats, scatter: Floats,
    window: int, tile_rows: int, scratch: Floats, places: NDArray[np.int32],
    share: tuple[int, int],
) -> bool:  # fmt: skip
    """Add rows to the state, `window` of them at a time.

    Row i belongs to class slots[codes[i]], and is passed over if either is -1. `row_weights` is
    positive, or empty. `places` holds window + len(slots) + 2 integers. With `share` (i, n),
    only every n-th row of blocks from the i-th is added to. Returns False, with the state spoilt,
    on a value that is missing or out of range.
    """
    whole = padded(width)
    size = scatter.shape[2]
    panel = panel_size(tile_rows)
    panels = whole // LANES
    queue = pointer_at(pointer(scratch), np.int64)
    weights = aligned(pointer(scratch) + queue_size(width))
    roots = weights + TILE_ROWS
    tile = weights + 2 * TILE_ROWS
    order = pointer(places)
    ends = pointer(places) + window
    for i in range(tile_rows):
        weights[i] = roots[i] = 1.0

    # While a window that fits in the cache is worked on, the next is fetched in order. In a larger
    # one, rows are fetched by class just before they are needed.
    filled = 0
    cached = window * width <= 2 * CACHED_VALUES
    for start in range(0, len(codes), window):
        count = min(window, len(codes) - start)
        rows, step = read_rows(layout, width, start, count, tile + panels * panel)
        upcoming = min(window, len(codes) - start - count) if cached else 0
        enqueue(queue, layout, width, start + count, upcoming)
        _sort_by_class(pointer(codes) + start, count, len(slots), ends, order)
        for code in range(len(slots)):
            slot = slots[code]
            at = ends[code]
            end = ends[code + 1]
            group = pointer(scatter) + (0 if mode == POOLED else slot * 2 * size)
            while slot >= 0 and at < end:
                taken = min(end - at, tile_rows - 1 - filled)
                run = tile + filled * LANES
                _gather(
                    rows, step, width, order + at, taken, 0 if cached else count - at, run, panel
                )
                weight = float(taken)
                weight_low = 0.0
                squares = float(taken)
                if len(row_weights):
                    weight = squares = 0.0
                    for i in range(taken):
                        weights[i] = row_weights[start + order[at + i]]
                        roots[i] = math.sqrt(weights[i])
                        weight, error = _two_sum(weight, weights[i])
                        weight_low += error
                        squares += weights[i] * weights[i]
                    weight, weight_low = _two_sum(weight, weight_low)
                tally = pointer(counts) + 4 * slot
                held = _join_count(tally, weight, weight_low, float(taken), squares)
                mean = pointer(means) + slot * 2 * whole
                if not _centre_run(
                    run, panel, whole, taken, weights, roots, weight, held, mean, group,
                    mode == DIAGONAL, queue,
                ):  # fmt: skip
                    return False
                at += taken
                if mode != DIAGONAL:
                    filled += taken + 1
                    if mode == CLASS or filled >= tile_rows - 1:
                        _add_products(tile, panel, panels, filled, group, size, queue, share)
                        filled = 0
    if filled:
        _add_products(tile, panel, panels, filled, pointer(scatter), size, queue, share)
    return True


@kernel
def merge(
    mode: int, counts: Floats, means: Floats, scatter: Floats, slots: NDArray[np.int64],
    their_counts: Floats, their_means: Floats, their_scatter: Floats, scratch: Floats,
) -> None:  # fmt: skip
    """Add another state, whose class c becomes class slots[c]."""
    whole = means.shape[2]
    size = scatter.shape[2]
    panel = panel_size(TILE_ROWS)
    queue = pointer_at(pointer(scratch), np.int64)
    tile = aligned(pointer(scratch) + 2)
    filled = 0
    queue[0] = queue[1] = 0  # nothing to fetch
    for c in range(len(slots)):
        slot = slots[c]
        weight = their_counts[c, 0]
        group = pointer(scatter) + (0 if mode == POOLED else slot * 2 * size)
        if mode != POOLED or c == 0:
            theirs = pointer(their_scatter) + c * 2 * size
            for j in range(0, size, LANES):
                high = load(theirs + j, 1)
                low = load(theirs + size + j, 1)
                _add_exactly(group + j, group + size + j, high, low)

        weight_low = their_counts[c, 1]
        rows = their_counts[c, 2]
        squares = their_counts[c, 3]
        held = _join_count(pointer(counts) + 4 * slot, weight, weight_low, rows, squares)
        mean = pointer(means) + slot * 2 * whole
        theirs = pointer(their_means) + c * 2 * whole
        for j in range(0, whole, LANES):
            high = load(theirs + j, 1)
            low = load(theirs + whole + j, 1)
            joint = _join_mean(mean + j, mean + whole + j, held, high, low, weight)
            if mode == DIAGONAL:
                _add_exactly(group + j, group + size + j, joint * joint, splat(0.0, 1))
            else:
                store(tile + (j // LANES * panel + filled * LANES), joint)
        if mode != DIAGONAL:
            filled += 1
            if mode == CLASS or filled == TILE_ROWS or c == len(slots) - 1:
                _add_products(tile, panel, whole // LANES, filled, group, size, queue, (0, 1))
                filled = 0
