"""Labels of any type as small integers, and back.

A label's *key* is a hashable Python value, the same whichever library held it, or None if missing.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.data import arrow
from streamgda.data.batch import Batch, Column
from streamgda.errors import InputError
from streamgda.kernels.block import address
from streamgda.kernels.factorize import factorize


class Encoded(NamedTuple):
    """Row i has the label keys[codes[i]], and none if its code is -1. Every key occurs."""

    keys: list[Any]
    type: pa.DataType
    codes: NDArray[np.int32]
    unlabelled: int = 0

    def only(self, wanted: NDArray[np.bool_]) -> "Encoded":
        """With the other rows coded -1, and without the keys that only they had."""
        present = np.zeros(len(self.keys) + 1, bool)
        present[self.codes[wanted]] = True
        codes = np.where(wanted, self.codes, np.int32(-1))
        keys = [key if used else None for key, used in zip(self.keys, present, strict=False)]
        return _tidied(keys, self.type, codes)._replace(unlabelled=self.unlabelled)


def _tidied(keys: list[Any], kind: pa.DataType, codes: NDArray[np.int32]) -> Encoded:
    """Merge equal keys, and code the missing ones -1."""
    numbers: dict[Any, int] = {}
    renumbered = [
        -1 if key is None or key != key else numbers.setdefault(key, len(numbers))  # NaN, NaT
        for key in keys
    ]
    if len(numbers) == len(keys):
        return Encoded(keys, kind, codes)
    codes = np.array([*renumbered, -1], np.int32)[codes]
    return Encoded(list(numbers), kind, codes, int(np.count_nonzero(codes < 0)))


def _distinct(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The values with distinct bytes, and each row's index among them."""
    if len(values) == 1:
        return values, np.zeros(1, np.int32)
    codes = np.empty(len(values), np.int32)
    bits = 10
    while True:
        table = np.zeros(3 << bits, np.int64)
        count = factorize(address(values), values.strides[0], values.itemsize, bits, codes, table)
        if count >= 0:
            return values[table[:count]], codes
        bits += 3


