"""The JSON header of a .gda file, as types that check it. docs/file-format.md explains them."""

from typing import Annotated, Literal

import msgspec

from streamgda.core.ledger import ScanOptions
from streamgda.data.regions import Description
from streamgda.storage.identity import Count, FileIdentity

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Size = Annotated[int, msgspec.Meta(ge=1, le=1 << 40)]
Width = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]


class _Strict(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every key must be there, and no other."""


class StoredRecord(_Strict, frozen=True, kw_only=True):
    file: FileIdentity
    filter: Count  # its number among the ledger's
    row_groups: Count
    row_groups_read: Count
    weight: Fraction | None
    expired: bool


class StoredLedger(_Strict, frozen=True, kw_only=True):
    label: str | None
    left_out: dict[str, str]
    passed_over: dict[str, str]
    unlabelled: Count
    weightless: Count
    incomplete: dict[str, Count]
    filters: list[Description]
    files: list[StoredRecord]
    removed: list[StoredRecord]
    has_unrecorded_rows: bool
    options: ScanOptions | None
    sizes: tuple[Size, Size] | None


class StoredChanges(_Strict, frozen=True, kw_only=True):
    changes: list[tuple[Count, Count, float]]


class StoredSettings(_Strict, frozen=True, kw_only=True):
    kind: str
    priors: list[float] | str | None
    pooling: float | None
    shrinkage: float | str | None
    shrink_to: str
    unbiased: bool
    n_components: int | None
    costs: list[list[float]] | StoredChanges | None


class StoredAmounts(_Strict, frozen=True, kw_only=True):
    pooling: list[Fraction]
    shrinkage: list[Fraction]
    pooled_shrinkage: Fraction
    borrows_spread: bool
    is_for_few_rows: bool


class Header(_Strict, frozen=True, kw_only=True):
    scatter: Literal["class", "pooled", "diagonal"]
    inputs: list[str]
    categorical: list[str]
    widths: dict[str, Width]
    spark_vectors: list[str]
    ledger: StoredLedger
    model: StoredSettings | None
    amounts: StoredAmounts | None
