"""Choosing a feature map from a source's columns and the user's options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.columns import ARRAY, ColumnKey, Types, as_names, names_in
from streamgda.data.numbers import is_feature, is_vector
from streamgda.data.types import ColumnNames
from streamgda.errors import InputError, listing
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.features.reader import locate
from streamgda.sources.source import Source


@dataclass(frozen=True)
class Candidates:
    """The columns that there are to choose from."""

    types: Types
    width_of: Callable[[ColumnKey], int]  # a vector column's, which may take reading some rows
    roles: Mapping[str, str]  # columns that can't be inputs, such as the label
    reserved: Mapping[str, str]  # columns that must be asked for, and why

    @classmethod
    def of(cls, source: Source) -> "Candidates":
        return cls(source.types, source.width_of, source.roles.by_column(), source.reserved)

    def find(self, name: str) -> Input:
        return locate(Input.named(name), self.types, "The source")


@dataclass(frozen=True)
class ColumnChoice:
    """The user's options."""

    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        *,
        features: ColumnNames | None,
        exclude: ColumnNames | None,
        categorical: ColumnNames | None,
    ) -> "ColumnChoice":
        return cls(
            features=None if features is None else as_names(features),
            exclude=sorted(as_names(exclude)),
            categorical=sorted(as_names(categorical)),
        )


def _check(choice: ColumnChoice, candidates: Candidates) -> None:
    for name in (*(choice.features or ()), *choice.exclude, *choice.categorical):
        candidates.find(name)
    for name in (*(choice.features or ()), *choice.categorical):
        if role := candidates.roles.get(name):
            raise InputError(f"{name!r} is the {role}, so it can't be a feature too.")


def _wanted(choice: ColumnChoice, candidates: Candidates) -> Iterator[Input]:
    if choice.features is not None:
        yield from map(candidates.find, choice.features)
    else:
        for key, kind in candidates.types.items():
            is_free = key not in candidates.roles and key not in candidates.reserved
            if key in choice.categorical or (is_feature(kind) and is_free):
                yield Input(key)
    yield from map(candidates.find, choice.categorical)


def _expanded(
    choice: ColumnChoice, candidates: Candidates
) -> tuple[dict[str, Input], dict[ColumnKey, int]]:
    """Each input by name, with vectors as their elements; and those vectors' widths."""
    inputs: dict[str, Input] = {}
    widths: dict[ColumnKey, int] = {}
    for wanted in dict.fromkeys(_wanted(choice, candidates)):
        column, element = wanted
        if column in choice.exclude:
            continue
        parts = [wanted]
        if is_vector(candidates.types[column]):
            width = widths[column] = widths.get(column) or candidates.width_of(column)
            if element is None:
                parts = [Input(column, j) for j in range(width)]
            elif element >= width:
                raise InputError(f"There is no {wanted.name!r}: the column has {width} elements.")
        for part in parts:
            if inputs.setdefault(part.name, part) != part:
                raise InputError(
                    f"{part.name!r} names both a column and an element of a vector. Rename or "
                    "exclude one of them."
                )
    return {name: part for name, part in inputs.items() if name not in choice.exclude}, widths


def _left_out(choice: ColumnChoice, candidates: Candidates, used: set[ColumnKey]) -> dict[str, str]:
    reasons = dict.fromkeys(choice.exclude, "excluded")
    for name in names_in(candidates.types):
        if name not in used and name not in candidates.roles:
            kind = candidates.types[name]
            reason = "not chosen" if is_feature(kind) else f"not numeric ({arrow.value_type(kind)})"
            reasons.setdefault(name, candidates.reserved.get(name, reason))
    return reasons


def choose_features(
    choice: ColumnChoice, candidates: Candidates
) -> tuple[FeatureMap, dict[str, str]]:
    """The feature map, and the reason for each column that it leaves out."""
    _check(choice, candidates)
    found, widths = _expanded(choice, candidates)
    left_out = _left_out(choice, candidates, used={item.column for item in found.values()})
    if not found:
        raise InputError(
            "There are no features to fit. Name some in features= or categorical=; the columns "
            f"left out are {listing(left_out) or 'none'}."
        )
    inputs = tuple(Input.named(s.name) if s.element is None else s for s in found.values())
    if len(inputs) == widths.get(ARRAY):  # A whole array keeps its own order.
        inputs = tuple(Input(ARRAY, j) for j in range(len(inputs)))
    counted = set(choice.categorical)
    feature_map = FeatureMap(
        inputs=inputs,
        categorical=tuple(item.name for item in inputs if item.name in counted),
        widths=widths,
        spark_vectors=frozenset(
            n for n in names_in(widths) if pa.types.is_struct(candidates.types[n])
        ),
    )
    return feature_map, left_out
