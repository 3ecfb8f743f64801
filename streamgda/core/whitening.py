"""Factors F with FᵀF = Σ⁻¹, and the rules that make them exist when Σ is singular.

Each direction is of one of three sorts, judged on the pooled covariance:
    regular     rows vary along it within their classes
    separating  they don't, but the class means differ: it gets a tiny variance
    redundant   nothing varies: posteriors ignore it, and distances charge for leaving it
A class that doesn't vary along a regular direction takes the pooled variance there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.core.family import Family, diagonals
from streamgda.errors import InputError, listing
from streamgda.kernels.moments import Floats

RANK_TOLERANCE = 1e-10  # relative to a correlation matrix's largest eigenvalue
# Variances, in units of the columns' own. The second is larger so that integrating out a missing
# feature, which cancels it, keeps eight digits.
_SEPARATING_VARIANCE = 1e-10
_REDUNDANT_VARIANCE = 1e-8
_SMALLEST = 1e-140

Mask = NDArray[np.bool_]


@dataclass
class Whitening:
    """The factors of G groups, and what the rules did."""

    factors: Floats  # (G, d) for diagonal covariances, else (G, d, d)
    log_determinants: Floats  # (G,) of Σ
    kept: Mask  # (d,) the rows of a factor that aren't redundant
    means: Floats  # (K, d) centred, and equal along the redundant directions
    scale: Floats  # (d,) each column's unit
    constant: Mask  # (d,) columns
    separating: Mask  # (d,) columns that take part in a separating direction
    collinear: Mask  # (d,) columns that take part in a redundant direction, and aren't constant
    filled: NDArray[np.int64] = field(init=False)  # (G,) directions that took the pooled variance

    def __post_init__(self) -> None:
        self.filled = np.zeros(len(self.factors), np.int64)


class _Columns(NamedTuple):
    scale: Floats
    constant: Mask
    separating: Mask


def _judge_columns(
    variances: Floats, noise: Floats, centre: Floats, means: Floats, names: Sequence[str]
) -> _Columns:
    flat = variances == 0
    gaps = np.ptp(means, axis=0)
    blur = np.sqrt(noise)
    scale = np.where(flat, means.std(axis=0), np.sqrt(variances))
    constant = flat & (gaps <= 1e-6 * blur)
    size = np.abs(means + centre).max(axis=0)
    for fault, problem in (
        (~np.isfinite(scale), "are so large that their squares overflow. Rescale them"),
        (
            (scale < _SMALLEST)
            & np.where(constant, (size > 0) & (size < _SMALLEST), True)
            & (blur == 0),
            "are so small that their squares underflow. Rescale them",
        ),
        (
            flat & ~constant & (gaps < 100 * blur),
            "lost their variance to rounding in a subtraction. Scan the remaining rows afresh",
        ),
    ):
        if fault.any():
            columns = listing(compress(names, fault))
            raise InputError(f"The values of {columns} {problem}.")
    scale[constant] = np.where(size > 1e-6 * blur, size, 1.0)[constant]
    return _Columns(scale, constant, flat & ~constant)


def _invert_lower(lower: NDArray[Any]) -> Floats:
    """By halves, so that the work is matrix products."""
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    if lower.size <= 1 << 12:
        return np.tril(np.linalg.inv(lower.swapaxes(-1, -2)).swapaxes(-1, -2))
    half = size // 2
    inverse = np.zeros_like(lower)
    first = inverse[..., :half, :half] = _invert_lower(lower[..., :half, :half])
    second = inverse[..., half:, half:] = _invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -second @ (lower[..., half:, :half] @ first)
    return inverse


def _factor_if_regular(covariances: Floats, noise: Floats) -> tuple[Floats, Mask]:
    """Triangular factors, and for which of them a cheap bound proves full rank."""
    variances = diagonals(covariances)
    scale = np.sqrt(np.where(variances > 0, variances, 1.0))
    correlations = covariances / scale[:, :, None] / scale[:, None, :]
    try:
        factors = _invert_lower(np.linalg.cholesky(correlations))
    except np.linalg.LinAlgError:
        if len(covariances) == 1:
            return np.zeros_like(covariances), np.zeros(1, bool)
        halves = map(_factor_if_regular, np.array_split(covariances, 2), np.array_split(noise, 2))
        factors, regular = map(np.concatenate, zip(*halves, strict=True))
        return factors, regular
    smallest = 1 / np.einsum("kij,kij->k", factors, factors)
    largest = np.abs(correlations).sum(axis=1).max(axis=1)
    floor = np.maximum(RANK_TOLERANCE * largest, (noise / scale**2).sum(axis=1))
    factors /= scale[:, None, :]
    return factors, smallest > floor


def _spectrum(covariance: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The correlation matrix's real eigenvalues, their vectors, and its null vectors, as rows.

    Columns without variance are in none of them.
    """
    varying = np.diag(covariance) > 0
    scale = np.sqrt(np.diag(covariance)[varying])
    values, vectors = np.linalg.eigh(covariance[np.ix_(varying, varying)] / scale / scale[:, None])
    blur = (np.sqrt(noise[varying]) / scale @ np.abs(vectors)) ** 2
    real = values > np.maximum(RANK_TOLERANCE * values.max(initial=0), blur)
    rows = np.zeros((len(values), len(covariance)))
    rows[:, varying] = vectors.T
    return values[real], rows[real], rows[~real]


