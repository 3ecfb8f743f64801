"""A covariance taken apart as some columns, and the regression of the others on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.kernels.arrays import Floats, Mask

_RANK_TOLERANCE = 1e-11  # of a correlation matrix's largest eigenvalue


def correlations(covariances: Floats) -> tuple[Floats, Floats]:
    """Correlation matrices, and the deviations. A column without spread has only zeros."""
    deviations = np.sqrt(np.maximum(np.einsum("...ii->...i", covariances), 0))
    inverse = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    return covariances * inverse[..., :, None] * inverse[..., None, :], deviations


def exceeds(larger: Floats, smaller: Floats, *, like: Floats, slack: float) -> bool:
    """Whether covariances do so in every direction, but for some slack in the units of `like`."""
    _, deviations = correlations(like)
    units = np.where(deviations > 0, deviations, 1)
    excess = (larger - smaller) / units[..., :, None] / units[..., None, :]
    try:
        np.linalg.cholesky(excess + slack * np.eye(units.shape[-1]))
    except np.linalg.LinAlgError:
        return False
    return True


@dataclass(frozen=True, eq=False)
class Regression:
    """Of the other columns `on` some, which may be collinear."""

    covariance: Floats
    on: Mask

    @cached_property
    def slopes(self) -> Floats:
        """(others, on) by least squares."""
        on = self.on
        correlation, deviations = correlations(self.covariance)
        inverse = np.linalg.pinv(correlation[np.ix_(on, on)], _RANK_TOLERANCE, hermitian=True)
        standardised = correlation[np.ix_(~on, on)] @ inverse
        return standardised * deviations[~on, None] / np.where(deviations > 0, deviations, 1)[on]

    def _explained(self, covariance: Floats) -> Floats:
        """What follows from a covariance's block for the columns `on`."""
        loadings = np.eye(len(self.on))[:, self.on]
        loadings[~self.on] = self.slopes
        return loadings @ covariance[np.ix_(self.on, self.on)] @ loadings.T

    def _residual(self, covariances: Floats) -> Floats:
        """What the slopes leave of some covariances, with zeros for the columns `on`."""
        others = ~self.on
        remainder = np.eye(len(others))[others]
        remainder[:, self.on] = -self.slopes
        residual = np.zeros_like(covariances)
        rows, columns = np.ix_(others, others)
        residual[..., rows, columns] = remainder @ covariances @ remainder.T
        return residual

    def with_residuals_of(self, covariances: Floats) -> Floats:
        """This covariance, but with the residual that each of those leaves."""
        return self._explained(self.covariance) + self._residual(covariances)

    def with_predictors_of(self, covariance: Floats) -> Floats:
        """This covariance, but with that one's block for the columns `on`."""
        return self._explained(covariance) + self._residual(self.covariance)
