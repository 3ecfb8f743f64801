"""The candidates that `tune` compares."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from streamgda.errors import InputError, require_choice
from streamgda.features.feature_map import FeatureMap
from streamgda.model.settings import SETTING_NAMES

Grid: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]]
Candidate: TypeAlias = dict[str, Any]  # keywords of `Settings`, which checks them

DEFAULT_GRID = {"pooling": [1.0, 0.75, 0.5, 0.25, 0.0], "shrinkage": [0.0, 0.01, 0.1, 0.5, 1.0]}

_WIDE = 64  # features
_BYTES_FOR_VECTORS = 2.5e9
# Pooling and shrinkage. The second list starts with those that suit the fewest rows.
_SHARED_FOR_VECTORS = [(1.0, shrinkage) for shrinkage in (0.0, 0.03, 0.1, 0.3, 0.6, 1.0)]
_OWN_FOR_VECTORS = [
    (0.75, 0.6), (0.9, 0.3), (0.5, 0.6), (0.5, 0.1), (0.75, 0.1), (0.0, 0.6), (0.0, 0.1),
    (0.0, 1.0), (0.0, 0.0),
]  # fmt: skip


def is_of_vectors(feature_map: FeatureMap) -> bool:
    inputs = feature_map.gaussian_inputs
    elements = sum(item.column in feature_map.widths for item in inputs)
    return (len(inputs) if feature_map.normalizes else elements) > _WIDE


def grid_for_vectors(width: int, classes: int, folds: int) -> list[Candidate]:
    """A class has few rows for so many features, and each covariance of its own is large."""
    own_covariances = 8 * max(classes, 1) * width**2 * folds
    # Their statistics take about as much as two models, and a model holds its factors twice.
    affordable = max(int(_BYTES_FOR_VECTORS / (1.5 * own_covariances)) - 2, 0)
    pairs = [*_SHARED_FOR_VECTORS, *_OWN_FOR_VECTORS[:affordable]]
    return [{"pooling": pooling, "shrinkage": shrinkage} for pooling, shrinkage in pairs]


def _choices(values: object) -> list[object]:
    return list(values) if isinstance(values, list | tuple | range | np.ndarray) else [values]


def candidates_in(grid: Grid) -> list[Candidate]:
    candidates = []
    for options in grid if isinstance(grid, Sequence) else [grid]:
        if not isinstance(options, Mapping):
            raise InputError('A grid maps options to their values, as in {"pooling": [0, 1]}.')
        for name in options:
            require_choice("Each key of the grid", name, SETTING_NAMES)
        combinations = product(*map(_choices, options.values()))
        candidates += [dict(zip(options, values, strict=True)) for values in combinations]
    if not candidates:
        raise InputError("The grid has no candidates. Give each option at least one value.")
    return candidates


def as_columns(candidates: Sequence[Candidate]) -> dict[str, pa.Array]:
    columns = {}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        values = [candidate.get(name) for candidate in candidates]
        try:
            columns[name] = pa.array(values)
        except (pa.ArrowException, TypeError):  # such as numbers beside "auto"
            columns[name] = pa.array([None if value is None else str(value) for value in values])
    return columns
