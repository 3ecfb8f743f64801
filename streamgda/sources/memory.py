"""An array or a frame as a source. Its splits are views."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import names_in, type_of
from streamgda.data.filters import Filter
from streamgda.data.metadata import index_columns
from streamgda.data.roles import Roles
from streamgda.data.types import Filters
from streamgda.sources import guards
from streamgda.sources.source import Abilities, Request, Source, Split


@dataclass(frozen=True)
class HeldRows:
    """A part that is in memory already."""

    batch: Batch
    batch_rows: int

    reached = None

    @property
    def rows(self) -> int:
        return self.batch.rows

    def read(self, *, threaded: bool) -> Iterable[Batch]:
        return self.batch.cut(self.batch_rows)


@dataclass(frozen=True, kw_only=True, eq=False)
class MemorySource(Source):
    batch: Batch  # with its roles, which here may be vectors beside the columns

    @classmethod
    def of(
        cls, batch: Batch, roles: Roles, schema: pa.Schema | None, filters: Filters | None = None
    ) -> "MemorySource":
        types = batch.types()
        return cls(
            batch=batch,
            types=types,
            reserved=index_columns(names_in(types), schema),
            roles=roles,
            filter=Filter.of(filters, types),
            guard=guards.guard_memory,
            can=Abilities(slice_freely=True),
        )

    @property
    def rows(self) -> int | None:
        return self.batch.rows

    @property
    def is_labelled(self) -> bool:
        return self.batch.label is not None

    def label_type(self) -> pa.DataType:
        return arrow.value_type(type_of(self.batch.labelled().values))

    def weights_type(self) -> pa.DataType:
        assert self.batch.weights is not None
        return arrow.value_type(type_of(self.batch.weights.values))

    def splits(self, request: Request) -> Iterator[Split]:
        for part in self.batch.cut(request.sizes.split):
            yield Split((HeldRows(part, request.sizes.batch),), self.filter)
