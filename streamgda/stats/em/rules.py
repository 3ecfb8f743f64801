"""What EM assumes where the rows leave the Gaussians undecided.

A column that is seen in fewer rows than there are features could be fitted by the others without
error, and its likelihood would have no maximum. So:
    a scarce column          is filled as if it were independent of the others
    one scarce in a class    takes the regression on the others that the shared covariance gives
    a scarce pair            is independent, given the other columns
    a scarce combination     of more columns gets its covariance a prior, worth a row a feature
Classes also take their slopes on any indicators from the shared covariance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Floats, Mask
from streamgda.stats.em.coverage import Coverage
from streamgda.stats.em.expectation import Parameters
from streamgda.stats.regression import Regression

_FEW_FEATURES = 8  # beyond which a regression needs twice as many rows as it has slopes


def _needed_freedom(features: int) -> int:
    return features if features <= _FEW_FEATURES else 2 * features


class Lender(NamedTuple):
    """The model with a shared covariance, from which classes take what they can't estimate."""

    parameters: Parameters
    on_indicators: Regression


@dataclass(frozen=True, eq=False)
class Rules:
    coverage: Coverage
    width: int  # the numeric features, and then any indicators
    is_shared: bool

    @property
    def numeric(self) -> int:
        return self.coverage.origins.shape[1]

    def _widened(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        return np.pad(values, ((0, 0), (0, self.width - self.numeric)), constant_values=fill)

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=0, keepdims=True) if self.is_shared else values

    @property
    def origins(self) -> Floats:
        return self._widened(self.coverage.origins)

    @cached_property
    def start(self) -> Parameters:
        """Independent columns. What it says of the indicators fills no gap."""
        variances = self._widened(self.coverage.variances(is_shared=self.is_shared), fill=1)
        covariances = variances[:, :, None] * np.eye(self.width)
        return Parameters(self._widened(self.coverage.means), covariances)

    @cached_property
    def has_gaps(self) -> Mask:
        """(G, d)."""
        return self._widened(self._by_group(self.coverage.has_gaps) > 0)

    @cached_property
    def _needed(self) -> int:
        """Classes share their slopes on the indicators, so a class's rows needn't fit those."""
        varying = int(np.count_nonzero(self.coverage.variances(is_shared=True)))
        return _needed_freedom(varying + (self.width - self.numeric) * self.is_shared)

    @cached_property
    def is_scarce(self) -> Mask:
        """(G, d)."""
        freedom = self._by_group(self.coverage.freedom)
        is_scarce = (freedom < max(self._needed, 1)) | self.coverage.is_ignored
        return self._widened(is_scarce) & self.has_gaps

    @property
    def rarest_share(self) -> float:
        """Of the rows that have a column. EM may close only that much of its distance in a step."""
        is_estimated = self.coverage.is_seen & ~self.is_scarce[:, : self.numeric]
        return float(self.coverage.seen_shares.min(initial=1, where=is_estimated))

    def scarce_pairs(self, absences: Floats) -> Mask:
        """(G, d, d), from the shares of the rows that lack both columns."""
        alone = np.einsum("gii->gi", absences)
        together = 1 - alone[:, :, None] - alone[:, None, :] + absences
        by_chance = (1 - alone[:, :, None]) * (1 - alone[:, None, :])
        rows = together * self._by_group(self.coverage.rows)[:, None, None]
        is_seldom = (rows.round(6) <= self._needed) & (together < by_chance / 4)
        is_open = self.has_gaps & ~self.is_scarce
        return is_seldom & is_open[:, :, None] & is_open[:, None, :]

    @property
    def least_shares(self) -> Floats:
        """(G,) of the rows that must see a combination of columns, for it to keep its variance."""
        classes = len(self.coverage.rows) if self.is_shared else 1
        lost_to_means = min(classes, np.sqrt(2 * classes * self._needed))
        return np.minimum((self._needed + lost_to_means) / self._by_group(self.coverage.rows), 0.99)

    def without_scarce(self, covariances: Floats) -> Floats:
        is_judged = ~self.is_scarce
        return covariances * (is_judged[:, :, None] & is_judged[:, None, :])

    def with_prior(self, plain: Parameters, groups: Mask) -> Parameters:
        """As if some groups had more rows, whose columns are less alike than the pooled ones."""
        if not groups.any():
            return plain
        weights = self._by_group(self.coverage.weights)
        pooled = np.average(plain.covariances, axis=0, weights=weights)
        prior = (pooled + np.diag(np.diag(pooled))) / 2
        shares = groups * self.numeric / (self.numeric + self._by_group(self.coverage.rows))
        steadied = plain.covariances + shares[:, None, None] * (prior - plain.covariances)
        return plain._replace(covariances=steadied)

    @property
    def needs_lender(self) -> bool:
        return not self.is_shared and bool(self.width > self.numeric or self.is_scarce.any())

    def lender(self, shared: Parameters) -> Lender:
        is_indicator = np.arange(self.width) >= self.numeric
        return Lender(shared, Regression(shared.covariances[0], on=is_indicator))

    def applied(self, plain: Parameters, pairs: Mask, lender: Lender | None) -> Parameters:
        means, covariances = (own.copy() for own in plain)
        if self.is_shared:
            self._isolate(means, covariances[0])
        elif lender and self.width > self.numeric:
            covariances = lender.on_indicators.with_residuals_of(covariances)
        for group, column in np.argwhere(pairs.any(axis=2)).tolist():
            _separate(covariances[group], column, pairs[group, column])
        if lender:
            self._borrow(means, covariances, lender.parameters)
        return Parameters(means, covariances)

    def _isolate(self, means: Floats, covariance: Floats) -> None:
        [scarce] = self.is_scarce
        means[:, scarce] = self.start.means[:, scarce]
        covariance[scarce] = self.start.covariances[0, scarce]
        covariance[:, scarce] = covariance[scarce].T

    def _borrow(self, means: Floats, covariances: Floats, lender: Parameters) -> None:
        for k in np.flatnonzero(self.is_scarce.any(axis=1)).tolist():
            known = ~self.is_scarce[k]
            lent = Regression(lender.covariances[0], on=known)
            covariances[k] = lent.with_predictors_of(covariances[k])
            shift = means[k, known] - lender.means[k, known]
            means[k, ~known] = lender.means[k, ~known] + lent.slopes @ shift

    @property
    def is_used(self) -> Mask:
        return self._widened(~self.coverage.is_ignored[None], fill=1)[0]

    def without_ignored(self, found: Parameters) -> Parameters:
        """They become constants."""
        is_used = self.is_used
        return Parameters(found.means * is_used, found.covariances * np.outer(is_used, is_used))

    def with_neutral_means(self, found: Parameters) -> Parameters:
        """Where a class never saw a column, a mean that says nothing beyond the other columns."""
        means = found.means.copy()
        origins = self.origins
        is_seen = self._widened(self.coverage.is_seen | self.coverage.is_ignored, fill=1)
        for k in np.flatnonzero(~is_seen.all(axis=1)).tolist():
            known = is_seen[k]
            weights = self.coverage.weights * is_seen[:, ~known].all(axis=1)
            if weights.any():
                others = weights @ (origins - origins[k] + found.means) / weights.sum()
                slopes = Regression(found.covariances[0], on=known).slopes
                means[k, ~known] = others[~known] + slopes @ (means[k] - others)[known]
        return found._replace(means=means)


def _separate(covariance: Floats, column: int, partners: Mask) -> None:
    """Make a column independent of some others, given the rest."""
    is_freed = partners | (np.arange(len(partners)) == column)
    explained = Regression(covariance, on=~is_freed).slopes @ covariance[~is_freed, column]
    covariance[partners, column] = covariance[column, partners] = explained[partners[is_freed]]
