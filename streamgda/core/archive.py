"""What a .gda file holds. docs/file-format.md is the specification.

A file is checked whole as it is read: a valid checksum shows only that it is as it was written.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda import limits
from streamgda.core import migration
from streamgda.core.categories import Categories
from streamgda.core.costs import Costs, SparseCosts
from streamgda.core.family import Amounts, Family
from streamgda.core.header import (
    Header,
    StoredAmounts,
    StoredChanges,
    StoredLedger,
    StoredRecord,
    StoredSettings,
)
from streamgda.core.ledger import Ledger
from streamgda.core.moments import MODES, Moments
from streamgda.core.settings import Settings, resolve_costs, resolve_priors
from streamgda.data import labels
from streamgda.data.regions import Description, Region
from streamgda.data.vocabulary import Vocabulary
from streamgda.features.feature_map import Inputs
from streamgda.kernels.moments import Floats
from streamgda.kernels.tiles import LARGEST
from streamgda.sources.records import FileRecord, Records
from streamgda.storage.gda import container
from streamgda.storage.gda.container import Arrays, require
from streamgda.storage.identity import digest
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PathLike, Place

_MOST_ROWS = 2.0**63


class Solution(NamedTuple):
    """What makes one model of some statistics."""

    settings: Settings
    amounts: Amounts


class Contents(NamedTuple):
    scatter: str
    inputs: Inputs
    vocabulary: Vocabulary
    moments: Moments
    categories: tuple[Categories, ...]
    ledger: Ledger
    model: Solution | None


def _stored_entries(scatter: str, width: int) -> NDArray[np.bool_]:
    return np.ones(width, bool) if scatter == "diagonal" else np.tri(width, dtype=bool)


# Writing.


def _to_ipc(vocabulary: Vocabulary) -> NDArray[np.uint8]:
    sink = pa.BufferOutputStream()
    batch = pa.record_batch([vocabulary.to_arrow()], ["value"])
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _stored_arrays(contents: Contents) -> Arrays:
    moments = contents.moments
    classes, order = contents.vocabulary.sorted()
    groups = moments.groups(order)
    entries = _stored_entries(contents.scatter, moments.width)
    sums = np.empty((len(groups), 2, np.count_nonzero(entries)))
    for stored, group in zip(sums, groups, strict=True):
        stored[:] = moments.unpack(moments.scatter[group])[:, entries]
    arrays = {
        "classes": _to_ipc(classes),
        "counts": moments.counts[order],
        "means": moments.means[order, :, : moments.width],
        "scatter": sums,
        "noise": moments.noise[groups],
    }
    for i, table in enumerate(table.take(order) for table in contents.categories):
        arrays |= {f"levels.{i}": _to_ipc(table.levels), f"level_counts.{i}": table.counts}
    return arrays


def _stored_ledger(ledger: Ledger) -> StoredLedger:
    numbers: dict[Region, int] = {}
    filters: dict[str, int] = {}
    descriptions: list[Description] = []

    def number_of(region: Region) -> int:
        """A filter may be long, and is kept once for all of its files."""
        if region not in numbers:
            numbers[region] = filters.setdefault(repr(region.description), len(filters))
            if len(descriptions) < len(filters):
                descriptions.append(region.description)
        return numbers[region]

    def stored(record: FileRecord) -> StoredRecord:
        return StoredRecord(
            file=record.file,
            filter=number_of(record.region),
            row_groups=record.row_groups,
            row_groups_read=record.row_groups_read,
            weight=record.weight,
            expired=record.expired,
        )

    return StoredLedger(
        label=ledger.label,
        left_out=dict(ledger.left_out),
        passed_over=dict(ledger.passed_over),
        unlabelled=ledger.unlabelled,
        weightless=ledger.weightless,
        incomplete=dict(ledger.incomplete),
        files=list(map(stored, ledger.files)),
        removed=list(map(stored, ledger.removed)),
        filters=descriptions,
        has_unrecorded_rows=ledger.has_unrecorded_rows,
        options=ledger.options,
        sizes=ledger.sizes,
    )


def _stored_model(model: Solution | None) -> dict[str, Any]:
    if model is None:
        return {"model": None, "amounts": None}
    settings, amounts = model
    costs = settings.costs and settings.costs.to_json()
    numbers = {"pooling": amounts.pooling.tolist(), "shrinkage": amounts.shrinkage.tolist()}
    return {"model": {**vars(settings), "costs": costs}, "amounts": {**vars(amounts), **numbers}}


def write(path: PathLike, contents: Contents, *, overwrite: bool) -> None:
    output = Output(Place.of(path), container.GDA_FILE, overwrite)
    location = digest(output.place.identity.encode())
    was_read = any(record.file.location == location for record in contents.ledger.files)
    if was_read and not output.is_earlier_output():
        output.check_spares([output.place])
    header = {
        "scatter": contents.scatter,
        "inputs": contents.inputs.names,
        "categorical": contents.inputs.categorical,
        "widths": contents.inputs.widths,
        "spark_vectors": sorted(contents.inputs.spark_vectors),
        "ledger": msgspec.to_builtins(_stored_ledger(contents.ledger)),
        **_stored_model(contents.model),
    }
    container.write(output, header, _stored_arrays(contents))


# Reading.


def _floats(arrays: Arrays, name: str, shape: tuple[int, ...], largest: float) -> Floats:
    array = arrays[name]
    require(array.dtype == np.float64, f"{name} isn't of floats")
    require(array.shape == shape, f"{name} has the shape {array.shape}, not {shape}")
    is_in_range = not array.size or (-largest <= array.min() and array.max() <= largest)
    require(is_in_range, f"{name} has a value out of range")
    return array


def _from_ipc(arrays: Arrays, name: str) -> Vocabulary:
    require(arrays[name].dtype == np.uint8 and arrays[name].ndim == 1, f"{name} isn't of bytes")
    table = pa.ipc.open_stream(arrays[name].tobytes()).read_all()
    table.validate(full=True)
    require(table.num_columns == 1, f"{name} isn't one column")
    require(len(table) <= limits.MOST_CLASSES, f"{name} has too many values")
    values = table.column(0).combine_chunks()
    found = labels.encode(values)
    require(found.type == values.type, f"{name} has the type {values.type}")
    require(found.keys == sorted(found.keys), f"{name} isn't sorted")
    require(len(found.keys) == len(values), f"{name} has a value twice, or a missing one")
    return Vocabulary.of(found.keys, values.type)


def _inputs(header: Header) -> Inputs:
    names = header.inputs
    categorical = header.categorical
    require(len(set(names)) == len(names), "an input is named twice")
    counted = set(categorical)
    in_order = [name for name in names if name in counted]
    require(not names or in_order == categorical, "a categorical column is no input")
    require(header.widths.keys() >= set(header.spark_vectors), "a Spark vector has no width")
    return Inputs(tuple(names), tuple(categorical), header.widths, frozenset(header.spark_vectors))


def _check_semidefinite(scatter: Floats, noise: Floats) -> None:
    """As far as its diagonal tells, which takes no factorisation."""
    squares = scatter if scatter.ndim == 1 else np.diag(scatter)
    require(bool((squares >= -noise - 1e-300).all()), "a variance is negative")
    if scatter.ndim == 2:
        bounds = np.sqrt(np.abs(squares) + 4 * len(noise) * noise) * (1 + 1e-6) + 1e-150
        require(
            bool((np.abs(scatter) <= np.outer(bounds, bounds)).all()), "a correlation exceeds 1"
        )


def _moments(arrays: Arrays, scatter: str, width: int, classes: int) -> Moments:
    groups = 1 if scatter == "pooled" else classes
    size = width if scatter == "diagonal" else width * (width + 1) // 2
    counts = _floats(arrays, "counts", (classes, 4), _MOST_ROWS * limits.LARGEST_WEIGHT**2)
    means = _floats(arrays, "means", (classes, 2, width), 2 * LARGEST)
    sums = _floats(arrays, "scatter", (groups, 2, size), np.finfo(float).max / 4)
    noise = _floats(arrays, "noise", (groups, width), np.finfo(float).max / (16 * width + 1))
    weights, weights_low, rows, _ = counts.T
    require(bool((weights >= limits.SMALLEST_WEIGHT / 2**53).all()), "a class has no weight")
    require(bool((np.abs(weights_low) < 1e-9 * weights).all()), "a count's parts don't fit")
    require(
        bool(((rows >= 1) & (rows <= _MOST_ROWS) & (rows % 1 == 0)).all()), "a class has no rows"
    )
    require(bool((noise >= 0).all()), "the noise is negative")

    moments = Moments.zeros(MODES[scatter], width, classes)
    moments.counts[:] = counts
    moments.means[..., :width] = means
    moments.noise[:] = noise
    if not groups:
        return moments
    entries = _stored_entries(scatter, width)
    parts = np.zeros((2, *entries.shape))
    for group in range(groups):
        for part, stored, packed in zip(parts, sums[group], moments.scatter[group], strict=True):
            part[entries] = part.T[entries] = stored
            packed[:] = moments.pack(part)
        _check_semidefinite(parts.sum(axis=0), noise[group])
    return moments


def _categories(arrays: Arrays, number: int, name: str, classes: int) -> Categories:
    levels = _from_ipc(arrays, f"levels.{number}")
    largest = _MOST_ROWS * limits.LARGEST_WEIGHT
    counts = _floats(arrays, f"level_counts.{number}", (classes, len(levels)), largest)
    require(bool((counts >= 0).all()), f"a count of {name!r} is negative")
    return Categories(name, levels, counts.copy())


def _ledger(stored: StoredLedger) -> Ledger:
    regions = [Region.checked(description) for description in stored.filters]

    def records(entries: Iterable[StoredRecord]) -> Iterable[FileRecord]:
        for entry in entries:
            require(entry.filter < len(regions), "a file names no filter")
            require(entry.row_groups_read <= entry.row_groups, "a file is read past its end")
            yield FileRecord(
                file=entry.file,
                region=regions[entry.filter],
                row_groups=entry.row_groups,
                row_groups_read=entry.row_groups_read,
                weight=entry.weight,
                expired=entry.expired,
            )

    return Ledger(
        label=stored.label,
        left_out=stored.left_out,
        passed_over=stored.passed_over,
        unlabelled=stored.unlabelled,
        weightless=stored.weightless,
        incomplete=stored.incomplete,
        files=Records.of(records(stored.files)),
        removed=Records.of(records(stored.removed)),
        has_unrecorded_rows=stored.has_unrecorded_rows,
        options=stored.options,
        sizes=stored.sizes,
    )


def _costs(stored: list[list[float]] | StoredChanges, classes: Vocabulary) -> Costs:
    if not isinstance(stored, StoredChanges):
        return resolve_costs(stored, classes)
    changes = stored.changes
    require(all(max(i, j) < len(classes) for i, j, _ in changes), "a cost names no class")
    require(len({(i, j) for i, j, _ in changes}) == len(changes), "a cost is given twice")
    return SparseCosts(len(classes), tuple(changes))


def _settings(stored: StoredSettings, scatter: str, classes: Vocabulary) -> Settings:
    require(len(classes) > 0, "the model has no classes")
    settings = Settings(**msgspec.structs.asdict(stored))
    require(scatter in settings.scatters, "the model needs more statistics")
    resolve_priors(settings.priors, classes, np.ones(len(classes)))
    return replace(settings, costs=None if stored.costs is None else _costs(stored.costs, classes))


def _amounts(stored: StoredAmounts | None, family: Family) -> Amounts:
    require(stored is not None, "the model has no amounts")
    fields: Mapping[str, Any] = msgspec.to_builtins(stored)
    pooling = np.array(fields["pooling"])
    shrinkage = np.array(fields["shrinkage"])
    require(pooling.shape == shrinkage.shape == family.shares.shape, "the amounts don't fit")
    require(not family.is_shared or pooling[0] == 1, "a shared covariance isn't pooled")
    return Amounts(**{**fields, "pooling": pooling, "shrinkage": shrinkage})


def _contents(version: int, header: Header, arrays: Arrays) -> Contents:
    inputs = _inputs(header)
    counted = inputs.categorical if inputs.names else ()
    tables = [f"{what}.{i}" for i in range(len(counted)) for what in ("levels", "level_counts")]
    expected = {"classes", "counts", "means", "scatter", "noise", *tables}
    require(arrays.keys() == expected, "an array is missing, or unknown")
    classes = _from_ipc(arrays, "classes")
    require(bool(inputs.names or not classes), "there are classes but no inputs")
    moments = _moments(arrays, header.scatter, len(inputs.features), len(classes))
    categories = tuple(_categories(arrays, i, name, len(classes)) for i, name in enumerate(counted))
    model = None
    if header.model is None:
        require(header.amounts is None, "there are amounts but no model")
    else:
        family = Family(moments, classes, _settings(header.model, header.scatter, classes))
        amounts = migration.amounts_of(family) if version == 1 else _amounts(header.amounts, family)
        model = Solution(family.settings, amounts)
    ledger = _ledger(header.ledger)
    return Contents(header.scatter, inputs, classes, moments, categories, ledger, model)


def read(path: PathLike) -> Contents:
    place = Place.of(path)
    version, fields, arrays = container.read(place)
    with container.checking(place):
        if version == 1:
            header = migration.header_of(fields, arrays)
        else:
            header = msgspec.convert(fields, Header)
        return _contents(version, header, arrays)
