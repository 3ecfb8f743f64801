"""How far new rows lie from the fitted ones, and how much of that chance can't explain.

A *severity* is a change beyond four standard errors, as a multiple of the least that matters.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.features.profile import FEWEST_VALUES, Profile
from streamgda.kernels.arrays import Floats, Mask

_ERRORS = 4
_SHIFT = 1.0  # standard deviations
_LOG_VARIANCE_RATIO = np.log(3)
_HEAVY_TAILS = 30  # a kurtosis
_MANY_VALUES = 100
_MOST_CHANCE = np.log(1e4) / _ERRORS  # that outliers explain of a variance, among so many
_LOST_VALUES = 0.25
_UNSEEN = 0.05


def _beyond_chance(change: Floats, chance: Floats, limit: float) -> Floats:
    return np.maximum(change - _ERRORS * chance, 0) / limit


def _error_of_share(share: Floats, rows: int, fitted_rows: int) -> Floats:
    return np.sqrt(share * (1 - share) * (1 / rows + 1 / fitted_rows))


def severity_of_gaps(now: Floats, before: Floats, rows: int, fitted_rows: int) -> Floats:
    """More gaps count as a share of the values that there were, so a sparse column can die too."""
    severity = _beyond_chance(
        np.abs(now - before), _error_of_share(before, rows, fitted_rows), _LOST_VALUES
    )
    return severity / np.where((now > before) & (before < 1), 1 - before, 1)


def severity_of_unseen(now: Floats, expected: Floats, rows: int, fitted_rows: int) -> Floats:
    return _beyond_chance(now - expected, _error_of_share(expected, rows, fitted_rows), _UNSEEN)


@dataclass(frozen=True, eq=False)
class NumericDrift:
    """Every array is by numeric input. Use it where NumPy ignores invalid arithmetic."""

    before: Profile
    fitted_rows: int
    pivots: Floats
    units: Floats
    sums: Floats  # of the powers of (x − pivot) / unit

    @property
    def values(self) -> Floats:
        return self.sums[0]

    @cached_property
    def _values_before(self) -> Floats:
        return self.fitted_rows * (1 - self.before.gap_shares)

    @cached_property
    def _is_known(self) -> Mask:
        return (self.values > 0) & (self._values_before.round(6) >= FEWEST_VALUES)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """The change of the mean, the variance and the kurtosis, in units."""
        _, mean, second, third, fourth = self.sums / self.values
        variance = np.maximum(second - mean**2, 0)
        central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        return (
            mean + (self.pivots - self.before.means) / self.units,
            variance,
            central / variance**2,
        )

    def _in_deviations(self, amounts: Floats, if_none: float) -> Floats:
        """A column that was constant has none, so any change in it is infinite."""
        was_constant = self.before.deviations == 0
        measured = np.where(amounts == 0, if_none, amounts * np.inf)
        measured = np.where(was_constant, measured, amounts)
        return np.where(
            self._is_known, np.nan_to_num(measured, False, np.inf, np.inf, -np.inf), np.nan
        )

    @property
    def shift(self) -> Floats:
        """NaN where either side has too few values."""
        return self._in_deviations(self._moments[0], if_none=0)

    @property
    def variance_ratio(self) -> Floats:
        return self._in_deviations(self._moments[1], if_none=1)

    def _severity_of_shift(self) -> Floats:
        shift, variance, _ = self._moments
        was_constant = self.before.deviations == 0
        spread = np.where(was_constant, variance, np.maximum(variance, 1))
        chance = np.sqrt(spread / self.values + ~was_constant / self._values_before)
        # A rare value in a column that was constant is measured by the spread that it brings.
        return _beyond_chance(np.abs(shift), chance, _SHIFT) / np.sqrt(
            np.where(was_constant, variance, 1)
        )

    def _severity_of_spread(self) -> Floats:
        """A variance that rests on a few outliers says little, and on one of them nothing."""
        shift, variance, kurtosis = self._moments
        has_shifted = np.abs(shift) * np.sqrt(self.values) > _ERRORS
        # Rows with less spread about the same mean may merely lack the others' outliers.
        is_doubtful = (variance < 1) & ~has_shifted
        kurtosis = np.where(is_doubtful, np.maximum(kurtosis**2, _HEAVY_TAILS), kurtosis)
        error = np.sqrt(np.maximum(kurtosis - 1, 2) * (1 / self.values + 1 / self._values_before))
        chance = error / np.maximum(1 - error, 0)
        chance = np.where(self.values < _MANY_VALUES, chance, np.minimum(chance, _MOST_CHANCE))
        severity = _beyond_chance(np.abs(np.log(variance)), chance, _LOG_VARIANCE_RATIO)
        # A column that is seldom other than 0 may be constant by chance, but then it hardly shifts.
        severity = np.where(variance == 0, np.where(has_shifted, np.inf, 0), severity)
        return np.where((self.before.deviations > 0) & (self.values >= FEWEST_VALUES), severity, 0)

    @property
    def severity(self) -> Floats:
        worst = np.fmax(np.fmax(self._severity_of_shift(), self._severity_of_spread()), 0)
        return np.where(
            np.isfinite(self.sums).all(axis=0), np.where(self._is_known, worst, 0), np.inf
        )
