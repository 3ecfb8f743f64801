"""What a Parquet file's footer says, in little enough memory to keep for every file."""

import hashlib
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.errors import InputError
from streamgda.formats.batch import index_columns, named_columns
from streamgda.formats.features import Types
from streamgda.parquet.discover import File
from streamgda.storage.paths import MAGIC, PARQUET, Place, opened

_MAGIC = MAGIC[PARQUET]
_TAIL_BYTES, _SAMPLE_BYTES = 1 << 16, 1 << 13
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


@dataclass(frozen=True)
class Footer:
    file: File
    partition: Mapping[str, Any]
    columns: Columns
    group_rows: tuple[int, ...]
    nulls: tuple[tuple[int, str], ...]  # the row group and name of flat columns that have some
    digest: str
    content: str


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


def read_tail(file: File, stream: pa.NativeFile) -> tuple[bytes, pq.FileMetaData]:
    """The last bytes, which include the whole footer, and that footer parsed."""
    size = file.size
    tail = stream.read_at(_TAIL_BYTES, max(size - _TAIL_BYTES, 0)) if size else b""
    needed = int.from_bytes(tail[-8:-4], "little") + 12
    if not tail.endswith(_MAGIC):
        raise _not_parquet(file.place, stream.read_at(1024, 0) if size else b"")
    if len(tail) < needed <= size:
        tail = stream.read_at(needed, size - needed)
    return tail, pq.read_metadata(pa.BufferReader(tail))


def _samples(file: File, stream: pa.NativeFile) -> list[bytes]:
    """Bytes from the start and middle, so that files which end alike still differ."""
    if file.size <= _TAIL_BYTES:
        return []
    return [stream.read_at(_SAMPLE_BYTES, file.size * third // 3) for third in range(3)]


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def _labelled_nulls(metadata: pq.FileMetaData, label: str) -> Iterator[tuple[int, str]]:
    """The first row group with nulls in each column."""
    seen = set()
    for i in range(metadata.num_row_groups):
        group, doubtful = metadata.row_group(i), {}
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
        self._known: dict[bytes, Columns] = {}

    def __call__(self, found: tuple[File, Mapping[str, Any]]) -> Footer:
        file, partition = found
        with opened(file.place, PARQUET) as stream:
            (tail, metadata), samples = read_tail(file, stream), _samples(file, stream)
            schema = metadata.schema.to_arrow_schema()
            rows = tuple(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
        index = index_columns(schema.names, schema)
        key = schema.remove_metadata().serialize().to_pybytes() + repr(index).encode()
        if key not in self._known:
            types = named_columns(schema.names, schema.types, str(file.place))
            self._known[key] = Columns(types, index)
        columns = self._known[key]
        nulls: tuple[tuple[int, str], ...] = ()
        if self._label is not None and partition.get(self._label, "") is not None:
            nulls = tuple(_labelled_nulls(metadata, self._label))
        footer = tail[-8 - metadata.serialized_size :]
        where = repr((file.size, [str(value) for value in partition.values()])).encode()
        return Footer(
            file,
            partition,
            columns,
            rows,
            nulls,
            _digest(footer),
            _digest(where, tail, *samples),
        )
