"""Counts, means and scatter, to within a few roundings of exact arithmetic.

Rows are taken class by class in short runs. Each run is centred on its own mean and joined to its
class by the update of Chan, Golub and LeVeque, whose correction term rides along as one more row.
Every term of the scatter is then a square, so nothing cancels.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Codes, Floats, Indices, Mask
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import inline, kernel, routine
from streamgda.kernels.grade_rows import MISSING, OUT_OF_RANGE, SOUND
from streamgda.kernels.joining import add_exactly, join_count, join_mean, two_sum
from streamgda.kernels.lookahead import dequeue, enqueue, queue_size
from streamgda.kernels.products import (
    TILE_ROWS,
    Share,
    Sums,
    Tile,
    add_products,
    panel_step,
    sums_of,
)
from streamgda.kernels.simd import (
    LANES,
    Pack,
    Pointer,
    aligned,
    fma,
    if_less,
    lane_sum,
    load,
    load_first,
    pointer,
    pointer_at,
    prefetch,
    splat,
    store,
)
from streamgda.kernels.state import CLASS, DIAGONAL, POOLED, State
from streamgda.kernels.tiles import BAND_SIZE, LARGEST, Layout, copied_step, padded, read_rows
from streamgda.threads import ordered_map

_CACHED_VALUES = 1 << 15  # of a window that stays in the second-level cache
_LARGEST_WINDOW_VALUES = 1 << 23
_PRODUCTS_PER_THREAD = 1 << 24  # about a millisecond
_UNWEIGHTED = np.empty(0)


class Members(NamedTuple):
    """Row i belongs to class slots[codes[i]], and is passed over if either is -1."""

    codes: Codes
    slots: Indices
    weights: Floats  # positive, or empty for none
    skipped: Mask  # to be set for the rows that aren't finite; or empty, to take their gaps as 0


class _Plan(NamedTuple):
    width: int
    window: int  # rows that are sorted by class at once
    tile_rows: int
    first_share: int
    shares: int


class _Window(NamedTuple):
    """Rows as float64, and their numbers in order of class."""

    rows: Pointer
    step: int
    width: int
    order: Pointer


class _Run(NamedTuple):
    """Some rows of one class, within a tile."""

    tile: Tile
    rows: int
    weights: Pointer
    roots: Pointer  # of the weights
    weight: float  # their sum


def accumulate(
    state: State,
    block: Block,
    *,
    codes: Codes,
    slots: Indices,
    weights: Floats | None,
    threads: int = 1,
    zeroes_gaps: bool = False,
) -> Mask | None:
    """Add the rows whose values are all finite. Returns which others it met, if any.

    With `zeroes_gaps` it adds them all, with 0 for what isn't finite. Pooled moments may be
    stacked: each scatter then serves an equal run of the slots.

    It raises OverflowError, with the state spoilt, if a value or a weight is too large.
    """
    if len(codes) != block.rows or (weights is not None and len(weights) != block.rows):
        raise ValueError("Each row needs one code and one weight.")
    skipped = np.zeros(0 if zeroes_gaps else block.rows, np.bool_)
    members = Members(codes, slots, _UNWEIGHTED if weights is None else weights, skipped)
    plan = _plan(state.mode, block.rows, block.width, len(slots))
    threads = min(threads, block.rows * state.scatter.shape[2] // _PRODUCTS_PER_THREAD)
    if threads <= 1:
        worst = _with_scratch(state, block, members, plan)
    else:
        shares = _divided(state, members, plan, threads)
        worst = max(
            ordered_map(lambda own: _with_scratch(own[0], block, *own[1:]), shares, threads)
        )
    if worst == OUT_OF_RANGE:
        raise OverflowError("A value is too large to square.")
    return None if worst == SOUND else skipped


@lru_cache(maxsize=64)
def _plan(mode: int, rows: int, features: int, classes: int) -> _Plan:
    width = max(features, 1)
    window = max(_CACHED_VALUES // width, 32 * classes)
    diagonal_rows = max(32, 1024 // width)
    if mode == CLASS or window * width > 2 * _CACHED_VALUES:  # Long runs of each class pay.
        window = max(window, 128 * classes)
        diagonal_rows = 64
    window = min(window, _LARGEST_WINDOW_VALUES // width + 1, rows)
    tile_rows = min(diagonal_rows, TILE_ROWS) if mode == DIAGONAL else TILE_ROWS
    return _Plan(features, window, min(tile_rows, rows + classes + 1), 0, 1)


def _divided(
    state: State, members: Members, plan: _Plan, threads: int
) -> list[tuple[State, Members, _Plan]]:
    """Work for threads that write to different parts of the scatter, which changes no bits."""
    if state.mode == CLASS:
        owners = np.arange(len(members.slots)) % threads
        own_slots = (np.where(owners == owner, members.slots, -1) for owner in np.unique(owners))
        return [(state, members._replace(slots=slots), plan) for slots in own_slots]
    shares = max(min(threads, plan.width // 64), 1) if state.mode == POOLED else 1
    # Every thread works out the counts and means, and only the first one's are kept.
    spares = [
        state._replace(counts=state.counts.copy(), means=state.means.copy())
        for _ in range(shares - 1)
    ]
    return [
        (own, members, plan._replace(first_share=number, shares=shares))
        for number, own in enumerate([state, *spares])
    ]


@lru_cache(maxsize=64)
def _scratch_size(plan: _Plan) -> int:
    tile = padded(plan.width) // LANES * panel_step(plan.tile_rows)
    copied_window = BAND_SIZE + plan.window * copied_step(plan.width)
    return queue_size(plan.width) + LANES + 2 * TILE_ROWS + tile + copied_window


def _with_scratch(state: State, block: Block, members: Members, plan: _Plan) -> int:
    scratch = np.empty(_scratch_size(plan))
    places = np.empty(plan.window + len(members.slots) + 2, np.int32)
    return _accumulate(state, block.layout, members, plan, scratch, places)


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
def _gather(window: _Window, first: int, count: int, known: int, tile: Tile) -> bool:
    """Copy `count` rows to a tile, while asking for later ones among the next `known`.

    Returns whether they are all finite.
    """
    rows, step, width, _ = window
    order = window.order + first
    lead = 2 + 512 // padded(width + 1)
    whole = width & -LANES
    total = splat(0.0, 1)
    for i in range(count):
        row = rows + order[i] * step
        target = tile.start + i * LANES
        later = rows + order[i + lead] * step if i + lead < known else tile.start
        sums = splat(0.0, 1)
        for j in range(0, whole, LANES):
            prefetch(later + j)
            values = load(row + j, 1)
            store(target, values)
            sums += values
            target = target + tile.panel_step
        if whole < width:
            prefetch(later + whole)
            values = load_first(row + whole, width - whole)
            store(target, values)
            sums += values
        total += sums
    return bool(np.isfinite(lane_sum(total)))


@routine
def _zero_gaps(tile: Tile, rows: int) -> None:
    for panel in range(tile.panels):
        column = tile.start + panel * tile.panel_step
        for i in range(0, rows * LANES, LANES):
            values = load(column + i, 1)
            store(column + i, if_less(values * 0.0, 1.0, values, 0.0))


@routine
def _keep_finite(tile: Tile, rows: int, order: Pointer, skipped: Pointer) -> int:
    """Move the finite rows to the start of a tile and of `order`, and count them."""
    kept = 0
    for i in range(rows):
        sums = splat(0.0, 1)
        for panel in range(tile.panels):
            column = tile.start + panel * tile.panel_step
            values = load(column + i * LANES, 1)
            store(column + kept * LANES, values)
            sums += values
        is_finite = np.isfinite(lane_sum(sums))
        skipped[order[i]] = not is_finite
        order[kept] = order[i]
        kept += is_finite
    return kept


@inline
def _weigh(
    row_weights: Pointer, order: Pointer, rows: int, weights: Pointer, roots: Pointer
) -> tuple[float, float, float]:
    """Copy a run's weights. Returns their sum as two floats, and the sum of their squares."""
    weight = weight_low = squares = 0.0
    for i in range(rows):
        weights[i] = row_weights[order[i]]
        roots[i] = math.sqrt(weights[i])
        weight, error = two_sum(weight, weights[i])
        weight_low += error
        squares += weights[i] * weights[i]
    weight, weight_low = two_sum(weight, weight_low)
    return weight, weight_low, squares


