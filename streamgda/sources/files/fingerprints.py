"""Telling files apart by their bytes, and finding copies among them."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from streamgda.errors import InputError
from streamgda.sources.files.discover import File
from streamgda.storage.identity import FileIdentity, FileIndex, digest, keys_in
from streamgda.storage.paths import Place, opened

COPIES = ("error", "skip", "count")
TAIL_BYTES = 1 << 16
_SAMPLE_BYTES = 1 << 13


def _samples(file: File, stream: pa.NativeFile) -> list[bytes]:
    """Bytes from the start and middle, so that files which end alike still differ."""
    if file.size <= TAIL_BYTES:
        return []
    return [stream.read_at(_SAMPLE_BYTES, file.size * third // 3) for third in range(3)]


def identify(
    file: File,
    stream: pa.NativeFile,
    *,
    tail: bytes,
    footer: bytes,
    partition: Mapping[str, Any],
    rows: int | None,
) -> FileIdentity:
    """`partition` has the values that a dataset gives the file, beside those in its path."""
    place = file.place
    path = file.place.identity
    spelt = {key: None if value is None else str(value) for key, value in partition.items()}
    return FileIdentity(
        path=path,
        location=digest(os.fsencode(path)),
        inode=os.stat(path).st_ino if place.is_local else 0,
        size=file.size,
        modified=file.modified,
        footer=digest(footer),
        content=digest(tail, *_samples(file, stream)),
        partition=dict(sorted((spelt | keys_in(place.path)).items())),
        rows=rows,
    )


def _whole_digest(place: Place) -> bytes:
    checksum = hashlib.sha256()
    with opened(place, "a source") as stream:
        while chunk := stream.read(1 << 22):
            checksum.update(chunk)
    return checksum.digest()


def copy_error(copy: str, original: str) -> InputError:
    return InputError(
        f"{copy} looks like a copy of {original}, so its rows would count twice. Remove one, or "
        'pass copies="skip" or copies="count" (--copies).'
    )


def find_copies(
    files: Sequence[tuple[Place, FileIdentity]], copies: str, counted: Collection[str] = ()
) -> dict[int, str]:
    """The files to skip, by number, each with its reason. `counted` locations are never skipped."""
    if copies == "count":
        return {}
    whole_digest = cache(_whole_digest)  # Samples of the bytes may agree where the rest doesn't.

    def is_identical(first: Place, second: Place) -> bool:
        if first.is_local and second.is_local and os.path.samefile(first.path, second.path):
            return True
        return whole_digest(first) == whole_digest(second)

    originals = FileIndex[Place]()
    skipped = {}
    for number in sorted(range(len(files)), key=lambda i: files[i][1].location not in counted):
        place, file = files[number]
        if file.is_small:
            continue
        twins = () if file.location in counted else (twin for [twin] in originals.find(file))
        original = next((twin for twin in twins if is_identical(twin, place)), None)
        if original is None:
            originals.add(file, place)
        elif copies == "skip":
            skipped[number] = f"a copy of {original.name}"
        else:
            raise copy_error(str(place), str(original))
    return skipped
