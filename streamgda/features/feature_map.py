"""The first stage: which columns a model reads, whatever data they are found in."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamgda.data.columns import ARRAY, ColumnKey, names_in, no_such_column
from streamgda.errors import InputError
from streamgda.features.basis import Basis
from streamgda.features.clocks import HANDS
from streamgda.kernels.arrays import Array, Floats, Mask

_NUMBER = r"(0|[1-9][0-9]{0,17})"
_ELEMENT = re.compile(rf"(.*)\[{_NUMBER}\]", re.DOTALL)
_ARRAY_COLUMN = re.compile(f"x{_NUMBER}")


class Input(NamedTuple):
    """A whole column, or one element of a vector column.

    An element and a flat column of its name stand for each other, so `x0` of an array may later
    arrive in a frame.
    """

    column: ColumnKey
    element: int | None = None

    @classmethod
    def named(cls, name: str) -> "Input":
        """From an option, a schema or a file. Nothing else takes a name apart."""
        if match := _ELEMENT.fullmatch(name):
            return cls(match[1], int(match[2]))
        if match := _ARRAY_COLUMN.fullmatch(name):
            return cls(ARRAY, int(match[1]))
        return cls(name)

    @property
    def name(self) -> str:
        if self.column is ARRAY:
            return f"x{self.element}"
        return self.column if self.element is None else f"{self.column}[{self.element}]"


@dataclass(frozen=True)
class FeatureMap:
    """Statistics keep theirs, and merge only with statistics whose map agrees."""

    inputs: tuple[Input, ...]  # in the order of an array's columns
    categorical: tuple[str, ...] = ()  # the names of those that are counted
    widths: Mapping[ColumnKey, int] = field(default_factory=dict)  # of vector columns
    spark_vectors: frozenset[str] = frozenset()  # those of them that are Spark's structs
    clocks: Mapping[str, str | None] = field(default_factory=dict)  # those of times, with zones
    normalizes: bool = False  # each row's numbers, to unit length
    # The relative rounding of each column whose values share a unit with others.
    epsilons: Mapping[ColumnKey, float] = field(default_factory=dict)
    basis: Basis | None = None  # if the features are functions of the inputs

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Of numbers alone, so that it still holds in another process."""
        return hash((len(self.inputs), *self.array_columns, *self.is_counted))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.inputs)

    @cached_property
    def columns(self) -> frozenset[str]:
        """Every name under which a table may hold some input."""
        return frozenset([*self.names, *names_in(self.widths)])

    @cached_property
    def is_counted(self) -> tuple[bool, ...]:
        """For each input."""
        counted = set(self.categorical)
        return tuple(name in counted for name in self.names)

    @cached_property
    def gaussian_inputs(self) -> tuple[Input, ...]:
        return tuple(
            i for i, counted in zip(self.inputs, self.is_counted, strict=True) if not counted
        )

    @cached_property
    def categorical_inputs(self) -> tuple[Input, ...]:
        return tuple(i for i, counted in zip(self.inputs, self.is_counted, strict=True) if counted)

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """The names of the numeric inputs."""
        return tuple(item.name for item in self.gaussian_inputs)

    @cached_property
    def titles(self) -> tuple[str, ...]:
        """The same, as people would say them."""
        return tuple(
            f"{item.column} ({HANDS[item.element or 0]})"
            if item.column in self.clocks
            else item.name
            for item in self.gaussian_inputs
        )

    @cached_property
    def columns_of_numbers(self) -> tuple[str, ...]:
        """For each numeric input. A vector's elements all go by its name."""
        vectors = names_in(self.widths)
        inputs = self.gaussian_inputs
        return tuple(str(item.column) if item.column in vectors else item.name for item in inputs)

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The names of the Gaussian features, but for any indicators among them."""
        return self.basis.functions.names(self.titles) if self.basis else self.numbers

    @cached_property
    def array_columns(self) -> tuple[int, ...]:
        """Where each input lies in an array that has as many columns.

        That is its place here, unless these are all of one array's columns in another order.
        """
        in_order = tuple(range(len(self.inputs)))
        own = tuple(element or 0 for column, element in self.inputs if column is ARRAY)
        is_whole = self.widths.get(ARRAY) == len(in_order) and tuple(sorted(own)) == in_order
        return own if is_whole else in_order

    @cached_property
    def passes_arrays_through(self) -> bool:
        """Whether such an array is the features as it stands."""
        is_plain = not (self.categorical or self.basis)
        return is_plain and self.array_columns == tuple(range(len(self.inputs)))

    @cached_property
    def lone_vector(self) -> ColumnKey | None:
        """The array or vector column whose elements, in order, are all the inputs."""
        column = self.inputs[0].column if self.inputs else None
        if column is None or column in self.clocks or self.categorical:
            return None
        width = self.widths.get(column, len(self.inputs))
        return column if self.inputs == tuple(Input(column, j) for j in range(width)) else None

    def stands_for(self, other: "FeatureMap") -> bool:
        """Whether one reads an array, and the other a vector column of that width."""
        columns = self.lone_vector, other.lone_vector
        return ARRAY in columns and None not in columns and len(self.inputs) == len(other.inputs)

    def resolutions(self, deviations: Floats) -> Floats:
        """For each numeric input, what would round away beside a typical one of its unit."""
        units = defaultdict(list)
        for place, item in enumerate(self.gaussian_inputs):
            if deviations[place] and (self.normalizes or item.column in self.epsilons):
                units[None if self.normalizes else item.column].append(place)
        coarsest = max(self.epsilons.values(), default=0.0)
        resolutions = np.zeros(len(deviations))
        for column, places in units.items():
            typical = np.sort(deviations[places])[(len(places) - 1) // 2]
            resolutions[places] = typical * (coarsest if column is None else self.epsilons[column])
        return resolutions

    def too_small(self, deviations: Floats) -> Mask:
        return deviations < self.resolutions(deviations)

    def as_array(self, rows: Array) -> Array:
        """Rows whose columns follow the inputs, as the array that would give them."""
        return rows if self.passes_arrays_through else rows[:, np.argsort(self.array_columns)]

    def difference(self, other: "FeatureMap") -> list[str]:
        """The inputs that only one map has, or that they treat differently."""
        gaussian = set(self.numbers) ^ set(other.numbers)
        counted = set(self.categorical) ^ set(other.categorical)
        return sorted(gaussian | counted)

    def refuse_basis(self, what: str, remedy: str) -> None:
        if self.basis:
            raise InputError(
                f'{what} is not for the statistics or model of kind="fda", whose features are '
                f"functions of the columns. {remedy}."
            )

    def select(self, names: Sequence[str]) -> "FeatureMap":
        """Some of the inputs, in a new order. A vector's name stands for its elements."""
        self.refuse_basis("Selecting features", "Fit again with features= or exclude=")
        known = set(self.inputs)
        chosen = []
        for name in names:
            elements = (Input(name, j) for j in range(self.widths.get(name, 0)))
            found = [item for item in (Input.named(name), *elements) if item in known]
            if not found:
                raise no_such_column(name, self.names, "The statistics")
            chosen += found
        if not chosen or len(set(chosen)) < len(chosen):
            raise InputError("Select at least one feature, and each only once.")
        if self.normalizes and not set(chosen) >= set(self.gaussian_inputs):
            raise InputError(
                "Normalised features can't be cut, since a row's length depends on them all. Fit "
                "again with features= or exclude=."
            )
        counted = set(self.categorical_inputs)
        categorical = tuple(item.name for item in chosen if item in counted)
        return replace(self, inputs=tuple(chosen), categorical=categorical)
