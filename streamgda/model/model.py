"""`Model`, the public face of a solution."""

import warnings
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa

from streamgda.data.types import Label, Matrix
from streamgda.errors import require_count, require_type
from streamgda.kernels import score
from streamgda.kernels.arrays import Array, Floats
from streamgda.model import in_memory, linear, notes, sampling, stored, summary
from streamgda.model.classifier import Classifier
from streamgda.model.decision import class_index
from streamgda.model.settings import CostsLike, PriorsLike, Settings
from streamgda.model.solve import Solution, solve
from streamgda.stats.stats import Stats, stats_of, totals_of
from streamgda.storage.paths import PathLike
from streamgda.text import Json


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


class Model:
    """Classes as Gaussians with covariances Σ_k, where C_k is a class's own and C the pooled one:

        B_k = (1 − pooling)·C_k + pooling·C
        Σ_k = (1 − shrinkage)·B_k + shrinkage·diag(B_k)

    A model never changes, and may be shared by threads. It integrates missing values out.

    Args:
        stats: The statistics to solve. Later changes to them don't reach the model.
        kind: "lda" (pooling 1, shrinkage 0), "qda" (0, 0) or "nb" (0, 1). Or "fda", for the
            statistics of such a model.
        priors: "uniform", a mapping, or a sequence in class order. By default, the class shares.
        pooling: From 0 to 1, in place of the kind's.
        shrinkage: From 0 to 1, or "auto". By default it fades in where the rows are few for the
            features, and QDA pools its small classes. 0 gives the plain estimate.
        shrink_to: "diagonal", or "identity" for the mean variance times I.
        unbiased: Divide by n − K and n_k − 1, not by n and n_k.
        n_components: Classify in this many of Fisher's coordinates.
        costs: costs[true][predicted], whose expectation `predict` then minimises.
    """

    _solution: Solution
    _classifier: Classifier

    def __init__(
        self,
        stats: Stats,
        kind: str = "lda",
        *,
        priors: PriorsLike | None = None,
        pooling: float | None = None,
        shrinkage: float | str | None = None,
        shrink_to: str = "diagonal",
        unbiased: bool = False,
        n_components: int | None = None,
        costs: CostsLike | None = None,
    ) -> None:
        settings = Settings(
            kind=kind,
            priors=priors,
            pooling=pooling,
            shrinkage=shrinkage,
            shrink_to=shrink_to,
            unbiased=unbiased,
            n_components=n_components,
            costs=costs,
        )
        self._hold(solve(totals_of(stats), settings))

    def _hold(self, solution: Solution) -> None:
        object.__setattr__(self, "_solution", solution)
        object.__setattr__(self, "_classifier", solution.classifier)
        for warning in notes.warnings_of(solution):
            warnings.warn(warning, stacklevel=3)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Model can't change. Make another: Model(model.stats, {name}=...).")

    def __repr__(self) -> str:
        return (
            f"<Model: {summary.title(self._solution)}, {len(self.classes)} classes, "
            f"{len(self._classifier.feature_map.names)} features, "
            f"{self._solution.family.estimates.counts.sum():,.10g} rows>"
        )

    # Parameters.

    @property
    def stats(self) -> Stats:
        """A copy of the statistics, which can go on fitting."""
        return stats_of(self._solution.totals.copy())

    @property
    def kind(self) -> str:
        """The corner of the family that the settings started from."""
        return self._solution.family.settings.kind

    @property
    def pooling(self) -> float | Floats:
        """The amount used; (K,) where each class has its own."""
        return summary.one_or_each(self._solution.family.amounts.pooling)

    @property
    def shrinkage(self) -> float | Floats:
        """The amount used; (K,) where each class has its own."""
        return summary.one_or_each(self._solution.family.amounts.shrinkage)

    @property
    def classes(self) -> Array:
        """(K,) labels, sorted."""
        return _read_only(self._classifier.decision.labels)

    @property
    def features(self) -> Array:
        """(d,) names of the numbers, then of indicators as `column=level`; or of a basis."""
        return np.array(self._classifier.features, object)

    @property
    def priors(self) -> Floats:
        """(K,), summing to 1."""
        return _read_only(self._classifier.decision.priors)

    @property
    def costs(self) -> Floats | None:
        """(K, K) true class by predicted, if any were given."""
        costs = self._classifier.decision.costs
        return None if costs is None else _read_only(costs.to_matrix())

    @property
    def calibrated(self) -> bool:
        """Whether a calibration stands between the Gaussians and every probability and decision."""
        return self._classifier.decision.calibration is not None

    @property
    def means(self) -> Floats:
        """(K, d)."""
        return self._classifier.gaussians.means

    @property
    def covariances(self) -> Floats:
        """(K, d, d), after pooling, shrinkage and the rules for singular covariances."""
        return _read_only(self._solution.covariances)

    @property
    def coef(self) -> Floats:
        """(K, d) Σ⁻¹·μ_k. Uncalibrated, the posteriors are softmax(X @ coef.T + intercept)."""
        self._classifier.gaussians.require_shared("coef")
        return _read_only(self._classifier.linear_scores.coef)

    @property
    def intercept(self) -> Floats:
        """(K,)."""
        self._classifier.gaussians.require_shared("intercept")
        return _read_only(self._classifier.linear_scores.intercept)

    @property
    def scalings(self) -> Floats:
        """(d, r) loadings of Fisher's coordinates."""
        return self._classifier.scalings

    def boundary(self, a: Label, b: Label) -> tuple[Floats, float]:
        """(w, bias), with P(a | x, a or b) = sigmoid(w·x + bias) before any calibration.

        Args:
            a: The class on the positive side.
            b: The class on the negative side.
        """
        gaussians = self._classifier.gaussians
        decision = self._classifier.decision
        first, second = (class_index(label, decision.classes, "boundary") for label in (a, b))
        gaussians.require_shared("boundary")
        self._classifier.feature_map.refuse_basis("A straight boundary", 'Fit kind="lda" for it')
        return linear.boundary(gaussians, decision, first, second)

    def describe(self) -> dict[str, Json]:
        """The facts of `summary`, as JSON."""
        return summary.describe(self._solution)

    def summary(self) -> str:
        """Rows used and skipped, features used and left out, and what the default rules did."""
        return summary.render(self._solution)

    # Scoring.

    def predict(self, X: Matrix, *, out: Array | None = None) -> Array:
        """(n,) the most probable class, or with `costs` the one of least expected cost.

        Args:
            X: An array, whose columns are matched by position, or a frame or Arrow table, whose
                columns are matched by name. Or one row as a dictionary or a Series; or a list of
                dictionaries.
            out: An array to fill and return.
        """
        return in_memory.predictions(self._classifier, X, out)

    def predict_proba(self, X: Matrix, *, out: Array | None = None) -> Floats:
        """(n, K) posterior probabilities.

        Args:
            X: As for `predict`.
            out: An array to fill and return.
        """
        return in_memory.scores(self._classifier, X, score.PROBA, out)

    def predict_log_proba(self, X: Matrix, *, out: Array | None = None) -> Floats:
        """(n, K) their logarithms, never clipped.

        Args:
            X: As for `predict`.
            out: An array to fill and return.
        """
        return in_memory.scores(self._classifier, X, score.LOG_PROBA, out)

    def log_density(self, X: Matrix, *, out: Array | None = None) -> Floats:
        """(n,) log p(x) under the mixture of the classes.

        Args:
            X: As for `predict`.
            out: An array to fill and return.
        """
        return in_memory.scores(self._classifier, X, score.LOG_DENSITY, out)

    def mahalanobis(self, X: Matrix, *, out: Array | None = None) -> Floats:
        """(n, K) squared distances from the class means, over the observed features.

        Args:
            X: As for `predict`.
            out: An array to fill and return.
        """
        return in_memory.scores(self._classifier, X, score.DISTANCES, out)

    def relative_distance(self, X: Matrix, *, out: Array | None = None) -> Floats:
        """(n,) the least squared distance from a class, less that from one Gaussian of all rows.

        It is high for a row of a class that the model lacks.

        Args:
            X: As for `predict`.
            out: An array to fill and return.
        """
        return in_memory.relative(self._classifier, self._solution.background, X, out)

    def transform(self, X: Matrix, *, out: Array | None = None) -> Floats:
        """(n, r) Fisher's coordinates; NaN for an incomplete row.

        Args:
            X: As for `predict`.
            out: An array to fill and return.
        """
        return in_memory.scores(self._classifier, X, score.COORDINATES, out)

    def sample(
        self, n: int, seed: int | np.random.Generator | None = None
    ) -> tuple[Floats | pa.Table, Array]:
        """X and y of random rows. X is an Arrow table if some columns are categorical.

        Args:
            n: How many.
            seed: Anything that `numpy.random.default_rng` takes.
        """
        require_count("n", n, least=0)
        self._classifier.feature_map.refuse_basis("Drawing rows", 'Fit kind="lda" or "qda" for it')
        return sampling.sample(self._classifier, n, np.random.default_rng(seed))

    # Files.

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a .gda file with the statistics and the settings, whole or not at all.

        Args:
            path: A local path or a URI.
            overwrite: Replace a file that isn't a .gda file.
        """
        stored.write(path, self._solution, overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a .gda file. Bare statistics give LDA, or naive Bayes if they are diagonal.

        Args:
            path: A local path or a URI.
        """
        model = object.__new__(cls)
        model._hold(stored.read(path))
        return model


def model_of(solution: Solution) -> Model:
    model = object.__new__(Model)
    model._hold(solution)
    return model


def solution_of(model: Model) -> Solution:
    require_type("model", model, Model)
    return model._solution


def classifier_of(model: Model) -> Classifier:
    return solution_of(model).classifier
