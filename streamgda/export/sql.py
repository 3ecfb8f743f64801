"""A model as one DuckDB query.

Its steps name their columns by letter: k kept, c levels by number, x centred features,
z coordinates, g and v scores and log-posteriors before any calibration, s scores, e odds, r risks.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamgda.calibration.calibration import Calibrator
from streamgda.data.columns import ARRAY, as_names
from streamgda.data.types import ColumnNames
from streamgda.errors import InputError
from streamgda.export.sql_text import literal, name, number, select_list, total
from streamgda.features.feature_map import FeatureMap, Input
from streamgda.features.one_hot import Levels
from streamgda.model.classifier import Classifier
from streamgda.model.covariance import DiagonalCovariance
from streamgda.model.decision import Decision
from streamgda.model.model import Model, classifier_of
from streamgda.stats.categories import Categories
from streamgda.storage.gda.header import Term
from streamgda.storage.outputs import OutputKind, opens_with

SQL_FILE = OutputKind(
    "a SQL export", (".sql",), opens_with(rb'SELECT (k\d+ AS "([^"]|"")*",\s+)*CASE LEAST\(r0')
)


def _column(feature_map: FeatureMap, source: Input) -> str:
    """An input, from the table `t`."""
    vector, element = source
    if vector is ARRAY or element is None or element >= feature_map.widths.get(vector, 0):
        return f"t.{name(source.name)}"
    column = f"t.{name(vector)}"
    if vector not in feature_map.spark_vectors:
        return f"{column}[{element + 1}]"
    values = f'{column}."values"'
    stored_at = f"list_position({column}.indices, {element})"
    sparse = f"CASE WHEN {stored_at} > 0 THEN {values}[{stored_at}] ELSE 0 END"
    return f"""CASE WHEN {column}."type" = 0 THEN {sparse} ELSE {values}[{element + 1}] END"""


def _level_number(column: str, levels: Levels) -> str:
    """NULL for a value that is no level."""
    kind = levels.values.type
    value = f"CAST({column} AS FLOAT)" if kind == pa.float32() else column
    cases = " ".join(
        f"WHEN {literal(key, kind)} THEN {i}" for key, i in levels.values.slots.items()
    )
    of_values = f"CASE {value} {cases} END" if cases else "CAST(NULL AS INTEGER)"
    if not levels.has_null:
        return of_values
    is_missing = f"{column} IS NULL"
    if pa.types.is_floating(kind):
        is_missing += f" OR ISNAN({column})"
    return f"CASE WHEN {is_missing} THEN {len(levels.values)} ELSE {of_values} END"


def _inputs(classifier: Classifier, kept: Sequence[str]) -> dict[str, str]:
    feature_map = classifier.feature_map
    gaussians = classifier.gaussians
    columns = {f"k{i}": f"t.{name(column)}" for i, column in enumerate(kept)}
    sources = {source.name: source for source in feature_map.categorical_inputs}
    for i, table in enumerate((*gaussians.categories, *gaussians.encoded)):
        columns[f"c{i}"] = _level_number(_column(feature_map, sources[table.name]), table.seen)
    for j, source in enumerate(feature_map.gaussian_inputs):
        centre = number(gaussians.centre[j])
        columns[f"x{j}"] = f"CAST({_column(feature_map, source)} AS DOUBLE) - {centre}"
    return columns


def _indicators(classifier: Classifier) -> dict[str, str]:
    gaussians = classifier.gaussians
    tests = (
        f"c{i} = {level}"
        for i, levels in enumerate(classifier.one_hot, start=len(gaussians.categories))
        for level in range(len(levels))
    )
    return {
        f"x{j}": f"CAST({test} AS DOUBLE) - {number(gaussians.centre[j])}"
        for j, test in enumerate(tests, start=len(classifier.feature_map.features))
    }


def _level_terms(tables: Sequence[Categories], class_number: int) -> Iterator[str]:
    for i, table in enumerate(tables):
        logs = ", ".join(map(number, table.log_probabilities()[class_number]))
        if logs:
            yield f"COALESCE([{logs}][c{i} + 1], 0)"


def _log_joints(classifier: Classifier) -> tuple[dict[str, str], list[str]]:
    """The coordinates, and each class's score in terms of them or of the features."""
    gaussians = classifier.gaussians
    covariance = gaussians.covariance
    coordinates = {}
    if isinstance(covariance, DiagonalCovariance):
        axes = [f"x{j}" for j in range(len(gaussians.centre))]
        means = gaussians.offsets
        scales = np.broadcast_to(covariance.kept_factors(), means.shape)
    else:  # Distances in Fisher's coordinates keep their digits where a linear score may not.
        for i, loadings in enumerate(classifier.scalings.T):
            coordinates[f"z{i}"] = total([f"x{j} * {number(w)}" for j, w in enumerate(loadings)])
        axes = list(coordinates)
        means = gaussians.offsets @ classifier.scalings
        scales = np.ones_like(means)
    log_determinants = covariance.log_determinants - covariance.log_determinants[0]
    scores = []
    for k, constant in enumerate(classifier.decision.log_priors - log_determinants / 2):
        squares = [
            f"POWER(({axis} - {number(mean)}) * {number(scale)}, 2)"
            for axis, mean, scale in zip(axes, means[k], scales[k], strict=True)
        ]
        gaussian = f"{number(constant)} - {total(squares)} / 2"
        scores.append(total([gaussian, "complete", *_level_terms(gaussians.categories, k)]))
    return coordinates, scores


