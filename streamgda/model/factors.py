"""The linear algebra of factoring covariances whose rank is in doubt."""

from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Floats, Mask
from streamgda.model.family import diagonals

RANK_TOLERANCE = 1e-10  # relative to a correlation matrix's largest eigenvalue


class Spectrum(NamedTuple):
    """Of a correlation matrix. Vectors are rows, and columns without variance are in none."""

    values: Floats  # those that are more than rounding
    vectors: Floats
    null_vectors: Floats


def invert_lower(lower: Floats) -> Floats:
    """By halves, so that the work is matrix products."""
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    if lower.size <= 1 << 12:
        return np.tril(np.linalg.inv(lower.swapaxes(-1, -2)).swapaxes(-1, -2))
    half = size // 2
    inverse = np.zeros_like(lower)
    first = inverse[..., :half, :half] = invert_lower(lower[..., :half, :half])
    second = inverse[..., half:, half:] = invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -second @ (lower[..., half:, :half] @ first)
    return inverse


def factor_if_regular(covariances: Floats, noise: Floats) -> tuple[Floats, Mask]:
    """Triangular factors, and for which of them a cheap bound proves full rank."""
    variances = diagonals(covariances)
    scale = np.sqrt(np.where(variances > 0, variances, 1.0))
    correlations = covariances / scale[:, :, None] / scale[:, None, :]
    try:
        factors = invert_lower(np.asarray(np.linalg.cholesky(correlations), np.float64))
    except np.linalg.LinAlgError:
        if len(covariances) == 1:
            return np.zeros_like(covariances), np.zeros(1, bool)
        halves = map(factor_if_regular, np.array_split(covariances, 2), np.array_split(noise, 2))
        factors, regular = map(np.concatenate, zip(*halves, strict=True))
        return factors, regular
    smallest = 1 / np.einsum("kij,kij->k", factors, factors)
    largest = np.abs(correlations).sum(axis=1).max(axis=1)
    floor = np.maximum(RANK_TOLERANCE * largest, (noise / scale**2).sum(axis=1))
    factors /= scale[:, None, :]
    return factors, smallest > floor


def spectrum(covariance: Floats, noise: Floats) -> Spectrum:
    varying = np.diag(covariance) > 0
    scale = np.sqrt(np.diag(covariance)[varying])
    values, vectors = np.linalg.eigh(covariance[np.ix_(varying, varying)] / scale / scale[:, None])
    blur = (np.sqrt(noise[varying]) / scale @ np.abs(vectors)) ** 2
    real = values > np.maximum(RANK_TOLERANCE * values.max(initial=0), blur)
    rows = np.zeros((len(values), len(covariance)))
    rows[:, varying] = vectors.T
    return Spectrum(values[real], rows[real], rows[~real])
