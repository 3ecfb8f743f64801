"""The main job, on a file from pyarrow's default writer, with string labels."""

import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from bench import data, peers
from bench.results import US

SECTION = "Parquet, 4,000,000 × 32 × 10"
DECODERS = {f"decoding alone ({rows:,}-row batches)": rows for rows in (1 << 14, 1 << 16, 1 << 17)}


@pytest.fixture(scope="module")
def shape(scaled):
    return scaled(4_000_000), 32, 10


@pytest.fixture(scope="module")
def path(shape, tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet") / "rows.parquet"
    pq.write_table(data.table(*data.gaussians(*shape)), path)
    yield path
    path.unlink()


CLASSES = data.text_labels(np.arange(10))
FITS = {
    US: lambda path: data.estimate_of(sg.fit(path, "label")),
    "pyarrow + NumPy loop": lambda path: peers.fit_with_numpy(path, CLASSES, 32),
    "GaussianNB.partial_fit loop": lambda path: peers.fit_with_partial_fit(path, CLASSES),
    "pandas + scikit-learn (lsqr)": lambda path: peers.fit_with_pandas(path, "lsqr"),
    "pandas + scikit-learn (eigen)": lambda path: peers.fit_with_pandas(path, "eigen"),
    "DuckDB covar_pop": lambda path: peers.fit_with_duckdb(path, 32),
}


@pytest.mark.parametrize("who", [*FITS, *DECODERS])
def test_fit_lda(measure, path, shape, who):
    if who in DECODERS:
        rows = measure(
            SECTION, "fit LDA", who, lambda: peers.decode(path, DECODERS[who]), within=1.6
        )
        assert rows == shape[0]
    elif (found := measure(SECTION, "fit LDA", who, lambda: FITS[who](path), faster=5)) is not None:
        measure.note(error=(error := data.distance_from_batch("lda", found, shape)))
        assert error < (1e-13 if who == US else 1e-10)


@pytest.mark.parametrize("who", [US, *DECODERS])
def test_fit_qda(measure, path, shape, who):
    if who in DECODERS:
        rows = measure(SECTION, "fit QDA", who, lambda: peers.decode(path, DECODERS[who]), within=2)
        assert rows == shape[0]
    else:
        model = measure(SECTION, "fit QDA", who, lambda: sg.fit(path, "label", "qda"))
        measure.note(error=(error := data.distance_from_batch("qda", model.covariances, shape)))
        assert error < 1e-13


@pytest.mark.parametrize("who", [US, "pyarrow + scikit-learn loop"])
def test_score(measure, path, shape, tmp_path, who):
    X, y = data.gaussians(*shape)
    estimator, model = peers.SKLEARN["lda"]["lsqr"]().fit(X, y), sg.fit(path, "label")
    estimator.classes_, out = CLASSES, tmp_path / "scores.parquet"
    score, fitted = (sg.score, model) if who == US else (peers.score_with_sklearn, estimator)
    measure(SECTION, "score LDA to Parquet", who, lambda: score(fitted, path, out), faster=4)
    written = pq.read_table(out).drop_columns("prediction").to_pandas().to_numpy()
    measure.note(error=(error := float(np.abs(written - estimator.predict_proba(X)).max())))
    out.unlink()
    assert error < 1e-10


def peak_megabytes(code):
    """The high-water mark of a new process, which unlike its rusage owes nothing to this one."""
    report = "print(next(s.split()[1] for s in open('/proc/self/status') if 'VmHWM' in s))"
    program = f"import streamgda as sg\n{code}\n{report}"
    return int(subprocess.check_output([sys.executable, "-c", program])) * 1024 / 1e6


@pytest.mark.parametrize("job", ["fit", "score"])
def test_memory(measure, path, tmp_path, job):
    (folder := tmp_path / "ten").mkdir()
    for copy in range(10):
        os.link(path, folder / f"{copy}.parquet")
    sg.fit(path, "label").save(model := str(tmp_path / "model.gda"))
    code = "sg.fit({!r}, 'label', copies='count', threads=2)"
    if job == "score":
        arguments = f"sg.Model.load({model!r}), {{!r}}, {str(tmp_path / 'out')!r}"
        code = f"sg.score({arguments}, copies='count', threads=2)"
    once = measure("Memory", f"{job} LDA", US, lambda: peak_megabytes(code.format(str(path))))
    tenfold = peak_megabytes(code.format(str(folder)))
    measure.note(
        figures=[("peak MB, 4M rows", once, 500), ("at 40M rows, times that", tenfold / once, 1.1)]
    )
    for leftover in [*folder.iterdir(), *tmp_path.glob("out")]:
        leftover.unlink()
    assert once > 0


@pytest.mark.parametrize("source", ["an array", "Parquet"])
def test_memory_of_a_large_state(measure, scaled, tmp_path, source):
    rows, width, classes = shape = scaled(60_000), scaled(60_000) // 78, 100
    X, y = data.gaussians(*shape)
    if source == "Parquet":
        pq.write_table(data.table(X, y), path := tmp_path / "wide.parquet", row_group_size=10_000)
        setup, arguments = "", f"{str(path)!r}, 'label'"
    else:
        np.savez(path := tmp_path / "wide.npz", X=X, y=y)
        setup, arguments = f"import numpy; X, y = numpy.load({str(path)!r}).values()", "X, y"
    before = peak_megabytes(f"{setup}\nsg.fit([[0.], [1.], [3.]], [0, 0, 1])")
    code = f"{setup}\nassert sg.fit({arguments}, 'qda', threads=2).stats.rows == {rows}"
    peak = measure("Memory", f"fit QDA, 768 × 100, from {source}", US, lambda: peak_megabytes(code))
    measure.note(
        figures=[("copies of the state", (peak - before) * 1e6 / (8 * classes * width**2), 4)]
    )
    path.unlink()
