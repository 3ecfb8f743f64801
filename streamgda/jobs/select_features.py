"""Forward selection of features by Wilks' lambda."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamgda.errors import InputError, require_count
from streamgda.kernels.arrays import Floats
from streamgda.stats.em.completion import Structure, numeric_totals
from streamgda.stats.stats import Stats, totals_of

_TOLERANCE = 1e-8  # the least share of a column's variance that the chosen ones must leave


class _Step(NamedTuple):
    feature: str
    wilks_lambda: float
    partial_r2: float
    f_to_enter: float
    df_between: float
    df_within: float


class _Remainder:
    """What the chosen features leave of the scatter within classes, and of that between them."""

    def __init__(self, within: Floats, between: Floats, most: int) -> None:
        self._within = within
        self._variances = np.diag(within)
        self._residual = self._variances.copy()
        self._factor = np.zeros((most, len(within)))  # Cholesky's, a row for each chosen feature
        self._chosen = 0
        # That scatter is betweenᵀ·between. As a factor it needs no subtraction from the total.
        self._between = between
        spread = np.square(between).sum(axis=0)
        self._least_useful = _TOLERANCE * np.where(self._variances > 0, self._variances, spread)

    def best(self) -> tuple[int, float] | None:
        """The feature with the largest ratio of between to within, and that ratio."""
        explained = np.square(self._between).sum(axis=0)
        self._residual[self._residual <= _TOLERANCE * self._variances] = 0.0
        is_useful = (self._residual > 0) | (explained > self._least_useful)
        if not is_useful.any():
            return None
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(is_useful, explained / self._residual, -1.0)
        feature = int(np.argmax(ratios >= ratios.max() * (1 - 1e-9)))  # Of equals, the first.
        return feature, ratios[feature]

    def choose(self, feature: int, partial_lambda: float) -> None:
        earlier = self._factor[: self._chosen]
        deviation = np.sqrt(self._residual[feature])
        row = (self._within[feature] - earlier[:, feature] @ earlier) / deviation
        lead = self._between[:, feature] / deviation
        between = self._between - np.outer(lead, row)
        between -= np.outer(lead, lead @ between) * partial_lambda / (1 + np.sqrt(partial_lambda))
        self._between = between
        self._residual -= row**2
        self._factor[self._chosen] = row
        self._chosen += 1


def select_features(stats: Stats, k: int | None = None) -> pa.Table:
    """Features in order of entry, each the one that lowers Wilks' lambda most.

    A row has the feature, lambda once it is in, its partial R², and its F to enter with that F's
    degrees of freedom. Columns that the chosen ones explain are passed over.

    Args:
        stats: Statistics with pooled or class scatter.
        k: The most features to choose. By default, all.
    """
    totals = totals_of(stats)
    totals.feature_map.refuse_basis("select_features", "The summary says which columns matter")
    totals.require("select_features", "pooled", "class")
    if k is not None:
        require_count("k", k)
    totals = numeric_totals(totals, Structure(is_shared=True, is_diagonal=False))
    slots = totals.order
    if len(slots) < 2:
        raise InputError("There is only one class, so no feature tells classes apart.")
    names = totals.feature_map.features
    counts = totals.moments.weights(slots)
    shares = counts / counts.sum()
    _, offsets = totals.moments.centred_means(slots)
    between = np.sqrt(shares)[:, None] * (offsets - shares @ offsets)
    most = min(k or len(names), len(names))
    remainder = _Remainder(totals.moments.pooled_covariance(slots), between, most)

    steps: list[_Step] = []
    wilks = 1.0
    df_between = len(counts) - 1
    while len(steps) < most:
        df_within = counts.sum() - len(counts) - len(steps)
        best = remainder.best()
        if df_within <= 0 or best is None:
            break
        feature, ratio = best
        partial_lambda = 1 / (1 + ratio)
        wilks *= partial_lambda
        f_to_enter = ratio * df_within / df_between
        steps.append(
            _Step(names[feature], wilks, 1 - partial_lambda, f_to_enter, df_between, df_within)
        )
        if np.isinf(ratio):  # It separates classes without error: lambda can't fall further.
            break
        remainder.choose(feature, partial_lambda)

    types = {name: pa.string() if name == "feature" else pa.float64() for name in _Step._fields}
    return pa.Table.from_pylist([step._asdict() for step in steps], pa.schema(types))
