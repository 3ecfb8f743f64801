"""The .gda container: a JSON header and named arrays, under a version and a checksum."""

import hashlib
import json
import math
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from streamgda.errors import InputError
from streamgda.kernels.arrays import Array
from streamgda.storage.identity import Count
from streamgda.storage.outputs import Output, OutputKind, opens_with
from streamgda.storage.paths import GDA, MAGIC, Location, opened
from streamgda.text import Json

VERSION = 2
_MAGIC = MAGIC[GDA]
_PREFIX = struct.Struct("<8sIQ")  # magic, version, bytes of header
_CHECKSUM_BYTES = 32

GDA_FILE = OutputKind("a .gda file", (GDA,), opens_with(re.escape(_MAGIC)))

Arrays = Mapping[str, Array]


class _ArrayEntry(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    dtype: Literal["<f8", "|u1"]
    shape: list[Count]


def require(condition: bool, fault: str) -> None:
    """For use within `checking`."""
    if not condition:
        raise ValueError(fault)


@contextmanager
def checking(location: Location) -> Iterator[None]:
    """Turn whatever is wrong within a file into one kind of error."""
    try:
        yield
    except (ValueError, OSError, OverflowError, RecursionError, pa.ArrowException) as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"{location} is damaged: {cause}. Restore it from a copy, or fit again."
        ) from error


def write(output: Output, header: Mapping[str, object], arrays: Arrays) -> None:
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


def _finite(text: str) -> float:
    require(math.isfinite(float(text)), f"its header holds the number {text}")
    return float(text)


def _unpacked(body: memoryview, header_size: int) -> tuple[dict[str, Json], Arrays]:
    offset = _PREFIX.size + header_size
    text = bytes(body[_PREFIX.size : offset])
    header = json.loads(text, parse_float=_finite, parse_constant=_finite)
    require(isinstance(header, dict) and "arrays" in header, "its header lists no arrays")
    arrays = {}
    for entry in msgspec.convert(header.pop("arrays"), list[_ArrayEntry]):
        require(entry.name not in arrays, f"it has {entry.name!r} twice")
        array = np.frombuffer(body, entry.dtype, math.prod(entry.shape), offset)
        arrays[entry.name] = array.reshape(entry.shape)
        offset += array.nbytes
    require(offset == len(body), "its arrays don't fill it")
    return header, arrays


def read(location: Location) -> tuple[int, dict[str, Json], Arrays]:
    """The format's version, the header and the arrays."""
    with opened(location, "a .gda file") as file:
        start = file.read(len(_MAGIC))
        if not _MAGIC.startswith(start):
            raise InputError(
                f"{location} is not a .gda file, or its start is damaged. Give a file that "
                "`streamgda fit` or save() wrote."
            )
        file.seek(0)
        content = memoryview(file.read_buffer()).cast("B")

    body = content[:-_CHECKSUM_BYTES]
    checksum = content[-_CHECKSUM_BYTES:]
    if len(body) < _PREFIX.size:
        raise InputError(f"{location} is truncated. Restore it from a copy, or fit again.")
    _, version, header_size = _PREFIX.unpack_from(body)
    intact = hashlib.sha256(body).digest() == checksum
    if version > VERSION:
        raise InputError(
            f"{location} {'has' if intact else 'is damaged, or has'} format version {version}, "
            f"newer than the {VERSION} that this release reads. Upgrade streamgda."
        )
    if not intact:
        raise InputError(
            f"{location} is damaged or truncated: it fails its checksum. Restore it from a copy, "
            "or fit again."
        )
    with checking(location):
        require(version > 0, "it has no version")
        return version, *_unpacked(body, header_size)
