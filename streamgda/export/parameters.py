"""A model as JSON: its parameters, and the formula that uses them."""

import json
import math

import msgspec

from streamgda.calibration.calibration import Calibrator
from streamgda.data import labels
from streamgda.kernels.arrays import Floats
from streamgda.model.model import Model, classifier_of
from streamgda.stats.categories import Categories
from streamgda.storage.outputs import OutputKind, opens_with
from streamgda.text import Json

JSON_FILE = OutputKind("a JSON export", (".json",), opens_with(rb'\{"kind": "\w+", "formula": '))

_FORMULA = (
    "z is whitening[g] times (x - centre - offsets[k]): a matrix product, or element by element if "
    "whitening[g] is a vector. g is 0 if there is one whitening, else k. score[k] = log(priors[k]) "
    "- (log_determinants[g] + sum(z**2)) / 2, plus log_probabilities[k][level] of each categorical "
    "column. The posteriors are softmax(score). x ends with a 1 or a 0 for each level of each "
    "one_hot column."
)
_CALIBRATED_FORMULA = (
    " This model is calibrated, so take those scores with the calibration's shares in place of the "
    "priors, and let v = log(softmax(score)). The posteriors are then the softmax of the "
    "calibration's constants, where null is minus infinity, plus, for each of its terms, weight * "
    "log(1 + bend * clip(v, low, high)) / bend."
)


def _levels(table: Categories) -> list[Json]:
    return [*map(labels.to_json, table.values), *[None] * table.seen.has_null]


def _finite_or_null(values: Floats) -> list[Json]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _calibration(calibrator: Calibrator) -> dict[str, Json]:
    return {
        "shares": calibrator.shares.tolist(),
        "constants": _finite_or_null(calibrator.constants),
        "terms": msgspec.to_builtins(calibrator.terms),
    }


def to_json(model: Model) -> str:
    """Everything needed to score complete rows, with the formula.

    Args:
        model: A model of any kind but "fda".
    """
    classifier = classifier_of(model)
    classifier.feature_map.refuse_basis("Export", "Score with the library, from its .gda file")
    gaussians = classifier.gaussians
    decision = classifier.decision
    parameters: dict[str, Json] = {
        "kind": model.kind,
        "formula": _FORMULA + (_CALIBRATED_FORMULA if decision.calibrator else ""),
        "classes": [labels.to_json(label) for label in decision.labels],
        "features": list(classifier.features),
        "priors": decision.priors.tolist(),
        "costs": decision.costs.to_json() if decision.costs else None,
        "calibration": _calibration(decision.calibrator) if decision.calibrator else None,
        "means": gaussians.means.tolist(),
        "centre": gaussians.centre.tolist(),
        "offsets": gaussians.offsets.tolist(),
        "whitening": gaussians.covariance.kept_factors().tolist(),
        "log_determinants": gaussians.covariance.log_determinants.tolist(),
        "one_hot": {table.name: _levels(table) for table in gaussians.encoded},
        "categorical": {
            table.name: {
                "levels": _levels(table),
                "log_probabilities": table.log_probabilities().tolist(),
            }
            for table in gaussians.categories
        },
    }
    if gaussians.is_shared:
        coef, intercept = classifier.linear_scores
        parameters["coef"] = coef.tolist()
        parameters["intercept"] = _finite_or_null(intercept)
    return json.dumps(parameters, allow_nan=False)
