"""What a model was fitted on and what was done to it, as JSON and as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np

from streamgda import text
from streamgda.core.family import Family
from streamgda.core.fisher import Fisher
from streamgda.core.settings import CORNERS, Settings
from streamgda.core.stats import Stats
from streamgda.core.whitening import Whitening
from streamgda.data.labels import to_json
from streamgda.errors import listing
from streamgda.kernels.moments import Floats

_NAMES = {"lda": "LDA", "qda": "QDA", "nb": "naive Bayes"}


def one_or_each(amounts: Floats) -> float | Floats:
    return amounts.copy() if np.ptp(amounts) else float(amounts[0])


def _span(amounts: Any) -> str:
    low = f"{np.min(amounts):.3g}"
    high = f"{np.max(amounts):.3g}"
    return low if low == high else f"{low} to {high}"


def title(pooling: Any, shrinkage: Any) -> str:
    """Named for what the model is, whichever corner it started from."""
    kind = "lda" if np.min(pooling) == 1 else "nb" if np.min(shrinkage) == 1 else "qda"
    corner_pooling, corner_shrinkage = CORNERS[kind]
    if np.all(np.equal(pooling, corner_pooling)) and np.all(np.equal(shrinkage, corner_shrinkage)):
        return _NAMES[kind]
    return f"{_NAMES[kind]} with pooling {_span(pooling)} and shrinkage {_span(shrinkage)}"


def one_row_note(family: Family) -> str | None:
    if len(family.rows) == 1 or family.rows.max() > 1 or not family.moments.width:
        return None
    return (
        "Every class has one row, so nothing shows how a class varies, and the nearest row "
        "decides. Add rows, or choose another label if this one is an ID."
    )


def _few_rows_note(family: Family, classes: Sequence[str]) -> str:
    amounts = family.amounts
    features = np.count_nonzero(family.variances)
    done = []
    if family.settings.pooling is None and not family.is_shared and amounts.pooling.any():
        pooled = amounts.pooling > 0
        names = listing(compress(classes, pooled))
        done.append(f"{names} are pooled by {_span(amounts.pooling[pooled])}")
    if amounts.pooled_shrinkage:
        done.append(f"the pooled covariance is shrunk by {amounts.pooled_shrinkage:.3g}")
    if amounts.shrinkage.any():
        done.append(f"shrinkage is automatic, at {_span(amounts.shrinkage)}")
    return (
        f"The rows are few for {features:,} features, so {', and '.join(done)}. shrinkage=0 gives "
        "the plain maximum-likelihood model."
    )


def separation_note(features: Sequence[str], solved: Whitening) -> str:
    return (
        f"The classes are separated perfectly by {listing(compress(features, solved.separating))}, "
        "with no spread within a class. If that is the label leaking, exclude it."
    )


def _notes(stats: Stats, family: Family, solved: Whitening) -> list[str]:
    features = stats.inputs.features
    notes = []
    if one_row := one_row_note(family):
        notes.append(one_row)
    elif family.amounts.is_for_few_rows:
        notes.append(_few_rows_note(family, stats.vocabulary.sorted()[0].to_text()))
    if family.amounts.borrows_spread:
        columns = listing(compress(features, family.borrowable_variances))
        notes.append(f"Without spread in any class, so given that of the class means: {columns}.")
    if solved.constant.any():
        notes.append(f"Constant, so ignored: {listing(compress(features, solved.constant), 50)}.")
    if redundant := np.count_nonzero(~solved.kept) - np.count_nonzero(solved.constant):
        columns = listing(compress(features, solved.collinear), 50)
        notes.append(f"Collinear, so {redundant} redundant direction(s) are ignored: {columns}.")
    if solved.separating.any() and not one_row:
        notes.append(separation_note(features, solved))
    if solved.filled.any():
        classes = listing(compress(stats.vocabulary.sorted()[0].to_text(), solved.filled))
        notes.append(
            f"Singular classes take the pooled variance in up to {solved.filled.max()} "
            f"direction(s) in which they don't vary: {classes}."
        )
    return notes


def _coordinates(ratios: Floats) -> dict[str, Any]:
    return {
        "variance_share": (ratios / (ratios.sum() or 1)).tolist(),
        "canonical_correlation": np.sqrt(ratios / (1 + ratios)).tolist(),
        # Each is of that coordinate and all later ones; the first is the whole model's.
        "wilks_lambda": np.cumprod(1 / (1 + ratios[::-1]))[::-1].tolist(),
    }


def describe(
    stats: Stats,
    settings: Settings,
    family: Family,
    solved: Whitening,
    priors: Floats,
    fisher: Fisher | None,
) -> dict[str, Any]:
    ledger = stats.ledger
    amounts = family.amounts
    return {
        "kind": settings.kind,
        "pooling": np.asarray(one_or_each(amounts.pooling)).tolist(),
        "shrinkage": np.asarray(one_or_each(amounts.shrinkage)).tolist(),
        "pooled_shrinkage": amounts.pooled_shrinkage,
        "shrink_to": settings.shrink_to,
        "unbiased": settings.unbiased,
        "n_components": settings.n_components,
        "costs": settings.costs and settings.costs.to_json(),
        "scatter": stats.scatter,
        "label": ledger.label,
        "files": len(ledger.files),
        "passed_over": dict(ledger.passed_over),
        "rows": stats.rows,
        "unlabelled_rows": ledger.unlabelled,
        "weightless_rows": ledger.weightless,
        "incomplete_rows": dict(sorted(ledger.incomplete.items())),
        "classes": [to_json(label) for label in stats.classes],
        "counts": list(map(text.count, stats.counts.tolist())),
        "priors": priors.tolist(),
        "features": list(stats.inputs.features),
        "categorical": list(stats.inputs.categorical),
        "left_out": dict(ledger.left_out),
        "notes": _notes(stats, family, solved),
        "fisher": fisher and _coordinates(fisher.ratios * family.correction),
    }


def _abridged(names: Sequence[str]) -> str:
    """With the elements of a vector as a range."""
    parts = []
    for stem, run in groupby(names, lambda name: name.rstrip("0123456789]")):
        members = list(run)
        numbers = [name[len(stem) :].rstrip("]") for name in members]
        counting = all(map(str.isdigit, numbers)) and (np.diff(list(map(int, numbers))) == 1).all()
        parts += [f"{members[0]} to {members[-1]}"] if len(members) > 8 and counting else members
    return text.printable(", ".join(parts))


def _by_reason(reasons: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[text.printable(reason)].append(name)
    yield from names.items()


def left_out_lines(facts: dict[str, Any]) -> list[str]:
    """Every column, file and row that wasn't used."""
    lines = [f"Left out, {why}: {_abridged(names)}" for why, names in _by_reason(facts["left_out"])]
    for reason, names in _by_reason(facts["passed_over"]):
        lines.append(f"Passed over, {reason}: {listing(names, 20)}")
    if facts["unlabelled_rows"]:
        lines.append(f"Skipped {facts['unlabelled_rows']:,} unlabelled rows.")
    if facts["weightless_rows"]:
        lines.append(f"Skipped {facts['weightless_rows']:,} rows of weight 0.")
    if dropped := facts["incomplete_rows"]:
        each = ", ".join(f"{count:,} of {name!r}" for name, count in dropped.items())
        lines.append(f"Skipped {sum(dropped.values()):,} incomplete rows: {each}.")
    return lines


