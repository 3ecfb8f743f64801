import json
import os
import pty
import subprocess
import termios

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import streamgda as sg
from streamgda.cli.commands import streamgda
from tests.helpers import COMMAND, assert_close, assert_same_stats, proba_of, run, table_of, write


@pytest.fixture
def cli(tmp_path, file, monkeypatch):
    """Runs a command in a folder that holds rows.parquet and its model.gda."""
    monkeypatch.chdir(tmp_path)
    sg.fit(file, "label", scatter="class").save("model.gda")

    def invoke(line, *more):
        result = CliRunner().invoke(streamgda, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return invoke


def test_fit_show_and_score(cli, rows):
    printed = cli("fit rows.parquet --label label --kind qda --exclude x1,x2 -o m.gda")
    assert printed == cli("show m.gda")
    for fact in ("QDA", "ant", "0.3333", "x0, x3, x4", "excluded: x1, x2"):
        assert fact in printed
    assert cli("show m.gda --json")["classes"] == ["ant", "bee", "cat"]
    assert cli("score m.gda rows.parquet -o out.parquet --keep label --json")["rows"] == 600
    X = rows[0][:, [0, 3, 4]]
    assert_close(proba_of(pq.read_table("out.parquet")), sg.fit(X, rows[1], "qda").predict_proba(X))
    cli("score m.gda rows.parquet -o out.parquet --outputs nearest --top-k 1")
    assert pq.read_schema("out.parquet").names == ["nearest_distance", "top1_class", "top1_proba"]


def test_score_tells_of_gaps_and_of_unseen_values(cli, rows, tmp_path):
    X, y = rows
    write(tmp_path / "old.parquet", table_of(X, y, **{"\x1bsite": ["wood", "fen"] * 300}))
    X[:3, 1], X[2:4, 4] = np.nan, np.nan
    write(tmp_path / "new.parquet", table_of(X, y, **{"\x1bsite": ["wood", "moor"] * 300}))
    cli("fit old.parquet --label label --categorical auto -o m.gda")
    assert cli("score m.gda old.parquet -o out.parquet").count("\n") == 1
    assert cli("score m.gda new.parquet -o out.parquet").splitlines()[1:] == [
        "Incomplete rows: 4 (missing x1: 3, x4: 2)",
        "Values that fitting never saw: 300 (\\x1bsite: 300)",
    ]
    facts = {"incomplete_rows": 4, "missing": {"x1": 3, "x4": 2}, "unseen": {"\x1bsite": 300}}
    assert facts.items() <= cli("score m.gda new.parquet -o out.parquet --json").items()


def test_fda_and_calibration(cli, rows, tmp_path):
    facts = cli("fit rows.parquet --label label --kind fda --landmarks 9 --seed 2 -o f.gda --json")
    assert (facts["basis"]["landmarks"], facts["calibration"]) == (9, {"rows": 600})
    expected = sg.fit(*rows, "fda", landmarks=9, seed=2).predict_proba(rows[0])
    cli("merge f.gda -o same.gda")
    cli("score same.gda rows.parquet -o out.parquet")
    assert_close(proba_of(pq.read_table("out.parquet")), expected, 1e-8)

    assert "Calibrated LDA" in cli("fit rows.parquet --label label --calibrate -o c.gda")
    assert "calibrated" not in cli("tune rows.parquet --label label --no-calibrate")
    write(tmp_path / "other.parquet", table_of(rows[0] + 0.1, rows[1]))
    assert "Calibrated LDA" in cli("calibrate model.gda other.parquet -o c.gda")
    cli("calibrate f.gda other.parquet -o fc.gda")
    cli("merge fc.gda --decay 0.9 -o same.gda")
    assert_close(*(sg.Model.load(name).predict_proba(rows[0]) for name in ("fc.gda", "same.gda")))
    assert "Calibrated LDA" in cli("merge c.gda --priors uniform -o d.gda")
    with pytest.warns(UserWarning, match="calibration .* is left out"):
        assert "Calibrated" not in cli("merge c.gda --kind qda -o d.gda")


def test_a_report_without_a_source_has_no_positive_class(cli):
    result = CliRunner().invoke(streamgda, "report model.gda --positive ant -o r.html")
    assert (result.exit_code, "SOURCE. Name one" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--priors ant=2,bee=1,cat=1", {"priors": [0.5, 0.25, 0.25]}),
        ("--priors 1,1,2 --unbiased", {"priors": [0.25, 0.25, 0.5], "unbiased": True}),
        ("--pooling 0.5 --shrinkage 0.2 --shrink-to identity", {"pooling": 0.5, "shrinkage": 0.2}),
        (
            '--n-components 1 --costs {"ant":{"bee":5}}',
            {"costs": [[0, 5, 1], [1, 0, 1], [1, 1, 0]]},
        ),
    ],
)
def test_settings_reach_the_model(cli, options, expected):
    for command in ("fit rows.parquet --label label", "merge model.gda"):
        cli(f"{command} -o m.gda {options}")
        assert expected.items() <= cli("show m.gda --json").items()


