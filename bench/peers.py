"""The other ways to do these jobs, each written to be as fast as its tools allow."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

CORES = os.cpu_count()

# kind: solver: estimator. Every solver is timed, and the fastest is the peer.
SKLEARN = {
    "lda": {
        solver: lambda solver=solver: LinearDiscriminantAnalysis(solver=solver)
        for solver in ("lsqr", "eigen", "svd")
    },
    "qda": {
        solver: lambda solver=solver: QuadraticDiscriminantAnalysis(solver=solver)
        for solver in ("eigen", "svd")
    },
    "nb": {"fit": lambda: GaussianNB(var_smoothing=0)},
}


def sklearn_estimate(estimator):
    return getattr(estimator, "var_", getattr(estimator, "covariance_", None))


def _best_time(job):
    def once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(7))


@cache
def machine():
    """Bytes a second that all cores read from memory, and their matrix-multiply flops a second."""
    parts, square = np.ones((CORES, (1 << 27) // CORES)), np.ones((2048, 2048))
    with ThreadPoolExecutor(CORES) as pool:
        bandwidth = parts.nbytes / _best_time(lambda: list(pool.map(np.max, parts)))
    return bandwidth, 2 * len(square) ** 3 / _best_time(lambda: square @ square)


class NumpyLoop:
    """Chunks that stay in the cache, Chan's merge, and BLAS for the products."""

    def __init__(self, kind, width, classes):
        self.kind, self.counts, self.means = kind, np.zeros(classes), np.zeros((classes, width))
        shapes = {"lda": (1, width, width), "qda": (classes, width, width), "nb": (classes, width)}
        self.scatter = np.zeros(shapes[kind])
        self.rows = max((1 << 18) // width, 64 * classes)

    def update(self, X, codes):
        counts = np.bincount(codes, minlength=len(self.counts))
        X = X.take(np.argsort(codes.astype(np.int16), kind="stable"), axis=0)
        gaps, ones = np.zeros_like(self.means), np.ones(len(X))
        for k, rows in enumerate(np.split(X, np.cumsum(counts)[:-1])):
            if len(rows):
                mean = ones[: len(rows)] @ rows / len(rows)
                rows -= mean
                gaps[k] = mean - self.means[k]
                if self.kind == "qda":
                    self.scatter[k] += rows.T @ rows
                elif self.kind == "nb":
                    self.scatter[k] += np.einsum("ij,ij->j", rows, rows)
        shares = counts / np.maximum(self.counts + counts, 1)
        joints = gaps * np.sqrt(self.counts * shares)[:, None]
        if self.kind == "lda":
            self.scatter[0] += X.T @ X + joints.T @ joints
        else:
            self.scatter += joints**2 if self.kind == "nb" else joints[:, :, None] * joints[:, None]
        self.means += gaps * shares[:, None]
        self.counts += counts

    def fit(self, X, y):
        for start in range(0, len(X), self.rows):
            self.update(X[start : start + self.rows], y[start : start + self.rows])
        return self.solve()

    def solve(self):
        self.bias = np.log(self.counts / self.counts.sum())
        self.centre = self.counts @ self.means / self.counts.sum()
        offsets = self.means - self.centre
        if self.kind == "lda":
            self.estimate = self.scatter[0] / self.counts.sum()
            self.slopes = np.linalg.solve(self.estimate, offsets.T).T
            self.bias -= np.sum(self.slopes * offsets, axis=1) / 2
        elif self.kind == "nb":  # The square is expanded, so that both terms are matrix products.
            self.estimate = self.scatter / self.counts[:, None]
            self.slopes, self.curves = offsets / self.estimate, -0.5 / self.estimate
            self.bias -= np.sum(np.log(self.estimate) + self.slopes * offsets, axis=1) / 2
        else:
            self.estimate = self.scatter / self.counts[:, None, None]
            self.factors = np.linalg.inv(np.linalg.cholesky(self.estimate))
            self.shifts = self.factors @ offsets[:, :, None]
            self.bias += np.log(np.einsum("kii->ki", self.factors)).sum(axis=1)
        return self

    def predict_proba(self, X):
        out, step = np.empty((len(X), len(self.bias))), max((1 << 16) // X.shape[1], 1024)
        for start in range(0, len(X), step):
            rows = (X[start : start + step] - self.centre).T
            if self.kind == "qda":
                whitened = (f @ rows - s for f, s in zip(self.factors, self.shifts, strict=True))
                scores = -0.5 * np.array([np.einsum("ij,ij->j", z, z) for z in whitened])
            else:
                scores = self.slopes @ rows
            if self.kind == "nb":
                scores += self.curves @ np.square(rows)
            scores += self.bias[:, None]
            scores -= scores.max(axis=0)
            np.exp(scores, out=scores)
            np.divide(scores, scores.sum(axis=0), out=out[start : start + step].T)
        return out


def decode(path, batch_rows):
    """Decoding alone: a row group on each thread, keeping nothing."""

    def one(group):
        file = pq.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=["label"]
        )
        return sum(map(len, file.iter_batches(batch_rows, [group], use_threads=False)))

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(one, range(pq.read_metadata(path).num_row_groups)))


def _chunks(path, classes):
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=["label"])
    for batch in file.iter_batches(1 << 14):
        label = batch["label"]
        codes = np.searchsorted(classes, label.dictionary.to_pylist())[label.indices.to_numpy()]
        yield batch.drop_columns("label").to_tensor().to_numpy(), codes


def fit_with_numpy(path, classes, width):
    loop = NumpyLoop("lda", width, len(classes))
    for X, codes in _chunks(path, classes):
        loop.update(X, codes)
    return loop.solve().estimate


def fit_with_partial_fit(path, classes):
    estimator = GaussianNB()
    for X, codes in _chunks(path, classes):
        estimator.partial_fit(X, codes, classes=np.arange(len(classes)))


def fit_with_pandas(path, solver):
    frame = pd.read_parquet(path, read_dictionary=["label"])
    codes = frame.pop("label").cat.codes
    return SKLEARN["lda"][solver]().fit(frame.to_numpy(), codes).covariance_


def fit_with_duckdb(path, width):
    sums = [f"avg(x{i})" for i in range(width)]
    sums += [f"covar_pop(x{i}, x{j})" for i in range(width) for j in range(i + 1)]
    query = f"SELECT count(*), {', '.join(sums)} FROM read_parquet(?) GROUP BY label"
    rows = np.array(duckdb.execute(query, [str(path)]).fetchall())
    covariance = np.zeros((width, width))
    covariance[np.tril_indices(width)] = rows[:, 0] @ rows[:, 1 + width :] / rows[:, 0].sum()
    return covariance + np.tril(covariance, -1).T


def score_with_sklearn(estimator, path, destination):
    names, classes = (
        [f"x{j}" for j in range(estimator.n_features_in_)],
        pa.array(estimator.classes_),
    )
    fields = [("prediction", classes.type), *((f"proba_{k}", pa.float64()) for k in classes)]
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
    options = {"use_dictionary": ["prediction"], "compression": {"prediction": "snappy"}}
    with pq.ParquetWriter(destination, pa.schema(fields), **options) as writer:
        for batch in file.iter_batches(1 << 16, columns=names):
            proba = estimator.predict_proba(batch.to_tensor(row_major=False).to_numpy())
            columns = [classes.take(proba.argmax(axis=1)), *proba.T]
            writer.write(pa.record_batch(columns, schema=pa.schema(fields)))
