"""Published results, through Parquet."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import streamgda as sg
from tests.helpers import KINDS, assert_close, proba_of, write
from tests.runtimes import in_duckdb, in_onnxruntime

pytestmark = pytest.mark.external
SIX = ["HP", "Attack", "Defense", "Sp. Atk", "Sp. Def", "Speed"]


def errors(model, path, label, filters):
    sg.score(model, path, out := path.with_name("scores.parquet"), keep=[label], filters=filters)
    scores = pq.read_table(out).to_pandas()
    return int((scores.prediction != scores[label]).sum())


@pytest.fixture
def pokemon(outside, tmp_path):
    return Path(shutil.copy(outside / "pokemon.csv", tmp_path))


def two_types(test):
    return [("Type 1", "in", ["Water", "Normal"]), ("#", test, 400)]


@pytest.mark.parametrize(
    ("features", "correct"),
    [
        (["Defense", "Sp. Def"], [36, 34, 33, 36]),
        (SIX, [45, 54, 51, 40]),
        ([*SIX, "Total"], [45, 54, 51, 39]),
    ],
)
def test_pokemon(pokemon, features, correct):
    stats = sg.scan(pokemon, "Type 1", features=features, filters=two_types("<"))
    models = [
        sg.Model(stats, "qda"),
        sg.Model(stats),
        sg.Model(stats, priors="uniform"),
        sg.Model(stats, "nb"),
    ]
    assert [70 - errors(model, pokemon, "Type 1", two_types(">=")) for model in models] == correct


def test_pokemon_moments(pokemon):
    stats = sg.scan(pokemon, "Type 1", features=["Defense", "Sp. Def"], filters=two_types("<"))
    assert stats.counts.tolist() == [61, 79]
    assert_close(stats.means, [[55.56, 59.84], [75.04, 71.33]], 0.005)
    expected = [[[468.28, 197.76], [197.76, 552.69]], [[873.86, 327.20], [327.20, 928.68]]]
    assert_close(stats.class_covariances(), expected, 0.005)


@pytest.mark.parametrize(
    ("name", "settings", "train", "test"),
    [
        ("vowel.csv", {"kind": "lda"}, 167, 257),
        ("vowel.csv", {"kind": "qda"}, 6, 244),
        ("vowel.csv", {"n_components": 2}, None, 227),
        ("skin.parquet", {"kind": "lda"}, 16729, None),
        ("skin.parquet", {"kind": "qda"}, 4044, None),
        ("spambase.parquet", {"kind": "lda"}, 321, 188),
        ("spambase.parquet", {"kind": "qda"}, 478, 268),
        ("pendigits.parquet", {"kind": "lda"}, 821, 596),
        ("pendigits.parquet", {"kind": "qda"}, None, range(151)),
        ("segment.parquet", {"kind": "lda"}, 14, 201),
        ("segment.parquet", {"kind": "qda"}, None, range(281)),
    ],
)
def test_classification_sets(outside, tmp_path, name, settings, train, test):
    frame = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(outside / name)
    path = write(
        tmp_path / "rows.parquet", frame if "split" in frame else frame.assign(split="train")
    )
    model = sg.fit(path, "label", filters=[("split", "=", "train")], **settings)
    for split, expected in (("train", train), ("test", test)):
        if expected is not None:
            found = errors(model, path, "label", [("split", "=", split)])
            assert found in expected if isinstance(expected, range) else found == expected


@pytest.mark.parametrize("kind", ["lda", "qda"])
@pytest.mark.parametrize("method", ["mle", "moment"])
def test_mass(outside, tmp_path, kind, method):
    def expected(what):
        return pd.read_csv(outside / "mass" / f"iris_{kind}_{method}_{what}.csv").to_numpy()

    iris = pd.read_csv(outside / "mass" / "iris_input.csv")
    path, label = write(tmp_path / "iris.parquet", iris), iris.columns[-1]
    model = sg.fit(path, label, kind, unbiased=method == "moment")
    assert_close(proba_of(sg.score_batches(model, path).read_all()), expected("posterior"))
    assert_close(
        proba_of(sg.leave_one_out(model, path, label).read_all()), expected("cv_posterior"), 1e-9
    )
    if kind == "lda":
        scaling = expected("scaling")[:, 1:].astype(float)
        scaling *= np.sign(scaling[0] * model.scalings[0])
        X = iris.drop(columns=label).to_numpy()
        assert_close(model.scalings, scaling)
        assert_close(model.transform(iris), (X - X.mean(axis=0)) @ scaling)


@pytest.mark.parametrize("scatter", ["class", "diagonal"])
def test_spark_vectors_equal_their_plain_columns(outside, scatter):
    folder = outside / "spark_vectors"
    vectors = sg.scan(folder, "label", features=["features"], scatter=scatter)
    plain = sg.scan(folder, "label", exclude=["features"], scatter=scatter)
    assert (vectors.features.tolist(), vectors.rows) == ([f"features[{j}]" for j in range(4)], 60)
    assert_close(vectors.means, plain.means, 0)
    assert_close(vectors.class_variances(), plain.class_variances(), 0)


def test_files_of_five_writers_read_as_pyarrow_reads_them(outside, tmp_path):
    read, refused = 0, []
    for original in sorted((outside / "parquet-testing").glob("*.parquet")):
        path = tmp_path / original.stem / "label=1" / original.name
        path.parent.mkdir(parents=True)
        path.write_bytes(original.read_bytes())
        for name, column in zip(
            *(lambda t: (t.column_names, t.columns))(pq.read_table(original)), strict=True
        ):
            try:
                stats = sg.scan(path, "label", features=[name], missing="drop")
            except sg.InputError as error:
                refused.append((str(column.type), str(error)))
                continue
            values = np.array([np.nan if v is None else float(v) for v in column.to_pylist()])
            values = values[~np.isnan(values)]
            assert stats.rows == len(values)
            if len(values):
                np.testing.assert_allclose(stats.means.item(), values.mean(), 1e-12, 1e-12)
                np.testing.assert_allclose(stats.covariance().item(), values.var(), 1e-12)
            read += 1
    assert read > 50
    for kind, message in refused:
        assert (
            "elements" if kind.startswith("list") and "int" in kind else "not numbers"
        ) in message


TABLES = """credit flights hpc income kr_vs_k magic optdigits pendigits segment skin spambase telco
thyroid vowel"""


def fitted_and_tested(path, kind, **options):
    train, test = ([("split", "==", split)] for split in ("train", "test"))
    model = sg.fit(path, "label", kind, exclude=["split"], filters=train, **options)
    return model, sg.evaluate(model, path, filters=test)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", TABLES.split())
def test_every_table_fits_by_default_with_every_row(outside, name):
    path = outside / "tables" / f"{name}.parquet"
    train_rows = (pd.read_parquet(path, columns=["split"]).split == "train").sum()
    for kind in KINDS:
        model, result = fitted_and_tested(path, kind)
        assert model.stats.rows == train_rows
        assert result.balanced_accuracy > 1 / len(model.classes)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "kind", "most_loss", "most_error"),
    [("telco", "lda", 0.44, 0.21), ("telco", "qda", 0.47, 0.22), ("thyroid", "qda", 0.35, 0.05)],
)
def test_text_columns_help(outside, name, kind, most_loss, most_error):
    _, result = fitted_and_tested(outside / "tables" / f"{name}.parquet", kind, categorical="auto")
    assert result.log_loss <= most_loss
    assert 1 - result.accuracy <= most_error


@pytest.mark.parametrize("name", ["credit", "hpc", "segment", "spambase", "telco", "thyroid"])
def test_calibrated_models_beat_a_constant_and_fda_nears_boosting(outside, name):
    path = outside / "tables" / f"{name}.parquet"
    peers = pd.read_csv(outside / "tables" / "log_loss.csv", index_col="table").loc[name]
    for kind in KINDS:
        assert fitted_and_tested(path, kind, calibrate=True)[1].log_loss < peers.constant
    assert fitted_and_tested(path, "fda")[1].log_loss + 0.05 < 1.25 * (peers.lightgbm + 0.05)


@pytest.fixture
def sections(outside):
    """X and y to fit, and to test."""
    frame = pd.read_parquet(outside / "sections.parquet")
    parts = (frame[frame.split == split] for split in ("train", "test"))
    return [(np.stack(part.embedding), part.section.to_numpy(object)) for part in parts]


@pytest.mark.parametrize("normalize", [False, True])
def test_dead_elements_survive_half_precision(sections, normalize):
    train, (X, _) = sections
    model = sg.fit(*train, normalize=normalize)
    assert not model.coef[:, [127, 223, 319]].any()
    assert np.mean(model.predict(np.float16(X)) != model.predict(X)) < 0.01


def test_the_relative_distance_finds_new_classes(sections):
    (X, y), (new, truth) = sections
    held_out = np.random.default_rng(0).choice(np.unique(y), 10, replace=False)
    model = sg.fit(X[~np.isin(y, held_out)], y[~np.isin(y, held_out)], normalize=True)
    assert roc_auc_score(np.isin(truth, held_out), model.relative_distance(new)) > 0.72


@pytest.mark.parametrize("name", ["credit", "flights", "spambase", "telco", "thyroid"])
def test_exports_score_real_tables_and_compare_passes_them(outside, name):
    frame = pd.read_parquet(outside / "tables" / f"{name}.parquet")
    train, test = (frame[frame.split == s].drop(columns="split") for s in ("train", "test"))
    model = sg.fit(
        train.sample(min(len(train), 10_000), random_state=0), "label", categorical="auto"
    )
    assert sg.compare(model, test)["severity"][0].as_py() < 1
    test = test[:1000]
    for proba in (in_onnxruntime(model, test)[1], proba_of(in_duckdb(model, test))):
        is_scored = ~np.isnan(proba[:, 0])
        assert is_scored.mean() > 0.99
        assert_close(proba[is_scored], model.predict_proba(test)[is_scored], 1e-6)
