"""What an estimator has learnt, solved when it is first needed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamgda.data import labels
from streamgda.data.vocabulary import Vocabulary
from streamgda.kernels.arrays import Array, Floats, Mask
from streamgda.model.classifier import Classifier
from streamgda.model.decision import narrowed
from streamgda.model.family import Ridge
from streamgda.model.model import Model, classifier_of, model_of, solution_of
from streamgda.model.settings import Settings
from streamgda.model.solve import solve
from streamgda.stats.stats import Stats, totals_of


@dataclass(eq=False)
class Learnt:
    """Solving it leaves the estimator as it was, which scikit-learn asks of `predict`."""

    stats: Stats
    settings: Settings
    ridge: Ridge
    declared: Array | None  # the classes, if `partial_fit` was given them
    refuses_gaps: bool

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.stats.features)

    @cached_property
    def is_seen(self) -> Mask | None:
        """Which of the declared classes have rows."""
        return None if self.declared is None else np.isin(self.declared, self.stats.classes)

    @cached_property
    def model(self) -> Model:
        totals = totals_of(self.stats)
        settings = self.settings
        if self.declared is not None:
            found = labels.encode(self.declared)
            settings = narrowed(settings, Vocabulary.of(found.keys, found.type), totals.classes)
        return model_of(solve(totals, settings, ridge=self.ridge))

    @property
    def means(self) -> Floats:
        """As estimated, before any rule for singular covariances."""
        filled = solution_of(self.model).completed.totals
        return filled.moments.means(filled.order)

    @cached_property
    def classifier(self) -> Classifier:
        return replace(classifier_of(self.model), refuses_gaps=self.refuses_gaps)