def _term(term: Term, value: str) -> str:
    """GREATEST and LEAST would turn NULL into a bound."""
    low = number(term.low)
    high = number(term.high)
    clipped = (
        f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"
    )
    return f"{number(term.weight / term.bend)} * LN(1 + {number(term.bend)} * {clipped})"


def _calibrated(
    scores: list[str], calibrator: Calibrator
) -> tuple[list[dict[str, str]], list[str]]:
    """The steps to the log-posteriors, and the new scores in terms of those."""
    numbers = range(len(scores))
    steps = [
        {f"g{k}": scores[k] for k in numbers},
        {"highest": f"GREATEST({', '.join(f'g{k}' for k in numbers)})"},
        {"log_total": f"LN({total([f'EXP(g{k} - highest)' for k in numbers])})"},
        {f"v{k}": f"g{k} - highest - log_total" for k in numbers},
    ]
    calibrated = [
        total([number(constant), "complete", *(_term(term, f"v{k}") for term in calibrator.terms)])
        for k, constant in enumerate(calibrator.constants)
    ]
    return steps, calibrated


def _risks(decision: Decision) -> list[str]:
    """Each prediction's expected cost, up to what they all share."""
    numbers = range(len(decision.classes))
    if decision.costs is None:
        return [f"-s{k}" for k in numbers]
    terms = [[f"-e{k}"] for k in numbers]
    for true, predicted, cost in decision.costs.changes():
        terms[predicted].append(f"e{true} * {number(cost - (true != predicted))}")
    return [total(own) for own in terms]


def _steps(classifier: Classifier) -> list[dict[str, str]]:
    """The columns that each nested query adds to those of the last."""
    decision = classifier.decision
    numbers = range(len(decision.classes))
    features = [f"x{j}" for j in range(len(classifier.gaussians.centre))]
    calibrating: list[dict[str, str]] = []
    if decision.calibrator:
        coordinates, scores = _log_joints(classifier.for_evidence)
        calibrating, scores = _calibrated(scores, decision.calibrator)
    else:
        coordinates, scores = _log_joints(classifier)
    risks = {f"r{k}": risk for k, risk in enumerate(_risks(decision))}
    steps = [
        _indicators(classifier),
        {"complete": f"NULLIF(0e0 * {total(features)}, 'NaN')", **coordinates},
        *calibrating,
        {f"s{k}": scores[k] for k in numbers},
        {"top": f"GREATEST({', '.join(f's{k}' for k in numbers)})"},
        {f"e{k}": f"EXP(s{k} - top)" for k in numbers},
        {"total": total([f"e{k}" for k in numbers]), **risks},
    ]
    return [step for step in steps if step]


def _outputs(decision: Decision) -> dict[str, str]:
    classes = decision.classes
    cases = " ".join(
        f"WHEN r{k} THEN {literal(key, classes.type)}" for key, k in classes.slots.items()
    )
    least_risk = f"LEAST({', '.join(f'r{k}' for k in range(len(classes)))})"
    proba = {f"proba_{label}": f"e{k} / total" for k, label in enumerate(classes.to_text())}
    return {"prediction": f"CASE {least_risk} {cases} END", **proba}


def to_sql(model: Model, table: str = "data", keep: ColumnNames | None = None) -> str:
    """A DuckDB query for the columns of `score`, with NULL for a row that lacks a feature.

    A value that fitting never saw leaves a row without its column's indicators.

    Args:
        model: LDA or naive Bayes.
        table: What the query reads. A dot parts a schema from a table.
        keep: Columns of that table to copy.
    """
    classifier = classifier_of(model)
    classifier.feature_map.refuse_basis("Export", "Score with the library, from its .gda file")
    gaussians = classifier.gaussians
    if not (gaussians.is_shared or isinstance(gaussians.covariance, DiagonalCovariance)):
        raise InputError("SQL export is for LDA and naive Bayes. Export this model as JSON.")
    kept = as_names(keep)
    outputs = _outputs(classifier.decision)
    if clash := next((column for column in kept if column in outputs), None):
        raise InputError(f"The kept column {clash!r} has the name of an output. Don't keep it.")
    read = {*classifier.feature_map.names, *kept}
    if len({column.lower() for column in read}) < len(read):
        raise InputError("Some column names differ only in case, which SQL ignores. Rename them.")

    source = ".".join(map(name, table.split(".")))
    query = f"SELECT {select_list(_inputs(classifier, kept))}\n  FROM {source} AS t"
    for step in _steps(classifier):
        query = f"SELECT *, {select_list(step)}\n  FROM ({query})"
    final = {column: f"k{i}" for i, column in enumerate(kept)} | outputs
    aliased = {name(column): expression for column, expression in final.items()}
    return f"SELECT {select_list(aliased)}\n  FROM ({query})"
