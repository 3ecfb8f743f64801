"""Counting the values in a batch that a model can't use: the missing and the unseen."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamgda.data.labels import Encoded
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import Levels
from streamgda.jobs.scored import Scored
from streamgda.kernels.arrays import Mask
from streamgda.kernels.copy_rows import copy_rows
from streamgda.model.classifier import Features
from streamgda.stats.categories import Categories


def count_unseen(levels: Levels, values: Encoded) -> int:
    return int(np.count_nonzero((levels.numbers_of_rows(values) < 0) & (values.codes >= 0)))


class Census:
    """Turns a batch into its counts."""

    def __init__(self, feature_map: FeatureMap, fitted: Sequence[Categories]) -> None:
        self._columns = feature_map.columns_of_numbers  # So a null embedding is one entry.
        self._levels = [table.seen for table in fitted]

    def _missing(self, is_missing: Mask) -> dict[str, int]:
        features = defaultdict(list)
        for feature in np.flatnonzero(is_missing.any(axis=0)):
            features[self._columns[feature]].append(feature)
        return {name: int(is_missing[:, own].any(axis=1).sum()) for name, own in features.items()}

    def __call__(self, features: Features) -> Scored:
        """Of rows that have been scored."""
        batch = features.batch
        unseen = {
            own.column: count_unseen(own, features.values[own.column]) for own in self._levels
        }
        if features.block.is_known_complete:
            return Scored(batch.rows, unseen=unseen)
        is_missing = np.isnan(copy_rows(features.block)[:, : len(self._columns)])
        incomplete_rows = int(is_missing.any(axis=1).sum())
        return Scored(batch.rows, incomplete_rows, self._missing(is_missing), unseen)
