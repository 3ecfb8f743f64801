"""scikit-learn estimators. docs/scikit-learn.md lists how they differ from its own."""

from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from streamgda.core.model import Model
from streamgda.core.settings import Settings, narrowed
from streamgda.core.stats import Stats
from streamgda.data import arrow, labels
from streamgda.data.batch import as_batch, as_column, is_frame
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing, require_count
from streamgda.kernels.moments import Floats
from streamgda.kernels.tiles import TYPES

__all__ = ["StreamingLDA", "StreamingNB", "StreamingQDA"]


class _Solution:
    """A model that is solved when it is first needed, which leaves the estimator as it was."""

    def __init__(self, stats: Stats, settings: Settings, declared: Any, strict: bool) -> None:
        self.stats = stats
        self.settings = settings
        self.declared = declared
        self.strict = strict

    @cached_property
    def seen(self) -> Any:
        """Which of the declared classes have rows."""
        return slice(None) if self.declared is None else np.isin(self.declared, self.stats.classes)

    @cached_property
    def model(self) -> Model:
        options = vars(self.settings)
        if self.declared is not None:
            keys, kind, _, _ = labels.encode(self.declared)
            options = narrowed(options, Vocabulary.of(keys, kind), self.stats.vocabulary)
        return Model(self.stats, **options)

    @cached_property
    def scorer(self) -> Model:
        return self.model.refusing_missing() if self.strict else self.model


