"""What a model was fitted on and what was done to it, as JSON and as text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from streamgda import text
from streamgda.data.labels import to_json
from streamgda.errors import listing
from streamgda.features.basis import Basis
from streamgda.kernels.arrays import Floats
from streamgda.model.notes import notes, span
from streamgda.model.settings import CORNERS
from streamgda.model.solve import Solution
from streamgda.stats.ledger import Ledger
from streamgda.storage.gda.header import Filling
from streamgda.text import Json

_NAMES = {"lda": "LDA", "qda": "QDA", "nb": "naive Bayes"}
_TEXT_LEFT_OUT = "not numeric (string)"


def one_or_each(amounts: Floats) -> float | Floats:
    return amounts.copy() if np.ptp(amounts) else float(amounts[0])


def title(solution: Solution) -> str:
    name = _name(solution)
    is_remarkable = solution.classifier.decision.calibration and not solution.settings.is_flexible
    return f"calibrated {name}" if is_remarkable else name


def _name(solution: Solution) -> str:
    """For what the model is, whichever corner it started from."""
    if basis := solution.totals.feature_map.basis:
        return "FDA" if len(basis.functions.landmarks) else "additive FDA"
    pooling = solution.family.amounts.pooling
    shrinkage = solution.family.amounts.shrinkage
    kind = "nb" if np.min(shrinkage) == 1 else "qda"
    if np.min(pooling) == 1:
        kind = "lda"
    corner_pooling, corner_shrinkage = CORNERS[kind]
    if np.all(pooling == corner_pooling) and np.all(shrinkage == corner_shrinkage):
        return _NAMES[kind]
    return f"{_NAMES[kind]} with pooling {span(pooling)} and shrinkage {span(shrinkage)}"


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


def _iterations(filling: Filling) -> dict[str, Json]:
    return {
        "iterations": filling.iterations,
        "passes": filling.passes,
        "converged": filling.has_converged,
    }


def _basis(basis: Basis) -> dict[str, Json]:
    return {
        "ramps": len(basis.functions.ramps),
        "landmarks": len(basis.functions.landmarks),
        "penalty": basis.penalty,
        "influence": dict(basis.ranked_columns),
    }


def describe(solution: Solution) -> dict[str, Json]:
    totals = solution.totals
    ledger = totals.ledger
    family = solution.family
    decision = solution.classifier.decision
    filling = solution.completed.filling
    basis = totals.feature_map.basis
    return {
        "kind": family.settings.kind,
        "pooling": np.asarray(one_or_each(family.amounts.pooling)).tolist(),
        "shrinkage": np.asarray(one_or_each(family.amounts.shrinkage)).tolist(),
        "pooled_shrinkage": family.amounts.pooled_shrinkage,
        "shrink_to": family.settings.shrink_to,
        "unbiased": family.settings.unbiased,
        "n_components": family.settings.n_components,
        "costs": decision.costs.to_json() if decision.costs else None,
        "basis": _basis(basis) if basis else None,
        "calibration": {"rows": decision.calibration.rows} if decision.calibration else None,
        "scatter": totals.scatter,
        "label": ledger.label,
        "files": len(ledger.files),
        "passed_over": dict(ledger.passed_over),
        "rows": totals.rows,
        "unlabelled_rows": ledger.unlabelled,
        "weightless_rows": ledger.weightless,
        "incomplete_rows": dict(sorted(ledger.incomplete.items())),
        "added": ledger.added._asdict() if ledger.added else None,
        "missing": dict(filling.shares) if filling else {},
        "em": _iterations(filling) if filling and filling.iterations else None,
        "classes": [to_json(label) for label in decision.labels],
        "counts": list(map(text.count, family.estimates.counts.tolist())),
        "priors": decision.priors.tolist(),
        "normalize": totals.feature_map.normalizes,
        "features": list(totals.feature_map.titles),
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
    if _TEXT_LEFT_OUT in ledger.left_out.values():
        yield 'To use the text columns, pass categorical="auto" (--categorical auto).'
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
    name = title(solution)
    label = f" for {ledger.label!r}" if ledger.label else ""
    files = f" in {len(ledger.files):,} file(s)" if ledger.files else ""
    return f"{name[0].upper()}{name[1:]}{label}, fitted on {solution.totals.rows:,} rows{files}"


def _added_lines(ledger: Ledger) -> Iterator[str]:
    if ledger.added is not None:
        rows, files = ledger.added
        yield f"This run added {rows:,} rows from {files:,} new file(s) to the state."


def _percent(share: float) -> str:
    """A few gaps don't round to none, nor nearly all to all."""
    if 0.0005 <= share <= 0.9995 or share == 1:
        return f"{share:.1%}"
    return "under 0.1%" if share < 0.5 else "over 99.9%"


