"""Dealing rows into folds, the same way however they are chunked."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.core.rows import Recipe, Rows
from streamgda.core.stats import Stats
from streamgda.data.batch import Batch
from streamgda.data.labels import Encoded, encode, to_text
from streamgda.errors import InputError

_FEW_GROUPS = 8  # for each fold: up to here, hashing could leave a fold empty


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


@dataclass(frozen=True)
class Dealer:
    """A row's fold is a hash of the seed and its number in the source, or of its group.

    A few groups are `dealt` instead, to folds of like size.
    """

    count: int
    seed: int
    groups: str | None
    dealt: Mapping[Any, int] = field(default_factory=dict)

    def _hash(self, text: str) -> int:
        return int.from_bytes(
            hashlib.blake2b(f"{self.seed} {text}".encode(), digest_size=8).digest()
        )

    def fold_of(self, group: Any) -> int:
        if group in self.dealt:
            return self.dealt[group]
        whole = isinstance(group, float) and group.is_integer()  # 1 and 1.0 are one group.
        return self._hash(to_text(int(group) if whole else group)) % self.count

    def groups_of(self, batch: Batch) -> Encoded:
        assert self.groups is not None
        groups = encode(batch.column(self.groups))
        if groups.unlabelled:
            raise batch.fault(
                self.groups, int(np.argmin(groups.codes)), "is missing. Give every row a group."
            )
        return groups

    def folds(self, batch: Batch) -> NDArray[np.int64]:
        if self.groups is not None:
            groups = self.groups_of(batch)
            return np.array([self.fold_of(key) for key in groups.keys])[groups.codes]
        numbers = (batch.row_numbers() + batch.before).astype(np.uint64)
        hashes = _mixed(numbers * np.uint64(0x9E3779B97F4A7C15) + np.uint64(self._hash("")))
        return ((hashes >> np.uint64(32)) * np.uint64(self.count) >> np.uint64(32)).astype(np.int64)


def parts(batch: Batch, numbers: NDArray[Any]) -> Iterator[tuple[int, Batch]]:
    """The rows with each number."""
    for number in np.flatnonzero(np.bincount(numbers)).tolist():
        yield number, batch.take(np.flatnonzero(numbers == number))


@dataclass
class FoldStats:
    """Statistics by group while the groups are few, and by fold otherwise."""

    dealer: Dealer
    by_group: bool
    stats: dict[Any, Stats] = field(default_factory=dict)

    def has_room_for(self, groups: Iterable[Any]) -> bool:
        return self.by_group and len({*self.stats, *groups}) <= _FEW_GROUPS * self.dealer.count

    def by_fold(self) -> "FoldStats":
        if not self.by_group:
            return self
        return FoldStats(self.dealer, False)._plus(self.stats, self.dealer.fold_of)

    def _plus(self, stats: Mapping[Any, Stats], key_of: Callable[[Any], Any]) -> "FoldStats":
        sums = dict(self.stats)
        for key, part in ((key_of(key), part) for key, part in stats.items()):
            sums[key] = sums[key] + part if key in sums else part
        return replace(self, stats=sums)

    def __add__(self, other: "FoldStats") -> "FoldStats":
        if not (other.by_group and self.has_room_for(other.stats)):
            self = self.by_fold()
            other = other.by_fold()
        return self._plus(other.stats, lambda key: key)

    def finish(self) -> tuple[Dealer, dict[int, Stats]]:
        """The final dealer, and the statistics of each fold that has any rows."""
        dealer = self.dealer
        dealt = {}
        loads = np.zeros(self.dealer.count)
        if self.by_group:
            if len(self.stats) < dealer.count:
                raise InputError(
                    f"There are {len(self.stats)} groups for {dealer.count} folds. Use fewer folds."
                )
            for group in sorted(self.stats, key=lambda group: (-self.stats[group].rows, group)):
                dealt[group] = int(np.argmin(loads))
                loads[dealt[group]] += self.stats[group].rows
            dealer = replace(dealer, dealt=dealt)
        folds = replace(self, dealer=dealer).by_fold().stats
        return dealer, dict(sorted(folds.items()))


def gather_folds(
    scatter: str, recipe: Recipe, dealer: Dealer, batches: Iterable[Batch]
) -> FoldStats:
    held = FoldStats(dealer, dealer.groups is not None)
    keys: Sequence[Any]
    numbers: NDArray[Any]
    for batch in batches:
        if held.by_group and held.has_room_for((groups := dealer.groups_of(batch)).keys):
            keys = groups.keys
            numbers = groups.codes
        else:
            held = held.by_fold()
            keys = range(dealer.count)
            numbers = dealer.folds(batch)
        for number, part in parts(batch, numbers):
            if keys[number] not in held.stats:
                held.stats[keys[number]] = Stats.blank(scatter, recipe.reader.inputs)
            held.stats[keys[number]].add(Rows(part, recipe))
    return held
