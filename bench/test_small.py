"""One row at a time, and a command on a small file."""

import os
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

    seconds = measure("First run", "streamgda fit, with nothing compiled", US, cold)
    measure.note(figures=[("seconds", seconds, 15)])
