"""Single rows, exported models and `compare`, beside what a user would write by hand."""

from functools import partial

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import streamgda as sg
from bench import data
from bench.results import US
from streamgda.export import to_onnx, to_sql

SECTION = "Serving"
PIPELINE = "a scikit-learn pipeline"
NUMBERS = [f"x{j}" for j in range(16)]
TEXTS = ["text0", "text1", "text2"]


@pytest.fixture(scope="module")
def frame(scaled):
    """A tenth of the cells of four columns are missing."""
    X, y = data.gaussians(scaled(1_000_000), 16, 5)
    frame = pd.DataFrame(X, columns=NUMBERS).assign(label=y)
    for j, name in enumerate(TEXTS):
        frame[name] = np.array(list("abcde"))[np.digitize(X[:, j] + X[:, -j - 1], [-2, -1, 1, 2])]
    holes = np.random.default_rng(1).random((len(X), 4)) < 0.1
    frame[NUMBERS[4:8]] = frame[NUMBERS[4:8]].mask(holes)
    return frame


@pytest.fixture(scope="module")
def model(frame):
    return sg.fit(frame, "label", categorical="auto")


@pytest.fixture(scope="module")
def pipeline(frame):
    encoder = OneHotEncoder(sparse_output=False)
    columns = make_column_transformer((SimpleImputer(), NUMBERS), (encoder, TEXTS))
    rows = frame[:50_000]
    return make_pipeline(columns, LinearDiscriminantAnalysis("lsqr")).fit(rows, rows["label"])


@pytest.mark.parametrize("who", [US, PIPELINE])
@pytest.mark.parametrize("form", ["dictionaries", "Series"])
def test_single_rows(measure, scaled, frame, model, pipeline, form, who):
    head = frame[: scaled(300, for_smoke=3)]
    rows = head.to_dict("records") if form == "dictionaries" else [r for _, r in head.iterrows()]
    score = (
        model.predict_proba if who == US else lambda r: pipeline.predict_proba(pd.DataFrame([r]))
    )
    case = f"300 {form}, each of 16 numbers and 3 texts"
    measure(SECTION, case, who, lambda: [score(row) for row in rows], faster=10)


@pytest.mark.parametrize("who", [US, PIPELINE])
def test_single_rows_of_numbers(measure, scaled, frame, who):
    rows = frame[:3000].dropna()
    model = sg.fit(rows, "label")
    peer = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis())
    peer.fit(rows[NUMBERS], rows["label"])
    records = rows[NUMBERS][: scaled(300, for_smoke=3)].to_dict("records")
    score = model.predict_proba if who == US else lambda r: peer.predict_proba(pd.DataFrame([r]))
    case = "300 dictionaries of 16 numbers"
    measure(SECTION, case, who, lambda: [score(row) for row in records], faster=10)


MANY_ROWS = "1,000,000 rows, a third of them incomplete"
CONVERTED = "that pipeline by skl2onnx"


@pytest.mark.parametrize("who", [US, PIPELINE])
def test_sql(measure, frame, model, pipeline, who):
    case = f"{MANY_ROWS}, exported to DuckDB"
    if who == PIPELINE:
        measure(SECTION, case, who, lambda: pipeline.predict_proba(frame), faster=1)
        return
    database, query = duckdb.connect(), to_sql(model)
    database.from_arrow(pa.table(frame)).create("data")
    found = measure(SECTION, case, who, lambda: database.sql(query).to_arrow_table())
    assert np.abs(found["proba_0"] - model.predict_proba(frame)[:, 0]).max() < 1e-9


@pytest.mark.parametrize("who", [US, PIPELINE, CONVERTED])
def test_onnx(measure, frame, model, pipeline, who):
    case = f"{MANY_ROWS}, exported to onnxruntime"
    if who == PIPELINE:
        measure(SECTION, case, who, lambda: pipeline.predict_proba(frame), faster=1)
        return
    rows, content, reference = frame[NUMBERS + TEXTS], to_onnx(model), model
    if who == CONVERTED:
        rows, reference = rows.astype(dict.fromkeys(NUMBERS, np.float32)), pipeline
        inputs = [(name, FloatTensorType([None, 1])) for name in NUMBERS]
        inputs += [(name, StringTensorType([None, 1])) for name in TEXTS]
        graph = convert_sklearn(pipeline, initial_types=inputs, options={"zipmap": False})
        content = graph.SerializeToString()
    session = onnxruntime.InferenceSession(content)
    feeds = {name: rows[[name]].to_numpy() for name in rows}
    _, found = measure(SECTION, case, who, lambda: session.run(None, feeds), faster=1)
    measure.note(error=(error := float(np.abs(found - reference.predict_proba(frame)).max())))
    assert error < 1e-9 or who == CONVERTED


@pytest.mark.parametrize("who", [US, PIPELINE])
def test_single_rows_in_onnxruntime(measure, scaled, frame, model, pipeline, who):
    rows = [frame[i : i + 1] for i in range(scaled(300, for_smoke=3))]
    score = pipeline.predict_proba
    if who == US:
        rows = [{name: row[[name]].to_numpy() for name in NUMBERS + TEXTS} for row in rows]
        score = partial(onnxruntime.InferenceSession(to_onnx(model)).run, None)
    case = "300 single rows, exported to onnxruntime"
    measure(SECTION, case, who, lambda: [score(row) for row in rows], faster=10)


def compare_by_hand(path, known):
    new = pd.read_parquet(path)
    unseen = [(~new[name].isin(known)).mean() for name in TEXTS]
    return new[NUMBERS].mean(), new[NUMBERS].var(), new.isna().mean(), unseen


@pytest.mark.parametrize("who", [US, "pandas"])
def test_compare(measure, frame, model, tmp_path, who):
    frame.to_parquet(path := tmp_path / "rows.parquet")
    job = (
        (lambda: sg.compare(model, path))
        if who == US
        else lambda: compare_by_hand(path, list("abcde"))
    )
    measure(SECTION, "compare, those rows from Parquet", who, job, faster=1)
    path.unlink()
