"""Calibrating on sampled rows, each scored by a classifier that didn't see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.calibration.calibration import Calibration
from streamgda.calibration.fitting import fit_calibration
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError
from streamgda.features.reader import FeatureReader
from streamgda.kernels.arrays import Floats
from streamgda.learning.sample import Sample
from streamgda.model.classifier import Classifier
from streamgda.threads import ordered_map

_ABSENT = -50.0  # the log-posterior of a class that a fold's classifier lacks


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows, with a classifier that may lack some of the model's classes."""

    sample: Sample
    classifier: Classifier

    @cached_property
    def known(self) -> Sample:
        """The rows whose classes it has."""
        classes = self.classifier.decision.classes
        return self.sample.take(classes.slots_of(self.sample.labels, "The label") >= 0)

    def evidence(self, classes: Vocabulary) -> Floats:
        classifier = self.classifier
        batch = self.known.to_batch(classifier.feature_map)
        own = classifier.evidence(
            classifier.read(batch, FeatureReader.by_name(classifier.feature_map))
        )
        if len(classifier.decision.classes) == len(classes):
            return own
        evidence = np.full((len(own), len(classes)), _ABSENT)
        evidence[:, classes.find(list(classifier.decision.classes.slots))] = own
        return evidence


def calibration_from(
    parts: Iterable[HeldOut],
    classes: Vocabulary,
    shares: Floats,
    threads: int,
    *,
    keeps_shares: bool = False,
) -> Calibration:
    """For a model with these classes and shares. Unless it `keeps_shares`, it takes the rows'."""
    parts = [part for part in parts if part.known.rows]
    if not parts:
        raise InputError(
            "No row is left to calibrate on: none has a class that was fitted without it. Check "
            "the label and the filters, or give more rows."
        )
    evidence = np.concatenate(list(ordered_map(lambda own: own.evidence(classes), parts, threads)))
    truth = np.concatenate([classes.slots_of(part.known.labels, "The label") for part in parts])
    weights = np.concatenate([part.known.weights for part in parts])
    if keeps_shares:
        weights = weights * shares[truth] / np.bincount(truth, weights)[truth]
    return fit_calibration(evidence, truth, weights, classes, shares)
