"""What a Parquet file's footer says, in little enough memory to keep for every file."""

import posixpath
import shlex
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.data import arrow
from streamgda.data.batch import Types, named_columns
from streamgda.data.metadata import Marks, index_columns, unlabelled_marks
from streamgda.errors import InputError
from streamgda.sources.files.discover import File
from streamgda.sources.files.fingerprints import TAIL_BYTES, identify
from streamgda.storage.identity import FileIdentity
from streamgda.storage.paths import MAGIC, PARQUET, Place, opened

_MAGIC = MAGIC[PARQUET]
_PANDAS_READERS = {
    **dict.fromkeys((".csv", ".txt", ".gz"), ("CSV", "read_csv")),
    ".tsv": ("CSV", "read_table"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), ("a spreadsheet", "read_excel")),
}


@dataclass(frozen=True, eq=False)
class Columns:
    """A file's schema. Files with equal ones share it."""

    types: Types
    index: Mapping[str, str]
    unlabelled: Marks
    int96: frozenset[str]  # typed here as microseconds


@dataclass(frozen=True)
class Footer:
    file: File
    identity: FileIdentity
    partition: Mapping[str, Any]
    columns: Columns
    group_rows: tuple[int, ...]
    nulls: tuple[tuple[int, str], ...]  # the row group and name of flat columns that have some
    is_encrypted: bool  # in some columns, whose statistics abort the interpreter if asked for


def _not_parquet(place: Place, start: bytes) -> InputError:
    if start.startswith(_MAGIC) or _MAGIC.startswith(start):
        return InputError(
            f"{place} is truncated: it has no Parquet footer. Copy it again, or wait until it is "
            "fully written."
        )
    if start.startswith(b"PARE"):
        return InputError(f"{place} is encrypted. Pass a pyarrow dataset that has its keys.")
    stem, suffix = posixpath.splitext(str(place))
    looks = (
        ".xlsx"
        if start.startswith(b"PK\3\4")
        else ".csv"
        if b"," in start and b"\0" not in start
        else ""
    )
    if found := _PANDAS_READERS.get(suffix.lower()) or _PANDAS_READERS.get(looks):
        target = f"{stem}{'.converted' * (suffix.lower() == '.parquet')}.parquet"
        script = f"import pandas, sys; pandas.{found[1]}(sys.argv[1]).to_parquet(sys.argv[2])"
        command = shlex.join(["python", "-c", script, str(place), target])
        return InputError(f"{place} is {found[0]}, not Parquet. Convert it: {command}")
    return InputError(f"{place} is not a Parquet file. Convert it, or leave it out of the source.")


def read_tail(file: File, stream: pa.NativeFile) -> tuple[bytes, pq.ParquetFile]:
    """The last bytes, which include the whole footer, and that footer parsed."""
    size = file.size
    tail = stream.read_at(TAIL_BYTES, max(size - TAIL_BYTES, 0)) if size else b""
    needed = int.from_bytes(tail[-8:-4], "little") + 12
    if not tail.endswith(_MAGIC):
        raise _not_parquet(file.place, stream.read_at(1024, 0) if size else b"")
    if len(tail) < needed <= size:
        tail = stream.read_at(needed, size - needed)
    return tail, pq.ParquetFile(pa.BufferReader(tail), coerce_int96_timestamp_unit="us")


def footer_in(tail: bytes, metadata: pq.FileMetaData) -> bytes:
    return tail[-8 - metadata.serialized_size :]


def is_by_duckdb(file: File) -> bool:
    with opened(file.place, PARQUET) as stream:
        return bool((read_tail(file, stream)[1].metadata.created_by or "").startswith("DuckDB"))


def is_encrypted(tail: bytes, metadata: pq.FileMetaData) -> bool:
    """Wholly, or in some columns: then a signature follows the plain footer."""
    is_signed = int.from_bytes(tail[-8:-4], "little") > metadata.serialized_size
    return bool(is_signed or not tail.endswith(_MAGIC))


def _labelled_nulls(metadata: pq.FileMetaData, label: str) -> Iterator[tuple[int, str]]:
    """The first row group with nulls in each column."""
    seen = set()
    for i in range(metadata.num_row_groups):
        group = metadata.row_group(i)
        doubtful = {}
        for chunk in map(group.column, range(group.num_columns)):
            statistics = chunk.statistics
            count = statistics.null_count if statistics else None
            if count != 0:
                doubtful[chunk.path_in_schema] = count
        if label not in doubtful:
            fresh = [name for name, count in doubtful.items() if count and name not in seen]
            seen.update(fresh)
            yield from ((i, name) for name in fresh)


class FooterReader:
    """Reads footers, converting each distinct schema once.

    Given a `label`, it notes the nulls in row groups where every row has one.
    """

    def __init__(self, label: str | None) -> None:
        self._label = label
        self._known: dict[Hashable, Columns] = {}

    def _columns(self, file: File, parquet: pq.ParquetFile) -> Columns:
        schema = parquet.schema_arrow
        index = index_columns(schema.names, schema)
        unlabelled = unlabelled_marks(schema)
        times = {field.name for field in schema if pa.types.is_timestamp(field.type)}
        leaves = parquet.schema if times else ()
        int96 = frozenset(times & {leaf.path for leaf in leaves if leaf.physical_type == "INT96"})
        key = (
            schema.remove_metadata().serialize().to_pybytes(),
            tuple(index),
            tuple(unlabelled),
            int96,
        )
        if key not in self._known:
            types = named_columns(schema.names, schema.types, str(file.place))
            self._known[key] = Columns(types, index, unlabelled, int96)
        return self._known[key]

    def _nulls_show_labels(self, columns: Columns, partition: Mapping[str, Any]) -> bool:
        """Whether a row group without a null label has a label in every row."""
        if self._label is None:
            return False
        if self._label not in columns.types:
            return str(partition.get(self._label)).lower() not in ("none", "nan")
        may_hold_nan = pa.types.is_floating(arrow.value_type(columns.types[self._label]))
        return not may_hold_nan and self._label not in columns.unlabelled

    def __call__(self, found: tuple[File, Mapping[str, Any]]) -> Footer:
        file, partition = found
        with opened(file.place, PARQUET) as stream:
            tail, parquet = read_tail(file, stream)
            metadata = parquet.metadata
            columns = self._columns(file, parquet)
            rows = tuple(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
            footer = footer_in(tail, metadata)
            identity = identify(
                file, stream, tail=tail, footer=footer, partition=partition, rows=sum(rows)
            )
        nulls: tuple[tuple[int, str], ...] = ()
        encrypted = is_encrypted(tail, metadata)
        if self._nulls_show_labels(columns, partition) and not encrypted:
            nulls = tuple(_labelled_nulls(metadata, str(self._label)))
        return Footer(file, identity, partition, columns, rows, nulls, encrypted)
