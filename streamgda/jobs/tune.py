"""Cross-validating a whole grid of models in two passes."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from streamgda import limits, text
from streamgda.calibration.calibration import Calibration
from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnNames, ColumnOrVector, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.engine.reduction import Both
from streamgda.errors import (
    InputError,
    explaining_keywords,
    require_choice,
    require_count,
    require_flag,
)
from streamgda.features.choice import ColumnChoice
from streamgda.jobs.count_classes import count_classes
from streamgda.jobs.cross_fitting import Folds
from streamgda.jobs.folds import FoldAssignment, GatherFolds
from streamgda.jobs.grid import (
    DEFAULT_GRID,
    Grid,
    as_columns,
    candidates_in,
    grid_for_vectors,
    is_of_vectors,
)
from streamgda.jobs.held_out import (
    METRICS,
    FoldScores,
    ScoreFolds,
    are_of_the_same_rows,
    source_changed,
    summarise,
)
from streamgda.jobs.plan import Plan
from streamgda.jobs.reading import request_for
from streamgda.model.classifier import Classifier
from streamgda.model.model import Model, model_of
from streamgda.model.settings import SETTING_NAMES, Settings
from streamgda.sources.opening import SourceLike
from streamgda.stats.gather import Gather
from streamgda.stats.totals import Totals
from streamgda.text import Json

if TYPE_CHECKING:
    from distributed import Client

_GRID_HINTS = {
    name: f"{name} belongs in the grid: grid={{{name!r}: [...]}}." for name in SETTING_NAMES
}


@dataclass(frozen=True, repr=False)
class Tuning:
    """Each candidate's mean and standard error over the folds, and the best, fitted on all rows."""

    table: pa.Table
    best: Model
    best_index: int  # its row of the table
    metric: str
    folds: int

    def describe(self) -> dict[str, Json]:
        """As JSON."""
        return {
            "metric": self.metric,
            "folds": self.folds,
            "best_index": self.best_index,
            "table": self.table.to_pylist(),
            "best": self.best.describe(),
        }

    def __repr__(self) -> str:
        direction = "ascending" if self.metric == "log_loss" else "descending"
        ranked = self.table.sort_by([(self.metric, direction)])
        names = ranked.column_names
        header = ["±" if name.endswith("_se") else name.replace("_", " ") for name in names]
        return (
            f"{len(ranked)} candidates in {self.folds} folds, best first (± standard error)\n\n"
            f"{text.table(header, (list(row.values()) for row in ranked.to_pylist()))}\n\n"
            f"Best by {self.metric.replace('_', ' ')}: {self.best!r}"
        )


def _least_scatter(candidates: Sequence[Settings]) -> str:
    """That serves them all."""
    options = candidates[0].scatters
    return next(name for name in options if all(name in each.scatters for each in candidates))


def _check_models_fit(gather: Gather, candidates: Sequence[Settings], folds: int) -> None:
    shapes = (replace(gather.shape, scatter=settings.scatters[0]) for settings in candidates)
    size = folds * sum(shape.bytes for shape in shapes) // 2  # One float an entry, not two.
    remedy = "Use a smaller grid, fewer folds or fewer features."
    limits.check_memory(size, f"{len(candidates) * folds:,} models", remedy)


def _calibrated(folds: Folds, fitted: Mapping[int, list[Classifier]], number: int) -> Calibration:
    """Calibrate one candidate in every fold, in place."""
    calibration = folds.calibration({fold: own[number] for fold, own in fitted.items()})
    for own in fitted.values():
        own[number] = own[number].calibrated(calibration)
    return calibration


def _score_folds(
    engine: Engine, scoring: ScoreFolds, first_pass: GatherFolds, folds: Mapping[int, Totals]
) -> FoldScores:
    reader = scoring.gather.reader
    width = max(reader.values_per_row, len(scoring.classes))
    request = request_for(reader, engine.sizes(values_per_row=width, columns=len(reader.columns)))
    if engine.source.can.keep_order:
        return engine.reduce(scoring, request)

    # Each row's fold may have changed with the order, so the folds are gathered again, cheaply.
    regathering = replace(first_pass.diagonal(), assignment=scoring.assignment)
    scores, gathered = engine.reduce(Both(scoring, regathering), request)
    again = gathered.by_fold(scoring.assignment).totals
    if not all(are_of_the_same_rows(totals, again.get(fold)) for fold, totals in folds.items()):
        raise source_changed()
    return scores


