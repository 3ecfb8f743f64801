"""Models fitted without each fold of the rows, and their calibrations, from one pass."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from streamgda.calibration.calibration import Calibration
from streamgda.calibration.fitting import rows_wanted
from streamgda.engine.engine import Engine
from streamgda.engine.reduction import Both
from streamgda.errors import InputError
from streamgda.jobs.folds import FoldAssignment, GatherFolds
from streamgda.jobs.passes import refuse_unless_repeatable, sufficient
from streamgda.jobs.plan import Plan, fitting_sizes
from streamgda.jobs.reading import request_for
from streamgda.learning.held_out import HeldOut, calibration_from
from streamgda.learning.sample import Sample
from streamgda.learning.sampling import Sampling
from streamgda.model.classifier import Classifier
from streamgda.model.decision import narrowed
from streamgda.model.settings import Settings
from streamgda.model.solve import Solution, completed_for, solve
from streamgda.stats.em.completion import Completed, Structure
from streamgda.stats.gaps.by_pattern import TooScatteredError
from streamgda.stats.ledger import Ledger
from streamgda.stats.totals import Totals
from streamgda.threads import thread_count


def _filled(folds: Mapping[int, Totals], wanted: int) -> dict[int, Totals]:
    filled = {fold: totals for fold, totals in folds.items() if totals.classes}
    if len(filled) < 2:
        raise InputError("Too few rows or groups to fill two folds. Check the label and filters.")
    if len(filled) < wanted:
        warnings.warn(f"Only {len(filled)} of the {wanted} folds have any rows.", stacklevel=5)
    return filled


@dataclass(frozen=True)
class Folds:
    """What the pass gave."""

    plan: Plan
    engine: Engine
    first_pass: GatherFolds
    assignment: FoldAssignment
    totals: Mapping[int, Totals]  # of the folds that have rows
    whole: Totals
    samples: Mapping[int, Sample]  # of each fold, if any are to be calibrated

    @classmethod
    def gathered(
        cls, plan: Plan, engine: Engine, first_pass: GatherFolds, ledger: Ledger, *, calibrate: bool
    ) -> "Folds":
        gather = first_pass.gather
        request = request_for(gather.reader, fitting_sizes(engine, gather))
        size = rows_wanted(max(gather.shape.classes, 1))
        sampling = Sampling(gather.reader, gather.missing, first_pass.assignment.seed, size)
        try:
            if calibrate:
                by_fold, sample = engine.reduce(Both(first_pass, sampling), request)
            else:
                by_fold, sample = engine.reduce(first_pass, request), None
            assignment, totals = first_pass.finish(by_fold)
            whole = gather.of_states(totals.values())
        except TooScatteredError:  # Each model then takes passes of its own.
            refuse_unless_repeatable(plan)
            return cls.gathered(plan, engine, first_pass.diagonal(), ledger, calibrate=calibrate)
        totals = _filled(totals, wanted=assignment.count)
        whole.ledger = plan.recorded(ledger + whole.ledger, plan.source.records())
        samples = {}
        if sample:
            sample = sample.dealt().first(rows_wanted(len(whole.classes)))
            folds = assignment.of_rows(sample.numbers, sample.groups)
            samples = {fold: sample.take(folds == fold) for fold in totals}
        return cls(plan, engine, first_pass, assignment, totals, whole, samples)

    def fitted_without(self, fold: int, candidates: Sequence[Settings]) -> list[Classifier]:
        others = self.first_pass.gather.of_states(
            totals for number, totals in self.totals.items() if number != fold
        )
        classes, _ = self.whole.classes.sorted()

        @cache
        def filled_for(structure: Structure) -> Completed:
            choose = partial(self.assignment.is_outside, fold)
            enough = sufficient(others, structure, self.plan, self.engine, choose)
            return completed_for(enough, structure)

        def fitted(settings: Settings) -> Classifier:
            settings = narrowed(settings, classes, others.classes)
            return solve(others, settings, filled_for(settings.structure)).classifier

        try:
            return list(map(fitted, candidates))
        except InputError as error:
            raise InputError(f"A model can't be fitted without fold {fold}. {error}") from error

    def calibration(self, classifiers: Mapping[int, Classifier]) -> Calibration:
        """For the model of all the rows, from its like without each fold."""
        classes, _ = self.whole.classes.sorted()
        parts = (HeldOut(self.samples[fold], own) for fold, own in classifiers.items())
        shares = self.whole.weights / self.whole.weights.sum()
        return calibration_from(parts, classes, shares, thread_count(self.engine.threads))

    def solved(self, settings: Settings, calibration: Calibration | None) -> Solution:
        """On all the rows."""
        whole = sufficient(self.whole, settings.structure, self.plan, self.engine)
        return solve(whole, settings).calibrated(calibration)
