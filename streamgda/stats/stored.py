"""Totals as a .gda file, and back. docs/file-format.md is the specification.

A file is checked whole as it is read: a valid checksum shows only that it is as it was written.
"""

from typing import NamedTuple

import msgspec

from streamgda.data.columns import ARRAY, ColumnKey
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.stats import stored_arrays, stored_ledger
from streamgda.stats.totals import Totals
from streamgda.storage.gda import container, migration
from streamgda.storage.gda.container import GDA_FILE, require
from streamgda.storage.gda.header import Header, StoredAmounts, StoredSettings
from streamgda.storage.identity import location_digest
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location, PathLike


class Contents(NamedTuple):
    totals: Totals
    header: Header  # for what it says of a model


def write(
    path: PathLike,
    totals: Totals,
    *,
    overwrite: bool,
    model: StoredSettings | None = None,
    amounts: StoredAmounts | None = None,
) -> None:
    output = Output(Location.of(path), GDA_FILE, overwrite)
    destination = location_digest(output.location.identity)
    was_read = any(record.file.location == destination for record in totals.ledger.files)
    if was_read and not output.is_earlier_output():
        output.check_spares([output.location])
    feature_map = totals.feature_map
    widths = feature_map.widths
    header = {
        "scatter": totals.scatter,
        "inputs": feature_map.names,
        "categorical": feature_map.categorical,
        "widths": {column: width for column, width in widths.items() if column is not ARRAY},
        "array_width": widths.get(ARRAY),
        "spark_vectors": sorted(feature_map.spark_vectors),
        "ledger": msgspec.to_builtins(stored_ledger.to_stored(totals.ledger)),
        "model": msgspec.to_builtins(model),
        "amounts": msgspec.to_builtins(amounts),
    }
    container.write(output, header, stored_arrays.to_arrays(totals))


def _feature_map(header: Header) -> FeatureMap:
    names = header.inputs
    require(len(set(names)) == len(names), "an input is named twice")
    counted = set(header.categorical)
    in_order = [name for name in names if name in counted]
    require(not names or in_order == header.categorical, "a categorical column is no input")
    require(header.widths.keys() >= set(header.spark_vectors), "a Spark vector has no width")
    widths = dict[ColumnKey, int](header.widths.items())
    if header.array_width is not None:
        widths[ARRAY] = header.array_width
    return FeatureMap(
        inputs=tuple(map(Input.named, names)),
        categorical=tuple(header.categorical),
        widths=widths,
        spark_vectors=frozenset(header.spark_vectors),
    )


def read(path: PathLike) -> Contents:
    location = Location.of(path)
    version, fields, arrays = container.read(location)
    with container.checking(location):
        header = migration.header_of(version, fields, arrays)
        totals = stored_arrays.from_arrays(arrays, header.scatter, _feature_map(header))
        totals.ledger = stored_ledger.from_stored(header.ledger)
        header.check_model(len(totals.classes))
    return Contents(totals, header)
