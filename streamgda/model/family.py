"""The family of covariances, between LDA, QDA and naive Bayes.

B_k = (1 − pooling_k)·C_k + pooling_k·C
Σ_k = (1 − shrinkage_k)·B_k + shrinkage_k·diag(B_k)

There are G *groups*: one if the covariance is shared, and else one for each class.
Classes always share the covariance of any indicators, and the slopes of the numbers on them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamgda.kernels.arrays import Floats, Indices
from streamgda.model.estimates import Estimates
from streamgda.model.settings import Settings
from streamgda.stats.regression import Regression


def diagonals(matrices: Floats) -> Floats:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


@dataclass(frozen=True, eq=False)
class Amounts:
    """How far a model lies from the plain estimate. Its file keeps these, so it never changes."""

    pooling: Floats  # (G,)
    shrinkage: Floats  # (G,)
    pooled_shrinkage: float = 0.0  # of C, before the classes are pooled with it
    borrows_spread: bool = False  # a column without spread takes that of the class means
    is_for_few_rows: bool = False  # whether the rows' scarcity chose them, and no option
    # At last Σ becomes scale·Σ + ridge·I. Units then matter, so only the estimators ask for it.
    scale: float = 1.0
    ridge: float = 0.0


class Ridge(NamedTuple):
    """scikit-learn's remedies: `reg_param`, and `var_smoothing`."""

    scale: float = 1.0
    added: float = 0.0
    share_of_largest: float = 0.0  # variance of any feature, among all the rows

    def applied(self, amounts: Amounts, estimates: Estimates) -> Amounts:
        added = self.added
        if self.share_of_largest:
            _, variances = estimates.moments.overall(estimates.slots)
            added += self.share_of_largest * float(variances.max())
        return replace(amounts, scale=self.scale, ridge=added)


NO_RIDGE = Ridge()


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """The covariances that some amounts make of some estimates, before the singular rules."""

    estimates: Estimates
    settings: Settings
    amounts: Amounts

    @staticmethod
    def of(estimates: Estimates, settings: Settings) -> "Family":
        """With the amounts that the settings name, or else the kind's."""
        groups = 1 if settings.is_shared else len(estimates.slots)
        pooling = np.full(groups, settings.pooling_used)
        if settings.is_diagonal or not estimates.moments.width:
            return DiagonalFamily(estimates, settings, Amounts(pooling, np.ones(groups)))
        shrinkage = settings.shrinkage if isinstance(settings.shrinkage, float) else 0.0
        return DenseFamily(estimates, settings, Amounts(pooling, np.full(groups, shrinkage)))

    def with_amounts(self, amounts: Amounts) -> Self:
        return replace(self, amounts=amounts)

    @property
    def groups(self) -> Indices:
        return np.arange(len(self.amounts.pooling))

    @property
    def shares(self) -> Floats:
        """(G,) of all the rows' weight."""
        counts = self.estimates.counts
        return np.ones(1) if self.settings.is_shared else counts / counts.sum()

    @property
    def noise(self) -> Floats:
        """(G, d) how far subtraction may have moved each group's variances."""
        estimates = self.estimates
        noise = estimates.moments.noise[estimates.moments.groups(estimates.slots)]
        pooled = noise.sum(axis=0, keepdims=True) / estimates.pooled_divisor
        if self.settings.is_shared:
            return pooled
        pooling = self.amounts.pooling[:, None]
        return (1 - pooling) * (noise / estimates.divisors[:, None]) + pooling * pooled

    def _own_scale(self, groups: Indices) -> Floats:
        """(groups, 1) what multiplies each class's own scatter in its blend."""
        return (1 - self.amounts.pooling[groups, None]) / self.estimates.divisors[groups, None]

    def _shrunk_variances(self, variances: Floats, shrinkage: Floats) -> Floats:
        """(groups, d), as a new array."""
        if self.settings.shrink_to == "diagonal" or not variances.size:
            return variances.copy()
        variances = variances.copy()  # The mean's rounding depends on the layout.
        amounts = shrinkage[:, None]
        return (1 - amounts) * variances + amounts * variances.mean(axis=1, keepdims=True)

    @cached_property
    def slack(self) -> Floats | float:
        """What the covariances to be factorised have beyond Σ."""
        return 0.0

    @abstractmethod
    def matrices(self) -> Floats:
        """(G, d, d)."""


