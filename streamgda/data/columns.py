"""Columns from whichever library, and the references that name them."""

import difflib
import sys
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from numbers import Integral
from typing import Any, Final, Literal, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np
import pyarrow as pa

from streamgda.data.types import ColumnName, ColumnNames
from streamgda.errors import InputError, listing
from streamgda.kernels.arrays import Array

Item = TypeVar("Item")


class Unnamed(Enum):
    ARRAY = "X"

    __hash__ = object.__hash__  # Enum's own is slow enough to show in a call on one row.


ARRAY: Final = Unnamed.ARRAY  # A plain array is one vector column, which has no name.

ColumnKey: TypeAlias = str | Literal[Unnamed.ARRAY]
Column: TypeAlias = Array | pa.Array
StoredColumn: TypeAlias = Column | pa.ChunkedArray
Types: TypeAlias = Mapping[ColumnKey, pa.DataType]


def title_of(key: ColumnKey) -> str:
    """For messages."""
    return ARRAY.value if key is ARRAY else f"column {key!r}"


def names_in(keys: Iterable[ColumnKey]) -> list[str]:
    return [key for key in keys if key is not ARRAY]


def no_such_column(key: ColumnKey, known: Collection[ColumnKey], holder: str) -> InputError:
    """The error for an unknown name, with the nearest known one."""
    names = names_in(known)
    folded = {name.casefold().strip(): name for name in names}
    near = difflib.get_close_matches(str(key).casefold().strip(), folded, n=1)
    hint = f"It has {listing(names) or 'no names'}."
    if near:
        hint = f"Did you mean {folded[near[0]]!r}?"
    return InputError(f"{holder} has no {title_of(key)}. {hint}")


def column_name(given: object) -> str | None:
    """The column that an option names, or None if it holds values."""
    if isinstance(given, np.ndarray):  # the usual case, and quicker to test than `Integral`
        return None
    return str(given) if isinstance(given, str | Integral) else None


def as_names(names: ColumnNames | None) -> list[str]:
    if names is None:
        return []
    if (name := column_name(names)) is not None:
        return [name]
    return [str(name) for name in cast(Iterable[ColumnName], names)]


def by_name(names: Iterable[str], items: Iterable[Item], origin: str) -> dict[ColumnKey, Item]:
    """Columns or their types, by names that must tell them apart."""
    names = list(names)
    named = dict[ColumnKey, Item](zip(names, items, strict=True))
    if len(named) < len(names):
        repeated = [name for name in dict.fromkeys(names) if names.count(name) > 1]
        raise InputError(f"{origin} has several columns called {listing(repeated)}. Rename them.")
    return named


def is_instance(value: object, module: str, name: str) -> TypeGuard[Any]:
    """`isinstance` for a library that needn't be installed, and so has no types here."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_array(values: object, title: str) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        return values
    if is_instance(values, "torch", "Tensor"):
        tensor = values.detach().cpu()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"The rows of {title} differ in length. Give a rectangular array."
        ) from error
    # NumPy would spell the numbers and NaNs of a mixed list as text.
    may_be_mixed = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.array(values, dtype=object) if may_be_mixed else array


def with_flat_cells(values: Array) -> Array:
    """A column whose objects may be images or tensors, which Arrow takes only as vectors."""
    if values.dtype != object:
        return values
    first = next((cell for cell in values if cell is not None and cell is not np.nan), None)
    if getattr(first, "ndim", 0) < (2 if isinstance(first, np.ndarray) else 1):
        return values
    cells = (as_array(cell, "a cell").ravel() if np.ndim(cell) else None for cell in values)
    return np.fromiter(cells, object, len(values))


def as_column(values: object, title: str) -> StoredColumn:
    """A vector from any library, without a copy where one can be avoided."""
    if not isinstance(values, np.ndarray):
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return values
        if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Categorical"):
            if is_instance(getattr(values.dtype, "categories", None), "pandas", "IntervalIndex"):
                values = getattr(values, "cat", values).rename_categories(str)  # as `cut` makes
            is_sparse = is_instance(values.dtype, "pandas", "SparseDtype")
            is_numpy = is_sparse or isinstance(values.dtype, np.dtype)
            return with_flat_cells(np.asarray(values)) if is_numpy else pa.array(values)
        if is_instance(values, "polars", "Series"):
            return pa.chunked_array(values)
        values = as_array(values, title)
    if values.ndim == 2 and values.shape[1] == 1:
        values = np.ravel(values)
    if values.ndim != 1:
        raise InputError(f"{title} must hold one value a row, but its shape is {values.shape}.")
    return values


def type_of(values: StoredColumn) -> pa.DataType:
    if not isinstance(values, np.ndarray):
        return values.type
    if values.ndim == 2:
        floats = {"e": pa.float16(), "f": pa.float32()}
        return pa.list_(floats.get(values.dtype.char, pa.float64()), values.shape[1])
    if values.dtype.kind == "T":
        return pa.string()
    try:
        if values.dtype != object:
            return pa.from_numpy_dtype(values.dtype.newbyteorder("="))
        parts = (values[start : start + 256] for start in range(0, len(values), 256))
        kinds = (pa.array(part, from_pandas=True).type for part in parts)
        return next((kind for kind in kinds if kind != pa.null()), pa.null())
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.binary()  # Neither numbers nor labels: the column can only be left out.
