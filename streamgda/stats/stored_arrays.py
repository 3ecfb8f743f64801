"""The classes, moments and categories as a file's arrays, and the checks on reading them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda import limits
from streamgda.data import arrow, labels
from streamgda.data.vocabulary import Vocabulary
from streamgda.features.feature_map import FeatureMap
from streamgda.kernels.arrays import Array, Floats, Mask
from streamgda.kernels.tiles import LARGEST
from streamgda.stats.categories import Categories
from streamgda.stats.moments import Moments, Shape
from streamgda.stats.totals import Totals
from streamgda.storage.gda.container import Arrays, require

_MOST_ROWS = 2.0**63
_LARGEST_FLOAT = float(np.finfo(np.float64).max)


def _stored_entries(moments: Moments) -> Mask:
    """Which entries of an unpacked scatter a file keeps."""
    if moments.is_diagonal:
        return np.ones(moments.width, bool)
    return np.tri(moments.width, dtype=bool)


def _to_ipc(vocabulary: Vocabulary) -> NDArray[np.uint8]:
    batch = pa.record_batch([vocabulary.to_arrow()], ["value"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def to_arrays(totals: Totals) -> Arrays:
    moments = totals.moments
    classes, order = totals.classes.sorted()
    groups = moments.groups(order)
    entries = _stored_entries(moments)
    sums = np.empty((len(groups), 2, np.count_nonzero(entries)))
    for stored, group in zip(sums, groups, strict=True):
        stored[:] = moments.unpack(moments.state.scatter[group])[:, entries]
    arrays: dict[str, Array] = {
        "classes": _to_ipc(classes),
        "counts": moments.state.counts[order],
        "means": moments.state.means[order, :, : moments.width],
        "scatter": sums,
        "noise": moments.noise[groups],
    }
    for number, unsorted in enumerate(totals.categories):
        table = unsorted.take(order)
        arrays[f"levels.{number}"] = _to_ipc(table.levels)
        arrays[f"level_counts.{number}"] = table.counts
    return arrays


def _floats(arrays: Arrays, name: str, shape: tuple[int, ...], *, largest: float) -> Floats:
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
    kind = values.type
    is_plain = kind == pa.uuid() or (
        kind == arrow.storage_type(kind) and not pa.types.is_nested(kind)
    )
    require(is_plain and not values.null_count, f"{name} has the type {kind}, or a null")
    keys = labels.keys_of(values)
    vocabulary = Vocabulary.of([key for key in keys if key == key], kind)
    require(list(vocabulary.sorted()[0].slots) == keys, f"{name} isn't distinct values in order")
    return vocabulary


def _check_counts(counts: Floats) -> None:
    weights, weights_low, rows, _ = counts.T
    require(bool((weights >= limits.SMALLEST_WEIGHT / 2**53).all()), "a class has no weight")
    require(bool((np.abs(weights_low) < 1e-9 * weights).all()), "a count's parts don't fit")
    are_whole = (rows >= 1) & (rows <= _MOST_ROWS) & (rows % 1 == 0)
    require(bool(are_whole.all()), "a class has no rows")


def _check_variances(squares: Floats, noise: Floats) -> None:
    require(bool((squares >= -noise - 1e-300).all()), "a variance is negative")


def _check_matrix(scatter: Floats, noise: Floats) -> None:
    """As far as its diagonal tells, which takes no factorisation."""
    squares = np.diag(scatter)
    _check_variances(squares, noise)
    bounds = np.sqrt(np.abs(squares) + 4 * len(noise) * noise) * (1 + 1e-6) + 1e-150
    require(bool((np.abs(scatter) <= np.outer(bounds, bounds)).all()), "a correlation exceeds 1")


def _moments(arrays: Arrays, shape: Shape) -> Moments:
    width = shape.width
    groups = 1 if shape.scatter == "pooled" else shape.classes
    size = width if shape.scatter == "diagonal" else width * (width + 1) // 2
    heaviest = _MOST_ROWS * limits.LARGEST_WEIGHT**2
    counts = _floats(arrays, "counts", (shape.classes, 4), largest=heaviest)
    means = _floats(arrays, "means", (shape.classes, 2, width), largest=2 * LARGEST)
    sums = _floats(arrays, "scatter", (groups, 2, size), largest=_LARGEST_FLOAT / 4)
    noise = _floats(arrays, "noise", (groups, width), largest=_LARGEST_FLOAT / (16 * width + 1))
    _check_counts(counts)
    require(bool((noise >= 0).all()), "the noise is negative")

    moments = Moments.zeros(shape)
    moments.state.counts[:] = counts
    moments.state.means[..., :width] = means
    moments.noise[:] = noise
    if not groups:  # Then nothing in the file bounds the width.
        return moments
    entries = _stored_entries(moments)
    check = _check_variances if moments.is_diagonal else _check_matrix
    high_and_low = np.zeros((2, *entries.shape))
    for group in range(groups):
        for half, part in enumerate(high_and_low):
            part[entries] = part.T[entries] = sums[group, half]
            moments.state.scatter[group, half] = moments.pack(part)
        check(high_and_low.sum(axis=0), noise[group])
    return moments


def _categories(arrays: Arrays, number: int, name: str, classes: int) -> Categories:
    levels = _from_ipc(arrays, f"levels.{number}")
    heaviest = _MOST_ROWS * limits.LARGEST_WEIGHT
    counts = _floats(arrays, f"level_counts.{number}", (classes, len(levels)), largest=heaviest)
    require(bool((counts >= 0).all()), f"a count of {name!r} is negative")
    return Categories(name, levels, counts.copy())


def from_arrays(arrays: Arrays, scatter: str, feature_map: FeatureMap) -> Totals:
    counted = feature_map.categorical if feature_map.names else ()
    tables = [f"{what}.{i}" for i in range(len(counted)) for what in ("levels", "level_counts")]
    expected = {"classes", "counts", "means", "scatter", "noise", *tables}
    require(arrays.keys() == expected, "an array is missing, or unknown")
    classes = _from_ipc(arrays, "classes")
    require(bool(feature_map.names or not classes), "there are classes but no inputs")
    moments = _moments(arrays, Shape(scatter, len(feature_map.features), len(classes)))
    categories = [_categories(arrays, i, name, len(classes)) for i, name in enumerate(counted)]
    return Totals(feature_map, classes, moments, tuple(categories))
