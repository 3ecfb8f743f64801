"""Mergeable sufficient statistics."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import wraps
from numbers import Real
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda import limits
from streamgda.core import archive, subtraction
from streamgda.core.categories import Categories
from streamgda.core.ledger import BLANK, Ledger
from streamgda.core.moments import MODES, Moments, Slots, check_size
from streamgda.core.rows import SMALLEST_SPLIT_VALUES, Recipe, Rows, fitting_sizes, reading_sizes
from streamgda.data.batch import LABEL, WEIGHTS, Batch, as_batch, schema_of
from streamgda.data.labels import encode_label
from streamgda.data.metadata import index_columns
from streamgda.data.numbers import first_width
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing, require_choice
from streamgda.features.feature_map import Inputs, as_names, choose_inputs
from streamgda.kernels.moments import Floats
from streamgda.storage.paths import PathLike
from streamgda.threads import ordered_map, thread_count

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _locked(
    method: Callable[Concatenate["Stats", Arguments], Result],
) -> Callable[Concatenate["Stats", Arguments], Result]:
    """So that no thread sees, or makes, half of an update."""

    @wraps(method)
    def locked(self: "Stats", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with self._lock:
            return method(self, *args, **kwargs)

    return locked


class Stats:
    """Each class's count, mean and scatter: all that a Gaussian classifier needs of its rows.

    `scatter` is "class", which serves every model in O(K·d²) memory, "pooled" for LDA in
    O(d² + K·d), or "diagonal" for naive Bayes in O(K·d). `categorical` names columns whose values
    are counted instead. Results don't depend on how rows are chunked, ordered or merged. Several
    threads may update one `Stats`.
    """

    def __init__(self, scatter: str = "class", *, categorical: Sequence[str] | None = None) -> None:
        require_choice("scatter", scatter, MODES)
        self.scatter = scatter
        self.inputs = Inputs((), tuple(as_names(categorical)))
        self.vocabulary = Vocabulary()
        self.moments = Moments.zeros(MODES[scatter], 0, 0)
        self.categories: tuple[Categories, ...] = ()
        self.ledger: Ledger = BLANK
        self._shared = False  # whether a copy uses the same moments
        self._lock = threading.RLock()

    @classmethod
    def blank(cls, scatter: str, inputs: Inputs) -> "Stats":
        """No rows yet, of known columns."""
        stats = cls(scatter)
        width = len(inputs.features)
        check_size(MODES[scatter], width, 1)
        stats.inputs = inputs
        stats.moments = Moments.zeros(MODES[scatter], width, 0)
        stats.categories = tuple(map(Categories, inputs.categorical))
        return stats

    def copy(self) -> Self:
        """An independent copy, which costs nothing until either one changes."""
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    __copy__ = copy

    @_locked
    def __getstate__(self) -> dict[str, Any]:
        self._shared = True
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).setdefault("_lock", threading.RLock())

    # What they say.

    @property
    def order(self) -> Slots:
        """Where each sorted class lies in `moments`."""
        return self.vocabulary.sorted()[1]

    @property
    def classes(self) -> NDArray[Any]:
        """(K,) labels, sorted."""
        return self.vocabulary.sorted()[0].to_numpy()

    @property
    def features(self) -> NDArray[Any]:
        """(d,) names of the Gaussian features."""
        return np.array(self.inputs.features, object)

    @property
    @_locked
    def counts(self) -> Floats:
        """(K,) rows in each class, or their total weight."""
        return self.moments.counts[self.order, 0]

    @property
    @_locked
    def rows(self) -> int:
        """How many rows went in, whatever their weights."""
        return int(self.moments.counts[:, 2].sum())

    @property
    @_locked
    def means(self) -> Floats:
        """(K, d)."""
        return self.moments.means[self.order, 0, : self.moments.width]

    def require(self, what: str, *scatters: str) -> None:
        """Refuse to give `what` without rows, or from too little scatter."""
        if not self.vocabulary:
            raise InputError(f"There are no labelled rows to compute {what} from. Add some first.")
        if scatters and self.scatter not in scatters:
            raise InputError(
                f'Statistics with scatter="{self.scatter}" are too little for {what}. Gather them '
                f'with scatter="{scatters[0]}" (--scatter {scatters[0]}).'
            )

    @_locked
    def variances(self) -> Floats:
        """(d,) pooled within-class variances."""
        self.require("the variances")
        return self.moments.pooled_variances(self.order)

    @_locked
    def covariance(self) -> Floats:
        """(d, d) pooled within-class covariance, by maximum likelihood."""
        self.require("the pooled covariance", "pooled", "class")
        return self.moments.pooled_covariance(self.order)

    @_locked
    def class_covariances(self) -> Floats:
        """(K, d, d), by maximum likelihood."""
        self.require("each class's covariance", "class")
        matrices = self.moments.matrices(self.order)
        matrices /= self.counts[:, None, None]
        return matrices

    @_locked
    def class_variances(self) -> Floats:
        """(K, d), by maximum likelihood."""
        self.require("each class's variances", "diagonal", "class")
        return self.moments.squares(self.order) / self.counts[:, None]

    def __repr__(self) -> str:
        return (
            f"<Stats: {self.counts.sum():,.10g} rows, {len(self.inputs.names)} features, "
            f"{len(self.vocabulary)} classes, {self.scatter} scatter>"
        )

    # Adding rows.

    def update(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        missing: str = "error",
        threads: int | None = None,
    ) -> Self:
        """Add rows, all of them or none.

        `y` and `weights` are vectors, or name columns of a frame. Unlabelled rows are skipped and
        counted, and so are incomplete ones if `missing` is "drop".
        """
        require_choice("missing", missing, ("error", "drop"))
        batch = as_batch(X)
        label = batch.include(LABEL, y)
        weights = None if weights is None else batch.include(WEIGHTS, weights)
        if not batch.rows:
            return self
        with self._lock:
            target = self if self.inputs.names else self._first_of(X, batch, label, weights)
            recipe = Recipe(target.inputs.find_in(batch), label, weights, missing == "drop")
            if batch.rows * len(target.inputs.names) > SMALLEST_SPLIT_VALUES:
                target += target._gather(batch, recipe, thread_count(threads))
            else:
                rows = Rows(batch, recipe)
                if fault := rows.first_fault():
                    raise fault
                target.add(rows)
            if not target.ledger.has_unrecorded_rows:
                target.ledger += Ledger(has_unrecorded_rows=True)
            if target is not self:
                self.__setstate__(target.__getstate__() | {"_shared": False})
        return self

    def _first_of(self, X: Any, batch: Batch, label: str, weights: str | None) -> "Stats":
        inputs, left_out = choose_inputs(
            batch.types(),
            lambda name: first_width([batch], name),
            categorical=self.inputs.categorical,
            roles={label: "label", weights or WEIGHTS: "weights"},
            reserved=index_columns(batch.columns, schema_of(X)),
        )
        stats = Stats.blank(self.scatter, inputs)
        stats.ledger = Ledger(left_out=left_out) if left_out else BLANK
        return stats

    def _gather(self, batch: Batch, recipe: Recipe, threads: int) -> "Stats":
        """The statistics of a large batch alone."""
        mode = self.moments.mode
        width = self.moments.width
        seen = encode_label(batch.head(limits.SCREENED_ROWS), recipe.label).keys
        limits.check_distinct(seen, "The label")
        check_size(mode, width, len(seen))
        sizes = fitting_sizes(
            reading_sizes(width, len(recipe.columns), batch.rows), mode, width, len(seen)
        )
        splits = batch.cut(sizes.split)
        total = Stats.blank(self.scatter, self.inputs)
        helpers = max(threads // len(splits), 1)

        def summarise(split: Batch) -> Stats:
            return gather(self.scatter, recipe, split.cut(sizes.batch), helpers)

        for part in ordered_map(summarise, splits, threads):
            total += part
        return total

    def _join(
        self,
        keys: Sequence[Any],
        kind: pa.DataType,
        tables: Iterable[Categories],
        add_moments: Callable[[Moments, Slots], None],
    ) -> None:
        """Take in some classes, or raise and change nothing."""
        vocabulary, slots = self.vocabulary.extended(keys, kind, "The label")
        moments = self.moments
        categories = self.categories
        room = len(moments.counts)
        if len(vocabulary) > room:
            limits.check_distinct(vocabulary.slots, "The label")
            check_size(moments.mode, moments.width, len(vocabulary))
            room = max(len(vocabulary), room + room // 2)
        if self._shared or room > len(moments.counts):
            moments = moments.with_room(room, len(self.vocabulary))
        if categories:
            pairs = zip(categories, tables, strict=True)
            categories = tuple(mine.plus(new, slots, len(vocabulary)) for mine, new in pairs)
        rows_before = moments.counts[slots[0], 2]
        try:
            add_moments(moments, slots)
        finally:  # An interrupt may come while the kernel compiles, or just as it returns.
            if moments.counts[slots[0], 2] != rows_before:
                vars(self).update(
                    vocabulary=vocabulary, moments=moments, categories=categories, _shared=False
                )

    def add(self, rows: Rows, threads: int = 1) -> None:
        """Add prepared rows. An unsound value raises, and leaves the statistics spoilt."""
        labels = rows.labels

        def add_rows(moments: Moments, slots: Slots) -> None:
            if not moments.add_rows(rows.block, labels.codes, slots, rows.weights, threads):
                raise rows.first_fault() or InputError("The weights overflow. Rescale them.")

        if labels.keys:
            self._join(labels.keys, labels.type, rows.categories(), add_rows)
        if labels.unlabelled or rows.incomplete or rows.weightless:
            self.ledger += Ledger(
                unlabelled=labels.unlabelled, weightless=rows.weightless, incomplete=rows.incomplete
            )

    # Algebra.

    def _matching(self, other: "Stats") -> "Stats":
        """`other` with its columns in this order."""
        if other.scatter != self.scatter:
            raise InputError(
                f'Statistics with scatter="{self.scatter}" and scatter="{other.scatter}" can\'t be '
                "combined. Gather both the same way."
            )
        mine = self.inputs
        theirs = other.inputs
        if not (mine.names and theirs.names) or mine == theirs:
            return other
        odd = {*mine.features} ^ {*theirs.features} | {*mine.categorical} ^ {*theirs.categorical}
        if odd:
            raise InputError(
                f"The statistics differ in the features {listing(sorted(odd))}. Use select() to "
                "cut both to the same ones."
            )
        return other.select(mine.names)

    def __iadd__(self, other: "Stats") -> Self:
        if not isinstance(other, Stats):
            return NotImplemented
        added = other.copy()
        with self._lock:
            added = self._matching(added)
            ledger = self.ledger + added.ledger
            if not self.vocabulary and added.inputs.names:
                self.__setstate__(added.__getstate__())
            elif added.vocabulary:
                self._join(
                    list(added.vocabulary.slots),
                    added.vocabulary.type,
                    added.categories,
                    lambda moments, slots: moments.merge(added.moments, slots),
                )
            self.ledger = ledger
        return self

    def __add__(self, other: "Stats") -> "Stats":
        """The statistics of both sets of rows."""
        return self.copy().__iadd__(other)

    def __radd__(self, zero: int) -> "Stats":
        """So that `sum` works."""
        return self.copy() if zero == 0 else NotImplemented

    def _cut_to(self, slots: Slots) -> "Stats":
        """A copy of some classes."""
        cut = self.copy()
        keys = list(self.vocabulary.slots)
        cut.vocabulary = Vocabulary.of([keys[slot] for slot in slots], self.vocabulary.type)
        cut.moments = self.moments.take(slots)
        cut._shared = False
        cut.categories = tuple(table.take(slots) for table in self.categories)
        return cut

    def __sub__(self, other: "Stats") -> "Stats":
        """With the rows of `other` taken out. Accuracy falls as less remains."""
        if not isinstance(other, Stats):
            return NotImplemented
        whole = self.copy()
        other = whole._matching(other.copy())
        left = whole._cut_to(np.arange(len(whole.vocabulary)))
        left.ledger -= other.ledger
        if not other.vocabulary:
            return left
        keys = list(other.vocabulary.slots)
        slots = left.vocabulary.find(
            left.vocabulary.matched(keys, other.vocabulary.type, "The label")
        )
        if (slots < 0).any():
            stranger = other.vocabulary.to_text()[np.argmin(slots)]
            raise subtraction.not_contained(f"a negative count for class {stranger!r}")
        names = left.vocabulary.to_text()
        kept = subtraction.subtract(left.moments, other.moments, slots, names, self.inputs.features)
        pairs = zip(left.categories, other.categories, strict=True)
        left.categories = tuple(a.minus(b, slots, len(names)) for a, b in pairs)
        return left._cut_to(np.flatnonzero(kept))

    @_locked
    def decay(self, factor: float) -> "Stats":
        """With every row's weight times `factor`, so that later rows count for more."""
        if not (isinstance(factor, Real) and 0 <= float(factor) <= 1):
            raise InputError(f"The decay factor must lie between 0 and 1, not {factor!r}.")
        weights = self.moments.counts[: len(self.vocabulary), 0] * factor
        faded = self._cut_to(np.flatnonzero(weights > limits.SMALLEST_WEIGHT))
        for sums in (faded.moments.counts[:, :2], faded.moments.scatter, faded.moments.noise):
            sums *= factor
        faded.moments.counts[:, 3] *= factor**2
        faded.categories = tuple(replace(t, counts=t.counts * factor) for t in faded.categories)
        faded.ledger = faded.ledger.decayed(float(factor))
        return faded

    @_locked
    def select(self, features: Sequence[str]) -> "Stats":
        """Cut to some features, in the order given. A list column's name stands for all of it."""
        inputs = self.inputs.select(as_names(features))
        places = {name: j for j, name in enumerate(self.inputs.features)}
        cut = self.copy()
        tables = {table.name: table for table in self.categories}
        cut.inputs = inputs
        cut._shared = False
        cut.moments = self.moments.select(
            [places[n] for n in inputs.features], len(self.vocabulary)
        )
        cut.categories = tuple(tables[name] for name in inputs.categorical)
        chosen = set(inputs.names)
        if dropped := [name for name in self.inputs.names if name not in chosen]:
            cut.ledger += Ledger(left_out=dict.fromkeys(dropped, "not chosen"))
        return cut

    # Files.

    def contents(self, model: archive.Solution | None = None) -> archive.Contents:
        parts = self.inputs, self.vocabulary, self.moments, self.categories, self.ledger
        return archive.Contents(self.scatter, *parts, model)

    @classmethod
    def from_contents(cls, contents: archive.Contents) -> Self:
        stats = cls(contents.scatter)
        stats.inputs = contents.inputs
        stats.vocabulary = contents.vocabulary
        stats.moments = contents.moments
        stats.categories = contents.categories
        stats.ledger = contents.ledger
        return stats

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a .gda file, atomically. `overwrite` lets it replace a file of another kind."""
        archive.write(path, self.copy().contents(), overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a .gda file, of statistics or of a model."""
        return cls.from_contents(archive.read(path))


def gather(scatter: str, recipe: Recipe, batches: Iterable[Batch], threads: int = 1) -> Stats:
    """The statistics of some batches: the work on one split, wherever it runs."""
    stats = Stats.blank(scatter, recipe.reader.inputs)
    for batch in batches:
        stats.add(Rows(batch, recipe), threads)
    return stats