def _temporal_dtype(kind: pa.DataType) -> np.dtype[Any] | None:
    if pa.types.is_date(kind):
        return np.dtype("M8[D]")
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return np.dtype(f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return None


def keys_of(array: pa.Array) -> list[Any]:
    """The key of each value."""
    if (dtype := _temporal_dtype(array.type)) is None:
        try:
            return list(array.to_pylist())
        except UnicodeDecodeError as error:
            raise _not_utf8(error) from None
    ticks = array.cast(pa.date32()).view(pa.int32()) if dtype == "M8[D]" else array.view(pa.int64())
    return list(np.array(ticks.to_pylist(), dtype))


@cache
def _arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    try:
        return pa.from_numpy_dtype(dtype.newbyteorder("="))
    except pa.ArrowException:
        raise _unusable(dtype) from None


def _unusable(kind: object) -> InputError:
    return InputError(
        f"Values of type {kind} can't be labels or categories. Use one of text, numbers, booleans "
        "or dates throughout."
    )


def _not_utf8(error: UnicodeDecodeError | UnicodeEncodeError) -> InputError:
    return InputError(
        f"The label or category {error.object[:80]!r} isn't UTF-8. Decode it with the right "
        "encoding, or store it as bytes."
    )


def _where_valid(values: NDArray[Any], valid: NDArray[np.bool_] | None) -> Encoded:
    if valid is None:
        return encode(values)
    keys, kind, valid_codes, _ = encode(values[valid])
    codes = np.full(len(values), -1, np.int32)
    codes[valid] = valid_codes
    return Encoded(keys, kind, codes, int(np.count_nonzero(codes < 0)))


def _looked_up(indices: Encoded, dictionary: pa.Array) -> Encoded:
    if len(dictionary) > 2 * len(indices.keys):
        dictionary = arrow.decoded(dictionary).take(arrow.wrap(np.array(indices.keys, np.int64)))
        keys = keys_of(dictionary)
    else:
        keys = list(map(keys_of(dictionary).__getitem__, indices.keys))
    found = _tidied(keys, arrow.value_type(dictionary.type), indices.codes)
    return found._replace(unlabelled=max(found.unlabelled, indices.unlabelled))


def _encode_arrow(array: pa.Array) -> Encoded:
    if array.type in arrow.NUMPY_TYPES or array.type == pa.bool_():
        return _where_valid(arrow.view(array), arrow.validity(array))
    if array.type == pa.null():
        return Encoded([], pa.null(), np.full(len(array), -1, np.int32), len(array))
    if array.type == pa.uuid():
        stored = _encode_arrow(array.storage)
        return stored._replace(keys=[UUID(bytes=key) for key in stored.keys], type=array.type)
    if isinstance(array.type, pa.JsonType):
        return _encode_arrow(array.storage)
    if not pa.types.is_dictionary(array.type):
        try:
            array = array.dictionary_encode()
        except pa.ArrowNotImplementedError:
            raise _unusable(array.type) from None
    return _looked_up(_encode_arrow(array.indices), array.dictionary)


def encode(column: Column) -> Encoded:
    """Number a column's values in order of appearance."""
    if isinstance(column, pa.Array):
        return _encode_arrow(column)
    if isinstance(column, np.ma.MaskedArray):
        return _where_valid(column.data, ~np.ma.getmaskarray(column))
    if column.dtype.kind == "T":
        column = column.astype(object)
    distinct, codes = _distinct(column)
    if column.dtype != object:
        if column.dtype.kind == "U":
            _require_utf8(distinct.tolist())
        keys = list(distinct) if column.dtype.kind in "mM" else distinct.tolist()
        return _tidied(keys, _arrow_type(column.dtype), codes)
    try:  # Objects were told apart by address, and equal ones may lie apart.
        keys, kind, merged, missing = _encode_arrow(pa.array(distinct, from_pandas=True))
    except UnicodeEncodeError as error:
        raise _not_utf8(error) from None
    except (pa.ArrowException, OverflowError):
        raise _unusable(" and ".join(sorted({type(v).__name__ for v in distinct}))) from None
    codes = merged[codes]
    return Encoded(keys, kind, codes, int(np.count_nonzero(codes < 0)) if missing else 0)


def _require_utf8(texts: list[str]) -> None:
    try:
        for text in texts:
            text.encode()
    except UnicodeEncodeError as error:
        raise _not_utf8(error) from None


def encode_label(batch: Batch, column: str) -> Encoded:
    """Like `encode`, without the values that mark a row as unlabelled."""
    labels = encode(batch.column(column))
    marks = batch.unlabelled.get(column)
    if not marks or not any(key in marks for key in labels.keys):
        return labels
    keys = [None if key in marks else key for key in labels.keys]
    return _tidied(keys, labels.type, labels.codes)


def to_numpy(keys: Sequence[Any], kind: pa.DataType) -> NDArray[Any]:
    """Keys as an array of their own type. Text is held as objects."""
    dtype = bool if kind == pa.bool_() else arrow.NUMPY_TYPES.get(kind) or _temporal_dtype(kind)
    return np.array(keys, dtype or object)


def to_arrow(keys: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        return arrow.text_array(keys)
    if kind == pa.uuid():
        return arrow.uuid_array(keys)
    values = to_numpy(keys, kind)
    if values.dtype == object:
        return pa.array(keys, kind) if len(keys) else pa.nulls(0, kind)
    if values.dtype == "M8[D]":
        return arrow.wrap(values.astype(np.int32)).view(pa.date32()).cast(kind)
    return arrow.wrap(values.view(np.int64) if values.dtype.kind in "mM" else values).view(kind)


def to_text(key: Any) -> str:
    """A label as it appears in column names, tables and options."""
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def to_json(key: Any) -> Any:
    key = key.item() if isinstance(key, np.number | np.bool_) and key.dtype.kind != "m" else key
    return key if isinstance(key, int | str | float) else to_text(key)
