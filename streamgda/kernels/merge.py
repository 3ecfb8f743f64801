"""Adding one state to another, by the update of Chan, Golub and LeVeque."""

import numpy as np

from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.compiler import kernel
from streamgda.kernels.joining import add_exactly, join_count, join_mean
from streamgda.kernels.lookahead import clear, queue_size
from streamgda.kernels.products import TILE_ROWS, Share, Tile, add_products, panel_step, sums_of
from streamgda.kernels.simd import (
    LANES,
    aligned,
    load,
    pointer,
    pointer_at,
    splat,
    store,
)
from streamgda.kernels.state import CLASS, DIAGONAL, POOLED, State


def merge(state: State, other: State, slots: Indices) -> None:
    """Add `other`, whose class c becomes class slots[c]."""
    panels = state.means.shape[2] // LANES
    scratch = np.empty(queue_size(0) + LANES + panels * panel_step(TILE_ROWS))
    _merge(state, other, slots, scratch)


@kernel
def _merge(state: State, other: State, slots: Indices, scratch: Floats) -> None:
    mode = state.mode
    whole = state.means.shape[2]
    queue = pointer_at(pointer(scratch), np.int64)
    clear(queue)
    tile = Tile(aligned(pointer(scratch) + queue_size(0)), panel_step(TILE_ROWS), whole // LANES)
    filled = 0  # rows of the tile, each the gap between two means
    for c in range(len(slots)):
        slot = slots[c]
        scatter = sums_of(state.scatter, 0 if mode == POOLED else slot)
        if mode != POOLED or c == 0:
            added = sums_of(other.scatter, c)
            for j in range(0, state.scatter.shape[2], LANES):
                high = load(added.high + j, 1)
                low = load(added.low + j, 1)
                add_exactly(scatter.high + j, scatter.low + j, high, low)

        count = pointer(other.counts) + 4 * c
        weight = count[0]
        if not weight:  # A class may have no rows here.
            continue
        held = join_count(pointer(state.counts) + 4 * slot, weight, count[1], count[2], count[3])
        mean = sums_of(state.means, slot)
        their_mean = sums_of(other.means, c)
        for j in range(0, whole, LANES):
            high = load(their_mean.high + j, 1)
            low = load(their_mean.low + j, 1)
            gap = join_mean(mean.high + j, mean.low + j, held, high, low, weight)
            if mode == DIAGONAL:
                add_exactly(scatter.high + j, scatter.low + j, gap * gap, splat(0.0, 1))
            else:
                store(tile.start + (j // LANES * tile.panel_step + filled * LANES), gap)
        if mode != DIAGONAL:
            filled += 1
            if mode == CLASS or filled == TILE_ROWS:
                add_products(tile, filled, scatter, queue, Share(0, 1))
                filled = 0
    if filled:
        add_products(tile, filled, sums_of(state.scatter, 0), queue, Share(0, 1))
