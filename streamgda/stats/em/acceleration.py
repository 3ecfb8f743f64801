"""Anderson's acceleration: going where the last few steps of EM point to, not just one step on.

Each group goes its own way. Its parameters are handled as one line of a (G, n) matrix.
"""

from collections import deque

import numpy as np

from streamgda.kernels.arrays import Floats, Mask
from streamgda.stats.em.expectation import Parameters
from streamgda.stats.em.whitening import FLOOR, Whitening
from streamgda.stats.regression import exceeds

_DEPTH = 20  # steps that are remembered
_MOST_VALUES = 1 << 23  # in all of them
_FLATTEST = 1e-6  # variance that steps are measured by: along flatter directions they are rounding
_BACKWARDS = -0.1  # the cosine of a leap and the step
_LEAST_VARIANCE = 0.2  # that a leap may leave in any direction, of what a plain step does
_TRIES = 4


def _flat(parameters: Parameters) -> Floats:
    groups = len(parameters.covariances)
    return np.hstack([own.reshape(groups, -1) for own in parameters])


def _shaped(flat: Floats, like: Parameters) -> Parameters:
    means, covariances = np.hsplit(flat, [like.means.size // len(flat)])
    return Parameters(means.reshape(like.means.shape), covariances.reshape(like.covariances.shape))


def _are_too_flat(leap: Parameters, plain: Parameters) -> Mask:
    """EM hardly recovers from a covariance that is."""
    pairs = zip(leap.covariances, plain.covariances, strict=True)
    keep = [exceeds(own, _LEAST_VARIANCE * step, like=step, slack=FLOOR / 2) for own, step in pairs]
    return ~np.array(keep)


class Anderson:
    def __init__(self, like: Parameters) -> None:
        depth = int(np.clip(_MOST_VALUES // _flat(like).size, 2, _DEPTH))
        self._like = like
        self._results: deque[Floats] = deque(maxlen=depth + 1)
        self._steps: deque[Floats] = deque(maxlen=depth + 1)

    def remember(self, guess: Parameters, result: Parameters) -> None:
        self._results.append(_flat(result))
        self._steps.append(_flat(result.less(guess)))

    def forget(self, groups: Mask) -> None:
        """All but their last step."""
        for history in (self._results, self._steps):
            for earlier in history:
                earlier[groups] = history[-1][groups]

    def _extrapolated(self, factors: Floats) -> tuple[Floats, Mask]:
        """The mixture of the results whose steps most nearly cancel, and if that lies backwards."""

        def whitened(move: Floats) -> Floats:
            return _flat(_shaped(move, self._like).transformed(factors))

        steps = np.stack([whitened(step) for step in self._steps], axis=2)
        changes = np.diff(steps)
        lengths = np.linalg.norm(changes, axis=1, keepdims=True) + np.finfo(float).tiny
        mixtures = np.linalg.pinv(changes / lengths, 1e-8) @ steps[:, :, -1:]
        moves = np.diff(np.stack(self._results, axis=2))
        beyond = -(moves @ (mixtures / lengths.swapaxes(1, 2)))[:, :, 0]

        step = steps[:, :, -1]
        leap = step + whitened(beyond)
        both_lengths = np.linalg.norm(leap, axis=1) * np.linalg.norm(step, axis=1)
        return self._results[-1] + beyond, np.vecdot(leap, step) < _BACKWARDS * both_lengths

    def leap(self, plain: Parameters, whitening: Whitening, *, climbs: Mask) -> Parameters:
        """The next guess. Where it seems unsafe, it stays nearer to EM's `plain` result.

        Where each step `climbs` the likelihood, a leap backwards would lead to a saddle.
        """
        target, is_backwards = self._extrapolated(whitening.factors(_FLATTEST))
        start = _flat(plain)
        is_refused = is_backwards & climbs
        leaps = np.where(is_refused[:, None], 0.0, target - start)
        for _ in range(_TRIES):
            is_too_flat = _are_too_flat(_shaped(start + leaps, plain), plain)
            if not is_too_flat.any():
                break
            leaps[is_too_flat] /= 2
        leaps[is_too_flat] = 0
        self.forget(is_refused | is_too_flat)
        return _shaped(start + leaps, plain)
