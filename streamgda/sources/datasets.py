"""pyarrow's datasets as sources. Its `dataset` module imports pandas, so import this one late."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from streamgda.data import arrow
from streamgda.sources import guards
from streamgda.sources.files.discover import File, Root, list_files
from streamgda.sources.files.fingerprints import TAIL_BYTES, find_copies, identify
from streamgda.sources.files.hive import Partitioning
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.files.tables import refuse_table_formats
from streamgda.sources.parquet.footers import footer_in, is_encrypted
from streamgda.sources.records import FileRecord
from streamgda.sources.source import Source, StreamSource
from streamgda.storage.identity import FileIdentity, keys_in
from streamgda.storage.outputs import Output
from streamgda.storage.paths import MAGIC, PARQUET, Place, opened


def _members(dataset: ds.Dataset) -> Iterator[ds.Dataset]:
    """The datasets that a union is made of, or else the dataset itself."""
    if isinstance(dataset, ds.UnionDataset):
        for child in dataset.children:
            yield from _members(child)
    else:
        yield dataset


def _places(dataset: ds.Dataset) -> list[Place]:
    if not isinstance(dataset, ds.FileSystemDataset):
        return []
    return [Place.on(dataset.filesystem, path) for path in dataset.files]


def _guard(dataset: ds.Dataset, output: Output) -> None:
    for member in _members(dataset):
        guards.guard_dataset(_places(member), output)


def _whole_files(dataset: ds.Dataset) -> list[ds.FileFragment] | None:
    """The dataset's fragments, if its rows are all the rows of some files."""
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # It has a filter of its own.
        return None
    for fragment in fragments:
        if not isinstance(fragment, ds.FileFragment):
            return None
        is_parquet = isinstance(fragment, ds.ParquetFileFragment)
        if is_parquet and fragment.num_row_groups != fragment.metadata.num_row_groups:
            return None
    return fragments or None


def _is_plain_parquet(form: ds.FileFormat) -> bool:
    return isinstance(form, ds.ParquetFileFormat) and form.equals(ds.ParquetFileFormat())


def _is_encrypted(fragment: ds.ParquetFileFragment) -> bool:
    """A dataset doesn't show whether it has keys."""
    with opened(_place_of(fragment), PARQUET) as stream:
        return is_encrypted(stream.read_at(8, stream.size() - 8), fragment.metadata)


def _place_of(fragment: ds.FileFragment) -> Place:
    return Place.on(fragment.filesystem, fragment.path)


def _keys_of(fragment: ds.FileFragment) -> dict[str, Any]:
    """A table format also puts what it knows of a file's own columns into this expression."""
    known = ds.get_partition_keys(fragment.partition_expression)
    in_folders = keys_in(fragment.path)
    return {
        key: value
        for key, value in known.items()
        if key in in_folders or (value is not None and key not in fragment.physical_schema.names)
    }


def _as_files(
    schema: pa.Schema, fragments: list[ds.FileFragment], filters: Any, label: str | None
) -> ParquetSource:
    places = [_place_of(fragment) for fragment in fragments]
    values = {p.path: _keys_of(fragment) for p, fragment in zip(places, fragments, strict=True)}
    named = {key for own in values.values() for key in own}
    keys = {f.name: arrow.value_type(f.type) for f in schema if f.name in named}
    values = {path: {k: v for k, v in own.items() if k in keys} for path, own in values.items()}
    files = list_files([Root(place) for place in places]).files
    return ParquetSource(files, Partitioning.of_values(keys, values), filters, label, schema)


def _identity_of(fragment: ds.FileFragment) -> FileIdentity:
    place = _place_of(fragment)
    file = File.of(place, place.info())
    is_parquet = isinstance(fragment, ds.ParquetFileFragment)
    with opened(place, "a dataset's file") as stream:
        tail = footer = stream.read_at(TAIL_BYTES, max(file.size - TAIL_BYTES, 0))
        if is_parquet and tail.endswith(MAGIC[PARQUET]):
            size = min(fragment.metadata.serialized_size + 12, file.size)
            tail = stream.read_at(size, file.size - size) if size > len(tail) else tail
            footer = footer_in(tail, fragment.metadata)
        rows = fragment.count_rows() if is_parquet or file.size < TAIL_BYTES else None
        partition = _keys_of(fragment)
        return identify(file, stream, tail=tail, footer=footer, partition=partition, rows=rows)


def _scanned(dataset: ds.Dataset, columns: list[str]) -> Iterable[pa.RecordBatch]:
    return dataset.to_batches(columns=columns, batch_readahead=1, fragment_readahead=1)


class _ScannedFiles(StreamSource):
    """Whole files that only the dataset's scanner can read, such as CSV or encrypted ones."""

    def __init__(self, schema: pa.Schema, fragments: list[ds.FileFragment], filters: Any) -> None:
        distinct = {_place_of(fragment).identity: fragment for fragment in fragments}
        self._schema = schema
        self._files = [(fragment, _identity_of(fragment)) for fragment in distinct.values()]
        super().__init__(schema, self._scan, filters)

    def _scan(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for fragment, _ in self._files:
            yield from fragment.to_batches(self._schema, columns, batch_readahead=1)

    def records(self) -> list[FileRecord] | None:
        counts = (getattr(fragment, "num_row_groups", 1) for fragment, _ in self._files)
        return [
            FileRecord(file, self.region, groups, groups)
            for (_, file), groups in zip(self._files, counts, strict=True)
        ]

    def settle_copies(self, copies: str, counted: Collection[str] = ()) -> None:
        files = [(_place_of(fragment), file) for fragment, file in self._files]
        skipped = find_copies(files, copies, counted)
        self.passed_over = {files[number][0].name: reason for number, reason in skipped.items()}
        self._files = [file for i, file in enumerate(self._files) if i not in skipped]


def open_dataset(dataset: ds.Dataset, filters: Any, label: str | None) -> Source:
    """Plain Parquet is read as files, since the scanner would hold whole files in memory."""
    for member in _members(dataset):
        if getattr(member, "partitioning", None) is not None:  # pyarrow listed it, and not a log.
            refuse_table_formats(_places(member))
    fragments = _whole_files(dataset)
    source: Source
    if fragments is None:
        source = StreamSource(dataset.schema, partial(_scanned, dataset), filters)
    elif all(_is_plain_parquet(f.format) for f in fragments) and not _is_encrypted(fragments[0]):
        source = _as_files(dataset.schema, fragments, filters, label)
    else:
        source = _ScannedFiles(dataset.schema, fragments, filters)
    source.guard = partial(_guard, dataset)
    return source
