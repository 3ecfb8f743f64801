"""Anderson's acceleration: going where the last few steps of EM point to, not just one step on."""

from collections import deque

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.stats.em.expectation import FLOOR, Parameters
from streamgda.stats.regression import correlations, exceeds

_DEPTH = 20  # steps that are remembered
_MOST_VALUES = 1 << 24  # in all of them
_LEAST_VARIANCE = 0.2  # that a leap may leave in any direction, of what a plain step does
_TRIES = 4


def _keeps_its_spread(leap: Floats, step: Floats) -> bool:
    """EM hardly recovers from a covariance that is too flat."""
    return exceeds(leap, _LEAST_VARIANCE * step, like=step, slack=FLOOR / 2)


class Anderson:
    def __init__(self, like: Parameters) -> None:
        """Steps are measured in the deviations of `like`."""
        _, deviations = correlations(like.covariances)
        units = np.where(deviations > 0, deviations, 1)
        self._units = Parameters(units, units[:, :, None] * units[:, None, :])
        self._shapes = [own.shape for own in like]
        depth = int(np.clip(_MOST_VALUES // (2 * sum(own.size for own in like)), 2, _DEPTH))
        self._results: deque[Floats] = deque(maxlen=depth + 1)
        self._steps: deque[Floats] = deque(maxlen=depth + 1)

    def _flat(self, parameters: Parameters) -> Floats:
        pairs = zip(parameters, self._units, strict=True)
        return np.concatenate([(own / units).ravel() for own, units in pairs])

    def _shaped(self, flat: Floats) -> Parameters:
        means_shape, covariances_shape = self._shapes
        means, covariances = np.split(flat, [np.prod(means_shape)])
        return Parameters(
            means.reshape(means_shape) * self._units.means,
            covariances.reshape(covariances_shape) * self._units.covariances,
        )

    def distance(self, first: Parameters, second: Parameters) -> float:
        return float(np.abs(self._flat(first) - self._flat(second)).max())

    def next(self, guess: Parameters, result: Parameters) -> Parameters:
        """The guess to try, now that EM has made `result` of `guess`."""
        flat = self._flat(result)
        self._results.append(flat)
        self._steps.append(flat - self._flat(guess))
        if len(self._steps) == 1:
            return result
        changes = np.diff(self._steps, axis=0)
        lengths = np.linalg.norm(changes, axis=1, keepdims=True) + np.finfo(float).tiny
        mixture = np.linalg.lstsq((changes / lengths).T, self._steps[-1], rcond=1e-8)[0]
        leap = -mixture @ (np.diff(self._results, axis=0) / lengths)
        for _ in range(_TRIES):
            candidate = self._shaped(flat + leap)
            if _keeps_its_spread(candidate.covariances, result.covariances):
                return candidate
            leap /= 2
        self.forget()
        return result

    def forget(self) -> None:
        self._results.clear()
        self._steps.clear()
