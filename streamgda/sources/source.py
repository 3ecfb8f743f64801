"""What jobs ask of their data, and the sources that are already in memory or arrive as a stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch, Types, named_columns, table_batch
from streamgda.data.filters import Filter
from streamgda.data.metadata import index_columns, unlabelled_marks
from streamgda.data.numbers import first_width
from streamgda.data.regions import EVERYWHERE, Region
from streamgda.errors import InputError, no_such_column
from streamgda.sources.records import FileRecord
from streamgda.storage.outputs import Output


class Sizes(NamedTuple):
    """Rows to handle at once, and rows to give one worker. Threads play no part in them."""

    batch: int
    split: int


class Part(Protocol):
    """Consecutive rows that can be read on their own."""

    @property
    def rows(self) -> int: ...

    def read(self, threaded: bool) -> Iterable[Batch]: ...


@dataclass(frozen=True)
class Split:
    """One worker's rows."""

    parts: tuple[Part, ...]
    filter: Filter | None

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def batches(
        self, threaded: bool = False, tick: Callable[[int], object] = lambda rows: None
    ) -> Iterator[Batch]:
        """The rows that pass the filter. `tick` hears of all that are read."""
        for part in self.parts:
            for batch in part.read(threaded):
                tick(batch.rows)
                if passed := self.filter.apply(batch) if self.filter else batch:
                    yield passed


class Source(ABC):
    """Rows with named columns, which can be cut into splits."""

    types: Types
    reserved: Mapping[str, str]  # columns that aren't features unless asked for, and why
    rows: int | None = None  # before filtering, if known
    filter: Filter | None = None
    few_valued: frozenset[str] = frozenset()  # columns that are worth reading as dictionaries
    passed_over: Mapping[str, str] = {}  # files that aren't read, and why
    empty_files: Sequence[str] = ()
    is_repeatable = True
    guard: Callable[[Output], None]  # refuses an output that would spoil these rows
    largest_part = 0  # the most rows that can only be read from their start

    @abstractmethod
    def splits(self, columns: Sequence[str], sizes: Sizes) -> Iterator[Split]: ...

    @property
    def region(self) -> Region:
        return self.filter.region if self.filter else EVERYWHERE

    def records(self) -> list[FileRecord] | None:
        """What a whole pass reads, or None if the rows come from no known files."""
        return None

    def settle_copies(self, copies: str, counted: Collection[str] = ()) -> None:  # noqa: B027
        """Refuse or skip the copies among the files, but for those that are `counted` already."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Let go of what was opened and never read."""

    def peek(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The first rows, without using them up."""
        for split in self.splits(columns, Sizes(4096, 1 << 16)):
            yield from split.batches()

    def width_of(self, column: str) -> int:
        size: int | None = getattr(self.types[column], "list_size", None)
        return size or first_width(self.peek([column]), column)

    def check(self, rule: Callable[[Types, str], object]) -> None:
        """Apply a rule to the columns of every file."""
        rule(self.types, "The source")

    def type_of(self, column: str) -> pa.DataType:
        """The type of a column that must be everywhere, and of one kind."""
        if column not in self.types:
            raise no_such_column(column, self.types, "The source")
        return arrow.value_type(self.types[column])

    def reader_bytes(self, columns: Sequence[str]) -> int:
        """The memory that reading one split takes, beyond its batches."""
        return 0

    def _with_filter_columns(self, columns: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*columns, *(self.filter.schema.names if self.filter else ())]))


@contextmanager
def closed_on_failure(source: Source) -> Iterator[None]:
    try:
        yield
    except BaseException:
        source.close()
        raise


class _Held(NamedTuple):
    batch: Batch
    batch_rows: int

    @property
    def rows(self) -> int:
        return self.batch.rows

    def read(self, threaded: bool) -> Iterable[Batch]:
        return self.batch.cut(self.batch_rows)


class MemorySource(Source):
    """An array or frame. Its splits are views."""

    def __init__(self, batch: Batch, reserved: Mapping[str, str], filters: Any) -> None:
        self.batch = batch
        self.types = batch.types()
        self.reserved = reserved
        self.rows = batch.rows
        self.filter = Filter.of(filters, self.types)

    def splits(self, columns: Sequence[str], sizes: Sizes) -> Iterator[Split]:
        for part in self.batch.cut(sizes.split):
            yield Split((_Held(part, sizes.batch),), self.filter)


class StreamSource(Source):
    """Arrow batches that arrive in order. `open` is told which columns are wanted."""

    def __init__(
        self,
        schema: pa.Schema,
        open: Callable[[list[str]], Iterable[pa.RecordBatch]],
        filters: Any,
    ) -> None:
        self.types = named_columns(schema.names, schema.types, "The source")
        self.reserved = index_columns(schema.names, schema)
        self._unlabelled = unlabelled_marks(schema)
        self._open = open
        self.filter = Filter.of(filters, self.types)

    def _numbered(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        offset = 0
        try:
            for batch in batches:
                rows = table_batch(batch, "The source")
                yield replace(rows, offset=offset, unlabelled=self._unlabelled)
                offset += len(batch)
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"The source failed after {offset:,} rows: {error}") from error

    def splits(self, columns: Sequence[str], sizes: Sizes) -> Iterator[Split]:
        batches = self._numbered(self._open(self._with_filter_columns(columns)))
        parts = (_Held(part, sizes.batch) for batch in batches for part in batch.cut(sizes.split))
        return (Split(group, self.filter) for group in grouped(parts, sizes.split))


class ReaderSource(StreamSource):
    """An object with `__arrow_c_stream__`. The stream opened for the schema is the first read."""

    def __init__(self, producer: Any, filters: Any) -> None:
        self.is_repeatable = not hasattr(producer, "__next__")
        self._producer = producer
        self._ahead = list[pa.RecordBatch]()
        self._unread: pa.RecordBatchReader | None = self._stream()
        with closed_on_failure(self):
            super().__init__(self._unread.schema, self._take, filters)

    def close(self) -> None:
        # DuckDB runs no other query while a result is open. A user's own reader stays theirs.
        if self._unread is not None and self.is_repeatable:
            self._unread.close()
        self._unread = None

    def _stream(self) -> pa.RecordBatchReader:
        if isinstance(self._producer, pa.RecordBatchReader):
            return self._producer
        return pa.RecordBatchReader.from_stream(self._producer)

    def _take(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        reader = self._unread
        ahead = self._ahead
        self._unread = None
        self._ahead = []
        return (batch.select(columns) for batch in chain(ahead, reader or self._stream()))

    def peek(self, columns: Sequence[str]) -> Iterator[Batch]:
        def kept() -> Iterator[pa.RecordBatch]:
            yield from self._ahead
            while self._unread and sum(batch.nbytes for batch in self._ahead) < 1 << 25:
                if (batch := next(self._unread, None)) is None:
                    return
                self._ahead.append(batch)
                yield batch

        for batch in self._numbered(kept()):
            yield from Split((_Held(batch, 4096),), self.filter).batches()


def grouped(parts: Iterable[Part], rows: int, most: int = 64) -> Iterator[tuple[Part, ...]]:
    """Runs of at most `most` parts, each ending once it has at least half of `rows`."""
    group = list[Part]()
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
