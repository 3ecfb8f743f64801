"""What a model was fitted on and what was done to it, as JSON and as text."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np

from streamgda.core.family import Family
from streamgda.core.fisher import Fisher
from streamgda.core.settings import CORNERS, Settings
from streamgda.core.stats import Stats
from streamgda.core.whitening import Whitening
from streamgda.errors import listing
from streamgda.formats import text
from streamgda.formats.labels import to_json
from streamgda.kernels.moments import Floats

_NAMES = {"lda": "LDA", "qda": "QDA", "nb": "naive Bayes"}


def title(pooling: float, shrinkage: Any) -> str:
    """Named for what the model is, whichever corner it started from."""
    low, high = np.min(shrinkage), np.max(shrinkage)
    kind = "lda" if pooling == 1 else "nb" if low == 1 else "qda"
    if low == high and (pooling, low) == CORNERS[kind]:
        return _NAMES[kind]
    amount = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
    return f"{_NAMES[kind]} with pooling {pooling:.3g} and shrinkage {amount}"


def separation_note(features: Sequence[str], solved: Whitening) -> str:
    return (
        f"The classes are separated perfectly by {listing(compress(features, solved.separating))}, "
        "with no spread within a class. If that is the label leaking, exclude it."
    )


def _notes(stats: Stats, family: Family, solved: Whitening) -> list[str]:
    features, notes = stats.inputs.features, []
    if family.is_scarce:
        notes.append("There are fewer rows than features plus classes, so shrinkage is automatic.")
    if solved.constant.any():
        notes.append(f"Constant, so ignored: {listing(compress(features, solved.constant), 50)}.")
    if redundant := np.count_nonzero(~solved.kept) - np.count_nonzero(solved.constant):
        columns = listing(compress(features, solved.collinear), 50)
        notes.append(f"Collinear, so {redundant} redundant direction(s) are ignored: {columns}.")
    if solved.separating.any():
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
    ledger, amounts = stats.ledger, family.shrinkage
    return {
        "kind": settings.kind,
        "pooling": family.pooling,
        "shrinkage": amounts.tolist() if np.ptp(amounts) else float(amounts[0]),
        "shrink_to": settings.shrink_to,
        "unbiased": settings.unbiased,
        "n_components": settings.n_components,
        "costs": settings.costs,
        "scatter": stats.scatter,
        "label": ledger.label,
        "files": len(ledger.files),
        "rows": stats.rows,
        "unlabelled_rows": ledger.unlabelled,
        "weightless_rows": ledger.weightless,
        "incomplete_rows": dict(sorted(ledger.incomplete.items())),
        "classes": [to_json(label) for label in stats.classes],
        "counts": [int(count) if count.is_integer() else count for count in stats.counts.tolist()],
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


def left_out_lines(facts: dict[str, Any]) -> list[str]:
    """Every column and row that wasn't used."""
    by_reason = defaultdict(list)
    for name, reason in facts["left_out"].items():
        by_reason[reason].append(name)
    lines = [f"Left out, {text.printable(why)}: {_abridged(v)}" for why, v in by_reason.items()]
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
