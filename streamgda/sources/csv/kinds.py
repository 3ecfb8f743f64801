"""The types that cells are read as, and the SQL that gives a cell's value."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from streamgda.data import arrow
from streamgda.errors import InputError
from streamgda.sources.csv import database
from streamgda.sources.csv.database import literal
from streamgda.sources.csv.options import Options

# Only outside text, where NA may be Namibia.
MISSING = r"(?i:|na|#?n/a|n\.a\.|<na>|-?nan|nat|null|none|\\N)"
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"


@dataclass(frozen=True)
class Kind:
    sql: str
    type: pa.DataType
    noun: str  # for messages
    pattern: str = ""  # what a cell must match, where DuckDB's cast would round or guess

    @classmethod
    def declared(cls, name: str) -> Self:
        """One that the user names in SQL."""
        with closing(database.connect()) as connection:
            from duckdb import Error  # noqa: PLC0415

            try:
                sql = str(connection.sqltype(name))
            except Error as error:
                raise InputError(
                    f"{name!r} is no type of DuckDB's. Use one such as DOUBLE, BIGINT or VARCHAR."
                ) from error
            [kind] = connection.sql(f"SELECT NULL::{sql}").to_arrow_table().schema.types
        pattern = r"[-+]?\d+(\.0*)?" if pa.types.is_integer(kind) else ""
        return cls(sql, arrow.value_type(kind), f"of the type {sql}", pattern)

    @property
    def is_text(self) -> bool:
        return bool(self.type == pa.string())

    @property
    def is_number(self) -> bool:
        return arrow.is_number(self.type) and self.type != pa.bool_()


TEXT = Kind("VARCHAR", pa.string(), "text")
NUMBER = Kind("DOUBLE", pa.float64(), "a number")
INTEGER = Kind("BIGINT", pa.int64(), "a plain integer", r"(-?0|-?[1-9]\d*)(\.0*)?")
BOOLEAN = Kind("BOOLEAN", pa.bool_(), "true or false", "(?i:true|false)")
DATE = Kind("DATE", pa.date32(), "a date", _DAY)
TIMESTAMP = Kind("TIMESTAMP", pa.timestamp("us"), "a timestamp", f"{_DAY}({_TIME})?")
INSTANT = Kind(
    "TIMESTAMPTZ",
    pa.timestamp("us", "UTC"),
    "a timestamp with an offset",
    rf"{_DAY}{_TIME}(Z|[-+]\d\d(:?\d\d)?)",
)


def matches(cell: str, pattern: str) -> str:
    """SQL for whether a cell is so, but for spaces around it."""
    padded = rf"\s*(?:{pattern})\s*"
    return f"regexp_full_match({cell}, {literal(padded)})"


def without(cell: str, nulls: Iterable[str]) -> str:
    """SQL for a cell, or null if it is one of these."""
    for text in nulls:
        cell = f"nullif({cell}, {literal(text)})"
    return cell


def _with_decimal_point(cell: str, options: Options) -> str:
    if options.thousands:
        # Only before three digits, so that the 1,5 of another convention doesn't become 15.
        group = rf"(\d)\Q{options.thousands}\E(\d\d\d)"
        for _ in range(2):  # Matches can't overlap, so one round takes every other separator.
            cell = rf"regexp_replace({cell}, {literal(group)}, '\1\2', 'g')"
    if options.decimal_separator == ",":  # A point is then no part of a number.
        cell = f"replace(replace({cell}, '.', '?'), ',', '.')"
    return cell


def value_of(cell: str, kind: Kind, options: Options) -> str:
    """SQL for a cell's value, or null if it spells none."""
    if kind.is_text:
        return cell
    formats = {DATE.sql: options.date_format, TIMESTAMP.sql: options.timestamp_format}
    if form := formats.get(kind.sql):
        return f"try_strptime({cell}, {literal(form)})::{kind.sql}"
    if kind.is_number:
        cell = _with_decimal_point(cell, options)
    value = f"try_cast({cell} AS {kind.sql})"
    return f"CASE WHEN {matches(cell, kind.pattern)} THEN {value} END" if kind.pattern else value
