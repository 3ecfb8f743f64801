"""Totals as a .gda file, and back. docs/file-format.md is the specification.

A file is checked whole as it is read: a valid checksum shows only that it is as it was written.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import msgspec

from streamgda.calibration.calibration import Calibration
from streamgda.data.columns import ARRAY, ColumnKey, names_in
from streamgda.features.clocks import HANDS
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.kernels.arrays import Array
from streamgda.stats import (
    stored_basis,
    stored_calibration,
    stored_gaps,
    stored_labels,
    stored_ledger,
    stored_moments,
)
from streamgda.stats.categories import Categories, one_hot_of
from streamgda.stats.em.completion import Completed
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.moments import Shape
from streamgda.stats.stored_moments import Unread
from streamgda.stats.totals import Totals
from streamgda.storage.gda import container, migration
from streamgda.storage.gda.container import GDA_FILE, require
from streamgda.storage.gda.header import (
    Filling,
    Header,
    StoredAmounts,
    StoredCategories,
    StoredSettings,
)
from streamgda.storage.identity import location_digest
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location, PathLike

Value = TypeVar("Value")

_FILLED = "filled."


class Contents(NamedTuple):
    totals: Totals
    header: Header  # for what it says of a model
    completed: Completed | None  # a model's, if its totals still have their gaps
    calibration: Calibration | None  # a model's


def _arrays(totals: Totals) -> dict[str, Array]:
    """All but the gaps. The levels must be sorted."""
    classes, order = totals.classes.sorted()
    arrays = {
        "classes": stored_labels.to_ipc(classes),
        **stored_moments.to_arrays(totals.moments, order),
    }
    for number, table in enumerate(totals.categories):
        arrays |= stored_labels.table_to_arrays(table, number)
    return arrays


def write(
    path: PathLike,
    totals: Totals,
    *,
    overwrite: bool,
    model: StoredSettings | None = None,
    amounts: StoredAmounts | None = None,
    completed: Completed | None = None,
    calibration: Calibration | None = None,
) -> None:
    output = Output(Location.of(path), GDA_FILE, overwrite)
    destination = location_digest(output.location.identity)
    was_read = any(record.file.location == destination for record in totals.ledger.files)
    if was_read and not output.is_earlier_output():
        output.check_spares([output.location])
    totals = totals.in_order()
    gaps, gap_arrays = stored_gaps.to_stored(totals.gaps)
    arrays = _arrays(totals) | dict(gap_arrays)
    filling = None
    if isinstance(totals.gaps, Spent):
        filling = totals.gaps.filling
    elif totals.gaps and completed:
        filled, filling = completed
        arrays |= stored_moments.to_arrays(filled.moments, filled.order, _FILLED)
    feature_map = totals.feature_map
    tables = totals.categories or map(Categories, feature_map.categorical)
    widths = feature_map.widths
    epsilons = feature_map.epsilons
    basis = feature_map.basis and stored_basis.to_stored(feature_map.basis, arrays)
    header = {
        "scatter": totals.scatter,
        "inputs": feature_map.names,
        "categorical": [StoredCategories(t.name, t.counts_nulls, t.is_one_hot) for t in tables],
        "widths": {name: widths[name] for name in names_in(widths)},
        "array_width": widths.get(ARRAY),
        "spark_vectors": sorted(feature_map.spark_vectors),
        "clocks": dict(feature_map.clocks),
        "normalize": feature_map.normalizes,
        "epsilons": {name: epsilons[name] for name in names_in(epsilons)},
        "array_epsilon": epsilons.get(ARRAY),
        "basis": basis,
        "ledger": stored_ledger.to_stored(totals.ledger),
        "gaps": gaps,
        "filling": filling,
        "model": model,
        "amounts": amounts,
        "calibration": calibration and stored_calibration.to_stored(calibration, arrays),
    }
    container.write(output, msgspec.to_builtins(header), arrays)


def _by_column(by_name: Mapping[str, Value], of_array: Value | None) -> dict[ColumnKey, Value]:
    values = dict[ColumnKey, Value](by_name.items())
    if of_array is not None:
        values[ARRAY] = of_array
    return values


def _feature_map(header: Header, arrays: Unread) -> FeatureMap:
    names = header.inputs
    require(len(set(names)) == len(names), "an input is named twice")
    categorical = [table.name for table in header.categorical]
    counted = set(categorical)
    in_order = [name for name in names if name in counted]
    require(not names or in_order == categorical, "a categorical column is no input")
    require(header.widths.keys() >= set(header.spark_vectors), "a Spark vector has no width")
    is_clock = (header.widths.get(name) == len(HANDS) for name in header.clocks)
    require(all(is_clock), "a column of times has the wrong width")
    return FeatureMap(
        inputs=tuple(map(Input.named, names)),
        categorical=tuple(categorical),
        widths=_by_column(header.widths, header.array_width),
        spark_vectors=frozenset(header.spark_vectors),
        clocks=header.clocks,
        normalizes=header.normalize,
        epsilons=_by_column(header.epsilons, header.array_epsilon),
        basis=stored_basis.from_stored(header, arrays),
    )


def _totals(header: Header, arrays: Unread) -> Totals:
    feature_map = _feature_map(header, arrays)
    classes = stored_labels.from_ipc(arrays, "classes")
    require(bool(feature_map.names or not classes), "there are classes but no inputs")
    tables = tuple(
        stored_labels.table_from_arrays(arrays, number, table, len(classes))
        for number, table in enumerate(header.categorical if feature_map.names else ())
    )
    numeric = len(feature_map.features)
    one_hot = one_hot_of(tables)
    require(header.scatter != "diagonal" or not one_hot, "a diagonal scatter has indicators")
    shape = Shape(header.scatter, numeric + sum(map(len, one_hot)), len(classes))
    totals = Totals(
        feature_map=feature_map,
        classes=classes,
        moments=stored_moments.from_arrays(arrays, shape),
        categories=tables,
        ledger=stored_ledger.from_stored(header.ledger),
        gaps=stored_gaps.from_stored(header, arrays, shape, numeric),
    )
    require(bool(totals.counts.any(axis=1).all()), "a class has no weight")
    return totals


def _completed(totals: Totals, filling: Filling, arrays: Unread) -> Completed:
    filled = replace(totals, gaps=None)
    scatter = "pooled" if filling.is_shared else "class"
    if filling.is_diagonal:
        filled = filled.without_indicators()
        scatter = "diagonal"
    shape = Shape(scatter, len(filled.features), len(filled.classes))
    filled.moments = stored_moments.from_arrays(arrays, shape, _FILLED)
    require(bool(filled.counts.any(axis=1).all()), "a class has no weight")
    return Completed(filled, filling)


def read(path: PathLike) -> Contents:
    location = Location.of(path)
    version, fields, found = container.read(location)
    with container.checking(location):
        header = migration.header_of(version, fields, found)
        arrays = Unread(found)
        totals = _totals(header, arrays)
        header.check_model(len(totals.classes))
        completed = None
        if header.filling and header.gaps != "spent":
            completed = _completed(totals, header.filling, arrays)
        calibration = None
        if header.calibration:
            is_flexible = header.basis is not None
            calibration = stored_calibration.from_stored(header.calibration, arrays, is_flexible)
        arrays.require_none_left()
    return Contents(totals, header, completed, calibration)
