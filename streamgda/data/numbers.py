"""Columns as numbers that the kernels can read, with NaN for whatever is missing."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import Column, ColumnKey, title_of
from streamgda.errors import InputError
from streamgda.kernels.arrays import Array, Floats, Indices
from streamgda.kernels.tiles import TYPES

_SPARK_VECTOR = ["type", "size", "indices", "values"]
_SPARSE = 0
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def _has_spark_types(kind: pa.DataType) -> bool:
    form, size, indices, values = (field.type for field in kind)
    is_whole = pa.types.is_integer
    has_lists = all(map(_is_list, (indices, values)))
    return has_lists and is_whole(form) and is_whole(size) and is_whole(indices.value_type)


def _unwrapped(kind: pa.DataType) -> pa.DataType:
    """Each library has a tensor type of its own, which it stores as lists."""
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and arrow.is_number(kind.value_type)


def element_type(kind: pa.DataType) -> pa.DataType:
    """What some lists hold, however deep they are."""
    kind = _unwrapped(kind)
    return element_type(kind.value_type) if isinstance(kind, _LISTS) else arrow.value_type(kind)


def declared_width(kind: pa.DataType) -> int | None:
    """The elements of a vector, if its type tells."""
    kind = _unwrapped(kind)
    if not isinstance(kind, pa.FixedSizeListType):
        return None
    inner = declared_width(kind.value_type) if isinstance(kind.value_type, _LISTS) else 1
    return None if inner is None else int(kind.list_size * inner)


def is_vector(kind: pa.DataType) -> bool:
    """Whether a column is a list of numbers, a tensor or a Spark ML vector."""
    if pa.types.is_struct(kind):
        return [field.name for field in kind] == _SPARK_VECTOR and _has_spark_types(kind)
    return isinstance(_unwrapped(kind), _LISTS) and arrow.is_number(element_type(kind))


def is_feature(kind: pa.DataType) -> bool:
    return arrow.is_number(kind) or is_vector(kind)


def _from_arrow(array: pa.Array) -> Array:
    if array.type not in arrow.NUMPY_TYPES:
        array = arrow.decoded(array)
        if pa.types.is_decimal(array.type):  # Through text: the direct cast can be an ulp off.
            array = array.cast(pa.string()).cast(pa.float64())
        elif array.type == pa.null():
            array = array.cast(pa.float64())
    values = arrow.view(array)
    valid = arrow.validity(array)
    return values if valid is None else np.where(valid, values, np.float32(np.nan))


def as_numbers(column: Column, title: str) -> Array:
    """A view if the kernels know the type and nothing is null or masked; otherwise a copy."""
    if isinstance(column, pa.Array):
        if column.type != pa.null() and not arrow.is_number(column.type):
            raise not_numeric(title, column.type, "The input")
        values = _from_arrow(column)
    elif isinstance(column, np.ma.MaskedArray):
        values = np.where(column.mask, np.float32(np.nan), as_numbers(column.data, title))
    else:
        values = column
    if values.dtype in TYPES:
        return values
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype.kind in "iuf":
        return values.astype(np.float64)
    if values.dtype != object:
        raise not_numeric(title, values.dtype, "The input")
    try:
        objects = pa.array(values.ravel(), from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise not_numeric(title, "mixed", "The input") from None
    return as_numbers(objects, title).reshape(values.shape)


def not_numeric(title: str, kind: object, holder: str) -> InputError:
    return InputError(
        f"{holder}: {title} holds {kind} values, not numbers. Convert it, exclude it, or name it "
        "in categorical=."
    )


def _joined(lists: pa.Array) -> pa.Array:
    """Each row's lists, end to end."""
    inner = lists.flatten()
    outer_ends, inner_ends = (
        np.append(0, np.maximum(_list_lengths(own), 0).cumsum()) for own in (lists, inner)
    )
    offsets = arrow.wrap(inner_ends[outer_ends])
    return pa.LargeListArray.from_arrays(offsets, inner.flatten(), mask=lists.is_null())