class _StreamingClassifier(ClassifierMixin, BaseEstimator):
    _kind: ClassVar[str]
    _solution: _Solution
    priors: Any
    unbiased: bool
    missing: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_solution")

    def _settings(self) -> Settings:
        shrinkage = getattr(self, "shrinkage", None)
        # scikit-learn shrinks by a given amount towards the identity, and otherwise standardises.
        target = "diagonal" if shrinkage in (None, "auto") else "identity"
        return Settings(
            self._kind,
            self.priors,
            getattr(self, "pooling", None),
            shrinkage,
            getattr(self, "shrink_to", None) or target,
            self.unbiased,
        )

    def _checked_X(self, X: Any, reset: bool) -> Any:
        """Arrays and numeric frames pass without a copy. The kernels find NaN and infinity."""
        is_named = hasattr(self, "feature_names_in_")
        if type(X) is np.ndarray and X.dtype in TYPES and X.size and not (reset or is_named):
            if X.shape[1:] == (self.n_features_in_,):
                return X  # scikit-learn's checks would take ten times as long as a row does.
        elif isinstance(X, np.ma.MaskedArray):
            X = np.where(X.mask, np.nan, X.data)
        elif is_frame(X) and all(X.shape) and (reset or is_named):
            names = tuple(X.columns)
            types = as_batch(X).types().values()
            by_name = isinstance(names[0], str) if reset else self._inputs == names
            if by_name and all(map(arrow.is_number, types)):
                return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _checked_y(self, y: Any, declared: NDArray[Any] | None) -> Any:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if not hasattr(y, "ndim") or y.ndim != 1:
            y = column_or_1d(y, warn=True)
        y = as_column(y, "y")
        if declared is not None or (isinstance(y, np.ndarray) and y.dtype.kind in "fc"):
            y = y if isinstance(y, np.ndarray) else np.asarray(y)
            keys, kind, _, unlabelled = labels.encode(y)
            if unlabelled and self.missing != "drop" and not np.ma.is_masked(y):
                assert_all_finite(y, input_name="y")
            distinct = labels.to_numpy(keys, kind)
            assert_all_finite(distinct, input_name="y")
            check_classification_targets(np.repeat(distinct, 2))
            if declared is not None and (strange := distinct[~np.isin(distinct, declared)]).size:
                raise InputError(
                    f"y has {listing(strange.tolist())}, which classes lacks. Add them."
                )
        return y

    def _learn(self, X: Any, y: Any, weights: Any, classes: Any, reset: bool) -> Self:
        settings = self._settings()
        declared = None if reset else self._solution.declared
        if classes is not None:
            if declared is not None and not np.array_equal(np.unique(classes), declared):
                raise InputError("classes is not the same as on the last call. Give it unchanged.")
            declared = np.unique(classes)
            if not (reset or np.isin(self._solution.stats.classes, declared).all()):
                raise InputError("classes lacks some that were learnt already. Give them all.")
        X = self._checked_X(X, reset)
        y = self._checked_y(y, declared)
        stats = Stats(settings.scatters[0]) if reset else self._solution.stats
        if isinstance(weights, Real):
            weights = np.full(len(X), weights)
        stats.update(X, y, weights, missing=self.missing)
        if not stats.vocabulary:
            raise InputError("No row counts: every weight is zero, or every label is missing.")
        if reset:
            self._is_text = isinstance(y, np.ndarray) and y.dtype.kind == "U"
        self._solution = _Solution(stats, settings, declared, self.missing != "drop")
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learnt, and fit these rows."""
        self.__dict__.pop("_solution", None)
        _ = self._learn(X, y, sample_weight, None, reset=True).model_
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. Classes may appear at any time, unless `classes` has fixed them."""
        return self._learn(X, y, sample_weight, classes, reset=not self.__sklearn_is_fitted__())

    @property
    def _fitted(self) -> _Solution:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._solution

    @property
    def _inputs(self) -> tuple[str, ...]:
        return self._solution.stats.inputs.names

    @property
    def model_(self) -> Model:
        return self._fitted.model

    @property
    def stats_(self) -> Stats:
        return self._fitted.stats.copy()

    @property
    def classes_(self) -> NDArray[Any]:
        if self._fitted.declared is not None:
            return self._fitted.declared
        classes = self._fitted.stats.classes
        return classes.astype(str) if self._is_text else classes

    def _by_class(self, values: Floats, absent: float = 0.0, axis: int = 0) -> Floats:
        """With a place for each declared class that has no rows yet."""
        seen = self._fitted.seen
        if isinstance(seen, slice) or seen.all():
            return values
        return np.insert(values, np.cumsum(seen)[~seen], absent, axis)

    def predict(self, X: Any) -> NDArray[Any]:
        scorer = self._fitted.scorer
        X = self._checked_X(X, reset=False)
        return scorer.predict(
            X, out=np.empty(len(X), self.classes_.dtype) if self._is_text else None
        )

    def predict_proba(self, X: Any) -> Floats:
        proba = self._fitted.scorer.predict_proba(self._checked_X(X, reset=False))
        return self._by_class(proba, axis=1)

    def predict_log_proba(self, X: Any) -> Floats:
        log_proba = self._fitted.scorer.predict_log_proba(self._checked_X(X, reset=False))
        return self._by_class(log_proba, -np.inf, axis=1)


