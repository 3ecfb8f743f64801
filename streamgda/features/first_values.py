"""What the first rows of a source show of some columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamgda.data.batch import Batch
from streamgda.data.labels import encode, to_text
from streamgda.data.types import Label
from streamgda.errors import InputError
from streamgda.sources.source import Source

_PEEKED_ROWS = 20_000
_FEW_VALUES = 20  # So many may be levels, however few the rows.


@dataclass
class FirstValues:
    """Of one column, without its nulls."""

    name: str
    distinct: set[Label] = field(default_factory=set)
    rows: int = 0

    def add(self, batch: Batch) -> None:
        try:
            values = encode(batch.column(self.name))
        except InputError as error:
            raise InputError(
                f"{batch.origin}: column {self.name!r} must be mended or excluded. {error}"
            ) from error
        self.distinct.update(values.keys)
        self.rows += batch.rows - values.unlabelled

    @property
    def hardly_repeat(self) -> bool:
        return len(self.distinct) > max(_FEW_VALUES, self.rows / 2)

    @property
    def are_whole(self) -> bool:
        """For numbers of any type."""
        return all(float(to_text(value)).is_integer() for value in self.distinct)


def first_values(source: Source, names: Sequence[str]) -> list[FirstValues]:
    """They don't depend on how the rows are cut. Without names, nothing is read."""
    if not names:
        return []
    for name in names:
        source.type_of(name)  # This names any file that lacks the column.
    columns = [FirstValues(name) for name in names]
    rows_left = _PEEKED_ROWS
    for batch in source.peek(names):
        for column in columns:
            column.add(batch.head(rows_left))
        rows_left -= batch.rows
        if rows_left <= 0:
            break
    return columns
