"""What jobs may ask of their rows, wherever those lie."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self, TypeAlias, TypeVar

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import ColumnKey, Types, names_in, no_such_column
from streamgda.data.filters import Filter
from streamgda.data.numbers import declared_width, first_width
from streamgda.data.regions import EVERYWHERE, Region
from streamgda.data.roles import Roles
from streamgda.sources.records import FileRecord
from streamgda.storage.identity import FileIdentity
from streamgda.storage.outputs import Output

Tick: TypeAlias = Callable[[int], object]  # hears of rows as they are read
Guard: TypeAlias = Callable[[Output], None]  # refuses an output that would spoil a source


def ignore(rows: int) -> None:
    pass


class Sizes(NamedTuple):
    batch: int  # rows to handle at once
    split: int  # rows to give one worker


@dataclass(frozen=True)
class Request:
    """What a pass wants to read. The source adds its roles, and what its filter tests."""

    columns: Sequence[ColumnKey]
    sizes: Sizes
    few_valued: Collection[str] = ()  # columns that are worth reading as dictionaries
    kept: Sequence[str] = ()  # further columns, each wanted as its `type_of`
    threads: int = 1  # that a reader may use, if it is told to use any


class Part(Protocol):
    """Consecutive rows that can be read on their own."""

    @property
    def rows(self) -> int: ...

    @property
    def reached(self) -> FileRecord | None:
        """What has been read of its file once it has been, if a pass can go on from there."""

    def read(self, *, threaded: bool) -> Iterable[Batch]: ...


Rows = TypeVar("Rows", bound=Part | Batch)


@dataclass(frozen=True)
class Split:
    """One worker's rows."""

    parts: tuple[Part, ...]
    filter: Filter | None

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def batches(self, *, threaded: bool = False, tick: Tick = ignore) -> Iterator[Batch]:
        """The rows that pass the filter. `tick` hears of all that are read."""
        for part in self.parts:
            for batch in part.read(threaded=threaded):
                tick(batch.rows)
                if passed := self.filter.apply(batch) if self.filter else batch:
                    yield passed


@dataclass(frozen=True)
class Abilities:
    """Jobs ask these, and never what class a source is."""

    repeat: bool = True  # give its rows a second time
    keep_order: bool = True  # and then in the same order
    slice_freely: bool = False  # give any rows at no cost
    decode_on_threads: bool = False
    go_to_workers: bool = False  # be read by a cluster
    resume: bool = False  # leave out what an earlier pass has read


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(ABC):
    """Rows with named columns, which can be cut into splits. A source never changes."""

    types: Types
    reserved: Mapping[str, str]  # columns that aren't features unless asked for, and why
    roles: Roles
    filter: Filter | None
    guard: Guard
    can: Abilities
    passed_over: Mapping[str, str] = field(default_factory=dict)  # file: reason

    @abstractmethod
    def splits(self, request: Request) -> Iterator[Split]: ...

    # Its size.

    @property
    def rows(self) -> int | None:
        """Before filtering, if that is known."""
        return None

    @property
    def largest_part(self) -> int:
        """The most rows that can only be read from their start."""
        return 0

    def reader_bytes(self, request: Request) -> int:
        """The memory that reading one split takes, beyond its batches."""
        return 0

    @property
    def one_reader_fills_all_cores(self) -> bool:
        return False

    def numbered(self, threads: int) -> Self:
        """With each row's number in the whole source exact, which may take counting them."""
        return self

    # Its columns.

    def peek(self, columns: Sequence[ColumnKey]) -> Iterator[Batch]:
        """The first rows, without using them up."""
        for split in self.splits(Request(columns, Sizes(batch=4096, split=1 << 16))):
            yield from split.batches()

    def type_of(self, column: str) -> pa.DataType:
        """The type of a column that must be everywhere, and of one kind."""
        if column not in self.types:
            raise no_such_column(column, self.types, "The source")
        return arrow.value_type(self.types[column])

    @property
    def is_labelled(self) -> bool:
        return self.roles.label is not None

    def label_type(self) -> pa.DataType:
        assert self.roles.label is not None
        return self.type_of(self.roles.label)

    def weights_type(self) -> pa.DataType:
        assert self.roles.weights is not None
        return self.type_of(self.roles.weights)

    def width_of(self, column: ColumnKey) -> int:
        """A vector column's."""
        declared = declared_width(self.types[column])
        return first_width(self.peek([column]), column) if declared is None else declared

    def check_columns(self, rule: Callable[[Types, str], object]) -> None:
        """Apply a rule to the columns of every file, with that file's name."""
        rule(self.types, "The source")

    def known_gap(self, columns: Collection[str]) -> tuple[str, str] | None:
        """A file and one of these columns that lacks a value in a labelled row, if it can tell."""
        return None

    def _columns_to_read(self, request: Request) -> list[str]:
        tested = self.filter.schema.names if self.filter else ()
        return list(
            dict.fromkeys([*names_in(request.columns), *request.kept, *self.roles, *tested])
        )

    # Its files.

    @property
    def region(self) -> Region:
        return self.filter.region if self.filter else EVERYWHERE

    def files(self) -> Sequence[FileIdentity]:
        return ()

    def records(self) -> list[FileRecord] | None:
        """What a whole pass reads, or None if the rows come from no known files."""
        return None

    def without_copies(self, copies: str, counted: Collection[str] = ()) -> Self:
        """Refuse or skip the copies among the files, but for those at `counted` locations."""
        return self

    def after(self, groups_read: Mapping[str, int]) -> Self:
        """Without the first row groups of the files at some locations, if it can resume."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Let go of what was opened and never read."""


@contextmanager
def closed_on_failure(source: Source) -> Iterator[None]:
    """For a job whose result goes on reading after it returns."""
    try:
        yield
    except BaseException:
        source.close()
        raise


def grouped(parts: Iterable[Rows], rows: int, most: int = 64) -> Iterator[tuple[Rows, ...]]:
    """Runs of at most `most` parts, each ending once it has at least half of `rows`."""
    group: list[Rows] = []
    held = 0
    for part in parts:
        group.append(part)
        held += part.rows
        if 2 * held >= rows or len(group) == most:
            yield tuple(group)
            group = []
            held = 0
    if group:
        yield tuple(group)
