"""Totals with gaps as totals without: the moments of greatest likelihood for one kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import structs

from streamgda.features.profile import FEWEST_VALUES
from streamgda.kernels.arrays import Floats, Mask
from streamgda.stats.em.coverage import Coverage
from streamgda.stats.em.iteration import Expect, Outcome, iterate
from streamgda.stats.em.rules import Rules
from streamgda.stats.em.standing_rows import StandingRows
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.by_pattern import ByPattern
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.moments import Moments
from streamgda.stats.totals import Totals
from streamgda.storage.gda.header import Filling

Expecting: TypeAlias = Callable[[Rules], Expect]

_TOLERANCE = 1e-12  # An iteration over a summary costs little.


class Structure(NamedTuple):
    """What a model assumes of its covariances, which decides what it expects in a gap."""

    is_shared: bool
    is_diagonal: bool

    @property
    def scatters(self) -> list[str]:
        """The kinds of statistics that suffice, smallest first."""
        suffices = {"diagonal": self.is_diagonal, "pooled": self.is_shared, "class": True}
        return [scatter for scatter, is_enough in suffices.items() if is_enough]


class Completed(NamedTuple):
    totals: Totals  # without gaps, and with sorted levels
    filling: Filling | None  # if there were any


def coverage_of(totals: Totals) -> Coverage:
    columns = totals.by_column().gaps
    assert isinstance(columns, ByColumn)
    return Coverage(columns)


def _by_name(names: Sequence[str], marks: Mask, features: Sequence[str]) -> dict[str, list[str]]:
    pairs = zip(names, marks, strict=False)
    return {name: list(compress(features, own)) for name, own in pairs if own.any()}


def nothing_filled(structure: Structure) -> Filling:
    return Filling(
        is_shared=structure.is_shared,
        is_diagonal=structure.is_diagonal,
        shares={},
        observed={},
        ignored=[],
        scarce=[],
        borrowed={},
        apart={},
        has_prior=False,
        iterations=0,
        passes=1,
        has_converged=True,
    )


def _filling(totals: Totals, coverage: Coverage, structure: Structure) -> Filling:
    """What is so of any way of filling."""
    features = totals.feature_map.features
    shares = zip(features, coverage.gap_shares.tolist(), strict=True)
    is_unseen_here = ~coverage.is_seen & ~coverage.is_ignored
    means, variances = coverage.overall
    values = coverage.rows @ coverage.seen_shares
    told = np.flatnonzero((coverage.gap_shares > 0) & (values >= FEWEST_VALUES)).tolist()
    return structs.replace(
        nothing_filled(structure),
        observed={features[j]: (float(means[j]), float(np.sqrt(variances[j]))) for j in told},
        shares={name: share for name, share in shares if share},
        ignored=list(compress(features, coverage.is_ignored)),
        borrowed=_by_name(totals.classes.to_text(), is_unseen_here, features),
    )


def _noise(totals: Totals, groups: int) -> Floats:
    """(groups, d) of all the patterns together."""
    patterns = totals.gaps.summaries.values() if isinstance(totals.gaps, ByPattern) else ()
    noise = sum((own.noise for own in patterns), totals.moments.noise)
    return noise if len(noise) == groups else noise.sum(axis=0) / groups


def _by_column(totals: Totals, structure: Structure) -> Completed:
    """Independent columns need no iteration."""
    coverage = coverage_of(totals)
    squares = coverage.variances(is_shared=structure.is_shared) * coverage.weights[:, None]
    moments = Moments.of("diagonal", totals.counts, coverage.origins, coverage.means, squares)
    moments.noise[:] = _noise(totals, groups=len(squares))
    filled = replace(totals, moments=moments, gaps=None)
    return Completed(filled, _filling(totals, coverage, structure))


def _estimated(expecting: Expecting, rules: Rules, tolerance: float) -> Outcome:
    if rules.is_shared:
        found = iterate(expecting(rules), rules, tolerance)
        neutral = rules.with_neutral_means(found.parameters)
        return found._replace(parameters=neutral, model=rules.with_neutral_means(found.model))
    if not rules.needs_lender:
        return iterate(expecting(rules), rules, tolerance)
    shared = _estimated(expecting, replace(rules, is_shared=True), tolerance)
    found = iterate(expecting(rules), rules, tolerance, lender=rules.lender(shared.model))
    return found._replace(
        iterations=shared.iterations + found.iterations,
        has_converged=shared.has_converged and found.has_converged,
    )


def by_iteration(
    totals: Totals, coverage: Coverage, expecting: Expecting, *, is_shared: bool, tolerance: float
) -> Completed:
    """Of `totals`, only the classes, the levels and the noise count."""
    rules = Rules(coverage, len(totals.features), is_shared)
    found = _estimated(expecting, rules, tolerance)
    means, covariances = rules.without_ignored(found.parameters)
    weights = coverage.weights.sum(keepdims=True) if is_shared else coverage.weights
    moments = Moments.of(
        scatter="pooled" if is_shared else "class",
        counts=coverage.columns.class_counts,
        origins=rules.origins,
        means=means,
        sums=covariances * weights[:, None, None],
    )
    if isinstance(totals.gaps, ByPattern):
        moments.noise[:] = _noise(totals, groups=len(weights))

    features = totals.feature_map.features
    [scarce] = replace(rules, is_shared=True).is_scarce & rules.is_used
    filling = structs.replace(
        _filling(totals, coverage, Structure(is_shared, is_diagonal=False)),
        scarce=list(compress(features, scarce)),
        apart=_by_name(features, np.triu(found.scarce_pairs.any(axis=0)), features),
        has_prior=bool(found.has_prior.any()),
        iterations=found.iterations,
        has_converged=found.has_converged,
    )
    if not is_shared:
        borrowed = _by_name(totals.classes.to_text(), rules.is_scarce & rules.is_used, features)
        filling = structs.replace(filling, borrowed=borrowed)
    return Completed(replace(totals, moments=moments, gaps=None), filling)


def completed(totals: Totals, structure: Structure) -> Completed:
    """Spent totals stay as they were filled, whatever the structure."""
    gaps = totals.gaps
    filling = gaps.filling if isinstance(gaps, Spent) else None
    if filling:
        totals = replace(totals, gaps=None)
    if structure.is_diagonal and totals.one_hot:
        totals = totals.without_indicators()
    totals = totals.in_order()
    if totals.gaps is None:
        return Completed(totals, filling)
    if structure.is_diagonal:
        return _by_column(totals, structure)

    def expecting(rules: Rules) -> Expect:
        assert isinstance(totals.gaps, ByPattern)
        rows = StandingRows(totals.moments, totals.gaps, rules.origins, is_shared=rules.is_shared)
        return rows.expect

    return by_iteration(
        totals, coverage_of(totals), expecting, is_shared=structure.is_shared, tolerance=_TOLERANCE
    )


def numeric_totals(totals: Totals, structure: Structure) -> Totals:
    """Completed, and without indicators. They may share their moments with `totals`."""
    filled = completed(totals, structure).totals if totals.gaps else totals
    return filled.without_indicators() if filled.one_hot else filled
