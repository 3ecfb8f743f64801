"""What the estimators share: checking their input, learning, and predicting."""

from collections.abc import Sized
from numbers import Real
from typing import ClassVar, Self, TypeAlias, cast

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
)
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from streamgda.data import arrow, labels
from streamgda.data.columns import StoredColumn, as_column
from streamgda.data.frames import as_batch, is_frame
from streamgda.data.types import Matrix, Vector
from streamgda.errors import InputError, listing
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.jobs.fit import fit
from streamgda.kernels.arrays import Array, Floats
from streamgda.kernels.score import LOG_PROBA, PROBA
from streamgda.kernels.tiles import TYPES
from streamgda.model import in_memory
from streamgda.model.family import NO_RIDGE, Ridge
from streamgda.model.model import Model
from streamgda.model.settings import PriorsLike, Settings
from streamgda.sklearn.learnt import Learnt
from streamgda.stats.gaps.by_pattern import TooScatteredError
from streamgda.stats.stats import Stats, stats_of
from streamgda.stats.totals import Totals

Weights: TypeAlias = Vector | float | None


def _stats_of_all_columns(X: Matrix, scatter: str) -> Stats:
    """Still without rows. Left to choose, they would pass over a column that looks like an ID."""
    if not is_frame(X):
        return Stats(scatter)
    feature_map = FeatureMap(tuple(map(Input.named, X.columns)))
    return stats_of(Totals.empty(scatter, feature_map))


def _by_passes(X: Matrix, y: StoredColumn, weights: Vector | None, settings: Settings) -> Stats:
    model = fit(
        X,
        y,
        settings.kind,
        features=list(X.columns) if is_frame(X) else None,
        weights=weights,
        pooling=settings.pooling,
        shrinkage=settings.shrinkage,
    )
    return model.stats


