"""Choosing the amounts of pooling and shrinkage that the settings leave open.

A covariance from few rows mistakes noise for structure. The remedies fade in as the degrees of
freedom fall from four a feature to two, so no one row changes the model much.
"""

from dataclasses import replace

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.model.family import Amounts, DenseFamily, Family, diagonals

_FEW_FEATURES = 8  # up to here, only a singular covariance is regularised
_PLENTY = 4
_SCARCE = 2  # degrees of freedom a feature
_POOLED_ROWS = 2  # what the pooled covariance is worth to a class with fewer rows than features


def oracle_shrinkage(matrices: Floats, freedom: Floats, shrink_to: str) -> Floats:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero, for each matrix.

    Towards the diagonal it is that of the correlation matrix, so that units play no part.
    """
    scale = diagonals(matrices)
    if shrink_to == "identity":
        scale = np.repeat(scale.mean(axis=1, keepdims=True), scale.shape[1], axis=1)
    inverse = np.divide(1, np.sqrt(scale), out=np.zeros_like(scale), where=scale > 0)
    scaled = matrices * inverse[:, :, None] * inverse[:, None, :]
    size = np.count_nonzero(inverse, axis=1)
    squares = np.einsum("kij,kij->k", scaled, scaled)
    spread = (freedom + 1) * (squares - size)
    amounts = np.divide(squares + size**2, spread, out=np.ones_like(spread), where=spread > 0)
    return np.minimum(amounts, 1.0)


def _pooled_freedom(sizes: Floats) -> Floats:
    return np.array([max(sizes.sum() - len(sizes), 1)])


def _freedom(family: Family, sizes: Floats) -> Floats:
    """(G,) that of a mixture of two estimates, one of which holds the other."""
    pooled = _pooled_freedom(sizes)
    if family.settings.is_shared:
        return pooled
    own = np.maximum(sizes - 1, 1)
    share = family.amounts.pooling
    return 1 / ((1 - share) ** 2 / own + share * (2 - share) / pooled)


def _automatic(family: DenseFamily) -> Floats:
    """(G,) each group's own best shrinkage."""
    freedom = _freedom(family, family.estimates.sample_sizes)
    target = family.settings.shrink_to
    parts = [oracle_shrinkage(family.blends(own), freedom[own], target) for own in family.chunks()]
    return np.concatenate(parts)


def _fade(freedom: Floats, features: int) -> Floats:
    return np.clip((_PLENTY - freedom / features) / (_PLENTY - _SCARCE), 0, 1)


def _pooled_fade(family: Family) -> float:
    estimates = family.estimates
    return float(_fade(_pooled_freedom(estimates.rows), estimates.varying_features)[0])


def _own_features(family: Family) -> int:
    """Those whose covariance each group estimates for itself, which a class's indicators aren't."""
    estimates = family.estimates
    own = estimates.varying_features if family.settings.is_shared else estimates.varying_numbers
    return max(own, 1)


def by_threshold(family: Family) -> Amounts:
    """Automatic shrinkage if it is asked for, or if the pooled covariance can't have full rank.

    A file may name this rule in place of its amounts, so it must not change.
    """
    settings = family.settings
    estimates = family.estimates
    amounts = family.amounts
    if not isinstance(family, DenseFamily):
        return amounts
    features = estimates.varying_features
    classes = len(estimates.slots)
    is_singular = bool(settings.shrinkage is None and estimates.rows.sum() < features + classes)
    if not is_singular and settings.shrinkage != "auto":
        return amounts
    size = estimates.sample_sizes.sum()
    if settings.pooling is None and not settings.is_shared and size < features * classes:
        # Shrinkage leaves the variances as they are, and a few rows tell little about them.
        pooling = _POOLED_ROWS / (_POOLED_ROWS + size / classes)
        amounts = replace(amounts, pooling=np.full(classes, pooling))
    shrinkage = _automatic(family.with_amounts(amounts))
    return replace(amounts, shrinkage=shrinkage, is_for_few_rows=is_singular)


def _pooled_by_class(family: DenseFamily, fades: Floats) -> Amounts:
    """Each class as far as its own rows need, towards a pooled covariance that is shrunk itself."""
    estimates = family.estimates
    features = _own_features(family)
    sizes = estimates.sample_sizes
    pooled_shrinkage = 0.0
    if fade := _pooled_fade(family):
        pooled = estimates.pooled_covariance[None]
        best = oracle_shrinkage(pooled, _pooled_freedom(sizes), family.settings.shrink_to)
        pooled_shrinkage = fade * best.item()
    needed = features / (features + sizes)
    # Noise in a covariance lowers its class's likelihood, so none may keep more than its rivals.
    typical_size = sizes @ sizes / sizes.sum()
    for_fairness = 1 - np.sqrt(sizes / typical_size)
    pooling = fades * np.maximum(needed, for_fairness)
    return replace(family.amounts, pooling=pooling, pooled_shrinkage=pooled_shrinkage)


def _gradual(family: DenseFamily, fades: Floats) -> Amounts:
    settings = family.settings
    amounts = family.amounts
    is_asked = settings.shrinkage == "auto"
    if settings.is_shared:
        shrinkage = _automatic(family) * (1 if is_asked else fades)
        return replace(amounts, shrinkage=shrinkage, is_for_few_rows=not is_asked)
    if settings.pooling is None:
        amounts = _pooled_by_class(family, fades)
        if not is_asked:
            return replace(amounts, is_for_few_rows=True)
    # Amounts that differ by class would bias the determinants against the smallest classes.
    own = _automatic(family.with_amounts(amounts))
    without_fade = own if is_asked else np.zeros_like(own)
    shrinkage = fades.max() * own.mean() + (1 - fades.max()) * without_fade
    is_chosen = settings.pooling is None or not is_asked
    return replace(amounts, shrinkage=shrinkage, is_for_few_rows=is_chosen)


def _regularisation(family: Family) -> Amounts:
    features = family.estimates.varying_features
    is_open = family.settings.shrinkage in (None, "auto")
    if isinstance(family, DenseFamily) and is_open and features > _FEW_FEATURES:
        fades = _fade(_freedom(family, family.estimates.rows), _own_features(family))
        if family.settings.pooling is not None:  # Then only shrinkage can help the shared part.
            fades = np.maximum(fades, _pooled_fade(family))
        if fades.any() or _pooled_fade(family):
            return _gradual(family, fades)
    return by_threshold(family)


def _must_borrow_spread(family: Family) -> bool:
    """Where classes have about one row each, a column without spread is no sign of a leak."""
    estimates = family.estimates
    if family.settings.shrinkage == 0 or estimates.rows.mean() >= 2:
        return False
    borrowers = np.count_nonzero(estimates.borrowable_variances)
    return bool(borrowers and borrowers + estimates.varying_features > _FEW_FEATURES)


def choose_amounts(family: Family) -> Amounts:
    """For a family that still has the amounts that its settings name."""
    return replace(_regularisation(family), borrows_spread=_must_borrow_spread(family))