@routine
def _centre_run(
    run: _Run, held: float, mean: Sums, scatter: Sums, is_diagonal: bool, queue: Pointer
) -> bool:
    """Join a run to a mean of weight `held`, and leave rows + 1 rows whose squares are its scatter.

    A diagonal scatter is added to at once. Returns whether all values were in range.
    """
    tile, rows, weights, roots, weight = run
    faults = splat(0.0, 1)
    pace = LANES // 2 if is_diagonal else 1
    for panel in range(tile.panels):
        j = panel * LANES
        column = tile.start + panel * tile.panel_step
        # Starting from a row makes the pivot of a constant column exact.
        pivot = load(column, 1)
        pivot += _sums_about(column, weights, rows, pivot, queue, pace)[0] / weight
        sums, sum_of_squares = _sums_about(column, weights, rows, pivot, queue, pace)
        rest = sums / weight
        faults += if_less(fma(pivot, pivot, sum_of_squares / weight), 2 * LARGEST**2, 0.0, 1.0)
        gap = join_mean(mean.high + j, mean.low + j, held, pivot, rest, weight)
        if is_diagonal:
            own = sum_of_squares - sums * rest
            add_exactly(scatter.high + j, scatter.low + j, own + gap * gap, splat(0.0, 1))
        else:
            for i in range(rows):
                store(column + i * LANES, (load(column + i * LANES, 1) - pivot - rest) * roots[i])
            store(column + rows * LANES, gap)
    return bool(lane_sum(faults) == 0)


