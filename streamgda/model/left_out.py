"""Posteriors of fitted rows as if each had been left out, in closed form."""

import threading

import numpy as np

from streamgda.data.labels import encode_label
from streamgda.errors import InputError
from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.copy_rows import copy_rows
from streamgda.kernels.grade_rows import SOUND, grade_rows
from streamgda.kernels.leave_out import Fitted, Gaps, leave_out
from streamgda.kernels.score import DISTANCES, PROBA, score
from streamgda.model import in_memory
from streamgda.model.classifier import Features
from streamgda.model.settings import Settings
from streamgda.model.solve import Solution, solve
from streamgda.stats.difference import difference
from streamgda.stats.totals import Totals
from streamgda.stats.update import updated

OTHER_ROWS = (
    "These aren't the rows that the model was fitted on, so none can be left out of it. Give all "
    "of those rows, or use score() for others."
)
_TOLERANCE = 1e-5  # what rounding may cost a sum of distances, at the worst conditioning allowed


def _require_plain(solution: Solution) -> None:
    amounts = solution.family.amounts
    totals = solution.totals
    found = solution.singularities
    decision = solution.classifier.decision
    is_between = not np.isin(amounts.pooling, (0, 1)).all() or amounts.shrinkage.any()
    obstacles = {
        'kind="fda"': totals.feature_map.basis,
        "a calibration, which Model(model.stats, ...) lacks": decision.calibration,
        "the remedies for few rows, which shrinkage=0 turns off": amounts.is_for_few_rows,
        "pooling or shrinkage": is_between or amounts.ridge,
        "n_components": solution.classifier.gaussians.n_components,
        "categorical columns": totals.categories,
        'incomplete rows, which missing="drop" skips': solution.completed.filling,
        "weights": totals.ledger.weightless or not totals.moments.is_unweighted(),
        "a singular covariance": found.filled.any() or found.separating.any(),
    }
    for obstacle, is_there in obstacles.items():
        if is_there:
            raise InputError(
                "Leave-one-out has a closed form for plain LDA and QDA, not for a model with "
                f"{obstacle}. Use tune() to cross-validate it."
            )


class LeavingOut:
    """Decides like a classifier, and keeps a tally that shows whether the rows were the fitted."""

    def __init__(self, solution: Solution) -> None:
        _require_plain(solution)
        self._solution = solution
        self._classifier = solution.classifier
        self._gaussians = solution.classifier.gaussians
        counts = solution.family.estimates.counts
        divisors = solution.family.estimates.divisors
        if self._gaussians.is_shared:
            divisors = np.full_like(counts, divisors.sum())
        self._fitted = Fitted(counts, divisors, self._gaussians.covariance.rank)
        self._from_centre = self._classifier.form_for(DISTANCES).of_centred_rows()
        self._lock = threading.Lock()
        self._rows_met = np.zeros_like(counts)
        self._own_distances = np.zeros_like(counts)  # summed over those rows

    def _truth(self, features: Features) -> Codes:
        """Each row's class, or -1 if the fit skipped it."""
        labels = encode_label(features.batch)
        truth = self._classifier.decision.classes.slots_of(labels, "The label")
        was_fitted = labels.codes >= 0
        if self._solution.totals.ledger.incomplete:
            grades, _ = grade_rows(features.block)
            was_fitted &= grades == SOUND
        if (strangers := np.flatnonzero(was_fitted & (truth < 0))).size:
            problem = "has a class that the model lacks. Give the rows that it was fitted on."
            raise features.batch.fault(features.batch.labelled().title, strangers[0], problem)
        return np.where(was_fitted, truth, np.int32(-1))

    def _tally(self, truth: Codes, distances: Floats) -> None:
        rows = np.flatnonzero(truth >= 0)
        classes = truth[rows]
        with self._lock:
            self._rows_met += np.bincount(classes, minlength=len(self._rows_met))
            self._own_distances += np.bincount(
                classes, distances[rows, classes], len(self._rows_met)
            )
            if (self._rows_met > self._fitted.counts).any():
                raise InputError(OTHER_ROWS)

    def require_all_fitted_rows(self) -> None:
        """The fitted rows' squared distances sum to the rank times the divisor. Others' don't."""
        counts, divisors, rank = self._fitted
        sums = self._own_distances
        if self._gaussians.is_shared:
            sums = sums.sum(keepdims=True)
        excess = sums / divisors[: len(sums)] - rank
        allowed = _TOLERANCE * rank
        nearly_redundant = self._solution.singularities.redundant  # Each may add a little.
        is_right = (-allowed <= excess) & (excess <= allowed + nearly_redundant)
        if not (is_right.all() and np.array_equal(self._rows_met, counts)):
            raise InputError(OTHER_ROWS)

    def _gaps(self, truth: Codes) -> Gaps:
        """For the classes of one batch alone, since a table of all pairs may be gigabytes."""
        if not self._gaussians.is_shared:
            return Gaps(np.empty((0, 0)), np.empty(0, np.int64))
        offsets = self._gaussians.offsets
        is_present = np.bincount(np.maximum(truth, 0), minlength=len(offsets)) > 0
        table = np.empty((np.count_nonzero(is_present), len(offsets)))
        score(self._from_centre, Block.of_matrix(offsets[is_present]), DISTANCES, table)
        return Gaps(table, (np.cumsum(is_present) - 1)[truth])

    def _refitted(self, row: Block, own: int) -> Floats:
        """The long way, for the rare row that alone gives its class a mean or a direction."""
        totals = self._solution.totals
        decision = self._classifier.decision
        x = totals.feature_map.as_array(copy_rows(row))
        alone = updated(Totals.empty(totals.scatter, totals.feature_map), x, decision.labels[[own]])
        rest = difference(totals, alone)
        present = decision.classes.find(list(rest.classes.sorted()[0].slots))
        settings = Settings(
            priors=decision.priors[present],
            pooling=self._solution.family.amounts.pooling[0],
            shrinkage=0,
            unbiased=self._solution.family.settings.unbiased,
        )
        proba = np.zeros(len(decision.priors))
        refitted = solve(rest, settings).classifier
        proba[present] = in_memory.scores(refitted, x, PROBA, out=None)[0]
        return proba

    def decide(self, features: Features, output: int) -> tuple[Indices, Floats]:
        """Each row's predicted class, by number, and its probabilities."""
        classifier = self._classifier
        truth = self._truth(features)
        scores = classifier.scores(features, DISTANCES)
        self._tally(truth, scores)
        form = classifier.form_for(DISTANCES)
        best = leave_out(form, scores, truth, self._fitted, self._gaps(truth))
        if (skipped := np.flatnonzero(truth < 0)).size:
            scores[skipped] = classifier.scores(features, PROBA)[skipped]
            best[skipped] = scores[skipped].argmax(axis=1)
        for row in np.flatnonzero(best < 0).tolist():
            scores[row] = self._refitted(features.block.row(row), truth[row])
            best[row] = scores[row].argmax()
        if classifier.decision.costs:
            best = classifier.decision.costs.cheapest(scores)
        return best, scores
