"""Taking rows back out of moments, keeping account of what cancellation costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats, Indices
from streamgda.stats.moments import Moments

ACCURACY = 4e-14  # of a scatter's entries, relative to its diagonal


class Names(NamedTuple):
    """For messages."""

    classes: Sequence[str]  # by slot
    features: Sequence[str]


def not_contained(symptom: str) -> InputError:
    return InputError(
        f"Subtracting leaves {symptom}, so these rows were not all in the statistics, or not with "
        "these weights. Subtract only what was added."
    )


def remaining(before: Floats, taken: Floats) -> Floats:
    """A difference of counts, exactly 0 where it is only rounding."""
    left = before - taken
    return np.where(np.abs(left) <= 1e-13 * before, 0.0, left)


def check_variances(squares: Floats, noise: Floats, features: Sequence[str]) -> None:
    if (negative := np.flatnonzero(squares < -noise)).size:
        raise not_contained(f"a negative variance in {features[negative[0]]!r}")


def _check_eigenvalues(scatter: Floats, noise: Floats) -> None:
    varying = noise > 0
    if not varying.any():
        return
    scale = np.sqrt(noise[varying])  # In these units each entry is off by at most 1.
    eigenvalues = np.linalg.eigvalsh(scatter[np.ix_(varying, varying)] / np.outer(scale, scale))
    if eigenvalues[0] < -2 * len(scale):
        raise not_contained("a covariance with a negative eigenvalue")


def subtract(whole: Moments, part: Moments, slots: Indices, names: Names) -> None:
    """Take `part`, whose class c is class slots[c], from `whole`."""
    present = np.flatnonzero(part.weights(np.arange(len(slots))))
    if len(present) == len(slots):
        _subtract(whole, part, slots, names)
    elif len(present):
        _subtract(whole, part.take(present), slots[present], names)


def _subtract(whole: Moments, part: Moments, slots: Indices, names: Names) -> None:
    classes, features = names
    width = whole.width
    count = len(slots)
    _, counts, means, scatters = whole.state
    before = counts[slots, :2].sum(axis=1)
    taken = part.state.counts[:count, :2].sum(axis=1)
    left = remaining(before, taken)
    if (negative := np.flatnonzero(left < 0)).size:
        raise not_contained(f"a negative count for class {classes[slots[negative[0]]]!r}")

    gap = (means[slots] - part.state.means[:count]).sum(axis=1)[:, :width]
    leverage = np.divide(before, left, out=np.zeros(count), where=left > 0)
    corrections = gap * np.sqrt(taken * leverage)[:, None]  # rows whose squares leave too
    for source, group in enumerate(whole.groups(slots)):
        members = slice(None) if whole.is_pooled else slice(source, source + 1)
        rows = corrections[members]
        [squares] = whole.squares(np.array([group]))
        # An error in the gap is magnified as the rows that are left grow few.
        magnified = np.sqrt(leverage[members].max(initial=1.0))
        whole.noise[group] += part.noise[source] + ACCURACY * magnified * squares
        scatter = whole.unpack((scatters[group] - part.state.scatter[source]).sum(axis=0))
        if whole.is_diagonal:
            scatter -= (rows**2).sum(axis=0)
            check_variances(scatter, whole.noise[group], features)
        else:
            scatter -= rows.T @ rows
            check_variances(np.diag(scatter), whole.noise[group], features)
            _check_eigenvalues(scatter, whole.noise[group])
        scatters[group, 0] = whole.pack(scatter)
        scatters[group, 1] = 0.0

    step = gap * (taken / before * leverage)[:, None] + means[slots, 1, :width]
    start = means[slots, 0, :width]
    means[slots, 0, :width] = start + step
    means[slots, 1, :width] = step - ((start + step) - start)
    rows, squares = (counts[slots, 2:] - part.state.counts[:count, 2:]).T
    counts[slots] = np.column_stack([left, np.zeros(count), np.maximum(rows, 1), squares])
    whole.clear(slots[left == 0])
