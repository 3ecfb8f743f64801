"""Rows in memory, from whichever library, as named columns."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.data import arrow, polars
from streamgda.data.metadata import Marks, unlabelled_marks
from streamgda.errors import InputError, listing, no_such_column

Column: TypeAlias = NDArray[Any] | pa.Array
Types: TypeAlias = Mapping[str, pa.DataType]
_ARROW_TABLES: tuple[Any, ...] = (pa.Table, pa.RecordBatch)

# Names for what has none. No file has a column that starts with NUL.
MATRIX = "\0X"
LABEL = "\0label"
WEIGHTS = "\0weights"


@dataclass(slots=True)
class Batch:
    """`rows` rows of some columns, and where they came from."""

    columns: Mapping[str, Column | pa.ChunkedArray]
    rows: int
    start: int = 0  # the first row, within the columns
    origin: str = "The input"
    offset: int = 0  # the number, within the origin, of the columns' first row
    before: int = 0  # the rows of the source that precede the origin
    chosen: NDArray[np.intp] | None = field(default=None, repr=False)  # if not all rows from start
    unlabelled: Marks = field(default_factory=dict)

    def column(self, name: str) -> Column:
        values = self.columns[name]
        if self.chosen is not None:
            values = values[self.start : self.start + int(self.chosen[-1]) + 1]
        elif len(values) != self.rows:
            values = values[self.start : self.start + self.rows]
        if isinstance(values, pa.ChunkedArray):
            values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        if self.chosen is None:
            return values
        if isinstance(values, np.ndarray):
            return values[self.chosen]
        return arrow.decoded(values).take(arrow.wrap(self.chosen))

    def arrow_column(self, name: str, kind: pa.DataType) -> pa.Array:
        values = self.column(name)
        try:
            if isinstance(values, np.ndarray):
                values = pa.array(values, from_pandas=values.dtype == object)
            return arrow.cast(values, kind)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise InputError(
                f"{self.origin}: column {name!r} can't be held as {kind}, its type elsewhere "
                f"({error}). Give it one type."
            ) from error

    def row_numbers(self) -> NDArray[np.intp]:
        """Each row's number within the origin, from 0."""
        within = np.arange(self.rows) if self.chosen is None else self.chosen
        return within + (self.offset + self.start)

    def fault(self, column: str, row: int, problem: str) -> InputError:
        """The error for one cell."""
        what = column[1:] if column.startswith("\0") else f"column {column!r}"
        return InputError(f"{self.origin}: {what}, row {self.row_numbers()[row]}, {problem}")

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        """Some rows, at least one, in rising order."""
        if len(rows) == self.rows:
            return self
        chosen = rows if self.chosen is None else self.chosen[rows]
        return replace(self, rows=len(rows), chosen=chosen)

    def head(self, most: int) -> "Batch":
        chosen = None if self.chosen is None else self.chosen[:most]
        return replace(self, rows=min(most, self.rows), chosen=chosen)

    def cut(self, most: int) -> list["Batch"]:
        """Even parts of at most `most` rows, which avoid the seams of large Arrow chunks."""
        seams = [self.start, self.start + self.rows]
        chunked = next((c for c in self.columns.values() if isinstance(c, pa.ChunkedArray)), None)
        if chunked is not None and 16 * len(chunked) > most * chunked.num_chunks:
            ends = accumulate(map(len, chunked.chunks))
            seams[1:1] = [end for end in ends if seams[0] < end < seams[1]]
        parts = []
        for start, stop in pairwise(seams):
            count = -((start - stop) // most)
            if 2 < count < 16:  # A power of two divides evenly among threads.
                count = min(1 << (count - 1).bit_length(), stop - start)
            edges = [start + (stop - start) * i // max(count, 1) for i in range(count + 1)]
            parts += [replace(self, start=a, rows=b - a) for a, b in pairwise(edges)]
        return parts

    def types(self) -> dict[str, pa.DataType]:
        return {name: _type_of(values) for name, values in self.columns.items()}

    def include(self, name: str, values: Any) -> str:
        """Add a vector as column `name`, unless it names a column. Returns the column's name."""
        if (named := column_name(values)) is not None:
            if named not in self.columns:
                raise no_such_column(named, self.columns, self.origin)
            return named
        column = as_column(values, name[1:])
        if len(column) != self.rows:
            raise InputError(
                f"There are {self.rows:,} rows, but {len(column):,} values for {name[1:]}. "
                "Give one for each row."
            )
        self.columns = {**self.columns, name: column}
        return name


def column_name(given: object) -> str | None:
    """The column that an option names, or None if it holds values. pandas allows whole numbers."""
    if isinstance(given, np.ndarray):
        return None
    return str(given) if isinstance(given, str | Integral) else None


def _type_of(values: Column | pa.ChunkedArray) -> pa.DataType:
    if not isinstance(values, np.ndarray):
        return values.type
    if values.ndim == 2:
        return pa.list_(pa.float64(), values.shape[1])
    if values.dtype.kind == "T":
        return pa.string()
    try:
        if values.dtype != object:
            return pa.from_numpy_dtype(values.dtype.newbyteorder("="))
        parts = (values[i : i + 256] for i in range(0, len(values), 256))
        kinds = (pa.array(part, from_pandas=True).type for part in parts)
        return next((kind for kind in kinds if kind != pa.null()), pa.null())
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.binary()  # Neither numbers nor labels: the column can only be left out.


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a library that needn't be installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def _as_array(values: Any, what: str) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"The rows of {what} differ in length. Give a rectangular array."
        ) from error
    # NumPy would spell the numbers and NaNs of a mixed list as text.
    mixed = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.array(values, dtype=object) if mixed else array


def as_column(values: Any, what: str) -> Column | pa.ChunkedArray:
    """A vector from any library, without a copy where one can be avoided."""
    if not isinstance(values, np.ndarray):
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return values
        if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Categorical"):
            if is_instance(values.dtype, "pandas", "SparseDtype"):
                return np.asarray(values)
            return np.asarray(values) if isinstance(values.dtype, np.dtype) else pa.array(values)
        if is_instance(values, "polars", "Series"):
            return pa.chunked_array(values)
        values = _as_array(values, what)
    if values.ndim == 2 and values.shape[1] == 1:
        values = np.ravel(values)
    if values.ndim != 1:
        raise InputError(f"{what} must hold one value a row, but its shape is {values.shape}.")
    return values


def named_columns(names: Iterable[str], columns: Iterable[Any], origin: str) -> dict[str, Any]:
    """Columns by name, which must tell them apart."""
    names = list(names)
    named = dict(zip(names, columns, strict=True))
    if len(named) < len(names):
        repeated = [name for name in named if names.count(name) > 1]
        raise InputError(f"{origin} has several columns called {listing(repeated)}. Rename them.")
    return named


def schema_of(data: object) -> pa.Schema | None:
    return data.schema if isinstance(data, _ARROW_TABLES) else None


def table_batch(table: pa.Table | pa.RecordBatch, origin: str = "The input") -> Batch:
    schema = table.schema
    columns = named_columns(schema.names, table.columns, origin)
    return Batch(columns, len(table), origin=origin, unlabelled=unlabelled_marks(schema))


def as_batch(data: Any) -> Batch:
    """An array, frame or Arrow table as one batch that shares its memory."""
    if not isinstance(data, np.ndarray):
        if is_instance(data, "pandas", "DataFrame"):
            columns = (as_column(series, str(name)) for name, series in data.items())
            return Batch(named_columns(map(str, data.columns), columns, "The input"), len(data))
        if isinstance(data, _ARROW_TABLES):
            return table_batch(data)
        if is_instance(data, "polars", "DataFrame"):
            return table_batch(polars.to_table(data))
        if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
            return table_batch(pa.RecordBatchReader.from_stream(data).read_all())
        if hasattr(data, "toarray"):
            raise InputError("Sparse matrices aren't supported. Pass dense chunks: .toarray().")
    matrix = _as_array(data, "X")
    if matrix.ndim == 0 and matrix.dtype == object:
        raise InputError(
            f"Data of type {type(data).__name__} can't be read. Give an array, a frame or an Arrow "
            "stream; jobs also take a Parquet path, or a list of them."
        )
    if matrix.ndim != 2:
        raise InputError(
            f"X must be a table of rows and features, but its shape is {matrix.shape}. Use "
            "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    return Batch({MATRIX: matrix}, len(matrix))
