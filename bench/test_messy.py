"""Tables as people have them: with gaps, and with text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

import streamgda as sg
from bench import data
from bench.results import US
from bench.test_parquet import peak_megabytes

SECTION = "Gaps and text, from Parquet"
COMPLETE = "streamgda, with no gaps"
SCATTERED = "5% of cells missing at random"
IMPUTING = "pandas + SimpleImputer + scikit-learn (lsqr)"
ENCODING = "pandas + OneHotEncoder + scikit-learn (lsqr)"


def dozen_patterns(random, shape):
    """Three rows in four lack one of twelve sets of columns."""
    patterns = np.zeros((16, shape[1]), bool)
    for number, pattern in enumerate(patterns[:12]):
        pattern[random.choice(shape[1], 1 + number % 4, replace=False)] = True
    return patterns[random.integers(len(patterns), size=shape[0])]


GAPS = {
    "a dozen patterns": (dozen_patterns, 2),
    SCATTERED: (lambda random, shape: random.random(shape, "f4") < 0.05, 30),
}


@pytest.fixture(scope="module")
def files(scaled, tmp_path_factory):
    """The same correlated rows, whole and with each kind of gap as nulls."""
    X, y = data.gaussians(scaled(4_000_000), 32, 10)
    X = X + 0.15 * X.sum(axis=1, keepdims=True)
    whole = data.table(X, y)
    folder = tmp_path_factory.mktemp("gaps")
    pq.write_table(whole, folder / "complete")
    for name, (make_gaps, _) in GAPS.items():
        is_missing = make_gaps(np.random.default_rng(1), X.shape)
        columns = {f"x{j}": pa.array(X[:, j], mask=is_missing[:, j]) for j in range(32)}
        pq.write_table(pa.table({**columns, "label": whole["label"]}), folder / name)
    yield folder
    for path in folder.iterdir():
        path.unlink()


def fit_imputed(path):
    frame = pd.read_parquet(path)
    y = frame.pop("label")
    return LinearDiscriminantAnalysis("lsqr").fit(SimpleImputer().fit_transform(frame), y)


@pytest.mark.parametrize("who", [US, COMPLETE, IMPUTING])
@pytest.mark.parametrize("gaps", GAPS)
def test_fit_with_gaps(measure, files, gaps, who):
    case = f"fit LDA, 4,000,000 × 32 × 10, {gaps}"
    truth = sg.fit(files / "complete", "label").covariances[0]
    if who == COMPLETE:
        measure(
            SECTION, case, who, lambda: sg.fit(files / "complete", "label"), within=GAPS[gaps][1]
        )
    elif who == IMPUTING:
        peer = measure(SECTION, case, who, lambda: fit_imputed(files / gaps), faster=2)
        measure.note(error=float(np.abs(peer.covariance_ - truth).max()))
    else:
        model = measure(SECTION, case, who, lambda: sg.fit(files / gaps, "label"))
        measure.note(error=(error := float(np.abs(model.covariances[0] - truth).max())))
        assert error < 10 / np.sqrt(model.stats.rows)


def test_memory_with_scattered_gaps(measure, files):
    code = f"sg.fit({str(files / SCATTERED)!r}, 'label', threads=2)"
    peak = measure("Memory", f"fit LDA, {SCATTERED}", US, lambda: peak_megabytes(code))
    measure.note(figures=[("peak MB, 4M rows", peak, 800)])
    assert peak > 0


@pytest.fixture(scope="module")
def with_text(scaled, tmp_path_factory):
    X, y = data.gaussians(scaled(1_000_000), 32, 10)
    levels = np.array([f"level {number}" for number in range(10)])
    table = data.table(X, y)
    noise = np.random.default_rng(1).standard_normal((8, len(y)))
    for j in range(8):
        numbers = np.digitize(X[:, j] + noise[j], np.linspace(-2, 2, 9))
        table = table.append_column(f"text{j}", pa.array(levels[numbers]))
    path = tmp_path_factory.mktemp("text") / "rows.parquet"
    pq.write_table(table, path)
    yield path
    path.unlink()


def fit_encoded(path):
    frame = pd.read_parquet(path)
    y = frame.pop("label")
    dummies = OneHotEncoder(sparse_output=False).fit_transform(frame.iloc[:, 32:])
    return LinearDiscriminantAnalysis("lsqr").fit(np.hstack([frame.iloc[:, :32], dummies]), y)


@pytest.mark.parametrize("who", [US, ENCODING])
def test_fit_with_text(measure, with_text, who):
    case = "fit LDA, 1,000,000 × (32 + 8 text columns of 10 levels) × 10"
    if who == US:
        measure(SECTION, case, who, lambda: sg.fit(with_text, "label", categorical="auto"))
    else:
        peer = measure(SECTION, case, who, lambda: fit_encoded(with_text), faster=10)
        model = sg.fit(with_text, "label", categorical="auto")
        assert np.abs(model.covariances[0] - peer.covariance_).max() < 1e-10
