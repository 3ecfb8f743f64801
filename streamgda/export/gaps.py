"""Which incomplete rows an exported model scores, and the numbers with which it does.

A few features can be missing in any combination: the export integrates them out row by row, by
unrolling the elimination of `kernels.marginal`. That costs the cube of their number. So a *block*
of features that go missing together, such as a vector, is left to a marginal model without it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Floats, Indices
from streamgda.model.covariance import DiagonalCovariance
from streamgda.model.gaussians import Gaussians
from streamgda.model.solve import Solution
from streamgda.model.unknown_levels import marginal

_MOST_BLOCKS = 2  # Each doubles the models.
_SMALLEST_BLOCK = 8  # Fewer features may have the same share of gaps by chance.


class Elimination(NamedTuple):
    """With P a precision, M the loose features, y a centred row with zeros in its gaps."""

    slopes: Floats  # (G, m, d) the lines M of P
    shifts: Floats  # (K, m) so that P·(y − mean) there is slopes·y − shifts
    pivots: Floats  # (G, m, m) P among M


class Variant(NamedTuple):
    """The model for rows that lack just some of the blocks."""

    lacks: tuple[bool, ...]  # for each block
    features: Indices  # that it reads
    gaussians: Gaussians

    def elimination(self, loose: Indices) -> Elimination:
        """In each feature's own unit, which keeps the pivots near 1."""
        covariance = self.gaussians.covariance
        places = np.searchsorted(self.features, loose)
        columns = covariance.factors[:, :, places] * covariance.scale[places]
        slopes = columns.swapaxes(1, 2) @ covariance.factors
        shifts = (slopes @ self.gaussians.offsets[:, :, None])[..., 0]
        return Elimination(slopes, shifts, pivots=columns.swapaxes(1, 2) @ columns)

    def whitening(self, shares: Floats) -> tuple[Floats, Floats]:
        """(G, r, d) matrices, and the (K, r) means, in whose space distances are plain."""
        gaussians = self.gaussians
        if gaussians.is_shared:
            matrices = gaussians.fisher(shares).scalings.T[None]
        else:
            matrices = gaussians.covariance.kept_factors()
        return matrices, (matrices @ gaussians.offsets[:, :, None])[..., 0]


@dataclass(frozen=True)
class GapPlan:
    """By the numbers of the numeric features. A row that lacks any other isn't scored."""

    free: Indices  # whose absence needs no elimination
    loose: Indices
    blocks: list[Indices]
    share: float  # of the fitted rows that it covers; a lower bound, if blocks do go together

    @classmethod
    def of(cls, solution: Solution, most_loose: int) -> "GapPlan":
        gaussians = solution.classifier.gaussians
        names = solution.totals.feature_map.numbers
        none = np.empty(0, np.intp)
        if solution.totals.feature_map.basis or isinstance(
            gaussians.covariance, DiagonalCovariance
        ):
            return cls(np.arange(len(names)), none, [], share=1.0)
        filling = solution.completed.filling
        shares = np.array([filling.shares.get(name, 0) if filling else 0 for name in names], float)
        free = np.flatnonzero((shares > 0) & gaussians.constant[: len(names)])
        shares[free] = 0

        blocks = []
        for block in _missing_together(shares)[:_MOST_BLOCKS]:
            if np.count_nonzero(shares) > most_loose:
                blocks.append(block)
                shares[block] = 0
        ranked = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        left_out = float(shares[ranked[most_loose:]].sum())
        return cls(free, np.sort(ranked[:most_loose]), blocks, share=max(1 - left_out, 0.0))

    @property
    def covered(self) -> Indices:
        return np.concatenate([self.free, self.loose, *self.blocks])

    def variants(self, gaussians: Gaussians) -> Iterator[Variant]:
        """The first is the whole model."""
        for lacks in product((False, True), repeat=len(self.blocks)):
            stays = np.ones(len(gaussians.centre), bool)
            for block in compress(self.blocks, lacks):
                stays[block] = False
            own = marginal(gaussians, stays) if any(lacks) else gaussians
            yield Variant(lacks, np.flatnonzero(stays), own)

    def sentence(self, unscored: str) -> str:
        percent = int(100 * self.share)
        at_least = "" if self.share == 1 else "at least "
        return (
            f"It scores {at_least}{percent}% of the fitted rows, incomplete ones included. A row "
            f"that it can't score gets {unscored}."
        )


def _missing_together(shares: Floats) -> list[Indices]:
    """Features with just the same share of gaps, in groups, the largest first."""
    groups = defaultdict(list)
    for feature in np.flatnonzero(shares).tolist():
        groups[round(shares[feature], 12)].append(feature)
    return sorted(
        (np.array(own) for own in groups.values() if len(own) >= _SMALLEST_BLOCK),
        key=len,
        reverse=True,
    )
