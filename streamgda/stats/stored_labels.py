"""Classes and categories as a file's arrays, and the checks on reading them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda import limits
from streamgda.data import arrow, labels
from streamgda.data.vocabulary import Vocabulary
from streamgda.stats.categories import Categories
from streamgda.stats.stored_moments import HEAVIEST, Unread
from streamgda.storage.gda.container import Arrays, require
from streamgda.storage.gda.header import StoredCategories


def to_ipc(vocabulary: Vocabulary) -> NDArray[np.uint8]:
    batch = pa.record_batch([vocabulary.to_arrow()], ["value"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def from_ipc(arrays: Unread, name: str) -> Vocabulary:
    stream = arrays.take(name)
    require(stream.dtype == np.uint8 and stream.ndim == 1, f"{name} isn't of bytes")
    table = pa.ipc.open_stream(stream.tobytes()).read_all()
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


def table_to_arrays(table: Categories, number: int) -> Arrays:
    counts = table.weights if table.counts_nulls else table.counts
    return {f"levels.{number}": to_ipc(table.levels), f"level_counts.{number}": counts}


def table_from_arrays(
    arrays: Unread, number: int, stored: StoredCategories, classes: int
) -> Categories:
    levels = from_ipc(arrays, f"levels.{number}")
    shape = classes, len(levels) + stored.counts_nulls
    counts = arrays.floats(f"level_counts.{number}", shape, least=0, most=HEAVIEST)
    weights = np.pad(counts, ((0, 0), (0, int(not stored.counts_nulls))))
    return Categories(stored.name, levels, weights, stored.counts_nulls, stored.is_one_hot)
