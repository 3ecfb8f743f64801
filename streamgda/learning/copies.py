"""Copies of a row, as joins and oversampling make them, would vouch for it when it is left out."""

from dataclasses import replace

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.learning.sample import Sample

_FEWEST_DISTINCT = 50
_LEAST_CHANCE = 1e-3


def _log_chances(rows: Floats) -> Floats:
    """Of each row's values coming together by themselves, were the columns independent."""
    logs = np.zeros(len(rows))
    for column in rows.T:
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        logs += np.log(counts[places] / len(rows))
    return logs


def without_copies(sample: Sample) -> Sample:
    """Equal rows as one that has their weight, unless chance may have made them equal.

    In a table of few values, new rows will have twins too, so there each counts for itself.
    """
    inputs = np.column_stack([sample.values, *(own.codes for own in sample.levels.values())])
    as_bytes = np.ascontiguousarray(inputs).view(f"V{8 * inputs.shape[1]}")[:, 0]
    _, firsts, groups = np.unique(as_bytes, return_index=True, return_inverse=True)
    if not _FEWEST_DISTINCT <= len(firsts) < sample.rows:
        return sample
    truth = sample.labels.codes
    has_one_class = np.bincount(groups, truth != truth[firsts][groups]) == 0
    is_unlikely = _log_chances(inputs[firsts]) < np.log(_LEAST_CHANCE / len(firsts))
    stand_ins = np.where(
        (has_one_class & is_unlikely)[groups], firsts[groups], np.arange(sample.rows)
    )
    weights = np.bincount(stand_ins, sample.weights, sample.rows).astype(np.float64)
    return replace(sample, weights=weights).take(np.unique(stand_ins))
