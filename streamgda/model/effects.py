"""What each input adds to the scores of an additive model."""

from typing import NamedTuple

import numpy as np

from streamgda.errors import InputError, listing
from streamgda.features.one_hot import spans
from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.model.classifier import Classifier
from streamgda.model.flexible import FlexibleClassifier

OTHER_LEVEL = "<other>"


class Effect(NamedTuple):
    """On each class's linear score, less its mean over the fitted rows."""

    at: Floats | list[str]  # a number's knots, between which it is straight; or a column's levels
    scores: Floats  # (len(at), K)
    if_missing: Floats | None  # (K,) for a number whose gaps have an effect of their own


def is_additive(classifier: Classifier) -> bool:
    return isinstance(classifier, FlexibleClassifier) and not len(classifier.functions.landmarks)


def _scores(classifier: FlexibleClassifier, places: slice, values: Floats) -> Floats:
    """For rows that have these values at these places among the inputs."""
    functions = classifier.functions
    inputs = np.zeros((len(values), functions.expansion.inputs))
    inputs[:, places] = values
    sources = np.array([functions.curves[ramp.curve].column for ramp in functions.ramps])
    own = (places.start <= sources) & (sources < places.stop)
    ramps = functions.of(Block.of_matrix(inputs)) - classifier.origin
    return ramps[:, own] @ classifier.slopes[:, own].T


def _of_number(classifier: FlexibleClassifier, place: int) -> Effect:
    curves = [curve for curve in classifier.functions.curves if curve.column == place]
    knots = np.array(max((curve.knots for curve in curves), key=len, default=()) or [0.0])
    scores = _scores(classifier, slice(place, place + 1), np.append(knots, np.nan)[:, None])
    counts_gaps = any(not curve.knots for curve in curves)
    return Effect(knots, scores[:-1], scores[-1] if counts_gaps else None)


def effect_of(classifier: Classifier, name: str) -> Effect:
    """`name` is a numeric input's title, or a categorical column."""
    if not (isinstance(classifier, FlexibleClassifier) and is_additive(classifier)):
        raise InputError('Only an additive model has curves. Fit kind="fda" with landmarks=0.')
    feature_map = classifier.feature_map
    if name in feature_map.titles:
        return _of_number(classifier, feature_map.titles.index(name))
    functions = classifier.functions
    for levels, places in zip(
        functions.levels, spans(functions.levels, functions.numbers), strict=True
    ):
        if levels.column == name:
            scores = _scores(classifier, places, np.eye(len(levels) + 1, len(levels)))
            return Effect([*levels.texts, OTHER_LEVEL], scores, if_missing=None)
    known = listing([*feature_map.titles, *feature_map.categorical])
    raise InputError(f"The model has no input {name!r}. It has {known}.")
