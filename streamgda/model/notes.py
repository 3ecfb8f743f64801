"""What the default rules did to a model, and what looks wrong with its rows, in sentences."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from streamgda.errors import SeparationWarning, listing
from streamgda.features.one_hot import most_levels
from streamgda.kernels.arrays import Floats, Mask
from streamgda.model.solve import Solution
from streamgda.stats.categories import Categories
from streamgda.storage.gda.header import Filling

_SPELLINGS_OF_A_GAP = ("NA", "N/A", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N")
_ONE_ROW = (
    "Every class has one row, so nothing shows how a class varies, and the nearest row decides. "
    "Add rows, or choose another label if this one is an ID."
)


def span(amounts: float | Floats) -> str:
    low = f"{np.min(amounts):.3g}"
    high = f"{np.max(amounts):.3g}"
    return low if low == high else f"{low} to {high}"


def _columns(solution: Solution, features: Mask) -> list[str]:
    """The inputs that some features come from."""
    classifier = solution.classifier
    if basis := classifier.feature_map.basis:
        functions = basis.functions
        inputs = functions.columns(classifier.feature_map.columns_of_numbers)
        of_ramps = (inputs[functions.curves[ramp.curve].column] for ramp in functions.ramps)
        return list(dict.fromkeys(compress(of_ramps, features)))
    owners = [levels.column for levels in classifier.one_hot for _ in range(len(levels))]
    return list(dict.fromkeys(compress([*classifier.feature_map.features, *owners], features)))


def _has_one_row_a_class(solution: Solution) -> bool:
    estimates = solution.family.estimates
    return len(estimates.rows) > 1 and estimates.rows.max() == 1 and estimates.moments.width > 0


def _gives_the_class_away(table: Categories, rows: float) -> bool:
    """Whether each value belongs to one class. An ID's do too, but they don't repeat."""
    if not table.levels or rows < 2 * len(table.seen):
        return False
    if (np.count_nonzero(table.counts, axis=0) > 1).any():
        return False
    classes_with_values = np.count_nonzero(table.counts.any(axis=1))
    if np.count_nonzero(table.nulls) > 1:
        return bool(classes_with_values > 1 and table.nulls.sum() < table.counts.sum())
    return bool(np.count_nonzero(table.weights.any(axis=1)) > 1 and _nulls_are_apart(table))


def _nulls_are_apart(table: Categories) -> bool:
    """With values in only one class, whether null tells the others from it."""
    has_values = table.counts.any(axis=1)
    return bool(np.count_nonzero(has_values) > 1 or not table.nulls[has_values].any())


def _separation_note(solution: Solution) -> str | None:
    rows = solution.family.estimates.rows.sum()
    weight = solution.family.estimates.counts.sum()
    tables = solution.totals.categories
    if solution.totals.feature_map.basis:  # It counts only the common levels.
        tables = tuple(table for table in tables if table.weights.sum() > 0.99 * weight)
    leaks = [table.name for table in tables if _gives_the_class_away(table, rows)]
    columns = dict.fromkeys([*_columns(solution, solution.singularities.separating), *leaks])
    if not columns or _has_one_row_a_class(solution):
        return None
    return (
        f"The classes are separated perfectly by {listing(columns)}, with no spread within a "
        "class. If that is the label leaking, exclude it."
    )


def _lookalikes_note(solution: Solution) -> str | None:
    spellings = defaultdict(list)
    for label in solution.classifier.decision.classes.slots:
        if isinstance(label, str):
            spellings["".join(label.split()).casefold()].append(label)
    groups = [listing(labels) for labels in spellings.values() if len(labels) > 1]
    if not groups:
        return None
    more = f"; and {len(groups) - 3:,} more" if len(groups) > 3 else ""
    return (
        f"Some labels differ only in case or spaces, and are separate classes: "
        f"{'; '.join(groups[:3])}{more}. If they mean the same, spell them alike."
    )


def _unconverged_note(filling: Filling | None) -> str | None:
    if filling is None or filling.has_converged:
        return None
    return (
        f"EM didn't converge in {filling.iterations:,} iterations, so the model may be far from "
        "the most likely one. Exclude the columns that are seldom seen, or mend any wild values."
    )


def _late_classes_note(solution: Solution) -> str | None:
    basis = solution.totals.feature_map.basis
    if basis is None:
        return None
    classes = solution.classifier.decision.classes
    is_late = basis.calibration.places_of(classes) < 0
    if not is_late.any():
        return None
    names = listing(compress(classes.to_text(), is_late))
    return (
        f"The basis was learnt before there were rows of {names}, so it may tell those poorly. Fit "
        "all the rows anew; for a state, pass rebuild=True (--rebuild)."
    )


def warnings_of(solution: Solution) -> Iterator[Warning]:
    if _has_one_row_a_class(solution):
        yield UserWarning(_ONE_ROW)
    if separation := _separation_note(solution):
        yield SeparationWarning(separation)
    unconverged = _unconverged_note(solution.completed.filling)
    for note in (_lookalikes_note(solution), unconverged, _late_classes_note(solution)):
        if note:
            yield UserWarning(note)


def _few_rows_note(solution: Solution) -> str:
    family = solution.family
    amounts = family.amounts
    done = []
    if family.settings.pooling is None and not family.settings.is_shared and amounts.pooling.any():
        is_pooled = amounts.pooling > 0
        names = listing(compress(solution.classifier.decision.classes.to_text(), is_pooled))
        done.append(f"{names} are pooled by {span(amounts.pooling[is_pooled])}")
    if amounts.pooled_shrinkage:
        done.append(f"the pooled covariance is shrunk by {amounts.pooled_shrinkage:.3g}")
    if amounts.shrinkage.any():
        done.append(f"shrinkage is automatic, at {span(amounts.shrinkage)}")
    return (
        f"The rows are few for {family.estimates.varying_features:,} features, so "
        f"{', and '.join(done)}. shrinkage=0 gives the plain maximum-likelihood model."
    )


def _gap_notes(filling: Filling) -> Iterator[str]:
    if never := [name for name in filling.ignored if filling.shares.get(name) == 1]:
        yield f"Never seen, so ignored: {listing(never, 50)}."
    if hardly := [name for name in filling.ignored if filling.shares.get(name) != 1]:
        yield f"Seen in too few rows to show any spread, so ignored: {listing(hardly, 50)}."
    if filling.scarce:
        yield (
            "Seen in too few rows to relate to the other columns, so filled without them: "
            f"{listing(filling.scarce, 50)}."
        )
    if filling.borrowed:
        cases = [f"{listing(columns)} in {name!r}" for name, columns in filling.borrowed.items()]
        more = f"; and in {len(cases) - 8:,} more" if len(cases) > 8 else ""
        seldom = "Never" if filling.is_shared or filling.is_diagonal else "Never or too seldom"
        yield (
            f"{seldom} seen in a class, so estimated there from the other classes: "
            f"{'; '.join(cases[:8])}{more}."
        )
    if filling.apart:
        pairs = [(first, second) for first, others in filling.apart.items() for second in others]
        yield (
            "Never or too seldom seen together, so taken as independent given the other columns: "
            f"{listing(pairs)}."
        )
    if filling.has_prior:
        yield (
            "Too few rows have some sets of columns together for a most likely covariance to "
            "exist, so EM weakens the correlations by a prior."
        )


def _level_notes(solution: Solution) -> Iterator[str]:
    classifier = solution.classifier
    vocabularies = {"the label": classifier.decision.classes}
    vocabularies |= {repr(table.name): table.levels for table in solution.totals.categories}
    for spelling in _SPELLINGS_OF_A_GAP:
        if holders := [name for name, own in vocabularies.items() if spelling in own.slots]:
            yield (
                f"{spelling!r} is taken as a value of {', '.join(holders)}. If it marks a missing "
                f"one, make it null; for CSV, pass csv={{'nullstr': {spelling!r}}}."
            )
    estimates = solution.family.estimates
    row_weight = estimates.counts.sum() / estimates.rows.sum()
    tables = classifier.gaussians.encoded
    if lone := [t.name for t in tables if (t.seen_counts.sum(axis=0) < 1.5 * row_weight).any()]:
        yield (
            f"Only one row has some level of {listing(lone)}, so the covariance shows that row. "
            "Group rare levels before handing the model on."
        )


def _counted_note(solution: Solution) -> str | None:
    tables = solution.classifier.gaussians.categories
    if not tables or solution.family.settings.is_diagonal:
        return None
    most = most_levels(len(solution.totals.categories))
    many = [table.name for table in tables if len(table.seen) > most]
    others = [table.name for table in tables if len(table.seen) <= most]
    reasons = [f"{listing(many)}, with too many levels (over {most})"] if many else []
    reasons += [f"{listing(others)}, which these statistics only count"] if others else []
    return f"Counted outside the covariance, as independent within a class: {'; '.join(reasons)}."


def _singular_notes(solution: Solution) -> Iterator[str]:
    found = solution.singularities
    filling = solution.completed.filling
    told = set(filling.ignored if filling else ())
    is_dead = solution.family.estimates.least_units > 0
    if dead := _columns(solution, is_dead):
        yield (
            "Too small to register beside the other elements, so taken as constant: "
            f"{listing(dead, 50)}. If they have units of their own, give them as separate columns."
        )
    told.update(dead)
    if constant := [name for name in _columns(solution, found.constant) if name not in told]:
        yield f"Constant, so ignored: {listing(constant, 50)}."
    if found.redundant:
        combinations = "combination of them is" if found.redundant == 1 else "combinations are"
        yield (
            f"Collinear: {listing(_columns(solution, found.collinear), 50)}. None is dropped; only "
            f"{found.redundant} redundant {combinations} ignored."
        )
    if found.filled.any():
        classes = listing(compress(solution.classifier.decision.classes.to_text(), found.filled))
        yield (
            f"Singular classes take the pooled variance in up to {found.filled.max()} "
            f"direction(s) in which they don't vary: {classes}."
        )


def notes(solution: Solution) -> Iterator[str]:
    family = solution.family
    if family.amounts.is_for_few_rows and not _has_one_row_a_class(solution):
        yield _few_rows_note(solution)
    if family.amounts.borrows_spread:
        columns = listing(_columns(solution, family.estimates.borrowable_variances > 0))
        yield f"Without spread in any class, so given that of the class means: {columns}."
    if filling := solution.completed.filling:
        yield from _gap_notes(filling)
    if counted := _counted_note(solution):
        yield counted
    yield from _level_notes(solution)
    yield from _singular_notes(solution)
    yield from map(str, warnings_of(solution))
