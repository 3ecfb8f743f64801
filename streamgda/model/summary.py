"""What a model was fitted on and what was done to it, as JSON and as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby

import numpy as np

from streamgda import text
from streamgda.data.labels import to_json
from streamgda.errors import SeparationWarning, listing
from streamgda.kernels.arrays import Floats
from streamgda.model.settings import CORNERS
from streamgda.model.solve import Solution
from streamgda.stats.ledger import Ledger
from streamgda.text import Json

_NAMES = {"lda": "LDA", "qda": "QDA", "nb": "naive Bayes"}
_ONE_ROW = (
    "Every class has one row, so nothing shows how a class varies, and the nearest row decides. "
    "Add rows, or choose another label if this one is an ID."
)


def one_or_each(amounts: Floats) -> float | Floats:
    return amounts.copy() if np.ptp(amounts) else float(amounts[0])


def _span(amounts: float | Floats) -> str:
    low = f"{np.min(amounts):.3g}"
    high = f"{np.max(amounts):.3g}"
    return low if low == high else f"{low} to {high}"


def title(pooling: float | Floats, shrinkage: float | Floats) -> str:
    """Named for what the model is, whichever corner it started from."""
    kind = "nb" if np.min(shrinkage) == 1 else "qda"
    if np.min(pooling) == 1:
        kind = "lda"
    corner_pooling, corner_shrinkage = CORNERS[kind]
    if np.all(pooling == corner_pooling) and np.all(shrinkage == corner_shrinkage):
        return _NAMES[kind]
    return f"{_NAMES[kind]} with pooling {_span(pooling)} and shrinkage {_span(shrinkage)}"


def _has_one_row_a_class(solution: Solution) -> bool:
    rows = solution.family.estimates.rows
    return len(rows) > 1 and rows.max() == 1 and solution.totals.moments.width > 0


def _separation_note(solution: Solution) -> str:
    columns = compress(solution.totals.feature_map.features, solution.singularities.separating)
    return (
        f"The classes are separated perfectly by {listing(columns)}, with no spread within a "
        "class. If that is the label leaking, exclude it."
    )


def warning(solution: Solution) -> Warning | None:
    if _has_one_row_a_class(solution):
        return UserWarning(_ONE_ROW)
    if solution.singularities.separating.any():
        return SeparationWarning(_separation_note(solution))
    return None


def _few_rows_note(solution: Solution) -> str:
    family = solution.family
    amounts = family.amounts
    done = []
    if family.settings.pooling is None and not family.settings.is_shared and amounts.pooling.any():
        is_pooled = amounts.pooling > 0
        names = listing(compress(solution.classifier.decision.classes.to_text(), is_pooled))
        done.append(f"{names} are pooled by {_span(amounts.pooling[is_pooled])}")
    if amounts.pooled_shrinkage:
        done.append(f"the pooled covariance is shrunk by {amounts.pooled_shrinkage:.3g}")
    if amounts.shrinkage.any():
        done.append(f"shrinkage is automatic, at {_span(amounts.shrinkage)}")
    return (
        f"The rows are few for {family.estimates.varying_features:,} features, so "
        f"{', and '.join(done)}. shrinkage=0 gives the plain maximum-likelihood model."
    )


def notes(solution: Solution) -> Iterator[str]:
    """What the default rules did."""
    features = solution.totals.feature_map.features
    family = solution.family
    found = solution.singularities
    if _has_one_row_a_class(solution):
        yield _ONE_ROW
    elif family.amounts.is_for_few_rows:
        yield _few_rows_note(solution)
    if family.amounts.borrows_spread:
        columns = listing(compress(features, family.estimates.borrowable_variances))
        yield f"Without spread in any class, so given that of the class means: {columns}."
    if found.constant.any():
        yield f"Constant, so ignored: {listing(compress(features, found.constant), 50)}."
    if found.redundant:
        columns = listing(compress(features, found.collinear), 50)
        yield f"Collinear, so {found.redundant} redundant direction(s) are ignored: {columns}."
    if found.separating.any() and not _has_one_row_a_class(solution):
        yield _separation_note(solution)
    if found.filled.any():
        classes = listing(compress(solution.classifier.decision.classes.to_text(), found.filled))
        yield (
            f"Singular classes take the pooled variance in up to {found.filled.max()} "
            f"direction(s) in which they don't vary: {classes}."
        )


def _coordinates(solution: Solution) -> dict[str, list[float]] | None:
    if not solution.classifier.gaussians.is_shared:
        return None
    ratios = solution.classifier.fisher.ratios * solution.family.estimates.correction
    return {
        "variance_share": (ratios / (ratios.sum() or 1)).tolist(),
        "canonical_correlation": np.sqrt(ratios / (1 + ratios)).tolist(),
        # Each is of that coordinate and all later ones; the first is the whole model's.
        "wilks_lambda": np.cumprod(1 / (1 + ratios[::-1]))[::-1].tolist(),
    }


def describe(solution: Solution) -> dict[str, Json]:
    totals = solution.totals
    ledger = totals.ledger
    family = solution.family
    decision = solution.classifier.decision
    return {
        "kind": family.settings.kind,
        "pooling": np.asarray(one_or_each(family.amounts.pooling)).tolist(),
        "shrinkage": np.asarray(one_or_each(family.amounts.shrinkage)).tolist(),
        "pooled_shrinkage": family.amounts.pooled_shrinkage,
        "shrink_to": family.settings.shrink_to,
        "unbiased": family.settings.unbiased,
        "n_components": family.settings.n_components,
        "costs": decision.costs.to_json() if decision.costs else None,
        "scatter": totals.scatter,
        "label": ledger.label,
        "files": len(ledger.files),
        "passed_over": dict(ledger.passed_over),
        "rows": totals.rows,
        "unlabelled_rows": ledger.unlabelled,
        "weightless_rows": ledger.weightless,
        "incomplete_rows": dict(sorted(ledger.incomplete.items())),
        "classes": [to_json(label) for label in decision.labels],
        "counts": list(map(text.count, family.estimates.counts.tolist())),
        "priors": decision.priors.tolist(),
        "features": list(totals.feature_map.features),
        "categorical": list(totals.feature_map.categorical),
        "left_out": dict(ledger.left_out),
        "notes": list(notes(solution)),
        "fisher": _coordinates(solution),
    }


def _abridged(names: Sequence[str]) -> str:
    """With a long run of numbered names as a range."""
    parts = []
    for stem, run in groupby(names, lambda name: name.rstrip("0123456789]")):
        members = list(run)
        numbers = [name[len(stem) :].rstrip("]") for name in members]
        counts_up = all(map(str.isdigit, numbers)) and (np.diff(list(map(int, numbers))) == 1).all()
        parts += [f"{members[0]} to {members[-1]}"] if len(members) > 8 and counts_up else members
    return text.printable(", ".join(parts))


def _by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[text.printable(reason)].append(name)
    return names


def left_out_lines(ledger: Ledger) -> Iterator[str]:
    """Every column, file and row that wasn't used."""
    for reason, columns in _by_reason(ledger.left_out).items():
        yield f"Left out, {reason}: {_abridged(columns)}"
    for reason, files in _by_reason(ledger.passed_over).items():
        yield f"Passed over, {reason}: {listing(files, 20)}"
    if ledger.unlabelled:
        yield f"Skipped {ledger.unlabelled:,} unlabelled rows."
    if ledger.weightless:
        yield f"Skipped {ledger.weightless:,} rows of weight 0."
    if ledger.incomplete:
        each = ", ".join(
            f"{rows:,} of {name!r}" for name, rows in sorted(ledger.incomplete.items())
        )
        yield f"Skipped {sum(ledger.incomplete.values()):,} incomplete rows: {each}."


