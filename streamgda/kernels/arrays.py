"""The arrays that every layer passes round."""

import ctypes
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # of whatever type the user's data has
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]  # a small number for each row, or -1


def address(array: Array) -> int:
    if array.dtype.kind == "f" and array.flags.carray and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # in half the time
    return array.ctypes.data


def ratio(part: Array, whole: Array | float) -> Floats:
    """With 0 where there is nothing to divide by."""
    shape = np.broadcast_shapes(np.shape(part), np.shape(whole))
    return np.divide(part, whole, out=np.zeros(shape), where=np.asarray(whole) > 0)
