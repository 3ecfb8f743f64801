"""Writing Parquet that appears only when it is complete."""

import base64
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from streamgda.data import arrow
from streamgda.storage.outputs import Output, OutputKind
from streamgda.storage.paths import PARQUET_SUFFIXES

_GROUP_ROWS = 1 << 16
_GROUP_BYTES = 1 << 25
_MARK = b"streamgda"
_ARROW_SCHEMA = b"ARROW:schema"


def _holds_scores(file: pa.NativeFile) -> bool:
    try:
        notes = pq.read_metadata(file).metadata or {}
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(notes[_ARROW_SCHEMA])))
    except (KeyError, ValueError, OSError, NotImplementedError):
        return False
    # A table that a user made from scores may have kept the mark, but then in its schema too.
    return _MARK in notes and _MARK not in (stored.metadata or {})


SCORES = OutputKind("a Parquet file of scores", PARQUET_SUFFIXES, _holds_scores)


def write_file(output: Output, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Write batches as one file, and return their rows. Dictionaries are read back as values."""
    plain = pa.schema(field.with_type(arrow.value_type(field.type)) for field in schema)
    # Dictionaries, compression and statistics cost computed floats much and gain them nothing.
    computed = {field.name for field in schema if field.type == pa.float64() and not field.nullable}
    others = [path for path in _leaf_paths(schema) if path not in computed]
    options = {
        "use_dictionary": others,
        "write_statistics": others,
        "compression": dict.fromkeys(others, "snappy"),
        "write_batch_size": _GROUP_ROWS,
        "max_rows_per_page": _GROUP_ROWS,
        "store_schema": False,
    }
    written = 0
    with output.open() as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        writer.add_key_value_metadata(
            {_ARROW_SCHEMA: base64.b64encode(plain.serialize()), _MARK: "scores"}
        )
        for group in _row_groups(batches):
            writer.write_table(pa.Table.from_batches(group, schema))
            written += sum(map(len, group))
    return written


def _leaf_paths(schema: pa.Schema) -> list[str]:
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema).close()
    return [leaf.path for leaf in pq.read_metadata(pa.BufferReader(sink.getvalue())).schema]


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group = []
    rows = 0
    size = 0
    for batch in batches:
        group.append(batch)
        rows = rows + len(batch)
        size = size + batch.get_total_buffer_size()
        if rows >= _GROUP_ROWS * 7 // 8 or size >= _GROUP_BYTES:
            yield group
            group = []
            rows = 0
            size = 0
    if group:
        yield group
