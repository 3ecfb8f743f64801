"""The pass that draws a sample.

Each row has a random key, from the seed and its number. The sample is the rows with the least keys,
and the least few of each class, so neither the source's order nor its chunks can skew it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamgda import limits
from streamgda.data.batch import Batch
from streamgda.data.hashes import row_hashes
from streamgda.data.labels import encode_role
from streamgda.engine.reduction import Reduction
from streamgda.features.reader import FeatureReader
from streamgda.kernels.arrays import Codes, Mask
from streamgda.kernels.copy_rows import copy_rows
from streamgda.learning.sample import Sample, rows_of
from streamgda.stats.rows import Rows

_MOST_VALUES = 1 << 22
_FEWEST_ROWS = 2000
_MOST_OF_A_RARE_CLASS = 500


def _chosen(keys: NDArray[np.uint64], classes: Codes, size: int) -> Mask:
    """A class's quota only falls as more classes appear, so no row is ever wanted back."""
    if len(keys) <= size:
        return np.ones(len(keys), bool)
    chosen = keys < np.partition(keys, size)[size]
    count = int(classes.max()) + 1
    quota = np.clip(size // (2 * count), 1, _MOST_OF_A_RARE_CLASS)
    is_short = np.bincount(classes[chosen], minlength=count) < quota
    rare = np.flatnonzero(is_short[classes])
    rare = rare[np.lexsort((keys[rare], classes[rare]))]
    ranks = np.arange(len(rare)) - np.searchsorted(classes[rare], classes[rare])
    chosen[rare[ranks < quota]] = True
    return chosen


@dataclass(frozen=True)
class Sampling(Reduction[Sample | None]):
    """None stands for no rows."""

    reader: FeatureReader
    missing: str
    seed: int
    most_rows: int

    task = "Sampling"

    @property
    def _size(self) -> int:
        affordable = max(_MOST_VALUES // len(self.reader.feature_map.inputs), _FEWEST_ROWS)
        return min(self.most_rows, affordable)

    def zero(self) -> None:
        return None

    def add(self, state: Sample | None, batch: Batch) -> Sample | None:
        rows = Rows(batch, self.reader, self.missing)
        labels = rows.labels
        if not labels.keys:
            return state
        is_kept = labels.codes >= 0
        classes = labels.codes[is_kept]
        weights = np.ones(batch.rows) if rows.weights is None else rows.weights
        class_weights = np.bincount(classes, weights[is_kept]).astype(np.float64)
        numbers = batch.source_row_numbers()
        keys = row_hashes(numbers, self.seed, "sample")
        is_kept[is_kept] = _chosen(keys[is_kept], classes, self._size)
        groups = batch.groups and encode_role(batch, batch.groups)
        sample = Sample(
            keys=keys[is_kept],
            numbers=numbers[is_kept],
            weights=weights[is_kept],
            values=copy_rows(rows.block, is_kept),
            levels={name: rows_of(own, is_kept) for name, own in rows.levels.items()},
            labels=rows_of(labels, is_kept),
            groups=groups and rows_of(groups, is_kept),
            class_weights=class_weights,
            source_rows=len(classes),
        )
        return self.merge(state, sample)

    def merge(self, state: Sample | None, other: Sample | None) -> Sample | None:
        if state is None or other is None:
            return state or other
        labels = state.labels_with(other)
        limits.check_distinct(labels.keys, "The label")
        chosen = _chosen(np.concatenate([state.keys, other.keys]), labels.codes, self._size)
        mine, theirs = np.split(chosen, [len(state.keys)])
        return state.take(mine).plus(other.take(theirs))
