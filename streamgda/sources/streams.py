"""Arrow batches that arrive in order, as a source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Generic, Self, TypeVar

import pyarrow as pa

from streamgda.data import polars
from streamgda.data.batch import Batch
from streamgda.data.columns import ColumnKey, by_name
from streamgda.data.filters import Filter
from streamgda.data.frames import table_batch
from streamgda.data.metadata import blanks_in, index_columns
from streamgda.data.roles import Roles
from streamgda.data.types import ArrowStream, Filters
from streamgda.errors import InputError
from streamgda.sources.memory import HeldRows
from streamgda.sources.source import Abilities, Guard, Request, Source, Split, grouped

Item = TypeVar("Item")

_MOST_PEEKED_BYTES = 1 << 25


class Stream(ABC):
    """Whatever makes the batches."""

    schema: pa.Schema
    can_repeat = True

    @abstractmethod
    def read(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        """From the start."""

    def peek(self) -> Iterable[pa.RecordBatch] | None:
        """The first batches, if `read` would use them up."""
        return None

    def close(self) -> None:  # noqa: B027 (most hold nothing open)
        pass


class Peekable(Generic[Item]):
    """An iterator whose first items can be looked at, and are then given again."""

    def __init__(self, items: Iterator[Item], bytes_of: Callable[[Item], int]) -> None:
        self.items = items
        self._bytes_of = bytes_of
        self._peeked: list[Item] = []
        self._bytes = 0

    def peek(self) -> Iterator[Item]:
        yield from self._peeked
        while self._bytes < _MOST_PEEKED_BYTES and (item := next(self.items, None)) is not None:
            self._peeked.append(item)
            self._bytes += self._bytes_of(item)
            yield item

    def whole(self) -> Iterator[Item]:
        """Once."""
        return chain(self._peeked, self.items)


class ExportedStream(Stream):
    """An object with `__arrow_c_stream__`. The stream opened for the schema is the first read."""

    def __init__(self, producer: ArrowStream) -> None:
        self._producer = producer
        self._first = self._open()
        self._unread: Peekable[pa.RecordBatch] | None = Peekable(self._first, attrgetter("nbytes"))
        self.schema = self._first.schema
        self.can_repeat = not hasattr(producer, "__next__")

    def _open(self) -> pa.RecordBatchReader:
        if isinstance(self._producer, pa.RecordBatchReader):
            return self._producer
        return pa.RecordBatchReader.from_stream(self._producer)

    def read(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        batches = self._unread.whole() if self._unread else self._open()
        self._unread = None
        return (batch.select(columns) for batch in batches)

    def peek(self) -> Iterable[pa.RecordBatch]:
        return self._unread.peek() if self._unread else ()

    def close(self) -> None:
        # DuckDB runs no other query while a result is open. A user's own reader stays theirs.
        if self._unread is not None and self.can_repeat:
            self._first.close()
        self._unread = None


class LazyFrameStream(Stream):
    def __init__(self, frame: polars.LazyFrame) -> None:
        self._frame = frame
        self.schema = polars.lazy_schema(frame)

    def read(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        return polars.lazy_batches(self._frame, columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamSource(Source):
    stream: Stream

    @classmethod
    def of(cls, stream: Stream, roles: Roles, filters: Filters | None, guard: Guard) -> Self:
        schema = stream.schema
        try:
            types = by_name(schema.names, schema.types, "The source")
            test = Filter.of(filters, types)
        except InputError:
            stream.close()
            raise
        return cls(
            stream=stream,
            types=types,
            reserved=index_columns(schema.names, schema),
            roles=roles,
            filter=test,
            guard=guard,
            can=Abilities(repeat=stream.can_repeat, keep_order=False),
        )

    def _numbered(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        blanks = blanks_in(self.stream.schema)
        offset = 0
        try:
            for rows in batches:
                batch = table_batch(rows, "The source")
                batch.offset = offset
                yield self.roles.assign(batch, blanks)
                offset += len(rows)
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"The source failed after {offset:,} rows: {error}") from error

    def splits(self, request: Request) -> Iterator[Split]:
        sizes = request.sizes
        batches = self._numbered(self.stream.read(self._columns_to_read(request)))
        parts = (
            HeldRows(part, sizes.batch) for batch in batches for part in batch.cut(sizes.split)
        )
        return (Split(group, self.filter) for group in grouped(parts, sizes.split))

    def peek(self, columns: Sequence[ColumnKey]) -> Iterator[Batch]:
        first_batches = self.stream.peek()
        if first_batches is None:
            yield from super().peek(columns)
            return
        for batch in self._numbered(first_batches):
            yield from Split((HeldRows(batch, 4096),), self.filter).batches()

    def close(self) -> None:
        self.stream.close()
