"""Counts, means and scatter by class, held in the kernels' layout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamgda import limits
from streamgda.kernels import state as layout
from streamgda.kernels.accumulate import accumulate
from streamgda.kernels.arrays import Codes, Floats, Indices, Mask
from streamgda.kernels.block import Block
from streamgda.kernels.merge import merge
from streamgda.kernels.state import CLASS, DIAGONAL, POOLED, ROWS, WEIGHT, State

MODES = {"class": CLASS, "pooled": POOLED, "diagonal": DIAGONAL}

_CHUNK_VALUES = 1 << 17
_ONLY_GROUP = np.zeros(1, np.int64)
_SMALLER = {
    "class": 'Use LDA (scatter="pooled") or naive Bayes (scatter="diagonal"), or fewer features.',
    "pooled": 'Use naive Bayes (scatter="diagonal"), or fewer features.',
    "diagonal": "Use fewer features or classes.",
}


@dataclass(frozen=True)
class Shape:
    """What decides the size of some moments."""

    scatter: str
    width: int
    classes: int

    @property
    def bytes(self) -> int:
        return layout.state_bytes(MODES[self.scatter], self.width, self.classes)

    def check_fits_in_memory(self) -> None:
        what = f"The statistics of {self.width:,} features and {self.classes:,} classes"
        limits.check_memory(self.bytes, what, _SMALLER[self.scatter])


@dataclass(frozen=True, slots=True)
class Moments:
    """Each class has a *slot*, and there may be slots without rows.

    A *group* is the classes that share a scatter: all of them if it is pooled, and else each one.
    """

    scatter: str
    width: int
    state: State
    noise: Floats  # (groups, width): how far subtraction may have moved each sum of squares

    @classmethod
    def zeros(cls, shape: Shape) -> "Moments":
        state = layout.empty_state(MODES[shape.scatter], shape.width, shape.classes)
        return cls(shape.scatter, shape.width, state, np.zeros((len(state.scatter), shape.width)))

    @classmethod
    def of(
        cls, scatter: str, counts: Floats, origins: Floats, means: Floats, sums: Floats
    ) -> "Moments":
        """From (K, d) means that are measured from origins, and each group's unpacked scatter."""
        classes, width = means.shape
        moments = cls.zeros(Shape(scatter, width, classes))
        moments.state.counts[:] = counts
        high = origins + means
        moments.state.means[:, 0, :width] = high
        moments.state.means[:, 1, :width] = means - (high - origins)
        for packed, own in zip(moments.state.scatter, sums, strict=True):
            packed[0] = moments.pack(own)
        return moments

    @property
    def is_pooled(self) -> bool:
        return self.state.mode == POOLED

    @property
    def is_diagonal(self) -> bool:
        return self.state.mode == DIAGONAL

    @property
    def room(self) -> int:
        return len(self.state.counts)

    def groups(self, slots: Indices) -> Indices:
        """Where the scatter of some classes lies."""
        return _ONLY_GROUP if self.is_pooled else slots

    # Copies.

    def take(self, slots: Indices) -> "Moments":
        """Some classes."""
        if not len(slots):
            return Moments.zeros(Shape(self.scatter, self.width, 0))
        mode, counts, means, scatter = self.state
        groups = self.groups(slots)
        state = State(mode, counts[slots], means[slots], scatter[groups])
        return Moments(self.scatter, self.width, state, self.noise[groups])

    def with_room(self, room: int, *, in_use: int) -> "Moments":
        """With more slots. Pages that are never written cost no memory."""
        larger = Moments.zeros(Shape(self.scatter, self.width, room))
        self._copy_to(larger, in_use)
        return larger

    def _copy_to(self, other: "Moments", classes: int) -> None:
        groups = min(classes, 1) if self.is_pooled else classes
        other.state.counts[:classes] = self.state.counts[:classes]
        other.state.means[:classes] = self.state.means[:classes]
        other.state.scatter[:groups] = self.state.scatter[:groups]
        other.noise[:groups] = self.noise[:groups]

    @classmethod
    def stacked(
        cls, layers: Sequence["Moments | None"], shape: Shape
    ) -> tuple["Moments", list["Moments"]]:
        """Copies of some moments, or zeros for None, end to end; and a view of each."""
        mode, *arrays = layout.empty_state(MODES[shape.scatter], shape.width, shape.classes)
        stacks = [np.zeros((len(layers), *own.shape)) for own in arrays]
        noise = np.zeros((*stacks[-1].shape[:2], shape.width))
        views = [
            cls(shape.scatter, shape.width, State(mode, counts, means, scatter), own_noise)
            for counts, means, scatter, own_noise in zip(*stacks, noise, strict=True)
        ]
        for layer, view in zip(layers, views, strict=True):
            if layer:
                layer._copy_to(view, layer.room)
        whole = State(mode, *(own.reshape(-1, *own.shape[2:]) for own in stacks))
        return cls(shape.scatter, shape.width, whole, noise.reshape(-1, shape.width)), views

    def unstacked(self) -> "Moments":
        """In memory of their own."""
        is_a_view = self.state.scatter.base is not None
        return self.with_room(self.room, in_use=self.room) if is_a_view else self

    def select(self, features: Sequence[int], *, classes: int) -> "Moments":
        """Some features, in a new order. -1 stands for a feature that was 0 in every row."""
        chosen = Moments.zeros(Shape(self.scatter, len(features), classes))
        if not classes:
            return chosen
        new = np.flatnonzero(np.array(features) >= 0)
        old = np.array(features, int)[new]
        chosen.state.counts[:] = self.state.counts[:classes]
        chosen.state.means[..., new] = self.state.means[:classes, :, old]
        chosen.noise[:, new] = self.noise[: len(chosen.noise), old]
        sources, targets = (old, new) if self.is_diagonal else (np.ix_(old, old), np.ix_(new, new))
        entries = np.zeros((len(features),) * (1 if self.is_diagonal else 2))
        for part in np.ndindex(chosen.state.scatter.shape[:2]):
            entries[targets] = self.unpack(self.state.scatter[part])[sources]
            chosen.state.scatter[part] = chosen.pack(entries)
        return chosen

    def decayed(self, factor: float) -> "Moments":
        """With every row's weight multiplied, and without the classes that this fades out."""
        faded = self.with_room(self.room, in_use=self.room)
        _, counts, _, scatter = faded.state
        counts[:, : layout.WEIGHT_LOW + 1] *= factor
        counts[:, layout.SQUARED_WEIGHTS] *= factor**2
        scatter *= factor
        faded.noise[:] *= factor
        faded.clear(np.flatnonzero(counts[:, WEIGHT] <= limits.SMALLEST_WEIGHT))
        return faded

    # Changes in place.

    def add(
        self,
        block: Block,
        codes: Codes,
        slots: Indices,
        weights: Floats | None,
        threads: int = 1,
        *,
        zeroes_gaps: bool = False,
    ) -> Mask | None:
        """Add each finite row to the class slots[code]. See `accumulate`."""
        if block.width != self.width:  # The kernel checks no bounds.
            raise ValueError("The rows and the moments differ in width.")
        return accumulate(
            self.state,
            block,
            codes=codes,
            slots=slots,
            weights=weights,
            threads=threads,
            zeroes_gaps=zeroes_gaps,
        )

    def merge(self, other: "Moments", slots: Indices) -> None:
        """Add `other`, whose class c is class slots[c] here."""
        merge(self.state, other.state, slots)
        if other.noise.any():
            groups = self.groups(slots)
            self.noise[groups] += other.noise[: len(groups)]

    def clear(self, slots: Indices) -> None:
        """Leave some classes without any trace of their rows."""
        self.state.counts[slots] = self.state.means[slots] = 0
        if not (self.is_pooled and self.state.counts.any()):
            groups = self.groups(slots)
            self.state.scatter[groups] = self.noise[groups] = 0

    # What they say.

    def weights(self, slots: Indices) -> Floats:
        return self.state.counts[slots, WEIGHT]

    def rows(self, slots: Indices) -> Floats:
        return self.state.counts[slots, ROWS]

    def is_unweighted(self) -> bool:
        weights, _, rows, squares = self.state.counts.T
        return np.array_equal(weights, rows) and np.array_equal(squares, rows)

    def sample_sizes(self, slots: Indices) -> Floats:
        """What each class's rows are worth: their weight, or Kish's effective size if larger."""
        weights, _, rows, squares = self.state.counts[slots].T
        possible_squares = np.clip(squares, weights**2 / rows, weights**2)  # after any subtraction
        kish = weights**2 / possible_squares
        return np.maximum(weights, kish)

    def means(self, slots: Indices) -> Floats:
        return self.state.means[slots, 0, : self.width]

    def centred_means(self, slots: Indices) -> tuple[Floats, Floats]:
        """A centre, and the unrounded means measured from it. One far class doesn't move it."""
        high, low = self.state.means[slots, :, : self.width].swapaxes(0, 1)
        centre = np.sort(high, axis=0)[len(high) // 2]
        return centre, (high - centre) + low

    def unpack(self, packed: Floats) -> Floats:
        return layout.unpack(self.state.mode, self.width, packed)

    def pack(self, scatter: Floats) -> Floats:
        return layout.pack(self.state.mode, self.width, scatter)

    def squares(self, groups: Indices) -> Floats:
        """(groups, d) sums of squares. Those that are only noise are 0."""
        scatter = self.state.scatter
        if self.is_diagonal:  # A slice is several times quicker to take.
            squares = scatter[groups, 0, : self.width] + scatter[groups, 1, : self.width]
        else:
            places = np.ix_(groups, layout.diagonal_places(self.width))
            squares = scatter[:, 0][places] + scatter[:, 1][places]
        if self.noise.any():
            squares[squares <= self.noise[groups]] = 0.0
        return squares

    def matrices(self, groups: Indices) -> Floats:
        """(groups, d, d) scatter, likewise."""
        matrices = self.unpack(self.state.scatter[groups].sum(axis=1))
        if self.noise[groups].any():
            is_real = self.squares(groups) > 0
            matrices *= is_real[:, :, None] & is_real[:, None, :]
        return matrices

    def chunks(self, groups: Indices) -> list[Indices]:
        """`groups` in parts whose matrices fit in the cache."""
        step = _CHUNK_VALUES // max(self.width**2, 1) + 1
        return [groups[start : start + step] for start in range(0, len(groups), step)]

    def pooled_variances(self, slots: Indices) -> Floats:
        """(d,) within some classes, by maximum likelihood."""
        squares = self.squares(self.groups(slots))
        return np.ascontiguousarray(squares.T).sum(axis=1) / self.weights(slots).sum()

    def overall(self, slots: Indices) -> tuple[Floats, Floats]:
        """(d,) each: the mean and the variance of some classes' rows together."""
        shares = self.weights(slots) / self.weights(slots).sum()
        centre, offsets = self.centred_means(slots)
        middle = shares @ offsets
        return centre + middle, self.pooled_variances(slots) + shares @ np.square(offsets - middle)

    def pooled_covariance(self, slots: Indices) -> Floats:
        """(d, d), likewise."""
        return self._summed_scatter(self.groups(slots)) / self.weights(slots).sum()

    def _summed_scatter(self, groups: Indices) -> Floats:
        """Compensated, so that many classes cost no accuracy."""
        if self.noise.any():
            return np.asarray(sum(self.matrices(part).sum(axis=0) for part in self.chunks(groups)))
        total, error = np.zeros((2, self.state.scatter.shape[2]))
        for group in groups:
            high, low = self.state.scatter[group]
            before = total
            total = before + high
            error += (high - (total - before)) + low
        return self.unpack(total + error)
