"""Cross-validating a whole grid of models in two passes."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from streamgda import limits, text
from streamgda.core.metrics import ratio, row_losses
from streamgda.core.model import Model
from streamgda.core.moments import MODES, state_bytes
from streamgda.core.rows import Recipe, Rows
from streamgda.core.scoring import Features
from streamgda.core.settings import Settings, narrowed
from streamgda.core.stats import Stats
from streamgda.data.batch import Batch
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing, require_choice, require_count
from streamgda.jobs.engine import Engine
from streamgda.jobs.folds import Dealer, FoldStats, gather_folds, parts
from streamgda.jobs.plan import Labelled
from streamgda.kernels import score
from streamgda.kernels.moments import Floats
from streamgda.sources.source import StreamSource

DEFAULT_GRID = {"pooling": [1.0, 0.75, 0.5, 0.25, 0.0], "shrinkage": [0.0, 0.01, 0.1, 0.5, 1.0]}
METRICS = ("log_loss", "accuracy", "balanced_accuracy")
_CHANGED = (
    "The source gave other rows the second time, or in another order: it has changed, has no fixed "
    "order, or can be read only once. Write it to Parquet, or read it into a table."
)
_SCAN_OPTIONS = ("features", "exclude", "categorical", "weights", "filters", "missing", "copies")
Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, repr=False)
class Tuning:
    """Each candidate's mean and standard error over the folds, and the best, fitted on all rows."""

    table: pa.Table
    best: Model
    best_index: int  # its row of the table
    metric: str
    folds: int

    def describe(self) -> dict[str, Any]:
        """As JSON."""
        facts = {"metric": self.metric, "folds": self.folds, "best_index": self.best_index}
        return {**facts, "table": self.table.to_pylist(), "best": self.best.describe()}

    def __repr__(self) -> str:
        ranked = self.table.sort_by(
            [(self.metric, "ascending" if self.metric == "log_loss" else "descending")]
        )
        header = [
            "±" if name.endswith("_se") else name.replace("_", " ") for name in ranked.column_names
        ]
        return (
            f"{len(ranked)} candidates in {self.folds} folds, best first (± standard error)\n\n"
            f"{text.table(header, (list(row.values()) for row in ranked.to_pylist()))}\n\n"
            f"Best by {self.metric.replace('_', ' ')}: {self.best!r}"
        )


def _candidates(grid: Grid) -> list[dict[str, Any]]:
    candidates = []
    for options in grid if isinstance(grid, Sequence) else [grid]:
        if not isinstance(options, Mapping):
            raise InputError('A grid maps options to their values, as in {"pooling": [0, 1]}.')
        for name in options:
            require_choice("Each key of the grid", name, [field.name for field in fields(Settings)])
        lists = [
            v if isinstance(v, list | tuple | range | np.ndarray) else [v] for v in options.values()
        ]
        candidates += [dict(zip(options, values, strict=True)) for values in product(*lists)]
    if not candidates:
        raise InputError("The grid has no candidates. Give each option at least one value.")
    return candidates


def _settings_columns(candidates: list[dict[str, Any]]) -> dict[str, pa.Array]:
    columns = {}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        values = [candidate.get(name) for candidate in candidates]
        try:
            columns[name] = pa.array(values)
        except (pa.ArrowException, TypeError):  # such as numbers beside "auto"
            columns[name] = pa.array([None if v is None else str(v) for v in values])
    return columns


def _score_folds(
    models: Mapping[int, Sequence[Model]],
    classes: Vocabulary,
    recipe: Recipe,
    dealer: Dealer,
    batches: Iterable[Batch],
) -> Floats:
    """(folds, candidates, K + 2): the weight that is right in each class, all weight, the loss."""
    sums = np.zeros((dealer.count, len(next(iter(models.values()))), len(classes) + 2))
    for batch in batches:
        rows = Rows(batch, recipe)
        counted = rows.labels.codes >= 0
        truths = classes.slots_of(rows.labels, "The label")
        if (counted & (truths < 0)).any():
            raise InputError(_CHANGED)
        folds = np.where(counted, dealer.folds(batch), dealer.count)
        for fold, part in parts(batch, folds):
            if fold not in models:
                continue
            first = models[fold][0]
            chosen = folds == fold
            features = Features(part, recipe.reader, first.categories)
            weights = np.ones(part.rows) if rows.weights is None else rows.weights[chosen]
            truth = truths[chosen]
            own = first.vocabulary.find(list(classes.slots)).astype(np.int32)[truth]
            for model, line in zip(models[fold], sums[fold], strict=True):
                best, log_proba = model.decide(features, score.LOG_PROBA)
                line[:-2] += np.bincount(truth, weights * (best == own), len(classes))
                line[-2:] += weights.sum(), np.sum(row_losses(log_proba, own) * weights)
    return sums


@dataclass(frozen=True)
class _Rechecked:
    """A stream's scores, with the statistics of the folds that its rows fell into this time."""

    sums: Floats
    folds: FoldStats

    def __add__(self, other: "_Rechecked") -> "_Rechecked":
        return _Rechecked(self.sums + other.sums, self.folds + other.folds)


def _score_and_recheck(
    score_folds: Callable[[Iterable[Batch]], Floats],
    recipe: Recipe,
    dealer: Dealer,
    batches: Iterable[Batch],
) -> _Rechecked:
    held = list(batches)  # A stream's split is in memory already.
    folds = gather_folds("diagonal", recipe, dealer, held).by_fold()
    return _Rechecked(score_folds(held), folds)


