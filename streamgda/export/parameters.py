"""A model as JSON: its parameters, and the formula that uses them."""

import json
import math

import msgspec

from streamgda.calibration.calibration import Calibrator
from streamgda.data import labels
from streamgda.features.one_hot import Levels
from streamgda.kernels.arrays import Floats
from streamgda.model.classifier import Classifier
from streamgda.model.flexible import FlexibleClassifier
from streamgda.model.model import Model, classifier_of
from streamgda.storage.outputs import OutputKind, opens_with
from streamgda.text import Json

JSON_FILE = OutputKind("a JSON export", (".json",), opens_with(rb'\{"kind": "\w+", "formula": '))

_NORMALISED = "First scale the numbers of x to unit length, unless they are all 0. "
_OF_GAUSSIANS = (
    "z is whitening[g] times (x - centre - offsets[k]): a matrix product, or element by element if "
    "whitening[g] is a vector. g is 0 if there is one whitening, else k. score[k] = log(priors[k]) "
    "- (log_determinants[g] + sum(z**2)) / 2, plus log_probabilities[k][level] of each categorical "
    "column. The posteriors are softmax(score). x ends with a 1 or a 0 for each level of each "
    "one_hot column."
)
_OF_A_BASIS = (
    "x is the features, and then a 1 or a 0 for each level of each one_hot column. Each of the "
    "clocks gives three features: the hour of the day, the day of the week from Monday and the day "
    "of the year, from 0, with fractions, in its zone. h[i] is x[column] of curve i, interpolated "
    "from its knots to its heights and level beyond them; or 0 without knots; or its blank if the "
    "value is missing. y is, for each ramp, clip((h[curve] - low) / (high - low), 0, 1), and then, "
    "for each landmark, 1 / (1 + sum((h @ metric - landmark)**2)). a = slopes @ (y - origin). "
    "score = log(priors) + a + constants. The posteriors are softmax(score)."
)
_CALIBRATED = (
    " This model is calibrated, so take those scores with the calibration's shares in place of the "
    "priors, and let v = log(softmax(score)). The posteriors are then the softmax of the "
    "calibration's constants, where null is minus infinity, plus, for each of its terms, weight * "
    "log(1 + bend * clip(v, low, high)) / bend."
)
_WITH_FITTED_VALUES = (
    " A term whose score is fitted reads f = shares + a @ to_fitted in place of v. Add mix @ f "
    "too, unless mix is null."
)


def _levels(levels: Levels) -> list[Json]:
    return [*map(labels.to_json, levels.values.to_numpy()), *[None] * levels.has_null]


def _finite_or_null(values: Floats) -> list[Json]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _calibration(calibrator: Calibrator) -> dict[str, Json]:
    mix = calibrator.calibration.mix
    return {
        "shares": calibrator.shares.tolist(),
        "constants": _finite_or_null(calibrator.constants),
        "terms": msgspec.to_builtins(calibrator.terms),
        "mix": mix.tolist() if mix.size else None,
    }


def _formula(classifier: Classifier) -> str:
    is_flexible = isinstance(classifier, FlexibleClassifier)
    formula = _NORMALISED if classifier.feature_map.normalizes else ""
    formula += _OF_A_BASIS if is_flexible else _OF_GAUSSIANS
    if classifier.decision.calibrator:
        formula += _CALIBRATED + (_WITH_FITTED_VALUES if is_flexible else "")
    return formula


def _of_gaussians(classifier: Classifier) -> dict[str, Json]:
    gaussians = classifier.gaussians
    parameters: dict[str, Json] = {
        "features": list(classifier.features),
        "means": gaussians.means.tolist(),
        "centre": gaussians.centre.tolist(),
        "offsets": gaussians.offsets.tolist(),
        "whitening": gaussians.covariance.kept_factors().tolist(),
        "log_determinants": gaussians.covariance.log_determinants.tolist(),
        "categorical": {
            table.name: {
                "levels": _levels(table.seen),
                "log_probabilities": table.log_probabilities().tolist(),
            }
            for table in gaussians.categories
        },
    }
    if gaussians.is_shared:
        coef, intercept = classifier.linear_scores
        parameters["coef"] = coef.tolist()
        parameters["intercept"] = _finite_or_null(intercept)
    return parameters


def _of_a_basis(classifier: FlexibleClassifier) -> dict[str, Json]:
    functions = classifier.functions
    return {
        "features": list(classifier.feature_map.numbers),
        "clocks": dict(classifier.feature_map.clocks),
        "curves": msgspec.to_builtins(functions.curves),
        "ramps": msgspec.to_builtins(functions.ramps),
        "metric": functions.metric.tolist(),
        "landmarks": functions.landmarks.tolist(),
        "origin": classifier.origin.tolist(),
        "slopes": classifier.slopes.tolist(),
        "constants": classifier.readout.constants.tolist(),
        "to_fitted": classifier.readout.to_fitted.tolist(),
    }


def to_json(model: Model) -> str:
    """Everything needed to score complete rows, or for "fda" any rows, with the formula.

    Args:
        model: A model of any kind.
    """
    classifier = classifier_of(model)
    decision = classifier.decision
    parameters: dict[str, Json] = {
        "kind": model.kind,
        "formula": _formula(classifier),
        "classes": [labels.to_json(label) for label in decision.labels],
        "priors": decision.priors.tolist(),
        "costs": decision.costs.to_json() if decision.costs else None,
        "calibration": _calibration(decision.calibrator) if decision.calibrator else None,
        "normalize": classifier.feature_map.normalizes,
        "one_hot": {levels.column: _levels(levels) for levels in classifier.indicated},
    }
    if isinstance(classifier, FlexibleClassifier):
        parameters |= _of_a_basis(classifier)
    else:
        parameters |= _of_gaussians(classifier)
    return json.dumps(parameters, allow_nan=False)
