"""One model from saved ones, without reading any rows."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from streamgda.errors import InputError
from streamgda.model.costs import Costs
from streamgda.model.decision import resolve_costs
from streamgda.model.model import Model, model_of, solution_of
from streamgda.model.settings import SETTING_NAMES
from streamgda.model.stored import default_kind, settings_of
from streamgda.stats import stored
from streamgda.stats.stats import Stats, stats_of, totals_of
from streamgda.storage.paths import Location, PathLike

Keywords: TypeAlias = Mapping[str, Any]  # of `Model`, which checks them

_OF_THE_KIND = ("pooling", "shrinkage", "n_components")  # A new kind names a new corner.
_OF_THE_DECISION = {"priors", "costs"}


def _by_name(costs: Costs, names: Sequence[str]) -> dict[str, dict[str, float]]:
    named: dict[str, dict[str, float]] = {}
    for true, predicted, cost in costs.changes():
        named.setdefault(names[true], {})[names[predicted]] = cost
    return named


def _keywords_in(contents: stored.Contents) -> Keywords:
    """With priors and costs tied to names, since a merge may change the classes."""
    if contents.header.model is None:
        return {}
    classes = contents.totals.classes
    settings = settings_of(contents.header.model, len(classes))
    keywords = {name: getattr(settings, name) for name in SETTING_NAMES}
    if isinstance(settings.priors, list):
        keywords["priors"] = dict(zip(classes.to_text(), settings.priors, strict=True))
    if settings.costs is not None:
        keywords["costs"] = _by_name(resolve_costs(settings.costs, classes), classes.to_text())
    return keywords


def _agreed(found: Iterable[Keywords], given: Keywords) -> Keywords:
    """What is given, and otherwise what the models have in common."""
    agreed: dict[str, object] = {}
    for keywords in found:
        for name, value in keywords.items():
            if name in given:
                continue
            first = agreed.setdefault(name, value)
            if first != value:
                flag = "--" + name.replace("_", "-")
                raise InputError(f"The models differ in {name}. Choose it with {flag}.")
    if "kind" in given:
        agreed = {name: value for name, value in agreed.items() if name not in _OF_THE_KIND}
    return {**agreed, **given}


def _has_own_calibration(contents: stored.Contents) -> bool:
    """Other than that of a basis, which its statistics carry."""
    if contents.calibration is None:
        return False
    basis = contents.totals.feature_map.basis
    return basis is None or basis.calibration.terms != contents.calibration.terms


def _refuse_repeats(paths: Sequence[PathLike]) -> None:
    if len({Location.of(path).identity for path in paths}) < len(paths):
        raise InputError("The inputs overlap: one is named twice, so its rows would count twice.")


def merge(
    paths: Sequence[PathLike],
    *,
    subtract: Sequence[PathLike],
    decay: float | None,
    features: Sequence[str] | None,
    settings: Keywords,
) -> Model:
    """Add up the files at `paths`, each decayed beside the next, and take out `subtract`."""
    _refuse_repeats(paths)
    _refuse_repeats(subtract)

    def stats_in(contents: stored.Contents) -> Stats:
        stats = stats_of(contents.totals)
        return stats.select(features) if features else stats

    first = stored.read(paths[0])
    found = [_keywords_in(first)]
    was_calibrated = _has_own_calibration(first)
    total = stats_in(first)
    for contents in map(stored.read, paths[1:]):
        found.append(_keywords_in(contents))
        was_calibrated |= _has_own_calibration(contents)
        if decay is not None:
            total = total.decay(decay)
        total += stats_in(contents)
    for contents in map(stored.read, subtract):
        total -= stats_in(contents)
    keywords: Keywords = {"kind": default_kind(totals_of(total)), **_agreed(found, settings)}
    model = Model(total, **keywords)

    has_same_rows = len(paths) == 1 and not (subtract or features)
    if has_same_rows and first.header.model and settings.keys() <= _OF_THE_DECISION:
        return model_of(solution_of(model).calibrated(first.calibration))
    if was_calibrated:
        warnings.warn(
            "An input's calibration was fitted to other Gaussians, so it is left out. Run "
            "`streamgda calibrate` on the new model.",
            stacklevel=2,
        )
    return model
