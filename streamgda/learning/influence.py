"""How much a flexible model relies on each input column."""

from collections import defaultdict

import numpy as np
from numpy.random import Generator

from streamgda.features.basis import Functions
from streamgda.features.feature_map import FeatureMap
from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.copy_rows import copy_rows
from streamgda.kernels.expand import expand
from streamgda.kernels.form import affine_form
from streamgda.learning.ridge import Examples

_ROWS_IN_ALL = 50_000
_MOST_ROWS = 2000
_FEWEST_ROWS = 100


def _places(feature_map: FeatureMap, functions: Functions) -> dict[str, list[int]]:
    """Where each column lies in a block of inputs."""
    places = defaultdict(list)
    for place, column in enumerate(functions.columns(feature_map.columns_of_numbers)):
        places[column].append(place)
    return places


def influence(
    feature_map: FeatureMap,
    functions: Functions,
    slopes: Floats,
    examples: Examples,
    random: Generator,
) -> dict[str, float]:
    """The share of the fitted values' variance that involves each column, found by shuffling it."""
    places = _places(feature_map, functions)
    count = min(max(_ROWS_IN_ALL // max(len(places), 1), _FEWEST_ROWS), _MOST_ROWS)
    examples = examples.last(count)
    inputs = copy_rows(examples.inputs)
    to_fitted = affine_form(slopes.T, np.zeros(examples.classes))

    def fitted() -> Floats:
        out = np.empty((examples.rows, examples.classes))
        return expand(functions.expansion, Block.of_matrix(inputs), out, to_fitted)

    def spread(changes: Floats) -> float:
        return float(examples.weights @ np.square(changes).sum(axis=1))

    before = fitted()
    order = random.permutation(examples.rows)
    whole = spread(before - before[order])
    shares = {}
    for column, own in places.items():
        kept = inputs[:, own]
        inputs[:, own] = kept[order]
        shares[column] = min(spread(fitted() - before) / whole, 1.0) if whole else 0.0
        inputs[:, own] = kept
    return shares