def test_filters(cli, rows):
    X, y = rows
    facts = cli(
        "fit rows.parquet --label label -o m.gda --json --filter x0>=-0.5",
        "--filter",
        "label not in ant, 'bee'",
    )
    assert facts["rows"] == np.sum((X[:, 0] >= -0.5) & (y == "cat"))


@pytest.mark.parametrize(
    ("test", "passing"),
    [
        ('city in "Paris, TX",Rome', ["Paris, TX", "Rome"]),
        ("city in ('Paris, TX', O'Hare)", ["O'Hare", "Paris, TX"]),
        ("city in Rome, York (UK)", ["Rome", "York (UK)"]),
        ('"city" in "a > ""b"""', ['a > "b"']),
        ("city = Paris, TX", ["Paris, TX"]),
    ],
)
def test_filters_keep_their_values_whole(cli, tmp_path, test, passing):
    cities = ["O'Hare", "Paris, TX", "Paris", "Rome", "York (UK)", 'a > "b"']
    write(tmp_path / "cities.parquet", {"x": np.arange(12.0), "city": cities * 2})
    facts = cli("fit cities.parquet --label city -o m.gda --json --filter", test)
    assert facts["classes"] == passing


def test_names_may_come_one_to_a_line(cli):
    facts = cli("fit rows.parquet --label label -o m.gda --json --features", "x0\nx1,x2\r\n")
    assert facts["features"] == ["x0", "x1", "x2"]


def test_merge_adds_subtracts_and_decays(cli, rows, tmp_path):
    X, y = rows
    for i in range(3):
        write(tmp_path / f"{i}.parquet", table_of(X, y)[200 * i : 200 * (i + 1)])
        cli(f"fit {i}.parquet --label label --kind qda --shrinkage 0.1 -o {i}.gda")
    assert cli("merge 0.gda 1.gda 2.gda -o all.gda --json")["shrinkage"] == 0.1
    assert_same_stats(sg.Stats.load("all.gda"), sg.Stats().update(X, y))
    cli("merge all.gda --subtract 0.gda --features x0,x1 -o last.gda")
    assert_same_stats(sg.Stats.load("last.gda"), sg.Stats().update(X[200:, :2], y[200:]))
    cli("merge 0.gda 1.gda 2.gda --decay 0.5 -o recent.gda")
    assert_same_stats(
        sg.Stats.load("recent.gda"), sg.Stats().update(X, y, np.repeat([0.25, 0.5, 1], 200))
    )
    with pytest.raises(sg.InputError, match="overlap"):
        cli("merge all.gda 1.gda -o twice.gda")