class DiagonalFamily(Family):
    def variances(self) -> Floats:
        """(G, d) the diagonals of Σ."""
        estimates = self.estimates
        if self.settings.is_shared:
            blends = estimates.pooled_variances[None]
        else:
            own = estimates.moments.squares(estimates.slots) * self._own_scale(self.groups)
            blends = own + self.amounts.pooling[:, None] * estimates.pooled_variances
        if self.amounts.borrows_spread:
            blends = blends + estimates.borrowable_variances
        shrunk = self._shrunk_variances(blends, self.amounts.shrinkage)
        return self.amounts.scale * shrunk + self.amounts.ridge

    def matrices(self) -> Floats:
        return self.variances()[:, :, None] * np.eye(self.estimates.moments.width)


class DenseFamily(Family):
    def chunks(self) -> list[Indices]:
        """The groups, a few at a time."""
        return self.estimates.moments.chunks(self.groups)

    @cached_property
    def _pooling_target(self) -> Floats:
        pooled = self.estimates.pooled_covariance
        if not self.amounts.pooled_shrinkage:
            return pooled
        return self._shrink(pooled[None].copy(), np.array([self.amounts.pooled_shrinkage]))[0]

    @cached_property
    def _on_indicators(self) -> Regression:
        return Regression(self._pooling_target, on=self.estimates.is_indicator)

    def blends(self, groups: Indices) -> Floats:
        """(groups, d, d) B."""
        estimates = self.estimates
        if self.settings.is_shared:
            return estimates.pooled_covariance[None].copy()
        scatter = estimates.moments.matrices(estimates.slots[groups])
        if estimates.indicators and self.amounts.pooled_shrinkage:  # A file may keep only this.
            divisors = estimates.divisors[groups, None, None]
            plain = Regression(estimates.pooled_covariance, on=estimates.is_indicator)
            scatter = plain.with_residuals_of(scatter / divisors) * divisors
        own = scatter * self._own_scale(groups)[:, None]
        pooling = self.amounts.pooling[groups, None, None]
        blends = own + pooling * self._pooling_target if pooling.any() else own
        return self._on_indicators.with_residuals_of(blends) if estimates.indicators else blends

    def _shrink(self, blends: Floats, shrinkage: Floats) -> Floats:
        """In place."""
        if shrinkage.any():
            variances = self._shrunk_variances(diagonals(blends), shrinkage)
            blends *= 1 - shrinkage[:, None, None]
            diagonals(blends)[:] = variances
        return blends

    def _covariances(self, groups: Indices) -> Floats:
        """(groups, d, d) Σ."""
        blends = self.blends(groups)
        if self.amounts.borrows_spread:
            diagonals(blends)[:] += self.estimates.borrowable_variances
        self._shrink(blends, self.amounts.shrinkage[groups])
        if self.amounts.ridge:
            blends *= self.amounts.scale
            diagonals(blends)[:] += self.amounts.ridge
        return blends

    @cached_property
    def slack(self) -> Floats | float:
        """Variance for the sum of each column's indicators, which is always 1 and so has none.

        It spares Σ the singular rules. This much of it changes no distance and no density.
        """
        amounts = self.amounts
        estimates = self.estimates
        is_shrunk = amounts.shrinkage.any() or amounts.pooled_shrinkage or amounts.borrows_spread
        if is_shrunk or not estimates.indicators:
            return 0.0
        shares = np.average(estimates.moments.means(estimates.slots), 0, estimates.counts)
        slack = np.zeros((len(shares), len(shares)))
        for own in estimates.indicators:
            slack[own, own] = np.outer(shares[own], shares[own]) / (2 * np.pi)
        return slack

    def covariances(self, groups: Indices) -> Floats:
        """(groups, d, d) Σ, with its slack."""
        covariances = self._covariances(groups)
        return covariances + self.slack if self.estimates.indicators else covariances

    def average(self) -> Floats:
        """The within-class covariance that the groups pool to."""
        shares = self.shares
        parts = (np.einsum("k,k...", shares[own], self.covariances(own)) for own in self.chunks())
        return np.asarray(sum(parts))

    def matrices(self) -> Floats:
        return self._covariances(self.groups)
