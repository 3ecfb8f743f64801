"""Incomplete rows column by column, which is all that a diagonal covariance needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamgda import limits
from streamgda.kernels.arrays import Floats, Indices, ratio
from streamgda.kernels.column_sums import column_sums
from streamgda.kernels.state import ROWS, SQUARED_WEIGHTS, WEIGHT
from streamgda.stats import subtraction
from streamgda.stats.gaps.base import Gaps, Parted
from streamgda.stats.gaps.loose import Pattern, RowsInPlace
from streamgda.stats.moments import Moments
from streamgda.stats.subtraction import Names, not_contained, remaining


@dataclass(frozen=True, eq=False)
class ByColumn(Gaps):
    """Each (K, d) array is about the rows of a class that have a column. It may hold any rows."""

    class_counts: Floats  # (K, 4)
    seen: Floats  # their weight
    pivots: Floats
    offsets: Floats  # of the means from the pivots, so that a large mean keeps its last digits
    squares: Floats  # about the means

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.zeros((0, 4)), *np.zeros((4, 0, width)))

    @classmethod
    def of_rows(cls, rows: RowsInPlace, room: int) -> Self:
        return cls(rows.counts(room), *column_sums(*rows, room))

    @classmethod
    def _of_moments(cls, moments: Moments, missing: Pattern) -> Self:
        """Pooled squares are shared out among the classes by weight."""
        slots = np.arange(moments.room)
        weights = moments.weights(slots)[:, None]
        is_seen = (weights > 0) & ~np.isin(np.arange(moments.width), missing)
        squares = moments.squares(moments.groups(slots))
        if moments.is_pooled:
            squares = squares * ratio(weights, weights.sum())
        high, low = moments.state.means[..., : moments.width].swapaxes(0, 1)
        sums = (np.where(is_seen, values, 0.0) for values in (weights, high, low, squares))
        return cls(moments.state.counts.copy(), *sums)

    def plus_moments(self, moments: Moments, room: int, missing: Pattern = ()) -> Self:
        """Of rows that all lack the same features."""
        return self.plus(self._of_moments(moments, missing), np.arange(room), room)

    def by_column(self, room: int) -> Self:
        return self.take(np.arange(room), room)

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.class_counts, self.seen, self.pivots, self.offsets, self.squares

    def counts(self, room: int) -> Floats:
        return self.by_column(room).class_counts

    def take(self, slots: Indices, room: int) -> Self:
        """A slot that is -1 or past the end gives a class without rows."""
        if np.array_equal(slots, np.arange(len(self.seen))):
            return self
        places = np.minimum(slots, len(self.seen))
        return type(self)(*(np.pad(own, ((0, 1), (0, 0)))[places] for own in self.arrays))

    def _beside(self, other: Self, slots: Indices, room: int) -> tuple[Self, Self]:
        """Both, over the same classes."""
        sources = np.full(room, -1)
        sources[slots] = np.arange(len(slots))
        return self.by_column(room), other.take(sources, room)

    def _gaps_to(self, other: Self) -> Floats:
        return (other.pivots - self.pivots) + (other.offsets - self.offsets)

    def plus_rows(self, rows: RowsInPlace, room: int) -> Parted:
        return Parted(self.plus(self.of_rows(rows, room), np.arange(room), room), complete=None)

    def plus(self, other: Self, slots: Indices, room: int) -> Self:
        mine, theirs = self._beside(other, slots, room)
        seen = mine.seen + theirs.seen
        gaps = mine._gaps_to(theirs)
        # The step is from the heavier side, which also passes over a side without rows.
        is_mine = mine.seen >= theirs.seen
        steps = gaps * ratio(np.where(is_mine, theirs.seen, -mine.seen), seen)
        return type(self)(
            class_counts=mine.class_counts + theirs.class_counts,
            seen=seen,
            pivots=np.where(is_mine, mine.pivots, theirs.pivots),
            offsets=np.where(is_mine, mine.offsets, theirs.offsets) + steps,
            squares=mine.squares + theirs.squares + gaps**2 * mine.seen * ratio(theirs.seen, seen),
        )

    def minus(self, other: Self, slots: Indices, names: Names) -> Self:
        whole, part = self._beside(other, slots, len(names.classes))
        counts = remaining(whole.class_counts, part.class_counts)
        seen = remaining(whole.seen, part.seen)
        if (seen < 0).any() or (counts[:, WEIGHT] < 0).any():
            raise not_contained("a negative count")
        gaps = part._gaps_to(whole)
        leverage = ratio(whole.seen, seen)
        squares = whole.squares - part.squares - gaps**2 * part.seen * leverage
        noise = subtraction.ACCURACY * np.sqrt(np.maximum(leverage, 1)) * whole.squares
        for own_squares, own_noise in zip(squares, noise, strict=True):
            subtraction.check_variances(own_squares, own_noise, names.features)
        counts[:, ROWS] = np.maximum(counts[:, ROWS], 1)
        offsets = whole.offsets + gaps * ratio(part.seen, seen)
        squares[squares <= noise] = 0
        return type(self)(counts, seen, whole.pivots, offsets, squares)._without_the_weightless()

    def _without_the_weightless(self) -> Self:
        has_class = self.class_counts[:, [WEIGHT]] > limits.SMALLEST_WEIGHT
        has_column = has_class & (self.seen > limits.SMALLEST_WEIGHT)
        sums = (values * has_column for values in self.arrays[1:])
        return type(self)(self.class_counts * has_class, *sums)

    def decayed(self, factor: float) -> Self:
        factors = np.full(4, float(factor))
        factors[[ROWS, SQUARED_WEIGHTS]] = 1, factor**2
        return type(self)(
            class_counts=self.class_counts * factors,
            seen=self.seen * factor,
            pivots=self.pivots,
            offsets=self.offsets,
            squares=self.squares * factor,
        )._without_the_weightless()

    def of_features(self, features: Sequence[int]) -> Self:
        return type(self)(self.class_counts, *(own[:, features] for own in self.arrays[1:]))

    def select(self, features: Sequence[int], room: int) -> Parted:
        return Parted(self.of_features(features), complete=None)
