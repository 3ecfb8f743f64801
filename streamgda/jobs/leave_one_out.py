"""Leave-one-out posteriors in closed form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.core import whitening
from streamgda.core.model import Model
from streamgda.core.scoring import Features, cheapest
from streamgda.core.stats import Stats
from streamgda.errors import InputError, require_type
from streamgda.formats.labels import encode
from streamgda.formats.source import Source
from streamgda.jobs.engine import Engine
from streamgda.jobs.outputs import Scorer
from streamgda.jobs.plan import Labelled
from streamgda.jobs.score import scored
from streamgda.kernels import score
from streamgda.kernels.leave_out import leave_out
from streamgda.kernels.moments import Floats
from streamgda.kernels.tiles import SOUND


def _require_plain(model: Model) -> None:
    require_type("model", model, Model)
    stats, solved = model.stats, model.solved
    weights, _, rows, squares = stats.moments.counts.T
    for fault, what in (
        (model.pooling not in (0, 1) or np.any(model.shrinkage), "pooling or shrinkage"),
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
        self._label, self._stats = label, model.stats
        self._counts, unbiased = self._stats.counts, model.settings.unbiased
        self._divisors, self._gaps = self._counts - unbiased, np.empty((0, 0))
        if model.family.is_shared:
            self._divisors = np.full_like(self._counts, self._divisors.sum())
            whitened = whitening.apply(
                model.solved.factors[0], model.solved.kept, model.solved.means
            )
            self._gaps = np.array([np.square(whitened - own).sum(axis=1) for own in whitened])

    def _truth(self, features: Features) -> NDArray[np.int32]:
        """Each row's class, or -1 if the fit skipped it."""
        labels = encode(features.batch.column(self._label))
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
        row = Stats.blank(self._stats.scatter, model.inputs).update(x, model.classes[[own]])
        rest, proba = self._stats - row, np.zeros(len(model.classes))
        present = model.vocabulary.find(list(rest.vocabulary.sorted()[0].slots))
        settings = {"pooling": model.pooling, "shrinkage": 0, "unbiased": model.settings.unbiased}
        refit = Model.quietly(rest, priors=model.priors[present], **settings)
        proba[present] = refit.predict_proba(x)[0]
        return proba

    def decide(self, features: Features, output: int) -> tuple[NDArray[np.int64], Floats]:
        model, truth = self.model, self._truth(features)
        form, best = model.density_form, np.empty(len(truth), np.int64)
        scores = features.score(form, score.DISTANCES)
        leave_out(
            form.record, scores.T, truth, self._counts, self._divisors, self._gaps,
            int(model.solved.kept.sum()), best, np.empty(score.scratch_size(0, form.classes)),
        )  # fmt: skip
        if (skipped := np.flatnonzero(truth < 0)).size:
            scores[skipped] = features.score(model.posterior_form, score.PROBA)[skipped]
            best[skipped] = scores[skipped].argmax(axis=1)
        for row in np.flatnonzero(best < 0).tolist():
            scores[row] = self._refitted(features.block.part(row, row + 1).to_numpy(), truth[row])
            best[row] = scores[row].argmax()
        if model.cost_form:
            cheapest(model.cost_form, scores, best)
        return best, scores


def leave_one_out(
    model: Model,
    source: Any,
    label: Any,
    *,
    keep: Sequence[str] | None = None,
    filters: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> pa.RecordBatchReader:
    """Like `score_batches`, with each row scored by the model fitted on all the others.

    `source` must be the rows that a plain LDA or QDA was fitted on. The priors stay those of the
    whole. Rows that the fit skipped get the model's own posteriors.
    """
    _require_plain(model)
    data = Labelled.open(source, label, filters=filters, missing="drop")
    scorer = _LeavingOut(model, data.source, keep, data.label)
    batches = scored(Engine(data.source, threads, progress=progress), scorer)
    return pa.RecordBatchReader.from_batches(scorer.schema, batches)