def _units(columns: Mask) -> Floats:
    return (np.flatnonzero(columns)[:, None] == np.arange(len(columns))).astype(np.float64)


def _involved(directions: Floats) -> Mask:
    return np.asarray(np.square(directions).sum(axis=0) > 1e-6)


def _whiten_pooled(
    covariance: Floats, noise: Floats, means: Floats, columns: _Columns
) -> tuple[Whitening, int]:
    """One factor, with rows regular, then separating, then redundant; and the regular count."""
    scale, constant, flat = columns
    width = len(scale)
    none = np.zeros(len(scale), bool)
    factor, regular = _factor_if_regular(covariance[None], noise[None])
    if regular[0]:
        log_determinant = -2 * np.log(diagonals(factor)).sum(axis=1)
        return Whitening(factor, log_determinant, ~none, means, scale, none, none, none), width

    values, vectors, null = _spectrum(covariance, noise)
    null = np.vstack([null, _units(flat)])
    middle = means.mean(axis=0)
    offsets = (means - middle) / scale / np.sqrt(len(means))
    _, spreads, rotation = np.linalg.svd(offsets @ null.T, len(null) > len(means))
    # A null direction may hold this much spread, and its vector is only known so well.
    hidden = RANK_TOLERANCE * values.max(initial=1) + (noise / scale**2)[~flat & ~constant].sum()
    apart = np.count_nonzero(spreads > np.sqrt(min(hidden, 0.01)) + 1e-10 * np.linalg.norm(offsets))
    separating, collinear = np.split(rotation @ null, [apart])
    redundant = np.vstack([collinear, _units(constant)])

    tiny = [_SEPARATING_VARIANCE] * len(separating) + [_REDUNDANT_VARIANCE] * len(redundant)
    variances = np.concatenate([values, tiny])
    factor = np.vstack([vectors, separating, redundant]) / np.sqrt(variances)[:, None] / scale
    whitening = Whitening(
        factor[None],
        np.array([np.log(variances).sum() + 2 * np.log(scale).sum()]),
        np.arange(width) < width - len(redundant),
        means - (means - middle) / scale @ redundant.T @ redundant * scale,
        scale,
        constant,
        _involved(separating),
        _involved(collinear),
    )
    return whitening, len(values)


def _whiten_class(
    covariance: Floats, noise: Floats, regular: Floats
) -> tuple[Floats, Floats, Mask]:
    """A class's axes within the pooled-whitened space, its variances there, and which were 0."""
    values, vectors, _ = _spectrum(covariance, noise)
    root = vectors.T * np.sqrt(values) * np.sqrt(np.diag(covariance))[:, None]
    axes, deviations, _ = np.linalg.svd(regular @ root)
    variances = np.pad(deviations**2, (0, len(regular) - len(deviations)))
    tolerance = RANK_TOLERANCE if len(values) < len(regular) else RANK_TOLERANCE**2.5
    empty = variances <= tolerance * variances.max(initial=0)
    return axes.T, np.where(empty, 1.0, variances), empty


