"""What a Parquet file's footer says, in little enough memory to keep for every file."""

import posixpath
import shlex
from collections.abc import Hashable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.data import arrow
from streamgda.data.columns import by_name
from streamgda.data.metadata import blanks_in, index_columns
from streamgda.errors import InputError
from streamgda.sources.files.fingerprints import TAIL_BYTES, identify
from streamgda.sources.files.format import Columns, File, FileInfo, Partition
from streamgda.storage.paths import MAGIC, PARQUET, Location, opened

_MAGIC = MAGIC[PARQUET]
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_ZIP_MAGIC = b"PK\3\4"


def _not_parquet(location: Location, start: bytes) -> InputError:
    if start.startswith(_MAGIC) or _MAGIC.startswith(start):
        return InputError(
            f"{location} is truncated: it has no Parquet footer. Copy it again, or wait until it "
            "is fully written."
        )
    if start.startswith(b"PARE"):
        return InputError(f"{location} is encrypted. Pass a pyarrow dataset that has its keys.")
    stem, suffix = posixpath.splitext(str(location))
    if suffix.lower() in _SPREADSHEETS or start.startswith(_ZIP_MAGIC):
        target = f"{stem}.converted.parquet" if suffix.lower() == ".parquet" else f"{stem}.parquet"
        script = "import pandas, sys; pandas.read_excel(sys.argv[1]).to_parquet(sys.argv[2])"
        command = shlex.join(["python", "-c", script, str(location), target])
        return InputError(f"{location} is a spreadsheet, not Parquet. Convert it: {command}")
    return InputError(
        f"{location} is not a Parquet file. Convert it, or leave it out of the source. CSV is "
        "read from files with names such as .csv or .tsv, in a source without Parquet files."
    )


def read_tail(file: File, stream: pa.NativeFile) -> tuple[bytes, pq.ParquetFile]:
    """The last bytes, which include the whole footer, and that footer parsed."""
    size = file.size
    tail = stream.read_at(TAIL_BYTES, max(size - TAIL_BYTES, 0)) if size else b""
    needed = int.from_bytes(tail[-8:-4], "little") + 12
    if not tail.endswith(_MAGIC):
        raise _not_parquet(file.location, stream.read_at(1024, 0) if size else b"")
    if len(tail) < needed <= size:
        tail = stream.read_at(needed, size - needed)
    return tail, pq.ParquetFile(pa.BufferReader(tail), coerce_int96_timestamp_unit="us")


def footer_in(tail: bytes, metadata: pq.FileMetaData) -> bytes:
    return tail[-8 - metadata.serialized_size :]


def writer_of(file: File) -> str:
    with opened(file.location, PARQUET) as stream:
        _, parquet = read_tail(file, stream)
        return parquet.metadata.created_by or ""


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


def _nulls_show_labels(label: str, columns: Columns, partition: Partition) -> bool:
    """Whether a row group without a null label has a label in every row."""
    if label not in columns.types:
        return str(partition.get(label)).lower() not in ("none", "nan")
    may_hold_nan = pa.types.is_floating(arrow.value_type(columns.types[label]))
    return not may_hold_nan and label not in columns.blanks


class FooterReader:
    """Reads footers, converting each distinct schema once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Columns] = {}

    def _columns(self, file: File, parquet: pq.ParquetFile) -> Columns:
        schema = parquet.schema_arrow
        index = index_columns(schema.names, schema)
        blanks = blanks_in(schema)
        times = {field.name for field in schema if pa.types.is_timestamp(field.type)}
        leaves = parquet.schema if times else ()
        int96 = frozenset(times & {leaf.path for leaf in leaves if leaf.physical_type == "INT96"})
        key = schema.remove_metadata().serialize().to_pybytes(), tuple(index), tuple(blanks), int96
        if key not in self._known:
            types = by_name(schema.names, schema.types, str(file.location))
            self._known[key] = Columns(types, index, blanks, provisional=int96)
        return self._known[key]

    def read(self, file: File, partition: Partition, label: str | None) -> FileInfo:
        with opened(file.location, PARQUET) as stream:
            tail, parquet = read_tail(file, stream)
            metadata = parquet.metadata
            columns = self._columns(file, parquet)
            rows = tuple(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
            footer = footer_in(tail, metadata)
            identity = identify(
                file, stream, tail=tail, footer=footer, partition=partition, rows=sum(rows)
            )
        # Asking for an encrypted column's statistics aborts the interpreter.
        has_ranges = not is_encrypted(tail, metadata)
        gaps: tuple[tuple[int, str], ...] = ()
        if has_ranges and label is not None and _nulls_show_labels(label, columns, partition):
            gaps = tuple(_labelled_nulls(metadata, label))
        return FileInfo(file, identity, partition, columns, rows, gaps, has_ranges)
