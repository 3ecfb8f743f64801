"""A Gaussian classifier, solved from statistics."""

import copy
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from streamgda.core import archive, few_rows, forms, sampling, scoring, summary, whitening
from streamgda.core.categories import Categories
from streamgda.core.costs import DenseCosts
from streamgda.core.family import Amounts, Family
from streamgda.core.fisher import Fisher
from streamgda.core.forms import Form
from streamgda.core.ledger import Ledger
from streamgda.core.scoring import Features
from streamgda.core.settings import Settings, class_index, resolve_costs, resolve_priors
from streamgda.core.stats import Stats
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, SeparationWarning, require_count, require_type
from streamgda.features.feature_map import Inputs
from streamgda.kernels import score
from streamgda.kernels.moments import Floats
from streamgda.storage.paths import PathLike

DEFAULT_KINDS = {"class": "lda", "pooled": "lda", "diagonal": "nb"}


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Model:
    """Classes as Gaussians with covariances Σ_k, where C_k is a class's own and C the pooled one:

        B_k = (1 − pooling)·C_k + pooling·C
        Σ_k = (1 − shrinkage)·B_k + shrinkage·diag(B_k)

    A model never changes, and may be shared by threads. Its methods take arrays, or frames and
    Arrow tables whose columns are matched by name. Missing values are integrated out.

    Args:
        kind: "lda" (pooling 1, shrinkage 0), "qda" (0, 0) or "nb" (0, 1).
        priors: "uniform", a mapping, or a sequence in class order. By default, the class shares.
        pooling: From 0 to 1, in place of the kind's.
        shrinkage: From 0 to 1, or "auto". By default it fades in where the rows are few for the
            features, and QDA pools its small classes. 0 gives the plain estimate.
        shrink_to: "diagonal", or "identity" for the mean variance times I.
        unbiased: Divide by n − K and n_k − 1, not by n and n_k.
        n_components: Classify in this many of Fisher's coordinates.
        costs: costs[true][predicted], whose expectation `predict` then minimises.
    """

    classes: NDArray[Any]  # (K,) sorted
    priors: Floats  # (K,)
    settings: Settings
    inputs: Inputs
    vocabulary: Vocabulary
    categories: tuple[Categories, ...]
    family: Family
    centre: Floats  # (d,) what rows and means are measured from
    solved: whitening.Whitening
    _stats: Stats

    def __init__(
        self,
        stats: Stats,
        kind: str = "lda",
        *,
        priors: Any = None,
        pooling: float | None = None,
        shrinkage: float | str | None = None,
        shrink_to: str = "diagonal",
        unbiased: bool = False,
        n_components: int | None = None,
        costs: Any = None,
    ) -> None:
        asked = Settings(kind, priors, pooling, shrinkage, shrink_to, unbiased, n_components, costs)
        require_type("stats", stats, Stats)
        self._solve(stats.copy(), asked)
        self._warn()

    def _warn(self) -> None:
        if note := summary.one_row_note(self.family):
            warnings.warn(note, stacklevel=3)
        elif self.solved.separating.any():
            note = summary.separation_note(self.inputs.features, self.solved)
            warnings.warn(note, SeparationWarning, stacklevel=3)

    @classmethod
    def quietly(cls, stats: Stats, **settings: Any) -> "Model":
        """A model that only serves another result, so it doesn't warn."""
        model = object.__new__(cls)
        model._solve(stats.copy(), Settings(**settings))
        return model

    def _solve(self, stats: Stats, asked: Settings, amounts: Amounts | None = None) -> None:
        priors = asked.priors
        n_components = asked.n_components
        stats.require("this model", *asked.scatters)
        family = Family(stats.moments, stats.vocabulary, asked)
        family = family.with_amounts(amounts or few_rows.choose_amounts(family))
        vocabulary, order = stats.vocabulary.sorted()
        shares = _frozen(resolve_priors(priors, vocabulary, stats.counts))
        centre, means = stats.moments.centred_means(order)
        vars(self).update(
            classes=_frozen(vocabulary.to_numpy()),
            priors=shares,
            settings=replace(
                asked,
                priors=priors if priors is None or isinstance(priors, str) else shares.tolist(),
                costs=None if asked.costs is None else resolve_costs(asked.costs, vocabulary),
            ),
            inputs=stats.inputs,
            vocabulary=vocabulary,
            categories=tuple(table.take(order) for table in stats.categories),
            family=family,
            centre=_frozen(centre),
            solved=whitening.whiten(family, centre, means, stats.inputs.features),
            _stats=stats,
        )
        if n_components is not None:
            if n_components > (most := len(self.fisher.ratios)):
                raise InputError(
                    f"n_components is {n_components}, but there are only {most} coordinates: one "
                    "fewer than the classes, and at most the features."
                )
            self.solved.means = self.fisher.reduced_means(n_components)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Model can't change. Make another: Model(model.stats, {name}=...).")

    def __setstate__(self, state: dict[str, Any]) -> None:
        arrays = {k: _frozen(v) for k, v in state.items() if isinstance(v, np.ndarray)}
        vars(self).update(state | arrays)

    def __repr__(self) -> str:
        return (
            f"<Model: {summary.title(self.pooling, self.shrinkage)}, "
            f"{len(self.classes)} classes, {len(self.inputs.names)} features, "
            f"{self._stats.counts.sum():,.10g} rows>"
        )

    # Parameters.

    @property
    def stats(self) -> Stats:
        """A copy of the statistics, which can go on fitting."""
        return self._stats.copy()

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def features(self) -> NDArray[Any]:
        """(d,) names of the Gaussian features."""
        return self._stats.features

    @property
    def pooling(self) -> float | Floats:
        """The amount used; (K,) where each class has its own."""
        return summary.one_or_each(self.family.amounts.pooling)

    @property
    def shrinkage(self) -> float | Floats:
        """The amount used; (K,) where each class has its own."""
        return summary.one_or_each(self.family.amounts.shrinkage)

    @cached_property
    def costs(self) -> Floats | None:
        """(K, K), true class by predicted."""
        return None if self.settings.costs is None else _frozen(self.settings.costs.to_matrix())

    @property
    def means(self) -> Floats:
        """(K, d)."""
        return self.centre + self.solved.means

    def root(self, group: int) -> Floats:
        """R with R·Rᵀ = Σ, for a class or, if the covariance is shared, for group 0."""
        return whitening.root(self.solved.factors[group], self.solved.kept, self.solved.scale)

    @cached_property
    def covariances(self) -> Floats:
        """(K, d, d), after pooling, shrinkage and the rules for singular covariances."""
        solved = self.solved
        width = len(self.centre)
        matrices = self.family.covariances(np.arange(len(solved.factors)))
        if self.family.is_diagonal:
            matrices = matrices[:, :, None] * np.eye(width)
        for group in np.flatnonzero(solved.filled + solved.separating.any()):
            matrices[group] = (root := self.root(int(group))) @ root.T
        return np.broadcast_to(matrices, (len(self.classes), width, width))

    def _require_shared(self, what: str) -> None:
        if not self.family.is_shared:
            raise InputError(f'{what} needs a covariance shared by the classes: use kind="lda".')

    def linear(self, points: Floats, what: str) -> tuple[Floats, Floats]:
        """Σ⁻¹·p and pᵀ·Σ⁻¹·p for each point."""
        self._require_shared(what)
        factor = self.solved.factors[0]
        kept = self.solved.kept
        whitened = whitening.apply(factor, kept, points)
        return whitening.apply_transposed(factor, kept, whitened), np.square(whitened).sum(axis=1)

    @cached_property
    def log_priors(self) -> Floats:
        with np.errstate(divide="ignore"):
            return _frozen(np.log(self.priors))

    @cached_property
    def coef(self) -> Floats:
        """(K, d) Σ⁻¹·μ_k. The posteriors are softmax(X @ coef.T + intercept)."""
        return _frozen(self.linear(self.means, "coef")[0])

    @cached_property
    def intercept(self) -> Floats:
        """(K,)."""
        return _frozen(self.log_priors - self.linear(self.means, "intercept")[1] / 2)

    def boundary(self, a: Any, b: Any) -> tuple[Floats, float]:
        """(w, bias), with P(a | x, a or b) = sigmoid(w·x + bias)."""
        i, j = (class_index(label, self.vocabulary, "boundary") for label in (a, b))
        first, second = self.solved.means[[i, j]]
        [w], _ = self.linear((first - second)[None], "boundary")
        midpoint = self.centre + (first + second) / 2
        return w, float(self.log_priors[i] - self.log_priors[j] - w @ midpoint)

    @cached_property
    def fisher(self) -> Fisher:
        self._require_shared("Fisher's coordinates")
        return Fisher.of(self.solved, self.priors)

    @property
    def scalings(self) -> Floats:
        """(d, r) loadings of Fisher's coordinates."""
        return self.fisher.scalings[:, : self.settings.n_components].copy()

    def describe(self) -> dict[str, Any]:
        """The facts of `summary`, as JSON."""
        fisher = self.fisher if self.family.is_shared else None
        parts = self._stats, self.settings, self.family, self.solved
        return summary.describe(*parts, self.priors, fisher)

    def summary(self) -> str:
        """Rows used and skipped, features used and left out, and what the singular rules did."""
        return summary.render(self.describe())

    # Scoring.

    def _gaussian_form(self, posterior: bool) -> Form:
        levels = scoring.level_table(self.categories, len(self.classes))
        common = {"centre": self.centre, "log_priors": self.log_priors, "levels": levels}
        return forms.gaussian_form(self.solved, common, posterior)

    @cached_property
    def posterior_form(self) -> Form:
        return self._gaussian_form(posterior=True)

    @cached_property
    def density_form(self) -> Form:
        same = self.solved.kept.all() and not self.family.is_shared and len(self.classes) > 1
        return self.posterior_form if same else self._gaussian_form(posterior=False)

    @cached_property
    def projection_form(self) -> Form:
        return forms.projection_form(self.centre, self.scalings.T, self.fisher.origin)

    @cached_property
    def _cost_form(self) -> Form:
        return forms.cost_form(self.settings.costs.to_matrix())

    def choose_cheapest(self, proba: Floats, best: NDArray[np.int64]) -> None:
        """Fill `best` with each row's class of least expected cost."""
        if isinstance(self.settings.costs, DenseCosts):
            scoring.cheapest(self._cost_form, proba, best)
        else:
            self.settings.costs.risks(proba).argmin(axis=1, out=best)

    def refusing_missing(self) -> "Model":
        """This model, except that predicting or transforming an incomplete row is an error."""
        strict = copy.copy(self)
        for name in ["posterior_form"] + ["projection_form"] * self.family.is_shared:
            vars(strict)[name] = replace(getattr(self, name), for_incomplete=None)
        return strict

    def _score(self, X: Any, form: Form, output: int, out: Any) -> Floats:
        is_vector = output == score.LOG_DENSITY
        plain = out is None and not (self.categories or is_vector or self.inputs.array_columns)
        if plain and (result := scoring.score_small(X, form, output)) is not None:
            return result

        def fill(features: Features, target: Floats) -> None:
            features.score(form, output, target[:, None] if is_vector else target)

        like = np.empty(0 if is_vector else (0, form.classes))
        return scoring.map_rows(X, self.inputs, self.categories, form.cost, fill, like, out)

    def decide(
        self, features: Features, output: int = score.BEST
    ) -> tuple[NDArray[np.int64], Floats]:
        """Each row's predicted class, by number, and the BEST, PROBA or LOG_PROBA output."""
        best = np.empty(features.batch.rows, np.int64)
        scores = features.score(self.posterior_form, output, best=best)
        if self.settings.costs:
            same = output == score.PROBA
            proba = scores if same else features.score(self.posterior_form, score.PROBA)
            self.choose_cheapest(proba, best)
        return best, scores

    def predict(self, X: Any, *, out: Any = None) -> NDArray[Any]:
        """(n,) the most probable class, or with `costs` the one of least expected cost."""
        classes = self.classes
        if getattr(out, "dtype", classes.dtype).kind == "U":
            classes = np.array(self.vocabulary.to_text())

        def fill(features: Features, target: NDArray[Any]) -> None:
            classes.take(self.decide(features)[0], out=target, mode="clip")

        cost = self.posterior_form.cost
        return scoring.map_rows(X, self.inputs, self.categories, cost, fill, classes, out)

    def predict_proba(self, X: Any, *, out: Any = None) -> Floats:
        """(n, K) posterior probabilities."""
        return self._score(X, self.posterior_form, score.PROBA, out)

    def predict_log_proba(self, X: Any, *, out: Any = None) -> Floats:
        """(n, K) their logarithms, never clipped."""
        return self._score(X, self.posterior_form, score.LOG_PROBA, out)

    def log_density(self, X: Any, *, out: Any = None) -> Floats:
        """(n,) log p(x) under the mixture of the classes."""
        return self._score(X, self.density_form, score.LOG_DENSITY, out)

    def mahalanobis(self, X: Any, *, out: Any = None) -> Floats:
        """(n, K) squared distances from the class means, over the observed features."""
        return self._score(X, self.density_form, score.DISTANCES, out)

    def transform(self, X: Any, *, out: Any = None) -> Floats:
        """(n, r) Fisher's coordinates; NaN for an incomplete row."""
        return self._score(X, self.projection_form, score.COORDINATES, out)

    def sample(self, n: int, seed: Any = None) -> tuple[Any, NDArray[Any]]:
        """X and y of n random rows. X is an Arrow table if some columns are categorical."""
        require_count("n", n, least=0)
        random = np.random.default_rng(seed)
        drawn = random.choice(len(self.classes), n, p=self.priors)
        X = sampling.gaussian_rows(self.solved, self.centre, drawn, random)
        if self.categories:
            X = sampling.with_categories(X, self.inputs, self.categories, drawn, random)
        else:
            X = self.inputs.as_array(X)
        return X, self.classes[drawn]

    # Files.

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a .gda file, atomically. `overwrite` lets it replace a file of another kind."""
        self.save_with(self._stats.ledger.without_paths(), path, overwrite=overwrite)

    def save_with(self, ledger: Ledger, path: PathLike, *, overwrite: bool) -> None:
        contents = self._stats.contents(archive.Solution(self.settings, self.family.amounts))
        archive.write(path, contents._replace(ledger=ledger), overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Open a .gda file. Bare statistics give LDA, or naive Bayes if they are diagonal."""
        contents = archive.read(path)
        settings, amounts = contents.model or (Settings(DEFAULT_KINDS[contents.scatter]), None)
        model = object.__new__(cls)
        model._solve(Stats.from_contents(contents), settings, amounts)
        model._warn()
        return model
