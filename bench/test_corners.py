"""FeatureMap that nothing was tuned for, each beside the tuned case, by cost per value.

A value is a number read or written: for scoring, the features and the classes of each row.
"""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from bench import data
from bench.results import US

TUNED, ROWS = "the tuned case", 2_000_000


def skewed(X, y):
    return X, np.where(np.arange(len(y)) % 100, 0, y)


# name: (features, classes), the features of the nearest tuned case, and the change to the data
ARRAYS = {
    "float32": ((32, 10), 32, lambda X, y: (X.astype(np.float32), y)),
    "int64": ((32, 10), 32, lambda X, y: ((100 * X).astype(np.int64), y)),
    "uint8": ((32, 10), 32, lambda X, y: ((20 * X + 128).astype(np.uint8), y)),
    "Fortran order": ((32, 10), 32, lambda X, y: (np.asfortranarray(X), y)),
    "every other row": ((32, 10), 32, lambda X, y: (np.repeat(X, 2, axis=0)[::2], y)),
    "every other column": ((32, 10), 32, lambda X, y: (np.repeat(X, 2, axis=1)[:, ::2], y)),
    "3 features": ((3, 2), 8, None),
    "13 features": ((13, 2), 8, None),
    "50 features": ((50, 10), 32, None),
    "301 features": ((301, 10), 128, None),
    "1,000 classes": ((32, 1000), 32, None),
    "sorted labels": ((32, 10), 32, lambda X, y: (X[np.argsort(y)], np.sort(y))),
    "99% in one class": ((32, 10), 32, skewed),
    "string labels": ((32, 10), 32, lambda X, y: (X, data.text_labels(y))),
    "object labels": (
        (32, 10),
        32,
        lambda X, y: (X, data.text_labels(np.arange(10)).astype(object)[y]),
    ),
    "pandas": ((32, 10), 32, lambda X, y: (pd.DataFrame(X), pd.Series(data.text_labels(y)))),
    "Polars": ((32, 10), 32, lambda X, y: (pl.DataFrame(X), pl.Series(data.text_labels(y)))),
}
LABELS_ONLY = ("sorted labels", "99% in one class", "string labels", "object labels")
ARRAY_CASES = [
    (name, job)
    for name in ARRAYS
    for job in ("fit LDA", "fit QDA", "fit NB", "proba LDA")
    if job.startswith("fit") or name not in LABELS_ONLY
]


@pytest.mark.parametrize("who", [US, TUNED])
@pytest.mark.parametrize(("name", "job"), ARRAY_CASES)
def test_arrays(measure, scaled, name, job, who):
    (width, classes), tuned_width, change = ARRAYS[name]
    if who == TUNED:
        width, classes, change = tuned_width, min(classes, 10), None
    action, kind = job.lower().split()
    work = width + classes * (action == "proba")
    X, y = data.gaussians(scaled(min(ROWS * 32 // width, 2 * ROWS)), width, classes)
    X, y = change(X, y) if change else (X, y)
    fit, facts = partial(sg.fit, X, y, kind), {"within": 2}
    if action == "fit":
        model = measure("Corners: arrays", f"{name}, {job}", who, fit, work=len(X) * work, **facts)
        assert model.stats.rows == len(X)
    else:
        X = X[: ROWS * 42 // work]
        score = partial(fit().predict_proba, X)
        proba = measure(
            "Corners: arrays", f"{name}, {job}", who, score, work=len(X) * work, **facts
        )
        np.testing.assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("who", [US, "predict_proba"])
@pytest.mark.parametrize("labels", ["integer", "string"])
def test_predict(measure, scaled, labels, who):
    X, y = data.gaussians(scaled(ROWS), 32, 10)
    model = sg.fit(X, y if labels == "integer" else data.text_labels(y))
    job = partial(model.predict if who == US else model.predict_proba, X)
    assert len(measure("Corners: predict", f"predict, {labels} labels", who, job, within=2)) == len(
        X
    )


def write_many(table, folder):
    for i, start in enumerate(range(0, len(table), 2000)):
        pq.write_table(table.slice(start, 2000), folder / f"{i:04d}.parquet")


def write_list(table, folder):
    X = np.column_stack(table.columns[:-1]).astype(np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1]).cast(pa.list_(pa.float32()))
    pq.write_table(pa.table({"vector": vectors, "label": table["label"]}), folder / "0.parquet")


def write(table, folder, **options):
    pq.write_table(table, folder / "0.parquet", **options)


FILES = {
    TUNED: (32, write),
    "one giant row group": (32, partial(write, row_group_size=1 << 25)),
    "2,000 small files": (32, write_many),
    "1,000 flat columns": (1000, write),
    "zstd": (32, partial(write, compression="zstd")),
    "a list column of 768 floats": (768, write_list),
}
DECODING = "pyarrow reading the same files"


@pytest.fixture(scope="module")
def folder_of(scaled, tmp_path_factory):
    folders = {}

    def folder_of(name):
        width, writer = FILES[name]
        rows = scaled(2 * ROWS * 32 // width)
        if name not in folders:
            folders[name] = tmp_path_factory.mktemp("corner")
            writer(data.table(*data.gaussians(rows, width, 10)), folders[name])
        return folders[name], rows, width

    yield folder_of
    for folder in folders.values():
        for path in folder.iterdir():
            path.unlink()


def decode(folder):
    """pyarrow alone, on its own threads, keeping nothing."""
    files = (pq.ParquetFile(p, pre_buffer=False, buffer_size=1 << 16) for p in folder.iterdir())
    return sum(len(batch) for file in files for batch in file.iter_batches(1 << 14))


@pytest.mark.parametrize("who", [US, TUNED, DECODING])
@pytest.mark.parametrize("job", ["fit LDA", "score LDA"])
@pytest.mark.parametrize("name", list(FILES)[1:])
def test_files(measure, folder_of, tmp_path, name, job, who):
    folder, rows, width = folder_of(TUNED if who == TUNED else name)
    run = lambda: sg.fit(folder, "label").stats.rows  # noqa: E731
    if who == DECODING:
        run = partial(decode, folder)
    elif job == "score LDA":
        run = partial(sg.score, sg.fit(folder, "label"), folder, tmp_path / "out")
    facts = {
        "work": rows * (width + 10 * (job == "score LDA")),
        "within": 2 * (who == TUNED) or None,
    }
    assert measure("Corners: files", f"{name}, {job}", who, run, **facts) == rows
    (tmp_path / "out").unlink(missing_ok=True)


@pytest.mark.parametrize("who", [US, "the library, in a new process"])
def test_command_line(measure, folder_of, tmp_path, who):
    folder, model = str(folder_of(TUNED)[0]), str(tmp_path / "model.gda")
    arguments = ["-m", "streamgda", "fit", folder, "--label", "label", "-o", model]
    if who != US:
        arguments = ["-c", f"import streamgda as sg; sg.fit({folder!r}, 'label').save({model!r})"]
    run = partial(subprocess.check_output, [sys.executable, *arguments])
    measure("Corners: files", "the command line, fit LDA", who, run, within=2)
    assert len(sg.Model.load(model).classes) == 10
