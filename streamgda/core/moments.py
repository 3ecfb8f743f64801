"""The numeric state behind `Stats`: arrays in the kernels' layout, with classes in slots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda import limits
from streamgda.kernels import moments as kernels
from streamgda.kernels import tiles
from streamgda.kernels.block import Block
from streamgda.kernels.moments import (
    BLOCK,
    CACHED_VALUES,
    CLASS,
    DIAGONAL,
    POOLED,
    TILE_ROWS,
    Floats,
)
from streamgda.kernels.simd import LANES
from streamgda.threads import ordered_map

MODES = {"class": CLASS, "pooled": POOLED, "diagonal": DIAGONAL}
Slots = NDArray[np.int64]

_UNWEIGHTED = np.empty(0)
_LARGEST_WINDOW_VALUES = 1 << 23
_CHUNK_VALUES = 1 << 17
_PRODUCTS_PER_THREAD = 1 << 24  # about a millisecond


def _panel_starts(whole: int) -> list[int]:
    return [i * (i + 1) // 2 * BLOCK for i in range(whole // LANES + 1)]


def _group_size(mode: int, width: int) -> int:
    whole = tiles.padded(width)
    return whole if mode == DIAGONAL else whole * (whole + LANES) // 2


def state_bytes(mode: int, width: int, classes: int) -> int:
    groups = 1 if mode == POOLED else classes
    return 16 * (groups * _group_size(mode, width) + classes * tiles.padded(width))


def check_size(mode: int, width: int, classes: int) -> None:
    smaller = {
        CLASS: 'Use LDA (scatter="pooled") or naive Bayes (scatter="diagonal"), or fewer features.',
        POOLED: 'Use naive Bayes (scatter="diagonal"), or fewer features.',
        DIAGONAL: "Use fewer features or classes.",
    }
    what = f"The statistics of {width:,} features and {classes:,} classes"
    limits.check_memory(state_bytes(mode, width, classes), what, smaller[mode])


@dataclass(slots=True)
class Moments:
    """See `kernels.moments` for the arrays. They may have room for more classes than exist."""

    mode: int
    width: int
    counts: Floats
    means: Floats
    scatter: Floats
    noise: Floats  # (groups, width): how far subtraction may have moved each sum of squares

    @classmethod
    def zeros(cls, mode: int, width: int, classes: int) -> "Moments":
        groups = 1 if mode == POOLED else classes
        return cls(
            mode,
            width,
            np.zeros((classes, 4)),
            np.zeros((classes, 2, tiles.padded(width))),
            np.zeros((groups, 2, _group_size(mode, width))),
            np.zeros((groups, width)),
        )

    def groups(self, slots: Any) -> Any:
        """Where the scatter of some classes lies."""
        return [0] if self.mode == POOLED else slots

    def take(self, slots: Slots) -> "Moments":
        """A copy of some classes."""
        if not len(slots):
            return Moments.zeros(self.mode, self.width, 0)
        groups = self.groups(slots)
        arrays = self.counts[slots], self.means[slots], self.scatter[groups], self.noise[groups]
        return Moments(self.mode, self.width, *arrays)

    def with_room(self, classes: int, in_use: int) -> "Moments":
        """A copy that can hold `classes`. Pages that are never written cost no memory."""
        larger = Moments.zeros(self.mode, self.width, classes)
        groups = 1 if self.mode == POOLED else in_use
        larger.counts[:in_use] = self.counts[:in_use]
        larger.means[:in_use] = self.means[:in_use]
        if in_use:
            larger.scatter[:groups] = self.scatter[:groups]
            larger.noise[:groups] = self.noise[:groups]
        return larger

    def add_rows(
        self,
        block: Block,
        codes: NDArray[np.int32],
        slots: Slots,
        weights: Floats | None,
        threads: int = 1,
    ) -> bool:
        """Returns False, with the state spoilt, if a value is missing or out of range."""
        width = max(self.width, 1)
        classes = len(slots)
        window = max(CACHED_VALUES // width, 32 * classes)
        tile_rows = max(32, 1024 // width)
        if self.mode == CLASS or window * width > 2 * CACHED_VALUES:
            window = max(window, 128 * classes)
            tile_rows = 64  # for long runs of each class
        window = min(window, _LARGEST_WINDOW_VALUES // width + 1, block.rows)
        tile_rows = tile_rows if self.mode == DIAGONAL else TILE_ROWS
        tile_rows = min(tile_rows, TILE_ROWS, block.rows + classes + 1)

        def add(work: tuple[Slots, Floats, Floats, tuple[int, int]]) -> bool:
            slots, counts, means, share = work
            return kernels.accumulate(
                block.layout, self.width, codes, slots, _UNWEIGHTED if weights is None else weights,
                self.mode, counts, means, self.scatter, window, tile_rows,
                kernels.accumulate_scratch(self.width, tile_rows, window),
                np.empty(window + classes + 2, np.int32), share,
            )  # fmt: skip

        # Threads that write to different parts of the scatter change no bits.
        threads = min(threads, block.rows * self.scatter.shape[2] // _PRODUCTS_PER_THREAD)
        if self.mode == CLASS and threads > 1:
            owners = np.arange(classes) % threads
            shares = [np.where(owners == i, slots, -1) for i in range(min(threads, classes))]
            work = [(own, self.counts, self.means, (0, 1)) for own in shares]
        elif self.mode == POOLED and (threads := min(threads, width // 64)) > 1:
            copies = [(self.counts.copy(), self.means.copy()) for _ in range(threads - 1)]
            states = enumerate([(self.counts, self.means), *copies])
            work = [(slots, *state, (i, threads)) for i, state in states]
        else:
            return add((slots, self.counts, self.means, (0, 1)))
        return all(list(ordered_map(add, work, threads)))

    def merge(self, other: "Moments", slots: Slots) -> None:
        """Add `other`, whose class c is class slots[c] here."""
        if not len(slots):
            return
        kernels.merge(
            self.mode, self.counts, self.means, self.scatter, slots, other.counts, other.means,
            other.scatter, kernels.accumulate_scratch(self.width, TILE_ROWS, 0),
        )  # fmt: skip
        if other.noise.any():
            self.noise[self.groups(slots)] += other.noise[: len(self.groups(slots))]

    def sample_sizes(self, slots: Slots) -> Floats:
        """What each class's rows are worth: their weight, or Kish's effective size if larger."""
        weights, _, rows, squares = self.counts[slots].T
        return np.maximum(weights, weights**2 / np.clip(squares, weights**2 / rows, weights**2))

    def centred_means(self, slots: Slots) -> tuple[Floats, Floats]:
        """A centre, and the unrounded means measured from it. One far class doesn't move it."""
        high, low = self.means[slots, :, : self.width].swapaxes(0, 1)
        centre = np.sort(high, axis=0)[len(high) // 2]
        return centre, (high - centre) + low

    def unpack(self, packed: Floats) -> Floats:
        """Scatter from the kernels' layout: (..., d) if diagonal, else (..., d, d)."""
        if self.mode == DIAGONAL:
            return packed[..., : self.width].copy()
        whole = tiles.padded(self.width)
        lead = packed.shape[:-1]
        square = np.empty((*lead, whole, whole))
        for i, (start, stop) in enumerate(pairwise(_panel_starts(whole))):
            blocks = packed[..., start:stop].reshape(*lead, i + 1, LANES, LANES)
            band = blocks.swapaxes(-3, -2).reshape(*lead, LANES, (i + 1) * LANES)
            rows = slice(i * LANES, (i + 1) * LANES)
            square[..., rows, : rows.stop] = band
            square[..., : rows.stop, rows] = band.swapaxes(-1, -2)
        return square[..., : self.width, : self.width]

    def pack(self, scatter: Floats) -> Floats:
        """One scatter in the kernels' layout."""
        whole = np.pad(scatter, (0, tiles.padded(self.width) - self.width))
        if self.mode == DIAGONAL:
            return whole
        panels = len(whole) // LANES
        rows, columns = np.tril_indices(panels)
        return whole.reshape(panels, LANES, panels, LANES)[rows, :, columns].reshape(-1)

    def squares(self, groups: Any) -> Floats:
        """(groups, d) sums of squares. Those that are only noise are 0."""
        places: tuple[Any, ...] = groups, slice(self.width)
        if self.mode != DIAGONAL:
            panel, lane = np.divmod(np.arange(self.width), LANES)
            places = np.ix_(groups, panel * (panel + 3) // 2 * BLOCK + lane * (LANES + 1))
        squares = self.scatter[:, 0][places] + self.scatter[:, 1][places]
        if self.noise.any():
            squares[squares <= self.noise[groups]] = 0.0
        return squares

    def matrices(self, groups: Any) -> Floats:
        """(groups, d, d) scatter, likewise."""
        matrices = self.unpack(self.scatter[groups].sum(axis=1))
        if self.noise[groups].any():
            real = self.squares(groups) > 0
            matrices *= real[:, :, None] & real[:, None, :]
        return matrices

    def total(self, groups: Any) -> Floats:
        """The summed (d, d) scatter, compensated so that many classes cost no accuracy."""
        if self.noise.any():
            return np.asarray(sum(self.matrices(g).sum(axis=0) for g in self.chunks(groups)))
        total, error = np.zeros((2, self.scatter.shape[2]))
        for high, low in map(self.scatter.__getitem__, groups):
            before = total
            total = total + high
            error += (high - (total - before)) + low
        return self.unpack(total + error)

    def pooled_variances(self, slots: Slots) -> Floats:
        """(d,) within some classes, by maximum likelihood."""
        squares = self.squares(self.groups(slots))
        return np.ascontiguousarray(squares.T).sum(axis=1) / self.counts[slots, 0].sum()

    def pooled_covariance(self, slots: Slots) -> Floats:
        """(d, d), likewise."""
        return self.total(self.groups(slots)) / self.counts[slots, 0].sum()

    def chunks(self, groups: Slots) -> list[Slots]:
        """`groups` in parts whose matrices fit in the cache."""
        step = _CHUNK_VALUES // max(self.width**2, 1) + 1
        return [groups[i : i + step] for i in range(0, len(groups), step)]

    def select(self, features: Sequence[int], classes: int) -> "Moments":
        """A copy with some features, in a new order."""
        chosen = Moments.zeros(self.mode, len(features), classes)
        chosen.counts[:] = self.counts[:classes]
        chosen.means[..., : len(features)] = self.means[:classes, :, features]
        chosen.noise[:] = self.noise[: len(chosen.noise), features]
        cut = features if self.mode == DIAGONAL else np.ix_(features, features)
        for part in np.ndindex(chosen.scatter.shape[:2]):
            chosen.scatter[part] = chosen.pack(self.unpack(self.scatter[part])[cut])
        return chosen
