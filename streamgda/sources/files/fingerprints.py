"""A file's identity, from a few of its bytes."""

import os

import pyarrow as pa

from streamgda.sources.files.format import File, Partition
from streamgda.storage.identity import FileIdentity, digest, keys_in, location_digest
from streamgda.storage.paths import Location

TAIL_BYTES = 1 << 16
_SAMPLE_BYTES = 1 << 13


def _samples(file: File, stream: pa.NativeFile) -> list[bytes]:
    """Bytes from the start and middle, so that files which end alike still differ."""
    if file.size <= TAIL_BYTES:
        return []
    return [stream.read_at(_SAMPLE_BYTES, file.size * third // 3) for third in range(3)]


def _inode(location: Location) -> int:
    """0 where there is none. fsspec's local filesystem has them too."""
    kind = location.filesystem.type_name
    is_on_disk = location.is_local or (kind.startswith("py::fsspec+") and "file" in kind)
    return os.stat(location.path).st_ino if is_on_disk and os.path.exists(location.path) else 0


def identify(
    file: File,
    stream: pa.NativeFile,
    *,
    tail: bytes,
    footer: bytes,
    partition: Partition,
    rows: int | None,
) -> FileIdentity:
    """`partition` has the values that the source gives the file, beside any others in its path."""
    location = file.location
    samples = _samples(file, stream)
    spelt = {key: None if value is None else str(value) for key, value in partition.items()}
    size_and_partition = repr((file.size, [str(value) for value in partition.values()])).encode()
    return FileIdentity(
        path=location.identity,
        location=location_digest(location.identity),
        inode=_inode(location),
        size=file.size,
        modified=file.modified,
        footer=digest(footer),
        content=digest(tail, *samples),
        content_in_partition=digest(size_and_partition, tail, *samples),
        partition=dict(sorted((spelt | keys_in(location.path)).items())),
        rows=rows,
    )
