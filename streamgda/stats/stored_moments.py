"""Moments as a file's arrays, and the checks on reading them."""

import numpy as np

from streamgda import limits
from streamgda.kernels.arrays import Array, Floats, Indices, Mask
from streamgda.kernels.tiles import LARGEST
from streamgda.stats.moments import Moments, Shape
from streamgda.storage.gda.container import Arrays, require

_MOST_ROWS = 2.0**63
HEAVIEST = _MOST_ROWS * limits.LARGEST_WEIGHT
LARGEST_SUM = float(np.finfo(np.float64).max) / 4


class Unread:
    """A file's arrays, each of which must be taken just once."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = dict(arrays)

    def take(self, name: str) -> Array:
        require(name in self._arrays, f"the array {name} is missing")
        return self._arrays.pop(name)

    def floats(
        self, name: str, shape: tuple[int, ...], *, most: float, least: float | None = None
    ) -> Floats:
        """By default the least value allowed is `-most`."""
        array = self.take(name)
        least = -most if least is None else least
        require(array.dtype == np.float64, f"{name} isn't of floats")
        require(array.shape == shape, f"{name} has the shape {array.shape}, not {shape}")
        is_in_range = not array.size or (least <= array.min() and array.max() <= most)
        require(is_in_range, f"{name} has a value out of range")
        return array

    def require_none_left(self) -> None:
        require(not self._arrays, "an array is unknown")


def _stored_entries(moments: Moments) -> Mask:
    """Which entries of an unpacked scatter a file keeps."""
    if moments.is_diagonal:
        return np.ones(moments.width, bool)
    return np.tri(moments.width, dtype=bool)


def to_arrays(moments: Moments, slots: Indices, prefix: str = "") -> Arrays:
    groups = moments.groups(slots)
    entries = _stored_entries(moments)
    sums = np.empty((len(groups), 2, np.count_nonzero(entries)))
    for stored, group in zip(sums, groups, strict=True):
        stored[:] = moments.unpack(moments.state.scatter[group])[:, entries]
    return {
        f"{prefix}counts": moments.state.counts[slots],
        f"{prefix}means": moments.state.means[slots, :, : moments.width],
        f"{prefix}scatter": sums,
        f"{prefix}noise": moments.noise[groups],
    }


def counts_in(arrays: Unread, name: str, classes: int) -> Floats:
    """A class may have no rows here, and then has only zeros."""
    counts = arrays.floats(name, (classes, 4), most=HEAVIEST * limits.LARGEST_WEIGHT)
    weights, weights_low, rows, _ = counts[counts.any(axis=1)].T
    require(bool((weights >= limits.SMALLEST_WEIGHT / 2**53).all()), "a class has no weight")
    require(bool((np.abs(weights_low) < 1e-9 * weights).all()), "a count's parts don't fit")
    are_whole = (rows >= 1) & (rows <= _MOST_ROWS) & (rows % 1 == 0)
    require(bool(are_whole.all()), "a class has no rows")
    return counts


def _check_variances(squares: Floats, noise: Floats) -> None:
    require(bool((squares >= -noise - 1e-300).all()), "a variance is negative")


def _check_matrix(scatter: Floats, noise: Floats) -> None:
    """As far as its diagonal tells, which takes no factorisation."""
    squares = np.diag(scatter)
    _check_variances(squares, noise)
    bounds = np.sqrt(np.abs(squares) + 4 * len(noise) * noise) * (1 + 1e-6) + 1e-150
    require(bool((np.abs(scatter) <= np.outer(bounds, bounds)).all()), "a correlation exceeds 1")


def from_arrays(arrays: Unread, shape: Shape, prefix: str = "") -> Moments:
    width = shape.width
    groups = 1 if shape.scatter == "pooled" else shape.classes
    size = width if shape.scatter == "diagonal" else width * (width + 1) // 2
    counts = counts_in(arrays, f"{prefix}counts", shape.classes)
    means = arrays.floats(f"{prefix}means", (shape.classes, 2, width), most=2 * LARGEST)
    sums = arrays.floats(f"{prefix}scatter", (groups, 2, size), most=LARGEST_SUM)
    loudest = LARGEST_SUM / (4 * width + 1)
    noise = arrays.floats(f"{prefix}noise", (groups, width), least=0, most=loudest)

    moments = Moments.zeros(shape)
    moments.state.counts[:] = counts
    moments.state.means[..., :width] = means
    moments.noise[:] = noise
    if not groups:  # Then nothing in the file bounds the width.
        return moments
    entries = _stored_entries(moments)
    check = _check_variances if moments.is_diagonal else _check_matrix
    high_and_low = np.zeros((2, *entries.shape))
    for group in range(groups):
        for half, part in enumerate(high_and_low):
            part[entries] = part.T[entries] = sums[group, half]
            moments.state.scatter[group, half] = moments.pack(part)
        check(high_and_low.sum(axis=0), noise[group])
    return moments
