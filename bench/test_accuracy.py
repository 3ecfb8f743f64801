"""Log loss on real tables, which lie in the folder that STREAMGDA_DATA names."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import streamgda as sg
from bench.data import OUTSIDE_DATA
from bench.results import US

TABLES = sorted((OUTSIDE_DATA / "tables").glob("*.parquet"))


def for_peers(frame):
    """With text as categories, and a time as its place in the day, the week and the year."""
    frame = frame.drop(columns=["label", "split"])
    for name, column in list(frame.items()):
        if column.dtype.kind == "M":
            frame[f"{name} hour"] = column.dt.hour + column.dt.minute / 60
            frame[f"{name} weekday"] = column.dt.day_of_week
            frame[name] = column.dt.day_of_year
        else:
            frame[name] = column.astype(float if column.dtype.kind in "biuf" else "category")
    return frame.set_axis([f"column{j}" for j in range(frame.shape[1])], axis=1)


def logistic_regression():
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=2000))


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.stem)
def test_log_loss(measure, scaled, path):
    frame = pd.read_parquet(path)
    if scaled(len(frame)) < len(frame):
        pytest.skip("only the small tables are for a smoke test")
    is_train = frame["split"] == "train"
    train, test = (frame[rows].drop(columns="split") for rows in (is_train, ~is_train))

    def ours(model):
        return log_loss(test["label"], model.predict_proba(test), labels=model.classes)

    def theirs(estimator):
        X = for_peers(frame)
        proba = estimator.fit(X[is_train], train["label"]).predict_proba(X[~is_train])
        return log_loss(test["label"], proba, labels=estimator.classes_)

    model = measure("Accuracy", path.stem, US, lambda: sg.fit(train, "label", "fda"))
    shares = train["label"].value_counts(normalize=True)
    losses = {
        "FDA": ours(model),
        # With its defaults alone it diverges on some tables.
        "LightGBM": theirs(LGBMClassifier(min_child_weight=1, reg_lambda=1, verbose=-1)),
        "logistic regression": theirs(logistic_regression()),
        "additive FDA": ours(sg.fit(train, "label", "fda", landmarks=0)),
        "calibrated LDA": ours(sg.fit(train, "label", "lda", calibrate=True)),
        "calibrated QDA": ours(sg.fit(train, "label", "qda", calibrate=True)),
        "calibrated NB": ours(sg.fit(train, "label", "nb", calibrate=True)),
        "a constant": float(-np.log(shares[test["label"]]).mean()),
    }
    measure.note(losses=losses, rows=len(train))
    assert np.isfinite(list(losses.values())).all()
