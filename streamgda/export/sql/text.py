"""Names, numbers and labels as DuckDB's SQL spells them. Users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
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
        raise InputError(f"SQL times end at microseconds, unlike '{text}'. Export ONNX or JSON.")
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
            raise InputError(f"SQL has no type for {key} as {kind}. Export ONNX or JSON.")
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


def weighted_sum(terms: Sequence[str], weights: Iterable[float], constant: float = 0.0) -> str:
    products = (f"{term} * {number(w)}" for term, w in zip(terms, weights, strict=True) if w)
    return total([number(constant), *products])


def clipped(value: str, low: float, high: float) -> str:
    """GREATEST and LEAST would turn NULL into a bound."""
    least = number(low)
    most = number(high)
    ends = f"WHEN {value} < {least} THEN {least} WHEN {value} > {most} THEN {most}"
    return f"CASE {ends} ELSE {value} END"


class Query:
    """Nested queries, each of which adds columns to those of the last."""

    def __init__(self, table: str, columns: Mapping[str, str]) -> None:
        self.text = f"SELECT {select_list(columns)}\n  FROM {table} AS t"

    def add(self, columns: Mapping[str, str]) -> list[str]:
        """Returns their names."""
        if columns:
            self.text = f"SELECT *, {select_list(columns)}\n  FROM ({self.text})"
        return list(columns)

    def add_numbered(self, letter: str, expressions: Iterable[str]) -> list[str]:
        return self.add({f"{letter}{i}": own for i, own in enumerate(expressions)})
