"""One row at a time, and a command on a small file."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.naive_bayes import GaussianNB

import streamgda as sg
from bench import data, peers
from bench.results import US

SECTION, CALLS = "Small work", 1000


@pytest.mark.parametrize("who", [US, "scikit-learn"])
@pytest.mark.parametrize("kind", peers.SKLEARN)
def test_one_row_proba(measure, kind, who):
    X, y = data.gaussians(2000, 32, 10)
    reference = next(iter(peers.SKLEARN[kind].values()))().fit(X, y)
    model, rows = sg.fit(X, y, kind) if who == US else reference, list(X[:CALLS, None])
    case = f"{CALLS:,} one-row predict_proba, {kind.upper()}"
    proba = measure(SECTION, case, who, lambda: [model.predict_proba(x) for x in rows], faster=10)
    np.testing.assert_allclose(np.vstack(proba), reference.predict_proba(X[:CALLS]), atol=1e-10)


@pytest.mark.parametrize("who", [US, "GaussianNB.partial_fit"])
@pytest.mark.parametrize("scatter", ["diagonal", "class"])
def test_one_row_update(measure, scatter, who):
    X, y = data.gaussians(2000, 32, 10)
    stats, estimator = sg.Stats(scatter).update(X, y), GaussianNB().fit(X, y)
    update = stats.update if who == US else estimator.partial_fit
    rows, case = (
        list(zip(X[:CALLS, None], y[:CALLS, None], strict=True)),
        f"{CALLS:,} one-row updates, {scatter}",
    )
    measure(SECTION, case, who, lambda: [update(*row) for row in rows], faster=10)
    assert stats.rows + estimator.class_count_.sum() >= 2 * len(X) + CALLS


@pytest.fixture
def fit_command(tmp_path):
    pq.write_table(data.table(*data.gaussians(2000, 8, 3)), path := tmp_path / "small.parquet")
    return ["-m", "streamgda", "fit", path, "--label", "label", "-o", tmp_path / "model.gda"]


def python(*arguments, **variables):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, check=True, capture_output=True
    )


@pytest.mark.parametrize("who", [US, "importing sklearn.discriminant_analysis"])
def test_start(measure, fit_command, who):
    arguments = fit_command if who == US else ["-c", "import sklearn.discriminant_analysis"]
    measure(SECTION, "streamgda fit on a small file", who, lambda: python(*arguments), within=1.25)


def test_first_run(measure, fit_command):
    def cold():
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            assert b"Compiling" in python(*fit_command, NUMBA_CACHE_DIR=cache).stderr
            return time.perf_counter() - start

    seconds = measure("First run and Ctrl-C", "streamgda fit, with nothing compiled", US, cold)
    measure.note(figures=[("seconds", seconds, 15)])


@pytest.mark.parametrize("command", ["fit", "score"])
def test_interrupt(measure, scaled, tmp_path, command):
    (source := tmp_path / "data").mkdir()
    pq.write_table(data.table(*data.gaussians(scaled(200_000), 32, 10)), source / "0")
    for copy in range(1, 3000):
        os.link(source / "0", source / str(copy))
    sg.fit(source / "0", "label").save(model := tmp_path / "model.gda")
    (out := tmp_path / "out").mkdir()
    arguments = (
        [source, "--label", "label", "--state"] if command == "fit" else [model, source, "-o"]
    )
    delays = []

    def interrupt():
        for path in out.iterdir():
            path.unlink()
        line = [sys.executable, "-m", "streamgda", command, *arguments, out / "result"]
        line += ["--copies", "count"]
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as job:
            while not any(path.suffix != ".lock" for path in out.iterdir()):
                assert job.poll() is None
                time.sleep(0.3)
            start = time.perf_counter()
            job.send_signal(signal.SIGINT)
        delays.append(time.perf_counter() - start)
        assert job.returncode == 130

    measure("First run and Ctrl-C", f"streamgda {command}, after Ctrl-C", US, interrupt)
    measure.note(figures=[("seconds to stop, at worst", max(delays), 1)])
    shutil.rmtree(source)