def _are_of_the_same_rows(first: Stats, second: Stats | None) -> bool:
    if second is None or not np.array_equal(first.classes, second.classes):
        return False
    allowed = 1e-12 * np.sqrt(first.variances()) + 4 * np.spacing(np.abs(first.means))
    if (np.abs(first.means - second.means) > allowed).any():
        return False
    tables = zip(first.categories, second.categories, strict=True)
    counts = [(a.take(first.order).counts, b.take(second.order).counts) for a, b in tables]
    return all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0)
        for a, b in [(first.counts, second.counts), *counts]
    )


def _summarise(sums: Floats, supports: Floats) -> dict[str, Floats]:
    """Means and standard errors over the folds, from their (folds, K) class weights."""
    right = sums[..., :-2]
    totals = supports.sum(axis=1, keepdims=True)
    if not np.allclose(sums[..., -2], totals, rtol=1e-9, atol=0):
        raise InputError(_CHANGED)
    recalls = ratio(right, np.broadcast_to(supports[:, None], right.shape)).sum(axis=2)
    by_fold = sums[..., -1] / totals, right.sum(axis=2) / totals
    balanced = recalls / np.count_nonzero(supports, axis=1, keepdims=True)
    columns = {}
    for name, values in zip(METRICS, (*by_fold, balanced), strict=True):
        columns[name] = values.mean(axis=0)
        columns[f"{name}_se"] = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return columns


def tune(
    source: Any,
    label: Any,
    *,
    folds: int = 5,
    groups: Any = None,
    seed: int = 0,
    grid: Grid | None = None,
    metric: str = "log_loss",
    threads: int | None = None,
    client: Any = None,
    progress: bool = False,
    **options: Any,
) -> Tuning:
    """K-fold cross-validation: one pass gathers each fold's statistics, and one scores them.

    Args:
        groups: A column, given like the label, whose equal values share a fold.
        grid: Lists of values for `Model`'s options, or several such grids. By default pooling by
            shrinkage, with LDA, QDA and naive Bayes at the corners.
        metric: "log_loss", "accuracy" or "balanced_accuracy", to choose the best by.
        options: features, exclude, categorical, weights, filters, missing and copies, as for
            `scan`.
    """
    require_choice("metric", metric, METRICS)
    require_count("folds", folds, least=2)
    if settings := [field.name for field in fields(Settings) if field.name in options]:
        raise InputError(f"{settings[0]} belongs in the grid: grid={{{settings[0]!r}: [...]}}.")
    if unknown := [name for name in options if name not in _SCAN_OPTIONS]:
        raise InputError(
            f"tune has no option {unknown[0]!r}. Of those of scan, it takes "
            f"{listing(_SCAN_OPTIONS)}."
        )
    candidates = _candidates(DEFAULT_GRID if grid is None else grid)
    needs = [Settings(**candidate).scatters for candidate in candidates]
    scatter = next(name for name in needs[0] if all(name in enough for enough in needs))
    data = Labelled.open(source, label, groups=groups, **options)
    if not data.source.is_repeatable:
        raise InputError(
            "tune reads its source twice, and this one can be read only once. Write it to Parquet, "
            "or read it into a table."
        )
    engine = Engine(data.source, threads, client, progress)
    (inputs, ledger) = data.choose()
    recipe = data.recipe(inputs)
    sizes, size = data.sizes(engine, recipe, scatter)
    what = f"{len(candidates) * folds:,} models"
    shape = len(inputs.features), data.count_classes(len(inputs.names))
    models_size = folds * sum(state_bytes(MODES[enough[0]], *shape) for enough in needs)
    limits.check_memory(
        models_size // 2, what, "Use a smaller grid, fewer folds or fewer features."
    )
    columns = list(dict.fromkeys([*recipe.columns, *filter(None, [data.groups])]))

    work = partial(gather_folds, scatter, recipe, Dealer(folds, seed, data.groups))
    dealer, gathered = engine.total("Gathering", work, columns, sizes, size * folds).finish()
    held = {fold: stats for fold, stats in gathered.items() if stats.vocabulary}
    if len(held) < 2:
        raise InputError("Too few rows or groups to fill two folds. Check the label and filters.")
    if len(held) < folds:
        warnings.warn(f"Only {len(held)} of the {folds} folds have any rows.", stacklevel=2)
    total = sum(gathered.values(), Stats(scatter))
    total.ledger = data.recorded(ledger + total.ledger, data.source.records())
    classes = total.vocabulary.sorted()[0]

    models = {}
    supports = np.zeros((len(held), len(classes)))
    for (fold, own), support in zip(held.items(), supports, strict=True):
        others = sum((stats for stats in held.values() if stats is not own), Stats(scatter))
        try:
            fitting = (narrowed(options, classes, others.vocabulary) for options in candidates)
            models[fold] = [Model.quietly(others, **options) for options in fitting]
        except InputError as error:
            raise InputError(f"A candidate can't be fitted without fold {fold}. {error}") from error
        support[classes.find(list(own.vocabulary.sorted()[0].slots))] = own.counts
    scoring = partial(_score_folds, models, classes, recipe, dealer)
    sizes = engine.sizes(max(recipe.reader.values_per_row, len(classes)), recipe.reader.columns)
    if isinstance(data.source, StreamSource):  # Its order may change, and with it each row's fold.
        rechecking = partial(_score_and_recheck, scoring, recipe, dealer)
        second = engine.total("Scoring", rechecking, columns, sizes)
        sums = second.sums
        again = second.folds
        if not all(_are_of_the_same_rows(own, again.stats.get(f)) for f, own in held.items()):
            raise InputError(_CHANGED)
    else:
        sums = engine.total("Scoring", scoring, columns, sizes)
    results = _summarise(sums[list(held)], supports)

    best = int(np.argmin(results[metric]) if metric == "log_loss" else np.argmax(results[metric]))
    table = pa.table({**_settings_columns(candidates), **results})
    return Tuning(table, Model(total, **candidates[best]), best, metric, len(held))
