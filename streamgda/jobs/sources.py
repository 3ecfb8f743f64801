"""From whatever a user passes to a `Source`."""

from collections.abc import Iterator, Sequence
from functools import partial
from types import GeneratorType
from typing import Any

import pyarrow as pa

from streamgda.errors import InputError
from streamgda.formats.batch import as_batch, index_columns, is_frame, is_instance
from streamgda.formats.source import (
    MemorySource,
    ReaderSource,
    Source,
    StreamSource,
)
from streamgda.jobs import guards
from streamgda.parquet.hive import Partitioning
from streamgda.parquet.source import ParquetSource
from streamgda.parquet.tables import refuse_table_formats
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PATH_TYPES, Place


def _from_dataset(dataset: Any, filters: Any, label: str | None) -> Source:
    """Plain Parquet datasets are read as files: the scanner holds whole files in memory."""
    import pyarrow.dataset as ds  # noqa: PLC0415 (it imports pandas)

    def scanned(columns: list[str]) -> Any:
        return dataset.to_batches(columns=columns, batch_readahead=1, fragment_readahead=1)

    streamed = StreamSource(dataset.schema, scanned, filters)
    plain = ds.ParquetFileFormat()
    if not isinstance(dataset, ds.FileSystemDataset) or not dataset.format.equals(plain):
        return streamed
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # It has a filter of its own.
        return streamed
    if not fragments or any(f.num_row_groups != f.metadata.num_row_groups for f in fragments):
        return streamed
    places = [Place.on(dataset.filesystem, fragment.path) for fragment in fragments]
    values = {
        place.path: ds.get_partition_keys(fragment.partition_expression)
        for place, fragment in zip(places, fragments, strict=True)
    }
    keys = {key: streamed.type_of(key) for known in values.values() for key in known}
    source = ParquetSource(places, filters, label, Partitioning(keys, values))
    source.types = {
        name: source.types[name] for name in dataset.schema.names if name in source.types
    }
    return source


def _members(dataset: Any) -> Iterator[Any]:
    """The datasets of files that make up a dataset."""
    for child in getattr(dataset, "children", ()):
        yield from _members(child)
    if hasattr(dataset, "files"):
        yield dataset


def _files_of(dataset: Any) -> list[Place]:
    return [Place.on(dataset.filesystem, path) for path in dataset.files]


def _guard_datasets(dataset: Any, output: Output) -> None:
    for member in _members(dataset):
        guards.guard_dataset(_files_of(member), output)


def _from_lazy_frame(frame: Any, filters: Any) -> Source:
    def collected(columns: list[str]) -> Any:
        for part in frame.select(columns).collect_batches():
            yield from pa.RecordBatchReader.from_stream(part)

    return StreamSource(pa.table(frame.clear().collect()).schema, collected, filters)


def open_source(
    given: Any, filters: Any = None, *, find_nulls: bool = False, **vectors: Any
) -> tuple[Source, list[str | None]]:
    """The source, and the column for each of `vectors`: None, a name, or values for an array.

    With `find_nulls`, footers are searched for nulls in labelled rows.
    """
    named = {role: v if isinstance(v, str) else None for role, v in vectors.items()}
    label = named.get("label") if find_nulls else None
    if isinstance(given, GeneratorType | map | set):  # such as Path.glob's, in no fixed order
        given = sorted(given, key=str)
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    is_arrow = isinstance(given, pa.Table | pa.RecordBatch)
    source: Source
    if isinstance(given, list | tuple) and not given:
        raise InputError("The source is an empty list. Name at least one file.")
    if all(isinstance(item, PATH_TYPES) for item in listed):
        places = [Place.of(item) for item in listed]
        source = ParquetSource(places, filters, label)
        source.guard = partial(guards.guard_paths, places)
    elif is_instance(given, "pyarrow.dataset", "Dataset"):
        for member in _members(given):
            if member.partitioning is not None:  # pyarrow found its files, and no table's log.
                refuse_table_formats(_files_of(member))
        source = _from_dataset(given, filters, label)
        source.guard = partial(_guard_datasets, given)
    elif is_instance(given, "polars", "LazyFrame"):
        source = _from_lazy_frame(given, filters)
        source.guard = lambda output: guards.guard_polars_plan(
            given.explain(optimized=False), output
        )
    elif hasattr(given, "__arrow_c_stream__") and not (is_arrow or is_frame(given)):
        source = ReaderSource(given, filters)
        source.guard = guards.guard_open_files
        if is_instance(given, "duckdb", "DuckDBPyRelation"):
            source.guard = lambda output: guards.guard_sql(given.sql_query(), output)
    else:
        batch = as_batch(given)
        named = {r: v if v is None else batch.include(f"\0{r}", v) for r, v in vectors.items()}
        source = MemorySource(batch, index_columns(batch.columns, given), filters)
        source.guard = guards.guard_memory
    for role, column in named.items():
        if column is not None:
            source.type_of(column)
        elif vectors[role] is not None:
            raise InputError(f"With files or a stream, the {role} must be a column's name.")
    return source, list(named.values())
