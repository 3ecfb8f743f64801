"""The reduction that compares a classifier's predictions with a label."""

from dataclasses import dataclass

import numpy as np

from streamgda import limits
from streamgda.data.batch import Batch
from streamgda.data.labels import Encoded, encode_label
from streamgda.data.types import Label
from streamgda.engine.reduction import Reduction
from streamgda.features.reader import FeatureReader
from streamgda.jobs import metrics
from streamgda.jobs.metrics import Ranking
from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.score import LOG_PROBA
from streamgda.model.classifier import Classifier
from streamgda.stats.rows import read_weights


def check_confusion_fits(classes: int) -> None:
    what = f"The confusion counts of {classes:,} labels"
    limits.check_memory(8 * classes**2, what, "Check that the label is no ID, or use score().")


@dataclass
class Tally:
    confusion: Floats  # (K, K)
    strangers: dict[Label, Floats]  # for each label that the model lacks, (K,) by prediction
    calibration: Floats
    by_rank: Floats
    ranking: Ranking  # stays empty unless there are two classes
    rows: int = 0
    unlabelled: int = 0
    loss: float = 0.0

    def add_stranger(self, label: Label, line: Floats) -> None:
        self.strangers[label] = self.strangers.get(label, 0) + line


@dataclass(frozen=True)
class Tallying(Reduction[Tally]):
    classifier: Classifier
    reader: FeatureReader
    positive: int | None  # by number, with two classes

    task = "Evaluating"

    @property
    def _classes(self) -> int:
        return len(self.classifier.decision.classes)

    @property
    def state_bytes(self) -> int:
        return 8 * self._classes**2

    def zero(self) -> Tally:
        return Tally(
            confusion=np.zeros((self._classes, self._classes)),
            strangers={},
            calibration=np.zeros((3, len(metrics.CALIBRATION_EDGES) - 1)),
            by_rank=np.zeros(metrics.MOST_RANKS),
            ranking=Ranking.empty(),
        )

    def add(self, state: Tally, batch: Batch) -> Tally:
        labels = encode_label(batch)
        weights = read_weights(batch)
        if weights is None:
            weights = np.ones(batch.rows)
        rows = np.flatnonzero((labels.codes >= 0) & (weights > 0))
        state.rows += len(rows)
        state.unlabelled += labels.unlabelled
        if not len(rows):
            return state

        labels = labels._replace(codes=labels.codes[rows])
        weights = weights[rows]
        truth = self.classifier.decision.classes.slots_of(labels, "The label")
        features = self.classifier.read(batch.take(rows), self.reader)
        best, log_proba = self.classifier.decide(features, LOG_PROBA)
        state.loss += float(np.sum(metrics.row_losses(log_proba, truth) * weights))
        state.by_rank += metrics.weights_by_rank(log_proba, truth, weights)

        is_known = truth >= 0
        cells = truth.astype(np.intp) * is_known * self._classes + best
        np.add.at(state.confusion.reshape(-1), cells, weights * is_known)
        if (strange := np.flatnonzero(~is_known)).size:
            theirs = labels._replace(codes=labels.codes[strange])
            self._add_strangers(state, theirs, best[strange], weights[strange])
        self._add_probabilities(state, log_proba, truth, best, weights)
        return state

    def _add_strangers(self, state: Tally, labels: Encoded, best: Indices, weights: Floats) -> None:
        codes, places = np.unique(labels.codes, return_inverse=True)
        check_confusion_fits(self._classes + max(len(codes), len(state.strangers)))
        lines = np.zeros((len(codes), self._classes))
        np.add.at(lines, (places, best), weights)
        keys = self.classifier.decision.classes.matched(labels.keys, labels.type, "The label")
        for code, line in zip(codes, lines, strict=True):
            state.add_stranger(keys[code], line)

    def _add_probabilities(
        self, state: Tally, log_proba: Floats, truth: Codes, best: Indices, weights: Floats
    ) -> None:
        event = best if self.positive is None else np.full_like(best, self.positive)
        proba = np.exp(metrics.picked(log_proba, event))
        happened = truth == event
        state.calibration += metrics.calibration_sums(proba, happened, weights)
        if self.positive is not None:
            log_odds = log_proba[:, self.positive] - log_proba[:, 1 - self.positive]
            state.ranking = state.ranking.plus_rows(log_odds, proba, happened, weights)

    def merge(self, state: Tally, other: Tally) -> Tally:
        check_confusion_fits(self._classes + len(state.strangers.keys() | other.strangers.keys()))
        for label, line in other.strangers.items():
            state.add_stranger(label, line)
        state.confusion += other.confusion
        state.calibration += other.calibration
        state.by_rank += other.by_rank
        state.ranking += other.ranking
        state.rows += other.rows
        state.unlabelled += other.unlabelled
        state.loss += other.loss
        return state
