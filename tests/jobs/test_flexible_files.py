"""Flexible discriminant analysis of files: the sample, the state and the algebra."""

import numpy as np
import pandas as pd
import pytest

import streamgda as sg
from streamgda.model.model import classifier_of
from tests.helpers import (
    assert_close,
    assert_same_bits,
    assert_same_stats,
    proba_of,
    rings,
    table_of,
    write,
)

SMALL = {"kind": "fda", "landmarks": 24}


def day(seed, rows=1500):
    X, y, _ = rings(rows, seed)
    return table_of(X[:, :3], y, side=np.where(X[:, 3] > 0, "up", f"down {seed % 2}"))


def test_a_sorted_file_with_a_rare_class_gives_one_model_on_any_threads(tmp_path):
    X, y, _ = rings(400_000)
    X[:30, 2] += 9
    y[:30] = 3
    order = np.argsort(y, kind="stable")
    path = write(tmp_path / "sorted.parquet", table_of(X[order], y[order]), row_group_size=70_000)
    model, again = (sg.fit(path, "label", "fda", landmarks=60, threads=n) for n in (1, 2))
    assert_same_bits(model.stats, again.stats)

    new, truth, proba = rings(5000, seed=1)
    bayes = -np.log(proba[np.arange(5000), truth]).mean()
    assert sg.evaluate(model, new, truth).log_loss < bayes + 0.03
    assert np.mean(model.predict(new + np.array([0, 0, 9, 0])) == 3) > 0.9


def test_the_sample_ignores_how_rows_lie_in_files(tmp_path):
    table = day(0, rows=60_000)
    for i in range(6):
        write(tmp_path / f"{i}.parquet", table[10_000 * i : 10_000 * (i + 1)], row_group_size=3000)
    from_files, in_memory = (sg.fit(source, "label", **SMALL) for source in (tmp_path, table))
    assert_same_stats(from_files.stats, in_memory.stats)
    other_seed = sg.fit(table, "label", seed=1, **SMALL)
    assert np.abs(other_seed.predict_proba(table) - in_memory.predict_proba(table)).max() > 1e-3


def test_a_state_adds_new_files_without_reading_the_old(tmp_path):
    folder, state = tmp_path / "days", tmp_path / "state.gda"
    old = write(folder / "0.parquet", day(0))
    first = sg.fit(folder, "label", state=state, **SMALL)
    write(folder / "1.parquet", day(1))
    old.unlink()
    second = sg.fit(folder, "label", state=state, expired=True, **SMALL)
    assert_same_stats(second.stats, first.stats.update(day(1), "label"))
    assert second.describe()["added"] == {"rows": 1500, "files": 1}
    assert_close(sg.Model.load(state).predict_proba(day(2)), second.predict_proba(day(2)))

    with pytest.raises(sg.InputError, match='was made with kind="fda"'):
        sg.fit(folder, "label", state=state)
    with pytest.raises(sg.InputError, match="landmarks was 24, and is now 0"):
        sg.fit(folder, "label", "fda", landmarks=0, state=state)


def test_its_statistics_add_subtract_and_decay():
    stats = sg.fit(day(0), "label", **SMALL).stats
    empty = stats - stats
    later = empty.copy().update(day(1), "label")
    assert_same_stats(stats + later, stats.copy().update(day(1), "label"))
    assert_same_stats(stats + later - later, stats, 1e-11)
    halved = empty.update(day(0), "label", np.full(1500, 0.5))
    assert_same_stats(stats.decay(0.5), halved)


@pytest.mark.filterwarnings("ignore::streamgda.SeparationWarning")
def test_a_class_that_comes_after_the_basis_is_predicted():
    X, y, _ = rings(4000)
    stats = sg.fit(X[y < 2], y[y < 2], "fda", landmarks=60).stats.update(X[y == 2], y[y == 2])
    with pytest.warns(UserWarning, match="learnt before there were rows of '2'"):
        assert sg.evaluate(sg.Model(stats, "fda"), X, y).recall[2] > 0.6


def test_filters_and_weights_shape_the_basis_too(tmp_path):
    table = day(0, rows=3000).to_pandas().assign(w=1.0, part="keep")
    junk = table.assign(x0=table.x0 + 50, label=0)
    expected = sg.fit(table, "label", "fda", landmarks=0, exclude=["w", "part"])
    path = write(tmp_path / "a.parquet", pd.concat([table, junk.assign(part="junk")]))
    options = {"exclude": ["w", "part"], "filters": [("part", "=", "keep")]}
    filtered = sg.fit(path, "label", "fda", landmarks=0, **options)
    both = pd.concat([table, junk.assign(w=0.0)])
    weighted = sg.fit(both, "label", "fda", landmarks=0, weights="w", exclude=["part"])
    for model in (filtered, weighted):
        assert_close(model.predict_proba(table), expected.predict_proba(table), 1e-8)


def test_csv_gives_the_model_of_its_parquet_twin(tmp_path):
    frame = day(0).to_pandas()
    frame["time"] = pd.Timestamp("2026-01-01") + pd.to_timedelta((frame.x0 * 1e4).round(), "s")
    frame.to_csv(tmp_path / "a.csv", index=False)
    paths = tmp_path / "a.csv", write(tmp_path / "a.parquet", frame)
    from_csv, from_parquet = (sg.fit(path, "label", **SMALL) for path in paths)
    assert "time" in classifier_of(from_csv).feature_map.clocks
    scores = sg.score_batches(from_csv, paths[0]).read_all()
    assert_close(proba_of(scores), from_parquet.predict_proba(frame), 1e-8)
