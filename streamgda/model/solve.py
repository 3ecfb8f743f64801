"""From totals and settings to a classifier, by a pure function."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamgda.calibration.calibration import Calibration
from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats
from streamgda.model import few_rows, flexible, singular
from streamgda.model.background import background_of
from streamgda.model.classifier import Classifier
from streamgda.model.decision import Decision
from streamgda.model.estimates import Estimates
from streamgda.model.family import NO_RIDGE, Family, Ridge
from streamgda.model.gaussians import Gaussians
from streamgda.model.settings import Settings
from streamgda.model.singular import Singularities
from streamgda.stats.em.completion import Completed, Structure, completed
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.totals import Totals


@dataclass(frozen=True, eq=False)
class Solution:
    """A classifier, with all that went into it."""

    classifier: Classifier
    totals: Totals
    completed: Completed  # those totals with their gaps filled, as the family takes them
    family: Family  # with the settings, and the amounts that were used
    singularities: Singularities

    @property
    def settings(self) -> Settings:
        """With priors and costs in class order, whatever form they were given in."""
        asked = self.family.settings
        decision = self.classifier.decision
        priors = asked.priors if isinstance(asked.priors, str | None) else decision.priors.tolist()
        return replace(asked, priors=priors, costs=decision.costs)

    def calibrated(self, calibration: Calibration | None) -> "Solution":
        """With this calibration or with none, whatever it had."""
        return replace(self, classifier=self.classifier.calibrated(calibration))

    @cached_property
    def background(self) -> Classifier:
        return background_of(self.classifier, self.family)

    @cached_property
    def covariances(self) -> Floats:
        """(K, d, d), after pooling, shrinkage and the rules for singular covariances."""
        matrices = self.family.matrices()
        found = self.singularities
        was_repaired = (found.filled > 0) | (
            found.separating.any() and not self.settings.is_flexible
        )
        for group in np.flatnonzero(was_repaired).tolist():
            root = self.classifier.gaussians.covariance.root(group)
            matrices[group] = root @ root.T - self.family.slack
        return np.broadcast_to(matrices, (len(self.totals.classes), *matrices.shape[1:]))


def completed_for(totals: Totals, structure: Structure) -> Completed:
    """All the settings of one structure can share it."""
    gaps = totals.gaps
    if isinstance(gaps, Spent) and structure != (gaps.filling.is_shared, gaps.filling.is_diagonal):
        gaps.refuse("give another kind of model")
    totals.require("this model", *structure.scatters)
    return completed(totals, structure)


def check_kind(totals: Totals, settings: Settings) -> None:
    if not settings.is_flexible:
        totals.feature_map.refuse_basis(f'kind="{settings.kind}"', 'Pass kind="fda"')
    elif totals.classes and not totals.feature_map.basis:
        raise InputError(
            'kind="fda" needs statistics of a basis, which is learnt from the rows. Use '
            'fit(source, label, kind="fda").'
        )


def solve(
    totals: Totals, settings: Settings, filled: Completed | None = None, ridge: Ridge = NO_RIDGE
) -> Solution:
    """`totals` must not change afterwards."""
    check_kind(totals, settings)
    filled = filled or completed_for(totals, settings.structure)
    plain = Family.of(Estimates.of(filled.totals, settings), settings)
    if basis := totals.feature_map.basis:
        return solve_family(totals, filled, plain).calibrated(basis.calibration)
    amounts = ridge.applied(few_rows.choose_amounts(plain), plain.estimates)
    return solve_family(totals, filled, plain.with_amounts(amounts))


def solve_family(totals: Totals, filled: Completed, family: Family) -> Solution:
    """With amounts that are chosen already."""
    settings = family.settings
    classes, slots = filled.totals.classes.sorted()
    tables = filled.totals.categories
    decision = Decision.of(settings, classes, family.estimates.counts)
    centre, offsets = family.estimates.moments.centred_means(slots)
    if settings.is_flexible:
        factored = flexible.factorise(family.estimates, offsets)
        tables = ()  # The basis has indicators of its own.
    else:
        factored = singular.factorise(family, centre, offsets, filled.totals.features)
    gaussians = Gaussians(
        centre=centre,
        offsets=factored.offsets,
        covariance=factored.covariance,
        is_shared=settings.is_shared,
        constant=factored.singularities.constant,
        categories=tuple(table for table in tables if not table.is_one_hot),
        encoded=tuple(table for table in tables if table.is_one_hot),
    )
    if settings.n_components is not None:
        gaussians = _reduced(gaussians, decision.priors, settings.n_components)
    make = flexible.FlexibleClassifier if settings.is_flexible else Classifier
    classifier = make(totals.feature_map, gaussians, decision)
    return Solution(classifier, totals, filled, family, factored.singularities)


def with_shared_covariance(solution: Solution) -> Classifier:
    """Its own classifier if that has one, and else the nearest LDA, for Fisher's coordinates."""
    if solution.classifier.gaussians.is_shared:
        return solution.classifier
    settings = solution.settings
    shrinkage = 1 if settings.is_diagonal else settings.shrinkage
    lda = Settings(priors=solution.classifier.decision.priors, shrinkage=shrinkage)
    return solve(solution.completed.totals, lda).classifier


def _reduced(gaussians: Gaussians, priors: Floats, n_components: int) -> Gaussians:
    fisher = gaussians.fisher(priors)
    if n_components > len(fisher.ratios):
        raise InputError(
            f"n_components is {n_components}, but there are only {len(fisher.ratios)} coordinates: "
            "one fewer than the classes, and at most the features."
        )
    offsets = fisher.reduced_means(n_components)
    return replace(gaussians, offsets=offsets, reduced_in=fisher, n_components=n_components)
