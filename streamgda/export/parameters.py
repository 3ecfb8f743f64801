"""A model as JSON: its parameters, and the formula that uses them."""

import json
import math

from streamgda.data import labels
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


def _levels(table: Categories) -> list[Json]:
    return [*map(labels.to_json, table.values), *[None] * table.seen.has_null]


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
        "features": list(classifier.features),
        "priors": decision.priors.tolist(),
        "costs": decision.costs.to_json() if decision.costs else None,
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
        parameters["intercept"] = [b if math.isfinite(b) else None for b in intercept.tolist()]
    return json.dumps(parameters, allow_nan=False)
