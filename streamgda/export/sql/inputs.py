"""From a table's columns to numbers, with NULL for a gap, and to the numbers of levels."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.columns import ARRAY, names_in
from streamgda.export.sql.text import Query, literal, name, number, total
from streamgda.features.clocks import zone_offsets
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.features.one_hot import Levels


def _column(feature_map: FeatureMap, source: Input) -> str:
    """An input, from the table `t`."""
    vector, element = source
    if vector is ARRAY or element is None or element >= feature_map.widths.get(vector, 0):
        return f"t.{name(source.name)}"
    column = f"t.{name(vector)}"
    if vector not in feature_map.spark_vectors:
        return f"{column}[{element + 1}]"
    values = f'{column}."values"'
    stored_at = f"list_position({column}.indices, {element})"
    sparse = f"CASE WHEN {stored_at} > 0 THEN {values}[{stored_at}] ELSE 0 END"
    return f"""CASE WHEN {column}."type" = 0 THEN {sparse} ELSE {values}[{element + 1}] END"""


def _level_number(column: str, levels: Levels) -> str:
    """NULL for a value that is no level."""
    kind = levels.values.type
    value = f"CAST({column} AS FLOAT)" if kind == pa.float32() else column
    cases = " ".join(
        f"WHEN {literal(key, kind)} THEN {i}" for key, i in levels.values.slots.items()
    )
    of_values = f"CASE {value} {cases} END" if cases else "CAST(NULL AS INTEGER)"
    if not levels.has_null:
        return of_values
    is_missing = f"{column} IS NULL"
    if arrow.is_number(kind):  # Whole numbers with gaps often arrive as floats.
        is_missing += f" OR ISNAN(CAST({column} AS DOUBLE))"
    return f"CASE WHEN {is_missing} THEN {len(levels.values)} ELSE {of_values} END"


def _fits(feature_map: FeatureMap) -> str:
    """0, or NULL if some vector is of another length."""
    tests = ["TRUE"]
    read = {item.column for item in feature_map.inputs} - feature_map.clocks.keys()
    for vector in (own for own in names_in(feature_map.widths) if own in read):
        column = f"t.{name(vector)}"
        length = f"len({column})"
        if vector in feature_map.spark_vectors:
            stored = f'len({column}."values")'
            length = f"""CASE WHEN {column}."type" = 0 THEN {column}."size" ELSE {stored} END"""
        tests.append(f"COALESCE({length} = {feature_map.widths[vector]}, TRUE)")
    return f"CASE WHEN {' AND '.join(tests)} THEN 0e0 END"


def _wall_seconds(column: str, zone: str | None) -> str:
    """Since 1970, by the clock of a zone. The table spares the query DuckDB's ICU extension."""
    seconds = f"epoch({column})"
    if zone is None:
        return seconds
    changes, offsets = zone_offsets(zone)
    pairs = zip(changes.tolist(), offsets.tolist(), strict=False)
    cases = "".join(f" WHEN {seconds} < {change:.0f} THEN {offset:.0f}" for change, offset in pairs)
    is_naive = f"typeof({column}) <> 'TIMESTAMP WITH TIME ZONE'"
    return f"{seconds} + CASE WHEN {is_naive} THEN 0{cases} ELSE {offsets[-1]:.0f} END"


def _hand(seconds: str, hand: int) -> str:
    days = f"FLOOR({seconds} / 86400)"
    within_day = f"({seconds} - 86400 * {days}) / 86400"
    return (
        f"24 * {within_day}",
        f"{days} + 3 - 7 * FLOOR(({days} + 3) / 7) + {within_day}",
        f"dayofyear(DATE '1970-01-01' + CAST({days} AS INTEGER)) - 1 + {within_day}",
    )[hand]


def reading(
    table: str, kept: Sequence[str], feature_map: FeatureMap, levels: Sequence[Levels]
) -> tuple[Query, list[str], Mapping[str, str]]:
    """A query, its columns of numbers, and by categorical input its column of level numbers."""
    columns = {f"k{i}": f"t.{name(column)}" for i, column in enumerate(kept)}
    columns["fits"] = _fits(feature_map)
    sources = {source.name: source for source in feature_map.categorical_inputs}
    level_numbers = {own.column: f"c{i}" for i, own in enumerate(levels)}
    for own in levels:
        value = _column(feature_map, sources[own.column])
        columns[level_numbers[own.column]] = _level_number(value, own)
    clocks = {column: f"seconds{i}" for i, column in enumerate(feature_map.clocks)}
    for column, alias in clocks.items():
        columns[alias] = _wall_seconds(f"t.{name(column)}", feature_map.clocks[column])

    hands = {}
    for j, source in enumerate(feature_map.gaussian_inputs):
        if isinstance(source.column, str) and source.column in clocks:
            hands[f"n{j}"] = _hand(clocks[source.column], source.element or 0)
        else:
            columns[f"n{j}"] = f"NULLIF(CAST({_column(feature_map, source)} AS DOUBLE), 'NaN')"
    query = Query(".".join(map(name, table.split("."))), columns)
    query.add(hands)
    numbers = [f"n{j}" for j in range(len(feature_map.numbers))]
    return query, _normalised(query, numbers) if feature_map.normalizes else numbers, level_numbers


def _normalised(query: Query, numbers: Sequence[str]) -> list[str]:
    """A row of zeros stays so, as does one that is out of range."""
    query.add({"squares": total([f"COALESCE({own} * {own}, 0)" for own in numbers])})
    has_length = "squares > 0 AND ISFINITE(squares)"
    query.add({"length": f"CASE WHEN {has_length} THEN SQRT(squares) ELSE {number(1)} END"})
    return query.add_numbered("unit", (f"{own} / length" for own in numbers))
