"""How well a model does on labelled rows."""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from streamgda.data.labels import in_order
from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnOrVector, CsvOptions, Filters, Label
from streamgda.data.vocabulary import Vocabulary
from streamgda.engine.engine import Engine
from streamgda.errors import InputError
from streamgda.jobs import metrics
from streamgda.jobs.evaluation import Evaluation
from streamgda.jobs.reading import (
    label_title,
    open_as_fitted,
    reader_for,
    request_for,
    warn_of_empty_files,
)
from streamgda.jobs.tally import Tally, Tallying, check_confusion_fits
from streamgda.kernels.arrays import Floats
from streamgda.model.decision import class_index
from streamgda.model.model import Model, solution_of
from streamgda.sources.opening import SourceLike
from streamgda.stats.totals import Totals

if TYPE_CHECKING:
    from distributed import Client


def _is_true_or_one(label: Label) -> bool:
    """As text too, which is how a folder's name holds it."""
    return label.lower() in ("true", "1") if isinstance(label, str) else bool(label == 1)


def _default_positive(classes: Vocabulary, counts: Floats) -> int:
    for label, number in classes.slots.items():
        if _is_true_or_one(label):
            return number
    return 0 if counts[0] < counts[1] else 1


def _positive_class(positive: Label | None, classes: Vocabulary, totals: Totals) -> int | None:
    if len(classes) == 2:
        if positive is None:
            return _default_positive(classes, totals.moments.weights(totals.order))
        return class_index(positive, classes, "positive")
    if positive is not None:
        raise InputError(f"positive is for two classes, but the model has {len(classes)}.")
    return None


def _evaluation(tally: Tally, classes: Vocabulary, label_type: pa.DataType) -> Evaluation:
    if not tally.rows:
        raise InputError("There are no labelled rows to evaluate. Check the label and the filters.")
    labels, order = Vocabulary.of([*classes.slots, *tally.strangers], label_type).sorted()
    lines = np.vstack([tally.confusion, *tally.strangers.values()])
    square = np.pad(lines, ((0, 0), (0, len(tally.strangers))))
    confusion = square[np.ix_(order, order)]
    within_ranks = tally.by_rank[: len(classes)].cumsum() / confusion.sum()
    return Evaluation(
        rows=tally.rows,
        unlabelled_rows=tally.unlabelled,
        classes=labels.to_numpy(),
        unseen=in_order(tally.strangers),
        confusion=confusion,
        log_loss=float(tally.loss / confusion.sum()),
        top_k_accuracy=dict(enumerate(within_ranks.tolist(), 1)),
        calibration=metrics.calibration_table(tally.calibration),
    )


def evaluate(
    model: Model,
    source: SourceLike,
    label: ColumnOrVector | None = None,
    *,
    weights: ColumnOrVector | None = None,
    positive: Label | None = None,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> Evaluation:
    """Compare a model's predictions with a label, in one pass.

    Args:
        model: What to measure.
        source: The rows, as for `scan`.
        label: A column's name or, for data in memory, a vector. By default the column that the
            model was fitted on. Unlabelled rows are skipped.
        weights: Frequencies, given like the label.
        positive: Of two classes, the one to detect. By default True or 1, or else the one that
            was rarer among the fitted rows.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    solution = solution_of(model)
    classifier = solution.classifier
    classes = classifier.decision.classes
    event = _positive_class(positive, classes, solution.totals)
    check_confusion_fits(len(classes))
    roles = GivenRoles(label, weights)
    ledger = solution.totals.ledger
    rows = open_as_fitted(source, roles, ledger, filters=filters, copies=copies, csv=csv)
    with closing(rows):
        warn_of_empty_files(rows)
        label_type = classes.joint_type(rows.label_type(), label_title(rows))
        reader = reader_for(classifier.feature_map, rows)
        engine = Engine(rows, threads, client, progress)
        width = max(reader.values_per_row, len(classes))
        sizes = engine.sizes(values_per_row=width, columns=len(reader.columns))
        # A split must be worth its own matrix of confusions.
        sizes = sizes._replace(split=max(sizes.split, 16 * len(classes)))
        tally = engine.reduce(Tallying(classifier, reader, event), request_for(reader, sizes))

    result = _evaluation(tally, classes, label_type)
    if weights is None:
        result = replace(result, confusion=result.confusion.astype(np.int64))
    if event is None:
        return result
    roc_auc, average_precision = tally.ranking.areas()
    return replace(
        result,
        positive=classifier.decision.labels[event],
        roc_auc=roc_auc,
        average_precision=average_precision,
        thresholds=tally.ranking.thresholds(),
    )
