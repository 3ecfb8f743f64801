"""Some rows of a source, held in memory, that stand for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import ColumnKey, StoredColumn, title_of
from streamgda.data.labels import Encoded, to_arrow
from streamgda.data.vocabulary import Vocabulary
from streamgda.features.feature_map import FeatureMap
from streamgda.kernels.arrays import Floats, Indices, Mask


def rows_of(column: Encoded, chosen: Mask | Indices) -> Encoded:
    """Without the values that only other rows have."""
    taken = Encoded(column.keys, column.type, column.codes[chosen])
    return taken.only(taken.codes >= 0)


def _joined(first: Encoded, second: Encoded, what: str) -> tuple[Encoded, Indices]:
    """With the codes that the second's keys have there."""
    values, slots = Vocabulary.of(first.keys, first.type).extended(second.keys, second.type, what)
    codes = np.append(slots, -1).astype(np.int32)[second.codes]
    return Encoded(list(values.slots), values.type, np.concatenate([first.codes, codes])), slots


def _to_arrow(column: Encoded) -> pa.Array:
    values = to_arrow(column.keys, column.type) if column.keys else pa.nulls(0, column.type)
    with_null = pa.concat_arrays([values, pa.nulls(1, column.type)])
    return with_null.take(arrow.wrap(column.codes % len(with_null)))


@dataclass(frozen=True, eq=False)
class Sample:
    keys: NDArray[np.uint64]  # random
    numbers: Indices  # of the rows, in the source
    weights: Floats
    values: Floats  # (rows, numeric inputs)
    levels: Mapping[str, Encoded]  # by categorical column
    labels: Encoded  # Its keys are all the source's classes.
    groups: Encoded | None
    class_weights: Floats  # in the whole source, by the labels' codes
    source_rows: int

    @property
    def rows(self) -> int:
        return len(self.keys)

    @property
    def classes(self) -> Vocabulary:
        return Vocabulary.of(self.labels.keys, self.labels.type)

    def take(self, chosen: Mask | Indices) -> "Sample":
        return replace(
            self,
            keys=self.keys[chosen],
            numbers=self.numbers[chosen],
            weights=self.weights[chosen],
            values=self.values[chosen],
            levels={name: rows_of(own, chosen) for name, own in self.levels.items()},
            labels=self.labels._replace(codes=self.labels.codes[chosen]),
            groups=self.groups and rows_of(self.groups, chosen),
        )

    def first(self, most: int) -> "Sample":
        return self.take(np.arange(min(most, self.rows)))

    def labels_with(self, other: "Sample") -> Encoded:
        return _joined(self.labels, other.labels, "The label")[0]

    def plus(self, other: "Sample") -> "Sample":
        labels, slots = _joined(self.labels, other.labels, "The label")
        class_weights = np.zeros(len(labels.keys))
        class_weights[slots] = other.class_weights
        class_weights[: len(self.class_weights)] += self.class_weights
        levels = {
            name: _joined(own, other.levels[name], title_of(name).capitalize())[0]
            for name, own in self.levels.items()
        }
        return Sample(
            keys=np.concatenate([self.keys, other.keys]),
            numbers=np.concatenate([self.numbers, other.numbers]),
            weights=np.concatenate([self.weights, other.weights]),
            values=np.concatenate([self.values, other.values]),
            levels=levels,
            labels=labels,
            groups=self.groups and other.groups and _joined(self.groups, other.groups, "groups")[0],
            class_weights=class_weights,
            source_rows=self.source_rows + other.source_rows,
        )

    def dealt(self) -> "Sample":
        """With sorted classes, whose rows are dealt evenly, so that any run of rows is a sample.

        The weights then have a mean of 1, and give each class its share of the source.
        """
        classes, order = self.classes.sorted()
        codes = np.argsort(order).astype(np.int32)[self.labels.codes]
        class_weights = self.class_weights[order]
        weights = self.weights * (class_weights / np.bincount(codes, self.weights))[codes]
        by_class = np.lexsort((self.keys, codes))
        own = codes[by_class]
        firsts = np.searchsorted(own, own)
        phases = self.keys[by_class[firsts]] % 1024 / 1024
        places = (np.arange(self.rows) - firsts + phases) / np.bincount(codes)[own]
        relabelled = replace(
            self,
            weights=weights / weights.mean(),
            labels=Encoded(list(classes.slots), classes.type, codes),
            class_weights=class_weights,
        )
        return relabelled.take(by_class[np.argsort(places, kind="stable")])

    def to_batch(self, feature_map: FeatureMap) -> Batch:
        """With each input as a flat column."""
        numbers = zip(feature_map.numbers, self.values.T, strict=True)
        columns = dict[ColumnKey, StoredColumn](numbers)
        columns.update((name, _to_arrow(own)) for name, own in self.levels.items())
        return Batch(columns, self.rows, origin="A sample of the source")