class StreamingClassifier(ClassifierMixin, BaseEstimator):
    _kind: ClassVar[str]
    _learnt: Learnt
    priors: PriorsLike | None
    missing: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learnt")

    def _settings(self) -> Settings:
        shrinkage = getattr(self, "shrinkage", None)
        # scikit-learn shrinks by a given amount towards the identity, and otherwise standardises.
        target = "diagonal" if shrinkage in (None, "auto") else "identity"
        return Settings(
            kind=self._kind,
            priors=self.priors,
            pooling=getattr(self, "pooling", None),
            shrinkage=shrinkage,
            shrink_to=getattr(self, "shrink_to", None) or target,
            unbiased=getattr(self, "unbiased", False),
        )

    def _ridge(self) -> Ridge:
        return NO_RIDGE

    def _is_array_as_fitted(self, X: Matrix) -> bool:
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return False
        return X.dtype in TYPES and X.size > 0 and X.shape[1:] == (self.n_features_in_,)

    def _is_frame_to_read_by_name(self, X: Matrix, reset: bool) -> bool:
        if not is_frame(X) or not all(X.shape):
            return False
        if reset:
            has_names = isinstance(X.columns[0], str)
        else:
            has_names = hasattr(self, "feature_names_in_") and self._learnt.inputs == tuple(
                X.columns
            )
        return has_names and all(map(arrow.is_number, as_batch(X).types().values()))

    def _checked_X(self, X: Matrix, reset: bool) -> Matrix:
        """Arrays and numeric frames pass without a copy. The kernels find NaN and infinity."""
        if not reset and self._is_array_as_fitted(X):
            return X  # scikit-learn's checks would take ten times as long as a row does.
        if self._is_frame_to_read_by_name(X, reset):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ma.MaskedArray):
            X = np.where(X.mask, np.nan, X.data)
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _checked_y(self, y: Vector, declared: Array | None) -> StoredColumn:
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

    def _first_stats(
        self,
        X: Matrix,
        y: StoredColumn,
        weights: Vector | None,
        settings: Settings,
        *,
        is_whole: bool,
    ) -> Stats:
        stats = _stats_of_all_columns(X, settings.scatters[0])
        try:
            return stats.update(X, y, weights, missing=self.missing)
        except TooScatteredError:
            if not is_whole:
                raise
        return _by_passes(X, y, weights, settings)

    def _learn(
        self, X: Matrix, y: Vector, weights: Weights, classes: Vector | None, *, is_whole: bool
    ) -> Self:
        """`is_whole` says that these rows are all that there will be."""
        reset = not self.__sklearn_is_fitted__()
        settings = self._settings()
        ridge = self._ridge()
        declared = None if reset else self._learnt.declared
        if classes is not None:
            given = np.unique(np.asarray(classes))
            if declared is not None and not np.array_equal(given, declared):
                raise InputError("classes is not the same as on the last call. Give it unchanged.")
            declared = given
            if not (reset or np.isin(self._learnt.stats.classes, declared).all()):
                raise InputError("classes lacks some that were learnt already. Give them all.")
        X = self._checked_X(X, reset)
        y = self._checked_y(y, declared)
        if isinstance(weights, Real):
            weights = np.full(len(y), weights)
        if reset:
            stats = self._first_stats(X, y, weights, settings, is_whole=is_whole)
        else:
            stats = self._learnt.stats.update(X, y, weights, missing=self.missing)
        if reset and not stats.rows:
            raise InputError("No row counts: every weight is zero, or every label is missing.")
        if reset:
            self._is_text = isinstance(y, np.ndarray) and y.dtype.kind == "U"
        self._learnt = Learnt(
            stats, settings, ridge, declared, refuses_gaps=self.missing == "error"
        )
        return self

    def fit(self, X: Matrix, y: Vector, sample_weight: Weights = None) -> Self:
        """Forget what was learnt, and fit these rows.

        Args:
            X: An array or a frame of numbers.
            y: The labels.
            sample_weight: Frequencies.
        """
        if self.__sklearn_is_fitted__():
            del self._learnt  # even if these rows are refused
        self._learn(X, y, sample_weight, classes=None, is_whole=True)
        _ = self.model_  # Solved now, so that bad settings fail here.
        return self

    def partial_fit(
        self, X: Matrix, y: Vector, classes: Vector | None = None, sample_weight: Weights = None
    ) -> Self:
        """Add rows.

        Args:
            X: An array or a frame of numbers.
            y: The labels.
            classes: All that there will be. Without it, new ones may appear at any time.
            sample_weight: Frequencies.
        """
        return self._learn(X, y, sample_weight, classes, is_whole=False)

    @property
    def _fitted(self) -> Learnt:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._learnt

    @property
    def model_(self) -> Model:
        return self._fitted.model

    @property
    def stats_(self) -> Stats:
        return self._fitted.stats.copy()

    @property
    def classes_(self) -> Array:
        if self._fitted.declared is not None:
            return self._fitted.declared
        classes = self._fitted.stats.classes
        return classes.astype(str) if self._is_text else classes

    def _by_class(self, values: Floats, absent: float = 0.0, axis: int = 0) -> Floats:
        """With a place for each declared class that has no rows yet."""
        seen = self._fitted.is_seen
        if seen is None or seen.all():
            return values
        shape = list(values.shape)
        shape[axis] = len(seen)
        padded = np.full(shape, absent)
        padded.swapaxes(0, axis)[seen] = values.swapaxes(0, axis)
        return padded

    def _scores(self, X: Matrix, output: int) -> Floats:
        classifier = self._fitted.classifier
        return in_memory.scores(classifier, self._checked_X(X, reset=False), output, out=None)

    def predict(self, X: Matrix) -> Array:
        """(n,) the most probable class.

        Args:
            X: An array or a frame, with the columns that were fitted.
        """
        classifier = self._fitted.classifier
        X = self._checked_X(X, reset=False)
        out = np.empty(len(cast(Sized, X)), self.classes_.dtype) if self._is_text else None
        return in_memory.predictions(classifier, X, out)

    def predict_proba(self, X: Matrix) -> Floats:
        """(n, K) posterior probabilities.

        Args:
            X: An array or a frame, with the columns that were fitted.
        """
        proba = self._scores(X, PROBA)
        return self._by_class(proba, axis=1)

    def predict_log_proba(self, X: Matrix) -> Floats:
        """(n, K) the logarithms of the posteriors.

        Args:
            X: An array or a frame, with the columns that were fitted.
        """
        log_proba = self._scores(X, LOG_PROBA)
        return self._by_class(log_proba, -np.inf, axis=1)
