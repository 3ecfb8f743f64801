"""Dictionaries and Series score as the frame of the same rows does."""

import numpy as np
import pandas as pd
import pytest

import streamgda as sg
from tests.helpers import KINDS, assert_close, blobs


@pytest.fixture(scope="module")
def frame():
    X, y = blobs()
    X[::7, 1] = np.nan
    return pd.DataFrame(
        {
            "a": X[:, 0],
            "b": X[:, 1],
            "v": list(X[:, 2:]),
            "flag": X[:, 2] > 1,
            "side": np.where(X[:, 3] > 0, "up", np.where(X[:, 4] > 0, "down", None)),
            "size": np.digitize(X[:, 4], [-1, 1]),
            "label": y,
        }
    )


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "fda"])
def test_every_form_of_row_agrees(frame, kind, normalize):
    options = {"landmarks": 10} if kind == "fda" else {"costs": {0: {1: 3}}}
    model = sg.fit(
        frame, "label", kind, categorical=["side", "size"], normalize=normalize, **options
    )
    new = frame[:12].copy()
    new.loc[3, "side"], new.loc[4, "size"] = "aside", 9
    records = new.to_dict("records")
    plain = [
        {**row, "v": row["v"].tolist(), "b": None if np.isnan(row["b"]) else row["b"]}
        for row in records
    ]
    for row in plain:
        row["side"] = row["side"] if isinstance(row["side"], str) else None
    outputs = ["predict", "predict_proba", "predict_log_proba", "transform"][
        : 3 if kind in ("qda", "nb") else 4
    ]
    for output in outputs + ["log_density", "relative_distance"] * (kind != "fda"):
        score = getattr(model, output)
        expected = score(new)
        for rows in (records, plain, [row for _, row in new.iterrows()]):
            assert_close(np.concatenate([score(row) for row in rows]), expected, 1e-8)
        assert_close(score(records), expected, 1e-8)
        assert_close(score(plain[:4]), expected[:4], 1e-8)


def test_a_model_of_an_array_takes_them_too():
    X, y = blobs()
    model = sg.fit(X, y)
    expected = model.predict_proba(X[:3])
    by_column = {f"x{j}": X[:3, j] for j in range(5)}
    for rows in (by_column, pd.Series(list(X[:3])), [{"v": row} for row in X[:3]]):
        assert_close(model.predict_proba(rows), expected)
    for row in (pd.Series(X[0]), {f"x{j}": X[0, j] for j in (4, 3, 2, 1, 0)}):
        assert_close(model.predict_proba(row), expected[:1])


def test_times_are_read_too():
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(500) * 7, "h")
    frame = pd.DataFrame({"time": times})
    model = sg.fit(frame, times.hour + times.day < 25, "fda", landmarks=10)
    for time in (times[3], times[3].to_pydatetime()):
        assert_close(model.predict_proba({"time": time}), model.predict_proba(frame[3:4]))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1, "B": 2, "v": [1, 2, 3]}, "no column 'b'. Did you mean 'B'"),
        ({"a": "1", "b": 2, "v": [1, 2, 3]}, "'a' holds string"),
        ({"a": np.inf, "b": 2, "v": [1, 2, 3]}, "'a', row 0, is infinite"),
        ({"a": 1, "b": 2, "v": [1, 2]}, "2 elements, where 3"),
        ([{"a": 1, "b": 2, "v": [1, 2, 3]}, [1, 2]], "Only some of the rows"),
        ({}, "no column"),
    ],
)
def test_a_bad_row_is_explained(frame, row, message):
    with pytest.raises(sg.InputError, match=message):
        sg.fit(frame, "label", features=["a", "b", "v"]).predict(row)
