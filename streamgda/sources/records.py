"""Which rows of which files some statistics hold."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from streamgda.data.regions import Region
from streamgda.storage.identity import FileIdentity, FileIndex

_FEW = 8  # records of one file, which are quicker to compare one by one


@lru_cache(maxsize=1 << 12)  # Many files share a filter, which may list thousands of values.
def _with_keys(region: Region, keys: tuple[str, ...]) -> Region:
    return Region(region.description, keys) if keys else region


@dataclass(frozen=True, eq=False)
class FileRecord:
    """The rows of a file's first row groups that pass a filter."""

    file: FileIdentity
    region: Region
    row_groups: int
    row_groups_read: int
    weight: float | None = 1.0  # what decay has left of it, if that is known
    expired: bool = False

    @property
    def region_in_file(self) -> Region:
        """For comparing with another record of the same file."""
        return _with_keys(self.region, tuple(self.file.partition))

    def decayed(self, factor: float) -> "FileRecord":
        if factor == 1 or self.weight is None:
            return self
        return replace(self, weight=self.weight * factor)


class _Run:
    """Records that never change, so that any number of sums can share them and their index."""

    def __init__(self, records: Iterable[FileRecord]) -> None:
        self.records = tuple(records)
        self._boxes: dict[FileRecord, Region] = {}

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return _Run, (self.records,)

    @cached_property
    def _index(self) -> FileIndex[FileRecord]:
        index = FileIndex[FileRecord]()
        for record in self.records:
            index.add(record.file, record)
        return index

    def near(self, record: FileRecord) -> Iterator[FileRecord]:
        for twins in self._index.find(record.file):
            if len(twins) <= _FEW or not self._box_around(twins).excludes(record.region_in_file):
                yield from twins

    def _box_around(self, twins: list[FileRecord]) -> Region:
        if twins[0] not in self._boxes:
            self._boxes[twins[0]] = Region.around([twin.region_in_file for twin in twins])
        return self._boxes[twins[0]]


class _Share(NamedTuple):
    """What one list has of a run."""

    run: _Run
    factor: float = 1.0  # by which it has decayed
    gone: frozenset[FileRecord] = frozenset()

    @property
    def size(self) -> int:
        return len(self.run.records) - len(self.gone)

    def near(self, record: FileRecord) -> Iterator[FileRecord]:
        """As the run holds them, without decay."""
        return (twin for twin in self.run.near(record) if twin not in self.gone)


class Cancelled(NamedTuple):
    """The outcome of taking some records out of a list."""

    left: "Records"
    unmatched: "Records"
    matched: "Records"


@dataclass(frozen=True)
class Records:
    """An immutable list of records, to which n can be added one by one in n·log(n) steps.

    It is held as runs that halve in length. Taking a record out leaves its run's index as it is.
    """

    _shares: tuple[_Share, ...] = ()

    @classmethod
    def of(cls, records: Iterable[FileRecord]) -> "Records":
        run = _Run(records)
        return cls((_Share(run),) if run.records else ())

    def __iter__(self) -> Iterator[FileRecord]:
        for run, factor, gone in self._shares:
            yield from (record.decayed(factor) for record in run.records if record not in gone)

    def __len__(self) -> int:
        return sum(share.size for share in self._shares)

    def __bool__(self) -> bool:
        return bool(self._shares)

    def __add__(self, other: "Records") -> "Records":
        if not other:
            return self
        shares = list(self._shares)
        for share in other._shares:
            shares.append(share)
            while len(shares) > 1 and shares[-2].size < 2 * shares[-1].size:
                last_two = Records(tuple(shares[-2:]))
                shares[-2:] = Records.of(last_two)._shares
        return Records(tuple(shares))

    def decayed(self, factor: float) -> "Records":
        return Records(tuple(s._replace(factor=s.factor * factor) for s in self._shares))

    def near(self, record: FileRecord) -> Iterator[FileRecord]:
        """Those of the same file, but for some whose filters plainly exclude the record's."""
        for share in self._shares:
            yield from (twin.decayed(share.factor) for twin in share.near(record))

    def cancel(
        self, others: "Records", are_equal: Callable[[FileRecord, FileRecord], bool]
    ) -> Cancelled:
        """Take out one equal record for each of `others` that has any."""
        if not self or not others:
            return Cancelled(self, unmatched=others, matched=Records())
        taken = [set[FileRecord]() for _ in self._shares]

        def take_twin_of(record: FileRecord) -> bool:
            for share, own in zip(self._shares, taken, strict=True):
                for twin in share.near(record):
                    if twin not in own and are_equal(twin.decayed(share.factor), record):
                        own.add(twin)
                        return True
            return False

        matched: list[FileRecord] = []
        unmatched: list[FileRecord] = []
        for record in others:
            (matched if take_twin_of(record) else unmatched).append(record)
        pairs = zip(self._shares, taken, strict=True)
        shares = (share._replace(gone=share.gone | own) if own else share for share, own in pairs)
        left = Records(tuple(share for share in shares if share.size))
        return Cancelled(left, unmatched=Records.of(unmatched), matched=Records.of(matched))