@kernel
def _accumulate(
    state: State, layout: Layout, members: Members, plan: _Plan, scratch: Floats, places: Codes
) -> int:
    mode = state.mode
    width = plan.width
    codes, slots, row_weights, skipped = members
    share = Share(plan.first_share, plan.shares)
    queue = pointer_at(pointer(scratch), np.int64)
    weights = aligned(pointer(scratch) + queue_size(width))
    roots = weights + TILE_ROWS
    tile = Tile(roots + TILE_ROWS, panel_step(plan.tile_rows), padded(width) // LANES)
    spare = tile.start + tile.panels * tile.panel_step
    order = pointer(places)
    ends = order + plan.window
    for i in range(plan.tile_rows):
        weights[i] = roots[i] = 1.0

    # While a window that fits in the cache is worked on, the next is fetched in order. In a larger
    # one, rows are fetched by class just before they are needed.
    is_cached = plan.window * width <= 2 * _CACHED_VALUES
    filled = 0  # rows of the tile
    group = 0  # whose scatter they are for
    group_size = len(state.counts) // max(len(state.scatter), 1)
    worst = SOUND
    for start in range(0, len(codes), plan.window):
        count = min(plan.window, len(codes) - start)
        rows, step = read_rows(layout, width, start, count, spare)
        window = _Window(rows, step, width, order)
        upcoming = min(plan.window, len(codes) - start - count) if is_cached else 0
        enqueue(queue, layout, width, start + count, upcoming)
        _sort_by_class(pointer(codes) + start, count, len(slots), ends, order)
        for code in range(len(slots)):
            slot = slots[code]
            at = ends[code]
            end = ends[code + 1]
            if slot < 0 or at == end:
                continue
            if filled and slot // group_size != group:
                add_products(tile, filled, sums_of(state.scatter, group), queue, share)
                filled = 0
            group = slot // group_size
            scatter = sums_of(state.scatter, group)
            while at < end:
                taken = min(end - at, plan.tile_rows - 1 - filled)
                room = Tile(tile.start + filled * LANES, tile.panel_step, tile.panels)
                chosen = order + at
                is_finite = _gather(window, at, taken, 0 if is_cached else count - at, room)
                at += taken
                if not is_finite and not len(skipped):
                    _zero_gaps(room, taken)
                elif not is_finite:
                    worst = MISSING
                    taken = _keep_finite(
                        room, taken, chosen, pointer_at(pointer(skipped), np.uint8) + start
                    )
                    if not taken:
                        continue
                weight = squares = float(taken)
                weight_low = 0.0
                if len(row_weights):
                    own = pointer(row_weights) + start
                    weight, weight_low, squares = _weigh(own, chosen, taken, weights, roots)
                tally = pointer(state.counts) + 4 * slot
                held = join_count(tally, weight, weight_low, float(taken), squares)
                run = _Run(room, taken, weights, roots, weight)
                mean = sums_of(state.means, slot)
                if not _centre_run(run, held, mean, scatter, mode == DIAGONAL, queue):
                    return OUT_OF_RANGE
                if mode != DIAGONAL:
                    filled += taken + 1
                    if mode == CLASS or filled >= plan.tile_rows - 1:
                        add_products(tile, filled, scatter, queue, share)
                        filled = 0
    if filled:
        add_products(tile, filled, sums_of(state.scatter, group), queue, share)
    return worst
