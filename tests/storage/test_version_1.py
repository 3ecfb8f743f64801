"""Files that release 1.0 wrote. They must never be regenerated."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests.helpers import assert_close, assert_same_stats, proba_of, read_gda, run, write_gda

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version-1"
FILTERS = [("day", ">=", "2026-06-01"), ("at", ">=", "2026-06-01 02:00")]


def test_it_opens_whole():
    """It holds QDA of a = 0, 2, 4 and b = 1, 1, 4 (ant); a = 10, 14 and b = 3, 7 (bée)."""
    model = sg.Model.load(FIXTURES / "whole.gda")
    stats, facts = model.stats, model.describe()
    assert (stats.classes.tolist(), stats.counts.tolist()) == (["ant", "bée"], [3, 2])
    assert_close(stats.means, [[2, 2], [12, 5]], 1e-15)
    assert_close(stats.class_covariances(), [[[8 / 3, 2], [2, 2]], [[4, 4], [4, 4]]], 1e-15)
    assert stats.categories[0].counts.tolist() == [[1, 2], [2, 0]]
    assert (facts["kind"], facts["shrinkage"], facts["priors"]) == ("qda", 0.25, [0.25, 0.75])
    assert (facts["label"], facts["files"], facts["unlabelled_rows"]) == ("label", 1, 1)
    assert (facts["features"], facts["categorical"]) == (["a", "b"], ["colour"])
    assert (facts["incomplete_rows"], list(facts["left_out"])) == ({"ant": 1}, ["note"])
    assert stats.update([[2, 2, "red"]], ["ant"]).counts.tolist() == [4, 2]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("models/*.gda")), ids=lambda path: path.stem)
def test_a_model_scores_as_it_did_even_when_saved_again(path, tmp_path):
    expected = pq.read_table(path.with_name("scores.parquet"))
    expected = expected.filter(pc.field("model") == path.stem)
    sg.Model.load(path).save(tmp_path / "again.gda")
    assert read_gda(tmp_path / "again.gda")[0] == 2
    for file in (path, tmp_path / "again.gda"):
        found = sg.score_batches(sg.Model.load(file), path.with_name("rows.parquet")).read_all()
        assert_close(proba_of(found), proba_of(expected), 1e-9)
        assert found["prediction"].to_pylist() == expected["prediction"].to_pylist()


def test_a_reordered_array_is_still_read_in_the_models_order():
    found = sg.Model.load(FIXTURES / "reordered.gda").predict_log_proba([[1, 3.4, 1]])
    assert_close(found, [[-1.9598892470862581, -0.1518397114825469]])


@pytest.fixture(params=["in place", "moved"])
def state(tmp_path, request):
    """It has counted the first two days, and with them a copy, as 1.0 did. A third has come."""
    shutil.copytree(FIXTURES / "state_rows", tmp_path / "rows")
    for file in tmp_path.glob("rows/*/*"):
        os.utime(file, (1780000000, 1780000000))
    version, header, arrays = read_gda(FIXTURES / "state.gda")
    for record in header["ledger"]["files"] if request.param == "in place" else ():
        record["path"] = record["path"].replace("/data/example", str(tmp_path))
    return write_gda(tmp_path / "state.gda", version, header, arrays)


def test_a_state_goes_on_under_the_same_command_line(state, tmp_path):
    filters = [word for term in FILTERS for word in ("--filter", " ".join(term))]
    done = run("fit", "rows", "--label", "label", *filters, "--state", state, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    options = {"filters": FILTERS, "scatter": "pooled"}
    expected = sg.scan(tmp_path / "rows", "label", copies="count", **options)
    assert_same_stats(sg.scan(tmp_path / "rows", "label", state=state, **options), expected)


def test_its_records_still_guard_sums_and_differences(state, tmp_path):
    old = sg.Stats.load(state)
    second, third = (
        sg.scan(tmp_path / "rows" / day, "label", filters=FILTERS, scatter="pooled")
        for day in ("day=2026-06-02", "day=2026-06-03")
    )
    assert (old - second + third).rows == old.rows
    for attempt in (lambda: old + second, lambda: old - second - second):
        with pytest.raises(sg.InputError, match="count twice|subtracted already"):
            attempt()


def test_files_with_one_footer_are_still_told_apart():
    """Small integers without compression give two files the same size and footer."""
    files = [FIXTURES / "lookalikes" / f"{number}.parquet" for number in (1, 2)]
    assert files[0].read_bytes()[-400:] == files[1].read_bytes()[-400:]
    first, second = (sg.Stats.load(file.with_suffix(".gda")) for file in files)
    expected = sg.scan(files, "label")
    assert_same_stats(first + second, expected)
    assert_same_stats(first + sg.scan(files[1], "label"), expected)
    with pytest.raises(sg.InputError, match="overlap"):
        first + sg.scan(files[0], "label")


def test_its_categories_stay_counted_without_their_nulls():
    stats = sg.Stats.load(FIXTURES / "whole.gda")
    stats.update(pa.table({"a": [1, 9], "b": [2, 5], "colour": [None, "red"]}), ["ant", "bée"])
    assert stats.categories[0].counts.tolist() == [[1, 2], [2, 1]]
    assert not stats.categories[0].nulls.any()
    model = sg.Model(stats, shrinkage=0.25)
    assert model.features.tolist() == ["a", "b"]
    assert "'colour', which these statistics only count" in model.summary()
