"""The reduction that gives the totals of some rows."""

from dataclasses import dataclass, replace
from typing import Self

from streamgda.data.batch import Batch
from streamgda.engine.reduction import Reduction
from streamgda.engine.sizes import BATCH_VALUES
from streamgda.features.reader import FeatureReader
from streamgda.sources.source import Sizes
from streamgda.stats.addition import add_rows, merge
from streamgda.stats.moments import Shape
from streamgda.stats.rows import Rows
from streamgda.stats.totals import Totals

_ROWS_WORTH_MATCHING = 1 << 15  # A batch's levels and patterns cost the same for any rows.


@dataclass(frozen=True)
class Gather(Reduction[Totals]):
    reader: FeatureReader
    shape: Shape  # with the classes that are expected; others may still appear
    missing: str
    threads: int = 1
    has_known_gaps: bool = False

    task = "Fitting"

    def zero(self) -> Totals:
        return Totals.empty(self.shape.scatter, self.reader.feature_map)

    def add(self, state: Totals, batch: Batch) -> Totals:
        rows = Rows(batch, self.reader, self.missing)
        expects_gaps = rows.allows_gaps and (state.gaps is not None or rows.surely_have_gaps)
        add_rows(state, rows, self.threads, expects_gaps=expects_gaps)
        return state

    def merge(self, state: Totals, other: Totals) -> Totals:
        return merge(state, other)

    @property
    def state_bytes(self) -> int:
        return self.shape.bytes

    def with_threads(self, threads: int) -> Self:
        return replace(self, threads=threads)

    def enlarged(self, sizes: Sizes) -> Sizes:
        """Larger sizes, if a pass over the totals would otherwise cost as much as the rows."""
        classes = self.shape.classes
        least = {
            "class": Sizes(batch=64 * classes, split=1024 * classes),
            "pooled": Sizes(batch=max(2048, 8 * classes), split=max(4096, 64 * classes)),
            "diagonal": Sizes(batch=8 * classes, split=256 * classes),
        }[self.shape.scatter]
        if self.reader.feature_map.categorical or self.has_known_gaps:
            least = least._replace(batch=max(least.batch, _ROWS_WORTH_MATCHING))
        largest_batch = 16 * BATCH_VALUES // max(self.shape.width, 1) + 1
        batch = max(sizes.batch, min(least.batch, largest_batch))
        if self.reader.feature_map.basis:  # Its rows cost far more than their inputs suggest.
            batch = min(batch, _ROWS_WORTH_MATCHING)
        return Sizes(batch=batch, split=max(sizes.split, least.split))
