"""Results as plain text, or as JSON."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import pyarrow as pa

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"


def printable(text: str) -> str:
    """With control characters spelt out, so that names from data can't steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(value: float) -> int | float:
    """A count is a float, since it may hold weights, but prints best as a whole number."""
    return int(value) if float(value).is_integer() else value


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        if value.is_integer() and 1 < abs(value) < 1e15:
            return f"{value:,.0f}"
        return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], most: int = 50) -> str:
    """The first column is set to the left, and the others to the right."""
    rows = list(rows)
    lines = [[cell(value) for value in row] for row in (header, *rows[:most])]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    laid = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in lines
    ]
    if len(rows) > most:
        laid.append(f"... and {len(rows) - most:,} more")
    return "\n".join(laid)


def arrow_table(rows: pa.Table, counts: Collection[str] = ()) -> str:
    """`counts` names the columns that hold them."""
    header = [name.replace("_", " ") for name in rows.column_names]
    lines = (
        [count(value) if name in counts else value for name, value in row.items()]
        for row in rows.to_pylist()
    )
    return table(header, lines)
