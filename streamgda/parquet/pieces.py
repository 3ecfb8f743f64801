"""Reading some row groups of a file, in memory that doesn't grow with them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.errors import InputError
from streamgda.formats import arrow, labels
from streamgda.formats.batch import Batch
from streamgda.parquet.discover import File
from streamgda.parquet.footers import read_tail
from streamgda.storage.paths import PARQUET, opened, reading

_LOCAL_BUFFER, _REMOTE_BUFFER = 1 << 16, 1 << 22  # for each column
_LARGEST_PREFETCH = 1 << 27


@lru_cache(maxsize=2)
def _metadata(file: File, digest: str) -> pq.FileMetaData:
    """Kept, since a long file has both a long footer and many pieces."""
    with opened(file.place, PARQUET) as stream:
        return read_tail(file, stream)[1]


def _constant(key: Any, kind: pa.DataType, rows: int) -> pa.Array:
    if key is None:
        return pa.nulls(rows, kind)
    indices = arrow.wrap(np.zeros(rows, np.int32))
    return pa.DictionaryArray.from_arrays(indices, labels.to_arrow([key], kind), safe=False)


@dataclass(frozen=True)
class Selection:
    """How the files of one schema are read."""

    columns: list[str]
    text_columns: list[str]  # read as dictionaries, which skips making each string
    partition_types: Mapping[str, pa.DataType]
    batch_rows: int


@dataclass(frozen=True)
class Piece:
    file: File
    digest: str
    partition: Mapping[str, Any]
    groups: range
    rows: int
    offset: int  # the file's rows before these
    before: int  # the source's rows before the file
    selection: Selection

    def read(self, threaded: bool) -> Iterator[Batch]:
        place, wanted, offset = self.file.place, self.selection, self.offset
        with reading(place, PARQUET):
            info = place.info()
            if File.of(place, info) != self.file:
                raise InputError(f"{place} changed or vanished during the job. Run it again.")
            metadata = _metadata(self.file, self.digest)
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
                    page_checksum_verification=True,
                )
                for read in parquet.iter_batches(
                    wanted.batch_rows, list(self.groups), wanted.columns, threaded
                ):
                    columns = dict(zip(read.schema.names, read.columns, strict=True))
                    for name, kind in wanted.partition_types.items():
                        columns[name] = _constant(self.partition[name], kind, len(read))
                    if len(read):
                        yield Batch(columns, len(read), 0, str(place), offset, self.before)
                    offset += len(read)
        if offset != self.offset + self.rows:
            raise InputError(f"{place} is damaged: its pages and its footer differ in their rows.")
