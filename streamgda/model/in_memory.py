"""Scoring an array or a frame into an array, a part on each thread."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamgda.data.batch import Batch
from streamgda.data.columns import StoredColumn
from streamgda.data.types import Matrix
from streamgda.engine.sizes import SMALLEST_SPLIT_VALUES, sizes_in_memory
from streamgda.errors import InputError
from streamgda.features.reader import FeatureReader
from streamgda.features.records import as_rows, records_in
from streamgda.kernels.arrays import Array, Floats
from streamgda.kernels.block import Block
from streamgda.kernels.form import Form
from streamgda.kernels.score import BEST, DISTANCES, LOG_DENSITY, LOG_PROBA, score
from streamgda.kernels.tiles import TYPES
from streamgda.model.background import relative_distances
from streamgda.model.classifier import Classifier, Features
from streamgda.threads import ordered_map, thread_count


def _checked(out: Array | None, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or out.shape != shape or not out.flags.writeable:
        raise InputError(f"out must be a writable array of shape {shape}.")
    if not np.can_cast(dtype, out.dtype, "same_kind" if dtype.kind == "f" else "safe"):
        raise InputError(f"out holds {out.dtype}, which can't take {dtype} values.")
    return out


def _overlaps(out: Array, column: StoredColumn) -> bool:
    if isinstance(column, np.ndarray):
        # pandas keeps the rows of a vector column as arrays of their own.
        holds_arrays = column.dtype == object and isinstance(next(column.flat, None), np.ndarray)
        arrays = list(column.flat) if holds_arrays else [column]
    else:
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        buffers = (buffer for chunk in chunks for buffer in chunk.buffers() if buffer)
        arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    return any(np.shares_memory(out, array) for array in arrays if array is not None)


def _map_rows(
    classifier: Classifier,
    X: Matrix,
    fill: Callable[[Features, Array], object],
    *,
    cost: int,
    like: Array,
    out: Array | None,
) -> Array:
    """Fill an array whose rows have the shape and type of those of `like`."""
    records = records_in(X, classifier.feature_map)
    if records and out is None and (features := classifier.read_records(records)):
        result = np.empty((len(records), *like.shape[1:]), like.dtype)
        fill(features, result)
        return result

    batch = as_rows(records or X, classifier.feature_map)
    reader = FeatureReader.of_batch(classifier.feature_map, batch)
    result = _checked(out, (batch.rows, *like.shape[1:]), like.dtype)
    if out is not None and any(_overlaps(out, batch.columns[key]) for key in reader.columns):
        raise InputError("out overlaps X, which would be overwritten while it is read.")

    def fill_part(part: Batch) -> None:
        target = result[part.start : part.start + part.rows]
        is_direct = target.dtype == like.dtype and target.flags.c_contiguous
        filled = target if is_direct else np.empty(target.shape, like.dtype)
        fill(classifier.read(part, reader), filled)
        if not is_direct:
            target[:] = filled

    sizes = sizes_in_memory(values_per_row=cost, columns=len(reader.columns), rows=batch.rows)
    for _ in ordered_map(fill_part, batch.cut(sizes.split + 256), thread_count()):
        pass
    return result


def _score_small(classifier: Classifier, X: Matrix, form: Form, output: int) -> Floats | None:
    """The shortest way for a few rows of a plain array, or None if they need the long one."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in TYPES:
        return None
    rows, width = X.shape
    is_small = 0 < rows * form.cost < SMALLEST_SPLIT_VALUES
    if not (is_small and width == form.width and classifier.feature_map.passes_arrays_through):
        return None
    out = np.empty((rows, form.classes))
    calibrator = classifier.calibrator_for(output)
    block = Block.of_matrix(X)
    if classifier.feature_map.normalizes:
        block = block.normalised(width)
    if score(form, block, LOG_PROBA if calibrator else output, out) < rows:
        return None
    return calibrator.fill(out, output, np.empty_like(out), best=None) if calibrator else out


def scores(classifier: Classifier, X: Matrix, output: int, out: Array | None) -> Floats:
    """One of the outputs of `kernels.score`."""
    form = classifier.form_for(output)
    is_vector = output == LOG_DENSITY
    if out is None and not is_vector:
        small = _score_small(classifier, X, form, output)
        if small is not None:
            return small

    def fill(features: Features, target: Floats) -> None:
        classifier.scores(features, output, out=target[:, None] if is_vector else target)

    like = np.empty(0 if is_vector else (0, form.classes))
    return _map_rows(classifier, X, fill, cost=classifier.cost_of(output), like=like, out=out)


def predictions(classifier: Classifier, X: Matrix, out: Array | None) -> Array:
    labels = classifier.decision.labels
    if isinstance(out, np.ndarray) and out.dtype.kind == "U":
        labels = np.array(classifier.decision.classes.to_text())

    def fill(features: Features, target: Array) -> None:
        best, _ = classifier.decide(features)
        labels.take(best, out=target, mode="clip")

    return _map_rows(classifier, X, fill, cost=classifier.cost_of(BEST), like=labels, out=out)


def relative(
    classifier: Classifier, background: Classifier, X: Matrix, out: Array | None
) -> Floats:
    def fill(features: Features, target: Floats) -> None:
        target[:] = relative_distances(classifier.scores(features, DISTANCES), background, features)

    cost = classifier.cost_of(DISTANCES) + background.cost_of(DISTANCES)
    return _map_rows(classifier, X, fill, cost=cost, like=np.empty(0), out=out)
