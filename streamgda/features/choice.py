"""Choosing a feature map from a source's columns and the user's options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import ARRAY, ColumnKey, Types, as_names, names_in
from streamgda.data.numbers import element_type, is_feature, is_vector
from streamgda.data.types import ColumnNames
from streamgda.errors import InputError, listing, require_flag
from streamgda.features.clocks import HANDS, is_clock, zone_of
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.features.first_values import FirstValues, first_values
from streamgda.features.identifiers import is_named_like_an_id
from streamgda.features.reader import locate
from streamgda.sources.source import Source

AUTO = "auto"  # among the categorical columns: every text or dictionary column that repeats

_NOT_CHOSEN = "not chosen"
_HARDLY_REPEATS = "hardly repeats (to keep it, name it in categorical)"
_LIKE_AN_ID = "named like an ID and hardly repeats (to keep it, name it in features or rename it)"


@dataclass(frozen=True)
class Candidates:
    """The columns that there are to choose from."""

    types: Types
    width_of: Callable[[ColumnKey], int]  # a vector column's, which may take reading some rows
    first_values: Callable[[Sequence[str]], list[FirstValues]]  # from a peek at these columns
    roles: Mapping[str, str]  # columns that can't be inputs, such as the label
    reserved: Mapping[str, str]  # columns that must be asked for, and why

    @classmethod
    def of(cls, source: Source) -> "Candidates":
        return cls(
            types=source.types,
            width_of=source.width_of,
            first_values=partial(first_values, source),
            roles=source.roles.by_column(),
            reserved=source.reserved,
        )

    def is_free(self, key: ColumnKey) -> bool:
        """Whether a column may be taken without being named."""
        return key not in self.roles and key not in self.reserved

    def find(self, name: str) -> Input:
        return locate(Input.named(name), self.types, "The source")


@dataclass(frozen=True)
class ColumnChoice:
    """The user's options."""

    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    takes_all: bool = False  # text and times too, as a basis can
    normalize: bool = False

    def can_take(self, kind: pa.DataType) -> bool:
        """As numbers."""
        return is_feature(kind) or (self.takes_all and is_clock(kind))

    @classmethod
    def of(
        cls,
        *,
        features: ColumnNames | None,
        exclude: ColumnNames | None,
        categorical: ColumnNames | None,
        takes_all: bool = False,
        normalize: bool = False,
    ) -> "ColumnChoice":
        require_flag("normalize", normalize)
        return cls(
            features=None if features is None else as_names(features),
            exclude=sorted(as_names(exclude)),
            categorical=sorted(as_names(categorical)),
            takes_all=takes_all,
            normalize=bool(normalize),
        )


def _check(choice: ColumnChoice, candidates: Candidates) -> None:
    for name in (*(choice.features or ()), *choice.exclude, *choice.categorical):
        candidates.find(name)
    for name in (*(choice.features or ()), *choice.categorical):
        if role := candidates.roles.get(name):
            raise InputError(f"{name!r} is the {role}, so it can't be a feature too.")


def _may_hold_levels(kind: pa.DataType) -> bool:
    values = arrow.value_type(kind)
    is_flat = not arrow.storage_type(values).num_fields
    return values == pa.string() or (pa.types.is_dictionary(kind) and is_flat)


def _is_text(kind: pa.DataType) -> bool:
    """Numbers in a dictionary are features even if they aren't taken as levels."""
    return _may_hold_levels(kind) and not is_feature(kind)


def _undecided(choice: ColumnChoice, candidates: Candidates) -> list[str]:
    """The columns whose use is left to their names, types and values."""
    decided = {*choice.exclude, *choice.categorical}
    asked_for = set(choice.features or ())
    return [
        name
        for name in names_in(candidates.types)
        if name not in decided and (candidates.is_free(name) or name in asked_for)
    ]


def _find_levels(choice: ColumnChoice, candidates: Candidates) -> tuple[list[str], dict[str, str]]:
    """The columns that AUTO stands for, and the reason for each text column that it passes over."""
    types = candidates.types
    eligible = [name for name in _undecided(choice, candidates) if _may_hold_levels(types[name])]
    text = [name for name in eligible if _is_text(types[name])]
    asked_for = [name for name in choice.features or () if name in types]
    if named_text := [name for name in asked_for if _is_text(types[name])]:
        eligible = [name for name in eligible if name in asked_for]
    judged = candidates.first_values([name for name in eligible if name not in named_text])
    rejected = {values.name for values in judged if values.hardly_repeat}
    levels = [name for name in eligible if name not in rejected]
    reason = _NOT_CHOSEN if named_text else _HARDLY_REPEATS
    return levels, {name: reason for name in text if name not in levels}


def _find_ids(choice: ColumnChoice, candidates: Candidates) -> list[str]:
    if choice.features is not None:
        return []
    suspects = [
        name
        for name in _undecided(choice, candidates)
        if arrow.is_number(candidates.types[name]) and is_named_like_an_id(name)
    ]
    columns = candidates.first_values(suspects)
    return [values.name for values in columns if values.hardly_repeat and values.are_whole]


