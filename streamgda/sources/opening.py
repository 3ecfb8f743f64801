"""From whatever a user passes to a `Source`."""

import warnings
from collections.abc import Sequence
from functools import partial
from types import GeneratorType
from typing import Any

import pyarrow as pa

from streamgda.data import polars
from streamgda.data.batch import as_batch, column_name, is_frame, is_instance, schema_of
from streamgda.data.metadata import index_columns
from streamgda.errors import InputError, listing, require_choice
from streamgda.sources import guards
from streamgda.sources.files.fingerprints import COPIES
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.source import (
    MemorySource,
    ReaderSource,
    Source,
    StreamSource,
    closed_on_failure,
)
from streamgda.storage.paths import PARQUET_SUFFIXES, PATH_TYPES, Place


def _open_elsewhere(given: Any, filters: Any, label: str | None) -> Source | None:
    """A source of files or a stream, or None for data in memory."""
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    source: Source
    if all(isinstance(item, PATH_TYPES) for item in listed):
        places = [Place.of(item) for item in listed]
        source = ParquetSource.of_paths(places, filters, label)
        source.guard = partial(guards.guard_paths, places)
    elif is_instance(given, "pyarrow.dataset", "Dataset"):
        from streamgda.sources.datasets import open_dataset  # noqa: PLC0415

        source = open_dataset(given, filters, label)
    elif is_instance(given, "polars", "LazyFrame"):
        batches = partial(polars.lazy_batches, given)
        source = StreamSource(polars.lazy_schema(given), batches, filters)
        source.guard = lambda out: guards.guard_polars_plan(given.explain(optimized=False), out)
    elif is_instance(given, "duckdb", "DuckDBPyRelation"):
        source = ReaderSource(given, filters)
        source.guard = lambda output: guards.guard_sql(given.sql_query(), output)
    elif hasattr(given, "__arrow_c_stream__") and not _is_table(given):
        source = ReaderSource(given, filters)
        source.guard = guards.guard_open_files
    else:
        return None
    return source


def _is_table(given: Any) -> bool:
    return isinstance(given, pa.Table | pa.RecordBatch) or is_frame(given)


def open_source(
    given: Any,
    filters: Any = None,
    *,
    copies: str = "error",
    find_nulls: bool = False,
    **vectors: Any,
) -> tuple[Source, list[str | None]]:
    """The source, and the column for each of `vectors`: None, a name, or values for an array.

    With `find_nulls`, footers are searched for nulls in labelled rows.
    """
    require_choice("copies", copies, COPIES)
    named = {role: column_name(vector) for role, vector in vectors.items()}
    if isinstance(given, GeneratorType | map | set):  # such as Path.glob's, in no fixed order
        given = sorted(given, key=str)
    if isinstance(given, list | tuple) and not given:
        raise InputError("The source is an empty list. Name at least one file.")
    source = _open_elsewhere(given, filters, named.get("label") if find_nulls else None)
    if source is None:
        batch = as_batch(given)
        named = {r: v if v is None else batch.include(f"\0{r}", v) for r, v in vectors.items()}
        source = MemorySource(batch, index_columns(batch.columns, schema_of(given)), filters)
        source.guard = guards.guard_memory
    with closed_on_failure(source):
        source.settle_copies(copies)
        for role, column in named.items():
            if column is not None:
                source.type_of(column)
            elif vectors[role] is not None:
                raise InputError(f"With files or a stream, the {role} must be a column's name.")
    return source, list(named.values())


def warn_of_empty_files(source: Source) -> None:
    """For jobs that have no summary to name them in. A failed upload leaves one."""
    if names := [name for name in source.empty_files if name.endswith(PARQUET_SUFFIXES)]:
        warnings.warn(f"Empty files are passed over: {listing(names)}.", stacklevel=3)
