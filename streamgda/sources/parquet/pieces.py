"""Reading some row groups of a file, in memory that doesn't grow with them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.data import arrow, labels
from streamgda.data.batch import Batch, Types
from streamgda.data.metadata import Marks
from streamgda.errors import InputError
from streamgda.sources.files.discover import File
from streamgda.sources.parquet.footers import footer_in, read_tail
from streamgda.storage.identity import digest
from streamgda.storage.paths import PARQUET, Place, opened, reading

_LOCAL_BUFFER = 1 << 16
_REMOTE_BUFFER = 1 << 22  # for each column
_LARGEST_PREFETCH = 1 << 27


def _changed(place: Place) -> InputError:
    return InputError(f"{place} changed or vanished during the job. Run it again.")


@lru_cache(maxsize=2)
def _metadata(file: File, footer_digest: str) -> pq.FileMetaData:
    """Kept, since a long file has both a long footer and many pieces."""
    with opened(file.place, PARQUET) as stream:
        tail, parquet = read_tail(file, stream)
    metadata = parquet.metadata
    if digest(footer_in(tail, metadata)) != footer_digest:
        raise _changed(file.place)
    return metadata


def _constant(value: Any, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    is_folder_type = kind in (pa.string(), pa.int64())  # These are made without importing pandas.
    dictionary = labels.to_arrow([value], kind) if is_folder_type else pa.array([value], kind)
    indices = arrow.wrap(np.zeros(rows, np.int32))
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


@dataclass(frozen=True)
class Selection:
    """How the files of one schema are read."""

    columns: list[str]
    text_columns: list[str]  # read as dictionaries, which skips making each string
    constants: Types  # columns that the file lacks: its partition's value, or else null
    casts: Types
    int96_unit: str
    unlabelled: Marks
    batch_rows: int


@dataclass(frozen=True)
class Piece:
    file: File
    number: int  # the file's, within the source
    footer_digest: str
    partition: Mapping[str, Any]
    groups: range
    rows: int
    offset: int  # the file's rows before these
    before: int  # the source's rows before the file
    selection: Selection

    def _batch(self, read: pa.RecordBatch, offset: int) -> Batch:
        columns = dict(zip(read.schema.names, read.columns, strict=True))
        for name, kind in self.selection.constants.items():
            columns[name] = _constant(self.partition.get(name), kind, len(read))
        batch = Batch(
            columns,
            len(read),
            origin=str(self.file.place),
            offset=offset,
            before=self.before,
            unlabelled=self.selection.unlabelled,
        )
        for name, kind in self.selection.casts.items():
            columns[name] = batch.arrow_column(name, kind)
        return batch

    def read(self, threaded: bool) -> Iterator[Batch]:
        place = self.file.place
        wanted = self.selection
        offset = self.offset
        with reading(place, PARQUET):
            if File.of(place, place.info()) != self.file:
                raise _changed(place)
            metadata = _metadata(self.file, self.footer_digest)
            # Stores want few requests, so a piece that isn't large is fetched at once.
            size = sum(metadata.row_group(group).total_byte_size for group in self.groups)
            prefetch = not place.is_local and size < _LARGEST_PREFETCH
            with place.filesystem.open_input_file(place.path) as stream:
                parquet = pq.ParquetFile(
                    stream,
                    metadata=metadata,
                    read_dictionary=wanted.text_columns,
                    pre_buffer=prefetch,
                    buffer_size=_LOCAL_BUFFER if place.is_local else _REMOTE_BUFFER,
                    coerce_int96_timestamp_unit=wanted.int96_unit,
                    page_checksum_verification=True,
                )
                for read in parquet.iter_batches(
                    wanted.batch_rows, list(self.groups), wanted.columns, threaded
                ):
                    if len(read):
                        yield self._batch(read, offset)
                    offset += len(read)
        if offset != self.offset + self.rows:
            raise InputError(f"{place} is damaged: its pages and its footer differ in their rows.")
