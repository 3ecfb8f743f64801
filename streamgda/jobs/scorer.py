"""The columns that scoring writes."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Batch
from streamgda.data.columns import as_names
from streamgda.data.numbers import is_vector
from streamgda.data.types import ColumnNames
from streamgda.engine.engine import Engine
from streamgda.errors import InputError, listing, require_choice, require_count
from streamgda.jobs.reading import reader_for, request_for
from streamgda.kernels import score
from streamgda.kernels.arrays import Floats, Indices
from streamgda.model.background import relative_distances
from streamgda.model.classifier import Features
from streamgda.model.solve import Solution
from streamgda.sources.source import Request, Source

OUTPUTS = (
    "prediction",
    "proba",
    "log_proba",
    "log_density",
    "mahalanobis",
    "nearest",
    "relative",
    "transform",
)

Decide: TypeAlias = Callable[[Features, int], tuple[Indices, Floats]]  # as `Classifier.decide`

_KERNEL_OUTPUTS = {
    "log_proba": score.LOG_PROBA,
    "log_density": score.LOG_DENSITY,
    "mahalanobis": score.DISTANCES,
    "nearest": score.DISTANCES,
    "relative": score.DISTANCES,
    "transform": score.COORDINATES,
}
_FEW_RANKS = 16  # which are quicker to pick one by one than by sorting


@dataclass(frozen=True)
class Wanted:
    """The user's options."""

    keep: Sequence[str]
    outputs: Sequence[str]
    top_k: int

    @classmethod
    def of(
        cls,
        keep: ColumnNames | None,
        outputs: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> Self:
        if top_k is not None:
            require_count("top_k", top_k)
        if outputs is None:
            outputs = ["prediction"] if top_k else ["prediction", "proba"]
        outputs = list(dict.fromkeys(as_names(outputs)))
        for output in outputs:
            require_choice("Each output", output, OUTPUTS)
        return cls(as_names(keep), outputs, top_k or 0)


def _top(proba: Floats, count: int) -> Indices:
    """(count, n) the most probable classes in order. Of equals, the first."""
    if count > _FEW_RANKS:
        return np.argsort(-proba, axis=1, kind="stable")[:, :count].T
    left = proba.copy()
    rows = np.arange(len(proba))
    ranked = np.empty((count, len(proba)), np.int64)
    for best in ranked:
        left.argmax(axis=1, out=best)
        left[rows, best] = -1.0
    return ranked


class Scorer:
    """Turns a batch into a record batch of kept columns and outputs.

    If `coded`, text labels come as dictionaries, which a Parquet writer needn't build again.
    """

    def __init__(
        self,
        solution: Solution,
        source: Source,
        wanted: Wanted,
        *,
        coded: bool = False,
        decide: Decide | None = None,
    ) -> None:
        self._classifier = classifier = solution.classifier
        self._background = solution.background if "relative" in wanted.outputs else None
        self._decide = decide or classifier.decide
        self._reader = reader_for(classifier.feature_map, source)
        self._classes = classifier.decision.classes.to_arrow()
        self._is_coded = coded and self._classes.type == pa.string()
        self._kept = {name: source.type_of(name) for name in wanted.keep}
        self._outputs = wanted.outputs
        self._top_k = min(wanted.top_k, len(self._classes))

        for output in _KERNEL_OUTPUTS.keys() & set(self._outputs):
            classifier.form_for(_KERNEL_OUTPUTS[output])  # Any refusal comes before the work.
        computed = (pa.field(name, kind, nullable=False) for name, kind in self._computed_columns())
        self.schema = pa.schema([*self._kept.items(), *computed])
        if not self.schema:
            raise InputError("There is nothing to write. Name at least one output.")
        if twice := [name for name, count in Counter(self.schema.names).items() if count > 1]:
            raise InputError(
                f"The kept column {listing(twice)} has the name of an output. Rename it, or don't "
                "keep it."
            )

    def _names(self, output: str) -> list[str]:
        if output in ("proba", "log_proba", "mahalanobis"):
            return [f"{output}_{name}" for name in self._classifier.decision.classes.to_text()]
        if output == "transform":
            return [f"ld{i + 1}" for i in range(self._classifier.scalings.shape[1])]
        return [f"{output}_distance" if output in ("nearest", "relative") else output]

    def _computed_columns(self) -> Iterator[tuple[str, pa.DataType]]:
        label_type = self._labels(np.empty(0, np.int64)).type
        for output in self._outputs:
            for name in self._names(output):
                yield name, label_type if output == "prediction" else pa.float64()
        for rank in range(1, self._top_k + 1):
            yield f"top{rank}_class", label_type
            yield f"top{rank}_proba", pa.float64()

    def _labels(self, numbers: Indices) -> pa.Array:
        if self._is_coded:
            indices = arrow.wrap(numbers.astype(np.int32))
            return pa.DictionaryArray.from_arrays(indices, self._classes, safe=False)
        return self._classes.take(arrow.wrap(numbers))

    def _computed(self, features: Features) -> Iterator[pa.Array]:
        needs_proba = self._top_k or "proba" in self._outputs
        if needs_proba or "prediction" in self._outputs:
            best, proba = self._decide(features, score.PROBA if needs_proba else score.BEST)
        scores = cache(lambda output: self._classifier.scores(features, output))

        for output in self._outputs:
            if output == "prediction":
                yield self._labels(best)
            elif output == "nearest":
                yield arrow.wrap(scores(score.DISTANCES).min(axis=1))
            elif output == "relative":
                assert self._background is not None
                distances = scores(score.DISTANCES)
                yield arrow.wrap(relative_distances(distances, self._background, features))
            else:
                matrix = proba if output == "proba" else scores(_KERNEL_OUTPUTS[output])
                yield from map(arrow.wrap, matrix.T)
        for ranked in _top(proba, self._top_k) if self._top_k else ():
            yield self._labels(ranked)
            yield arrow.wrap(proba[np.arange(len(proba)), ranked])

    def read(self, batch: Batch) -> Features:
        return self._classifier.read(batch, self._reader)

    def __call__(self, batch: Batch) -> pa.RecordBatch:
        return self.columns(self.read(batch))

    def columns(self, features: Features) -> pa.RecordBatch:
        computed = list(self._computed(features))
        kept = [features.batch.arrow_column(name, kind) for name, kind in self._kept.items()]
        return pa.RecordBatch.from_arrays(kept + computed, schema=self.schema)

    def request(self, engine: Engine) -> Request:
        vectors = (name for name, kind in self._kept.items() if is_vector(kind))
        written = len(self.schema) + sum(map(engine.source.width_of, vectors))
        width = max(self._reader.values_per_row, written, len(self._classes))
        columns = len({*self._reader.columns, *self._kept})
        sizes = engine.sizes(values_per_row=width, columns=columns)
        return request_for(self._reader, sizes, also=self._kept)

    def batches(self, engine: Engine) -> Generator[pa.RecordBatch, None, None]:
        """The whole source's, in order."""
        return engine.map_batches("Scoring", self, self.request(engine))
