"""The family of covariances, between LDA, QDA and naive Bayes.

B_k = (1 − pooling_k)·C_k + pooling_k·C
Σ_k = (1 − shrinkage_k)·B_k + shrinkage_k·diag(B_k)
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.core.moments import Moments, Slots
from streamgda.core.settings import Settings
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError
from streamgda.kernels.moments import Floats


def diagonals(matrices: Floats) -> Floats:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


@dataclass(frozen=True)
class Amounts:
    """How far a model lies from the plain estimate. Its file keeps these, so it never changes."""

    pooling: Floats  # (G,)
    shrinkage: Floats  # (G,)
    pooled_shrinkage: float = 0.0  # of C, before the classes are pooled with it
    borrows_spread: bool = False  # a column without spread takes that of the class means
    is_for_few_rows: bool = False  # whether the rows' scarcity chose them, and no option


class Family:
    """The covariances that some amounts make of some moments, before the singular rules.

    There are G *groups*: one if the covariance is shared, else one for each class. A diagonal
    covariance is held as its diagonal. The amounts are at first those that the settings name.
    """

    def __init__(self, moments: Moments, classes: Vocabulary, settings: Settings) -> None:
        self.moments = moments
        self.settings = settings
        names, self.order = classes.sorted()
        self.is_shared = settings.is_shared
        self.is_diagonal = settings.is_diagonal or not moments.width
        counts = moments.counts[self.order, 0]
        self.shares = np.ones(1) if self.is_shared else counts / counts.sum()

        self._divisors = counts - settings.unbiased
        self._divisor = counts.sum() - settings.unbiased * len(counts)
        if (self._divisor if self.is_shared else self._divisors.min()) <= 0:
            raise InputError(
                "unbiased=True leaves no degrees of freedom: class "
                f"{names.to_text()[np.argmin(counts)]!r} counts {counts.min():.3g} rows. Use "
                "unbiased=False."
            )
        self.correction = counts.sum() / self._divisor
        self.variances = moments.pooled_variances(self.order)
        self._pooled_cache: dict[float, Floats] = {}  # by its shrinkage

        given = settings.shrinkage if isinstance(settings.shrinkage, float) else 0.0
        self.amounts = Amounts(
            pooling=np.full(len(self.shares), settings.pooling_used),
            shrinkage=np.full(len(self.shares), 1.0 if self.is_diagonal else given),
        )

    def with_amounts(self, amounts: Amounts) -> "Family":
        other = copy.copy(self)
        other.amounts = amounts
        return other

    @property
    def rows(self) -> Floats:
        """(K,) whatever their weights: no weight lets a row span more than one direction."""
        return self.moments.counts[self.order, 2]

    @property
    def noise(self) -> Floats:
        """(G, d) how far subtraction may have moved each group's variances."""
        noise = self.moments.noise[self.moments.groups(self.order)]
        pooled = noise.sum(axis=0, keepdims=True) / self._divisor
        if self.is_shared:
            return pooled
        pooling = self.amounts.pooling[:, None]
        return (1 - pooling) * (noise / self._divisors[:, None]) + pooling * pooled

    @cached_property
    def borrowable_variances(self) -> Floats:
        """(d,) that of the class means, in the columns that vary within no class."""
        means = self.moments.centred_means(self.order)[1]
        is_flat = (self.variances == 0) & ~self.moments.noise.any(axis=0)
        return np.where(is_flat, means.var(axis=0), 0.0)

    def pooled(self, shrinkage: float = 0.0) -> Floats:
        """C: (d,) if diagonal, else (d, d)."""
        if shrinkage not in self._pooled_cache:
            if shrinkage:
                [pooled] = self._shrunk(self.pooled()[None].copy(), np.array([shrinkage]))
            elif self.is_diagonal:
                pooled = self.variances * self.correction
            else:
                pooled = self.moments.pooled_covariance(self.order) * self.correction
            self._pooled_cache[shrinkage] = pooled
        return self._pooled_cache[shrinkage]

    def chunks(self) -> Iterator[Slots]:
        """The groups, a few at a time."""
        groups = np.arange(len(self.shares))
        yield from [groups] if self.is_diagonal else self.moments.chunks(groups)

    def blends(self, groups: Slots) -> Floats:
        """B for some groups: (groups, d) if diagonal, else (groups, d, d)."""
        if self.is_shared:
            return self.pooled()[None].copy()
        slots = self.order[groups]
        pooling = self.amounts.pooling[groups, None]
        scale = (1 - pooling) / self._divisors[groups, None]
        if self.is_diagonal:
            return self.moments.squares(slots) * scale + pooling * self.pooled()
        own = self.moments.matrices(slots) * scale[:, None]
        if not pooling.any():
            return own
        return own + pooling[:, None] * self.pooled(self.amounts.pooled_shrinkage)

    def _shrunk(self, blends: Floats, shrinkage: Floats) -> Floats:
        """In place."""
        amounts = shrinkage[:, None]
        if amounts.any() and blends.size:
            variances = blends if self.is_diagonal else diagonals(blends)
            target = variances.copy()
            if self.settings.shrink_to == "identity":
                target = (1 - amounts) * target + amounts * target.mean(axis=1, keepdims=True)
            if not self.is_diagonal:
                blends *= 1 - amounts[:, None]
            variances[:] = target
        return blends

    def covariances(self, groups: Slots) -> Floats:
        """Σ for some groups, shaped like `blends`."""
        blends = self.blends(groups)
        if self.amounts.borrows_spread:
            variances = blends if self.is_diagonal else diagonals(blends)
            variances += self.borrowable_variances
        return self._shrunk(blends, self.amounts.shrinkage[groups])

    def average(self) -> Floats:
        """The within-class covariance that the groups pool to."""
        parts = (np.einsum("k,k...", self.shares[g], self.covariances(g)) for g in self.chunks())
        return np.asarray(sum(parts))
