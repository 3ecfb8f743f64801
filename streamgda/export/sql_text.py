"""Names, numbers and labels as DuckDB's SQL spells them. Users' text stays text."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa

from streamgda.data.labels import to_text
from streamgda.data.types import Label
from streamgda.errors import InputError


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL can't spell {text!r}, which holds a NUL. Rename it, or export JSON.")
    return mark + text.replace(mark, mark * 2) + mark


def name(column: str) -> str:
    return _quoted(column, '"')


def number(value: float) -> str:
    """With an exponent, so that it is read as a double and not as a decimal."""
    if not np.isfinite(value):
        return f"CAST('{value}' AS DOUBLE)"
    return f"({np.format_float_scientific(value, trim='0')})"


def _time(key: Label, kind: pa.DataType) -> str:
    text = to_text(key)
    if isinstance(key, np.generic) and getattr(kind, "unit", "") == "ns" and key.view("i8") % 1000:
        raise InputError(f"SQL times end at microseconds, unlike '{text}'. Export JSON instead.")
    if isinstance(key, np.timedelta64):
        return f"to_microseconds({key // np.timedelta64(1, 'us')})"
    if pa.types.is_timestamp(kind):
        return f"CAST('{text}+00' AS TIMESTAMPTZ)" if kind.tz else f"CAST('{text}' AS TIMESTAMP)"
    return f"{'DATE' if pa.types.is_date(kind) else 'TIME'} '{text}'"


def literal(key: Label, kind: pa.DataType) -> str:
    if isinstance(key, float):
        return f"CAST({number(key)} AS FLOAT)" if kind == pa.float32() else number(key)
    if isinstance(key, int):
        return f"({key})".upper()
    if isinstance(key, bytes):
        return f"from_hex('{key.hex()}')"
    if isinstance(key, Decimal):
        if not 0 <= kind.scale <= kind.precision <= 38:
            raise InputError(f"SQL has no type for {key} as {kind}. Export JSON instead.")
        return f"CAST('{key:f}' AS DECIMAL({kind.precision}, {kind.scale}))"
    if pa.types.is_temporal(kind):
        return _time(key, kind)
    text = _quoted(to_text(key), "'")
    return f"CAST({text} AS UUID)" if kind == pa.uuid() else text


def total(terms: Sequence[str]) -> str:
    """Their sum, in halves: engines limit an expression's depth."""
    if len(terms) <= 8:
        return f"({' + '.join(terms) or number(0)})"
    half = len(terms) // 2
    return f"({total(terms[:half])} + {total(terms[half:])})"


def select_list(columns: Mapping[str, str]) -> str:
    return ",\n    ".join(f"{expression} AS {alias}" for alias, expression in columns.items())
