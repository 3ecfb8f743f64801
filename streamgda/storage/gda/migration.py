"""Opening files of format version 1. Nothing else knows of that version."""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from streamgda.data.regions import Description
from streamgda.storage.gda.container import Arrays
from streamgda.storage.gda.header import (
    Header,
    ScanOptions,
    Size,
    StoredCategories,
    StoredLedger,
    StoredRecord,
    StoredSettings,
    Width,
)
from streamgda.storage.identity import Count, FileIdentity, keys_in, location_digest, store_time
from streamgda.text import Json

_ARRAY = "\0X"  # its key for the width of an array


class _Record(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    size: Count
    modified: int
    footer: str
    content: str
    filters: Description
    row_groups: Count
    row_groups_read: Count
    expired: bool


class _Ledger(msgspec.Struct, forbid_unknown_fields=True):
    label: str | None
    left_out: dict[str, str]
    unlabelled: Count
    weightless: Count
    incomplete: dict[str, Count]
    files: list[_Record]
    options: dict[str, object] | None
    sizes: list[Size]


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    scatter: Literal["class", "pooled", "diagonal"]
    inputs: list[str]
    categorical: list[str]
    widths: dict[str, Width]
    ledger: _Ledger
    model: StoredSettings | None


def _identity(record: _Record) -> FileIdentity:
    is_local = "://" not in record.path
    return FileIdentity(
        path=record.path,
        location=location_digest(record.path),
        inode=0,
        size=record.size,
        modified=record.modified if is_local else store_time(record.modified),
        footer=record.footer,
        content=None,
        content_in_partition=record.content,
        partition=dict(sorted(keys_in(record.path).items())),
        rows=None,
    )


def _ledger(old: _Ledger, arrays: Arrays) -> StoredLedger:
    # Decay left no record, but there was none if each class weighs as much as it has rows.
    counts = arrays.get("counts", np.empty(0))
    is_undecayed = counts.shape[1:] == (4,) and np.array_equal(counts[:, 0], counts[:, 2])
    filters = {repr(record.filters): record.filters for record in old.files}
    numbers = {text: number for number, text in enumerate(filters)}
    files = [
        StoredRecord(
            file=_identity(record),
            filter=numbers[repr(record.filters)],
            row_groups=record.row_groups,
            row_groups_read=record.row_groups_read,
            weight=1.0 if is_undecayed else None,
            expired=record.expired,
        )
        for record in old.files
    ]
    options = None
    if old.options is not None:
        added = {"csv": {}, "normalize": False, "basis": None}
        options = msgspec.convert({**old.options, **added}, ScanOptions)
    return StoredLedger(
        label=old.label,
        left_out=old.left_out,
        passed_over={},
        unlabelled=old.unlabelled,
        weightless=old.weightless,
        incomplete=old.incomplete,
        filters=list(filters.values()),
        files=files,
        removed=[],
        has_unrecorded_rows=True,  # They left no trace, so there may be some.
        options=options,
        sizes=msgspec.convert(old.sizes or None, tuple[Size, Size] | None),
    )


def _upgraded(old: _Header, arrays: Arrays) -> Header:
    widths = dict(old.widths)
    array_width = widths.pop(_ARRAY, None)
    if array_width == len(old.inputs):  # Such an array's columns went in the inputs' order.
        array_width = None
    return Header(
        scatter=old.scatter,
        inputs=old.inputs,
        categorical=[
            StoredCategories(name, counts_nulls=False, is_one_hot=False) for name in old.categorical
        ],
        widths=widths,
        array_width=array_width,
        spark_vectors=[],
        clocks={},
        normalize=False,
        epsilons={},
        array_epsilon=None,
        basis=None,
        ledger=_ledger(old.ledger, arrays),
        gaps=None,
        filling=None,
        model=old.model,
        amounts=None if old.model is None else "by threshold",
        calibration=None,
    )


def header_of(version: int, fields: Mapping[str, Json], arrays: Arrays) -> Header:
    """Today's header, from that of any version."""
    if version == 1:
        return _upgraded(msgspec.convert(fields, _Header), arrays)
    return msgspec.convert(fields, Header)
