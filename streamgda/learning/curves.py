"""Each column as a curve through its quantiles, on which units and outliers have no hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamgda.data.labels import Encoded, in_order
from streamgda.data.vocabulary import Vocabulary
from streamgda.features.basis import FINEST_STEP, LARGEST_KNOT
from streamgda.features.one_hot import Levels
from streamgda.kernels.arrays import Codes, Floats
from streamgda.storage.gda.header import Curve

PIECES = 16

_TAIL = 0.002  # of the rows, at each end, that lie beyond the knots
_FARTHEST_END = 3  # times the range of the inner knots
_STEEPEST_PIECE = 2  # standard deviations
_FEWEST_ROWS = 2  # with a level or a gap: a function of one row would show that row
_FEWEST_FOR_A_MEDIAN = 5
_MOST_INDICATORS = 512


class Axis(NamedTuple):
    """A curve, and its length in units in which all columns have about the same spread."""

    curve: Curve
    length: float = 1.0

    def stretched(self, factors: Floats) -> "Axis":
        """With each piece so many times as long."""
        old = self.curve.heights
        heights = np.append(0, np.cumsum(np.diff(old) * factors))
        length = float(heights[-1])
        heights /= length
        blank = float(np.interp(self.curve.blank, old, heights))
        curve = structs.replace(self.curve, heights=tuple(heights.tolist()), blank=min(blank, 1))
        return Axis(curve, self.length * length)


def _knots(values: Floats) -> Floats:
    """Of sorted values. Each lies between two rows, or where several do."""
    between = values[:-1] / 2 + values[1:] / 2
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= PIECES + 1:
        common = distinct[counts >= _FEWEST_ROWS]
        if counts[counts >= _FEWEST_ROWS].sum() >= 0.9 * len(values) and len(common) > 1:
            return common
    distinct, counts = np.unique(between, return_counts=True)
    # A value that most rows have, as 0 often is, must leave some knots to the others.
    shares = np.cumsum(np.sqrt(counts))
    wanted = np.linspace(_TAIL, 1 - _TAIL, PIECES + 1) * shares[-1]
    knots = np.unique(distinct[np.searchsorted(shares, wanted)])
    if len(knots) > 4:
        reach = _FARTHEST_END * (knots[-2] - knots[1])
        knots = np.clip(knots, knots[1] - reach, knots[-2] + reach)
    return knots


def _class_middles(values: Floats, truth: Codes) -> Floats:
    """(columns, 2) the lowest and the highest of the classes' medians, or NaN."""
    middles = [np.full(values.shape[1], np.nan)]
    for k in np.flatnonzero(np.bincount(truth) >= _FEWEST_FOR_A_MEDIAN):
        ranked = np.sort(values[truth == k], axis=0).clip(-LARGEST_KNOT, LARGEST_KNOT)
        seen = np.count_nonzero(~np.isnan(ranked), axis=0)
        pair = np.take_along_axis(ranked, np.array([seen // 2 - 1, seen // 2]), axis=0)
        middles.append(np.where(seen >= _FEWEST_FOR_A_MEDIAN, pair.mean(axis=0), np.nan))
    return np.column_stack([np.fmin.reduce(middles), np.fmax.reduce(middles)])


def _axis(column: int, values: Floats, middles: Floats) -> Axis | None:
    """Half way between the values and their ranks. None if they don't vary."""
    values = np.sort(values[~np.isnan(values)]).clip(-LARGEST_KNOT, LARGEST_KNOT)
    knots = _knots(values) if len(values) > 1 else values
    if len(knots):  # A rare class may lie wholly in a tail.
        knots = np.union1d(knots, middles[(middles < knots[0]) | (middles > knots[-1])])
    knots = knots[np.diff(knots, prepend=-np.inf) >= FINEST_STEP]
    if len(knots) < 2:
        return None
    whole = knots[-1] - knots[0]
    deviation = np.std((values.clip(knots[0], knots[-1]) - knots[0]) / whole)
    by_value = np.minimum(np.diff(knots) / whole / deviation, _STEEPEST_PIECE)
    ranks = np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")
    by_rank = np.diff(ranks) / (2 * len(values)) * np.sqrt(12)
    even = np.linspace(0, 1, len(knots))
    blank = np.interp((np.median(values) - knots[0]) / whole, (knots - knots[0]) / whole, even)
    curve = Curve(column, tuple(knots.tolist()), tuple(even.tolist()), float(blank))
    rises = np.maximum((by_value + by_rank) / 2, 1e-6)
    return Axis(curve).stretched(rises / np.diff(even))


def common_levels(columns: Mapping[str, Encoded]) -> tuple[Levels, ...]:
    """Those that get an indicator. Any other is told by having none."""
    counts = [np.bincount(own.codes + 1, minlength=1) for own in columns.values()]
    ranked = np.sort(np.concatenate([np.zeros(_MOST_INDICATORS + 1), *counts]))
    fewest = max(_FEWEST_ROWS, ranked[-_MOST_INDICATORS - 1] + 1)
    found = []
    for (name, column), own in zip(columns.items(), counts, strict=True):
        keys = in_order(column.keys[code] for code in np.flatnonzero(own[1:] >= fewest))
        found.append(Levels(name, Vocabulary.of(keys, column.type), bool(own[0] >= fewest)))
    return tuple(found)


def _all_axes(values: Floats, truth: Codes, levels: Sequence[Levels]) -> Iterator[Axis]:
    middles = _class_middles(values, truth)
    for column, own in enumerate(values.T):
        if axis := _axis(column, own, middles[column]):
            yield axis
        if _FEWEST_ROWS <= np.count_nonzero(np.isnan(own)) <= len(own) - _FEWEST_ROWS:
            yield Axis(Curve(column, (), (), blank=1))
    for indicator in range(sum(map(len, levels))):
        yield Axis(Curve(values.shape[1] + indicator, (0, 1), (0, 1), blank=0))


def axes_of(values: Floats, truth: Codes, levels: Sequence[Levels]) -> list[Axis]:
    """For each number that varies, for its gaps, and for each level."""
    return list(_all_axes(values, truth, levels))
