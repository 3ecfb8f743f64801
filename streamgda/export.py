"""Models as JSON parameters or as SQL, to run without this library."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamgda.core.model import Model
from streamgda.data.labels import to_json as label_to_json
from streamgda.data.labels import to_text
from streamgda.errors import InputError
from streamgda.features.feature_map import as_names
from streamgda.storage.outputs import OutputKind, opens_with

_FORMULA = (
    "z is whitening[g] times (x - centre - offsets[k]): a matrix product, or element by element if "
    "whitening[g] is a vector. g is 0 if there is one whitening, else k. score[k] = log(priors[k]) "
    "- (log_determinants[g] + sum(z**2)) / 2, plus log_probabilities[k][level] of each categorical "
    "column. The posteriors are softmax(score)."
)

JSON_FILE = OutputKind("a JSON export", (".json",), opens_with(rb'\{"kind": "\w+", "formula": '))
SQL_FILE = OutputKind(
    "a SQL export", (".sql",), opens_with(rb'SELECT (k\d+ AS "([^"]|"")*",\s+)*CASE LEAST\(r0')
)


def parameters(model: Model) -> dict[str, Any]:
    """Everything needed to score complete rows, with the formula."""
    solved = model.solved
    dense = not model.family.is_diagonal
    factors = solved.factors[:, solved.kept] if dense else solved.factors * solved.kept
    exported = {
        "kind": model.kind,
        "formula": _FORMULA,
        "classes": [label_to_json(label) for label in model.classes],
        "features": list(model.inputs.features),
        "priors": model.priors.tolist(),
        "costs": model.settings.costs and model.settings.costs.to_json(),
        "means": model.means.tolist(),
        "centre": model.centre.tolist(),
        "offsets": solved.means.tolist(),
        "whitening": factors.tolist(),
        "log_determinants": solved.log_determinants.tolist(),
        "categorical": {
            table.name: {
                "levels": [label_to_json(level) for level in table.levels.to_numpy()],
                "log_probabilities": table.log_probabilities().tolist(),
            }
            for table in model.categories
        },
    }
    if model.family.is_shared:
        intercepts = [value if np.isfinite(value) else None for value in model.intercept.tolist()]
        exported |= {"coef": model.coef.tolist(), "intercept": intercepts}
    return exported


def to_json(model: Model) -> str:
    return json.dumps(parameters(model), allow_nan=False)


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL can't spell {text!r}, which holds a NUL. Rename it, or export JSON.")
    return mark + text.replace(mark, mark * 2) + mark


def _name(name: str) -> str:
    return _quoted(name, '"')


def _number(value: float) -> str:
    """With an exponent, so that it is read as a double and not as a decimal."""
    if not np.isfinite(value):
        return f"CAST('{value}' AS DOUBLE)"
    return f"({np.format_float_scientific(value, trim='0')})"


def _literal(key: Any, kind: pa.DataType) -> str:
    if isinstance(key, float):
        return f"CAST({_number(key)} AS FLOAT)" if kind == pa.float32() else _number(key)
    if isinstance(key, int):
        return f"({key})".upper()
    if isinstance(key, bytes):
        return f"from_hex('{key.hex()}')"
    text = _quoted(to_text(key), "'")
    if isinstance(key, np.generic) and getattr(kind, "unit", "") == "ns" and key.item() % 1000:
        raise InputError(f"SQL times end at microseconds, unlike {text}. Export JSON instead.")
    if pa.types.is_timestamp(kind):
        return f"CAST({text[:-1]}+00' AS TIMESTAMPTZ)" if kind.tz else f"CAST({text} AS TIMESTAMP)"
    if pa.types.is_duration(kind):
        return f"to_microseconds({key // np.timedelta64(1, 'us')})"
    if kind == pa.uuid():
        return f"CAST({text} AS UUID)"
    if pa.types.is_decimal(kind):
        if not 0 <= kind.scale <= kind.precision <= 38:
            raise InputError(f"SQL has no type for {text} as {kind}. Export JSON instead.")
        return f"CAST('{key:f}' AS DECIMAL({kind.precision}, {kind.scale}))"
    if pa.types.is_temporal(kind):
        return f"{'DATE' if pa.types.is_date(kind) else 'TIME'} {text}"
    return text


def _sum(terms: Sequence[str]) -> str:
    """In halves: engines limit an expression's depth."""
    if len(terms) <= 8:
        return f"({' + '.join(terms) or _number(0)})"
    return f"({_sum(terms[: len(terms) // 2])} + {_sum(terms[len(terms) // 2 :])})"


def _column(model: Model, name: str) -> str:
    """An input, from the table `t`."""
    vector, _, element = name.rpartition("[")
    number = element.removesuffix("]")
    if not number.isdigit() or int(number) >= model.inputs.widths.get(vector, 0):
        return f"t.{_name(name)}"
    column = f"t.{_name(vector)}"
    place = int(number) + 1
    if vector not in model.inputs.spark_vectors:
        return f"{column}[{place}]"
    values = f'{column}."values"'
    stored_at = f"list_position({column}.indices, {number})"
    sparse = f"CASE WHEN {stored_at} > 0 THEN {values}[{stored_at}] ELSE 0 END"
    return f"""CASE WHEN {column}."type" = 0 THEN {sparse} ELSE {values}[{place}] END"""


