"""Mergeable tallies of how a model's predictions compare with the truth."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.kernels.arrays import Codes, Floats, Indices, Mask, ratio

_EPSILON = np.finfo(np.float64).eps
_WORST_LOSS = -np.log(_EPSILON)  # scikit-learn's clipping: a class never seen costs this much
CALIBRATION_EDGES = np.linspace(0, 1, 11)
THRESHOLDS = np.array(
    [0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999]
)

MOST_RANKS = 10

_MOST_BINS = 1 << 15


def picked(scores: Floats, classes: Codes | Indices) -> Floats:
    """Each row's score for one class, from column-major scores."""
    return scores.T.ravel().take(classes.astype(np.intp) * len(scores) + np.arange(len(scores)))


def row_losses(log_proba: Floats, truth: Codes) -> Floats:
    """−log P(true class). A truth of -1 is a class the model lacks."""
    losses = -picked(log_proba, truth)
    losses[truth < 0] = np.inf
    return np.clip(losses, _EPSILON, _WORST_LOSS, out=losses)


def weights_by_rank(log_proba: Floats, truth: Codes, weights: Floats) -> Floats:
    """(MOST_RANKS,) of the rows whose true class is the likeliest, the next, and so on.

    Of equally likely classes, the first ranks higher.
    """
    true = picked(log_proba, truth)
    ranks = np.add.reduce(true < log_proba.T, dtype=np.int32)
    tied = np.flatnonzero(np.add.reduce(true == log_proba.T, dtype=np.int32) > 1)
    is_earlier = np.arange(log_proba.shape[1]) < truth[tied, None]
    ranks[tied] += np.count_nonzero((log_proba[tied] == true[tied, None]) & is_earlier, axis=1)
    return np.bincount(ranks, weights * (truth >= 0), MOST_RANKS)[:MOST_RANKS].astype(np.float64)


@dataclass(frozen=True)
class Ranking:
    """For two classes: the weight of negatives and of positives, by score.

    Log-odds are binned by their own leading bits, keeping as many as leave _MOST_BINS bins in use.
    So the bins are finest where the scores lie, at any scale, and don't depend on the rows' order.
    """

    bins: NDArray[np.uint64]  # rising
    dropped_bits: int
    by_odds: Floats  # (2, bins)
    by_threshold: Floats  # (2, thresholds + 1)

    @classmethod
    def empty(cls) -> "Ranking":
        return cls(np.empty(0, np.uint64), 0, np.zeros((2, 0)), np.zeros((2, len(THRESHOLDS) + 1)))

    def plus_rows(
        self, log_odds: Floats, proba: Floats, positive: Mask, weights: Floats
    ) -> "Ranking":
        bits = (log_odds + 0.0).view(np.int64)
        rising = (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64)
        sides = np.array([weights * ~positive, weights * positive])
        order = np.argsort(rising)
        passed = np.searchsorted(THRESHOLDS, proba, side="right")
        size = len(THRESHOLDS) + 1
        by_threshold = np.array([np.bincount(passed, side, size) for side in sides], float)
        return self + Ranking(rising[order], 0, sides.take(order, axis=1), by_threshold)

    def __add__(self, other: "Ranking") -> "Ranking":
        dropped = max(self.dropped_bits, other.dropped_bits)
        bins = np.concatenate(
            [r.bins >> np.uint64(dropped - r.dropped_bits) for r in (self, other)]
        )
        if not len(bins):
            return self
        order = np.argsort(bins, kind="stable")
        bins = bins[order]
        changes = bins[1:] ^ bins[:-1]
        more = 0
        if len(changes) >= _MOST_BINS:
            more = int(np.partition(changes, -_MOST_BINS)[-_MOST_BINS]).bit_length()
        starts = np.flatnonzero(np.r_[1, changes >> np.uint64(more)])
        weights = np.hstack([self.by_odds, other.by_odds]).take(order, axis=1)
        return Ranking(
            bins[starts] >> np.uint64(more),
            dropped + more,
            np.add.reduceat(weights, starts, axis=1),
            self.by_threshold + other.by_threshold,
        )

    def areas(self) -> tuple[float | None, float | None]:
        """ROC AUC and average precision, or None unless both classes occur."""
        negatives, positives = self.by_odds[:, ::-1]
        if not (negatives.any() and positives.any()):
            return None, None
        false = np.cumsum(negatives)
        true = np.cumsum(positives)
        roc = negatives @ (true - positives / 2) / (false[-1] * true[-1])
        return float(roc), float(positives @ ratio(true, true + false) / true[-1])

    def thresholds(self) -> pa.Table:
        """The result of flagging every row whose probability is at least a threshold."""
        false, true = np.cumsum(self.by_threshold[:, ::-1], axis=1)[:, -2::-1]
        negatives, positives = self.by_threshold.sum(axis=1)
        return pa.table(
            {
                "threshold": THRESHOLDS,
                "flagged": true + false,
                "precision": ratio(true, true + false),
                "recall": ratio(true, positives),
                "false_positive_rate": ratio(false, negatives),
            }
        )


def calibration_sums(proba: Floats, happened: Mask, weights: Floats) -> Floats:
    """(3, bins): weight, weight times probability, and weight where the event happened."""
    bins = np.searchsorted(CALIBRATION_EDGES[1:-1], proba)
    count = len(CALIBRATION_EDGES) - 1
    return np.array(
        [np.bincount(bins, w, count) for w in (weights, weights * proba, weights * happened)]
    )


def calibration_table(sums: Floats) -> pa.Table:
    """The bins that hold any rows."""
    used = sums[0] > 0
    count, predicted, observed = sums[:, used]
    return pa.table(
        {
            "lower": CALIBRATION_EDGES[:-1][used],
            "upper": CALIBRATION_EDGES[1:][used],
            "count": count,
            "predicted": predicted / count,
            "observed": observed / count,
        }
    )
