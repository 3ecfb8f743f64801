"""Counting the values in a batch that a model can't use: the missing and the unseen."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamgda.data.batch import Batch
from streamgda.data.columns import Column, names_in
from streamgda.data.labels import encode, keys_of
from streamgda.data.vocabulary import Vocabulary
from streamgda.features.feature_map import FeatureMap
from streamgda.features.reader import FeatureReader
from streamgda.jobs.scored import Scored
from streamgda.kernels.arrays import Mask
from streamgda.kernels.copy_rows import copy_rows
from streamgda.kernels.grade_rows import SOUND, grade_rows
from streamgda.stats.categories import Categories


def _columns_of_features(feature_map: FeatureMap) -> list[str]:
    """A vector's elements go by its name, so that a null embedding is one entry."""
    vectors = names_in(feature_map.widths)
    inputs = feature_map.gaussian_inputs
    return [str(item.column) if item.column in vectors else item.name for item in inputs]


def _has_known_dictionary(column: Column, levels: Vocabulary) -> bool:
    """If so, its rows needn't be looked at."""
    if not isinstance(column, pa.DictionaryArray) or column.type.value_type != levels.type:
        return False
    is_short = len(column.dictionary) <= min(len(column), len(levels))
    return is_short and all(key in levels.slots for key in keys_of(column.dictionary))


def _count_unseen(name: str, levels: Vocabulary, column: Column) -> int:
    if _has_known_dictionary(column, levels):
        return 0
    values = encode(column)
    keys = levels.matched(values.keys, values.type, f"Column {name!r}")
    unseen_codes = np.flatnonzero(levels.find(keys) < 0)
    return int(np.isin(values.codes, unseen_codes).sum()) if unseen_codes.size else 0


class Census:
    """Turns a batch into its counts."""

    def __init__(self, reader: FeatureReader, fitted: Sequence[Categories]) -> None:
        self._reader = reader
        self._columns = _columns_of_features(reader.feature_map)
        self._levels = {table.name: table.levels for table in fitted}

    def _missing(self, is_missing: Mask) -> dict[str, int]:
        features = defaultdict(list)
        for feature in np.flatnonzero(is_missing.any(axis=0)):
            features[self._columns[feature]].append(feature)
        return {name: int(is_missing[:, own].any(axis=1).sum()) for name, own in features.items()}

    def _unseen(self, batch: Batch) -> dict[str, int]:
        pairs = zip(self._levels.items(), self._reader.categories(batch), strict=True)
        return {name: _count_unseen(name, levels, column) for (name, levels), column in pairs}

    def __call__(self, batch: Batch) -> Scored:
        unseen = self._unseen(batch)
        block = self._reader.block(batch)
        _, worst = grade_rows(block)
        if worst == SOUND:
            return Scored(batch.rows, unseen=unseen)
        is_missing = np.isnan(copy_rows(block))
        incomplete_rows = int(is_missing.any(axis=1).sum())
        return Scored(batch.rows, incomplete_rows, self._missing(is_missing), unseen)
