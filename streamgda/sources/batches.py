"""Batches of arrays or frames that arrive in order, as a data loader gives them, as a source."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from streamgda.data.batch import Batch, Role
from streamgda.data.columns import ARRAY, ColumnKey, StoredColumn
from streamgda.data.roles import GivenRoles, Roles, batch_with_roles
from streamgda.data.types import Filters
from streamgda.errors import InputError
from streamgda.sources.memory import HeldRows, MemorySource
from streamgda.sources.source import Abilities, Request, Split, grouped
from streamgda.sources.streams import Peekable


def is_labelled_batch(item: object) -> bool:
    """Whether it is (X, y) or (X, y, weights), and not a row or the planes of an image."""
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        return False
    X, y, *_ = item
    has_rows = len(getattr(X, "shape", ())) >= 2 or (isinstance(X, list) and np.ndim(X[:1]) >= 2)
    return has_rows and tuple(getattr(y, "shape", ()))[1:] in ((), (1,))


class Items:
    """A user's iterable, whose first item has been looked at."""

    def __init__(self, given: Iterable[Any]) -> None:
        iterator = iter(given)
        self.first = list(islice(iterator, 1))
        self.can_repeat = iterator is not given
        self._given = given
        self._begun: Iterator[Any] | None = chain(self.first, iterator)

    def __iter__(self) -> Iterator[Any]:
        iterator = self._begun or iter(self._given)
        self._begun = None
        return iterator

    @property
    def has_labels(self) -> bool:
        return any(map(is_labelled_batch, self.first))

    def batches(self, roles: GivenRoles) -> Iterator[Batch]:
        for item in self:
            if is_labelled_batch(item):
                batch = batch_with_roles(item[0], GivenRoles(*item[1:]))
            else:
                is_wrapped = isinstance(item, tuple | list) and len(item) == 1
                batch = batch_with_roles(item[0] if is_wrapped else item, roles)
            # A loader may fill the same memory again while threads are at work on this.
            yield _joined([batch]) if _is_plain(batch) else batch


def _arrays(batch: Batch) -> list[StoredColumn]:
    roles = batch.label, batch.weights, batch.groups
    return [*batch.columns.values(), *(role.values for role in roles if role)]


def _is_plain(batch: Batch) -> bool:
    return ARRAY in batch.columns and all(type(array) is np.ndarray for array in _arrays(batch))


def _joined(batches: Sequence[Batch]) -> Batch:
    """Plain ones, in memory of their own."""

    def role(own: Sequence[Role | None]) -> Role | None:
        values = [each.values for each in own if each]
        return own[0] and own[0]._replace(values=np.concatenate(values))

    return replace(
        batches[0],
        columns={ARRAY: np.concatenate([batch.columns[ARRAY] for batch in batches])},
        rows=sum(batch.rows for batch in batches),
        label=role([batch.label for batch in batches]),
        weights=role([batch.weights for batch in batches]),
        groups=role([batch.groups for batch in batches]),
    )


def _enlarged(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Small ones joined, since each costs a pass over the statistics."""

    def kinds(batch: Batch) -> list[str]:
        is_small = 2 * batch.rows < rows and _is_plain(batch)
        return [array.dtype.kind for array in _arrays(batch)] if is_small else []

    for can_join, run in groupby(batches, kinds):
        for group in grouped(run, 2 * rows, most=rows if can_join else 1):
            yield _joined(group) if can_join else group[0]


def _bytes_of(batch: Batch) -> int:
    return sum(int(array.nbytes) for array in _arrays(batch))


class Batches:
    """They are numbered, and checked against the first."""

    def __init__(self, read: Callable[[], Iterator[Batch]]) -> None:
        self._read = read
        self._unread: Peekable[Batch] | None = Peekable(self._checked(), _bytes_of)
        first = next(self._unread.peek(), None)
        if first is None:
            raise InputError("The source gave no rows. If it is a generator, it may be used up.")
        self.first = first

    def _checked(self) -> Iterator[Batch]:
        expected = None
        offset = 0
        for number, batch in enumerate(self._read()):
            widths = {key: getattr(own, "shape", ())[1:] for key, own in batch.columns.items()}
            layout = widths, batch.label is None
            expected = expected or layout
            if layout != expected:
                raise InputError(
                    f"Batch {number:,} differs from the first in its columns, or in having labels. "
                    "Give them all alike."
                )
            if batch.rows:
                yield replace(batch, origin="The source", offset=offset)
            offset += batch.rows

    def peek(self) -> Iterator[Batch]:
        return self._unread.peek() if self._unread else iter([self.first])

    def whole(self) -> Iterator[Batch]:
        batches = self._unread.whole() if self._unread else self._checked()
        self._unread = None
        return batches


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchSource(MemorySource):
    """Its `batch` is only the first."""

    batches: Batches

    @classmethod
    def of_batches(
        cls, batches: Batches, roles: Roles, filters: Filters | None, *, can_repeat: bool
    ) -> "BatchSource":
        first = MemorySource.of(batches.first, roles, schema=None, filters=filters)
        can = Abilities(repeat=can_repeat, keep_order=False)
        return cls(**{**vars(first), "can": can}, batches=batches)

    @property
    def rows(self) -> None:
        return None

    def splits(self, request: Request) -> Iterator[Split]:
        sizes = request.sizes
        batches = _enlarged(self.batches.whole(), sizes.batch)
        parts = (HeldRows(part, sizes.batch) for own in batches for part in own.cut(sizes.split))
        return (Split(group, self.filter) for group in grouped(parts, sizes.split))

    def peek(self, columns: Sequence[ColumnKey]) -> Iterator[Batch]:
        for batch in self.batches.peek():
            yield from Split((HeldRows(batch, 4096),), self.filter).batches()