def _risks(model: Model) -> list[str]:
    """Each prediction's expected cost, up to what they all share, from the odds `e`."""
    costs = model.settings.costs
    if costs is None:
        return [f"-s{k}" for k in range(len(model.classes))]
    terms = [[f"-e{k}"] for k in range(len(model.classes))]
    for true, predicted, cost in costs.changes():
        terms[predicted].append(f"e{true} * {_number(cost - (true != predicted))}")
    return [_sum(own) for own in terms]


def _log_joints(model: Model) -> tuple[dict[str, str], list[str]]:
    """Coordinates z of the centred features x, and each class's score in terms of both."""
    solved = model.solved
    coordinates = {}
    if model.family.is_diagonal:
        names = [f"x{j}" for j in range(len(model.centre))]
        means = solved.means
        scales = np.broadcast_to(solved.factors * solved.kept, solved.means.shape)
    else:  # Distances in Fisher's coordinates keep their digits where a linear score may not.
        for i, loadings in enumerate(model.scalings.T):
            coordinates[f"z{i}"] = _sum([f"x{j} * {_number(w)}" for j, w in enumerate(loadings)])
        names = list(coordinates)
        means = solved.means @ model.scalings
        scales = np.ones_like(means)
    constants = model.log_priors - (solved.log_determinants - solved.log_determinants[0]) / 2
    scores = []
    for k, constant in enumerate(constants):
        terms = zip(names, means[k], scales[k], strict=True)
        squares = [f"POWER(({x} - {_number(m)}) * {_number(s)}, 2)" for x, m, s in terms]
        levels = []
        for i, table in enumerate(model.categories):
            pairs = zip(table.levels.slots, table.log_probabilities()[k], strict=True)
            cases = [
                f"WHEN {_literal(key, table.levels.type)} THEN {_number(p)}" for key, p in pairs
            ]
            value = f"CAST(c{i} AS FLOAT)" if table.levels.type == pa.float32() else f"c{i}"
            levels += [f"CASE {value} {' '.join(cases)} ELSE 0 END"] * bool(cases)
        scores.append(_sum([f"{_number(constant)} - {_sum(squares)} / 2", "complete", *levels]))
    return coordinates, scores


def to_sql(model: Model, table: str = "data", keep: Sequence[str] | None = None) -> str:
    """A DuckDB query on `table` for the columns of `score`, with NULL for an incomplete row."""
    if not (model.family.is_shared or model.family.is_diagonal):
        raise InputError("SQL export is for LDA and naive Bayes. Export this model as JSON.")
    kept = as_names(keep)
    count = len(model.classes)
    outputs = ["prediction", *(f"proba_{name}" for name in model.vocabulary.to_text())]
    if clash := set(kept) & set(outputs):
        raise InputError(
            f"The kept column {clash.pop()!r} has the name of an output. Don't keep it."
        )
    read = {*model.inputs.names, *kept}
    if len({name.lower() for name in read}) < len(read):
        raise InputError("Some column names differ only in case, which SQL ignores. Rename them.")
    inputs = {f"k{i}": f"t.{_name(name)}" for i, name in enumerate(kept)}
    inputs |= {f"c{i}": _column(model, name) for i, name in enumerate(model.inputs.categorical)}
    features = {
        f"x{j}": f"CAST({_column(model, name)} AS DOUBLE) - {_number(centre)}"
        for j, (name, centre) in enumerate(zip(model.inputs.features, model.centre, strict=True))
    }
    coordinates, scores = _log_joints(model)
    odds = [f"e{k}" for k in range(count)]
    risks = _risks(model)
    steps = [
        {"complete": f"NULLIF(0e0 * {_sum(list(features))}, 'NaN')", **coordinates},
        {f"s{k}": score for k, score in enumerate(scores)},
        {"top": f"GREATEST({', '.join(f's{k}' for k in range(count))})"},
        {f"e{k}": f"EXP(s{k} - top)" for k in range(count)},
        {"total": _sum(odds), **{f"r{k}": risk for k, risk in enumerate(risks)}},
    ]

    def select(columns: dict[str, str]) -> str:
        return ",\n    ".join(f"{expression} AS {name}" for name, expression in columns.items())

    first = select(inputs | features)
    query = f"SELECT {first}\n  FROM {'.'.join(map(_name, table.split('.')))} AS t"
    for step in steps:
        query = f"SELECT *, {select(step)}\n  FROM ({query})"
    keys = model.vocabulary.slots
    kind = model.vocabulary.type
    cases = " ".join(f"WHEN r{k} THEN {_literal(key, kind)}" for k, key in enumerate(keys))
    prediction = f"CASE LEAST({', '.join(f'r{k}' for k in range(count))}) {cases} END"
    values = [*(f"k{i}" for i in range(len(kept))), prediction, *(f"{e} / total" for e in odds)]
    final = dict(zip(map(_name, [*kept, *outputs]), values, strict=True))
    return f"SELECT {select(final)}\n  FROM ({query})"
