"""What `score` returns."""

from collections import Counter
from collections.abc import Mapping
from typing import Self, overload

from streamgda import text
from streamgda.text import Json

_MOST_LISTED = 8  # columns in a line of the summary


def _most_first(counts: Mapping[str, int] | None) -> dict[str, int]:
    pairs = sorted((counts or {}).items(), key=lambda pair: (-pair[1], pair[0]))
    return {column: count for column, count in pairs if count}


def _by_column(counts: Mapping[str, int]) -> str:
    parts = [f"{text.printable(column)}: {count:,}" for column, count in counts.items()]
    rest = f" and {len(parts) - _MOST_LISTED:,} more columns" if len(parts) > _MOST_LISTED else ""
    return ", ".join(parts[:_MOST_LISTED]) + rest


class Scored(int):
    """The number of rows that were scored, with what the model had to do without.

    The mappings hold only the columns affected, the worst first. Results add up, counts and all.
    """

    incomplete_rows: int  # those in which some numeric feature is null or NaN
    missing: dict[str, int]  # numeric column: rows that lack it, or a part of its vector
    unseen: dict[str, int]  # categorical column: rows with a value that fitting never saw

    def __new__(
        cls,
        rows: int = 0,
        incomplete_rows: int = 0,
        missing: Mapping[str, int] | None = None,
        unseen: Mapping[str, int] | None = None,
    ) -> Self:
        scored = super().__new__(cls, rows)
        scored.incomplete_rows = incomplete_rows
        scored.missing = _most_first(missing)
        scored.unseen = _most_first(unseen)
        return scored

    @overload
    def __add__(self, other: "Scored") -> "Scored": ...

    @overload
    def __add__(self, other: int) -> int: ...

    def __add__(self, other: int) -> int:
        if not isinstance(other, Scored):
            return super().__add__(other)
        return Scored(
            int(self) + int(other),
            self.incomplete_rows + other.incomplete_rows,
            Counter(self.missing) + Counter(other.missing),
            Counter(self.unseen) + Counter(other.unseen),
        )

    def __radd__(self, other: int) -> int:
        """So that `sum` keeps the counts."""
        return self if type(other) is int and other == 0 else super().__radd__(other)

    def describe(self) -> dict[str, Json]:
        """Everything, as JSON."""
        return {
            "rows": int(self),
            "incomplete_rows": self.incomplete_rows,
            "missing": dict(self.missing),
            "unseen": dict(self.unseen),
        }

    def __repr__(self) -> str:
        facts = (f"{name}={value!r}" for name, value in self.describe().items())
        return f"Scored({', '.join(facts)})"

    def __str__(self) -> str:
        return str(int(self))


def remarks(scored: Scored) -> list[str]:
    """A line for each kind of gap that there was."""
    lines = []
    if scored.incomplete_rows:
        missing = _by_column(scored.missing)
        lines.append(f"Incomplete rows: {scored.incomplete_rows:,} (missing {missing})")
    if scored.unseen:
        total = sum(scored.unseen.values())
        lines.append(f"Values that fitting never saw: {total:,} ({_by_column(scored.unseen)})")
    return lines
