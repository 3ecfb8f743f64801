"""SQL and ONNX give the library's scores, or none at all."""

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest

import streamgda as sg
from streamgda.export import to_onnx, to_sql
from tests.helpers import KINDS, NAMES, assert_close, blobs, proba_of, run
from tests.runtimes import in_duckdb, in_onnxruntime, session_of

MODELS = {
    "lda": {},
    "qda": {"kind": "qda"},
    "nb": {"kind": "nb"},
    "between": {"pooling": 0.5, "shrinkage": 0.2, "priors": [0, 1, 2]},
    "reduced": {"n_components": 1},
    "diagonal": {"shrinkage": 1, "normalize": True},
    "calibrated": {"calibrate": True, "costs": {"ant": {"bee": 4}}, "normalize": True},
    "fda": {"kind": "fda", "landmarks": 30, "priors": [1, 2, 3]},
    "additive": {"kind": "fda", "landmarks": 0, "costs": {"ant": {"bee": 4}}},
    "uncalibrated": {"kind": "fda", "landmarks": 0, "calibrate": False, "normalize": True},
}
ONLY_IN_ONNX = ("qda", "between", "fda")
each_export = pytest.mark.parametrize(
    ("engine", "name"),
    [("onnx", name) for name in MODELS] + [("sql", n) for n in MODELS if n not in ONLY_IN_ONNX],
)


def scored(engine, model, frame):
    if engine == "onnx":
        return in_onnxruntime(model, frame)
    found = in_duckdb(model, frame)
    return np.array(found["prediction"].fill_null("")), proba_of(found)


def assert_agrees(engine, model, frame, unscored=slice(0)):
    labels, proba = scored(engine, model, frame)
    expected_labels, expected = model.predict(frame), model.predict_proba(frame)
    expected_labels[unscored], expected[unscored] = "", np.nan
    assert_close(proba, expected, 1e-7)
    assert (labels == expected_labels).all()


def messy(offset=0.0):
    X, y = blobs(900, 8)
    holes = np.random.default_rng(0).random((900, 4)) < 0.15
    numbers = np.where(holes, np.nan, X[:, :4] + offset)
    return pd.DataFrame(numbers, columns=list("abcd")).assign(
        total=X[:, :2].sum(axis=1),
        same=np.where(holes[:, 0], np.nan, 3),
        v=list(X[:, 4:6]),
        side=np.where(X[:, 6] > 0, "up", np.where(X[:, 7] > 0, "down", None)),
        size=np.digitize(X[:, 7], [-1, 1]),
        label=NAMES[y],
    )


@each_export
def test_gaps_levels_and_large_offsets(engine, name):
    frame = messy(offset=0 if MODELS[name].get("normalize") else 1e6)
    model = sg.fit(frame, "label", categorical=["side", "size"], **MODELS[name])
    assert_agrees(engine, model, frame)
    assert_agrees(engine, model, frame.dropna()[:1])

    new = frame[:4].assign(side=["aside", "up", "up", "up"], total=[0, np.nan, 0, 0])
    has_every_answer = name in ("nb", "diagonal") or model.kind == "fda"
    assert_agrees(engine, model, new, unscored=slice(0 if has_every_answer else 2))


@pytest.mark.filterwarnings("ignore::streamgda.SeparationWarning")
@pytest.mark.parametrize(("engine", "kind"), [("sql", "lda"), ("onnx", "lda"), ("onnx", "qda")])
def test_a_wide_vector_may_be_null(engine, kind):
    X, y = blobs(3000, 72)
    X[y == 2, 71] += 1e4
    vectors = [None if i % 5 == 0 else row for i, row in enumerate(X[:, :70])]
    frame = pd.DataFrame(
        {"v": vectors, "a": np.where(X[:, 0] > 1, np.nan, X[:, 70]), "b": X[:, 71]}
    )
    model = sg.fit(frame, NAMES[y], kind)
    new = frame[:60].copy()
    new.at[1, "v"] = np.where(np.arange(70) == 3, np.nan, X[1, :70])
    assert_agrees(engine, model, new, unscored=[1])


