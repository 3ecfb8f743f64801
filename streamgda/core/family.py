"""The family of covariances, between LDA, QDA and naive Bayes.

B_k = (1 − pooling)·C_k + pooling·C
Σ_k = (1 − shrinkage)·B_k + shrinkage·diag(B_k)
"""

from collections.abc import Iterator

import numpy as np

from streamgda.core.moments import Slots
from streamgda.core.settings import Settings
from streamgda.core.stats import Stats
from streamgda.errors import InputError
from streamgda.kernels.moments import Floats

_POOLED_ROWS = 2  # what the pooled covariance is worth to a class with fewer rows than features


def diagonals(matrices: Floats) -> Floats:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def oracle_shrinkage(matrices: Floats, freedom: Floats, standardise: bool) -> Floats:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero, for each matrix.

    With `standardise` it is that of the correlation matrix, so that units play no part.
    """
    variances = diagonals(matrices)
    scale = variances if standardise else variances.mean(axis=1, keepdims=True) + 0 * variances
    inverse = np.divide(1, np.sqrt(scale), out=np.zeros_like(scale), where=scale > 0)
    scaled = matrices * inverse[:, :, None] * inverse[:, None, :]
    size, squares = np.count_nonzero(inverse, axis=1), np.einsum("kij,kij->k", scaled, scaled)
    spread = (freedom + 1) * (squares - size)
    amounts = np.divide(squares + size**2, spread, out=np.ones_like(spread), where=spread > 0)
    return np.minimum(amounts, 1.0)


class Family:
    """The covariances that some settings make of some statistics, before the singular rules.

    There are G *groups*: one if the covariance is shared, else one for each class. A diagonal
    covariance is held as its diagonal.
    """

    def __init__(self, stats: Stats, settings: Settings) -> None:
        stats.require("this model", *settings.scatters)
        self._moments, self._order, self._settings = stats.moments, stats.order, settings
        self.pooling, self.is_shared = settings.pooling_used, settings.is_shared
        self.is_diagonal = settings.is_diagonal or not stats.moments.width
        counts, classes = stats.counts, len(self._order)
        self.shares = np.ones(1) if self.is_shared else counts / counts.sum()

        self._divisors, divisor = counts, counts.sum()
        if settings.unbiased:
            self._divisors, divisor = counts - 1, divisor - classes
            if (divisor if self.is_shared else self._divisors.min()) <= 0:
                name = stats.vocabulary.sorted()[0].to_text()[np.argmin(counts)]
                raise InputError(
                    f"unbiased=True leaves no degrees of freedom: class {name!r} counts "
                    f"{counts.min():.3g} rows. Use unbiased=False."
                )
        self.correction = counts.sum() / divisor
        variances, sizes = stats.variances(), self._moments.sample_sizes(self._order)
        size, varying = sizes.sum(), np.count_nonzero(variances)
        is_open = settings.shrinkage is None and not self.is_diagonal
        # No weight lets a row span more than one direction.
        self.is_scarce = bool(is_open and stats.rows < varying + classes)
        automatic = self.is_scarce or settings.shrinkage == "auto"
        if automatic and settings.pooling is None and not self.pooling and size < varying * classes:
            # Shrinkage leaves the variances as they are, and a few rows tell little about them.
            self.pooling = _POOLED_ROWS / (_POOLED_ROWS + size / classes)
        pooled = variances if self.is_diagonal or not self.pooling else stats.covariance()
        self._pooled = pooled * self.correction

        # How far subtraction may have moved each group's variances.
        noise = self._moments.noise[self._moments.groups(self._order)]
        self.noise = noise.sum(axis=0, keepdims=True) / divisor
        if not self.is_shared:
            own = noise / self._divisors[:, None]
            self.noise = (1 - self.pooling) * own + self.pooling * self.noise

        if self.is_diagonal:
            self.shrinkage = np.ones(len(self.shares))
        elif automatic:
            self.shrinkage = self._automatic(sizes)
        else:
            self.shrinkage = np.full(len(self.shares), settings.shrinkage or 0.0, np.float64)

    def _automatic(self, counts: Floats) -> Floats:
        freedom, share = np.array([max(counts.sum() - len(counts), 1)]), self.pooling
        if not self.is_shared:  # That of a mixture of two estimates, one of which holds the other.
            own = np.maximum(counts - 1, 1)
            freedom = 1 / ((1 - share) ** 2 / own + share * (2 - share) / freedom)
        standardise = self._settings.shrink_to == "diagonal"
        amounts = [oracle_shrinkage(self._blend(g), freedom[g], standardise) for g in self.chunks()]
        return np.concatenate(amounts)

    def chunks(self) -> Iterator[Slots]:
        """The groups, a few at a time."""
        groups = np.arange(len(self.shares))
        yield from [groups] if self.is_diagonal else self._moments.chunks(groups)

    def _blend(self, groups: Slots) -> Floats:
        if self.is_shared:
            return self._pooled[None].copy()
        slots, scale = self._order[groups], (1 - self.pooling) / self._divisors[groups, None]
        if self.is_diagonal:
            return self._moments.squares(slots) * scale + self.pooling * self._pooled
        own = self._moments.matrices(slots) * scale[:, None]
        return own + self.pooling * self._pooled if self.pooling else own

    def covariances(self, groups: Slots) -> Floats:
        """Σ for some groups: (groups, d) if diagonal, else (groups, d, d)."""
        blend, amounts = self._blend(groups), self.shrinkage[groups, None]
        if amounts.any() and blend.size:
            variances = blend if self.is_diagonal else diagonals(blend)
            target = variances.copy()
            if self._settings.shrink_to == "identity":
                target = (1 - amounts) * target + amounts * target.mean(axis=1, keepdims=True)
            if not self.is_diagonal:
                blend *= 1 - amounts[:, None]
            variances[:] = target
        return blend

    def average(self) -> Floats:
        """The within-class covariance that the groups pool to."""
        parts = (np.einsum("k,k...", self.shares[g], self.covariances(g)) for g in self.chunks())
        return np.asarray(sum(parts))
