"""The record of what went into some statistics, so that no row counts twice."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streamgda.errors import InputError
from streamgda.formats.filters import Description, are_disjoint


@dataclass(frozen=True)
class FileRecord:
    """One Parquet file, and how much of it was read."""

    path: str
    size: int
    modified: int  # nanoseconds since 1970
    footer: str  # a digest
    content: str  # a digest of the size, partition values and some bytes: equal for copies
    filters: Description
    row_groups: int
    row_groups_read: int
    expired: bool = False


@dataclass(frozen=True)
class Ledger:
    label: str | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)  # column: reason
    unlabelled: int = 0
    weightless: int = 0
    incomplete: Mapping[str, int] = field(default_factory=dict)  # class: rows dropped
    files: tuple[FileRecord, ...] = ()
    options: Mapping[str, Any] | None = None  # of the scan, if it can go on
    sizes: Sequence[int] = ()  # the rows of its batches and splits

    def __add__(self, other: "Ledger") -> "Ledger":
        if other is BLANK or self is BLANK:
            return other if self is BLANK else self
        held = defaultdict(list)
        for record in self.files if other.files else ():
            held[record.content].append(record)
        for record in other.files:
            for twin in held.get(record.content, ()):
                if not are_disjoint(record.filters, twin.filters):
                    copy = "" if twin.path == record.path else f" (also as {twin.path})"
                    raise InputError(
                        f"The inputs overlap: both hold rows of {record.path}{copy}, which would "
                        "count twice. Merge statistics of different files, or of filters that "
                        "exclude each other."
                    )
        agreed = not other.files or not self.files or self.options == other.options
        return Ledger(
            self.label or other.label,
            {**other.left_out, **self.left_out},
            self.unlabelled + other.unlabelled,
            self.weightless + other.weightless,
            dict(Counter(self.incomplete) + Counter(other.incomplete)),
            self.files + other.files,
            (self.options or other.options) if agreed else None,
            self.sizes or other.sizes,
        )

    def __sub__(self, other: "Ledger") -> "Ledger":
        gone = {(record.content, repr(record.filters)) for record in other.files}
        return replace(
            self,
            unlabelled=max(self.unlabelled - other.unlabelled, 0),
            weightless=max(self.weightless - other.weightless, 0),
            incomplete=dict(Counter(self.incomplete) - Counter(other.incomplete)),
            files=tuple(r for r in self.files if (r.content, repr(r.filters)) not in gone),
        )

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "files": [vars(record) for record in self.files]}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Ledger":
        return cls(**{**fields, "files": tuple(FileRecord(**file) for file in fields["files"])})


BLANK = Ledger()
