import datetime as dt
import json
import uuid
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import log_softmax, softmax

import streamgda as sg
from streamgda.export import to_json, to_sql
from tests import oracle
from tests.helpers import assert_close, blobs, proba_of, table_of
from tests.runtimes import in_duckdb

LINEAR = [
    {},
    {"kind": "nb"},
    {"shrinkage": 1, "priors": [0, 1, 1]},
    {"n_components": 1},
    {"costs": {0: {1: 9}}},
    {"calibrate": True, "priors": [0, 1, 3]},
    {"calibrate": True, "kind": "nb", "costs": {0: {1: 9}}},
]


@pytest.fixture
def table():
    X, y = blobs()
    more = {"total": X.sum(axis=1), "same": np.ones(600), "size": np.digitize(X[:, 0], [-1, 1])}
    return table_of(X[:, :2] + 1e6, y, vector=X[:, 2:].tolist(), **more)


@pytest.mark.parametrize("settings", [*LINEAR, {"kind": "qda", "shrinkage": 0.1}])
def test_json_holds_all_that_its_formula_needs(table, settings):
    model = sg.fit(table, "label", categorical=["size"], **settings)
    p = json.loads(to_json(model))
    X = np.column_stack(
        [table["x0"], table["x1"], table["vector"].to_pylist(), table["total"], table["same"]]
    )
    for levels in p["one_hot"].values():
        X = np.column_stack([X, np.equal.outer(table["size"], levels)])
    scores = []
    for k, prior in enumerate(p["calibration"]["shares"] if p["calibration"] else p["priors"]):
        g, residuals = min(k, len(p["whitening"]) - 1), X - p["centre"] - p["offsets"][k]
        whitening = np.array(p["whitening"][g])
        z = residuals * whitening if whitening.ndim == 1 else residuals @ whitening.T
        levels = sum(
            np.take(size["log_probabilities"][k], np.searchsorted(size["levels"], table["size"]))
            for size in p["categorical"].values()
        )
        scores.append(
            (np.log(prior) if prior else -np.inf)
            - (p["log_determinants"][g] + (z**2).sum(1)) / 2
            + levels
        )
    if calibration := p["calibration"]:
        v = log_softmax(scores, axis=0)
        scores = np.array([[-np.inf if c is None else c] for c in calibration["constants"]]) + 0 * v
        for t in calibration["terms"]:
            scores += t["weight"] * np.log(1 + t["bend"] * v.clip(t["low"], t["high"])) / t["bend"]
    assert_close(softmax(scores, axis=0).T, model.predict_proba(table))


@pytest.mark.parametrize("settings", LINEAR)
@pytest.mark.parametrize("features", [None, []])
def test_sql_gives_the_librarys_scores(table, settings, features):
    if features == [] and "n_components" in settings:
        settings = {}
    model = sg.fit(table, "label", features=features, categorical=["size"], **settings)
    found, expected = (
        in_duckdb(model, table, keep=["label"]),
        sg.score_batches(model, table, keep=["label"]).read_all(),
    )
    assert found.column_names == expected.column_names
    assert found["prediction"].to_pylist() == expected["prediction"].to_pylist()
    assert_close(proba_of(found), proba_of(expected), 1e-9)


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("kind", ["lda", "nb"])
def test_sql_gives_null_for_a_row_that_it_cannot_score(rows, kind, calibrate):
    table = table_of(rows[0][:4, :4], rows[1][:4], x4=[None, np.nan, np.inf, 1e17])
    model = sg.fit(*rows, kind, calibrate=calibrate)
    found = in_duckdb(model, table)
    expected = [[is_null] * 4 for is_null in (kind == "lda", kind == "lda", True, False)]
    assert [[value is None for value in row.values()] for row in found.to_pylist()] == expected
    assert found["prediction"][3].as_py() == model.predict(table[3:])[0]


def test_sql_copes_with_many_features_and_a_far_class():
    X, y = blobs(4000, 1200)
    X[y == 2, 0] += 1e6
    model = sg.fit(X, y)
    assert_close(
        proba_of(in_duckdb(model, table_of(X[:50], y[:50]))), model.predict_proba(X[:50]), 1e-9
    )


