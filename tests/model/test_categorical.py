import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.naive_bayes import BernoulliNB, CategoricalNB

import streamgda as sg
from tests import oracle
from tests.helpers import KINDS, assert_close, blobs, write


@pytest.fixture
def mixed():
    X, y = blobs()
    codes = np.digitize(X[:, 2], [-1, 0, 1])
    colours = np.array(["blue", "green", "red", "tan"])[codes]
    return pd.DataFrame({"a": X[:, 0], "colour": colours, "b": X[:, 1], "label": y}), codes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("edges", "peer"), [([-1, 0, 1], CategoricalNB()), ([0], BernoulliNB())])
def test_only_categorical_columns_match_scikit_learn(kind, edges, peer):
    X, y = blobs(classes=11)
    X, weights = np.digitize(X, edges), np.linspace(0.5, 2, len(y))
    model = sg.fit(X, y, kind, categorical=[f"x{j}" for j in range(5)], weights=weights)
    assert_close(model.predict_proba(X), peer.fit(X, y, weights).predict_proba(X))


def test_the_likelihoods_multiply(mixed, tmp_path):
    frame, codes = mixed
    model = sg.fit(write(tmp_path / "a.parquet", frame), "label", "qda", categorical=["colour"])
    X, y = frame[["a", "b"]].to_numpy(), frame.label.to_numpy()
    joint = oracle.Gaussians(X, y, 0).log_joint(X)
    joint += CategoricalNB().fit(codes[:, None], y).feature_log_prob_[0][:, codes].T
    model.save(tmp_path / "a.gda")
    for data in (frame, frame.drop(columns="label").to_numpy()):
        assert_close(sg.Model.load(tmp_path / "a.gda").predict_proba(data), softmax(joint, axis=1))
    assert_close(model.log_density(frame), np.log(np.exp(joint).sum(axis=1)))


@pytest.mark.parametrize("value", [None, "violet"])
def test_a_null_or_unseen_value_is_left_out(mixed, value):
    frame, _ = mixed
    model = sg.fit(frame, "label", categorical=["colour"])
    assert_close(
        model.predict_proba(frame.assign(colour=value)), sg.fit(frame, "label").predict_proba(frame)
    )


def test_counts_merge_subtract_and_decay(mixed):
    frame = mixed[0].sort_values("colour")
    frame.iloc[::9, 1] = None

    def stats(part, weights=None):
        return sg.Stats(categorical=["colour"]).update(part, "label", weights)

    first, second = frame[:200], frame[200:]
    for found, expected in (
        (stats(second) + stats(first), stats(frame)),
        (stats(frame) - stats(first), stats(second)),
        (stats(frame).decay(0.1), stats(frame, np.full(600, 0.1))),
        (stats(frame).select(["colour"]), stats(frame[["colour", "label"]])),
    ):
        assert_close(sg.Model(found).predict_proba(frame), sg.Model(expected).predict_proba(frame))


def test_samples_have_the_categories(mixed):
    model = sg.fit(mixed[0], "label", categorical=["colour"])
    table, y = model.sample(100_000, seed=0)
    assert table.column_names == ["a", "colour", "b"]
    shares = pd.crosstab(y, table["colour"].to_pandas(), normalize="index")
    counts = pd.crosstab(mixed[0].label, mixed[0].colour) + 1
    assert_close(shares, counts.div(counts.sum(axis=1), axis=0), 0.01)


@pytest.mark.parametrize("fitted", ["f4", "f8"])
@pytest.mark.parametrize("arriving", [np.float32, np.float64, lambda v: np.float32(v).astype("f8")])
def test_a_level_is_the_same_at_either_precision(fitted, arriving):
    levels, y = np.array([0.1, 0.7, 0.7, 0.1, 0.1]), [0, 1, 1, 1, 0]
    frame, new = (pd.DataFrame({"size": v}) for v in (levels.astype(fitted), arriving(levels)))
    model = sg.fit(frame, y, categorical=["size"])
    assert_close(model.predict_proba(new), model.predict_proba(frame), 0)
    merged = model.stats.update(new[:1], y[:1]).update(new[1:], y[1:])
    assert merged.categories[0].counts.tolist() == [[4, 0], [2, 4]]
