"""The rules that give every covariance an inverse, whatever the columns' units.

Each direction is of one of three sorts, judged on the pooled covariance:
    regular     rows vary along it within their classes
    separating  they don't, but the class means differ: it gets a tiny variance
    redundant   nothing varies: posteriors ignore it, and distances charge for leaving it
A class that doesn't vary along a regular direction takes the pooled variance there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamgda.errors import InputError, listing
from streamgda.kernels.arrays import Floats, Indices, Mask
from streamgda.model.covariance import Covariance, DenseCovariance, DiagonalCovariance
from streamgda.model.factors import RANK_TOLERANCE, factor_if_regular, spectrum
from streamgda.model.family import DenseFamily, DiagonalFamily, Family, diagonals

# In the columns' own units. The second is larger so that integrating out a missing feature, which
# cancels it, keeps eight digits.
_SEPARATING_VARIANCE = 1e-10
_REDUNDANT_VARIANCE = 1e-8
_SMALLEST = 1e-140


@dataclass(frozen=True, eq=False)
class Singularities:
    """What the rules found."""

    constant: Mask  # (d,) columns
    separating: Mask  # (d,) columns that take part in a separating direction
    collinear: Mask  # (d,) columns that take part in a redundant direction, and aren't constant
    redundant: int  # directions among the collinear columns
    filled: Indices  # (G,) directions in which a group took the pooled variance


class Factored(NamedTuple):
    covariance: Covariance
    offsets: Floats  # (K, d) the centred means, made equal along the redundant directions
    singularities: Singularities


class _Columns(NamedTuple):
    scale: Floats
    constant: Mask
    separating: Mask


def _judge_columns(
    family: Family, variances: Floats, centre: Floats, offsets: Floats, names: Sequence[str]
) -> _Columns:
    def refuse(columns: Mask, problem: str) -> None:
        if columns.any():
            raise InputError(f"The values of {listing(compress(names, columns))} {problem}.")

    is_flat = variances == 0
    gaps = np.ptp(offsets, axis=0)
    blur = np.sqrt(family.shares @ family.noise)
    size = np.maximum(np.abs(offsets + centre).max(axis=0), family.estimates.least_units)
    scale = np.where(is_flat, offsets.std(axis=0), np.sqrt(variances))
    constant = is_flat & (gaps <= 1e-6 * blur)
    separating = is_flat & ~constant
    is_tiny = (scale < _SMALLEST) & (~constant | ((size > 0) & (size < _SMALLEST)))
    refuse(~np.isfinite(scale), "are so large that their squares overflow. Rescale them")
    refuse(is_tiny & (blur == 0), "are so small that their squares underflow. Rescale them")
    refuse(
        separating & (gaps < 100 * blur),
        "lost their variance to rounding in a subtraction. Scan the remaining rows afresh",
    )
    scale[constant] = np.where(size > 1e-6 * blur, size, 1.0)[constant]
    return _Columns(scale, constant, separating)


def _unit_vectors(columns: Mask) -> Floats:
    return (np.flatnonzero(columns)[:, None] == np.arange(len(columns))).astype(np.float64)


def _involved(directions: Floats) -> Mask:
    return np.asarray(np.square(directions).sum(axis=0) > 1e-6)


def _factor_pooled(
    pooled: Floats, noise: Floats, offsets: Floats, columns: _Columns
) -> tuple[Factored, int]:
    """One factor, with rows regular, then separating, then redundant; and the regular count."""
    scale, constant, flat = columns
    width = len(scale)
    unfilled = np.zeros(1, np.int64)
    factors, [is_regular] = factor_if_regular(pooled[None], noise[None])
    if is_regular:
        none = np.zeros(width, bool)
        covariance = DenseCovariance(factors, _log_determinants(factors), kept=~none, scale=scale)
        return Factored(covariance, offsets, Singularities(none, none, none, 0, unfilled)), width

    values, vectors, null = spectrum(pooled, noise)
    null = np.vstack([null, _unit_vectors(flat)])
    middle = offsets.mean(axis=0)
    between = (offsets - middle) / scale / np.sqrt(len(offsets))
    _, spreads, rotation = np.linalg.svd(between @ null.T, len(null) > len(offsets))
    # A null direction may hold this much spread, and its vector is only known so well.
    hidden = RANK_TOLERANCE * values.max(initial=1) + (noise / scale**2)[~flat & ~constant].sum()
    apart = np.count_nonzero(spreads > np.sqrt(min(hidden, 0.01)) + 1e-10 * np.linalg.norm(between))
    separating, collinear = np.split(rotation @ null, [apart])
    redundant = np.vstack([collinear, _unit_vectors(constant)])

    tiny = np.repeat([_SEPARATING_VARIANCE, _REDUNDANT_VARIANCE], [len(separating), len(redundant)])
    variances = np.concatenate([values, tiny])
    factor = np.vstack([vectors, separating, redundant]) / np.sqrt(variances)[:, None] / scale
    covariance = DenseCovariance(
        factors=factor[None],
        log_determinants=np.array([np.log(variances).sum() + 2 * np.log(scale).sum()]),
        kept=np.arange(width) < width - len(redundant),
        scale=scale,
    )
    agreeing = offsets - (offsets - middle) / scale @ redundant.T @ redundant * scale
    found = Singularities(
        constant=constant,
        separating=_involved(separating),
        collinear=_involved(collinear),
        redundant=len(collinear),
        filled=unfilled,
    )
    return Factored(covariance, agreeing, found), len(values)


def _log_determinants(triangular_factors: Floats) -> Floats:
    return -2 * np.log(diagonals(triangular_factors)).sum(axis=1)


def _within_pooled(own: Floats, noise: Floats, regular: Floats) -> tuple[Floats, Floats, Mask]:
    """A class's axes within the pooled-whitened space, its variances there, and which were 0."""
    values, vectors, _ = spectrum(own, noise)
    root = vectors.T * np.sqrt(values) * np.sqrt(np.diag(own))[:, None]
    axes, deviations, _ = np.linalg.svd(regular @ root)
    variances = np.pad(deviations**2, (0, len(regular) - len(deviations)))
    tolerance = RANK_TOLERANCE if len(values) < len(regular) else RANK_TOLERANCE**2.5
    is_empty = variances <= tolerance * variances.max(initial=0)
    return axes.T, np.where(is_empty, 1.0, variances), is_empty


