"""Mergeable tallies of how a model's predictions compare with the truth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.kernels.moments import Floats

_EPSILON = np.finfo(np.float64).eps
_WORST_LOSS = -np.log(_EPSILON)  # scikit-learn's clipping: a class never seen costs this much
CALIBRATION_EDGES = np.linspace(0, 1, 11)
THRESHOLDS = np.array(
    [0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999]
)

# Log-odds are binned by their floating-point bits: 1,024 bins for each doubling of |z| + _FINEST.
_FINEST, _LARGEST, _DROPPED_BITS = 2.0**-10, 2.0**30, 42


def row_losses(log_proba: Floats, truth: NDArray[np.int32]) -> Floats:
    """−log P(true class), for column-major scores. A truth of -1 is a class the model lacks."""
    rows = len(truth)
    losses = -log_proba.T.ravel().take(truth.astype(np.intp) * rows + np.arange(rows))
    losses[truth < 0] = np.inf
    return np.clip(losses, _EPSILON, _WORST_LOSS, out=losses)


def _magnitude_bins(magnitudes: Any) -> NDArray[np.int64]:
    bits = (np.minimum(magnitudes, _LARGEST) + _FINEST).view(np.int64)
    return (bits - np.float64(_FINEST).view(np.int64)) >> _DROPPED_BITS


_HALF = int(_magnitude_bins(np.inf)) + 1


def ratio(part: Any, whole: Any) -> Floats:
    """With 0 for 0/0, as scikit-learn reports it."""
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=np.asarray(whole) > 0)


@dataclass
class Ranking:
    """For two classes: the weight of negatives and of positives, by score."""

    by_odds: Floats = field(default_factory=lambda: np.zeros((2, 2 * _HALF)))
    by_threshold: Floats = field(default_factory=lambda: np.zeros((2, len(THRESHOLDS) + 1)))

    def add(
        self, evidence: Floats, proba: Floats, positive: NDArray[np.bool_], weights: Floats
    ) -> None:
        """`evidence` is the log-odds less the prior's, so weak scores lie in the finest bins."""
        bins = _magnitude_bins(np.abs(evidence))
        bins = np.where(evidence < 0, _HALF - 1 - bins, _HALF + bins)
        passed = np.searchsorted(THRESHOLDS, proba, side="right")
        for table, columns in ((self.by_odds, bins), (self.by_threshold, passed)):
            np.add.at(table.reshape(-1), positive * table.shape[1] + columns, weights)

    def __add__(self, other: "Ranking") -> "Ranking":
        return Ranking(self.by_odds + other.by_odds, self.by_threshold + other.by_threshold)

    def areas(self) -> tuple[float | None, float | None]:
        """ROC AUC and average precision, or None unless both classes occur."""
        negatives, positives = self.by_odds[:, ::-1]
        if not (negatives.any() and positives.any()):
            return None, None
        false, true = np.cumsum(negatives), np.cumsum(positives)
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


def calibration_sums(proba: Floats, happened: NDArray[np.bool_], weights: Floats) -> Floats:
    """(3, bins): weight, weight times probability, and weight where the event happened."""
    bins, count = np.searchsorted(CALIBRATION_EDGES[1:-1], proba), len(CALIBRATION_EDGES) - 1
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
