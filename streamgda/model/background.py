"""One Gaussian of all the rows, beside which a distance from the nearest class says more.

Most of a wide row's distance lies in directions that tell no class from another. This has the same
distance in those, so the difference leaves them out.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgda.data.vocabulary import Vocabulary
from streamgda.kernels.arrays import Floats
from streamgda.kernels.score import DISTANCES
from streamgda.model import singular
from streamgda.model.classifier import Classifier, Features
from streamgda.model.covariance import Covariance, DiagonalCovariance
from streamgda.model.decision import Decision
from streamgda.model.family import DenseFamily, Family


def _diagonal_total(own: DiagonalCovariance, shares: Floats, between: Floats) -> Covariance:
    variances = np.square(between).sum(axis=0) + shares @ (1 / np.square(own.factors))
    logs = np.log(variances).sum(keepdims=True)
    return replace(own, factors=1 / np.sqrt(variances)[None], log_determinants=logs)


def _dense_total(within: Covariance, between: Floats) -> Covariance:
    """Of within + betweenᵀ·between, with the redundant directions as they were."""
    _, spreads, axes = np.linalg.svd(within.whiten(between), full_matrices=False)
    factors = within.factors.copy()
    kept = factors[0, : within.rank]
    kept += axes.T * (1 / np.hypot(1, spreads) - 1) @ (axes @ kept)
    logs = within.log_determinants + np.log1p(np.square(spreads)).sum()
    return replace(within, factors=factors, log_determinants=logs)


def background_of(classifier: Classifier, family: Family) -> Classifier:
    """It has the mean and the covariance of the model's own mixture, by the classes' shares."""
    classifier.feature_map.refuse_basis("A distance", 'Fit kind="lda" or "qda" for it')
    gaussians = classifier.gaussians
    own = gaussians.covariance
    shares = classifier.decision.shares
    middle = shares @ gaussians.offsets
    between = np.sqrt(shares)[:, None] * (gaussians.offsets - middle)
    if isinstance(own, DiagonalCovariance):
        total = _diagonal_total(own, family.shares, between)
    elif gaussians.is_shared:
        total = _dense_total(own, between)
    else:
        assert isinstance(family, DenseFamily)
        pooled, _ = singular.factorise_average(
            family, gaussians.centre, gaussians.offsets, classifier.features
        )
        total = _dense_total(pooled.covariance, between)
    one = replace(gaussians, offsets=middle[None], covariance=total, is_shared=True, categories=())
    certain = Decision(Vocabulary.of([0], pa.int64()), np.ones(1), costs=None, shares=np.ones(1))
    return Classifier(classifier.feature_map, one, certain)


def relative_distances(distances: Floats, background: Classifier, features: Features) -> Floats:
    """(n,), from the rows' (n, K) distances from the classes."""
    return distances.min(axis=1) - background.scores(features, DISTANCES)[:, 0]
