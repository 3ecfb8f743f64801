import numpy as np
import pytest
from scipy.stats import f_oneway
from sklearn.datasets import load_iris

import streamgda as sg
from tests import oracle
from tests.helpers import blobs


def test_each_step_is_the_best_by_determinants():
    X, y = blobs(500, 7, 4)
    chosen, before = [], 1.0
    for step in sg.select_features(sg.Stats("pooled").update(X + 1e6, y), 5).to_pylist():
        wilks, j = min(
            (oracle.wilks_lambda(X[:, [*chosen, j]], y), j) for j in range(7) if j not in chosen
        )
        assert (step["feature"], step["wilks_lambda"]) == (f"x{j}", pytest.approx(wilks))
        assert step["f_to_enter"] == pytest.approx((before / wilks - 1) * (496 - len(chosen)) / 3)
        chosen, before = [*chosen, j], wilks
    assert len(chosen) == 5


def test_the_first_f_is_a_one_way_anova():
    X, y = load_iris(return_X_y=True)
    [step] = sg.select_features(sg.Stats().update(X, y), 1).to_pylist()
    assert step["f_to_enter"] == pytest.approx(
        f_oneway(*(X[y == k, 2] for k in range(3))).statistic
    )


def test_redundant_columns_are_passed_over():
    X, y = blobs(width=3)
    wider = np.column_stack([X, X[:, 0], X.sum(axis=1), np.full(len(X), 0.1)])
    steps = sg.select_features(sg.Stats().update(wider, y), 6)
    assert len(steps) == 3
    assert steps["wilks_lambda"][-1].as_py() == pytest.approx(oracle.wilks_lambda(X, y))


def test_a_leak_enters_first():
    X, y = blobs()
    [step] = sg.select_features(sg.Stats().update(np.column_stack([X, y]), y), 3).to_pylist()
    assert (step["feature"], step["wilks_lambda"], step["f_to_enter"]) == ("x5", 0, np.inf)
