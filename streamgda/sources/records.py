"""Which rows of which files some statistics hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from streamgda.data.regions import Region
from streamgda.storage.identity import FileIdentity, FileIndex

_FEW = 8  # records of one file, which are quicker to compare one by one


@dataclass(frozen=True, eq=False)
class FileRecord:
    """The rows of a file's first row groups that pass a filter."""

    file: FileIdentity
    region: Region
    row_groups: int
    row_groups_read: int
    weight: float | None = 1.0  # what decay has left of it, if that is known
    expired: bool = False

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
            if len(twins) <= _FEW or not self._box_around(twins).excludes(record.region):
                yield from twins

    def _box_around(self, twins: list[FileRecord]) -> Region:
        if twins[0] not in self._boxes:
            self._boxes[twins[0]] = Region.around([twin.region for twin in twins])
        return self._boxes[twins[0]]


@dataclass(frozen=True)
class Records:
    """An immutable list of records. Adding n of them one by one takes n·log(n) steps.

    It is held as runs that halve in length, each with the factor by which it has decayed.
    """

    _runs: tuple[tuple[_Run, float], ...] = ()

    @classmethod
    def of(cls, records: Iterable[FileRecord]) -> "Records":
        run = _Run(records)
        return cls(((run, 1.0),) if run.records else ())

    def __iter__(self) -> Iterator[FileRecord]:
        for run, factor in self._runs:
            for record in run.records:
                yield record.decayed(factor)

    def __len__(self) -> int:
        return sum(len(run.records) for run, _ in self._runs)

    def __add__(self, other: "Records") -> "Records":
        runs = list(self._runs)
        for entry in other._runs:
            runs.append(entry)
            while len(runs) > 1 and len(runs[-2][0].records) < 2 * len(runs[-1][0].records):
                runs[-2:] = Records.of(Records(tuple(runs[-2:])))._runs
        return Records(tuple(runs))

    def decayed(self, factor: float) -> "Records":
        return Records(tuple((run, before * factor) for run, before in self._runs))

    def near(self, record: FileRecord) -> Iterator[FileRecord]:
        """Those of the same file, but for some whose filters plainly exclude the record's."""
        for run, factor in self._runs:
            for twin in run.near(record):
                yield twin.decayed(factor)
