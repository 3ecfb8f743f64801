"""A calibration, and applying it.

It reads *evidence*: each class's log-posterior, with the fitted rows' shares as the priors, and for
a flexible model then each class's fitted value. With g a term, class k's calibrated score is

    log prior[k] + bias[k] + Σ (g(evidence[k]) − g(neutral[k])) + mix[k]·(fitted − shares)

where the neutral evidence is that of a row which tells nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.data.vocabulary import Vocabulary
from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.form import Form, softmax_form
from streamgda.kernels.recalibrate import recalibrate
from streamgda.storage.gda.header import Term


def first_column(term: Term, classes: int) -> int:
    """Of the evidence that it reads."""
    return classes if term.score == "fitted" else 0


def neutral_evidence(shares: Floats) -> Floats:
    return np.concatenate([np.log(shares), shares])


def unweighted(term: Term, evidence: Floats, classes: int) -> Floats:
    """(..., K) a term's values, but for its weight."""
    first = first_column(term, classes)
    scores = evidence[..., first : first + classes]
    return np.log1p(term.bend * np.clip(scores, term.low, term.high)) / term.bend


@dataclass(frozen=True, eq=False)
class Calibration:
    classes: Vocabulary  # sorted
    terms: tuple[Term, ...]
    biases: Floats  # (K,)
    mix: Floats  # (K, K), or (K, 0) for none
    rows: int  # that it was fitted on

    def places_of(self, classes: Vocabulary) -> Indices:
        """Among its own, or -1."""
        return self.classes.find(
            self.classes.matched(list(classes.slots), classes.type, "The label")
        )

    def for_classes(self, classes: Vocabulary) -> "Calibration":
        """A class that it hasn't met gets only the terms."""
        places = self.places_of(classes)
        biases = np.append(self.biases, 0.0)[places]
        mix = np.pad(self.mix, (0, 1))[np.ix_(places, places if self.mix.size else [])]
        return Calibration(classes, self.terms, biases, mix, self.rows)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """A calibration, for a model that has its classes."""

    calibration: Calibration
    shares: Floats
    log_priors: Floats

    @cached_property
    def terms(self) -> list[Term]:
        return [term for term in self.calibration.terms if term.weight]

    @cached_property
    def constants(self) -> Floats:
        """(K,) all of each class's score that doesn't depend on the row."""
        mix = self.calibration.mix
        neutral = neutral_evidence(self.shares)
        resting = sum(t.weight * unweighted(t, neutral, len(mix)) for t in self.terms)
        resting += mix @ self.shares[: mix.shape[1]]
        return self.log_priors + self.calibration.biases - resting

    @cached_property
    def _laid_out(self) -> tuple[Form, Floats]:
        classes = len(self.shares)
        lines = [(first_column(t, classes), t.bend, t.low, t.high, t.weight) for t in self.terms]
        form = softmax_form(self.calibration.mix, self.constants)
        return form, np.array(lines, np.float64).reshape(-1, 5)

    def fill(self, evidence: Floats, output: int, out: Floats, best: Indices | None) -> Floats:
        """With the BEST, PROBA or LOG_PROBA output of `kernels.score`."""
        recalibrate(*self._laid_out, evidence, output, out, best)
        return out
