"""Joining counts and means that are held as two floats each, without losing the low one."""

import math

from streamgda.kernels.compiler import inline
from streamgda.kernels.simd import (
    Pack,
    Pointer,
    load,
    splat,
    store,
)


@inline
def two_sum(a: Pack, b: Pack) -> tuple[Pack, Pack]:
    """a + b and its rounding error, for floats or packs."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inline
def add_exactly(high: Pointer, low: Pointer, term: Pack, term_low: Pack) -> None:
    total, error = two_sum(load(high, 1), term)
    total, error = two_sum(total, error + (load(low, 1) + term_low))
    store(high, total)
    store(low, error)


@inline
def join_count(
    count: Pointer, weight: float, weight_low: float, rows: float, squares: float
) -> float:
    """Add to a class's count, and return its weight before."""
    before: float = count[0]
    total, error = two_sum(before, weight)
    count[0], count[1] = two_sum(total, error + (count[1] + weight_low))
    count[2] += rows
    count[3] += squares
    return before


@inline
def join_mean(
    high: Pointer, low: Pointer, held: float, mean: Pack, mean_low: Pack, weight: float
) -> Pack:
    """Join a mean to one of weight `held`. Returns the row whose square the scatter gains."""
    gap = (mean - load(high, 1)) + (mean_low - load(low, 1))
    share = weight / (held + weight)
    if weight > held:  # Step from the heavier side: the shorter step has the smaller error.
        store(high, mean)
        store(low, mean_low)
        share = -held / (held + weight)
    add_exactly(high, low, gap * share, splat(0.0, 1))
    return gap * math.sqrt(max(held, weight) * abs(share))
