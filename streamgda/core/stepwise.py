"""Forward selection of features by Wilks' lambda."""

import numpy as np
import pyarrow as pa

from streamgda.core.stats import Stats
from streamgda.errors import InputError, require_count, require_type

_TOLERANCE = 1e-8  # the least share of a column's variance that the chosen ones must leave


def select_features(stats: Stats, k: int | None = None) -> pa.Table:
    """Up to `k` features in order of entry, each the one that lowers Wilks' lambda most.

    A row has the feature, lambda once it is in, its partial R², and its F to enter with that F's
    degrees of freedom. Columns that the chosen ones explain are passed over.
    """
    require_type("stats", stats, Stats)
    stats.require("select_features", "pooled", "class")
    counts = stats.counts
    width = len(stats.features)
    if k is not None:
        require_count("k", k)
    if len(counts) < 2:
        raise InputError("There is only one class, so no feature tells classes apart.")
    within = stats.covariance()
    shares = counts / counts.sum()
    _, offsets = stats.moments.centred_means(stats.order)
    # What the chosen features leave of the between-class scatter is betweenᵀ·between. Keeping it
    # as a factor avoids subtracting the within-class scatter from the total.
    between = np.sqrt(shares)[:, None] * (offsets - shares @ offsets)
    variances = np.diag(within)
    most = min(k or width, width)
    residual = variances.copy()
    factor = np.zeros((most, width))
    start = np.square(between).sum(axis=0)
    steps = []
    wilks = 1.0

    for step in range(most):
        explained = np.square(between).sum(axis=0)
        freedom = counts.sum() - len(counts) - step
        residual[residual <= _TOLERANCE * variances] = 0.0
        useful = (residual > 0) | (
            explained > _TOLERANCE * np.where(variances > 0, variances, start)
        )
        if freedom <= 0 or not useful.any():
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(useful, explained / residual, -1.0)
        j = int(np.argmax(ratios >= ratios.max() * (1 - 1e-9)))  # Of equals, the first.
        partial = 1 / (1 + ratios[j])
        wilks *= partial
        f_to_enter = ratios[j] * freedom / (len(counts) - 1)
        steps.append(
            (stats.inputs.features[j], wilks, 1 - partial, f_to_enter, len(counts) - 1, freedom)
        )
        if not residual[j]:  # It separates classes without error: lambda can't fall further.
            break
        factor[step] = (within[j] - factor[:step, j] @ factor[:step]) / np.sqrt(residual[j])
        lead = between[:, j] / np.sqrt(residual[j])
        between = between - np.outer(lead, factor[step])
        between -= np.outer(lead, lead @ between) * partial / (1 + np.sqrt(partial))
        residual -= factor[step] ** 2

    numbers = ("wilks_lambda", "partial_r2", "f_to_enter", "df_between", "df_within")
    schema = pa.schema([("feature", pa.string()), *((name, pa.float64()) for name in numbers)])
    return pa.Table.from_pylist([dict(zip(schema.names, s, strict=True)) for s in steps], schema)