def test_the_share_of_rows_that_are_scored_is_no_more_than_the_truth():
    X, y = blobs(3000, 36)
    X[np.random.default_rng(0).random(X.shape) < np.linspace(0.01, 0.3, 36) ** 2] = np.nan
    frame = pd.DataFrame(X).add_prefix("c")
    model = sg.fit(frame, NAMES[y])
    is_scored = ~np.isnan(scored("sql", model, frame)[1][:, 0])
    said = int(to_sql(model).split("at least ")[1].split("%")[0])
    assert 95 <= said <= 100 * is_scored.mean() < 100


@pytest.mark.parametrize("engine", ["sql", "onnx"])
@pytest.mark.parametrize("zone", [None, "Australia/Lord_Howe"])
def test_times(engine, zone):
    seconds = np.random.default_rng(0).integers(-2e9, 4e9, 3000)
    new_years = (
        np.arange("1990", "2030", dtype="M8[Y]").astype("M8[s]").astype(int)[:, None] + [-1, 1]
    ).ravel()
    times = pd.Series(pd.to_datetime(np.append(seconds, new_years), unit="s")).dt.as_unit("us")
    times = times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
    y = (times.dt.hour > 11) * 1 + (times.dt.day_of_week > 4) + (times.dt.month > 6)
    frame = pd.DataFrame({"time": times.where(times.index % 50 > 0)})
    assert_agrees(engine, sg.fit(frame, NAMES[y], "fda", landmarks=0), frame)


@pytest.mark.parametrize("name", ["lda", "nb", "additive"])
def test_sql_takes_nan_for_a_null_level_and_scores_no_vector_of_another_length(name):
    X, y = blobs()
    table = pa.table(
        {"v": X[:, :3].tolist(), "size": pa.array(np.sign(X[:, 3]).astype(int), mask=X[:, 4] > 0)}
    )
    model = sg.fit(table, NAMES[y], categorical=["size"], **MODELS[name])
    new = pa.table({"v": [[1.0, 2, 3], [1.0, 2], [1.0, 2, 3, 4]], "size": [np.nan] * 3})
    proba = proba_of(in_duckdb(model, new))
    assert_close(proba[:1], model.predict_proba(new[:1]))
    assert np.isnan(proba[1:]).all()


def test_onnx_of_dates_as_levels_and_of_nothing_but_a_constant():
    X, y = blobs()
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.digitize(X[:, 1], [-1, 1]), "D")
    frame = pd.DataFrame({"a": X[:, 0], "day": days, "same": 1.0})
    assert_agrees("onnx", sg.fit(frame, NAMES[y], "nb", categorical=["day"]), frame)
    assert_agrees(
        "onnx", sg.fit(frame[1:], NAMES[y[1:]], "qda", features=["same"], priors=[1, 2, 3]), frame
    )


@pytest.mark.parametrize("kind", [*KINDS, "fda"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_is_one_input(kind, dtype):
    X, y = blobs()
    X = X.astype(dtype)
    model = sg.fit(X, y, kind, normalize=True)
    onnx.checker.check_model(to_onnx(model), full_check=True)
    labels, proba = in_onnxruntime(model, X)
    assert_close(proba, model.predict_proba(X), 1e-9)
    assert (labels == model.predict(X)).all()
    if kind != "fda":
        labels, proba = in_onnxruntime(model, np.full((1, 5), np.inf, dtype))
        assert (labels.tolist(), np.isnan(proba).all()) == ([-1], True)


def test_the_command(tmp_path):
    X, y = blobs()
    sg.fit(pd.DataFrame({"v": list(X)}), y > 0).save(model := tmp_path / "m.gda")
    for _ in range(2):
        done = run("export", model, "-o", tmp_path / "m.onnx")
        assert "100% of the fitted rows" in done.stdout, done.stderr
    labels, _ = session_of((tmp_path / "m.onnx").read_bytes()).run(None, {"v": X})
    assert (labels == sg.Model.load(model).predict(X)).all()
