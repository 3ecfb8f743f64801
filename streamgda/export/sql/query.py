"""The whole query: from the likelihoods to probabilities and a prediction."""

from collections.abc import Iterator, Sequence

from streamgda.calibration.calibration import Calibrator
from streamgda.data.columns import as_names
from streamgda.data.types import ColumnNames
from streamgda.errors import InputError
from streamgda.export.gaps import GapPlan
from streamgda.export.sql import likelihoods
from streamgda.export.sql.inputs import reading
from streamgda.export.sql.text import (
    Query,
    clipped,
    literal,
    name,
    number,
    select_list,
    total,
    weighted_sum,
)
from streamgda.model.classifier import Classifier
from streamgda.model.covariance import DiagonalCovariance
from streamgda.model.decision import Decision
from streamgda.model.effects import is_additive
from streamgda.model.flexible import FlexibleClassifier
from streamgda.model.model import Model, solution_of
from streamgda.storage.outputs import OutputKind, opens_with

SQL_FILE = OutputKind(
    "a SQL export", (".sql",), opens_with(rb'SELECT (k\d+ AS "([^"]|"")*",\s+)*CASE LEAST\(r0')
)


_MOST_LOOSE = 32


def _calibrated(
    query: Query, calibrator: Calibrator, joints: Sequence[str], fitted: Sequence[str]
) -> Iterator[str]:
    before = query.add_numbered("g", joints)
    query.add({"highest": f"GREATEST({', '.join(before)})"})
    query.add({"log_total": f"LN({total([f'EXP({g} - highest)' for g in before])})"})
    log_posteriors = query.add_numbered("v", (f"{g} - highest - log_total" for g in before))
    mix = calibrator.calibration.mix
    for k, constant in enumerate(calibrator.constants):
        parts = [weighted_sum(fitted[: mix.shape[1]], mix[k], constant), "0e0 * log_total"]
        for term in calibrator.terms:
            value = (fitted if term.score == "fitted" else log_posteriors)[k]
            bent = f"LN(1 + {number(term.bend)} * {clipped(value, term.low, term.high)})"
            parts.append(f"{number(term.weight / term.bend)} * {bent}")
        yield total(parts)


def _risks(decision: Decision) -> list[str]:
    """Each prediction's expected cost, up to what they all share."""
    numbers = range(len(decision.classes))
    if decision.costs is None:
        return [f"-s{k}" for k in numbers]
    terms = [[f"-e{k}"] for k in numbers]
    for true, predicted, cost in decision.costs.changes():
        terms[predicted].append(f"e{true} * {number(cost - (true != predicted))}")
    return [total(own) for own in terms]


def _decide(query: Query, decision: Decision, logs: Sequence[str], fitted: Sequence[str]) -> None:
    priors = decision.log_priors_of_gaussians
    joints = [f"fits + {number(prior)} + {own}" for prior, own in zip(priors, logs, strict=True)]
    if decision.calibrator:
        joints = list(_calibrated(query, decision.calibrator, joints, fitted))
    scores = query.add_numbered("s", joints)
    query.add({"top": f"GREATEST({', '.join(scores)})"})
    odds = query.add_numbered("e", (f"EXP({score} - top)" for score in scores))
    query.add({"total": total(odds), **{f"r{k}": own for k, own in enumerate(_risks(decision))}})


def _outputs(decision: Decision) -> dict[str, str]:
    classes = decision.classes
    cases = " ".join(
        f"WHEN r{k} THEN {literal(key, classes.type)}" for key, k in classes.slots.items()
    )
    least_risk = f"LEAST({', '.join(f'r{k}' for k in range(len(classes)))})"
    proba = {f"proba_{label}": f"e{k} / total" for k, label in enumerate(classes.to_text())}
    return {"prediction": f"CASE {least_risk} {cases} END", **proba}


def _require_sql_can_say(classifier: Classifier, kept: Sequence[str]) -> None:
    gaussians = classifier.gaussians
    is_simple = gaussians.is_shared or isinstance(gaussians.covariance, DiagonalCovariance)
    has_bumps = isinstance(classifier, FlexibleClassifier) and not is_additive(classifier)
    if has_bumps or not is_simple:
        raise InputError(
            "SQL export is for LDA and naive Bayes, and for fda with landmarks=0. Export this "
            "model as ONNX or JSON."
        )
    outputs = _outputs(classifier.decision)
    if clash := next((column for column in kept if column in outputs), None):
        raise InputError(f"The kept column {clash!r} has the name of an output. Don't keep it.")
    read = {*classifier.feature_map.names, *kept}
    if len({column.lower() for column in read}) < len(read):
        raise InputError("Some column names differ only in case, which SQL ignores. Rename them.")


def coverage_of_sql(model: Model) -> str:
    return GapPlan.of(solution_of(model), _MOST_LOOSE).sentence("NULL")


def to_sql(model: Model, table: str = "data", keep: ColumnNames | None = None) -> str:
    """A DuckDB query for the columns of `score`, with NULL for a row that it can't score.

    Its closing comment says what share of the fitted rows it scores.

    Args:
        model: LDA, naive Bayes, or the additive model.
        table: What the query reads. A dot parts a schema from a table.
        keep: Columns of that table to copy.
    """
    solution = solution_of(model)
    classifier = solution.classifier
    kept = as_names(keep)
    _require_sql_can_say(classifier, kept)

    query, numbers, level_numbers = reading(
        table, kept, classifier.feature_map, [*classifier.counted, *classifier.indicated]
    )
    if isinstance(classifier, FlexibleClassifier):
        logs, fitted = likelihoods.of_additive_model(query, classifier, numbers, level_numbers)
    else:
        plan = GapPlan.of(solution, _MOST_LOOSE)
        logs = likelihoods.of_gaussians(query, classifier, plan, numbers, level_numbers)
        fitted = []
    _decide(query, classifier.decision, logs, fitted)

    final = {column: f"k{i}" for i, column in enumerate(kept)} | _outputs(classifier.decision)
    aliased = {name(column): expression for column, expression in final.items()}
    return f"SELECT {select_list(aliased)}\n  FROM ({query.text})\n/* {coverage_of_sql(model)} */"