def test_evaluate_tune_select_and_export(cli, rows):
    X, y = rows
    accuracy = np.mean(sg.fit(X, y).predict(X) == y)
    assert cli("evaluate model.gda rows.parquet --label label --json")["accuracy"] == accuracy
    assert f"Accuracy: {accuracy:.4f}" in cli("evaluate model.gda rows.parquet")
    tuned = cli('tune rows.parquet --label label --grid {"pooling":[0,1]} -o best.gda --json')
    assert sg.Model.load("best.gda").pooling == tuned["table"][tuned["best_index"]]["pooling"]
    assert "25 candidates in 3 folds" in cli("tune rows.parquet --label label --folds 3")
    assert len(cli("show model.gda --select 2 --json")) == 2
    assert json.loads(cli("export model.gda"))["classes"] == ["ant", "bee", "cat"]
    scores = duckdb.read_parquet("rows.parquet").query(
        "t", cli("export model.gda --format sql --table t")
    )
    assert np.mean(scores.df().prediction == y) == accuracy


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit rows.parquet --label Label -o m.gda", "Did you mean 'label'"),
        ("fit nothing --label label -o m.gda", "doesn't exist"),
        ("fit rows.parquet --label label", "'-o'"),
        ("fit rows.parquet --label label -o rows.parquet", "overwrite"),
        ("fit rows.parquet --label label -o no/m.gda", "folder"),
        ("fit rows.parquet --label label -o m.gda --priors a,b", "--priors"),
        ("fit rows.parquet --label label -o m.gda --filter x0", "COLUMN OPERATOR VALUE"),
        ("score model.gda rows.parquet -o model.gda", "overwrite"),
        ("fit rows.parquet --label label -o m.gda --filter label<>ant", "one test"),
        ("fit rows.parquet --label label -o m.gda --filter x0=a", "'a' is no value"),
        ("show rows.parquet", "not a .gda file"),
        ("merge model.gda model.gda -o m.gda", "count twice"),
        ("tune rows.parquet --label label --grid [1]", "grid"),
    ],
)
def test_bad_input_gets_one_line(cli, line, message):
    done = run(*line.split())
    assert done.returncode != 0
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert message in done.stderr
    assert sorted(os.listdir()) == ["model.gda", "rows.parquet"]


def test_names_cannot_steer_the_terminal():
    model = sg.fit(
        table_of(np.arange(4.0)[:, None], ["\x1b[2J", "a\nb"] * 2, **{"\x07": ["x"] * 4}), "label"
    )
    assert model.summary().replace("\n", "").isprintable()


def test_sql_cannot_steer_the_terminal(tmp_path):
    sg.fit(np.arange(4.0)[:, None], ["\x1b[2J", "b"] * 2).save(tmp_path / "m.gda")
    ours, theirs = pty.openpty()
    command = [*COMMAND, "export", tmp_path / "m.gda", "--format", "sql"]
    subprocess.run(command, stdout=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert ("\x1b" in shown, "\\x1b[2J" in shown) == (False, True)


def test_a_disabled_compiler_gets_one_line(cli):
    done = run(
        "score",
        "model.gda",
        "rows.parquet",
        "-o",
        "out",
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "NUMBA_DISABLE_JIT" in done.stderr


def test_the_demo_checks_itself(cli):
    figures = cli("demo --rows 300000 --json")
    assert figures["accuracy"] == pytest.approx(figures["bayes_rate"], abs=0.002)
    assert 0 < figures["distance_from_batch_mle"] < 1e-13
    assert figures["curved_fda_accuracy"] == pytest.approx(figures["curved_bayes_rate"], abs=0.01)
    assert figures["curved_lda_accuracy"] < 0.5


def test_the_first_compilation_is_shown_and_a_damaged_cache_repeats_it(file, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [*COMMAND, "fit", file, "--label", "label", "-o", tmp_path / "m.gda"]
    cold = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=cold, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert "Compiling" in shown
    assert "Fitting" in shown
    assert run(*command[3:], env=cold).stderr == ""

    for ending, content in ((".nbi", b""), (".nbc", b"rubbish")):
        next((tmp_path / "cache").rglob(f"*factorize*{ending}")).write_bytes(content)
        again = run(*command[3:], env=cold)
        assert (again.returncode, again.stderr.split()[0]) == (0, "Compiling")
    assert run(*command[3:], env=cold).stderr == ""
