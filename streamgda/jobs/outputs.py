"""The columns that scoring writes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.core.model import Model
from streamgda.core.scoring import Features
from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.numbers import is_vector
from streamgda.errors import InputError, listing, require_choice, require_count, require_type
from streamgda.features.feature_map import as_names
from streamgda.jobs.engine import Engine
from streamgda.jobs.plan import find_inputs
from streamgda.kernels import score
from streamgda.kernels.moments import Floats
from streamgda.sources.source import Sizes, Source

OUTPUTS = ("prediction", "proba", "log_proba", "log_density", "mahalanobis", "nearest", "transform")


def _top(proba: Floats, count: int) -> NDArray[np.intp]:
    """(count, n) the most probable classes in order. Of equals, the first."""
    if count > 16:
        return np.argsort(-proba, axis=1, kind="stable")[:, :count].T
    left = proba.copy()
    rows = np.arange(len(proba))
    ranked = np.empty((count, len(proba)), np.intp)
    for best in ranked:
        left[rows, left.argmax(axis=1, out=best)] = -1.0
    return ranked


class Scorer:
    """Turns a batch into a record batch of kept columns and outputs.

    If `coded`, text labels come as dictionaries, which a Parquet writer needn't build again.
    """

    def __init__(
        self,
        model: Model,
        source: Source,
        keep: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        top_k: int | None = None,
        coded: bool = False,
    ) -> None:
        default = ["prediction"] if top_k else ["prediction", "proba"]
        self.outputs = list(dict.fromkeys(default if outputs is None else as_names(outputs)))
        for output in self.outputs:
            require_choice("Each output", output, OUTPUTS)
        if top_k is not None:
            require_count("top_k", top_k)
        require_type("model", model, Model)
        self.model = model
        self.top_k = min(top_k or 0, len(model.classes))
        self.reader = find_inputs(model.inputs, source)
        self._classes = model.vocabulary.to_arrow()
        self._kept = {name: source.type_of(name) for name in as_names(keep)}
        self.columns = list(dict.fromkeys([*self.reader.columns, *self._kept]))

        self._coded = coded and self._classes.type == pa.string()
        label_type = self._labels(np.empty(0, np.int32)).type
        fields = []
        for output in self.outputs:
            kind = label_type if output == "prediction" else pa.float64()
            fields += [(name, kind) for name in self._names(output)]
        for rank in range(1, self.top_k + 1):
            fields += [(f"top{rank}_class", label_type), (f"top{rank}_proba", pa.float64())]
        self.schema = pa.schema(
            [*self._kept.items(), *(pa.field(*field, nullable=False) for field in fields)]
        )
        if not self.schema:
            raise InputError("There is nothing to write. Name at least one output.")
        if twice := [name for name, n in Counter(self.schema.names).items() if n > 1]:
            raise InputError(
                f"The kept column {listing(twice)} has the name of an output. Rename it, or don't "
                "keep it."
            )

    def sizes(self, engine: Engine) -> Sizes:
        vectors = (name for name, kind in self._kept.items() if is_vector(kind))
        written = len(self.schema) + sum(map(engine.source.width_of, vectors))
        widths = self.reader.values_per_row, written, len(self.model.classes)
        return engine.sizes(max(widths), self.columns)

    def _names(self, output: str) -> list[str]:
        if output in ("proba", "log_proba", "mahalanobis"):
            return [f"{output}_{name}" for name in self.model.vocabulary.to_text()]
        if output == "transform":
            return [f"ld{i + 1}" for i in range(self.model.projection_form.classes)]
        return ["nearest_distance" if output == "nearest" else output]

    def _labels(self, numbers: NDArray[Any]) -> pa.Array:
        if self._coded:
            indices = arrow.wrap(numbers.astype(np.int32))
            return pa.DictionaryArray.from_arrays(indices, self._classes, safe=False)
        return self._classes.take(arrow.wrap(numbers))

    def decide(self, features: Features, output: int) -> tuple[NDArray[np.int64], Floats]:
        return self.model.decide(features, output)

    def __call__(self, batch: Batch) -> pa.RecordBatch:
        model = self.model
        wanted = set(self.outputs)
        features = Features(batch, self.reader, model.categories)
        if self.top_k or wanted & {"prediction", "proba"}:
            best, proba = self.decide(
                features, score.PROBA if self.top_k or "proba" in wanted else score.BEST
            )
        if wanted & {"mahalanobis", "nearest"}:
            distances = features.score(model.density_form, score.DISTANCES)

        matrices = {
            "proba": lambda: proba,
            "log_proba": lambda: features.score(model.posterior_form, score.LOG_PROBA),
            "log_density": lambda: features.score(model.density_form, score.LOG_DENSITY),
            "mahalanobis": lambda: distances,
            "nearest": lambda: distances.min(axis=1, keepdims=True),
            "transform": lambda: features.score(model.projection_form, score.COORDINATES),
        }
        columns = [batch.arrow_column(name, kind) for name, kind in self._kept.items()]
        for output in self.outputs:
            if output == "prediction":
                columns.append(self._labels(best))
            else:
                columns += map(arrow.wrap, matrices[output]().T)
        for ranked in _top(proba, self.top_k) if self.top_k else ():
            columns += [self._labels(ranked), arrow.wrap(proba[np.arange(batch.rows), ranked])]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)
