"""A model as JSON: its parameters, and the formula that uses them."""

import json
import math

from streamgda.data import labels
from streamgda.model.model import Model, classifier_of
from streamgda.storage.outputs import OutputKind, opens_with
from streamgda.text import Json

JSON_FILE = OutputKind("a JSON export", (".json",), opens_with(rb'\{"kind": "\w+", "formula": '))

_FORMULA = (
    "z is whitening[g] times (x - centre - offsets[k]): a matrix product, or element by element if "
    "whitening[g] is a vector. g is 0 if there is one whitening, else k. score[k] = log(priors[k]) "
    "- (log_determinants[g] + sum(z**2)) / 2, plus log_probabilities[k][level] of each categorical "
    "column. The posteriors are softmax(score)."
)


def to_json(model: Model) -> str:
    """Everything needed to score complete rows, with the formula.

    Args:
        model: A model of any kind.
    """
    classifier = classifier_of(model)
    gaussians = classifier.gaussians
    decision = classifier.decision
    parameters: dict[str, Json] = {
        "kind": model.kind,
        "formula": _FORMULA,
        "classes": [labels.to_json(label) for label in decision.labels],
        "features": list(classifier.feature_map.features),
        "priors": decision.priors.tolist(),
        "costs": decision.costs.to_json() if decision.costs else None,
        "means": gaussians.means.tolist(),
        "centre": gaussians.centre.tolist(),
        "offsets": gaussians.offsets.tolist(),
        "whitening": gaussians.covariance.kept_factors().tolist(),
        "log_determinants": gaussians.covariance.log_determinants.tolist(),
        "categorical": {
            table.name: {
                "levels": [labels.to_json(level) for level in table.values],
                "log_probabilities": table.log_probabilities().tolist(),
            }
            for table in gaussians.categories
        },
    }
    if gaussians.is_shared:
        coef, intercept = classifier.linear_scores
        parameters["coef"] = coef.tolist()
        parameters["intercept"] = [b if math.isfinite(b) else None for b in intercept.tolist()]
    return json.dumps(parameters, allow_nan=False)
