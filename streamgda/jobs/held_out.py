"""The second pass of `tune`: each fold's rows, scored by the candidates fitted without them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamgda.data.batch import Batch
from streamgda.data.vocabulary import Vocabulary
from streamgda.engine.reduction import Reduction
from streamgda.errors import InputError
from streamgda.jobs.folds import FoldAssignment, parts
from streamgda.jobs.metrics import row_losses
from streamgda.kernels.arrays import Floats, ratio
from streamgda.kernels.score import LOG_PROBA
from streamgda.model.classifier import Classifier, Features
from streamgda.stats.em.completion import Structure, numeric_totals
from streamgda.stats.gather import Gather
from streamgda.stats.rows import Rows
from streamgda.stats.totals import Totals

METRICS = ("log_loss", "accuracy", "balanced_accuracy")


def source_changed() -> InputError:
    return InputError(
        "The source gave other rows the second time, or in another order: it has changed, has no "
        "fixed order, or can be read only once. Write it to Parquet, or read it into a table."
    )


@dataclass
class FoldScores:
    """Sums of weights."""

    right: Floats  # (folds, candidates, K) by true class
    losses: Floats  # (folds, candidates)
    weights: Floats  # (folds,)


@dataclass(frozen=True)
class ScoreFolds(Reduction[FoldScores]):
    candidates: Mapping[int, Sequence[Classifier]]  # by the fold that they lack
    classes: Vocabulary  # of all the folds
    gather: Gather  # that of the first pass, which says which rows count
    assignment: FoldAssignment

    task = "Scoring"

    def zero(self) -> FoldScores:
        folds = self.assignment.count
        candidates = len(next(iter(self.candidates.values())))
        return FoldScores(
            right=np.zeros((folds, candidates, len(self.classes))),
            losses=np.zeros((folds, candidates)),
            weights=np.zeros(folds),
        )

    def add(self, state: FoldScores, batch: Batch) -> FoldScores:
        rows = Rows(batch, self.gather.reader, self.gather.missing)
        is_counted = rows.labels.codes >= 0
        truths = self.classes.slots_of(rows.labels, "The label")
        if (is_counted & (truths < 0)).any():
            raise source_changed()
        no_fold = self.assignment.count
        folds = np.where(is_counted, self.assignment.folds(batch), no_fold)
        for fold, part in parts(batch, folds):
            if fold not in self.candidates:
                continue
            is_here = folds == fold
            weights = np.ones(part.rows) if rows.weights is None else rows.weights[is_here]
            truth = truths[is_here]
            # A fold's candidates share their classes and categories, which may lack some.
            first = self.candidates[fold][0]
            by_width: dict[int, Features] = {}  # Some may have indicators, and others count.
            slots = first.decision.classes.find(list(self.classes.slots))  # -1 where they lack it
            own = slots.astype(np.int32)[truth]
            state.weights[fold] += weights.sum()
            for number, candidate in enumerate(self.candidates[fold]):
                width = len(candidate.features)
                if width not in by_width:
                    by_width[width] = candidate.read(part, self.gather.reader)
                best, log_proba = candidate.decide(by_width[width], LOG_PROBA)
                right = np.bincount(truth, weights * (best == own), len(self.classes))
                state.right[fold, number] += right
                state.losses[fold, number] += np.sum(row_losses(log_proba, own) * weights)
        return state

    def merge(self, state: FoldScores, other: FoldScores) -> FoldScores:
        state.right += other.right
        state.losses += other.losses
        state.weights += other.weights
        return state


def summarise(
    scores: FoldScores, folds: Mapping[int, Totals], classes: Vocabulary
) -> dict[str, Floats]:
    """Each metric's mean and standard error over the folds, for each candidate."""
    supports = np.zeros((len(folds), len(classes)))
    for support, totals in zip(supports, folds.values(), strict=True):
        own, _ = totals.classes.sorted()
        support[classes.find(list(own.slots))] = totals.weights
    weights = supports.sum(axis=1, keepdims=True)
    used = list(folds)
    if not np.allclose(scores.weights[used], weights[:, 0], rtol=1e-9, atol=0):
        raise source_changed()

    right = scores.right[used]
    recalls = ratio(right, np.broadcast_to(supports[:, None], right.shape))
    by_fold = {
        "log_loss": scores.losses[used] / weights,
        "accuracy": right.sum(axis=2) / weights,
        "balanced_accuracy": recalls.sum(axis=2)
        / np.count_nonzero(supports, axis=1, keepdims=True),
    }
    columns = {}
    for name, values in by_fold.items():
        columns[name] = values.mean(axis=0)
        columns[f"{name}_se"] = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return columns


def _counts(totals: Totals) -> list[Floats]:
    return [totals.weights, *(table.take(totals.order).weights for table in totals.categories)]


def are_of_the_same_rows(first: Totals, second: Totals | None) -> bool:
    if second is None or first.classes.slots.keys() != second.classes.slots.keys():
        return False
    by_column = Structure(is_shared=True, is_diagonal=True)
    first, second = (numeric_totals(totals, by_column) for totals in (first, second))
    means = first.moments.means(first.order)
    deviations = np.sqrt(first.moments.pooled_variances(first.order))
    allowed = 1e-12 * deviations + 4 * np.spacing(np.abs(means))
    if (np.abs(means - second.moments.means(second.order)) > allowed).any():
        return False
    pairs = zip(_counts(first), _counts(second), strict=True)
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0) for a, b in pairs)
