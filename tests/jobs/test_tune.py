import numpy as np
import pytest
from sklearn import metrics

import streamgda as sg
from streamgda.data.batch import Batch
from streamgda.jobs.folds import FoldAssignment
from tests import oracle
from tests.helpers import assert_close, assert_same_stats, blobs, proba_of, table_of, write


def brute_force(X, y, folds, weights=None, **settings):
    scores = []
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        model = sg.fit(
            X[train], y[train], weights=None if weights is None else weights[train], **settings
        )
        proba, w = np.zeros((test.sum(), y.max() + 1)), None if weights is None else weights[test]
        proba[:, model.classes] = model.predict_proba(X[test])
        predicted, present = proba.argmax(axis=1), np.unique(y[test])
        scores.append(
            {
                "log_loss": metrics.log_loss(
                    y[test], proba, labels=range(y.max() + 1), sample_weight=w
                ),
                "accuracy": metrics.accuracy_score(y[test], predicted, sample_weight=w),
                "balanced_accuracy": metrics.recall_score(
                    y[test], predicted, labels=present, average="macro", sample_weight=w
                ),
            }
        )
    return {name: np.array([score[name] for score in scores]) for name in scores[0]}


def assert_matches_brute_force(result, X, y, folds, weights=None):
    for line in result.table.to_pylist():
        expected = brute_force(
            X, y, folds, weights, pooling=line["pooling"], shrinkage=line["shrinkage"]
        )
        for name, values in expected.items():
            assert_close(line[name], values.mean(), 1e-9)
            assert_close(line[f"{name}_se"], values.std(ddof=1) / np.sqrt(len(values)), 1e-9)


def test_the_default_grid_equals_refitting_even_with_a_rare_class():
    X, y = blobs()
    y[0] = 3
    result = sg.tune(X, y, seed=7, calibrate=False)
    assert_matches_brute_force(result, X, y, FoldAssignment(5, 7).folds(Batch({}, len(y))))
    lines = result.table.to_pylist()
    assert {(1, 0), (0, 0), (0, 1)} < {(line["pooling"], line["shrinkage"]) for line in lines}
    best = min(lines, key=lambda line: line["log_loss"])
    assert (result.best.pooling, result.best.shrinkage) == (best["pooling"], best["shrinkage"])
    assert_same_stats(result.best.stats, sg.Stats().update(X, y))


GRID = {"pooling": [0, 1], "shrinkage": 0.1}


def test_as_many_groups_as_folds_are_the_folds():
    X, y = blobs()
    folds, weights = np.arange(600) // 150 * 10, np.linspace(0, 2, 600)
    table = table_of(X, y, site=folds, w=weights)
    result = sg.tune(
        table, "label", folds=4, groups="site", weights="w", grid=GRID, calibrate=False
    )
    assert_matches_brute_force(result, X, y, folds, weights)
    with pytest.raises(sg.InputError, match="4 groups for 5 folds"):
        sg.tune(table, "label", groups="site")


def test_many_groups_are_hashed_whole():
    X, y = blobs()
    groups = np.arange(600) // 6
    result = sg.tune(
        table_of(X, y, user=groups), "label", groups="user", grid=GRID, calibrate=False
    )
    assert_matches_brute_force(
        result, X, y, np.array([FoldAssignment(5, 0).fold_of(g) for g in groups.tolist()])
    )


