"""Finding the copies among a source's files."""

import hashlib
import os
from collections.abc import Collection, Sequence
from functools import cache

from streamgda.errors import InputError
from streamgda.storage.identity import FileIdentity, FileIndex
from streamgda.storage.paths import Location, opened

COPIES = ("error", "skip", "count")


def _whole_digest(location: Location) -> bytes:
    checksum = hashlib.sha256()
    with opened(location, "a source") as stream:
        while chunk := stream.read(1 << 22):
            checksum.update(chunk)
    return checksum.digest()


def copy_error(copy: str, original: str) -> InputError:
    return InputError(
        f"{copy} looks like a copy of {original}, so its rows would count twice. Remove one, or "
        'pass copies="skip" or copies="count" (--copies).'
    )


def find_copies(
    files: Sequence[tuple[Location, FileIdentity]], copies: str, counted: Collection[str] = ()
) -> dict[int, str]:
    """The files to skip, by number, each with its reason. `counted` locations are never skipped."""
    if copies == "count":
        return {}
    whole_digest = cache(_whole_digest)  # Samples of the bytes may agree where the rest doesn't.

    def is_identical(first: Location, second: Location) -> bool:
        if first.is_local and second.is_local and os.path.samefile(first.path, second.path):
            return True
        return whole_digest(first) == whole_digest(second)

    originals = FileIndex[Location]()
    skipped = {}
    for number in sorted(range(len(files)), key=lambda i: files[i][1].location not in counted):
        location, file = files[number]
        if file.is_small:
            continue
        twins = () if file.location in counted else (twin for [twin] in originals.find(file))
        original = next((twin for twin in twins if is_identical(twin, location)), None)
        if original is None:
            originals.add(file, location)
        elif copies == "skip":
            skipped[number] = f"a copy of {original.name}"
        else:
            raise copy_error(str(location), str(original))
    return skipped
