"""Moving values between Arrow and NumPy by their buffers.

pyarrow's own conversions import pandas, which takes longer than fitting a small file.
"""

from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgda.kernels.arrays import Array, Mask
from streamgda.kernels.tiles import TYPES

# Types whose buffer is a NumPy array as it stands.
NUMPY_TYPES: dict[pa.DataType, np.dtype[np.generic]] = {
    pa.from_numpy_dtype(dtype): dtype for dtype in (*TYPES, np.dtype(np.float16))
}


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values themselves, whatever their encoding."""
    if pa.types.is_dictionary(kind):
        return value_type(kind.value_type)
    if pa.types.is_nested(kind):
        return _without_views(kind)
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    return pa.binary() if kind in (pa.large_binary(), pa.binary_view()) else kind


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars nests string views, from which Arrow can't take rows."""

    def plain(field: pa.Field) -> pa.Field:
        return field.with_type(_without_views(field.type))

    if pa.types.is_struct(kind):
        return pa.struct([plain(field) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(plain(kind.key_field), plain(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(plain(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_field), getattr(kind, "list_size", -1))
    inner = kind.value_type if pa.types.is_dictionary(kind) else kind
    return value_type(kind) if inner in (pa.string_view(), pa.binary_view()) else kind


def storage_type(kind: pa.DataType) -> pa.DataType:
    """What Arrow computes on: bytes for a UUID, and text for JSON."""
    kind = value_type(kind)
    return value_type(kind.storage_type) if isinstance(kind, pa.BaseExtensionType) else kind


def is_number(kind: pa.DataType) -> bool:
    kind = value_type(kind)
    return kind in NUMPY_TYPES or kind == pa.bool_() or pa.types.is_decimal(kind)


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, if there is one."""
    if {first, second} == {pa.string(), pa.binary()}:
        return None
    schemas = [pa.schema([("", kind)]) for kind in (first, second)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def _bits(buffer: pa.Buffer, start: int, count: int) -> Mask:
    packed = np.frombuffer(buffer, np.uint8)[start // 8 : (start + count + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[start % 8 :][:count].view(bool)


def validity(array: pa.Array) -> Mask | None:
    """Which values aren't null, or None if all of them."""
    if not array.null_count:
        return None
    bitmap = array.buffers()[0]
    return np.zeros(len(array), bool) if bitmap is None else _bits(bitmap, array.offset, len(array))


def view(array: pa.Array) -> Array:
    """The values of a numeric or boolean array, arbitrary where they are null."""
    dtype = NUMPY_TYPES.get(array.type)
    if not len(array):
        return np.empty(0, dtype or bool)
    if dtype is None:
        return _bits(array.buffers()[1], array.offset, len(array))
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def wrap(values: Array) -> pa.Array:
    """A numeric or boolean vector as an Arrow array, sharing its memory where it can."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def text_array(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def uuid_array(values: Sequence[UUID]) -> pa.Array:
    data = pa.py_buffer(b"".join(value.bytes for value in values))
    return pa.Array.from_buffers(pa.binary(16), len(values), [None, data]).cast(pa.uuid())


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values as another type. A short dictionary is converted before it is spread out."""
    if pa.types.is_dictionary(array.type) and len(array.dictionary) == 1:
        return cast(array.dictionary, kind).take(array.indices)
    array = decoded(array)
    if array.type == pa.string() and pa.types.is_time(kind):
        array = pc.binary_join_element_wise("1970-01-01", array, " ").cast(pa.timestamp("ns"))
    elif array.type == pa.string() and pa.types.is_timestamp(kind):
        with suppress(pa.ArrowInvalid):  # Arrow refuses more decimals than the unit has, even 0s.
            array = array.cast(pa.timestamp("ns", kind.tz))
    return array if array.type == kind else array.cast(kind)


def decoded(array: pa.Array) -> pa.Array:
    """The array as its `value_type`."""
    if pa.types.is_dictionary(array.type):
        return decoded(array.dictionary).take(array.indices)
    kind = value_type(array.type)
    return array if kind == array.type else array.cast(kind)