@pytest.mark.parametrize("groups", [None, "few", "many"])
def test_folds_ignore_chunking_and_follow_the_seed(tmp_path, groups):
    X, y = blobs(2100)
    table = table_of(X, y, few=np.arange(2100) // 300, many=np.arange(2100) // 35)
    for i in range(70):  # More files than one split takes.
        write(tmp_path / f"{i:02d}.parquet", table[30 * i : 30 * (i + 1)], row_group_size=20)

    def losses(source, seed=0):
        options = {"exclude": ["few", "many"], "groups": groups, "grid": GRID, "seed": seed}
        return sg.tune(source, "label", **options).table["log_loss"].to_numpy()

    assert_close(losses(tmp_path), losses(table), 1e-12)
    assert groups == "few" or (losses(table, seed=1) != losses(table)).all()


def test_any_option_can_be_tuned_by_any_metric(rows):
    grid = [{"kind": "nb"}, {"shrinkage": [0.5, "auto"], "priors": "uniform"}]
    result = sg.tune(*rows, grid=grid, metric="accuracy")
    assert result.table["shrinkage"].to_pylist() == [None, "0.5", "auto"]
    assert result.best_index == np.argmax(result.table["accuracy"])
    assert "Best by accuracy" in repr(result)
    with pytest.raises(sg.InputError, match="key of the grid"):
        sg.tune(*rows, grid={"alpha": [1]})


@pytest.mark.parametrize("pooling", [0, 1])
@pytest.mark.parametrize("unbiased", [False, True])
def test_leave_one_out_equals_refitting(pooling, unbiased):
    X, y = blobs(70, 3)
    wider = np.column_stack([X, X.sum(axis=1)])
    model = sg.fit(wider, y, pooling=pooling, unbiased=unbiased)
    scores = sg.leave_one_out(model, wider, y).read_all()
    for i, found in enumerate(proba_of(scores)):
        others = oracle.Gaussians(
            np.delete(X, i, 0), np.delete(y, i), pooling, 0, False, model.priors, unbiased
        )
        assert_close(found, others.predict_proba(X[[i]])[0], 1e-9)
    assert (scores["prediction"].to_numpy() == proba_of(scores).argmax(axis=1)).all()


def test_leave_one_out_refits_where_the_formula_fails():
    X, y = blobs(70, 3)
    X[:, 2], y[0] = np.arange(70) == 1, 3  # Row 0 is a whole class, and row 1 a whole column.
    model = sg.fit(X, y)
    found = proba_of(sg.leave_one_out(model, X, y).read_all())
    assert_close(
        found[0], [*sg.fit(X[1:], y[1:], priors=model.priors[:3]).predict_proba(X[:1])[0], 0]
    )
    rest = sg.fit(np.delete(X, 1, 0), np.delete(y, 1), priors=model.priors)
    assert_close(found[1], rest.predict_proba(X[1:2])[0])


def test_leave_one_out_scores_skipped_rows_plainly():
    X, y = blobs()
    X[0, 0], labels = np.nan, np.where(np.arange(600) == 1, np.nan, y)
    model = sg.fit(X, labels, missing="drop")
    assert_close(
        proba_of(sg.leave_one_out(model, X, labels).read_all())[:2], model.predict_proba(X[:2])
    )


@pytest.mark.parametrize(
    "settings", [{"kind": "nb"}, {"shrinkage": 0.1}, {"weights": np.full(600, 2)}]
)
def test_leave_one_out_refuses_other_models(rows, settings):
    with pytest.raises(sg.InputError, match="closed form.*tune"):
        sg.leave_one_out(sg.fit(*rows, **settings), *rows)


@pytest.mark.parametrize("weights", [[0.1, 1.9], [0, 1]])
def test_leave_one_out_notices_weights_that_sum_to_the_rows(weights):
    X, y = blobs()
    with pytest.raises(sg.InputError, match="weights"):
        sg.leave_one_out(sg.fit(X, np.sort(y), weights=np.tile(weights, 300)), X, np.sort(y))


def test_options_by_class_survive_a_fold_without_one():
    X, y = blobs()
    y[0] = 7
    grid = {
        "priors": ["uniform", {0: 1, 1: 1, 2: 1, 7: 1}],
        "n_components": 3,
        "costs": [{7: {0: 5}}],
    }
    losses = sg.tune(X, y, grid=grid).table["log_loss"].to_pylist()
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize("within_classes", [False, True])
def test_a_source_whose_order_changes_is_refused(within_classes):
    X, y = blobs()
    random, table = np.random.default_rng(0), table_of(X, y, site=np.arange(600) % 5)

    class Shuffled:
        def __arrow_c_stream__(self, requested_schema=None):
            shuffled = table.take(random.permutation(600))
            return (shuffled.sort_by("label") if within_classes else shuffled).__arrow_c_stream__()

    with pytest.raises(sg.InputError, match="in another order"):
        sg.tune(Shuffled(), "label", grid=GRID)
    by_site = (sg.tune(source, "label", groups="site", grid=GRID) for source in (Shuffled(), table))
    assert_close(*(tuning.table["log_loss"] for tuning in by_site))


def test_the_grid_for_vectors_keeps_to_what_memory_allows():
    X, y = blobs(1500, 70)
    assert 0 in sg.tune(X, y, folds=2).table["pooling"].to_pylist()
    X, y = blobs(900, 400, 300)
    tuning = sg.tune(X[np.argsort(y)], np.sort(y), folds=3, normalize=True, calibrate=False)
    assert set(tuning.table["pooling"].to_pylist()) == {1}
