"""Applying a feature map to the batches of one source."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import ARRAY, Column, ColumnKey, Types, no_such_column, title_of
from streamgda.data.labels import Encoded, encode
from streamgda.data.numbers import as_matrix, as_numbers, declared_width, is_vector, not_numeric
from streamgda.errors import InputError, listing
from streamgda.features.clocks import hands_of, is_clock
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.kernels.arrays import Array
from streamgda.kernels.block import Block, Line, column_lines
from streamgda.kernels.copy_rows import copy_rows
from streamgda.kernels.tiles import LARGEST, TYPES

# Arrow's types that need no conversion: the kernels' code for each, and its size.
_PLAIN = {pa.from_numpy_dtype(dtype).id: (code, dtype.itemsize) for dtype, code in TYPES.items()}


def _has_elements(kind: pa.DataType) -> bool:
    return is_vector(kind) or is_clock(kind)


def locate(wanted: Input, types: Types, holder: str) -> Input:
    """Where an input lies among some columns. A flat column of its name comes first."""
    if wanted.name in types:
        return Input(wanted.name)
    column, element = wanted
    if ARRAY in types:
        width = types[ARRAY].list_size
        if column is ARRAY and element is not None and element < width:
            return wanted
        raise InputError(
            f"The array has no column {wanted.name!r}: its columns are x0 to x{width - 1}."
        )
    if column in types and (_has_elements(types[column]) or types[column] == pa.null()):
        return wanted
    lacks_the_vector = column is not ARRAY and column not in types
    raise no_such_column(column if lacks_the_vector else wanted.name, types, holder)


def _check_clocks(feature_map: FeatureMap, types: Types, holder: str) -> None:
    for column in feature_map.clocks:
        kind = types.get(column, pa.null())
        if kind != pa.null() and not is_clock(kind):
            raise InputError(
                f"{holder}: {title_of(column)} holds {kind} values, where times were fitted. "
                "Convert it to timestamps or dates."
            )


def _vector_for_array(feature_map: FeatureMap, types: Types) -> ColumnKey | None:
    """The only column that could hold the array that was fitted."""
    if any(item.column is not ARRAY or item.name in types for item in feature_map.inputs):
        return None
    width = feature_map.widths.get(ARRAY, len(feature_map.inputs))
    fitting = [
        column
        for column, kind in types.items()
        if is_vector(kind) and declared_width(kind) in (None, width)
    ]
    return fitting[0] if len(fitting) == 1 else None


class _Run(NamedTuple):
    """Features in a row that come from one column."""

    column: ColumnKey
    elements: list[int] | None  # None for a flat column


def _runs(places: Sequence[Input]) -> list[_Run]:
    runs = []
    for (column, _), members in groupby(places, lambda p: (p.column, p.element is None)):
        elements = [place.element for place in members if place.element is not None]
        runs.append(_Run(column, elements or None))
    return runs


def _plain_line(values: Column) -> Line | None:
    """The layout of an Arrow column that needs no conversion, read without making a view."""
    if isinstance(values, np.ndarray) or values.type.id not in _PLAIN:
        return None
    code, size = _PLAIN[values.type.id]
    marks, data = values.buffers()
    validity = 8 * marks.address + values.offset if values.null_count else 0
    return Line(data.address + values.offset * size, code, size, 0, validity)


class FeatureReader:
    """Knows where each input lies in batches that have certain columns."""

    def __init__(
        self, feature_map: FeatureMap, places: Sequence[Input], widths: Mapping[ColumnKey, int]
    ) -> None:
        self.feature_map = feature_map
        self.columns = list(dict.fromkeys(place.column for place in places))
        roles = list(zip(places, feature_map.is_counted, strict=True))
        self._features = [place for place, is_counted in roles if not is_counted]
        self._categorical = [place for place, is_counted in roles if is_counted]
        self._widths = _widths_for(places, widths)
        self._runs = _runs(self._features)
        self._is_one_vector = len(self._runs) == 1 and self._is_whole(self._runs[0])

    @classmethod
    @lru_cache(maxsize=64)  # Making one takes longer than a call on one row.
    def by_position(cls, feature_map: FeatureMap) -> "FeatureReader":
        """For an array that has just these inputs."""
        places = [Input(ARRAY, j) for j in feature_map.array_columns]
        return cls(feature_map, places, {ARRAY: len(places)})

    @classmethod
    @lru_cache(maxsize=64)
    def by_name(cls, feature_map: FeatureMap) -> "FeatureReader":
        """For a table that has each input as a flat column."""
        return cls(feature_map, [Input(name) for name in feature_map.names], feature_map.widths)

    @classmethod
    def of_types(cls, feature_map: FeatureMap, types: Types, holder: str) -> "FeatureReader":
        """Match by name, or by position in an array."""
        if ARRAY in types:
            width = types[ARRAY].list_size
            if width == len(feature_map.inputs):
                return cls.by_position(feature_map)
            if width != feature_map.widths.get(ARRAY):
                raise InputError(
                    f"X has {width} columns, but {len(feature_map.inputs)} were expected: "
                    f"{listing(feature_map.names)}."
                )
        elif all(name in types for name in feature_map.names):
            return cls.by_name(feature_map)
        elif (column := _vector_for_array(feature_map, types)) is not None:
            width = feature_map.widths.get(ARRAY, len(feature_map.inputs))
            places = [Input(column, item.element) for item in feature_map.inputs]
            return cls(feature_map, places, {column: width})
        _check_clocks(feature_map, types, holder)
        places = [locate(item, types, holder) for item in feature_map.inputs]
        return cls(feature_map, places, feature_map.widths)

    @classmethod
    def of_batch(cls, feature_map: FeatureMap, batch: Batch) -> "FeatureReader":
        matrix = batch.columns.get(ARRAY)
        if matrix is not None and matrix.shape[1] == len(feature_map.inputs):
            return cls.by_position(feature_map)
        types = batch.types()
        reader = cls.of_types(feature_map, types, batch.origin)
        reader.check(types, batch.origin)
        return reader

    def _is_whole(self, run: _Run) -> bool:
        count = len(run.elements or ())
        return count == self._widths.get(run.column) and run.elements == list(range(count))

    @property
    def values_per_row(self) -> int:
        return sum(self._widths.get(column, 1) for column in self.columns)

    def check(self, types: Types, holder: str) -> None:
        """Refuse a schema that lacks a column, or has it as the wrong type."""
        for column in self.columns:
            if column not in types:
                raise no_such_column(column, types, holder)
        counted_elements = [run for run in _runs(self._categorical) if run.elements]
        _check_clocks(self.feature_map, types, holder)
        for column, elements in (*counted_elements, *self._runs):
            if column in self.feature_map.clocks:
                continue
            fits = arrow.is_number if elements is None else is_vector
            if not fits(types[column]) and types[column] != pa.null():
                raise not_numeric(title_of(column), types[column], holder)

    def _vectors(self, batch: Batch, column: ColumnKey) -> Array:
        if column is ARRAY:
            return batch.column(ARRAY)
        if column in self.feature_map.clocks:
            return hands_of(batch.column(column), self.feature_map.clocks[column])
        return as_matrix(batch, column, self._widths[column])

    def _flat_lines(self, batch: Batch, column: ColumnKey) -> tuple[list[Line], object]:
        """The layout of a run, and what holds its memory."""
        values = batch.column(column)
        if len(values) != batch.rows:
            raise InputError(f"{batch.origin}: {title_of(column)} lacks some of its rows.")
        if line := _plain_line(values):
            return [line], values
        numbers = as_numbers(values, title_of(column))
        return column_lines(numbers, [0]), numbers

    def _element_lines(
        self, batch: Batch, column: ColumnKey, elements: list[int]
    ) -> tuple[list[Line], object]:
        matrix = self._vectors(batch, column)
        if matrix.dtype == object:  # Its other columns may be text.
            titles = (title_of(Input(column, j).name) for j in elements)
            parts = [as_numbers(matrix[:, j], t) for j, t in zip(elements, titles, strict=True)]
            matrix = np.stack(parts, axis=1)
            elements = list(range(len(parts)))
        numbers = as_numbers(matrix, title_of(column))
        return column_lines(numbers, elements), numbers

    def block(self, batch: Batch) -> Block:
        """The Gaussian features."""
        block = self._as_stored(batch)
        return block.normalised(block.width) if self.feature_map.normalizes else block

    def _as_stored(self, batch: Batch) -> Block:
        if self._is_one_vector:
            column = self._runs[0].column
            return Block.of_matrix(as_numbers(self._vectors(batch, column), title_of(column)))
        lines = []
        owners = []
        for column, elements in self._runs:
            if elements is None:
                own_lines, owner = self._flat_lines(batch, column)
            else:
                own_lines, owner = self._element_lines(batch, column, elements)
            lines += own_lines
            owners.append(owner)
        return Block.of_columns(lines, batch.rows, owners)

    def categories(self, batch: Batch) -> list[Column]:
        return [
            batch.column(column) if element is None else self._vectors(batch, column)[:, element]
            for column, element in self._categorical
        ]

    def levels(self, batch: Batch) -> dict[str, Encoded]:
        """The categorical columns, by name."""
        columns = map(encode, self.categories(batch))
        return dict(zip(self.feature_map.categorical, columns, strict=True))

    def fault(self, batch: Batch, block: Block, row: int, remedy_if_missing: str) -> InputError:
        """The error for a row that holds a value out of range, or else a missing one."""
        [values] = copy_rows(block.row(row))
        worst = int(np.argmax(np.nan_to_num(np.abs(values), nan=LARGEST, posinf=np.inf)))
        value = values[worst]
        if np.isnan(value):
            problem = f"is missing (null, NaN or masked). {remedy_if_missing}"
        elif np.isinf(value):
            problem = "is infinite. Fix the value, or make it null to mark it as missing."
        else:
            problem = f"is {value:.3g}, so large that its square overflows. Rescale the column."
        return batch.fault(title_of(self._features[worst].name), row, problem)


def _widths_for(places: Sequence[Input], fitted: Mapping[ColumnKey, int]) -> dict[ColumnKey, int]:
    """A vector's width as fitted or, if it was flat columns then, up to its last input."""
    widths = dict(fitted)
    for place in places:
        column, element = place
        if element is None:
            continue
        if column not in fitted:
            widths[column] = max(widths.get(column, 0), element + 1)
        elif element >= fitted[column]:
            raise InputError(
                f"There is no column {place.name!r}, and the vector of that name has only "
                f"{fitted[column]} elements. Give the columns that were fitted."
            )
    return widths
