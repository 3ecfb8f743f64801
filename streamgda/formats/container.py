"""The .gda container: a JSON header and named arrays, under a version and a checksum."""

import hashlib
import json
import math
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.errors import InputError
from streamgda.storage.outputs import Output, OutputKind, opens_with
from streamgda.storage.paths import GDA, MAGIC, Place, opened

VERSION = 1
_MAGIC = MAGIC[GDA]
_PREFIX = struct.Struct("<8sIQ")  # magic, version, bytes of header
_CHECKSUM_BYTES = 32

GDA_FILE = OutputKind("a .gda file", (GDA,), opens_with(re.escape(_MAGIC)))

Arrays = Mapping[str, NDArray[Any]]


def write(output: Output, header: Mapping[str, Any], arrays: Arrays) -> None:
    stored = {k: np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for k, a in arrays.items()}
    index = [{"name": k, "dtype": a.dtype.str, "shape": a.shape} for k, a in stored.items()]
    text = json.dumps({**header, "arrays": index}, allow_nan=False).encode()
    parts: list[bytes | memoryview] = [_PREFIX.pack(_MAGIC, VERSION, len(text)), text]
    parts += (array.reshape(-1).data for array in stored.values())
    checksum = hashlib.sha256()
    with output.open() as stream:
        for part in parts:
            checksum.update(part)
            stream.write(part)
        stream.write(checksum.digest())


def read(place: Place) -> tuple[dict[str, Any], Arrays]:
    with opened(place, "a .gda file") as file:
        start = file.read(len(_MAGIC))
        if not _MAGIC.startswith(start):
            raise InputError(
                f"{place} is not a .gda file, or its start is damaged. Give a file that "
                "`streamgda fit` or save() wrote."
            )
        file.seek(0)
        content = memoryview(file.read_buffer()).cast("B")

    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if len(body) < _PREFIX.size:
        raise InputError(f"{place} is truncated. Restore it from a copy, or fit again.")
    _, version, header_size = _PREFIX.unpack_from(body)
    intact = hashlib.sha256(body).digest() == checksum
    if version > VERSION:
        raise InputError(
            f"{place} {'has' if intact else 'is damaged, or has'} format version {version}, newer "
            f"than the {VERSION} that this release reads. Upgrade streamgda."
        )
    if not intact:
        raise InputError(
            f"{place} is damaged or truncated: it fails its checksum. Restore it from a copy, or "
            "fit again."
        )

    offset = _PREFIX.size + header_size
    header, arrays = json.loads(bytes(body[_PREFIX.size : offset])), {}
    for entry in header.pop("arrays"):
        array = np.frombuffer(body, entry["dtype"], math.prod(entry["shape"]), offset)
        arrays[entry["name"]] = array.reshape(entry["shape"])
        offset += array.nbytes
    return header, arrays
