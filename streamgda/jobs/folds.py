"""Dealing rows into folds, the same way however they are chunked, and gathering each fold."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamgda.data.batch import Batch
from streamgda.data.hashes import row_hashes, text_hash
from streamgda.data.labels import Encoded, encode_role, to_text
from streamgda.data.types import Label
from streamgda.engine.reduction import Reduction
from streamgda.errors import InputError
from streamgda.kernels.arrays import Codes, Indices, Mask
from streamgda.stats.addition import merge
from streamgda.stats.gather import Gather
from streamgda.stats.totals import Totals

_FEW_GROUPS = 8  # for each fold: up to here, hashing could leave a fold empty


def _groups_of(batch: Batch) -> Encoded | None:
    if batch.groups is None:
        return None
    groups = encode_role(batch, batch.groups)
    if groups.unlabelled:
        row = int(np.argmin(groups.codes))
        raise batch.fault(batch.groups.title, row, "is missing. Give every row a group.")
    return groups


@dataclass(frozen=True)
class FoldAssignment:
    """A row's fold is a hash of the seed and its number in the source, or of its group.

    A few groups are `dealt` instead, to folds of like size.
    """

    count: int
    seed: int
    dealt: Mapping[Label, int] = field(default_factory=dict)

    def fold_of(self, group: Label) -> int:
        if group in self.dealt:
            return self.dealt[group]
        if isinstance(group, float) and group.is_integer():  # 1 and 1.0 are one group.
            group = int(group)
        return text_hash(self.seed, to_text(group)) % self.count

    def folds(self, batch: Batch) -> Indices:
        return self.of_rows(batch.source_row_numbers(), _groups_of(batch))

    def of_rows(self, numbers: Indices, groups: Encoded | None) -> Indices:
        if groups:
            return np.array([self.fold_of(key) for key in groups.keys])[groups.codes]
        fractions = row_hashes(numbers, self.seed) >> np.uint64(32)  # of 2³²
        return (fractions * np.uint64(self.count) >> np.uint64(32)).astype(np.int64)

    def is_outside(self, fold: int, batch: Batch) -> Mask:
        return self.folds(batch) != fold

    def dealing(self, rows: Mapping[Label, int]) -> "FoldAssignment":
        """With groups of so many rows dealt out: the largest first, each to the lightest fold."""
        if len(rows) < self.count:
            raise InputError(
                f"There are {len(rows)} groups for {self.count} folds. Use fewer folds."
            )
        dealt = {}
        loads = np.zeros(self.count)
        for group in sorted(rows, key=lambda group: (-rows[group], group)):
            dealt[group] = int(np.argmin(loads))
            loads[dealt[group]] += rows[group]
        return replace(self, dealt=dealt)


def parts(batch: Batch, numbers: Codes | Indices) -> Iterator[tuple[int, Batch]]:
    """The rows with each number."""
    for number in np.flatnonzero(np.bincount(numbers)).tolist():
        yield number, batch.take(np.flatnonzero(numbers == number))


@dataclass
class FoldTotals:
    """Totals by group while the groups are few, and by fold otherwise."""

    is_by_group: bool
    totals: dict[Label, Totals] = field(default_factory=dict)

    def take_in(self, key: Label, part: Totals) -> None:
        """It leaves `part` as it is."""
        if key in self.totals:
            merge(self.totals[key], part)
        else:
            self.totals[key] = part.copy()

    def by_fold(self, assignment: FoldAssignment) -> "FoldTotals":
        if not self.is_by_group:
            return self
        folded = FoldTotals(is_by_group=False)
        for group, part in self.totals.items():
            folded.take_in(assignment.fold_of(group), part)
        return folded


@dataclass(frozen=True)
class GatherFolds(Reduction[FoldTotals]):
    gather: Gather
    assignment: FoldAssignment
    has_groups: bool

    task = "Gathering"

    @property
    def state_bytes(self) -> int:
        return self.gather.state_bytes * self.assignment.count

    def diagonal(self) -> "GatherFolds":
        """The same pass, keeping the least scatter."""
        shape = replace(self.gather.shape, scatter="diagonal")
        return replace(self, gather=replace(self.gather, shape=shape))

    def _has_room(self, state: FoldTotals, groups: Collection[Label]) -> bool:
        most = _FEW_GROUPS * self.assignment.count
        return state.is_by_group and len({*state.totals, *groups}) <= most

    def zero(self) -> FoldTotals:
        return FoldTotals(is_by_group=self.has_groups)

    def add(self, state: FoldTotals, batch: Batch) -> FoldTotals:
        groups = _groups_of(batch) if state.is_by_group else None
        if groups and self._has_room(state, groups.keys):
            return self._add_by_key(state, batch, groups.keys, groups.codes)
        state = state.by_fold(self.assignment)
        folds = range(self.assignment.count)
        return self._add_by_key(state, batch, folds, self.assignment.folds(batch))

    def _add_by_key(
        self, state: FoldTotals, batch: Batch, keys: Sequence[Label], numbers: Codes | Indices
    ) -> FoldTotals:
        for number, part in parts(batch, numbers):
            held = state.totals.get(keys[number]) or self.gather.zero()
            state.totals[keys[number]] = self.gather.add(held, part)
        return state

    def merge(self, state: FoldTotals, other: FoldTotals) -> FoldTotals:
        if not (other.is_by_group and self._has_room(state, other.totals)):
            state = state.by_fold(self.assignment)
            other = other.by_fold(self.assignment)
        for key, part in other.totals.items():
            state.take_in(key, part)
        return state

    def finish(self, state: FoldTotals) -> tuple[FoldAssignment, dict[int, Totals]]:
        """The final assignment, and the totals of each fold that was given any rows."""
        assignment = self.assignment
        if state.is_by_group:
            assignment = assignment.dealing({key: part.rows for key, part in state.totals.items()})
        totals = state.by_fold(assignment).totals
        return assignment, {
            fold: totals[fold] for fold in range(assignment.count) if fold in totals
        }
