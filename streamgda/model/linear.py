"""The linear functions that a shared covariance makes of the scores."""

from typing import NamedTuple

from streamgda.kernels.arrays import Floats
from streamgda.model.decision import Decision
from streamgda.model.gaussians import Gaussians


class LinearScores(NamedTuple):
    """The posteriors are softmax(X @ coef.T + intercept)."""

    coef: Floats  # (K, d)
    intercept: Floats  # (K,)


def textbook_scores(gaussians: Gaussians, decision: Decision) -> LinearScores:
    coef, lengths = gaussians.precision_times(gaussians.means)
    return LinearScores(coef, decision.log_priors - lengths / 2)


def centred_scores(gaussians: Gaussians, decision: Decision) -> LinearScores:
    """Measured from the overall mean, so that a column's size says how much it matters."""
    offsets = gaussians.offsets - decision.priors @ gaussians.offsets
    coef, lengths = gaussians.precision_times(offsets)
    overall_mean = decision.priors @ gaussians.means
    return LinearScores(coef, decision.log_priors - lengths / 2 - coef @ overall_mean)


def boundary(gaussians: Gaussians, decision: Decision, a: int, b: int) -> tuple[Floats, float]:
    """(w, bias) of the log-odds of class number a against b."""
    first, second = gaussians.offsets[[a, b]]
    [w], _ = gaussians.precision_times((first - second)[None])
    midpoint = gaussians.centre + (first + second) / 2
    return w, float(decision.log_priors[a] - decision.log_priors[b] - w @ midpoint)
