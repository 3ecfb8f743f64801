"""Fisher's discriminant coordinates."""

from dataclasses import dataclass

import numpy as np

from streamgda.core import whitening
from streamgda.core.whitening import Whitening
from streamgda.kernels.moments import Floats


@dataclass(frozen=True)
class Fisher:
    """r = min(K − 1, rank) coordinates with unit variance within classes, best first."""

    origin: Floats  # (d,) the prior-weighted mean, centred
    scalings: Floats  # (d, r)
    class_coordinates: Floats  # (K, r)
    ratios: Floats  # (r,) variance between classes over variance within them
    patterns: Floats  # (r, d) how far the features move for a unit of each coordinate

    @classmethod
    def of(cls, shared: Whitening, priors: Floats) -> "Fisher":
        origin = priors @ shared.means
        weights = np.sqrt(priors)[:, None]
        offsets = shared.means - origin
        whitened = whitening.apply(shared.factors[0], shared.kept, offsets)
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
        scalings = whitening.apply_transposed(shared.factors[0], shared.kept, axes * signs[:, None])
        return cls(origin, scalings.T, coordinates * signs, spreads**2, mixtures.T @ offsets)

    def reduced_means(self, count: int) -> Floats:
        """The class means, made equal beyond the first `count` coordinates."""
        return self.origin + self.class_coordinates[:, :count] @ self.patterns[:count]
