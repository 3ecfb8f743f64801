"""What a .gda file holds. docs/file-format.md is the specification."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.core.categories import Categories
from streamgda.core.ledger import Ledger
from streamgda.core.moments import MODES, Moments
from streamgda.formats import container
from streamgda.formats.features import Inputs
from streamgda.formats.labels import Vocabulary, keys_of
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PathLike, Place


class Contents(NamedTuple):
    scatter: str
    inputs: Inputs
    vocabulary: Vocabulary
    moments: Moments
    categories: tuple[Categories, ...]
    ledger: Ledger
    model: Mapping[str, Any] | None


def _to_ipc(vocabulary: Vocabulary) -> NDArray[np.uint8]:
    sink, batch = pa.BufferOutputStream(), pa.record_batch([vocabulary.to_arrow()], ["value"])
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_ipc(data: NDArray[np.uint8]) -> Vocabulary:
    values = pa.ipc.open_stream(data.tobytes()).read_next_batch().column(0)
    return Vocabulary.of(keys_of(values), values.type)


def _stored_entries(scatter: str, width: int) -> NDArray[np.bool_]:
    return np.ones(width, bool) if scatter == "diagonal" else np.tri(width, dtype=bool)


def write(path: PathLike, contents: Contents, *, overwrite: bool) -> None:
    output = Output(Place.of(path), container.GDA_FILE, overwrite)
    if any(record.path == output.place.identity for record in contents.ledger.files):
        output.check_spares([] if output.is_earlier_output() else [output.place])
    scatter, inputs, vocabulary, moments, categories, ledger, model = contents
    classes, order = vocabulary.sorted()
    groups, entries = moments.groups(order), _stored_entries(scatter, moments.width)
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
    for i, table in enumerate(table.take(order) for table in categories):
        arrays |= {f"levels.{i}": _to_ipc(table.levels), f"level_counts.{i}": table.counts}
    header = {
        "scatter": scatter,
        "inputs": inputs.names,
        "categorical": inputs.categorical,
        "widths": inputs.widths,
        "ledger": ledger.to_json(),
        "model": model,
    }
    container.write(output, header, arrays)


def read(path: PathLike) -> Contents:
    header, arrays = container.read(Place.of(path))
    inputs = Inputs(tuple(header["inputs"]), tuple(header["categorical"]), header["widths"])
    scatter, width, classes = header["scatter"], len(inputs.features), _from_ipc(arrays["classes"])
    moments = Moments.zeros(MODES[scatter], width, len(classes))
    moments.counts[:], moments.noise[:] = arrays["counts"], arrays["noise"]
    moments.means[..., :width] = arrays["means"]
    entries = _stored_entries(scatter, width)
    whole = np.zeros(entries.shape)
    for part in np.ndindex(moments.scatter.shape[:2]):
        whole[entries] = whole.T[entries] = arrays["scatter"][part]
        moments.scatter[part] = moments.pack(whole)
    categories = tuple(
        Categories(name, _from_ipc(arrays[f"levels.{i}"]), arrays[f"level_counts.{i}"].copy())
        for i, name in enumerate(inputs.categorical if inputs.names else ())
    )
    ledger = Ledger.from_json(header["ledger"])
    return Contents(scatter, inputs, classes, moments, categories, ledger, header["model"])
