"""Cutting curves into ramps, and sharing a limited number of them among the columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamgda.features.basis import Functions
from streamgda.kernels.arrays import Floats, Indices, Mask
from streamgda.learning.curves import PIECES
from streamgda.learning.ridge import Examples, fit_ridge
from streamgda.storage.gda.header import Curve, Ramp

MOST_RAMPS = 1024

_NUMBER_VARIANCE = 16  # what is expected of a number's effect, beside an indicator's
_CHECKED_ROWS = 2000


def _pieces(functions: Functions) -> Indices:
    """Of each number's curve. That of an indicator or of a column's gaps has none."""
    curves = functions.curves
    counts = [len(curve.knots[1:]) if curve.column < functions.numbers else 0 for curve in curves]
    return np.array(counts, np.intp)


def _allowances(pieces: Indices, needs: Floats, budget: int) -> Indices:
    """One ramp for each curve that has pieces, and the rest by d'Hondt's rule."""
    parts = np.arange(2, PIECES + 1)
    claims = np.where(parts <= pieces[:, None], needs[:, None] / parts, -1.0).ravel()
    spare = max(budget - np.count_nonzero(pieces), 0)
    granted = np.argsort(-claims, kind="stable")[: min(spare, np.count_nonzero(claims >= 0))]
    return np.sign(pieces) + np.bincount(granted // len(parts), minlength=len(pieces))


def _ramps(curves: Sequence[Curve], allowances: Sequence[int], columns: int) -> Iterator[Ramp]:
    """Their stiffness is that of a random walk along the curve, shared out among the columns."""
    for number, (curve, parts) in enumerate(zip(curves, allowances, strict=True)):
        if not parts:
            yield Ramp(number, 0, 1, stiffness=columns)
            continue
        heights = np.array(curve.heights)
        wanted = np.linspace(0, 1, parts + 1)
        nearest = np.abs(heights - wanted[:, None]).argmin(axis=1)
        cuts = heights if parts >= len(heights) - 1 else heights[np.unique(nearest)]
        for low, high in pairwise(cuts.tolist()):
            yield Ramp(number, low, high, stiffness=columns / _NUMBER_VARIANCE / (high - low))


def with_ramps(functions: Functions, allowances: Indices) -> Functions:
    """With each curve in so many parts of about equal height."""
    columns = functions.numbers + len(functions.levels)
    return replace(functions, ramps=tuple(_ramps(functions.curves, allowances.tolist(), columns)))


def even_allowances(functions: Functions, budget: int) -> Indices:
    return _allowances(_pieces(functions), np.ones(len(functions.curves)), budget)


def earned_allowances(
    functions: Functions, budget: int, examples: Examples, threads: int
) -> Indices:
    """In proportion to each curve's effect in an additive model of these examples."""
    pieces = _pieces(functions)
    if pieces.sum() <= budget:
        return pieces
    additive = with_ramps(functions, even_allowances(functions, MOST_RAMPS))
    ridge = fit_ridge(additive, examples, examples.first(_CHECKED_ROWS), threads)
    slopes = ridge.slopes / np.sqrt(ridge.shares)  # so that a rare class counts like any other
    owners = np.array([ramp.curve for ramp in additive.ramps])

    def spread(own: Mask) -> float:
        squares = np.sum(slopes[own] * (ridge.scatter[np.ix_(own, own)] @ slopes[own]))
        return float(np.sqrt(max(squares, 0)))

    return _allowances(pieces, np.array([spread(owners == j) for j in range(len(pieces))]), budget)
