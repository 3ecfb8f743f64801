"""Which columns are features, and reading them from a batch."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.data import arrow
from streamgda.data.batch import MATRIX, Batch, Column, Types, column_name
from streamgda.data.numbers import (
    as_matrix,
    as_numbers,
    is_feature,
    is_vector,
    not_numeric,
)
from streamgda.errors import InputError, listing, no_such_column
from streamgda.kernels.block import Block, column_lines
from streamgda.kernels.tiles import LARGEST, TYPES

_ELEMENT = re.compile(r"(.*)\[(0|[1-9]\d*)\]|x(0|[1-9]\d*)", re.DOTALL)


class Address(NamedTuple):
    """A whole column, or one element of a vector column."""

    column: str
    element: int | None = None

    @property
    def name(self) -> str:
        if self.element is None:
            return self.column
        return f"x{self.element}" if self.column == MATRIX else f"{self.column}[{self.element}]"


def locate(name: str, types: Types, place: str) -> Address:
    """Where a named feature lies."""
    if name in types:
        return Address(name)
    if match := _ELEMENT.fullmatch(str(name)):
        column = MATRIX if match[3] else match[1]
        if column in types and (is_vector(types[column]) or types[column] == pa.null()):
            element = int(match[3] or match[2])
            if column != MATRIX or element < types[MATRIX].list_size:
                return Address(column, element)
        name = name if column in types or match[3] else column
    if MATRIX in types:
        last = types[MATRIX].list_size - 1
        raise InputError(f"The array has no column {name!r}: its columns are x0 to x{last}.")
    raise no_such_column(name, types, place)


@dataclass(frozen=True)
class Inputs:
    """The columns that statistics or a model are about, whatever data they are found in."""

    names: tuple[str, ...]  # in the order of an array's columns
    categorical: tuple[str, ...] = ()
    widths: Mapping[str, int] = field(default_factory=dict)  # of vector columns
    spark_vectors: frozenset[str] = frozenset()  # those of them that are Spark's structs

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The Gaussian ones."""
        counted = set(self.categorical)
        return tuple(name for name in self.names if name not in counted)

    @cached_property
    def array_columns(self) -> list[int] | None:
        """Where each input lies in an array, if these are all of one's columns in another order."""
        if self.widths.get(MATRIX) != len(self.names):
            return None
        columns = {Address(MATRIX, j).name: j for j in range(len(self.names))}
        if self.names == tuple(columns) or columns.keys() != set(self.names):
            return None
        return [columns[name] for name in self.names]

    def as_array(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Rows whose columns follow `names`, as an array that `positional` reads."""
        return rows if self.array_columns is None else rows[:, np.argsort(self.array_columns)]

    @cached_property
    def positional(self) -> "Reader":
        """The reader for an array that has just these columns."""
        addresses = [Address(MATRIX, j) for j in self.array_columns or range(len(self.names))]
        return Reader(self, addresses, {MATRIX: len(addresses)})

    def select(self, names: Sequence[str]) -> "Inputs":
        """Some of these, in a new order."""
        chosen = []
        known = set(self.names)
        for name in names:
            elements = (Address(name, j).name for j in range(self.widths.get(name, 0)))
            found = [element for element in (name, *elements) if element in known]
            if not found:
                raise no_such_column(name, self.names, "The statistics")
            chosen += found
        if not chosen or len(set(chosen)) < len(chosen):
            raise InputError("Select at least one feature, and each only once.")
        categorical = tuple(name for name in chosen if name in self.categorical)
        return replace(self, names=tuple(chosen), categorical=categorical)

    def find(self, types: Types, place: str = "The input") -> "Reader":
        """Match by name, or by position in an array."""
        widths = dict(self.widths)
        if MATRIX in types:
            widths[MATRIX] = width = types[MATRIX].list_size
            if width == len(self.names):
                return self.positional
            if width != self.widths.get(MATRIX):
                raise InputError(
                    f"X has {width} columns, but {len(self.names)} were expected: "
                    f"{listing(self.names)}."
                )
        return Reader(self, [locate(name, types, place) for name in self.names], widths)

    def find_in(self, batch: Batch) -> "Reader":
        matrix = batch.columns.get(MATRIX)
        if matrix is not None and matrix.shape[1] == len(self.names):
            return self.positional
        reader = self.find(types := batch.types())
        reader.check(types, batch.origin)
        return reader


class Reader:
    """Reads the inputs from batches that have certain columns."""

    def __init__(self, inputs: Inputs, addresses: Sequence[Address], widths: Mapping[str, int]):
        where = dict(zip(inputs.names, addresses, strict=True))
        self.inputs = inputs
        self._widths = dict(widths)
        self._features = [where[name] for name in inputs.features]
        self._categorical = [where[name] for name in inputs.categorical]
        self.columns = list(dict.fromkeys(address.column for address in addresses))
        for column, element in addresses:
            if element is None:
                continue
            if column not in widths:  # It was flat columns when fitted.
                self._widths[column] = max(self._widths.get(column, 0), element + 1)
            elif element >= widths[column]:
                raise InputError(
                    f"There is no column {Address(column, element).name!r}, and the vector of "
                    f"that name has only {widths[column]} elements. Give the columns that were "
                    "fitted."
                )
        self._runs = [
            (column, [address.element for address in run])
            for column, run in groupby(self._features, key=lambda address: address.column)
        ]
        self._is_one_vector = len(self._runs) == 1 and self._is_whole(*self._runs[0])

    def _is_whole(self, column: str, elements: list[int | None]) -> bool:
        return len(elements) == self._widths.get(column) and elements == list(range(len(elements)))

    @property
    def values_per_row(self) -> int:
        return sum(self._widths.get(column, 1) for column in self.columns)

    def check(self, types: Types, place: str) -> None:
        """Refuse a schema that lacks a column, or has it as the wrong type."""
        for column in self.columns:
            if column not in types:
                raise no_such_column(column, types, place)
        for column, element in self._categorical:
            if element is not None and not is_vector(types[column]) and types[column] != pa.null():
                raise not_numeric(column, types[column], place)
        for column, elements in self._runs:
            fits = arrow.is_number if elements[0] is None else is_vector
            if not fits(types[column]) and types[column] != pa.null():
                raise not_numeric(column, types[column], place)

    def _vectors(self, batch: Batch, column: str) -> NDArray[Any]:
        if column == MATRIX:
            return batch.column(MATRIX)
        return as_matrix(batch, column, self._widths[column])

    def block(self, batch: Batch) -> Block:
        """The Gaussian features."""
        if self._is_one_vector:
            [(column, _)] = self._runs
            return Block.of_matrix(as_numbers(self._vectors(batch, column), column))
        lines: list[tuple[int, int, int, int]] = []
        owners = []
        for column, elements in self._runs:
            if elements[0] is None:
                values = batch.column(column)
                if len(values) != batch.rows:
                    raise InputError(f"{batch.origin}: column {column!r} lacks some of its rows.")
                if line := _plain_line(values):
                    lines.append(line)
                else:
                    values = as_numbers(values, column)
                    lines += column_lines(values, [0])
            else:
                values = self._vectors(batch, column)
                wanted = np.array(elements)
                if values.dtype == object:  # Its other columns may be text.
                    parts = [as_numbers(values[:, j], f"x{j}") for j in wanted]
                    values = np.stack(parts, axis=1)
                    wanted = np.arange(len(parts))
                values = as_numbers(values, column)
                lines += column_lines(values, wanted.tolist())
            owners.append(values)
        return Block(lines or [(0, 0, 0, 0)], batch.rows, len(self._features), owners)

    def categories(self, batch: Batch) -> list[Column]:
        return [
            batch.column(column) if element is None else self._vectors(batch, column)[:, element]
            for column, element in self._categorical
        ]

    def fault(self, batch: Batch, block: Block, row: int, remedy_if_missing: str) -> InputError:
        """The error for a row that holds a value out of range, or else a missing one."""
        values = block.part(row, row + 1).to_numpy()[0]
        sizes = np.nan_to_num(np.abs(values), nan=LARGEST, posinf=np.inf)
        j = int(np.argmax(sizes))
        if np.isnan(values[j]):
            problem = f"is missing (null, NaN or masked). {remedy_if_missing}"
        elif np.isinf(values[j]):
            problem = "is infinite. Fix the value, or make it null to mark it as missing."
        else:
            problem = f"is {values[j]:.3g}, so large that its square overflows. Rescale the column."
        return batch.fault(self._features[j].name, row, problem)


_BY_TYPE_ID = {pa.from_numpy_dtype(d).id: (code, d.itemsize) for d, code in TYPES.items()}


def _plain_line(values: Column) -> tuple[int, int, int, int] | None:
    """The layout of an Arrow column that needs no conversion, read without making a view."""
    if isinstance(values, np.ndarray) or values.null_count:
        return None
    code, size = _BY_TYPE_ID.get(values.type.id, (0, 0))
    if not size:
        return None
    return values.buffers()[1].address + values.offset * size, code, size, 0


def as_names(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if column_name(names) is not None else list(map(str, names))


def choose_inputs(
    types: Types,
    width_of: Callable[[str], int],
    *,
    features: Sequence[str] | None = None,
    exclude: Collection[str] = (),
    categorical: Collection[str] = (),
    roles: Mapping[str, str],
    reserved: Mapping[str, str],
) -> tuple[Inputs, dict[str, str]]:
    """The inputs, and the reason for each column that is left out.

    Columns with `roles`, such as the label, can't be inputs. `reserved` ones must be asked for.
    """
    for name in (*(features or ()), *exclude, *categorical):
        locate(name, types, "The source")
    for name in (*(features or ()), *categorical):
        if name in roles:
            raise InputError(f"{name!r} is the {roles[name]}, so it can't be a feature too.")
    if features is None:
        features = [
            name
            for name, kind in types.items()
            if name in categorical
            or (is_feature(kind) and name not in roles and name not in reserved)
        ]

    found: dict[str, str] = {}  # name: column
    widths: dict[str, int] = {}
    for name in dict.fromkeys((*features, *categorical)):
        column, element = locate(name, types, "The source")
        if column in exclude:
            continue
        if is_vector(types[column]):
            widths[column] = widths.get(column) or width_of(column)
            if element is not None and element >= widths[column]:
                raise InputError(f"There is no {name!r}: the column has {widths[column]} elements.")
        whole_vector = element is None and column in widths
        elements = range(widths[column]) if whole_vector else [element]
        for address in (Address(column, j) for j in elements):
            if found.setdefault(address.name, column) != column:
                raise InputError(
                    f"{address.name!r} names both a column and an element of a vector. Rename or "
                    "exclude one of them."
                )
    chosen = tuple(name for name in found if name not in exclude)
    if len(chosen) == widths.get(MATRIX):  # A whole array is matched by position from now on.
        chosen = tuple(Address(MATRIX, j).name for j in range(len(chosen)))

    used = {found[name] for name in chosen}
    left_out = dict.fromkeys(exclude, "excluded")
    for name, kind in types.items():
        if name not in used and name not in roles and not name.startswith("\0"):
            default = (
                "not chosen" if is_feature(kind) else f"not numeric ({arrow.value_type(kind)})"
            )
            left_out.setdefault(name, reserved.get(name, default))
    if not chosen:
        raise InputError(
            "There are no features to fit. Name some in features= or categorical=; the columns "
            f"left out are {listing(left_out) or 'none'}."
        )
    counted = tuple(name for name in chosen if name in categorical)
    spark_vectors = frozenset(name for name in widths if pa.types.is_struct(types[name]))
    return Inputs(chosen, counted, widths, spark_vectors), left_out
