"""The record of what went into some statistics, so that no row counts twice or leaves twice."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import msgspec

from streamgda.data.regions import Region
from streamgda.errors import InputError
from streamgda.sources.records import FileRecord, Records
from streamgda.storage.gda.header import ScanOptions

# Many files in a row were read with the same filter, which may list thousands of values.
_excludes = lru_cache(maxsize=16)(Region.excludes)
_contains = lru_cache(maxsize=16)(Region.contains)


def _overlaps(first: FileRecord, second: FileRecord) -> bool:
    """Of two records of one file."""
    return not _excludes(first.region_in_file, second.region_in_file)


def _covers(whole: FileRecord, part: FileRecord) -> bool:
    has_read_as_far = whole.row_groups_read >= part.row_groups_read
    return has_read_as_far and _contains(whole.region_in_file, part.region_in_file)


def _weighs_the_same(first: FileRecord, second: FileRecord) -> bool:
    if first.weight is None or second.weight is None:
        return True
    return math.isclose(first.weight, second.weight, rel_tol=1e-9)


def _is_equal(first: FileRecord, second: FileRecord) -> bool:
    return _covers(first, second) and _covers(second, first) and _weighs_the_same(first, second)


def _first_overlap(held: Records, record: FileRecord) -> FileRecord | None:
    return next((twin for twin in held.near(record) if _overlaps(twin, record)), None)


def _refuse_overlap(held: Records, added: Records) -> None:
    for record in added if held else ():
        if twin := _first_overlap(held, record):
            copy = "" if twin.file.path == record.file.path else f" (also as {twin.file.path})"
            raise InputError(
                f"The inputs overlap: both hold rows of {record.file.path}{copy}, which would "
                "count twice. Merge statistics of different files, or of filters that exclude "
                "each other."
            )


def _not_held(record: FileRecord, reason: str) -> InputError:
    return InputError(f"The rows of {record.file.path} can't be subtracted: {reason}.")


class Added(NamedTuple):
    """What one run added to a state."""

    rows: int
    files: int


@dataclass(frozen=True)
class Ledger:
    label: str | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)  # column: reason
    passed_over: Mapping[str, str] = field(default_factory=dict)  # file: reason
    unlabelled: int = 0
    weightless: int = 0
    incomplete: Mapping[str, int] = field(default_factory=dict)  # class: rows dropped
    files: Records = field(default_factory=Records)
    # Subtracted, where the absence from `files` doesn't say so: a part of one of those, or any
    # file while there are unrecorded rows.
    removed: Records = field(default_factory=Records)
    has_unrecorded_rows: bool = False  # from arrays, frames or streams
    options: ScanOptions | None = None  # of the scan, if it can go on
    sizes: tuple[int, int] | None = None  # the rows of its batches and splits
    added: Added | None = None  # by the run that has just made these, and never stored

    def copy(self) -> "Ledger":
        """For a user, whose changes to its mappings mustn't reach the statistics."""
        return replace(
            self,
            left_out=dict(self.left_out),
            passed_over=dict(self.passed_over),
            incomplete=dict(self.incomplete),
            options=deepcopy(self.options),
        )

    def _still_held(self, records: Iterable[FileRecord]) -> Records:
        """Those that are a part of a file that is held."""
        return Records.of(r for r in records if _first_overlap(self.files, r))

    def _restored(self, added: Records) -> tuple[Records, Records]:
        """What stays removed after adding these, and which of them are new to `files`."""
        if not self.removed:
            return self.removed, added
        removed, new, returned = self.removed.cancel(added, _is_equal)
        whole_files = (r for r in returned if not _first_overlap(self.files, r))
        return removed, new + Records.of(whole_files)

    def __add__(self, other: "Ledger") -> "Ledger":
        if other is BLANK or self is BLANK:
            return other if self is BLANK else self
        my_removed, theirs = self._restored(other.files)
        their_removed, mine = other._restored(self.files)
        _refuse_overlap(mine, theirs)
        agreed = not other.files or not self.files or self.options == other.options
        return Ledger(
            label=self.label or other.label,
            left_out={**other.left_out, **self.left_out},
            passed_over=_joined(self.passed_over, other.passed_over),
            unlabelled=self.unlabelled + other.unlabelled,
            weightless=self.weightless + other.weightless,
            incomplete=dict(Counter(self.incomplete) + Counter(other.incomplete)),
            files=mine + theirs,
            removed=my_removed + their_removed,
            has_unrecorded_rows=self.has_unrecorded_rows or other.has_unrecorded_rows,
            options=(self.options or other.options) if agreed else None,
            sizes=self.sizes or other.sizes,
        )

    def _refuse_other_reading(self, other: "Ledger") -> None:
        if not (self.options and other.options):
            return
        shared = next((r for r in other.files if _first_overlap(self.files, r)), None)
        for role in ("label", "weights"):
            before = getattr(self.options, role)
            now = getattr(other.options, role)
            if shared and before != now:
                raise _not_held(shared, f"they were added with {role}={before!r}, not {now!r}")

    def _refuse_unless_part(self, record: FileRecord) -> None:
        """For a record that equals none that is held."""
        twins = [twin for twin in self.files.near(record) if _overlaps(twin, record)]
        if not twins and not self.has_unrecorded_rows:
            raise _not_held(record, "these statistics don't hold them. Subtract only what is held")
        wholes = [twin for twin in twins if _covers(twin, record)]
        if twins and not wholes:
            raise _not_held(
                record, "the filters may have added only some. Scan the file with the same filters"
            )
        if wholes and not any(_weighs_the_same(whole, record) for whole in wholes):
            raise _not_held(
                record,
                f"decay has left them a weight of {wholes[0].weight:.6g}, not {record.weight:.6g}. "
                "Decay them alike first",
            )

    def __sub__(self, other: "Ledger") -> "Ledger":
        self._refuse_other_reading(other)
        removed, given_back, _ = self.removed.cancel(other._still_held(other.removed), _is_equal)
        files, parts, whole_files = self.files.cancel(other.files, _is_equal)
        for record in other.files if removed else ():
            if _first_overlap(removed, record):
                raise _not_held(record, "some may have been subtracted already")
        for record in parts:
            self._refuse_unless_part(record)
        # What `other` lacks of a file stays here.
        parts_of = replace(other, files=parts)
        stays = (record for record in given_back if not parts_of._still_held([record]))
        return replace(
            self,
            unlabelled=max(self.unlabelled - other.unlabelled, 0),
            weightless=max(self.weightless - other.weightless, 0),
            incomplete=dict(Counter(self.incomplete) - Counter(other.incomplete)),
            files=files + Records.of(stays),
            removed=removed + parts + (whole_files if self.has_unrecorded_rows else Records()),
            added=None,
        )

    def decayed(self, factor: float) -> "Ledger":
        if factor == 0:
            return Ledger(self.label, self.left_out)
        return replace(self, files=self.files.decayed(factor), removed=self.removed.decayed(factor))

    def holds(self, record: FileRecord) -> bool | None:
        """Whether all of these rows are held, or None if the records can't tell."""
        if _first_overlap(self.removed, record):
            return False
        twins = [twin for twin in self.files.near(record) if _overlaps(twin, record)]
        if any(_covers(twin, record) for twin in twins):
            return True
        return None if twins or self.has_unrecorded_rows else False

    def without_paths(self) -> "Ledger":
        """For a file that is handed on. The digests still tell the files apart."""

        def named(record: FileRecord) -> FileRecord:
            name = posixpath.basename(record.file.path)
            return replace(record, file=msgspec.structs.replace(record.file, path=name))

        files, removed = (Records.of(map(named, own)) for own in (self.files, self.removed))
        return replace(self, files=files, removed=removed)


def _joined(first: Mapping[str, str], second: Mapping[str, str]) -> Mapping[str, str]:
    return {**first, **second} if second else first


BLANK = Ledger()