def dropped_on_a_second_look(
    choice: ColumnChoice, feature_map: FeatureMap, sample: Batch
) -> dict[str, str]:
    """The inputs that only the first rows made seem to repeat, as those of a sorted file may."""
    named = {*(choice.features or ()), *choice.categorical}
    reasons = {}
    for name in (item.name for item in feature_map.inputs if item.element is None):
        is_counted = name in feature_map.categorical
        if name in named or not (is_counted or is_named_like_an_id(name)):
            continue
        values = FirstValues(name)
        values.add(sample)
        if values.hardly_repeat and (is_counted or values.are_whole):
            reasons[name] = _HARDLY_REPEATS if is_counted else _LIKE_AN_ID
    return reasons


def _settled(choice: ColumnChoice, candidates: Candidates) -> tuple[ColumnChoice, dict[str, str]]:
    """The choice in plain names, once checked; and the reason for each column that this drops."""
    names_a_column = AUTO in candidates.types and AUTO not in candidates.roles
    is_auto = AUTO in choice.categorical and not names_a_column
    if is_auto:
        choice = replace(choice, categorical=[name for name in choice.categorical if name != AUTO])
    _check(choice, candidates)
    if choice.takes_all:
        types = candidates.types
        named = [name for name in choice.features or () if name in types]
        is_auto |= choice.features is None or any(_is_text(types[name]) for name in named)
    levels, reasons = _find_levels(choice, candidates) if is_auto else ([], {})
    choice = replace(choice, categorical=[*choice.categorical, *levels])
    ids = _find_ids(choice, candidates)
    choice = replace(choice, exclude=[*choice.exclude, *ids])
    return choice, reasons | dict.fromkeys(ids, _LIKE_AN_ID)


def _wanted(choice: ColumnChoice, candidates: Candidates) -> Iterator[Input]:
    if choice.features is not None:
        yield from map(candidates.find, choice.features)
    else:
        for key, kind in candidates.types.items():
            if key in choice.categorical or (choice.can_take(kind) and candidates.is_free(key)):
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
        kind = candidates.types[column]
        if is_clock(kind) and choice.takes_all and column not in choice.categorical:
            widths[column] = len(HANDS)
        if column in widths or is_vector(kind):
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
            is_usable = choice.can_take(kind) or (choice.takes_all and _is_text(kind))
            reason = _NOT_CHOSEN if is_usable else f"not numeric ({arrow.value_type(kind)})"
            reasons.setdefault(name, candidates.reserved.get(name, reason))
    return reasons


def _epsilons(choice: ColumnChoice, types: Types, used: set[ColumnKey]) -> dict[ColumnKey, float]:
    """An array of doubles is as likely a table as a vector, so its columns keep their units."""
    epsilons = {}
    for column in (key for key in types if key in used):
        kind = element_type(types[column])
        is_a_table = column is ARRAY and kind == pa.float64()
        shares_a_unit = choice.normalize or (is_vector(types[column]) and not is_a_table)
        if shares_a_unit and pa.types.is_floating(kind):
            epsilons[column] = float(np.finfo(f"f{kind.byte_width}").eps)
    return epsilons


def choose_features(
    choice: ColumnChoice, candidates: Candidates
) -> tuple[FeatureMap, dict[str, str]]:
    """The feature map, and the reason for each column that it leaves out."""
    choice, dropped = _settled(choice, candidates)
    found, widths = _expanded(choice, candidates)
    if not found and choice.features is None and not choice.categorical:  # There may be only text.
        choice, also_dropped = _settled(replace(choice, categorical=[AUTO]), candidates)
        dropped |= also_dropped
        found, widths = _expanded(choice, candidates)
    used = {item.column for item in found.values()}
    left_out = _left_out(choice, candidates, used) | dropped
    if not found:
        raise InputError(
            "There are no features to fit. Name some in features= or categorical=; the columns "
            f"left out are {listing(left_out) or 'none'}."
        )
    inputs = tuple(Input.named(s.name) if s.element is None else s for s in found.values())
    if len(inputs) == widths.get(ARRAY):  # A whole array keeps its own order.
        inputs = tuple(Input(ARRAY, j) for j in range(len(inputs)))
    counted = set(choice.categorical)
    vectors = {name: candidates.types[name] for name in names_in(widths)}
    feature_map = FeatureMap(
        inputs=inputs,
        categorical=tuple(item.name for item in inputs if item.name in counted),
        widths=widths,
        spark_vectors=frozenset(name for name in vectors if pa.types.is_struct(vectors[name])),
        clocks={name: zone_of(kind) for name, kind in vectors.items() if is_clock(kind)},
        normalizes=choice.normalize,
        epsilons=_epsilons(choice, candidates.types, used),
    )
    if feature_map.normalizes and feature_map.clocks:
        raise InputError(
            f"normalize=True would mix the times in {listing(feature_map.clocks)} into each row's "
            "length. Exclude them, or leave normalize out."
        )
    return feature_map, left_out
