"""Reading some row groups of a file, in memory that doesn't grow with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.sources.files.format import File
from streamgda.sources.parquet.footers import footer_in, read_tail
from streamgda.storage.identity import FileIdentity, digest
from streamgda.storage.paths import PARQUET, opened, reading

# For each column.
_LOCAL_BUFFER = 1 << 16
_REMOTE_BUFFER = 1 << 22
_LARGEST_PREFETCH = 1 << 27


@lru_cache(maxsize=2)
def _metadata(file: File, footer_digest: str) -> pq.FileMetaData:
    """Kept, since a long file has both a long footer and many pieces."""
    with opened(file.location, PARQUET) as stream:
        tail, parquet = read_tail(file, stream)
    if digest(footer_in(tail, parquet.metadata)) != footer_digest:
        raise file.changed()
    return parquet.metadata


@dataclass(frozen=True)
class ParquetReader:
    columns: list[str]
    as_dictionaries: list[str]  # text, for which that skips making each string
    int96_unit: str
    batch_rows: int

    def __call__(
        self, file: File, identity: FileIdentity, groups: range, threaded: bool
    ) -> Iterator[pa.RecordBatch]:
        location = file.location
        with reading(location, PARQUET):
            file.require_unchanged()
            metadata = _metadata(file, identity.footer)
            # Stores want few requests, so a piece that isn't large is fetched at once.
            size = sum(metadata.row_group(group).total_byte_size for group in groups)
            with location.filesystem.open_input_file(location.path) as stream:
                parquet = pq.ParquetFile(
                    stream,
                    metadata=metadata,
                    read_dictionary=self.as_dictionaries,
                    pre_buffer=not location.is_local and size < _LARGEST_PREFETCH,
                    buffer_size=_LOCAL_BUFFER if location.is_local else _REMOTE_BUFFER,
                    coerce_int96_timestamp_unit=self.int96_unit,
                    page_checksum_verification=True,
                )
                yield from parquet.iter_batches(
                    self.batch_rows, list(groups), self.columns, use_threads=threaded
                )