def heading(facts: dict[str, Any]) -> str:
    name = title(facts["pooling"], facts["shrinkage"])
    label = f" for {facts['label']!r}" if facts["label"] else ""
    files = f" in {facts['files']:,} file(s)" if facts["files"] else ""
    return f"{name[0].upper()}{name[1:]}{label}, fitted on {facts['rows']:,} rows{files}"


def render(facts: dict[str, Any]) -> str:
    classes = zip(map(str, facts["classes"]), facts["counts"], facts["priors"], strict=True)
    lines = [
        f"{name} ({len(facts[key]):,}): {_abridged(facts[key])}"
        for name, key in (("Features", "features"), ("Categorical", "categorical"))
        if facts[key]
    ]
    lines += left_out_lines(facts) + facts["notes"]
    if facts["n_components"]:
        lines.append(f"It classifies in the first {facts['n_components']} of Fisher's coordinates.")
    if facts["costs"]:
        lines.append("Predictions minimise the expected cost.")
    sections = [heading(facts), text.table(["class", "count", "prior"], classes), "\n".join(lines)]
    if facts["fisher"] and facts["fisher"]["variance_share"]:
        columns = facts["fisher"].values()
        rows = ((f"ld{i}", *row) for i, row in enumerate(zip(*columns, strict=True), 1))
        header = ["coordinate", "share of variance", "canonical correlation", "Wilks' lambda"]
        sections.append(text.table(header, rows, most=10))
    return "\n\n".join(sections)
