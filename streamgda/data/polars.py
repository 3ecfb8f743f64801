"""Polars frames as Arrow, which has no 128-bit integers."""

import sys
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from streamgda.errors import InputError

LEAST_VERSION = "1.34"  # the first with `collect_batches`


class LazyFrame(Protocol):
    def explain(self, *, optimized: bool) -> str: ...

    def serialize(self) -> bytes: ...


# Polars needn't be installed, so within this module its objects have no types.
_Frame: TypeAlias = Any
_Type: TypeAlias = Any


def _without_wide_integers(frame: _Frame) -> _Frame:
    """They are IDs and hashes, which text holds exactly."""
    polars = sys.modules["polars"]

    def narrowed(kind: _Type) -> _Type:
        if isinstance(kind, polars.Struct):
            return polars.Struct({field.name: narrowed(field.dtype) for field in kind.fields})
        if isinstance(kind, polars.Array):
            return polars.Array(narrowed(kind.inner), kind.size)
        if isinstance(kind, polars.List):
            return polars.List(narrowed(kind.inner))
        return polars.String if str(kind) in ("Int128", "UInt128") else kind

    kinds = frame.collect_schema().items()
    casts = {name: narrowed(kind) for name, kind in kinds if "Int128" in str(kind)}
    return frame.cast(casts) if casts else frame


def to_table(frame: _Frame) -> pa.Table:
    try:
        return pa.RecordBatchReader.from_stream(frame).read_all()
    except pa.ArrowInvalid:  # Looking through the types first would slow every small call.
        return pa.RecordBatchReader.from_stream(_without_wide_integers(frame)).read_all()


def lazy_schema(frame: _Frame) -> pa.Schema:
    if not hasattr(frame, "collect_batches"):
        raise InputError(
            f"Streaming a lazy frame needs Polars {LEAST_VERSION} or later. Upgrade it, or pass "
            "frame.collect()."
        )
    return to_table(frame.clear().collect()).schema


def lazy_batches(frame: _Frame, columns: list[str]) -> Iterator[pa.RecordBatch]:
    # By position, since Polars reads a name such as `^a$` or `*` as a pattern.
    names = frame.collect_schema().names()
    chosen = sys.modules["polars"].nth([names.index(column) for column in columns])
    for part in frame.select(chosen).collect_batches():
        yield from to_table(part).to_batches()
