"""Writing Parquet that appears only when it is complete."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from streamgda.errors import InputError
from streamgda.formats import arrow
from streamgda.storage import PARQUET, Place, format_of, reading, replacing

_GROUP_ROWS, _GROUP_BYTES = 1 << 16, 1 << 25
_SUCCESS, _MARK = "_SUCCESS", b"streamgda"
_PART = re.compile(r"scores-\d{6,}\.parquet")


def write_file(place: Place, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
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
    with replacing(place, PARQUET) as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        writer.add_key_value_metadata(
            {"ARROW:schema": base64.b64encode(plain.serialize()), _MARK: "scores"}
        )
        for group in _row_groups(batches):
            writer.write_table(pa.Table.from_batches(group, schema))
            written += sum(map(len, group))
    return written


def holds_other_data(place: Place) -> bool:
    """Whether a Parquet file is there that `write_file` didn't make."""
    if format_of(place) != PARQUET:
        return False
    with reading(place, PARQUET):
        metadata = pq.read_metadata(place.path, filesystem=place.filesystem).metadata
    return _MARK not in (metadata or {})


def _leaf_paths(schema: pa.Schema) -> list[str]:
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema).close()
    return [leaf.path for leaf in pq.read_metadata(pa.BufferReader(sink.getvalue())).schema]


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= _GROUP_ROWS * 7 // 8 or size >= _GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group


def part_of(folder: Place, number: int) -> Place:
    return folder.at(f"{folder.path}/scores-{number:06d}.parquet")


def _names(folder: Place) -> list[str]:
    selector = fs.FileSelector(folder.path, allow_not_found=True)
    return sorted(info.base_name for info in folder.filesystem.get_file_info(selector))


@contextmanager
def replacing_folder(place: Place) -> Iterator[Place]:
    """A hidden folder for parts, which take the place of `place` once they are all there."""
    place = place.at(place.identity) if place.is_local else place  # through a symbolic link
    filesystem, staging = place.filesystem, place.hidden_sibling()
    if place.info().is_file or any(n != _SUCCESS and not _PART.fullmatch(n) for n in _names(place)):
        raise InputError(
            f"{place} exists and isn't a folder of earlier scores. A cluster writes a folder: name "
            "a new one."
        )
    filesystem.create_dir(staging.path)
    try:
        yield staging
        for name in _names(staging):
            if not _PART.fullmatch(name):  # A killed worker left it.
                filesystem.delete_file(f"{staging.path}/{name}")
        filesystem.open_output_stream(f"{staging.path}/{_SUCCESS}").close()
        _publish(staging, place)
    finally:
        with suppress(OSError):
            filesystem.delete_dir(staging.path)


def _publish(staging: Place, place: Place) -> None:
    filesystem, old = place.filesystem, _names(place)
    if place.is_local:
        aside = place.hidden_sibling()
        if old:
            os.rename(place.path, aside.path)
        os.rename(staging.path, place.path)
        if old:
            filesystem.delete_dir(aside.path)
        return
    # A store can't rename a folder, so the marker is the first to go and the last to come.
    for name in old:
        filesystem.delete_file(f"{place.path}/{name}")
    for name in reversed(_names(staging)):
        filesystem.move(f"{staging.path}/{name}", f"{place.path}/{name}")
