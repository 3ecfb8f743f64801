"""The label, weights and groups: columns or vectors that are about the rows, but no features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from streamgda.data.batch import Batch, Role
from streamgda.data.columns import as_column, column_name, no_such_column, title_of
from streamgda.data.frames import as_batch, schema_of
from streamgda.data.metadata import Blanks, blanks_in
from streamgda.data.types import ColumnOrVector
from streamgda.errors import InputError


class GivenRoles(NamedTuple):
    """As a user passes them."""

    label: ColumnOrVector | None = None
    weights: ColumnOrVector | None = None
    groups: ColumnOrVector | None = None

    def names(self) -> "Roles":
        return Roles(*map(column_name, self))

    def require_label(self) -> None:
        if self.label is None:
            raise InputError("A label is needed: a column's name or, for an array, a vector.")

    def require_names(self) -> "Roles":
        for role, given in self._asdict().items():
            if given is not None and column_name(given) is None:
                raise InputError(f"With files or a stream, the {role} must be a column's name.")
        return self.names()


@dataclass(frozen=True)
class Roles:
    """The columns that hold them, where any do."""

    label: str | None = None
    weights: str | None = None
    groups: str | None = None

    def __iter__(self) -> Iterator[str]:
        return (name for name in (self.label, self.weights, self.groups) if name is not None)

    def by_column(self) -> dict[str, str]:
        roles = {self.groups: "groups", self.weights: "weights", self.label: "label"}
        return {name: role for name, role in roles.items() if name is not None}

    def assign(self, batch: Batch, blanks: Blanks) -> Batch:
        """Give a new batch its roles, from its own columns."""
        if self.label is not None:
            batch.label = _from_column(batch, self.label, blanks.get(self.label, ()))
        if self.weights is not None:
            batch.weights = _from_column(batch, self.weights)
        if self.groups is not None:
            batch.groups = _from_column(batch, self.groups)
        return batch


def _from_column(batch: Batch, name: str, blanks: tuple[object, ...] = ()) -> Role:
    if name not in batch.columns:
        raise no_such_column(name, batch.columns, batch.origin)
    return Role(batch.columns[name], title_of(name), blanks)


def _role(batch: Batch, given: ColumnOrVector | None, role: str, blanks: Blanks) -> Role | None:
    if given is None:
        return None
    if (name := column_name(given)) is not None:
        return _from_column(batch, name, blanks.get(name, ()))
    values = as_column(given, role)
    if len(values) != batch.rows:
        raise InputError(
            f"There are {batch.rows:,} rows, but {len(values):,} values for {role}. Give one for "
            "each row."
        )
    return Role(values, role)


def batch_with_roles(data: object, given: GivenRoles) -> Batch:
    """Data in memory, whose roles may be its own columns or vectors beside it."""
    batch = as_batch(data)
    schema = schema_of(data)
    batch.label = _role(batch, given.label, "label", {} if schema is None else blanks_in(schema))
    batch.weights = _role(batch, given.weights, "weights", {})
    batch.groups = _role(batch, given.groups, "groups", {})
    return batch
