"""The graph's inputs, and from them the numbers, with NaN for a gap, and the levels' numbers."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from onnx import TensorProto, numpy_helper

from streamgda.data import arrow
from streamgda.data.columns import ARRAY, ColumnKey
from streamgda.errors import InputError
from streamgda.export.onnx.graph import ML, Graph, Value
from streamgda.features.clocks import zone_offsets
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.features.one_hot import NULL_NAME, Levels
from streamgda.kernels.arrays import Floats

_DAY = 86400.0
_DAYS_BEFORE_1970 = 719162.0  # since the year 1 began


def _days_in(years: Value) -> Value:
    leaps = [(years / period).op("Floor") for period in (4.0, 100.0, 400.0)]
    return years * 365.0 + leaps[0] - leaps[1] + leaps[2]


def _hands(seconds: Value, zone: str | None) -> Value:
    if zone is not None:
        changes, offsets = zone_offsets(zone)
        has_passed = seconds.op("GreaterOrEqual", np.append(-np.inf, changes)).doubles()
        seconds += has_passed @ np.diff(offsets, prepend=0)[:, None]
    days = (seconds / _DAY).op("Floor")
    within_day = (seconds - days * _DAY) / _DAY
    since_monday = days + 3.0
    weekday = since_monday - (since_monday / 7.0).op("Floor") * 7.0
    count = days + _DAYS_BEFORE_1970
    years = ((count + 2.0) / 365.2425).op("Floor")  # right, or one too many
    years -= count.op("Less", _days_in(years)).doubles()
    day_of_year = count - _days_in(years)
    return seconds.graph.join([within_day * 24.0, weekday + within_day, day_of_year + within_day])


def _as_doubles(levels: Levels) -> Floats | None:
    """If those tell them apart. Dates and timestamps are seconds since 1970."""
    keys = levels.values.to_numpy()
    if keys.dtype.kind == "M":
        doubles = (keys - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif arrow.is_number(levels.values.type):
        doubles = keys.astype(np.float64)
    else:
        return None
    are_apart = (np.abs(doubles) < 2**53).all() and len(np.unique(doubles)) == len(doubles)
    return doubles if are_apart else None


def _looked_up(values: Value, keys: Sequence[object], numbers: Sequence[int]) -> Value:
    """-1 for any other."""
    if not keys:
        return values.graph.op("Expand", -1, values.op("Shape"))
    table = {"keys_tensor": keys, "values_tensor": numbers, "default_tensor": [-1]}
    arrays = {
        name: np.array(own, object if isinstance(own[0], str) else None)
        for name, own in table.items()
    }
    tensors = {name: numpy_helper.from_array(array) for name, array in arrays.items()}
    return values.op("LabelEncoder", domain=ML, **tensors)


class Inputs:
    """Each column is declared once, in the fitted order."""

    def __init__(self, graph: Graph, feature_map: FeatureMap, levels: Sequence[Levels]) -> None:
        self._graph = graph
        self._feature_map = feature_map
        self._texts = {own.column for own in levels if _as_doubles(own) is None}
        self._columns: dict[ColumnKey, Value] = {}
        for item in feature_map.inputs:  # so that they come in the fitted order
            self._column(self._key(item))

    def _key(self, item: Input) -> ColumnKey:
        return item.column if item.column in self._feature_map.widths else item.name

    def _declared(self, key: ColumnKey) -> Value:
        feature_map = self._feature_map
        name = key.value if key is ARRAY else key
        if not name:
            raise InputError("ONNX can't have an input without a name. Rename that column.")
        if key in self._texts:
            return self._graph.input(name, TensorProto.STRING, 1, f"text, or {NULL_NAME}")
        if name in feature_map.clocks:
            seconds = self._graph.input(name, TensorProto.DOUBLE, 1, "seconds since 1970, or NaN")
            return _hands(seconds, feature_map.clocks[name])
        is_single = key in feature_map.widths and feature_map.epsilons.get(key, 0) > 1e-10
        kind = TensorProto.FLOAT if is_single else TensorProto.DOUBLE
        return self._graph.input(name, kind, feature_map.widths.get(key, 1), "or NaN").doubles()

    def _column(self, key: ColumnKey) -> Value:
        if key not in self._columns:
            self._columns[key] = self._declared(key)
        return self._columns[key]

    def _values(self, items: Sequence[Input]) -> Value:
        """Of one column."""
        key = self._key(items[0])
        elements = [item.element or 0 for item in items]
        width = self._feature_map.widths.get(key)
        is_whole = width is None or elements == list(range(width))
        return self._column(key) if is_whole else self._column(key).take(elements)

    def numbers(self) -> list[Value]:
        """One (rows, numeric inputs) tensor, or none if there are no such inputs."""
        runs = groupby(self._feature_map.gaussian_inputs, self._key)
        parts = [self._values(list(items)) for _, items in runs]
        if not parts:
            return []
        numbers = self._graph.join(parts)
        if not self._feature_map.normalizes:
            return [numbers]
        lengths = numbers.is_nan().where(0.0, numbers).squared_lengths(1, keep=True).op("Sqrt")
        has_length = lengths.op("Greater", 0.0).op("And", lengths.op("Less", np.inf))
        return [numbers / has_length.where(lengths, 1.0)]

    def level_numbers(self, levels: Levels) -> Value:
        """(rows, 1), with -1 for a value that is no level."""
        [item] = (i for i in self._feature_map.categorical_inputs if i.name == levels.column)
        values = self._values([item])
        null = levels.null_number
        doubles = _as_doubles(levels)
        if doubles is None:
            if self._key(item) != levels.column:
                raise InputError(f"ONNX can't read {item.name!r}. Make it a column of its own.")
            texts = {NULL_NAME: null, "": null} | levels.values.slots_by_text
            return _looked_up(values, list(texts), list(texts.values()))
        if levels.values.type == pa.float32():
            values = values.op("Cast", to=TensorProto.FLOAT).doubles()
        keys = doubles.tolist()
        return values.is_nan().where(null, _looked_up(values, keys, range(len(keys))))

    def indicators(self, levels: Levels) -> Value:
        """All NaN for a value that is no level."""
        lines = np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])
        return self._graph.value(lines).take(self.level_numbers(levels).op("Squeeze", [1]), axis=0)