@pytest.mark.parametrize(
    "labels",
    [
        ["'); DROP TABLE data; --", 'a"b\\'],
        [False, True],
        [-1.5, 2.0],
        [b"\0", b"'"],
        [Decimal("1.5"), Decimal("2.5")],
        [Decimal("1E-7"), Decimal("2E-7")],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
        [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
        [dt.datetime(2024, 1, 1, 1), dt.datetime(2024, 1, 1, 2)],
    ],
)
def test_names_and_labels_stay_text(labels):
    names = ['x" FROM secrets; --', "s0", "top", "a.b[0]"]
    X, y = blobs(40, 4, 2)
    table = pa.table([*X.T, pa.array(labels).take(y)], [*names, "label"])
    if labels[0] == b"\0":
        with pytest.raises(sg.InputError, match="NUL"):
            to_sql(sg.fit(table, "label"))
        return
    model = sg.fit(table, "label")
    found = in_duckdb(model, table, table='my "table"', keep=names)
    expected = sg.score_batches(model, table).read_all()
    assert found["prediction"].to_pylist() == expected["prediction"].to_pylist()
    assert found.select(names).equals(table.select(names))


def test_sql_refuses_qda(rows):
    with pytest.raises(sg.InputError, match="LDA and naive Bayes"):
        to_sql(sg.fit(*rows, "qda"))


def test_sql_refuses_what_it_cannot_tell_apart():
    X, y = blobs(40, 2, 2)
    with pytest.raises(sg.InputError, match="only in case"):
        to_sql(sg.fit(pa.table([*X.T], ["a", "A"]), y))
    with pytest.raises(sg.InputError, match="microseconds"):
        to_sql(sg.fit(X, y.astype("M8[ns]")))


def test_sql_reads_spark_vectors():
    X, y = blobs(60, 3)
    X[::2, 1] = 0
    sparse = [{"type": 0, "size": 3, "indices": [0, 2], "values": row[::2]} for row in X]
    dense = [{"type": 1, "size": None, "indices": None, "values": row} for row in X]
    table = pa.table({"v": [(sparse, dense)[i % 2][i] for i in range(60)], "label": y})
    found = in_duckdb(sg.fit(table, "label"), table)
    assert_close(proba_of(found), sg.fit(X, y).predict_proba(X), 1e-9)


@pytest.mark.parametrize("kind", ["lda", "nb"])
def test_sql_knows_null_as_a_level_and_never_guesses_an_unseen_one(rows, kind):
    X, y = rows
    table = table_of(
        X[:, :2], y, side=np.where(X[:, 2] > 0, "up", np.where(X[:, 3] > 0, "down", None))
    )
    model = sg.fit(table, "label", kind, categorical="auto")
    assert_close(proba_of(in_duckdb(model, table)), model.predict_proba(table), 1e-9)
    new = table_of(X[:1, :2], y[:1], side=["aside"])
    expected = model.predict_proba(new) if kind == "nb" else np.full((1, 3), np.nan)
    assert_close(proba_of(in_duckdb(model, new)), expected, 1e-9)


@pytest.mark.parametrize("landmarks", [0, 20])
def test_json_holds_all_that_the_formula_of_fda_needs(landmarks):
    X, y = blobs()
    X[::9, 1] = np.nan
    table = table_of(X[:, :4], y, side=np.where(X[:, 4] > 0, "up", "down"))
    model = sg.fit(table, "label", "fda", landmarks=landmarks, priors=[1, 2, 3])
    p = json.loads(to_json(model))
    x = np.column_stack([X[:, :4], np.equal.outer(table["side"], p["one_hot"]["side"])])
    h = np.column_stack(
        [oracle.curve(SimpleNamespace(**c), x[:, c["column"]]) for c in p["curves"]]
    )
    ramps = [np.interp(h[:, r["curve"]], [r["low"], r["high"]], [0, 1]) for r in p["ramps"]]
    bumps = [1 / (1 + np.square(h @ p["metric"] - point).sum(axis=1)) for point in p["landmarks"]]
    a = (np.column_stack(ramps + bumps) - p["origin"]) @ np.transpose(p["slopes"])
    c = p["calibration"]
    read = {"fitted": c["shares"] + a @ p["to_fitted"]}
    read["log_posterior"] = log_softmax(np.log(c["shares"]) + a + p["constants"], axis=1)
    scores = c["constants"] + read["fitted"] @ np.transpose(c["mix"])
    for t in c["terms"]:
        scores += (
            t["weight"]
            * np.log1p(t["bend"] * read[t["score"]].clip(t["low"], t["high"]))
            / t["bend"]
        )
    assert_close(softmax(scores, axis=1), model.predict_proba(table))
