"""Whitening the covariances that EM guesses, which may be singular."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamgda.kernels.arrays import Floats, Mask
from streamgda.stats.regression import correlations

# Of a correlation matrix's eigenvalues. It lies below what a model takes for no variance at all.
FLOOR = 2e-11


def varying(covariances: Floats) -> Mask:
    """(G, d, d) the entries that no constant column has a part in."""
    varies = np.einsum("gii->gi", covariances) > 0
    return varies[:, :, None] & varies[:, None, :]


@dataclass(frozen=True, eq=False)
class Whitening:
    """From the spectra of the correlations. A constant column counts as one of variance 1."""

    values: Floats  # (G, d)
    vectors: Floats  # (G, d, d), as columns
    units: Floats  # (G, d, 1)
    is_varying: Mask  # (G, d, d)

    @classmethod
    def of(cls, covariances: Floats) -> Self:
        correlation, deviations = correlations(covariances)
        np.einsum("gii->gi", correlation)[deviations == 0] = 1
        values, vectors = np.linalg.eigh(correlation)
        units = np.where(deviations == 0, 1.0, deviations)
        return cls(np.maximum(values, FLOOR), vectors, units[:, :, None], varying(covariances))

    def factors(self, floor: float = FLOOR) -> Floats:
        """(G, d, d) F, with FᵀF the precision."""
        spreads = np.sqrt(np.maximum(self.values, floor))
        return (self.vectors / spreads[:, None, :] / self.units).swapaxes(1, 2)

    @property
    def roots(self) -> Floats:
        """The inverses of the factors."""
        return self.vectors * np.sqrt(self.values)[:, None, :] * self.units

    @property
    def precisions(self) -> Floats:
        """They fill a constant column with its constant exactly, whatever the rounding."""
        factors = self.factors()
        is_diagonal = np.eye(factors.shape[1], dtype=bool)
        return factors.swapaxes(1, 2) @ factors * (self.is_varying | is_diagonal)

    @property
    def inflations(self) -> Floats:
        """(G, d) each column's variance, over what the other columns leave of it."""
        return (self.vectors**2 / self.values[:, None, :]).sum(axis=2)
