"""Data and comparisons that many tests share."""

import hashlib
import json
import struct
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SCATTERS = ("class", "pooled", "diagonal")
KINDS = ("lda", "qda", "nb")
NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
COMMAND = [sys.executable, "-m", "streamgda"]


def blobs(rows=600, width=5, classes=3, seed=0):
    """Overlapping, well-conditioned classes, each with its own covariance."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % classes)
    X = random.standard_normal((rows, width))
    for k in range(classes):
        mixing = np.eye(width) + 0.3 * random.standard_normal((width, width)) / np.sqrt(width)
        X[y == k] = X[y == k] @ mixing + 1.5 * random.standard_normal(width) / np.sqrt(width)
    return X, y


def rings(rows, seed=0):
    """Three classes by distance from a point, and two idle columns; with the true probabilities."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 4))
    odds = np.exp(-6 * np.square(np.hypot(X[:, :1], X[:, 1:2]) - [0.4, 1.2, 2]))
    proba = odds / odds.sum(axis=1, keepdims=True)
    return X, (random.random((rows, 1)) > proba.cumsum(axis=1)).sum(axis=1), proba


def columns(*classes):
    """One feature, from the values of each class."""
    y = np.repeat(np.arange(len(classes)), [len(values) for values in classes])
    return np.concatenate(classes, dtype=float)[:, None], y


def table_of(X, label, **more):
    return pa.table({**{f"x{j}": X[:, j] for j in range(X.shape[1])}, "label": label, **more})


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def proba_of(table):
    return np.column_stack([table[name] for name in table.schema.names if name.startswith("proba")])


def assert_close(found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def _numbers(stats):
    scatter = {"class": "class_covariances", "pooled": "covariance", "diagonal": "class_variances"}
    return stats.counts, stats.means, getattr(stats, scatter[stats.scatter])()


def assert_same_stats(found, expected, tolerance=1e-13):
    assert found.classes.tolist() == expected.classes.tolist()
    for ours, theirs in zip(_numbers(found), _numbers(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def assert_same_bits(found, expected):
    assert_same_stats(found, expected, tolerance=0)


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def footers_only(path):
    """Destroy a file's pages, so that any attempt to read its rows fails."""
    content, footer = path.read_bytes(), pq.read_metadata(path).serialized_size + 8
    path.write_bytes(content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:])


def read_gda(path):
    """The version, header and arrays' bytes, by the specification and without the library."""
    body = path.read_bytes()[:-32]
    version, size = struct.unpack_from("<IQ", body, 8)
    return version, json.loads(body[20 : 20 + size]), body[20 + size :]


def write_gda(path, version, header, arrays):
    text = json.dumps(header).encode()
    body = b"\x89GDA\r\n\x1a\n" + struct.pack("<IQ", version, len(text)) + text + arrays
    path.write_bytes(body + hashlib.sha256(body).digest())
    return path
