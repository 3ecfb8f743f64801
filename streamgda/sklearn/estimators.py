"""LDA, QDA and naive Bayes, with the fitted attributes of scikit-learn's own."""

from dataclasses import replace
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)

from streamgda.data.types import Matrix, Vector
from streamgda.errors import InputError, require_choice, require_count
from streamgda.kernels.arrays import Floats
from streamgda.kernels.score import COORDINATES
from streamgda.model import linear
from streamgda.model.covariance import DiagonalCovariance
from streamgda.model.family import Ridge
from streamgda.model.model import solution_of
from streamgda.model.settings import PriorsLike, Settings, fraction
from streamgda.sklearn.base import StreamingClassifier, Weights


class _Discriminant(StreamingClassifier):
    @property
    def means_(self) -> Floats:
        return self._by_class(self._fitted.means)

    @property
    def priors_(self) -> Floats:
        return self._by_class(self.model_.priors)

    def decision_function(self, X: Matrix) -> Floats:
        """Log-posteriors, or for two classes the log-odds of the second.

        Args:
            X: An array or a frame, with the columns that were fitted.
        """
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class StreamingLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Discriminant):
    """Linear discriminant analysis, in chunks of any size.

    Args:
        solver: Any of scikit-learn's. It changes nothing.
        shrinkage: From 0 to 1, or "auto", as in scikit-learn. By default it fades in where the rows
            are few.
        priors: One for each class. By default, the class shares.
        n_components: How many of Fisher's coordinates `transform` gives. It changes no prediction.
        store_covariance: It changes nothing: `covariance_` is always there.
        tol: It changes nothing: rank is judged without units.
        shrink_to: "diagonal" or "identity". By default, what scikit-learn would use.
        unbiased: Divide by n − K and n_k − 1, not by n and n_k.
        missing: "use" fits incomplete rows too, and "drop" skips them; predicting then integrates
            their gaps out. "error" refuses them in both.
    """

    _kind = "lda"

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: PriorsLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        *,
        shrink_to: str | None = None,
        unbiased: bool = False,
        missing: str = "use",
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.solver = solver
        self.store_covariance = store_covariance
        self.tol = tol
        self.shrink_to = shrink_to
        self.unbiased = unbiased
        self.missing = missing

    def fit(self, X: Matrix, y: Vector, sample_weight: Weights = None) -> Self:
        """Forget what was learnt, and fit these rows.

        Args:
            X: An array or a frame of numbers.
            y: The labels.
            sample_weight: Frequencies.
        """
        super().fit(X, y, sample_weight)
        most = min(self.n_features_in_, len(self.classes_) - 1)
        if self.n_components is not None and self.n_components > most:
            raise InputError(
                f"n_components must be from 1 to min(n_features, n_classes - 1), and there are "
                f"{self.n_features_in_} feature(s) and {len(self.classes_)} class(es)."
            )
        return self

    def _settings(self) -> Settings:
        require_choice("solver", self.solver, ("svd", "lsqr", "eigen"))
        if self.n_components is not None:
            require_count("n_components", self.n_components)
        return super()._settings()

    def transform(self, X: Matrix) -> Floats:
        """Fisher's coordinates.

        Args:
            X: An array or a frame, with the columns that were fitted.
        """
        coordinates = self._scores(X, COORDINATES)
        return coordinates[:, : self.n_components]

    def _linear_scores(self) -> linear.LinearScores:
        """With two classes, only the second's against the first."""
        model = self.model_
        if len(self.classes_) == len(model.classes) == 2:
            w, bias = model.boundary(model.classes[1], model.classes[0])
            return linear.LinearScores(np.array([w]), np.array([bias]))
        classifier = self._fitted.classifier
        centred = linear.centred_scores(classifier.gaussians, classifier.decision)
        coef = self._by_class(centred.coef)
        intercept = self._by_class(centred.intercept, absent=-np.inf)
        if len(coef) == 2:
            return linear.LinearScores(coef[1:] - coef[:1], intercept[1:] - intercept[:1])
        return linear.LinearScores(coef, intercept)

    @property
    def coef_(self) -> Floats:
        return self._linear_scores().coef

    @property
    def intercept_(self) -> Floats:
        return self._linear_scores().intercept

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
        return self._fitted.classifier.fisher.variance_shares[: self.n_components]

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)


