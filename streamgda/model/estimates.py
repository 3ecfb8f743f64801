"""The plain estimates of the covariances, before any pooling or shrinkage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.errors import InputError
from streamgda.features.basis import Basis
from streamgda.features.one_hot import spans
from streamgda.kernels.arrays import Floats, Indices, Mask
from streamgda.model.settings import Settings
from streamgda.stats.moments import Moments
from streamgda.stats.totals import Totals

_UNIT_OF_A_DEAD_ELEMENT = 1e7  # times its resolution, so that its flicker adds to no distance


def _with_dead_elements_constant(totals: Totals) -> tuple[Moments, Floats]:
    """In units of their own, their rounding would count like anything. With the least units."""
    moments = totals.moments
    units = np.zeros(moments.width)
    if totals.feature_map.basis or not totals.feature_map.epsilons:
        return moments, units
    means, variances = moments.overall(totals.order)
    deviations = np.sqrt(variances[: totals.numeric])
    resolutions = totals.feature_map.resolutions(deviations)
    dead = np.flatnonzero(deviations < resolutions)
    if len(dead):
        features = np.arange(moments.width)
        features[dead] = -1
        moments = moments.select(features.tolist(), classes=len(totals.classes))
        moments.state.means[:, 0, dead] = means[dead]
        units[dead] = _UNIT_OF_A_DEAD_ELEMENT * resolutions[dead]
    return moments, units


@dataclass(frozen=True, eq=False)
class Estimates:
    """Moments with what to divide them by. Every array follows the sorted classes."""

    moments: Moments
    slots: Indices  # (K,)
    counts: Floats  # (K,) weights
    divisors: Floats  # (K,) of each class's own scatter
    pooled_divisor: float
    indicators: list[slice]  # the features of each one-hot column
    basis: Basis | None  # whose penalty the pooled covariance then includes
    least_units: Floats  # (d,) for features that are constant

    @classmethod
    def of(cls, totals: Totals, settings: Settings) -> "Estimates":
        """Of totals without gaps."""
        classes, slots = totals.classes.sorted()
        counts = totals.moments.weights(slots)
        lost = 1 if settings.unbiased else 0  # degrees of freedom, to each class's mean
        divisors = counts - lost
        pooled_divisor = counts.sum() - lost * len(counts)
        if (pooled_divisor if settings.is_shared else divisors.min()) <= 0:
            smallest = classes.to_text()[np.argmin(counts)]
            raise InputError(
                f"unbiased=True leaves no degrees of freedom: class {smallest!r} counts "
                f"{counts.min():.3g} rows. Use unbiased=False."
            )
        indicators = spans(totals.one_hot, totals.numeric)
        basis = totals.feature_map.basis
        moments, units = _with_dead_elements_constant(totals)
        return cls(moments, slots, counts, divisors, pooled_divisor, indicators, basis, units)

    @property
    def correction(self) -> float:
        """What turns the pooled maximum-likelihood covariance into this estimate."""
        return float(self.counts.sum() / self.pooled_divisor)

    @property
    def rows(self) -> Floats:
        """(K,) whatever their weights: no weight lets a row span more than one direction."""
        return self.moments.rows(self.slots)

    @property
    def sample_sizes(self) -> Floats:
        return self.moments.sample_sizes(self.slots)

    @cached_property
    def pooled_variances(self) -> Floats:
        return self.moments.pooled_variances(self.slots) * self.correction

    @cached_property
    def pooled_covariance(self) -> Floats:
        covariance = self.moments.pooled_covariance(self.slots) * self.correction
        if self.basis:
            covariance += (
                self.basis.penalty / self.pooled_divisor * self.basis.functions.roughness()
            )
        return covariance

    @property
    def varying_features(self) -> int:
        return int(np.count_nonzero(self.pooled_variances))

    @property
    def is_indicator(self) -> Mask:
        first = self.indicators[0].start if self.indicators else self.moments.width
        return np.arange(self.moments.width) >= first

    @property
    def varying_numbers(self) -> int:
        return int(np.count_nonzero(self.pooled_variances[~self.is_indicator]))

    @cached_property
    def borrowable_variances(self) -> Floats:
        """(d,) that of the class means, in the columns that vary within no class."""
        _, means = self.moments.centred_means(self.slots)
        is_flat = (self.pooled_variances == 0) & ~self.moments.noise.any(axis=0)
        return np.where(is_flat, means.var(axis=0), 0.0)
