"""pyarrow's datasets as sources. Its `dataset` module imports pandas, so import this one late."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from streamgda.data import arrow
from streamgda.errors import InputError
from streamgda.sources import guards
from streamgda.sources.files.copies import find_copies
from streamgda.sources.files.discover import Root, list_files
from streamgda.sources.files.fingerprints import TAIL_BYTES, identify
from streamgda.sources.files.format import File, Partition
from streamgda.sources.files.hive import Partitioning
from streamgda.sources.files.opening import FileOpener
from streamgda.sources.files.tables import refuse_table_formats
from streamgda.sources.parquet import int96
from streamgda.sources.parquet.footers import footer_in, is_encrypted
from streamgda.sources.records import FileRecord
from streamgda.sources.source import Guard, Source
from streamgda.sources.streams import Stream, StreamSource
from streamgda.storage.identity import FileIdentity, keys_in
from streamgda.storage.outputs import Output
from streamgda.storage.paths import MAGIC, PARQUET, Location, opened


def _members(dataset: ds.Dataset) -> Iterator[ds.FileSystemDataset]:
    """The datasets of files that it is, or that a union is made of."""
    if isinstance(dataset, ds.UnionDataset):
        for child in dataset.children:
            yield from _members(child)
    elif isinstance(dataset, ds.FileSystemDataset):
        yield dataset


def _locations(member: ds.FileSystemDataset) -> list[Location]:
    return [Location.on(member.filesystem, path) for path in member.files]


def _location_of(fragment: ds.FileFragment) -> Location:
    return Location.on(fragment.filesystem, fragment.path)


def _guard(dataset: ds.Dataset, output: Output) -> None:
    for member in _members(dataset):
        guards.guard_dataset(_locations(member), output)


def _comes_from_a_log(member: ds.FileSystemDataset) -> bool:
    """A table's own library builds it by hand, on its own filesystem or with each file's ranges."""
    if member.partitioning is not None:
        return False
    if isinstance(member.filesystem, fs.PyFileSystem):
        return True
    return any(
        ">=" in str(fragment.partition_expression) for fragment in _whole_files(member) or ()
    )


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


def _are_plain_parquet(fragments: Sequence[ds.FileFragment]) -> bool:
    plain = ds.ParquetFileFormat()
    formats = (fragment.format for fragment in fragments)
    if not all(isinstance(own, ds.ParquetFileFormat) and own.equals(plain) for own in formats):
        return False
    with opened(_location_of(fragments[0]), PARQUET) as stream:  # A dataset hides its keys.
        return not is_encrypted(stream.read_at(8, stream.size() - 8), fragments[0].metadata)


def _partition_of(fragment: ds.FileFragment) -> Partition:
    """A table format also puts what it knows of a file's own columns into this expression."""
    known = ds.get_partition_keys(fragment.partition_expression)
    in_folders = keys_in(fragment.path)
    return {
        key: value
        for key, value in known.items()
        if key in in_folders or (value is not None and key not in fragment.physical_schema.names)
    }


def _as_files(
    schema: pa.Schema, fragments: Sequence[ds.FileFragment], opener: FileOpener, guard: Guard
) -> Source:
    partitions = {_location_of(fragment): _partition_of(fragment) for fragment in fragments}
    named = {key for partition in partitions.values() for key in partition}
    keys = {field.name: arrow.value_type(field.type) for field in schema if field.name in named}
    values = {
        location.path: {key: value for key, value in partition.items() if key in keys}
        for location, partition in partitions.items()
    }
    files = list_files([Root(location) for location in partitions], type(opener.format)).files
    return opener.open_files(files, Partitioning.of_values(keys, values), guard, declared=schema)


def _identity_of(fragment: ds.FileFragment) -> FileIdentity:
    location = _location_of(fragment)
    file = File.of(location, location.info())
    is_parquet = isinstance(fragment, ds.ParquetFileFragment)
    with opened(location, "a dataset's file") as stream:
        tail = stream.read_at(TAIL_BYTES, max(file.size - TAIL_BYTES, 0))
        footer = tail
        if is_parquet and tail.endswith(MAGIC[PARQUET]):
            needed = min(fragment.metadata.serialized_size + 12, file.size)
            if needed > len(tail):
                tail = stream.read_at(needed, file.size - needed)
            footer = footer_in(tail, fragment.metadata)
        rows = fragment.count_rows() if is_parquet or file.size < TAIL_BYTES else None
        partition = _partition_of(fragment)
        return identify(file, stream, tail=tail, footer=footer, partition=partition, rows=rows)