class StreamingQDA(_Discriminant):
    """Quadratic discriminant analysis, in chunks of any size.

    Args:
        solver: Any of scikit-learn's. It changes nothing.
        shrinkage: From 0 to 1, or "auto", as in scikit-learn. By default it fades in where the rows
            are few.
        priors: One for each class. By default, the class shares.
        reg_param: From 0 to 1: each covariance becomes (1 − reg_param)·Σ + reg_param·I, in place
            of the remedies for few rows.
        store_covariance: It changes nothing: `covariance_` is always there.
        tol: It changes nothing: rank is judged without units.
        pooling: From 0 to 1: how far each class's covariance moves towards the pooled one.
        shrink_to: "diagonal" or "identity". By default, what scikit-learn would use.
        unbiased: Divide by n − K and n_k − 1, not by n and n_k.
        missing: "use" fits incomplete rows too, and "drop" skips them; predicting then integrates
            their gaps out. "error" refuses them in both.
    """

    _kind = "qda"

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: PriorsLike | None = None,
        reg_param: float | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        pooling: float | None = None,
        shrink_to: str | None = None,
        unbiased: bool = False,
        missing: str = "use",
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.solver = solver
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.pooling = pooling
        self.shrink_to = shrink_to
        self.unbiased = unbiased
        self.missing = missing

    def _settings(self) -> Settings:
        require_choice("solver", self.solver, ("svd", "eigen"))
        settings = super()._settings()
        is_plain = self.reg_param is not None and self.shrinkage is None
        return replace(settings, shrinkage=0.0) if is_plain else settings

    def _ridge(self) -> Ridge:
        amount = fraction("reg_param", self.reg_param or 0)
        return Ridge(scale=1 - amount, added=amount)

    @property
    def covariance_(self) -> Floats:
        return self._by_class(self.model_.covariances)

    @property
    def scalings_(self) -> Floats:
        return np.linalg.eigh(self.covariance_)[0][:, ::-1]

    @property
    def rotations_(self) -> Floats:
        return np.linalg.eigh(self.covariance_)[1][:, :, ::-1]


class StreamingNB(StreamingClassifier):
    """Gaussian naive Bayes, in chunks of any size.

    Args:
        priors: One for each class. By default, the class shares.
        var_smoothing: This share of the largest variance of any feature is added to every variance.
        pooling: From 0 to 1: how far each class's covariance moves towards the pooled one.
        unbiased: Divide by n − K and n_k − 1, not by n and n_k.
        missing: "use" fits incomplete rows too, and "drop" skips them; predicting then integrates
            their gaps out. "error" refuses them in both.
    """

    _kind = "nb"

    def __init__(
        self,
        *,
        priors: PriorsLike | None = None,
        var_smoothing: float | None = None,
        pooling: float | None = None,
        unbiased: bool = False,
        missing: str = "use",
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.pooling = pooling
        self.unbiased = unbiased
        self.missing = missing

    def _ridge(self) -> Ridge:
        amount = self.var_smoothing or 0
        if not (isinstance(amount, Real) and 0 <= amount < np.inf):
            raise InputError(f"var_smoothing must be a number, at least 0, not {amount!r}.")
        return Ridge(share_of_largest=float(amount))

    @property
    def epsilon_(self) -> float:
        return solution_of(self.model_).family.amounts.ridge

    def predict_joint_log_proba(self, X: Matrix) -> Floats:
        """log p(x, class).

        Args:
            X: An array or a frame, with the columns that were fitted.
        """
        density = self.model_.log_density(self._checked_X(X, reset=False))[:, None]
        return self.predict_log_proba(X) + density

    @property
    def theta_(self) -> Floats:
        return self._by_class(self._fitted.means)

    @property
    def var_(self) -> Floats:
        gaussians = self._fitted.classifier.gaussians
        assert isinstance(gaussians.covariance, DiagonalCovariance)
        variances = np.broadcast_to(gaussians.covariance.variances(), gaussians.offsets.shape)
        return self._by_class(variances)

    @property
    def class_prior_(self) -> Floats:
        return self._by_class(self.model_.priors)

    @property
    def class_count_(self) -> Floats:
        return self._by_class(self._fitted.stats.counts)