def _factor_varying(covariances: Floats, noise: Floats, varying: Mask) -> tuple[Floats, Mask]:
    """`factor_if_regular` without the constant columns, whose loadings are 0."""
    if varying.all():
        return factor_if_regular(covariances, noise)
    own, is_regular = factor_if_regular(covariances[:, varying][:, :, varying], noise[:, varying])
    factors = np.zeros((*own.shape[:2], len(varying)))
    factors[:, :, varying] = own
    return factors, is_regular


def _factor_classes(family: DenseFamily, pooled: Factored, regular_count: int) -> Factored:
    [shared] = pooled.covariance.factors
    [shared_log_determinant] = pooled.covariance.log_determinants
    regular, irregular = np.split(shared, [regular_count])
    varying = ~pooled.singularities.constant
    classes = len(family.groups)
    noise = family.noise
    factors = np.empty((classes, *shared.shape))
    log_determinants = np.empty(classes)
    filled = np.zeros(classes, np.int64)
    for chunk in family.chunks():
        covariances = family.covariances(chunk)
        is_regular = np.zeros(len(chunk), bool)
        if 0 < regular_count == np.count_nonzero(varying):
            own_factors, is_regular = _factor_varying(covariances, noise[chunk], varying)
            factors[chunk, :regular_count] = own_factors
            factors[chunk, regular_count:] = irregular
            logs = np.log(diagonals(own_factors[is_regular][:, :, varying])).sum(axis=1)
            log_determinants[chunk[is_regular]] = -2 * (logs + np.log(irregular.max(axis=1)).sum())
        for k, own in zip(chunk[~is_regular], covariances[~is_regular], strict=True):
            axes, variances, is_empty = _within_pooled(own, noise[k], regular)
            factors[k] = np.vstack([axes @ regular / np.sqrt(variances)[:, None], irregular])
            log_determinants[k] = shared_log_determinant + np.log(variances).sum()
            filled[k] = np.count_nonzero(is_empty)
    covariance = replace(pooled.covariance, factors=factors, log_determinants=log_determinants)
    return Factored(covariance, pooled.offsets, replace(pooled.singularities, filled=filled))


def _factor_diagonal(own: Floats, pooled: Floats, offsets: Floats, columns: _Columns) -> Factored:
    """The same rules, column by column."""
    scale, constant, separating = columns
    spare = np.select([constant, separating], [_REDUNDANT_VARIANCE, _SEPARATING_VARIANCE], 1.0)
    deviations = np.where(own > 0, np.sqrt(own), np.sqrt(spare) * scale)
    covariance = DiagonalCovariance(
        factors=1 / deviations,
        log_determinants=2 * np.log(deviations).sum(axis=1),
        kept=~constant,
        scale=scale,
    )
    found = Singularities(
        constant=constant,
        separating=separating,
        collinear=np.zeros_like(constant),
        redundant=0,
        filled=np.count_nonzero((own == 0) & (pooled > 0), axis=1),
    )
    return Factored(covariance, np.where(constant, 0.0, offsets), found)


def factorise_average(
    family: DenseFamily, centre: Floats, offsets: Floats, names: Sequence[str]
) -> tuple[Factored, int]:
    """The covariance that the groups pool to, and how many of its directions are regular."""
    noise = family.shares @ family.noise
    pooled = family.average()
    columns = _judge_columns(family, np.diag(pooled), centre, offsets, names)
    return _factor_pooled(pooled, noise, offsets, columns)


def factorise(family: Family, centre: Floats, offsets: Floats, names: Sequence[str]) -> Factored:
    """A family's covariances, ready to use. `offsets` are the class means, less `centre`."""
    if isinstance(family, DiagonalFamily):
        own = family.variances()
        pooled = np.einsum("k,k...", family.shares, own)
        columns = _judge_columns(family, pooled, centre, offsets, names)
        return _factor_diagonal(own, pooled, offsets, columns)
    assert isinstance(family, DenseFamily)
    shared, regular_count = factorise_average(family, centre, offsets, names)
    return shared if family.settings.is_shared else _factor_classes(family, shared, regular_count)
