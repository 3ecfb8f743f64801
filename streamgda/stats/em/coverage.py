"""How often each column was seen, and the estimates that take every column on its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.kernels.arrays import Floats, Mask, ratio
from streamgda.kernels.state import ROWS, WEIGHT
from streamgda.stats.gaps.by_column import ByColumn

_ROUNDING = 1e-12  # of a share


@dataclass(frozen=True, eq=False)
class Coverage:
    """Of the numeric features. Arrays are (K, d) by class, or (d,) of all the rows."""

    columns: ByColumn

    @property
    def weights(self) -> Floats:
        return self.columns.class_counts[:, WEIGHT]

    @property
    def rows(self) -> Floats:
        return self.columns.class_counts[:, ROWS]

    @property
    def seen_shares(self) -> Floats:
        return self.columns.seen / self.weights[:, None]

    @property
    def is_seen(self) -> Mask:
        return self.columns.seen > 0

    @property
    def has_gaps(self) -> Mask:
        return self.seen_shares < 1 - _ROUNDING

    @property
    def gap_shares(self) -> Floats:
        lacking = np.where(self.has_gaps, self.weights[:, None] - self.columns.seen, 0)
        return np.where(self.is_seen.any(axis=0), lacking.sum(axis=0) / self.weights.sum(), 1)

    @property
    def freedom(self) -> Floats:
        """The rows that have a column, less one for their mean."""
        return np.maximum(self.seen_shares * self.rows[:, None] - 1, 0).round(6)

    @cached_property
    def overall(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance, whatever the class."""
        _, seen, pivots, offsets, squares = self.columns.arrays
        means = pivots + offsets
        centre = np.take_along_axis(means, seen.argmax(axis=0)[None], axis=0)[0]
        total = seen.sum(axis=0)
        shift = ratio((seen * (means - centre)).sum(axis=0), total)
        between = seen * (means - centre - shift) ** 2
        return centre + shift, ratio((squares + between).sum(axis=0), total)

    @cached_property
    def is_ignored(self) -> Mask:
        """Columns that were never seen, or in too few rows for a lack of spread to mean a leak."""
        is_flat = ~self.columns.squares.any(axis=0)
        is_glimpsed = self.freedom.sum(axis=0) <= self.is_seen.sum(axis=0)
        return is_flat & is_glimpsed & (self.gap_shares > 0.5)

    @property
    def _has_own_mean(self) -> Mask:
        return self.is_seen & ~self.is_ignored

    @cached_property
    def origins(self) -> Floats:
        """The rounded means. A class that has none of its own takes that of all the rows.

        An ignored column's are 0, since they would show its few values.
        """
        means = self.columns.pivots + self.columns.offsets
        return np.where(self._has_own_mean, means, self.overall[0]) * ~self.is_ignored

    @property
    def means(self) -> Floats:
        """What rounding took from the origins."""
        rest = (self.columns.pivots - self.origins) + self.columns.offsets
        return np.where(self._has_own_mean, rest, 0.0)

    def variances(self, *, is_shared: bool) -> Floats:
        """(G, d)."""
        _, seen, _, _, squares = self.columns.arrays
        if is_shared:
            return ratio(squares.sum(axis=0), seen.sum(axis=0))[None]
        return np.where(self.is_seen, ratio(squares, seen), self.overall[1] * ~self.is_ignored)
