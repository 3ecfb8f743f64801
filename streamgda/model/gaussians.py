"""The middle stage: each class's likelihood."""

from dataclasses import dataclass

import numpy as np

from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats, Mask
from streamgda.model.covariance import Covariance
from streamgda.model.fisher import Fisher
from streamgda.stats.categories import Categories


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A Gaussian for each class, times the likelihoods of any values that are only counted."""

    centre: Floats  # (d,) what rows and means are measured from, so that no digits cancel
    offsets: Floats  # (K, d) the means, less the centre
    covariance: Covariance
    is_shared: bool  # whether the classes were made to share it
    constant: Mask  # (d,) columns
    categories: tuple[Categories, ...]  # those that are only counted
    encoded: tuple[Categories, ...]  # those whose indicators are the last features
    # If the means were made equal beyond the first few of Fisher's coordinates:
    reduced_in: Fisher | None = None
    n_components: int | None = None

    @property
    def means(self) -> Floats:
        return self.centre + self.offsets

    def require_shared(self, what: str) -> None:
        if not self.is_shared:
            raise InputError(f'{what} needs a covariance shared by the classes: use kind="lda".')

    def fisher(self, priors: Floats) -> Fisher:
        self.require_shared("Fisher's coordinates")
        return self.reduced_in or Fisher.of(self.covariance, self.offsets, priors)

    def precision_times(self, points: Floats) -> tuple[Floats, Floats]:
        """Σ⁻¹·p and pᵀ·Σ⁻¹·p for each point, with a shared covariance."""
        whitened = self.covariance.whiten(points)
        return self.covariance.slopes(whitened), np.square(whitened).sum(axis=1)