@explaining_keywords(_GRID_HINTS)
def tune(
    source: SourceLike,
    label: ColumnOrVector | None = None,
    *,
    folds: int = 5,
    groups: ColumnOrVector | None = None,
    seed: int = 0,
    grid: Grid | None = None,
    metric: str = "log_loss",
    calibrate: bool = True,
    features: ColumnNames | None = None,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    normalize: bool = False,
    weights: ColumnOrVector | None = None,
    filters: Filters | None = None,
    missing: str = "use",
    copies: str = "error",
    csv: CsvOptions | None = None,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> Tuning:
    """K-fold cross-validation: one pass gathers each fold's statistics, and one scores them.

    Args:
        source: The rows, as for `scan`. They are read twice.
        label: A column's name or, for data in memory, a vector; batches bring their own.
            Unlabelled rows are skipped.
        folds: How many, at least 2.
        groups: A column, given like the label, whose equal values share a fold.
        seed: Another gives other folds.
        grid: Lists of values for `Model`'s options, or several such grids. By default pooling by
            shrinkage, with LDA, QDA and naive Bayes at the corners; for wide vectors, fewer.
        metric: "log_loss", "accuracy" or "balanced_accuracy", to choose the best by.
        calibrate: Calibrate each candidate on the folds that it lacks, before it is measured.
        features: By default the numeric columns.
        exclude: Columns to leave out.
        categorical: Columns of levels, not of numbers. "auto" stands for the text columns.
        normalize: Scale each row's numbers to unit length, here and in scoring.
        weights: Frequencies, given like the label.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        missing: "use" fits incomplete rows too, "error" refuses them, and "drop" skips them.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    require_choice("metric", metric, METRICS)
    require_count("folds", folds, least=2)
    require_flag("calibrate", calibrate)
    given = candidates_in(DEFAULT_GRID if grid is None else grid)
    candidates = [Settings(**options) for options in given]
    if any(candidate.is_flexible for candidate in candidates):
        raise InputError('kind="fda" tunes itself, so it can\'t be in a grid. Use fit for it.')
    choice = ColumnChoice.of(
        features=features, exclude=exclude, categorical=categorical, normalize=normalize
    )
    roles = GivenRoles(label, weights, groups)
    plan = Plan.open(
        source, roles, choice, filters=filters, missing=missing, copies=copies, csv=csv
    )
    with closing(plan.source):
        if not plan.source.can.repeat:
            raise InputError(
                "tune reads its source twice, and this one can be read only once. Write it to "
                "Parquet, or read it into a table."
            )
        engine = Engine(plan.source, threads, client, progress).numbered()
        feature_map, ledger = plan.choose()
        if grid is None and is_of_vectors(feature_map):
            given = grid_for_vectors(len(feature_map.numbers), count_classes(engine), folds)
            candidates = [Settings(**options) for options in given]
        gather = plan.gather(feature_map, _least_scatter(candidates))
        _check_models_fit(gather, candidates, folds)

        first_pass = GatherFolds(gather, FoldAssignment(folds, seed), has_groups=groups is not None)
        gathered = Folds.gathered(plan, engine, first_pass, ledger, calibrate=calibrate)
        filled = gathered.totals
        classes, _ = gathered.whole.classes.sorted()

        fitted = {fold: gathered.fitted_without(fold, candidates) for fold in filled}
        numbers = range(len(candidates))
        calibrations = [_calibrated(gathered, fitted, i) if calibrate else None for i in numbers]
        scoring = ScoreFolds(fitted, classes, gather, gathered.assignment)
        results = summarise(_score_folds(engine, scoring, first_pass, filled), filled, classes)
        losses = results[metric] if metric == "log_loss" else -results[metric]
        best = int(np.argmin(losses))
        solution = gathered.solved(candidates[best], calibrations[best])

    return Tuning(
        table=pa.table({**as_columns(given), **results}),
        best=model_of(solution),
        best_index=best,
        metric=metric,
        folds=len(filled),
    )
