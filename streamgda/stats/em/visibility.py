"""How much of each direction the rows show, which is how far EM gets along it in one step."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.stats.em.expectation import Parameters
from streamgda.stats.em.whitening import Whitening, varying


@dataclass(frozen=True, eq=False)
class Visibility:
    """For each group, axes along which both the guess and its unseen part are uncorrelated."""

    to_axes: Floats  # (G, d, d)
    from_axes: Floats
    shares: Floats  # (G, d) of the variance along each axis that is seen, and so of the rows

    @classmethod
    def of(cls, whitening: Whitening, unseen_part: Floats) -> Self:
        factors = whitening.factors()
        unseen_shares, axes = np.linalg.eigh(factors @ unseen_part @ factors.swapaxes(1, 2))
        return cls(axes.swapaxes(1, 2) @ factors, whitening.roots @ axes, 1 - unseen_shares)

    def stretched(self, guess: Parameters, result: Parameters, least_shares: Floats) -> Parameters:
        """About where EM would have gone from `guess`, had it not been held back by the gaps."""
        stretches = 1 / np.clip(self.shares, least_shares[:, None], 1) - 1
        means, covariances = result.less(guess).transformed(self.to_axes)
        further = Parameters(
            means * stretches,
            covariances * np.maximum(stretches[:, :, None], stretches[:, None, :]),
        ).transformed(self.from_axes)
        moves = varying(result.covariances)  # Rounding must leave a constant column as it is.
        return Parameters(
            result.means + further.means * np.einsum("gii->gi", moves),
            result.covariances + further.covariances * moves,
        )
