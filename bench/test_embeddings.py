"""A head on embeddings, beside what a user would write with NumPy or scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import normalize

import streamgda as sg
from bench import data, peers
from bench.results import US
from bench.test_parquet import peak_megabytes

SECTION = "Embeddings"
SHAPE = "200,000 × 384 × 50 of float32"
LOOP = "normalize + NumPy loop"


@pytest.fixture(scope="module")
def rows(scaled):
    X, y = data.gaussians(scaled(200_000), scaled(384, for_smoke=16), 50)
    return X.astype(np.float32), y


def batches(X, y, size):
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(X), size)]


def fit_by_hand(parts, width):
    loop = peers.NumpyLoop("lda", width, 50)
    for X, y in parts:
        loop.update(normalize(X.astype(np.float64), copy=False), y)
    return loop.solve().estimate


@pytest.mark.parametrize("who", [US, LOOP])
@pytest.mark.parametrize("source", ["an array", ".npy files", "batches of 256"])
def test_fit(measure, rows, tmp_path, source, who):
    X, y = rows
    paths = [tmp_path / "X.npy", tmp_path / "y.npy"]
    for path, array in zip(paths, rows, strict=True) if source == ".npy files" else ():
        np.save(path, array)
    given = {"an array": rows, ".npy files": paths, "batches of 256": [batches(X, y, 256)]}[source]

    def ours():
        return sg.fit(*given, normalize=True).covariances[0]

    def theirs():
        arrays = [np.load(path, mmap_mode="r") for path in paths] if given is paths else rows
        return fit_by_hand(given[0] if len(given) == 1 else batches(*arrays, 4096), X.shape[1])

    case = f"fit LDA, normalised, {SHAPE}, from {source}"
    found = measure(SECTION, case, who, ours if who == US else theirs, faster=1)
    assert np.abs(found - ours()).max() < 1e-12


def relative_by_hand(X, stats):
    shares = stats.counts / stats.counts.sum()
    middle = shares @ stats.means
    offsets = stats.means - middle
    within = stats.covariance()
    own, total = (
        np.linalg.inv(np.linalg.cholesky(matrix)).T
        for matrix in (within, within + offsets.T * shares @ offsets)
    )
    means, parts = offsets @ own, []
    for start in range(0, len(X), 4096):
        centred = normalize(X[start : start + 4096].astype(np.float64), copy=False) - middle
        z, z0 = centred @ own, centred @ total
        nearest = (np.square(means).sum(axis=1) - 2 * z @ means.T).min(axis=1)
        parts.append(nearest + np.einsum("ij,ij->i", z, z) - np.einsum("ij,ij->i", z0, z0))
    return np.concatenate(parts)


@pytest.mark.parametrize("who", [US, "NumPy, in chunks"])
def test_relative_distance(measure, rows, who):
    X, model = rows[0], sg.fit(*rows, normalize=True)
    job = model.relative_distance if who == US else lambda X: relative_by_hand(X, model.stats)
    found = measure(SECTION, f"relative_distance, {SHAPE}", who, lambda: job(X), faster=1)
    assert np.abs(found - model.relative_distance(X)).max() < 1e-9


@pytest.mark.parametrize("who", [US, "scikit-learn"])
def test_top_k(measure, rows, who):
    X, y = rows
    model, peer = sg.fit(X, y), LinearDiscriminantAnalysis("lsqr").fit(X[:20_000], y[:20_000])
    jobs = {
        US: lambda: sg.evaluate(model, X, y).top_k_accuracy[5],
        "scikit-learn": lambda: metrics.top_k_accuracy_score(y, peer.predict_proba(X), k=5),
    }
    assert 0.1 < measure(SECTION, f"top-5 accuracy, {SHAPE}", who, jobs[who], faster=1) <= 1


@pytest.mark.parametrize("who", [US, "LogisticRegressionCV"])
def test_tune_on_real_embeddings(measure, scaled, who):
    path = data.OUTSIDE_DATA / "sections.parquet"
    if not path.exists() or scaled(2, for_smoke=1) == 1:
        pytest.skip("it needs the outside data, whole")
    frame = pd.read_parquet(path)
    parts = (frame[frame.split == split] for split in ("train", "test"))
    (X, y), (new, truth) = ((np.stack(p.embedding), p.section.to_numpy(object)) for p in parts)
    peer = LogisticRegressionCV(
        Cs=[1, 3, 10, 30, 100],
        l1_ratios=[0],
        scoring="neg_log_loss",
        max_iter=1000,
        use_legacy_attributes=False,
    )
    job = (
        (lambda: sg.tune(X, y, normalize=True).best)
        if who == US
        else lambda: peer.fit(normalize(X), y)
    )
    model = measure(SECTION, "tune, 8,905 Debian packages × 384 × 50", who, job, warm_up=False)
    proba, predicted = (score(normalize(new)) for score in (model.predict_proba, model.predict))
    measure.note(log_loss=metrics.log_loss(truth, proba), accuracy=np.mean(predicted == truth))


def test_memory_of_tuning(measure, scaled, tmp_path):
    X, y = data.gaussians(scaled(60_000), scaled(768, for_smoke=8), scaled(100, for_smoke=3))
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    np.save(tmp_path / "y.npy", y)
    code = f"sg.tune({str(tmp_path / 'X.npy')!r}, {str(tmp_path / 'y.npy')!r}, normalize=True)"
    case = "tune, normalised, 60,000 × 768 × 100"
    peak = measure("Memory", case, US, lambda: peak_megabytes(code), warm_up=False)
    measure.note(figures=[("peak MB", peak, 4000)])
    (tmp_path / "X.npy").unlink()
    assert peak > 0
