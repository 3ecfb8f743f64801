"""Leave-one-out posteriors in closed form."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.core.ledger import Ledger
from streamgda.core.metrics import picked
from streamgda.core.model import Model
from streamgda.core.scoring import Features, distances_between_means
from streamgda.core.stats import Stats
from streamgda.data.labels import encode_label
from streamgda.errors import InputError, require_type
from streamgda.jobs.engine import Engine
from streamgda.jobs.outputs import Scorer
from streamgda.jobs.plan import Labelled
from streamgda.jobs.score import scored
from streamgda.kernels import score
from streamgda.kernels.leave_out import leave_out
from streamgda.kernels.moments import Floats
from streamgda.kernels.tiles import SOUND
from streamgda.sources.source import Source, closed_on_failure

_TOLERANCE = 1e-5  # what rounding may cost a sum of distances, at the worst conditioning allowed
_OTHER_ROWS = (
    "These aren't the rows that the model was fitted on, so none can be left out of it. Give all "
    "of those rows, or use score() for others."
)


def _is_known_to_be_fitted(source: Source, ledger: Ledger) -> bool:
    """Whether the records show that, raising if they show the opposite."""
    records = source.records()
    if records is None:
        return False
    verdicts = [ledger.holds(record) for record in records]
    if False in verdicts:
        raise InputError(f"{records[verdicts.index(False)].file.path}: {_OTHER_ROWS}")
    return all(verdicts)


def _require_plain(model: Model) -> None:
    require_type("model", model, Model)
    stats = model.stats
    solved = model.solved
    weights, _, rows, squares = stats.moments.counts.T
    for fault, what in (
        (
            model.family.amounts.is_for_few_rows,
            "the remedies for few rows, which shrinkage=0 turns off",
        ),
        (
            not np.isin(model.pooling, (0, 1)).all() or np.any(model.shrinkage),
            "pooling or shrinkage",
        ),
        (model.settings.n_components, "n_components"),
        (model.categories, "categorical columns"),
        (stats.ledger.weightless or (weights != rows).any() or (squares != rows).any(), "weights"),
        (solved.filled.any() or solved.separating.any(), "a singular covariance"),
    ):
        if fault:
            raise InputError(
                "Leave-one-out has a closed form for plain LDA and QDA, not for a model with "
                f"{what}. Use tune() to cross-validate it."
            )


class _LeavingOut(Scorer):
    def __init__(
        self, model: Model, source: Source, keep: Sequence[str] | None, label: str
    ) -> None:
        super().__init__(model, source, keep)
        self.columns = list(dict.fromkeys([*self.columns, label]))
        self._label = label
        self._stats = model.stats
        self._counts = self._stats.counts
        unbiased = model.settings.unbiased
        self._divisors = self._counts - unbiased
        if model.family.is_shared:
            self._divisors = np.full_like(self._counts, self._divisors.sum())
        self._lock = threading.Lock()
        self._rows = np.zeros_like(self._counts)  # met so far, by class
        self._distances = np.zeros_like(self._counts)  # of those rows from their own class

    def _tally(self, truth: NDArray[np.int32], distances: Floats) -> None:
        rows = np.flatnonzero(truth >= 0)
        own = picked(distances, truth)[rows]
        classes = len(self._counts)
        with self._lock:
            self._rows += np.bincount(truth[rows], minlength=classes)
            self._distances += np.bincount(truth[rows], own, classes)
            if (self._rows > self._counts).any():
                raise InputError(_OTHER_ROWS)

    def require_all_fitted_rows(self) -> None:
        """The fitted rows' squared distances sum to the rank times the divisor. Others' don't."""
        solved = self.model.solved
        found = self._distances
        if self.model.family.is_shared:
            found = found.sum(keepdims=True)
        rank = solved.kept.sum()
        divisors = self._divisors[: len(found)]
        nearly_redundant = np.count_nonzero(~solved.kept) - np.count_nonzero(solved.constant)
        excess = found / divisors - rank
        is_right = (excess >= -_TOLERANCE * rank) & (excess <= _TOLERANCE * rank + nearly_redundant)
        if not (is_right.all() and np.array_equal(self._rows, self._counts)):
            raise InputError(_OTHER_ROWS)

    def _gaps(self, truth: NDArray[np.int32]) -> tuple[Floats, NDArray[np.intp]]:
        """For the classes of one batch alone, since a table of all pairs may be gigabytes."""
        if not self.model.family.is_shared:
            return np.empty((0, 0)), np.empty(0, np.intp)
        present = np.bincount(np.maximum(truth, 0), minlength=len(self._counts)) > 0
        gaps = distances_between_means(self.model.density_form, self.model.solved.means[present])
        return gaps, (np.cumsum(present) - 1)[truth]

    def _truth(self, features: Features) -> NDArray[np.int32]:
        """Each row's class, or -1 if the fit skipped it."""
        labels = encode_label(features.batch, self._label)
        truth = self.model.vocabulary.slots_of(labels, "The label")
        fitted = labels.codes >= 0
        if self._stats.ledger.incomplete:
            fitted &= features.block.grades()[0] == SOUND
        if (strange := fitted & (truth < 0)).any():
            problem = "has a class that the model lacks. Give the rows that it was fitted on."
            raise features.batch.fault(self._label, int(np.argmax(strange)), problem)
        return np.where(fitted, truth, np.int32(-1))

    def _refitted(self, x: Floats, own: int) -> Floats:
        """The long way, for the rare row that alone gives its class a mean or a direction."""
        model = self.model
        x = model.inputs.as_array(x)
        row = Stats.blank(self._stats.scatter, model.inputs).update(x, model.classes[[own]])
        rest = self._stats - row
        proba = np.zeros(len(model.classes))
        present = model.vocabulary.find(list(rest.vocabulary.sorted()[0].slots))
        settings = {"pooling": model.pooling, "shrinkage": 0, "unbiased": model.settings.unbiased}
        refit = Model.quietly(rest, priors=model.priors[present], **settings)
        proba[present] = refit.predict_proba(x)[0]
        return proba

    def decide(self, features: Features, output: int) -> tuple[NDArray[np.int64], Floats]:
        model = self.model
        truth = self._truth(features)
        form = model.density_form
        best = np.empty(len(truth), np.int64)
        scores = features.score(form, score.DISTANCES)
        self._tally(truth, scores)
        leave_out(
            form.record, scores.T, truth, self._counts, self._divisors, *self._gaps(truth),
            int(model.solved.kept.sum()), best, np.empty(score.scratch_size(0, form.classes)),
        )  # fmt: skip
        if (skipped := np.flatnonzero(truth < 0)).size:
            scores[skipped] = features.score(model.posterior_form, score.PROBA)[skipped]
            best[skipped] = scores[skipped].argmax(axis=1)
        for row in np.flatnonzero(best < 0).tolist():
            scores[row] = self._refitted(features.block.part(row, row + 1).to_numpy(), truth[row])
            best[row] = scores[row].argmax()
        if model.settings.costs:
            model.choose_cheapest(scores, best)
        return best, scores


def leave_one_out(
    model: Model,
    source: Any,
    label: Any,
    *,
    keep: Sequence[str] | None = None,
    filters: Any = None,
    copies: str = "error",
    threads: int | None = None,
    progress: bool = False,
) -> pa.RecordBatchReader:
    """Like `score_batches`, with each row scored by the model fitted on all the others.

    `source` must be the rows that a plain LDA or QDA was fitted on, or some of its files. Other
    files are refused at once, and other rows by the end of the stream. The priors stay those of the
    whole. Rows that the fit skipped get the model's own posteriors.
    """
    _require_plain(model)
    data = Labelled.open(source, label, filters=filters, missing="drop", copies=copies)
    with closed_on_failure(data.source):
        is_known = _is_known_to_be_fitted(data.source, model.stats.ledger)
        scorer = _LeavingOut(model, data.source, keep, data.label)
        engine = Engine(data.source, threads, progress=progress)

    def batches() -> Iterator[pa.RecordBatch]:
        yield from scored(engine, scorer)
        if not is_known:
            scorer.require_all_fitted_rows()

    return pa.RecordBatchReader.from_batches(scorer.schema, batches())
