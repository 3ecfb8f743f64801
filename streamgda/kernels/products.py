"""Adding the products of a tile's rows to a scatter, a block at a time in registers."""

from typing import NamedTuple

from streamgda.kernels.arrays import Floats
from streamgda.kernels.compiler import inline, routine
from streamgda.kernels.lookahead import dequeue
from streamgda.kernels.simd import (
    LANES,
    WIDE,
    Pack,
    Pointer,
    load,
    outer_add,
    pointer,
    prefetch,
    store,
)
from streamgda.kernels.state import BLOCK

TILE_ROWS = 256
_PLAIN_SUM = 64  # terms added in plain floats: longer sums of like terms drift towards 1e-14
_BAND_PANELS = 24  # of a wide tile, which stay in the second-level cache while the rest pass
_HEIGHT = LANES if WIDE else LANES // 2  # rows of a block that stay in registers


class Tile(NamedTuple):
    """Rows in scratch memory, as panels of eight features each."""

    start: Pointer
    panel_step: int
    panels: int


class Sums(NamedTuple):
    """Running totals as their high and low parts."""

    high: Pointer
    low: Pointer


class Share(NamedTuple):
    """Of `among` threads, this one adds only to every such row of blocks from the `first`."""

    first: int
    among: int


class _Operands(NamedTuple):
    left: Pointer
    right: Pointer
    next_right: Pointer


@inline
def panel_step(tile_rows: int) -> int:
    """An odd number of rows spreads the panels over the cache."""
    return (tile_rows | 1) * LANES


@inline
def _carry(high: Pointer, low: Pointer, sums: Pack) -> None:
    """Kahan's step, for sums that started from the low part."""
    before = load(high, _HEIGHT)
    after = before + sums
    store(high, after)
    store(low, sums - (after - before))


@inline
def _add_blocks(
    operands: _Operands, paired: bool, rows: int, block: Sums, queue: Pointer, pace: int
) -> None:
    """Add leftᵀ·right to a block, and if `paired` leftᵀ·next_right to the next."""
    left, right, next_right = operands
    high, low = block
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
                second = outer_add(second, left + row, load(next_right + row, 1))
            _carry(high + BLOCK, low + BLOCK, second)
        else:
            for row in range(start, stop, LANES):
                prefetch(ahead)
                ahead = ahead + pace
                first = outer_add(first, left + row, load(right + row, 1))
        _carry(high, low, first)


@routine
def add_products(tile: Tile, rows: int, scatter: Sums, queue: Pointer, share: Share) -> None:
    """Add tileᵀ·tile to one group's scatter."""
    pace = LANES if tile.panels < 8 else LANES // 2  # values to ask for in a step
    for band in range(0, tile.panels, _BAND_PANELS):
        for i in range(band + (share.first - band) % share.among, tile.panels, share.among):
            stop = min(i + 1, band + _BAND_PANELS)
            for j in range(band, stop, 2 if WIDE else 1):
                for part in range(0, LANES, _HEIGHT):
                    offset = (i * (i + 1) // 2 + j) * BLOCK + part * LANES
                    block = Sums(scatter.high + offset, scatter.low + offset)
                    if j + 2 < stop:  # A wide scatter comes from memory too.
                        for line in range(2 * BLOCK, 4 * BLOCK, LANES):
                            prefetch(block.high + line)
                            prefetch(block.low + line)
                    left = tile.start + (i * tile.panel_step + part)
                    right = tile.start + j * tile.panel_step
                    operands = _Operands(left, right, right + tile.panel_step)
                    _add_blocks(operands, WIDE and j + 1 < stop, rows, block, queue, pace)


@inline
def sums_of(totals: Floats, group: int) -> Sums:
    """One class's line of the means or the scatter."""
    size = totals.shape[2]
    high = pointer(totals) + group * 2 * size
    return Sums(high, high + size)
