"""How well a model does on labelled rows."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda import limits, text
from streamgda.core import metrics
from streamgda.core.metrics import Ranking, ratio
from streamgda.core.model import Model
from streamgda.core.rows import Recipe, read_weights
from streamgda.core.scoring import Features
from streamgda.core.settings import class_index
from streamgda.data.batch import Batch
from streamgda.data.labels import encode_label, to_json, to_text
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing, require_type
from streamgda.jobs.engine import Engine
from streamgda.jobs.plan import Labelled, find_inputs
from streamgda.kernels import score
from streamgda.kernels.moments import Floats
from streamgda.sources.opening import warn_of_empty_files


@dataclass
class _Tally:
    confusion: Floats  # (K, K)
    strangers: dict[Any, Any]  # label the model lacks: (K,) weight by prediction
    totals: Floats  # rows, unlabelled rows, loss
    calibration: Floats
    ranking: Ranking | None

    def __add__(self, other: "_Tally") -> "_Tally":
        labels = {**self.strangers, **other.strangers}
        _check_size(len(self.confusion) + len(labels))
        return _Tally(
            self.confusion + other.confusion,
            {key: self.strangers.get(key, 0) + other.strangers.get(key, 0) for key in labels},
            self.totals + other.totals,
            self.calibration + other.calibration,
            self.ranking + other.ranking if self.ranking and other.ranking else None,
        )


def _check_size(classes: int) -> None:
    what = f"The confusion counts of {classes:,} labels"
    limits.check_memory(8 * classes**2, what, "Check that the label is no ID, or use score().")


def _tally(model: Model, recipe: Recipe, positive: int | None, batches: Iterable[Batch]) -> _Tally:
    count = len(model.classes)
    ranking = None if positive is None else Ranking.empty()
    calibration = np.zeros((3, len(metrics.CALIBRATION_EDGES) - 1))
    tally = _Tally(np.zeros((count, count)), {}, np.zeros(3), calibration, ranking)
    for whole in batches:
        labels = encode_label(whole, recipe.label)
        weights = read_weights(whole, recipe.weights)
        weights = np.ones(whole.rows) if weights is None else weights
        rows = np.flatnonzero((labels.codes >= 0) & (weights > 0))
        tally.totals[:2] += len(rows), labels.unlabelled
        if not len(rows):
            continue
        truth = model.vocabulary.slots_of(labels, "The label")[rows]
        weights = weights[rows]
        features = Features(whole.take(rows), recipe.reader, model.categories)
        best, log_proba = model.decide(features, score.LOG_PROBA)
        tally.totals[2] += np.sum(metrics.row_losses(log_proba, truth) * weights)

        known = truth >= 0
        np.add.at(
            tally.confusion.reshape(-1),
            truth.astype(np.intp) * known * count + best,
            weights * known,
        )
        if not known.all():
            codes, places = np.unique(labels.codes[rows[~known]], return_inverse=True)
            _check_size(count + max(len(codes), len(tally.strangers)))
            lines = np.zeros((len(codes), count))
            np.add.at(lines, (places, best[~known]), weights[~known])
            keys = model.vocabulary.matched(labels.keys, labels.type, "The label")
            for key, line in zip((keys[code] for code in codes), lines, strict=True):
                tally.strangers[key] = tally.strangers.get(key, 0) + line

        event = best if positive is None else np.full_like(best, positive)
        proba = np.exp(metrics.picked(log_proba, event))
        happened = truth == event
        tally.calibration += metrics.calibration_sums(proba, happened, weights)
        if tally.ranking and positive is not None:
            log_odds = log_proba[:, positive] - log_proba[:, 1 - positive]
            tally.ranking = tally.ranking.plus_rows(log_odds, proba, happened, weights)
    return tally


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics as scikit-learn defines them. Arrays follow `classes`, which includes `unseen`."""

    rows: int
    unlabelled_rows: int
    classes: NDArray[Any]
    unseen: list[Any]  # labels that the model lacks, whose rows all count as errors
    confusion: NDArray[Any]  # true × predicted
    log_loss: float
    calibration: pa.Table  # of the positive class, or with more than two of the predicted one
    positive: Any = None  # this and the rest are for two classes
    roc_auc: float | None = None
    average_precision: float | None = None
    thresholds: pa.Table | None = None

    @property
    def support(self) -> NDArray[Any]:
        return np.asarray(self.confusion.sum(axis=1))

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.support.sum())

    @property
    def baseline(self) -> float:
        """The accuracy of always predicting these rows' most common class."""
        return float(self.support.max() / self.support.sum())

    @property
    def precision(self) -> Floats:
        return ratio(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> Floats:
        return ratio(self.confusion.diagonal(), self.support)

    @property
    def balanced_accuracy(self) -> float:
        return float(self.recall[self.support > 0].mean())

    def describe(self) -> dict[str, Any]:
        """Everything, as JSON."""
        numbers = "rows unlabelled_rows accuracy baseline balanced_accuracy log_loss"
        arrays = "support", "precision", "recall", "confusion"
        return {
            **{name: getattr(self, name) for name in numbers.split()},
            "classes": [to_json(label) for label in self.classes],
            "unseen": [to_json(label) for label in self.unseen],
            **{name: getattr(self, name).tolist() for name in arrays},
            "calibration": self.calibration.to_pylist(),
            "positive": None if self.positive is None else to_json(self.positive),
            "roc_auc": self.roc_auc,
            "average_precision": self.average_precision,
            "thresholds": self.thresholds and self.thresholds.to_pylist(),
        }

    def headline(self) -> list[str]:
        lines = [
            f"Rows: {self.rows:,}"
            + f" ({self.unlabelled_rows:,} unlabelled skipped)" * bool(self.unlabelled_rows),
            f"Accuracy: {self.accuracy:.4f} (majority-class baseline {self.baseline:.4f})",
            f"Balanced accuracy: {self.balanced_accuracy:.4f}",
            f"Log loss: {self.log_loss:.4f}",
        ]
        if self.roc_auc is not None:
            lines.append(
                f"ROC AUC: {self.roc_auc:.4f}, average precision: {self.average_precision:.4f} "
                f"(positive class {to_text(self.positive)!r})"
            )
        if self.unseen:
            names = listing(map(to_text, self.unseen))
            lines.append(f"Labels that the model never saw, counted as errors: {names}")
        return lines

    def _confusion_text(self, names: list[str]) -> str:
        if len(names) <= 12:
            lines = (
                [name, *map(text.count, row)]
                for name, row in zip(names, self.confusion.tolist(), strict=True)
            )
            return text.table(["true \\ predicted", *names], lines)
        wrong = self.confusion - np.diag(self.confusion.diagonal())
        worst = zip(*np.unravel_index(np.argsort(-wrong, axis=None)[:10], wrong.shape), strict=True)
        pairs = (
            (names[i], names[j], text.count(wrong[i, j].item())) for i, j in worst if wrong[i, j]
        )
        return text.table(["most confused: true", "predicted", "count"], pairs)

    def __repr__(self) -> str:
        names = [to_text(label) for label in self.classes]
        support = map(text.count, self.support.tolist())
        columns = names, support, self.precision.tolist(), self.recall.tolist()
        subject = "predicted class" if self.positive is None else "positive class"
        sections = [
            "\n".join(self.headline()),
            text.table(["class", "support", "precision", "recall"], zip(*columns, strict=True)),
            self._confusion_text(names),
            f"Calibration of the {subject}\n{text.arrow_table(self.calibration, ['count'])}",
            *([text.arrow_table(self.thresholds, ["flagged"])] if self.thresholds else []),
        ]
        return "\n\n".join(sections)


def evaluate(
    model: Model,
    source: Any,
    label: Any,
    *,
    weights: Any = None,
    positive: Any = None,
    filters: Any = None,
    copies: str = "error",
    threads: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> Evaluation:
    """Compare a model's predictions with a label, in one pass.

    With two classes, `positive` is by default the second. The other options are those of `scan`.
    """
    require_type("model", model, Model)
    classes = model.vocabulary
    if positive is not None and len(classes) != 2:
        raise InputError(f"positive is for two classes, but the model has {len(classes)}.")
    chosen = 1 if positive is None else class_index(positive, classes, "positive")
    event = chosen if len(classes) == 2 else None
    _check_size(len(classes))
    data = Labelled.open(
        source, label, weights=weights, filters=filters, missing="drop", copies=copies
    )
    with closing(data.source):
        warn_of_empty_files(data.source)
        label_type = data.source.type_of(data.label)
        kind = classes.joint_type(label_type, data.label_title)
        recipe = Recipe(find_inputs(model.inputs, data.source), data.label, data.weights)
        engine = Engine(data.source, threads, client, progress)
        sizes = engine.sizes(max(recipe.reader.values_per_row, len(classes)), recipe.reader.columns)
        sizes = sizes._replace(split=max(sizes.split, 16 * len(classes)))
        work = partial(_tally, model, recipe, event)
        tally = engine.total("Evaluating", work, recipe.columns, sizes, 8 * len(classes) ** 2)

    rows, unlabelled, loss = tally.totals
    if not rows:
        raise InputError("There are no labelled rows to evaluate. Check the label and the filters.")
    labels, order = Vocabulary.of([*classes.slots, *tally.strangers], kind).sorted()
    lines = np.vstack([tally.confusion, *tally.strangers.values()])
    confusion = np.pad(lines, ((0, 0), (0, len(tally.strangers))))[np.ix_(order, order)]
    binary: tuple[Any, ...] = ()
    if tally.ranking:
        binary = model.classes[chosen], *tally.ranking.areas(), tally.ranking.thresholds()
    return Evaluation(
        int(rows),
        int(unlabelled),
        labels.to_numpy(),
        sorted(tally.strangers),
        confusion.astype(np.int64) if weights is None else confusion,
        float(loss / confusion.sum()),
        metrics.calibration_table(tally.calibration),
        *binary,
    )
