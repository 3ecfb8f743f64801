"""Passing over the row groups whose statistics show that no row passes a filter."""

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from streamgda.data import arrow
from streamgda.data.filters import Filter
from streamgda.sources.files.format import Columns, FileInfo
from streamgda.sources.files.hive import KeyTypes
from streamgda.storage.paths import PARQUET, reading


def _ranges_carry_over(stored: pa.DataType, compared: pa.DataType) -> bool:
    """A cast, as from text to numbers, may change the order of the values."""
    stored = arrow.value_type(stored)
    return bool(stored == compared or (pa.types.is_integer(stored) and compared == pa.int64()))


@lru_cache(maxsize=4)  # Files share their columns, and a filter may be long.
def _range_test(test: Filter, columns: Columns) -> pc.Expression | None:
    usable = [
        field.name
        for field in test.schema
        if field.name not in columns.types
        or _ranges_carry_over(columns.types[field.name], field.type)
    ]
    return test.for_ranges(usable)


def _known_of_folders(info: FileInfo, test: Filter, keys: KeyTypes) -> pc.Expression:
    known = pc.scalar(True)
    for field in test.schema:
        value = info.partition.get(field.name)
        if value is not None and field.name not in info.columns.types:
            [typed] = arrow.cast(pa.array([value], keys[field.name]), field.type)
            known &= pc.field(field.name) == typed
    return known


def groups_that_may_pass(info: FileInfo, test: Filter, keys: KeyTypes) -> Sequence[int]:
    expression = _range_test(test, info.columns)
    if expression is None or not info.has_ranges:
        return range(len(info.group_rows))
    import pyarrow.dataset as ds  # noqa: PLC0415 (it imports pandas)

    location = info.file.location
    known = _known_of_folders(info, test, keys)
    with reading(location, PARQUET):
        fragment = ds.ParquetFileFormat().make_fragment(location.path, location.filesystem, known)
        return [group.id for group in fragment.subset(expression, test.schema).row_groups]
