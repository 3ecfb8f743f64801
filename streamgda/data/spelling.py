"""Values that were written as text, or at another precision, as in a folder's name."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
import pyarrow as pa

from streamgda.data import arrow

_LARGEST_SINGLE = float(np.finfo(np.float32).max)


def as_written(value: float) -> float:
    """0.1 for the float32 nearest to 0.1. Any other value stays as it is."""
    if value.is_integer() or not abs(value) <= _LARGEST_SINGLE:
        return value
    single = np.float32(value)
    return float(str(single)) if float(single) == value else value


def parse(texts: Sequence[str], kind: pa.DataType) -> pa.Array | None:
    """The values that texts spell, or None unless they all spell one of this type."""
    try:
        if kind == pa.uuid():
            return arrow.uuid_array([UUID(text) for text in texts])
        return arrow.cast(arrow.text_array(texts), kind)
    except (ValueError, pa.ArrowException):
        return None
