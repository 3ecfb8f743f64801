import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import BernoulliNB, CategoricalNB

import streamgda as sg
from tests import oracle
from tests.helpers import KINDS, NAMES, SCATTERS, assert_close, blobs, table_of, write


@pytest.fixture
def mixed():
    X, y = blobs()
    codes = np.digitize(X[:, 2], [-1, 0, 1])
    colours = np.array(["blue", "green", "red", "tan"])[codes]
    return pd.DataFrame({"a": X[:, 0], "colour": colours, "b": X[:, 1], "label": y}), codes


@pytest.mark.parametrize(("edges", "peer"), [([-1, 0, 1], CategoricalNB()), ([0], BernoulliNB())])
def test_naive_bayes_of_only_levels_is_scikit_learns(edges, peer):
    X, y = blobs(classes=11)
    X, weights = np.digitize(X, edges), np.linspace(0.5, 2, len(y))
    model = sg.fit(X, y, "nb", categorical=[f"x{j}" for j in range(5)], weights=weights)
    assert_close(model.predict_proba(X), peer.fit(X, y, weights).predict_proba(X))


def test_naive_bayes_multiplies_the_likelihoods(mixed, tmp_path):
    frame, codes = mixed
    model = sg.fit(write(tmp_path / "a.parquet", frame), "label", "nb", categorical=["colour"])
    X, y = frame[["a", "b"]].to_numpy(), frame.label.to_numpy()
    joint = oracle.Gaussians(X, y, 0, shrinkage=1).log_joint(X)
    joint += CategoricalNB().fit(codes[:, None], y).feature_log_prob_[0][:, codes].T
    model.save(tmp_path / "a.gda")
    for data in (frame, frame.drop(columns="label").to_numpy()):
        assert_close(sg.Model.load(tmp_path / "a.gda").predict_proba(data), softmax(joint, axis=1))
    assert_close(model.log_density(frame), np.log(np.exp(joint).sum(axis=1)))


@pytest.fixture
def towns():
    """Two numbers, and two text columns that go with them and with each other. One has nulls."""
    X, y = blobs(900)
    size = np.array(["large", "small", None])[np.digitize(X[:, 2] + X[:, 0], [-0.5, 1.5])]
    town = np.array(list("ABCDE"))[np.digitize(X[:, 3] + X[:, 2], [-2, -1, 0, 1])]
    return pd.DataFrame({"a": X[:, 0], "size": size, "b": X[:, 1], "town": town, "label": y})


def dummies(frame, **options):
    columns = frame.drop(columns="label").fillna({"size": "~"})
    return pd.get_dummies(columns, **options).to_numpy(float)


@pytest.mark.parametrize("shrinkage", [None, 0.2])
def test_lda_is_scikit_learns_on_the_dummies(towns, shrinkage, tmp_path):
    options = {"shrinkage": shrinkage, "shrink_to": "identity", "categorical": "auto"}
    sg.fit(towns, "label", **options).save(tmp_path / "a.gda")
    model = sg.Model.load(tmp_path / "a.gda")
    peer = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(dummies(towns), towns.label)
    assert_close(model.predict_proba(towns), peer.predict_proba(dummies(towns)))
    assert_close(model.covariances[0], peer.covariance_)
    assert_close(
        softmax(dummies(towns) @ model.coef.T + model.intercept, 1), model.predict_proba(towns)
    )
    assert model.features[:6].tolist() == [
        "a",
        "b",
        "size=large",
        "size=small",
        "size=<null>",
        "town=A",
    ]
    assert "Collinear" not in model.summary()


@pytest.mark.parametrize("pooling", [0, 0.4])
def test_classes_share_their_regression_on_the_levels(towns, pooling):
    X, y = dummies(towns, drop_first=True), towns.label.to_numpy()
    centred = X - np.array([X[y == k].mean(axis=0) for k in range(3)])[y]
    slopes = np.linalg.lstsq(centred[:, 2:], centred[:, :2])[0]
    levels = oracle.Gaussians(X[:, 2:], y, pooling=1)
    residuals = X[:, :2] - X[:, 2:] @ slopes
    joint = levels.log_joint(X[:, 2:]) - np.log(levels.priors)
    joint += oracle.Gaussians(residuals, y, pooling).log_joint(residuals)
    model = sg.fit(towns, "label", "qda", pooling=pooling, categorical="auto")
    assert_close(model.predict_proba(towns), softmax(joint, axis=1))
    assert_close(model.log_density(towns), np.log(np.exp(joint).sum(axis=1)))


@pytest.mark.parametrize("kind", ["lda", "nb"])
@pytest.mark.parametrize("value", [None, "Z"])
def test_an_unseen_value_is_integrated_out(towns, kind, value):
    model = sg.fit(towns, "label", kind, categorical="auto")
    without = sg.fit(towns, "label", kind, categorical=["size"])
    assert_close(model.predict_proba(towns.assign(town=value)), without.predict_proba(towns))