def _gap_lines(filling: Filling | None) -> Iterator[str]:
    if filling is None or not filling.shares:
        return
    by_share = defaultdict(list)
    for name in sorted(filling.shares, key=lambda name: -round(filling.shares[name], 3)):
        by_share[_percent(filling.shares[name])].append(name)
    each = "; ".join(f"{_abridged(names)} {share}" for share, names in by_share.items())
    yield f"Missing: {each}"
    if filling.iterations and filling.has_converged:
        passes = f" and {filling.passes:,} passes over the source" if filling.passes > 1 else ""
        yield f"Incomplete rows count, by EM, in {filling.iterations:,} iterations{passes}."


def _basis_lines(basis: Basis) -> Iterator[str]:
    functions = basis.functions
    yield (
        f"Basis: {len(functions.ramps):,} ramps and {len(functions.landmarks):,} landmarks, with "
        f"a penalty of {basis.penalty:.3g}"
    )
    first = [f"{column} {share:.0%}" for column, share in basis.ranked_columns[:8] if share >= 0.01]
    if first:
        yield f"Columns that matter most: {text.printable(', '.join(first))}"


def _details(solution: Solution) -> Iterator[str]:
    feature_map = solution.totals.feature_map
    if numbers := feature_map.titles:
        yield f"Features ({len(numbers):,}): {_abridged(numbers)}"
    if feature_map.normalizes:
        yield "Each row's features are scaled to unit length."
    if counted := feature_map.categorical:
        yield f"Categorical ({len(counted):,}): {_abridged(counted)}"
    if feature_map.basis:
        yield from _basis_lines(feature_map.basis)
    yield from _gap_lines(solution.completed.filling)
    yield from left_out_lines(solution.totals.ledger)
    yield from notes(solution)
    if n_components := solution.classifier.gaussians.n_components:
        yield f"It classifies in the first {n_components} of Fisher's coordinates."
    if calibration := solution.classifier.decision.calibration:
        yield f"Probabilities are calibrated on {calibration.rows:,} held-out rows."
    if solution.classifier.decision.costs:
        yield "Predictions minimise the expected cost."


def render(solution: Solution) -> str:
    decision = solution.classifier.decision
    names = (str(to_json(label)) for label in decision.labels)
    counts = map(text.count, solution.family.estimates.counts.tolist())
    classes = zip(names, counts, decision.priors.tolist(), strict=True)
    sections = [
        "\n".join([heading(solution), *_added_lines(solution.totals.ledger)]),
        text.table(["class", "count", "prior"], classes),
        "\n".join(_details(solution)),
    ]
    coordinates = _coordinates(solution)
    if coordinates and coordinates["variance_share"]:
        lines = enumerate(zip(*coordinates.values(), strict=True), 1)
        header = ["coordinate", "share of variance", "canonical correlation", "Wilks' lambda"]
        sections.append(text.table(header, ((f"ld{i}", *line) for i, line in lines), most=10))
    return "\n\n".join(sections)