def _storage(column: Column) -> pa.Array:
    """With a tensor as one list a row."""
    # pandas keeps embeddings as an array of objects.
    array = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    while isinstance(array.type, _LISTS) and isinstance(array.type.value_type, _LISTS):
        array = _joined(array)
    return array


def _list_lengths(lists: pa.Array) -> Indices:
    """-1 where the list is null."""
    lengths = arrow.view(pc.list_value_length(lists))
    valid = arrow.validity(lists)
    return (lengths if valid is None else np.where(valid, lengths, -1)).astype(np.int64)


def vector_lengths(column: Column) -> Indices:
    """Each row's number of elements, or -1 where it is null."""
    array = _storage(column)
    if array.type == pa.null():
        return np.full(len(array), -1)
    if not pa.types.is_struct(array.type):
        return _list_lengths(array)
    form, size, _, values = array.flatten()
    stored = _list_lengths(values)
    return np.where((arrow.view(form) == _SPARSE) & (stored >= 0), arrow.view(size), stored)


def first_width(batches: Iterable[Batch], column: ColumnKey) -> int:
    """The length of a vector column's first row that isn't null or empty, or 0."""
    for batch in batches:
        for part in batch.cut(1024):
            lengths = vector_lengths(part.column(column))
            if (lengths > 0).any():
                return int(lengths[np.argmax(lengths > 0)])
    return 0


def as_matrix(batch: Batch, name: str, width: int) -> Array:
    """A list or Spark vector column as (rows, width). A null row is all missing."""
    array = _storage(batch.column(name))
    lengths = vector_lengths(array)
    present = lengths >= 0
    if (wrong := np.flatnonzero(present & (lengths != width))).size:
        raise batch.fault(
            title_of(name),
            wrong[0],
            f"has {lengths[wrong[0]]} elements, where {width} were expected. Give every row the "
            "same length, or exclude the column.",
        )
    if present.all() and not pa.types.is_struct(array.type):
        return as_numbers(array.flatten(), title_of(name)).reshape(batch.rows, width)

    if not present.any():
        return np.broadcast_to(np.nan, (batch.rows, width))
    matrix = np.zeros((batch.rows, width))
    matrix[~present] = np.nan
    if pa.types.is_struct(array.type):
        _fill_spark_vectors(matrix, array, batch, name)
    else:
        matrix[present] = as_numbers(array.flatten(), title_of(name)).reshape(-1, width)
    return matrix


def _fill_spark_vectors(matrix: Floats, vectors: pa.Array, batch: Batch, name: str) -> None:
    def refuse(rows: Indices, problem: str) -> None:
        if rows.size:
            raise batch.fault(
                title_of(name), rows[0], f"is a sparse vector {problem}. Write it again."
            )

    form, _, indices, values = vectors.flatten()
    stored = np.maximum(_list_lengths(values), 0)
    is_sparse = (arrow.view(form) == _SPARSE) & (_list_lengths(values) >= 0)
    listed = np.maximum(_list_lengths(indices), 0)
    refuse(np.flatnonzero(is_sparse & (listed != stored)), "with more or fewer indices than values")

    rows = np.repeat(np.arange(len(vectors)), stored)
    columns = np.arange(len(rows)) - (np.cumsum(stored) - stored)[rows]
    given = as_numbers(indices.flatten(), title_of(name))[np.repeat(is_sparse, listed)]
    sparse_rows = rows[is_sparse[rows]]
    refuse(sparse_rows[~((given >= 0) & (given < matrix.shape[1]))], "with an index out of range")
    columns[is_sparse[rows]] = given
    cells = np.sort(rows * matrix.shape[1] + columns)
    refuse(cells[1:][np.diff(cells) == 0] // max(matrix.shape[1], 1), "with an index twice")
    matrix[rows, columns] = as_numbers(values.flatten(), title_of(name))