def _whiten_classes(family: Family, pooled: Whitening, rank: int) -> Whitening:
    [shared] = pooled.factors
    [shared_log_determinant] = pooled.log_determinants
    classes = len(family.shares)
    width = len(shared)
    whitening = Whitening(
        np.empty((classes, width, width)), np.empty(classes), pooled.kept, pooled.means,
        pooled.scale, pooled.constant, pooled.separating, pooled.collinear,
    )  # fmt: skip
    noise = family.noise
    for chunk in family.chunks():
        covariances = family.covariances(chunk)
        regular = np.zeros(len(chunk), bool)
        if rank == width:
            factors, regular = _factor_if_regular(covariances, noise[chunk])
            whitening.factors[chunk] = factors
            logs = np.log(diagonals(factors)[regular])
            whitening.log_determinants[chunk[regular]] = -2 * logs.sum(axis=1)
        for k, covariance in zip(chunk[~regular], covariances[~regular], strict=True):
            axes, variances, empty = _whiten_class(covariance, noise[k], shared[:rank])
            own = axes @ shared[:rank] / np.sqrt(variances)[:, None]
            whitening.factors[k] = np.vstack([own, shared[rank:]])
            whitening.log_determinants[k] = shared_log_determinant + np.log(variances).sum()
            whitening.filled[k] = np.count_nonzero(empty)
    return whitening


def _whiten_diagonal(family: Family, pooled: Floats, means: Floats, columns: _Columns) -> Whitening:
    scale, constant, separating = columns
    own = family.covariances(np.arange(len(family.shares)))
    spare = np.select([constant, separating], [_REDUNDANT_VARIANCE, _SEPARATING_VARIANCE], 1.0)
    deviations = np.where(own > 0, np.sqrt(own), np.sqrt(spare) * scale)
    whitening = Whitening(
        1 / deviations, 2 * np.log(deviations).sum(axis=1), ~constant,
        np.where(constant, 0.0, means), scale, constant, separating, np.zeros_like(constant),
    )  # fmt: skip
    whitening.filled = np.count_nonzero((own == 0) & (pooled > 0), axis=1)
    return whitening


def whiten(family: Family, centre: Floats, means: Floats, names: Sequence[str]) -> Whitening:
    """Factor a family's covariances. `means` are measured from `centre`."""
    pooled = family.average()
    noise = family.shares @ family.noise
    variances = pooled if family.is_diagonal else np.diag(pooled)
    columns = _judge_columns(variances, noise, centre, means, names)
    if family.is_diagonal:
        return _whiten_diagonal(family, pooled, means, columns)
    whitening, rank = _whiten_pooled(pooled, noise, means, columns)
    return whitening if family.is_shared else _whiten_classes(family, whitening, rank)


def apply(factor: Floats, kept: Mask, rows: Floats) -> Floats:
    """Whiten rows by one factor, leaving out the redundant directions."""
    return (rows * factor)[:, kept] if factor.ndim == 1 else rows @ factor[: kept.sum()].T


def apply_transposed(factor: Floats, kept: Mask, whitened: Floats) -> Floats:
    """Linear functions of whitened rows, as functions of the features."""
    if factor.ndim == 2:
        return whitened @ factor[: kept.sum()]
    slopes = np.zeros((len(whitened), len(factor)))
    slopes[:, kept] = whitened * factor[kept]
    return slopes


def root(factor: Floats, kept: Mask, scale: Floats) -> Floats:
    """(d, kept) R with R·Rᵀ = Σ, without the redundant directions."""
    if factor.ndim == 1:
        return np.diag(1 / factor)[:, kept]
    return np.linalg.inv(factor * scale)[:, kept] * scale[:, None]
