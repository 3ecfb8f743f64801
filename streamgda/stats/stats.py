"""`Stats`, the public face of the algebra in `totals`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Self

import numpy as np

from streamgda.data.columns import as_names
from streamgda.data.types import ColumnNames, ColumnOrVector, Matrix
from streamgda.errors import InputError, require_choice, require_flag, require_type
from streamgda.features.feature_map import FeatureMap
from streamgda.kernels.arrays import Array, Floats, Indices
from streamgda.stats import stored
from streamgda.stats.addition import merge
from streamgda.stats.categories import Categories
from streamgda.stats.difference import difference
from streamgda.stats.em.completion import Structure, numeric_totals
from streamgda.stats.ledger import Ledger
from streamgda.stats.moments import MODES, Moments
from streamgda.stats.totals import Totals
from streamgda.stats.update import updated
from streamgda.storage.paths import PathLike


class Stats:
    """Each class's count, mean and scatter: all that a Gaussian classifier needs of its rows.

    Results don't depend on how rows are chunked, ordered or merged. Threads may share one `Stats`.

    Args:
        scatter: "class" serves every model, in O(K·d²) memory. "pooled" serves LDA, in
            O(d² + K·d), and "diagonal" naive Bayes, in O(K·d).
        categorical: Columns of levels, not of numbers. "auto" stands for the text columns.
        normalize: Scale each row's numbers to unit length, here and in scoring.
    """

    def __init__(
        self,
        scatter: str = "class",
        *,
        categorical: ColumnNames | None = None,
        normalize: bool = False,
    ) -> None:
        require_choice("scatter", scatter, MODES)
        require_flag("normalize", normalize)
        undecided = FeatureMap((), tuple(as_names(categorical)), normalizes=bool(normalize))
        self._own(Totals.empty(scatter, undecided))

    def _own(self, totals: Totals) -> Self:
        self._totals = totals
        self._lock = threading.RLock()
        return self

    def _snapshot(self) -> Totals:
        with self._lock:
            return self._totals.copy()

    def _holding(self, totals: Totals) -> Self:
        """New statistics of the same class."""
        return object.__new__(type(self))._own(totals)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_totals": self._snapshot(), "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__ = state
        self._own(self._totals)

    @contextmanager
    def _reading(self) -> Iterator[Totals]:
        """The totals, while no thread is in the middle of an update."""
        with self._lock:
            yield self._totals

    @contextmanager
    def _estimating(self, what: str, structure: Structure) -> Iterator[tuple[Moments, Indices]]:
        """Likewise the most likely moments of the numeric features, and the classes' slots."""
        with self._lock:
            self._totals.require(what, *structure.scatters)
            filled = numeric_totals(self._totals, structure)
            yield filled.moments, filled.order

    def __repr__(self) -> str:
        with self._reading() as totals:
            return (
                f"<Stats: {self.counts.sum():,.10g} rows, {len(totals.feature_map.names)} "
                f"features, {len(totals.classes)} classes, {totals.scatter} scatter>"
            )

    # What they say.

    @property
    def scatter(self) -> str:
        """Which scatter is kept: "class", "pooled" or "diagonal"."""
        return self._totals.scatter

    @property
    def classes(self) -> Array:
        """(K,) labels, sorted."""
        return self._totals.classes.sorted()[0].to_numpy()

    @property
    def features(self) -> Array:
        """(d,) names of the numeric features."""
        return np.array(self._totals.feature_map.features, object)

    @property
    def counts(self) -> Floats:
        """(K,) rows in each class, or their total weight."""
        with self._reading() as totals:
            return totals.weights

    @property
    def rows(self) -> int:
        """How many rows went in, whatever their weights."""
        with self._reading() as totals:
            return totals.rows

    @property
    def means(self) -> Floats:
        """(K, d). With gaps they are those of QDA, LDA or naive Bayes, as the scatter allows."""
        with self._reading() as totals:
            structure = Structure(self.scatter == "pooled", self.scatter == "diagonal")
            filled = numeric_totals(totals, structure)
            return filled.moments.means(filled.order)

    @property
    def categories(self) -> tuple[Categories, ...]:
        """Each categorical column's `name`, its sorted `values` and their (K, m) `counts`."""
        with self._reading() as totals:
            return tuple(table.take(totals.order) for table in totals.categories)

    @property
    def ledger(self) -> Ledger:
        """The record of the label, and of the columns, files and rows that were left out."""
        return self._totals.ledger.copy()

    def variances(self) -> Floats:
        """(d,) pooled within-class variances, by maximum likelihood."""
        structure = Structure(is_shared=True, is_diagonal=self.scatter == "diagonal")
        with self._estimating("the variances", structure) as (moments, slots):
            return moments.pooled_variances(slots)

    def covariance(self) -> Floats:
        """(d, d) pooled within-class covariance, by maximum likelihood."""
        structure = Structure(is_shared=True, is_diagonal=False)
        with self._estimating("the pooled covariance", structure) as (moments, slots):
            return moments.pooled_covariance(slots)

    def class_covariances(self) -> Floats:
        """(K, d, d), by maximum likelihood."""
        structure = Structure(is_shared=False, is_diagonal=False)
        with self._estimating("each class's covariance", structure) as (moments, slots):
            matrices = moments.matrices(slots)
            matrices /= self.counts[:, None, None]
            return matrices

    def class_variances(self) -> Floats:
        """(K, d), by maximum likelihood."""
        structure = Structure(is_shared=False, is_diagonal=self.scatter != "class")
        with self._estimating("each class's variances", structure) as (moments, slots):
            return moments.squares(slots) / self.counts[:, None]

    # Algebra.

    def update(
        self,
        X: Matrix,
        y: ColumnOrVector,
        weights: ColumnOrVector | None = None,
        *,
        missing: str = "use",
        threads: int | None = None,
    ) -> Self:
        """Add rows in place, all of them or none.

        Args:
            X: An array, whose columns are matched by position, or a frame or Arrow table.
            y: The labels, or the name of their column. Unlabelled rows are skipped and counted.
            weights: Frequencies, given like `y`.
            missing: "use" fits incomplete rows too, "error" refuses them, and "drop" skips them.
            threads: By default, all cores.
        """
        with self._lock:
            self._totals = updated(self._totals, X, y, weights, missing=missing, threads=threads)
        return self

    def copy(self) -> Self:
        """An independent copy, which costs nothing until either one changes."""
        return self._holding(self._snapshot())

    __copy__ = copy

    def __iadd__(self, other: "Stats") -> Self:
        if not isinstance(other, Stats):
            return NotImplemented
        added = other._snapshot()
        with self._lock:
            merge(self._totals, added)
        return self

    def __add__(self, other: "Stats") -> "Stats":
        """The statistics of both sets of rows."""
        return self.copy().__iadd__(other)

    def __radd__(self, zero: int) -> "Stats":
        """So that `sum` works."""
        return self.copy() if zero == 0 else NotImplemented

    def __sub__(self, other: "Stats") -> "Stats":
        """With the rows of `other` taken out. Accuracy falls as less remains."""
        if not isinstance(other, Stats):
            return NotImplemented
        return self._holding(difference(self._snapshot(), other._snapshot()))

    def decay(self, factor: float) -> "Stats":
        """New statistics in which the rows so far weigh less, so that later ones count for more.

        Args:
            factor: From 0 to 1, by which every row's weight is multiplied.
        """
        if not (isinstance(factor, Real) and 0 <= float(factor) <= 1):
            raise InputError(f"The decay factor must lie between 0 and 1, not {factor!r}.")
        with self._reading() as totals:
            return self._holding(totals.decayed(factor))

    def select(self, features: ColumnNames) -> "Stats":
        """New statistics of some features.

        Args:
            features: Their names, in the new order. A vector column's name stands for all of it.
        """
        with self._reading() as totals:
            return self._holding(totals.select(as_names(features)))

    # Files.

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a .gda file, whole or not at all.

        Args:
            path: A local path or a URI.
            overwrite: Replace a file that isn't a .gda file.
        """
        stored.write(path, self._snapshot(), overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a .gda file, of statistics or of a model.

        Args:
            path: A local path or a URI.
        """
        return object.__new__(cls)._own(stored.read(path).totals)


def stats_of(totals: Totals) -> Stats:
    """Statistics that own these totals from now on."""
    return object.__new__(Stats)._own(totals)


def totals_of(stats: Stats) -> Totals:
    """A copy of what some statistics hold now."""
    require_type("stats", stats, Stats)
    return stats._snapshot()
