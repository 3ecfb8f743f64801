"""What `evaluate` returns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamgda import text
from streamgda.data.labels import to_json, to_text
from streamgda.data.types import Label
from streamgda.errors import listing
from streamgda.kernels.arrays import Array, Floats, ratio
from streamgda.text import Json

_MOST_TABULATED = 12  # classes, beyond which only the worst confusions are listed


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics as scikit-learn defines them. Arrays follow `classes`, which includes `unseen`."""

    rows: int
    unlabelled_rows: int
    classes: Array
    unseen: list[Label]  # labels that the model lacks, whose rows all count as errors
    confusion: Array  # true × predicted
    log_loss: float
    top_k_accuracy: dict[int, float]  # up to 10: how often the truth is among the k likeliest
    calibration: pa.Table  # of the positive class, or with more than two of the predicted one
    positive: Label | None = None  # this and the rest are for two classes
    roc_auc: float | None = None
    average_precision: float | None = None
    thresholds: pa.Table | None = None

    @property
    def support(self) -> Array:
        return np.asarray(self.confusion.sum(axis=1))

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.support.sum())

    @property
    def baseline(self) -> float:
        """The accuracy of always predicting these rows' most common class."""
        return float(self.support.max() / self.support.sum())

    @property
    def baseline_log_loss(self) -> float:
        """The log loss of the best constant, which gives each class its share of these rows."""
        shares = self.support[self.support > 0] / self.support.sum()
        return float(shares @ np.log(1 / shares))

    @property
    def loses_to_a_constant(self) -> bool:
        """By log loss."""
        return self.log_loss > self.baseline_log_loss > 0

    @property
    def expected_calibration_error(self) -> float:
        """The mean gap between predicted and observed, over the bins of `calibration`."""
        bins = self.calibration.to_pydict()
        gaps = np.abs(np.subtract(bins["predicted"], bins["observed"]))
        return float(np.average(gaps, weights=bins["count"]))

    @property
    def precision(self) -> Floats:
        return ratio(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> Floats:
        return ratio(self.confusion.diagonal(), self.support)

    @property
    def balanced_accuracy(self) -> float:
        return float(self.recall[self.support > 0].mean())

    def describe(self) -> dict[str, Json]:
        """Everything, as JSON."""
        return {
            "rows": self.rows,
            "unlabelled_rows": self.unlabelled_rows,
            "accuracy": self.accuracy,
            "baseline": self.baseline,
            "balanced_accuracy": self.balanced_accuracy,
            "log_loss": self.log_loss,
            "baseline_log_loss": self.baseline_log_loss,
            "loses_to_a_constant": self.loses_to_a_constant,
            "top_k_accuracy": {str(k): share for k, share in self.top_k_accuracy.items()},
            "expected_calibration_error": self.expected_calibration_error,
            "classes": [to_json(label) for label in self.classes],
            "unseen": [to_json(label) for label in self.unseen],
            "support": self.support.tolist(),
            "precision": self.precision.tolist(),
            "recall": self.recall.tolist(),
            "confusion": self.confusion.tolist(),
            "calibration": self.calibration.to_pylist(),
            "positive": None if self.positive is None else to_json(self.positive),
            "roc_auc": self.roc_auc,
            "average_precision": self.average_precision,
            "thresholds": None if self.thresholds is None else self.thresholds.to_pylist(),
        }

    def __repr__(self) -> str:
        names = [to_text(label) for label in self.classes]
        support = map(text.count, self.support.tolist())
        by_class = zip(names, support, self.precision.tolist(), self.recall.tolist(), strict=True)
        subject = "predicted class" if self.positive is None else "positive class"
        sections = [
            "\n".join(headline(self)),
            text.table(["class", "support", "precision", "recall"], by_class),
            _confusion_text(self.confusion, names),
            f"Calibration of the {subject}\n{text.arrow_table(self.calibration, ['count'])}",
        ]
        if self.thresholds is not None:
            sections.append(text.arrow_table(self.thresholds, ["flagged"]))
        return "\n\n".join(sections)


def headline(result: Evaluation) -> list[str]:
    skipped = f" ({result.unlabelled_rows:,} unlabelled skipped)" if result.unlabelled_rows else ""
    lines = [
        f"Rows: {result.rows:,}{skipped}",
        f"Accuracy: {result.accuracy:.4f} (majority-class baseline {result.baseline:.4f})",
        f"Balanced accuracy: {result.balanced_accuracy:.4f}",
        f"Log loss: {result.log_loss:.4f} (class-share baseline {result.baseline_log_loss:.4f})",
        f"Expected calibration error: {result.expected_calibration_error:.4f}",
    ]
    top = result.top_k_accuracy
    if shown := [f"top-{k} {top[k]:.4f}" for k in (2, 3, 5) if k < len(top)]:
        lines.insert(2, f"Accuracy among the likeliest: {', '.join(shown)}")
    if result.loses_to_a_constant:
        lines.append(
            "By log loss the model loses to a constant, most likely by being too sure. Use "
            "calibrate() on other rows like these or, if it is uncalibrated, fit it with "
            "calibrate=True (--calibrate)."
        )
    if result.positive is not None and result.roc_auc is not None:
        lines.append(
            f"ROC AUC: {result.roc_auc:.4f}, average precision: {result.average_precision:.4f} "
            f"(positive class {to_text(result.positive)!r})"
        )
    if result.unseen:
        names = listing(map(to_text, result.unseen))
        lines.append(f"Labels that the model never saw, counted as errors: {names}")
    return lines


def _confusion_text(confusion: Array, names: list[str]) -> str:
    if len(names) <= _MOST_TABULATED:
        rows = zip(names, confusion.tolist(), strict=True)
        lines = ([name, *map(text.count, counts)] for name, counts in rows)
        return text.table(["true \\ predicted", *names], lines)
    wrong = confusion - np.diag(confusion.diagonal())
    true, predicted = np.unravel_index(np.argsort(-wrong, axis=None)[:10], wrong.shape)
    worst = zip(true, predicted, wrong[true, predicted].tolist(), strict=True)
    pairs = ((names[i], names[j], text.count(count)) for i, j, count in worst if count)
    return text.table(["most confused: true", "predicted", "count"], pairs)
