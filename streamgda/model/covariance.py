"""Covariances that are ready to use: diagonal or dense, one for each of G groups."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamgda.kernels.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """Each is held as a factor F with FᵀF = Σ⁻¹, which whitens rows.

    A *redundant* direction is one in which no fitted row varied. Posteriors ignore it, and
    distances charge for leaving it.
    """

    factors: Floats
    log_determinants: Floats  # (G,) of Σ
    kept: Mask  # (d,) the rows of a factor that aren't redundant
    scale: Floats  # (d,) each column's unit

    @property
    def groups(self) -> int:
        return len(self.factors)

    @property
    def rank(self) -> int:
        return int(self.kept.sum())

    @abstractmethod
    def whiten(self, rows: Floats) -> Floats:
        """(n, rank), by the first group's factor."""

    @abstractmethod
    def slopes(self, whitened: Floats) -> Floats:
        """(n, d) linear functions of the features, from the same functions of whitened rows."""

    @abstractmethod
    def root(self, group: int) -> Floats:
        """(d, rank) R with R·Rᵀ = Σ."""

    @abstractmethod
    def kept_factors(self) -> Floats:
        """The factors, without the redundant directions."""


class DiagonalCovariance(Covariance):
    """Its factors are (G, d) inverse deviations."""

    def whiten(self, rows: Floats) -> Floats:
        return (rows * self.factors[0])[:, self.kept]

    def slopes(self, whitened: Floats) -> Floats:
        slopes = np.zeros((len(whitened), len(self.kept)))
        slopes[:, self.kept] = whitened * self.factors[0, self.kept]
        return slopes

    def root(self, group: int) -> Floats:
        return np.diag(1 / self.factors[group])[:, self.kept]

    def kept_factors(self) -> Floats:
        return np.where(self.kept, self.factors, 0.0)

    def deviations(self) -> Floats:
        """(G, d), with 0 for a constant column."""
        return np.where(self.kept, 1 / self.factors, 0.0)

    def variances(self) -> Floats:
        return np.where(self.kept, 1 / self.factors**2, 0.0)


class DenseCovariance(Covariance):
    """Its factors are (G, d, d), with the redundant directions last."""

    def whiten(self, rows: Floats) -> Floats:
        return rows @ self.factors[0, : self.rank].T

    def slopes(self, whitened: Floats) -> Floats:
        return whitened @ self.factors[0, : self.rank]

    def root(self, group: int) -> Floats:
        return np.linalg.inv(self.factors[group] * self.scale)[:, self.kept] * self.scale[:, None]

    def kept_factors(self) -> Floats:
        return self.factors[:, self.kept]

    def triangular_factors(self) -> Iterator[Floats]:
        """Lower-triangular matrices that give the same lengths as the kept factors."""
        rank = self.rank
        for factor in self.factors:
            if rank == len(factor) and not np.triu(factor, 1).any():
                yield factor
                continue
            lower = np.zeros_like(factor)
            # Largest rows first: they may be 10⁵ times the rest.
            lower[len(factor) - rank :] = np.flip(np.linalg.qr(np.flip(factor[:rank]), mode="r"))
            yield lower
