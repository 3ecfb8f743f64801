"""Labels of any type as small integers, and back.

A label's *key* is a hashable Python value, the same whichever library held it, or None if missing.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, cast
from uuid import UUID

import numpy as np
import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch, Role
from streamgda.data.columns import Column
from streamgda.data.types import Label
from streamgda.errors import InputError
from streamgda.kernels.arrays import Array, Codes, Mask
from streamgda.kernels.factorize import factorize


class Encoded(NamedTuple):
    """Row i has the label keys[codes[i]], and none if its code is -1. Every key occurs."""

    keys: list[Label]
    type: pa.DataType
    codes: Codes
    unlabelled: int = 0

    def only(self, wanted: Mask) -> "Encoded":
        """With the other rows coded -1, and without the keys that only they had."""
        present = np.zeros(len(self.keys) + 1, bool)
        present[self.codes[wanted]] = True
        codes = np.where(wanted, self.codes, np.int32(-1))
        keys = [key if used else None for key, used in zip(self.keys, present, strict=False)]
        return _tidied(keys, self.type, codes)._replace(unlabelled=self.unlabelled)


def _tidied(keys: Sequence[Label | None], kind: pa.DataType, codes: Codes) -> Encoded:
    """Merge equal keys, and code the missing ones -1."""
    numbers: dict[Label, int] = {}
    renumbered = [
        -1 if key is None or key != key else numbers.setdefault(key, len(numbers))  # NaN, NaT
        for key in keys
    ]
    if len(numbers) == len(keys):
        return Encoded(list(numbers), kind, codes)
    codes = np.array([*renumbered, -1], np.int32)[codes]
    return Encoded(list(numbers), kind, codes, int(np.count_nonzero(codes < 0)))


def _temporal_dtype(kind: pa.DataType) -> np.dtype[np.generic] | None:
    if pa.types.is_date(kind):
        return np.dtype("M8[D]")
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return np.dtype(f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return None


def keys_of(array: pa.Array) -> list[Label]:
    """The key of each value."""
    if (dtype := _temporal_dtype(array.type)) is None:
        try:
            return list(array.to_pylist())
        except UnicodeDecodeError as error:
            raise _not_utf8(error) from None
    ticks = array.cast(pa.date32()).view(pa.int32()) if dtype == "M8[D]" else array.view(pa.int64())
    return list(np.array(ticks.to_pylist(), dtype))


@cache
def _arrow_type(dtype: np.dtype[np.generic]) -> pa.DataType:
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


def _where_valid(values: Array, valid: Mask | None) -> Encoded:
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
        entries = keys_of(dictionary)
        keys = [entries[index] for index in cast(list[int], indices.keys)]
    found = _tidied(keys, arrow.value_type(dictionary.type), indices.codes)
    return found._replace(unlabelled=max(found.unlabelled, indices.unlabelled))


def _encode_arrow(array: pa.Array) -> Encoded:
    if array.type in arrow.NUMPY_TYPES or array.type == pa.bool_():
        return _where_valid(arrow.view(array), arrow.validity(array))
    if array.type == pa.null():
        return Encoded([], pa.null(), np.full(len(array), -1, np.int32), len(array))
    if arrow.storage_type(array.type).num_fields:
        raise _unusable(array.type)
    if array.type == pa.uuid():
        stored = array.storage.dictionary_encode()
        return _looked_up(_encode_arrow(stored.indices), stored.dictionary.cast(pa.uuid()))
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
    distinct, codes = factorize(column)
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


def encode_role(batch: Batch, role: Role) -> Encoded:
    """Like `encode`, without the values that stand for none."""
    found = encode(batch.rows_of(role.values))
    if not role.blanks or not any(key in role.blanks for key in found.keys):
        return found
    keys = [None if key in role.blanks else key for key in found.keys]
    return _tidied(keys, found.type, found.codes)


def encode_label(batch: Batch) -> Encoded:
    return encode_role(batch, batch.labelled())


def in_order(keys: Iterable[Label]) -> list[Label]:
    """Keys of one type, which can always be compared."""
    return sorted(cast(Iterable[Any], keys))


def to_numpy(keys: Sequence[Label], kind: pa.DataType) -> Array:
    """Keys as an array of their own type. Text is held as objects."""
    dtype = bool if kind == pa.bool_() else arrow.NUMPY_TYPES.get(kind) or _temporal_dtype(kind)
    return np.array(keys, dtype or object)


def to_arrow(keys: Sequence[Label], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        return arrow.text_array(cast(Sequence[str], keys))
    if kind == pa.uuid():
        return arrow.uuid_array(cast(Sequence[UUID], keys))
    values = to_numpy(keys, kind)
    if values.dtype == object:
        return pa.array(keys, kind) if len(keys) else pa.nulls(0, kind)
    if values.dtype == "M8[D]":
        return arrow.wrap(values.astype(np.int32)).view(pa.date32()).cast(kind)
    return arrow.wrap(values.view(np.int64) if values.dtype.kind in "mM" else values).view(kind)


def to_text(key: Label) -> str:
    """A label as it appears in column names, tables and options."""
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def to_json(key: Label) -> bool | int | float | str:
    key = key.item() if isinstance(key, np.number | np.bool_) and key.dtype.kind != "m" else key
    return key if isinstance(key, int | str | float) else to_text(key)
