"""A categorical column as indicators: a feature for each level, which is 1 in its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap

import numpy as np

from streamgda.data.labels import Encoded
from streamgda.data.vocabulary import Vocabulary
from streamgda.kernels.arrays import Codes, Indices
from streamgda.kernels.block import Block, indicator_lines

NULL_NAME = "<null>"

# A row costs the square of the indicators, where counting costs next to nothing.
_MOST_LEVELS = 500
_MOST_INDICATORS = 4000


def most_levels(columns: int) -> int:
    """For each of so many categorical columns. No column's limit depends on another's values."""
    return min(_MOST_LEVELS, _MOST_INDICATORS // max(columns, 1))


@dataclass(frozen=True)
class Levels:
    """A column's values, numbered by their slots. Null, if it is a level, comes last."""

    column: str
    values: Vocabulary
    has_null: bool

    def __len__(self) -> int:
        return len(self.values) + self.has_null

    @property
    def texts(self) -> list[str]:
        return [*self.values.to_text(), *[NULL_NAME] * self.has_null]

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.column}={text}" for text in self.texts]

    def _slots(self, keys: Encoded | Vocabulary) -> Indices:
        own_keys = keys.keys if isinstance(keys, Encoded) else list(keys.slots)
        return self.values.find(self.values.matched(own_keys, keys.type, f"Column {self.column!r}"))

    @property
    def null_number(self) -> int:
        """A null's level, or -1 if it has none."""
        return len(self.values) if self.has_null else -1

    def numbers_of_rows(self, column: Encoded) -> Codes:
        """Each row's level, or -1 if it is none of these."""
        by_code = np.append(self._slots(column), self.null_number)
        return by_code.astype(np.int32)[column.codes]

    def numbers_of(self, other: "Levels") -> Indices:
        """Likewise, for each of another's levels."""
        return np.append(self._slots(other.values), self.null_number)[: len(other)]


def level_numbers(one_hot: Sequence[Levels], columns: Mapping[str, Encoded]) -> list[Codes]:
    return [levels.numbers_of_rows(columns[levels.column]) for levels in one_hot]


def with_indicators(block: Block, one_hot: Sequence[Levels], numbers: Sequence[Codes]) -> Block:
    """Some features, then each column's indicators. Those of an unknown value are all missing."""
    pairs = zip(numbers, one_hot, strict=True)
    lines = [line for codes, levels in pairs for line in indicator_lines(codes, len(levels))]
    return block.widened(lines, owner=numbers) if lines else block


def feature_names(numeric: Sequence[str], one_hot: Sequence[Levels]) -> tuple[str, ...]:
    return *numeric, *(name for levels in one_hot for name in levels.feature_names)


def spans(one_hot: Sequence[Levels], numeric: int) -> list[slice]:
    """Where each column's indicators lie, after so many numeric features."""
    return list(starmap(slice, pairwise(accumulate(map(len, one_hot), initial=numeric))))
