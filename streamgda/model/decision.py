"""The last stage: from likelihoods to probabilities and a prediction, by priors and costs.

A calibration, if there is one, comes between the two.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from streamgda.calibration.calibration import Calibration, Calibrator
from streamgda.data.columns import as_column, is_instance
from streamgda.data.labels import encode
from streamgda.data.types import Label
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing
from streamgda.kernels.arrays import Array, Floats
from streamgda.model.costs import Costs, DenseCosts
from streamgda.model.settings import CostsLike, PriorsLike, Settings


@dataclass(frozen=True, eq=False)
class Decision:
    classes: Vocabulary  # sorted
    priors: Floats  # (K,) summing to 1
    costs: Costs | None
    shares: Floats  # (K,) of the fitted rows
    calibration: Calibration | None = None  # for just these classes

    @classmethod
    def of(cls, settings: Settings, classes: Vocabulary, counts: Floats) -> "Decision":
        priors = resolve_priors(settings.priors, classes, counts)
        costs = None if settings.costs is None else resolve_costs(settings.costs, classes)
        return cls(classes, priors, costs, shares=resolve_priors(None, classes, counts))

    def calibrated(self, calibration: Calibration | None) -> "Decision":
        return replace(self, calibration=calibration and calibration.for_classes(self.classes))

    def for_evidence(self) -> "Decision":
        """The one whose log-posteriors a calibration reads."""
        return Decision(self.classes, priors=self.shares, costs=None, shares=self.shares)

    @cached_property
    def calibrator(self) -> Calibrator | None:
        if self.calibration is None:
            return None
        return Calibrator(self.calibration, self.shares, self.log_priors)

    @property
    def log_priors_of_gaussians(self) -> Floats:
        """Those that go with the likelihoods. A calibration brings the others in later."""
        return np.log(self.shares) if self.calibration else self.log_priors

    @cached_property
    def labels(self) -> Array:
        return self.classes.to_numpy()

    @cached_property
    def log_priors(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)


@runtime_checkable
class _ByLabel(Protocol):
    """A mapping, or a pandas Series: its order is seldom sorted, so its index is what counts."""

    def items(self) -> Iterable[tuple[Label, object]]: ...


def class_index(label: Label, classes: Vocabulary, option: str) -> int:
    """Find a class by its label, or by that label's text."""
    if isinstance(label, str) and label in classes.slots_by_text:
        return classes.slots_by_text[label]
    if type(label) is int and label in classes.slots:  # quick, for thousands of classes
        return classes.slots[label]
    keys: Sequence[Label] = []
    with suppress(InputError):
        found = encode(as_column([label], option))
        keys = classes.matched(found.keys, found.type, option)
    if not keys or keys[0] not in classes.slots:
        known = listing(classes.to_text())
        raise InputError(f"{option} names the unknown class {label!r}. There are {known}.")
    return classes.slots[keys[0]]


def _floats(values: object, option: str, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{option} must be numbers, not {values!r}.") from None
    if array.shape != shape:
        raise InputError(
            f"{option} has the wrong length: there are {shape[0]} classes, so its shape must be "
            f"{shape}, not {array.shape}."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{option} must be finite.")
    return array


def _in_class_order(priors: PriorsLike | None, classes: Vocabulary, counts: Floats) -> object:
    if priors is None:
        return counts
    if isinstance(priors, str):
        return np.ones(len(counts))
    if not isinstance(priors, _ByLabel):
        return priors
    given = {class_index(label, classes, "priors"): prior for label, prior in priors.items()}
    if absent := [name for k, name in enumerate(classes.to_text()) if k not in given]:
        raise InputError(f"priors lacks the classes {listing(absent)}. Give one for each.")
    return [given[k] for k in range(len(classes))]


def resolve_priors(priors: PriorsLike | None, classes: Vocabulary, counts: Floats) -> Floats:
    """(K,), summing to 1."""
    weights = _floats(_in_class_order(priors, classes, counts), "priors", (len(classes),))
    if (weights < 0).any():
        name = classes.to_text()[np.argmin(weights)]
        raise InputError(
            f"priors can't be negative, but that of class {name!r} is {weights.min()}."
        )
    if not weights.any():
        raise InputError("priors are all 0. At least one must be positive.")
    if weights.max() <= 1 and abs(weights.sum() - 1) < 1e-15 * len(weights):
        return weights
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # so that the sum can't overflow
    return weights / weights.sum()


def resolve_costs(costs: CostsLike, classes: Vocabulary) -> Costs:
    """From a matrix, true class by predicted, or a mapping that changes the 0-1 loss."""
    if isinstance(costs, Costs):
        return costs
    if is_instance(costs, "pandas", "DataFrame"):
        costs = costs.to_dict("index")
    if not isinstance(costs, Mapping):
        return DenseCosts(_floats(costs, "costs", (len(classes), len(classes))))
    changes = {}
    for true, row in costs.items():
        if not isinstance(row, _ByLabel):
            raise InputError("costs must be a matrix, or {true: {predicted: cost}}.")
        line = class_index(true, classes, "costs")
        for predicted, cost in row.items():
            changes[line, class_index(predicted, classes, "costs")] = cost
    amounts = _floats(list(changes.values()), "costs", (len(changes),)).tolist()
    return Costs.of_changes(len(classes), dict(zip(changes, amounts, strict=True)))


def narrowed(settings: Settings, classes: Vocabulary, present: Vocabulary) -> Settings:
    """Settings that are about all the `classes`, for statistics that have only some of them."""
    kept = np.sort(classes.find(list(present.slots)))
    if not isinstance(settings.priors, str | None):
        priors = resolve_priors(settings.priors, classes, np.ones(len(classes)))
        settings = replace(settings, priors=priors[kept])
    if settings.costs is not None:
        settings = replace(settings, costs=resolve_costs(settings.costs, classes).among(kept))
    if settings.n_components and len(kept) < len(classes):
        settings = replace(settings, n_components=min(settings.n_components, len(kept) - 1) or None)
    return settings