class _Scanner(Stream):
    """Reads through pyarrow's scanner: the whole dataset, or else some of its fragments."""

    def __init__(self, dataset: ds.Dataset, fragments: Sequence[ds.FileFragment] | None) -> None:
        self.schema = dataset.schema
        self.dataset = dataset
        self.fragments = fragments
        self._checked: set[str] = set()

    def _refuse_far_years(self, columns: Iterable[str]) -> None:
        """The scanner reads INT96 as nanoseconds, in which they would wrap round."""
        times = {n for n in columns if self.schema.field(n).type == pa.timestamp("ns")}
        members = (m for m in _members(self.dataset) if isinstance(m.format, ds.ParquetFileFormat))
        for member, column in product(members, times - self._checked):
            if int96.has_far_years(column, _locations(member)):
                raise InputError(
                    f"Column {column!r} has INT96 times outside 1677 to 2262, which this dataset "
                    "would misread. Pass it without a filter of its own, and use filters=."
                )
        self._checked |= times

    def read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        self._refuse_far_years(columns)
        if self.fragments is None:
            yield from self.dataset.to_batches(columns, batch_readahead=1, fragment_readahead=1)
        for fragment in self.fragments or ():
            yield from fragment.to_batches(self.schema, columns, batch_readahead=1)


@dataclass(frozen=True, kw_only=True, eq=False)
class _ScannedFiles(StreamSource):
    """Whole files that only the scanner can read, such as CSV or encrypted ones."""

    stream: _Scanner
    identities: tuple[FileIdentity, ...] = ()

    def _fragments(self) -> Iterator[tuple[ds.FileFragment, FileIdentity]]:
        return zip(self.stream.fragments or (), self.identities, strict=True)

    def records(self) -> list[FileRecord]:
        counts = ((file, getattr(own, "num_row_groups", 1)) for own, file in self._fragments())
        return [FileRecord(file, self.region, groups, groups) for file, groups in counts]

    def without_copies(self, copies: str, counted: Collection[str] = ()) -> Self:
        files = [(_location_of(fragment), file) for fragment, file in self._fragments()]
        skipped = find_copies(files, copies, counted)
        kept = [pair for number, pair in enumerate(self._fragments()) if number not in skipped]
        return replace(
            self,
            stream=_Scanner(self.stream.dataset, [fragment for fragment, _ in kept]),
            identities=tuple(file for _, file in kept),
            passed_over={files[number][0].name: reason for number, reason in skipped.items()},
        )


def _partition_keys(dataset: ds.Dataset) -> Iterator[str]:
    for member in _members(dataset):
        in_paths = {key for path in member.files for key in keys_in(path)}
        if isinstance(member.partitioning, ds.HivePartitioning) or member.partitioning is None:
            yield from in_paths.intersection(dataset.schema.names)
        elif member.partitioning.schema.names != dataset.schema.names:
            yield from member.partitioning.schema.names


def open_dataset(dataset: ds.Dataset, opener: FileOpener) -> Source:
    """Plain Parquet is read as files, since the scanner would hold whole files in memory."""
    for member in _members(dataset):
        if not _comes_from_a_log(member):
            refuse_table_formats(_locations(member))
    guard = partial(_guard, dataset)
    fragments = _whole_files(dataset)
    source: Source
    if fragments is None:
        source = StreamSource.of(_Scanner(dataset, None), opener.roles, opener.filters, guard)
    elif _are_plain_parquet(fragments):
        return _as_files(dataset.schema, fragments, opener, guard)
    else:
        distinct = list({_location_of(own).identity: own for own in fragments}.values())
        scanned = _ScannedFiles.of(_Scanner(dataset, distinct), opener.roles, opener.filters, guard)
        source = replace(scanned, identities=tuple(map(_identity_of, distinct)))
    keys = dict.fromkeys(_partition_keys(dataset), "partition key")
    return replace(source, reserved={**keys, **source.reserved})
