"""Taking rows back out of moments, keeping account of what cancellation costs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamgda.core.moments import Moments, Slots
from streamgda.errors import InputError
from streamgda.kernels.moments import DIAGONAL, POOLED, Floats

_ACCURACY = 4e-14  # of a scatter's entries, relative to its diagonal


def not_contained(symptom: str) -> InputError:
    return InputError(
        f"Subtracting leaves {symptom}, so these rows were not all in the statistics, or not with "
        "these weights. Subtract only what was added."
    )


def remaining(before: Floats, taken: Floats) -> Floats:
    """A difference of counts, exactly 0 where it is only rounding."""
    left = before - taken
    return np.where(np.abs(left) <= 1e-13 * before, 0.0, left)


def _check_definite(scatter: Floats, noise: Floats, features: Sequence[str]) -> None:
    squares = scatter if scatter.ndim == 1 else np.diag(scatter)
    if (negative := np.flatnonzero(squares < -noise)).size:
        raise not_contained(f"a negative variance in {features[negative[0]]!r}")
    if scatter.ndim == 2 and (varying := noise > 0).any():
        scale = np.sqrt(noise[varying])  # In these units each entry is off by at most 1.
        eigenvalues = np.linalg.eigvalsh(scatter[np.ix_(varying, varying)] / np.outer(scale, scale))
        if eigenvalues[0] < -2 * len(scale):
            raise not_contained("a covariance with a negative eigenvalue")


def subtract(
    whole: Moments, part: Moments, slots: Slots, classes: Sequence[str], features: Sequence[str]
) -> NDArray[np.bool_]:
    """Take `part`, whose class c is class slots[c], from `whole`. Returns which classes remain."""
    d = whole.width
    count = len(slots)
    before = whole.counts[slots, :2].sum(axis=1)
    taken = part.counts[:count, :2].sum(axis=1)
    left = remaining(before, taken)
    if (negative := np.flatnonzero(left < 0)).size:
        raise not_contained(f"a negative count for class {classes[slots[negative[0]]]!r}")

    gap = (whole.means[slots] - part.means[:count]).sum(axis=1)[:, :d]
    leverage = np.divide(before, left, out=np.zeros(count), where=left > 0)
    joints = gap * np.sqrt(taken * leverage)[:, None]
    for source, group in enumerate(whole.groups(slots)):
        members = slice(None) if whole.mode == POOLED else slice(source, source + 1)
        rows = joints[members]
        squares = whole.squares([group])[0]
        # An error in the gap is magnified as the rows that are left grow few.
        magnified = np.sqrt(leverage[members].max(initial=1.0))
        whole.noise[group] += part.noise[source] + _ACCURACY * magnified * squares
        between = (rows**2).sum(axis=0) if whole.mode == DIAGONAL else rows.T @ rows
        scatter = whole.unpack((whole.scatter[group] - part.scatter[source]).sum(axis=0)) - between
        _check_definite(scatter, whole.noise[group], features)
        whole.scatter[group, 0] = whole.pack(scatter)
        whole.scatter[group, 1] = 0.0

    step = gap * (taken / before * leverage)[:, None] + whole.means[slots, 1, :d]
    start = whole.means[slots, 0, :d]
    whole.means[slots, 0, :d] = start + step
    whole.means[slots, 1, :d] = step - ((start + step) - start)
    rows, squares = (whole.counts[slots, 2:] - part.counts[:count, 2:]).T
    whole.counts[slots] = np.column_stack([left, np.zeros(count), np.maximum(rows, 1), squares])
    return whole.counts[: len(classes), 0] > 0