def heading(solution: Solution) -> str:
    ledger = solution.totals.ledger
    name = title(solution.family.amounts.pooling, solution.family.amounts.shrinkage)
    label = f" for {ledger.label!r}" if ledger.label else ""
    files = f" in {len(ledger.files):,} file(s)" if ledger.files else ""
    return f"{name[0].upper()}{name[1:]}{label}, fitted on {solution.totals.rows:,} rows{files}"


def _details(solution: Solution) -> Iterator[str]:
    feature_map = solution.totals.feature_map
    if feature_map.features:
        yield f"Features ({len(feature_map.features):,}): {_abridged(feature_map.features)}"
    if counted := feature_map.categorical:
        yield f"Categorical ({len(counted):,}): {_abridged(counted)}"
    yield from left_out_lines(solution.totals.ledger)
    yield from notes(solution)
    if n_components := solution.classifier.gaussians.n_components:
        yield f"It classifies in the first {n_components} of Fisher's coordinates."
    if solution.classifier.decision.costs:
        yield "Predictions minimise the expected cost."


def render(solution: Solution) -> str:
    decision = solution.classifier.decision
    names = (str(to_json(label)) for label in decision.labels)
    counts = map(text.count, solution.family.estimates.counts.tolist())
    classes = zip(names, counts, decision.priors.tolist(), strict=True)
    sections = [
        heading(solution),
        text.table(["class", "count", "prior"], classes),
        "\n".join(_details(solution)),
    ]
    coordinates = _coordinates(solution)
    if coordinates and coordinates["variance_share"]:
        lines = enumerate(zip(*coordinates.values(), strict=True), 1)
        header = ["coordinate", "share of variance", "canonical correlation", "Wilks' lambda"]
        sections.append(text.table(header, ((f"ld{i}", *line) for i, line in lines), most=10))
    return "\n\n".join(sections)
