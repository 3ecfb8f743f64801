"""Passing over the row groups whose statistics show that no row passes a filter."""

import operator
from functools import cache, reduce

import pyarrow as pa
import pyarrow.compute as pc

from streamgda.data import arrow
from streamgda.data.filters import Filter
from streamgda.sources.parquet.footers import Columns, Footer
from streamgda.storage.paths import PARQUET, reading


def _ranges_carry_over(stored: pa.DataType, compared: pa.DataType) -> bool:
    """A cast, as from text to numbers, may change the order of the values."""
    stored = arrow.value_type(stored)
    return bool(stored == compared or (pa.types.is_integer(stored) and compared == pa.int64()))


class Pruner:
    def __init__(self, test: Filter | None) -> None:
        self._test = test
        self._expression = cache(self._expression_for)

    def _expression_for(self, columns: Columns) -> pc.Expression | None:
        if self._test is None:
            return None
        usable = [
            field.name
            for field in self._test.schema
            if field.name not in columns.types
            or _ranges_carry_over(columns.types[field.name], field.type)
        ]
        return self._test.for_ranges(usable)

    def groups(self, footer: Footer) -> list[int]:
        """The row groups that may hold rows that pass."""
        filled = [group for group, rows in enumerate(footer.group_rows) if rows]
        expression = self._expression(footer.columns)
        if self._test is None or expression is None or not filled or footer.is_encrypted:
            return filled
        import pyarrow.dataset as ds  # noqa: PLC0415 (it imports pandas)

        known = [
            pc.field(field.name) == arrow.cast(pa.array([value]), field.type)[0]
            for field in self._test.schema
            if field.name not in footer.columns.types
            and (value := footer.partition.get(field.name)) is not None
        ]
        place = footer.file.place
        with reading(place, PARQUET):
            fragment = ds.ParquetFileFormat().make_fragment(
                place.path, place.filesystem, reduce(operator.and_, known, pc.scalar(True))
            )
            kept = fragment.subset(expression, self._test.schema).row_groups
        return [group.id for group in kept if group.num_rows]
