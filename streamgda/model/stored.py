"""A solution as a .gda file, and back: its totals, its settings and the amounts that it used."""

import msgspec
import numpy as np

from streamgda.model import few_rows
from streamgda.model.costs import SparseCosts
from streamgda.model.estimates import Estimates
from streamgda.model.family import Amounts, Family
from streamgda.model.settings import SETTING_NAMES, Settings
from streamgda.model.solve import Solution, check_kind, completed_for, solve, solve_family
from streamgda.stats import stored
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.handing_on import to_hand_on
from streamgda.stats.totals import Totals
from streamgda.storage.gda.container import checking, require
from streamgda.storage.gda.header import StoredAmounts, StoredChanges, StoredSettings
from streamgda.storage.paths import Location, PathLike


def write(path: PathLike, solution: Solution, *, overwrite: bool, keep_paths: bool = False) -> None:
    """A model is handed on, so unless it is to serve as a state it shows no rows and no paths."""
    settings = solution.settings
    totals = solution.totals
    if not keep_paths:
        totals = to_hand_on(totals, solution.completed, settings.structure)
    arguments = {name: getattr(settings, name) for name in SETTING_NAMES}
    if costs := solution.classifier.decision.costs:
        arguments["costs"] = costs.to_json()
    used = solution.family.amounts
    amounts = StoredAmounts(
        pooling=used.pooling.tolist(),
        shrinkage=used.shrinkage.tolist(),
        pooled_shrinkage=used.pooled_shrinkage,
        borrows_spread=used.borrows_spread,
        is_for_few_rows=used.is_for_few_rows,
        scale=used.scale,
        ridge=used.ridge,
    )
    model = msgspec.convert(arguments, StoredSettings)
    stored.write(
        path,
        totals,
        overwrite=overwrite,
        model=model,
        amounts=amounts,
        completed=solution.completed,
        calibration=solution.classifier.decision.calibration,
    )


def settings_of(model: StoredSettings, classes: int) -> Settings:
    arguments = msgspec.structs.asdict(model)
    if isinstance(model.costs, StoredChanges):
        arguments["costs"] = SparseCosts(classes, tuple(model.costs.changes))
    return Settings(**arguments)


def _amounts(found: StoredAmounts, family: Family) -> Amounts:
    require(len(found.pooling) == len(family.groups), "the amounts don't fit")
    require(not family.settings.is_shared or found.pooling == [1], "a shared one isn't pooled")
    return Amounts(
        pooling=np.array(found.pooling),
        shrinkage=np.array(found.shrinkage),
        pooled_shrinkage=found.pooled_shrinkage,
        borrows_spread=found.borrows_spread,
        is_for_few_rows=found.is_for_few_rows,
        scale=found.scale,
        ridge=found.ridge,
    )


def default_kind(totals: Totals) -> str:
    """For statistics that name no model."""
    if totals.feature_map.basis:
        return "fda"
    if totals.scatter == "diagonal":
        return "nb"
    return "qda" if isinstance(totals.gaps, Spent) and not totals.gaps.filling.is_shared else "lda"


def read(path: PathLike) -> Solution:
    totals, header, filled, calibration = stored.read(path)
    if header.model is None:
        return solve(totals, Settings(default_kind(totals)))
    with checking(Location.of(path)):
        settings = settings_of(header.model, len(totals.classes))
        check_kind(totals, settings)
        filled = filled or completed_for(totals, settings.structure)
        filled.totals.require("this model", *settings.scatters)
        plain = Family.of(Estimates.of(filled.totals, settings), settings)
        if isinstance(header.amounts, StoredAmounts):
            amounts = _amounts(header.amounts, plain)
        else:
            amounts = few_rows.by_threshold(plain)
    return solve_family(totals, filled, plain.with_amounts(amounts)).calibrated(calibration)
