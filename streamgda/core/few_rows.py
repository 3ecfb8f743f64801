"""Choosing the amounts of pooling and shrinkage that the settings leave open.

A covariance from few rows mistakes noise for structure. The remedies fade in as the degrees of
freedom fall from four a feature to two, so no one row changes the model much.
"""

from dataclasses import replace

import numpy as np

from streamgda.core.family import Amounts, Family, diagonals
from streamgda.kernels.moments import Floats

_FEW_FEATURES = 8  # up to here, only a singular covariance is regularised
_PLENTY = 4
_SCARCE = 2  # degrees of freedom a feature
_POOLED_ROWS = 2  # what the pooled covariance is worth to a class with fewer rows than features


def oracle_shrinkage(matrices: Floats, freedom: Floats, standardise: bool) -> Floats:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero, for each matrix.

    With `standardise` it is that of the correlation matrix, so that units play no part.
    """
    variances = diagonals(matrices)
    scale = variances if standardise else variances.mean(axis=1, keepdims=True) + 0 * variances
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
    if family.is_shared:
        return pooled
    own = np.maximum(sizes - 1, 1)
    share = family.amounts.pooling
    return 1 / ((1 - share) ** 2 / own + share * (2 - share) / pooled)


def _sizes(family: Family) -> Floats:
    return family.moments.sample_sizes(family.order)


def _automatic(family: Family) -> Floats:
    """(G,) each group's own best shrinkage."""
    freedom = _freedom(family, _sizes(family))
    standardise = family.settings.shrink_to == "diagonal"
    chunks = family.chunks()
    return np.concatenate(
        [oracle_shrinkage(family.blends(g), freedom[g], standardise) for g in chunks]
    )


def _fade(freedom: Floats, features: int) -> Floats:
    return np.clip((_PLENTY - freedom / features) / (_PLENTY - _SCARCE), 0, 1)


def by_threshold(family: Family) -> Amounts:
    """Automatic shrinkage if it is asked for, or if the pooled covariance can't have full rank.

    Files of format version 1 were all solved by this rule, so it must not change.
    """
    settings = family.settings
    amounts = family.amounts
    features = np.count_nonzero(family.variances)
    classes = len(family.order)
    is_open = settings.shrinkage is None and not family.is_diagonal
    is_singular = bool(is_open and family.rows.sum() < features + classes)
    if not is_singular and settings.shrinkage != "auto":
        return amounts
    size = _sizes(family).sum()
    if settings.pooling is None and not family.is_shared and size < features * classes:
        # Shrinkage leaves the variances as they are, and a few rows tell little about them.
        pooling = _POOLED_ROWS / (_POOLED_ROWS + size / classes)
        amounts = replace(amounts, pooling=np.full(classes, pooling))
    if not family.is_diagonal:
        amounts = replace(amounts, shrinkage=_automatic(family.with_amounts(amounts)))
    return replace(amounts, is_for_few_rows=is_singular)


def _pooled_by_class(family: Family, fades: Floats, features: int) -> Amounts:
    """Each class as far as its own rows need, towards a pooled covariance that is shrunk itself."""
    sizes = _sizes(family)
    pooled_shrinkage = 0.0
    if fade := _fade(_pooled_freedom(family.rows), features).item():
        standardise = family.settings.shrink_to == "diagonal"
        best = oracle_shrinkage(family.pooled()[None], _pooled_freedom(sizes), standardise)
        pooled_shrinkage = fade * best.item()
    pooling = fades * features / (features + sizes)
    return replace(family.amounts, pooling=pooling, pooled_shrinkage=pooled_shrinkage)


def _gradual(family: Family, fades: Floats, features: int) -> Amounts:
    settings = family.settings
    amounts = family.amounts
    is_asked = settings.shrinkage == "auto"
    if family.is_shared:
        shrinkage = _automatic(family) * (1 if is_asked else fades)
        return replace(amounts, shrinkage=shrinkage, is_for_few_rows=not is_asked)
    if settings.pooling is None:
        amounts = _pooled_by_class(family, fades, features)
        if not is_asked:
            return replace(amounts, is_for_few_rows=True)
    # Amounts that differ by class would bias the determinants against the smallest classes.
    own = _automatic(family.with_amounts(amounts))
    common = own.mean()
    fade = fades.max()
    shrinkage = fade * common + (1 - fade) * own if is_asked else np.full_like(own, fade * common)
    is_chosen = settings.pooling is None or not is_asked
    return replace(amounts, shrinkage=shrinkage, is_for_few_rows=is_chosen)


def _must_borrow_spread(family: Family) -> bool:
    """Where classes have about one row each, a column without spread is no sign of a leak."""
    if family.settings.shrinkage == 0 or family.rows.sum() >= 2 * len(family.order):
        return False
    borrowable = family.borrowable_variances
    varying = np.count_nonzero(family.variances + borrowable)
    return bool(borrowable.any() and varying > _FEW_FEATURES)


def choose_amounts(family: Family) -> Amounts:
    """For a family that still has the amounts that its settings name."""
    features = int(np.count_nonzero(family.variances))
    is_open = family.settings.shrinkage in (None, "auto") and not family.is_diagonal
    fades = np.zeros(1)
    if is_open and features > _FEW_FEATURES:
        fades = _fade(_freedom(family, family.rows), features)
    amounts = _gradual(family, fades, features) if fades.any() else by_threshold(family)
    return replace(amounts, borrows_spread=_must_borrow_spread(family))
