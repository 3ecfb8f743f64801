"""Rows given as dictionaries or as a Series, as a service gets them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from streamgda.data.batch import Batch
from streamgda.data.columns import ARRAY, as_column, by_name, is_instance, with_flat_cells
from streamgda.data.frames import as_batch
from streamgda.errors import InputError
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import Levels, spans
from streamgda.kernels.arrays import Array, Codes, Floats
from streamgda.kernels.block import Block

Record: TypeAlias = Mapping[Any, Any]


def records_in(data: object, feature_map: FeatureMap) -> Sequence[Record] | None:
    """A Series is one if its index names some input."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, Mapping):
        return [data]
    if isinstance(data, list | tuple):
        return data if data and isinstance(data[0], Mapping) else None
    if is_instance(data, "pandas", "Series"):
        names = data.index.tolist()
        if not feature_map.columns.isdisjoint(map(str, names)):
            return [dict(zip(names, data.tolist(), strict=True))]
    return None


def _objects(values: Sequence[object]) -> Array:
    return with_flat_cells(np.fromiter(values, object, len(values)))


def _of_records(records: Sequence[Record], feature_map: FeatureMap) -> Batch:
    """As a frame would hold them: a key that only some have is missing in the others."""
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("Only some of the rows are dictionaries. Give them all in one way.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    first = records[0]
    is_by_column = len(records) == 1 and any(np.ndim(first.get(n, 0)) for n in feature_map.names)
    if is_by_column:
        columns = [as_column(first[key], f"column {key!r}") for key in keys]
    else:
        columns = [_objects([record.get(key) for record in records]) for key in keys]
    if len(set(map(len, columns))) > 1:
        raise InputError("The columns differ in length. Give one value a row in each.")
    return Batch(by_name(map(str, keys), columns, "The input"), len(columns[0]) if keys else 1)


def as_rows(data: object, feature_map: FeatureMap) -> Batch:
    """Like `as_batch`. Another Series is a column of vectors, or else one row of an array."""
    if records := records_in(data, feature_map):
        return _of_records(records, feature_map)
    if not is_instance(data, "pandas", "Series"):
        return as_batch(data)
    column = feature_map.lone_vector
    if column is not None and len(data) and np.ndim(data.iloc[0]):
        return Batch({"X" if column is ARRAY else column: as_column(data, "X")}, len(data))
    if column is None and not is_instance(data.index, "pandas", "RangeIndex"):
        return _of_records([data.to_dict()], feature_map)  # The error will name a column.
    return as_batch(np.asarray(data)[None])


def _as_floats(values: list[Any]) -> Floats:
    """NumPy would read text and times as numbers too."""
    array = np.array(values)
    if array.dtype == object and all(v is None or isinstance(v, int | float) for v in array.flat):
        return array.astype(np.float64)
    if array.dtype.kind not in "fiub":
        raise TypeError
    return array


def _number_of(value: object, levels: Levels) -> int:
    """Among the levels, or -1. A KeyError says that only a full match of types can tell."""
    if value is None:
        return levels.null_number
    if type(value) is str and levels.values.type == pa.string():
        return levels.values.slots.get(value, -1)
    return levels.values.slots[value]  # type: ignore[index]


class RecordReader:
    """The short way from plain values to the kernel. A batch costs many times a row."""

    def __init__(
        self, feature_map: FeatureMap, indicated: Sequence[Levels], counted: Sequence[Levels]
    ) -> None:
        self._feature_map = feature_map
        self._numbers = len(feature_map.numbers)
        self._width = self._numbers + sum(map(len, indicated))
        self._indicated = list(zip(indicated, spans(indicated, self._numbers), strict=True))
        self._counted = counted
        flat = {}
        vectors = defaultdict(list)
        for place, item in enumerate(feature_map.gaussian_inputs):
            if item.column is not ARRAY and item.column in feature_map.widths:
                vectors[item.column].append((place, item.element))
            else:
                flat[item.name] = place
        self._flat_names = list(flat)
        self._flat_places = np.array(list(flat.values()), np.intp)
        self._vectors = {column: np.array(pairs).T for column, pairs in vectors.items()}

    def _numbers_into(self, matrix: Floats, records: Sequence[Record]) -> None:
        flat = _as_floats([[record[name] for name in self._flat_names] for record in records])
        if flat.ndim != 2:
            raise TypeError
        matrix[:, self._flat_places] = flat
        for column, (places, elements) in self._vectors.items():
            shape = len(records), self._feature_map.widths[column]
            vectors = _as_floats([record[column] for record in records]).reshape(shape)
            matrix[:, places] = vectors[:, elements]

    def _read(self, records: Sequence[Record]) -> tuple[Block, Codes]:
        matrix = np.zeros((len(records), self._width))
        self._numbers_into(matrix, records)
        for row, record in zip(matrix, records, strict=True) if self._indicated else ():
            for levels, span in self._indicated:
                number = _number_of(record[levels.column], levels)
                if number < 0:
                    row[span] = np.nan
                else:
                    row[span.start + number] = 1
        numbers = [[_number_of(r[own.column], own) for r in records] for own in self._counted]
        block = Block.of_matrix(matrix)
        if self._feature_map.normalizes:
            block = block.normalised(self._numbers)
        return block, np.array(numbers, np.int32)

    def read(self, records: Sequence[Record]) -> tuple[Block, Codes] | None:
        """The features, and each counted column's level numbers; or None for anything unusual."""
        if self._feature_map.clocks:
            return None
        try:
            return self._read(records)
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