class _Discriminant(_StreamingClassifier):
    @property
    def means_(self) -> Floats:
        return self._by_class(self._fitted.stats.means)

    @property
    def priors_(self) -> Floats:
        return self._by_class(self.model_.priors)

    def decision_function(self, X: Any) -> Floats:
        """Log-posteriors, or for two classes the log-odds of the second."""
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class StreamingLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Discriminant):
    """Linear discriminant analysis, in chunks of any size.

    `shrinkage`, `priors` and `n_components`, which affects only `transform`, are scikit-learn's.
    `shrink_to` and `unbiased` are as for `streamgda.Model`. With `missing="drop"`, fitting skips
    incomplete rows and predicting integrates their missing features out.
    """

    _kind = "lda"

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        shrink_to: str | None = None,
        unbiased: bool = False,
        missing: str = "error",
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.shrink_to = shrink_to
        self.unbiased = unbiased
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learnt, and fit these rows."""
        super().fit(X, y, sample_weight)
        most = min(self.n_features_in_, len(self.classes_) - 1)
        if self.n_components is not None and self.n_components > most:
            raise InputError(
                f"n_components must be from 1 to min(n_features, n_classes - 1), and there are "
                f"{self.n_features_in_} feature(s) and {len(self.classes_)} class(es)."
            )
        return self

    def _settings(self) -> Settings:
        if self.n_components is not None:
            require_count("n_components", self.n_components)
        return super()._settings()

    def transform(self, X: Any) -> Floats:
        """Fisher's coordinates."""
        coordinates = self._fitted.scorer.transform(self._checked_X(X, reset=False))
        return coordinates[:, : self.n_components]

    def _contrast(self, values: Floats, absent: float, part: int) -> Floats:
        if len(self.classes_) == len(self.model_.classes) == 2:
            return np.array([self.model_.boundary(*self.model_.classes[::-1])[part]])
        values = self._by_class(values, absent)
        return values[1:] - values[:1] if len(values) == 2 else values

    def _centred_linear_form(self) -> tuple[Floats, Floats]:
        """Measured from the overall mean, so that a column's size says how much it matters."""
        model = self.model_
        offsets = model.solved.means - model.priors @ model.solved.means
        coef, lengths = model.linear(offsets, "coef_")
        return coef, model.log_priors - lengths / 2 - coef @ (model.priors @ model.means)

    @property
    def coef_(self) -> Floats:
        return self._contrast(self._centred_linear_form()[0], 0.0, 0)

    @property
    def intercept_(self) -> Floats:
        return self._contrast(self._centred_linear_form()[1], -np.inf, 1)

    @property
    def covariance_(self) -> Floats:
        return self.model_.covariances[0]

    @property
    def scalings_(self) -> Floats:
        return self.model_.scalings

    @property
    def xbar_(self) -> Floats:
        return self.priors_ @ self.means_

    @property
    def explained_variance_ratio_(self) -> Floats:
        ratios = self.model_.fisher.ratios
        return (ratios / (ratios.sum() or 1))[: self.n_components]

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)


class StreamingQDA(_Discriminant):
    """Quadratic discriminant analysis, in chunks of any size. See `StreamingLDA`.

    `pooling` moves each class's covariance towards the pooled one.
    """

    _kind = "qda"

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        priors: Any = None,
        pooling: float | None = None,
        shrink_to: str | None = None,
        unbiased: bool = False,
        missing: str = "error",
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.pooling = pooling
        self.shrink_to = shrink_to
        self.unbiased = unbiased
        self.missing = missing

    @property
    def covariance_(self) -> Floats:
        return self._by_class(self.model_.covariances)

    @property
    def scalings_(self) -> Floats:
        return np.linalg.eigh(self.covariance_)[0][:, ::-1]

    @property
    def rotations_(self) -> Floats:
        return np.linalg.eigh(self.covariance_)[1][:, :, ::-1]


class StreamingNB(_StreamingClassifier):
    """Gaussian naive Bayes, in chunks of any size. See `StreamingQDA`."""

    _kind = "nb"

    def __init__(
        self,
        *,
        priors: Any = None,
        pooling: float | None = None,
        unbiased: bool = False,
        missing: str = "error",
    ) -> None:
        self.priors = priors
        self.pooling = pooling
        self.unbiased = unbiased
        self.missing = missing

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """log p(x, class)."""
        density = self.model_.log_density(self._checked_X(X, reset=False))
        return self.predict_log_proba(X) + density[:, None]

    @property
    def theta_(self) -> Floats:
        return self._by_class(self._fitted.stats.means)

    @property
    def var_(self) -> Floats:
        solved = self.model_.solved
        return self._by_class(np.broadcast_to(solved.kept / solved.factors**2, solved.means.shape))

    @property
    def class_prior_(self) -> Floats:
        return self._by_class(self.model_.priors)

    @property
    def class_count_(self) -> Floats:
        return self._by_class(self._fitted.stats.counts)
