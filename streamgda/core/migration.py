"""Opening files of format version 1. Nothing else knows of that version."""

import os
from typing import Any

import msgspec
import numpy as np

from streamgda.core import few_rows
from streamgda.core.family import Amounts, Family
from streamgda.core.header import Header, Size, StoredLedger, StoredRecord, StoredSettings, Width
from streamgda.core.ledger import ScanOptions
from streamgda.data.batch import MATRIX
from streamgda.data.regions import Description
from streamgda.storage.gda.container import Arrays
from streamgda.storage.identity import Count, FileIdentity, digest, keys_in, store_time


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
    options: ScanOptions | None
    sizes: list[Size]


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    scatter: str
    inputs: list[str]
    categorical: list[str]
    widths: dict[str, Width]
    ledger: _Ledger
    model: StoredSettings | None


def _identity(record: _Record) -> FileIdentity:
    is_local = "://" not in record.path
    return FileIdentity(
        path=record.path,
        location=digest(os.fsencode(record.path)),
        inode=0,
        size=record.size,
        modified=record.modified if is_local else store_time(record.modified),
        footer=record.footer,
        content=None,  # Its digest had the partition's values mixed in.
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
        options=old.options,
        sizes=msgspec.convert(old.sizes or None, tuple[Size, Size] | None),
    )


def header_of(fields: Any, arrays: Arrays) -> Header:
    """Today's header, but for a model's amounts."""
    old = msgspec.convert(fields, _Header)
    widths = dict(old.widths)
    if widths.get(MATRIX) == len(old.inputs):  # An array's columns went in the inputs' order.
        del widths[MATRIX]
    upgraded: dict[str, Any] = {
        **msgspec.structs.asdict(old),
        "widths": widths,
        "spark_vectors": [],
        "ledger": _ledger(old.ledger, arrays),
        "amounts": None,
    }
    return msgspec.convert(upgraded, Header)


def amounts_of(family: Family) -> Amounts:
    """They weren't stored, but chosen anew at each loading."""
    return few_rows.by_threshold(family)
