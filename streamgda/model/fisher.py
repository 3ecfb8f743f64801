"""Fisher's discriminant coordinates."""

from dataclasses import dataclass

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.model.covariance import Covariance


@dataclass(frozen=True)
class Fisher:
    """r = min(K − 1, rank) coordinates with unit variance within classes, best first."""

    origin: Floats  # (d,) the prior-weighted mean, centred
    scalings: Floats  # (d, r)
    class_coordinates: Floats  # (K, r)
    ratios: Floats  # (r,) variance between classes over variance within them
    patterns: Floats  # (r, d) how far the features move for a unit of each coordinate

    @classmethod
    def of(cls, covariance: Covariance, means: Floats, priors: Floats) -> "Fisher":
        """Of classes that share the covariance."""
        origin = priors @ means
        offsets = means - origin
        weights = np.sqrt(priors)[:, None]
        whitened = covariance.whiten(offsets)
        count = min(len(priors) - 1, whitened.shape[1])
        left, spreads, axes = np.linalg.svd(weights * whitened, full_matrices=False)
        left = left[:, :count]
        spreads = spreads[:count]
        axes = axes[:count]

        # The first class that is clearly off the origin lies on the negative side.
        coordinates = whitened @ axes.T
        clear = np.abs(coordinates) >= 1e-6 * np.abs(coordinates).max(axis=0)
        signs = np.where(coordinates[clear.argmax(axis=0), np.arange(count)] > 0, -1.0, 1.0)
        real = spreads > 1e-13 * spreads.max(initial=0)
        mixtures = np.divide(weights * left * signs, spreads, out=np.zeros_like(left), where=real)
        return cls(
            origin=origin,
            scalings=covariance.slopes(axes * signs[:, None]).T,
            class_coordinates=coordinates * signs,
            ratios=spreads**2,
            patterns=mixtures.T @ offsets,
        )

    @property
    def variance_shares(self) -> Floats:
        return self.ratios / (self.ratios.sum() or 1)

    def reduced_means(self, count: int) -> Floats:
        """The class means, made equal beyond the first `count` coordinates."""
        return self.origin + self.class_coordinates[:, :count] @ self.patterns[:count]
