"""The options that choose a model from the family."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from streamgda.core.costs import Costs, DenseCosts
from streamgda.data.batch import as_column, is_instance
from streamgda.data.labels import encode
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing, require_choice, require_count
from streamgda.kernels.moments import Floats

CORNERS = {"lda": (1.0, 0.0), "qda": (0.0, 0.0), "nb": (0.0, 1.0)}  # pooling, shrinkage


def _fraction(option: str, value: Any, also: str = "") -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{option} must be a number from 0 to 1{also}, not {value!r}.")
    return float(value)


@dataclass
class Settings:
    """See `Model`. What can be checked without data is checked here, before any is read."""

    kind: str = "lda"
    priors: Any = None
    pooling: float | None = None
    shrinkage: float | str | None = None
    shrink_to: str = "diagonal"
    unbiased: bool = False
    n_components: int | None = None
    costs: Any = None

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, CORNERS)
        require_choice("shrink_to", self.shrink_to, ("diagonal", "identity"))
        if isinstance(self.priors, str):
            require_choice("Priors given as text", self.priors, ("uniform",))
        self.unbiased = bool(self.unbiased)
        if self.pooling is not None:
            self.pooling = _fraction("pooling", self.pooling)
        if self.shrinkage is not None and str(self.shrinkage) != "auto":
            self.shrinkage = _fraction("shrinkage", self.shrinkage, ' or "auto"')
        if self.n_components is not None:
            require_count("n_components", self.n_components)
            if not self.is_shared:
                raise InputError('n_components needs a shared covariance: use kind="lda".')
            self.n_components = int(self.n_components)

    @property
    def pooling_used(self) -> float:
        return CORNERS[self.kind][0] if self.pooling is None else self.pooling

    @property
    def is_shared(self) -> bool:
        return self.pooling_used == 1

    @property
    def is_diagonal(self) -> bool:
        return (CORNERS[self.kind][1] if self.shrinkage is None else self.shrinkage) == 1

    @property
    def scatters(self) -> list[str]:
        """The kinds of statistics that suffice, smallest first."""
        return ["diagonal"] * self.is_diagonal + ["pooled"] * self.is_shared + ["class"]


def class_index(label: Any, classes: Vocabulary, option: str) -> int:
    """Find a class by its label, or by that label's text."""
    if isinstance(label, str) and label in classes.slots_by_text:
        return classes.slots_by_text[label]
    if type(label) is int and label in classes.slots:  # quick, for thousands of classes
        return classes.slots[label]
    keys: Sequence[Any] = []
    with suppress(InputError):
        found = encode(as_column([label], option))
        keys = classes.matched(found.keys, found.type, option)
    if not keys or keys[0] not in classes.slots:
        known = listing(classes.to_text())
        raise InputError(f"{option} names the unknown class {label!r}. There are {known}.")
    return classes.slots[keys[0]]


def _is_keyed(values: Any) -> bool:
    """A pandas Series is matched by its index, as a mapping is: its order is seldom sorted."""
    return isinstance(values, Mapping) or hasattr(values, "items")


def _floats(values: Any, option: str, shape: tuple[int, ...]) -> Floats:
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


def resolve_priors(priors: Any, classes: Vocabulary, counts: Floats) -> Floats:
    """(K,), summing to 1."""
    if priors is None or isinstance(priors, str):
        priors = counts if priors is None else np.ones(len(counts))
    elif _is_keyed(priors):
        given = {class_index(label, classes, "priors"): prior for label, prior in priors.items()}
        if absent := [name for k, name in enumerate(classes.to_text()) if k not in given]:
            raise InputError(f"priors lacks the classes {listing(absent)}. Give one for each.")
        priors = [given[k] for k in range(len(classes))]
    weights = _floats(priors, "priors", (len(classes),))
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


def resolve_costs(costs: Any, classes: Vocabulary) -> Costs:
    """From a matrix, true class by predicted, or a mapping that changes the 0-1 loss."""
    if isinstance(costs, Costs) and costs.classes == len(classes):
        return costs
    if is_instance(costs, "pandas", "DataFrame"):
        costs = costs.to_dict("index")
    if not isinstance(costs, Mapping):
        return DenseCosts(_floats(costs, "costs", (len(classes), len(classes))))
    changes = {}
    for true, row in costs.items():
        if not _is_keyed(row):
            raise InputError("costs must be a matrix, or {true: {predicted: cost}}.")
        line = class_index(true, classes, "costs")
        for predicted, cost in row.items():
            changes[line, class_index(predicted, classes, "costs")] = cost
    amounts = _floats(list(changes.values()), "costs", (len(changes),)).tolist()
    return Costs.of_changes(len(classes), dict(zip(changes, amounts, strict=True)))


def narrowed(
    options: Mapping[str, Any], classes: Vocabulary, present: Vocabulary
) -> dict[str, Any]:
    """Options that are about all the `classes`, for statistics that have only some of them."""
    kept = np.sort(classes.find(list(present.slots)))
    options = dict(options)
    if not isinstance(options.get("priors"), str | None):
        options["priors"] = resolve_priors(options["priors"], classes, np.ones(len(classes)))[kept]
    if options.get("costs") is not None:
        options["costs"] = resolve_costs(options["costs"], classes).among(kept)
    if options.get("n_components") and len(kept) < len(classes):
        options["n_components"] = min(options["n_components"], len(kept) - 1) or None
    return options