@pytest.mark.parametrize("kind", ["lda", "qda"])
@pytest.mark.parametrize("numeric", [0, 2])
def test_many_unseen_values_give_the_marginal_too(kind, numeric):
    X, y = blobs(6000, 3)
    frame = pd.DataFrame(X[:, :numeric], columns=["a", "b"][:numeric])
    frame["code"] = np.argsort(np.argsort(X[:, 2] + X[:, 0])) // 100
    model = sg.fit(frame, y, kind, categorical=["code"])
    new = frame.assign(code=np.where(np.arange(6000) % 3, frame.code, -1))
    expected = model.log_density(frame), model.predict_proba(frame)
    joint = np.log(model.priors) + np.zeros((2000, 3))
    for k in range(3 if numeric else 0):
        gaussian = multivariate_normal(model.means[k, :2], model.covariances[k, :2, :2])
        joint[:, k] += gaussian.logpdf(X[::3, :2])
    expected[0][::3], expected[1][::3] = logsumexp(joint, axis=1), softmax(joint, axis=1)
    assert_close(model.log_density(new), expected[0])
    assert_close(model.predict_proba(new), expected[1])
    assert_close(model.predict_proba(new[:4]), expected[1][:4])
    assert_close(model.predict(new)[1::3], expected[1][1::3].argmax(axis=1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_null_that_fitting_saw_is_a_level(towns, kind):
    named = towns.fillna({"size": "unknown"})
    found, expected = (sg.fit(own, "label", kind, categorical="auto") for own in (towns, named))
    assert_close(found.predict_proba(towns), expected.predict_proba(named))


@pytest.mark.parametrize("scatter", SCATTERS)
def test_levels_may_first_appear_in_any_chunk(towns, scatter):
    towns.loc[::7, "a"] = np.nan
    ordered = towns.sort_values(["town", "size"])
    parts = [ordered[start : start + 70] for start in range(0, 900, 70)]
    whole = sg.scan(towns, "label", categorical="auto", scatter=scatter)
    updated = sg.Stats(scatter, categorical=["size", "town"])
    each = [updated.copy().update(part, "label") for part in parts]
    for part in parts:
        updated.update(part, "label")
    kind = {"class": "qda", "pooled": "lda", "diagonal": "nb"}[scatter]
    for found, expected in (
        (updated, whole),
        (sum(reversed(each)), whole),
        (whole - sum(each[:3]), sum(each[3:])),
        (whole.select(["town", "a"]), sum(own.select(["town", "a"]) for own in each)),
    ):
        models = sg.Model(found, kind), sg.Model(expected, kind)
        assert models[0].features.tolist() == models[1].features.tolist()
        assert_close(*(model.predict_proba(towns) for model in models), 1e-9)


def test_a_column_of_too_many_levels_is_counted():
    X, y = blobs(3000, 2)
    frame = pd.DataFrame(
        {"a": X[:, 0], "zip": np.arange(3000) // 5, "side": X[:, 1] > 0, "label": y}
    )
    halves = [
        sg.scan(own, "label", categorical=["zip", "side"]) for own in (frame[:1500], frame[1500:])
    ]
    assert len(sg.Model(halves[0]).features) == 303
    model = sg.Model(sum(halves))
    dense = np.column_stack([frame.a, frame.side])
    joint = oracle.Gaussians(dense, y, 1).log_joint(dense)
    joint += CategoricalNB().fit(frame[["zip"]], y).feature_log_prob_[0][:, frame.zip].T
    assert_close(model.predict_proba(frame), softmax(joint, axis=1))
    assert "'zip', with too many levels" in model.summary()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("leak", ["copy", "finer", "many", "null in one class", "with gaps"])
def test_a_leaked_label_is_reported_whatever_its_type(kind, leak):
    X, y = blobs(3000, 2, classes=2)
    rows = np.arange(3000)
    values = {
        "copy": NAMES[y],
        "finer": NAMES[2 * y + rows % 2],
        "many": (rows // 6 * 2 + y).astype(str),
        "null in one class": np.where(y == 1, NAMES[rows % 3], None),
        "with gaps": np.where(rows % 9, NAMES[y], None),
    }[leak]
    with pytest.warns(sg.SeparationWarning, match="by 'reason', with"):
        sg.fit(table_of(X, y, reason=values), "label", kind, categorical=["reason"])


def test_the_summary_suggests_the_text_columns(towns):
    assert 'categorical="auto"' in sg.fit(towns, "label").summary()
    assert "auto" not in sg.fit(towns, "label", categorical="auto").summary()


def test_the_summary_names_a_lone_level_and_the_spelling_of_a_gap(towns):
    assert "Only one row" not in sg.fit(towns, "label", categorical="auto").summary()
    towns.loc[0, "town"] = "NA"
    summary = sg.fit(towns, "label", categorical="auto").summary()
    assert "Only one row has some level of 'town'" in summary
    assert "'NA' is taken as a value of 'town'" in summary


def test_a_table_of_only_text_fits_by_default(towns):
    text = towns[["size", "town", "label"]]
    peer = LinearDiscriminantAnalysis().fit(dummies(text), text.label)
    assert_close(sg.fit(text, "label").predict_proba(text), peer.predict_proba(dummies(text)))


def test_labels_that_differ_only_in_case_or_spaces_are_pointed_out():
    X, y = blobs(classes=4)
    with pytest.warns(UserWarning, match="only in case or spaces.*' yes', 'Yes', 'yes'"):
        model = sg.fit(X, np.array(["yes", "Yes", " yes", "no"])[y])
    assert len(model.classes) == 4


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
    refitted = sg.fit(table, y, categorical=["colour"])
    assert_close(refitted.covariances[0], model.covariances[0], 0.03)


@pytest.mark.parametrize("fitted", ["f4", "f8"])
@pytest.mark.parametrize("arriving", [np.float32, np.float64, lambda v: np.float32(v).astype("f8")])
def test_a_level_is_the_same_at_either_precision(fitted, arriving):
    levels, y = np.array([0.1, 0.7, 0.7, 0.1, 0.1]), [0, 1, 1, 1, 0]
    frame, new = (pd.DataFrame({"size": v}) for v in (levels.astype(fitted), arriving(levels)))
    model = sg.fit(frame, y, categorical=["size"])
    assert_close(model.predict_proba(new), model.predict_proba(frame), 0)
    merged = model.stats.update(new[:1], y[:1]).update(new[1:], y[1:])
    assert merged.categories[0].counts.tolist() == [[4, 0], [2, 4]]
