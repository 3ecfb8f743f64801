"""Data loaders, .npy files, images and tensors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamgda as sg
from tests.helpers import NAMES, assert_close, assert_same_stats, blobs, proba_of, run, write

X, Y = blobs(3000, 12)
IMAGES = X.reshape(-1, 2, 3, 2)


class Loader:
    """It fills the same memory for each batch, as some do."""

    def __init__(self, rows, *vectors):
        self.rows, self.arrays = rows, (IMAGES, *vectors)

    def __iter__(self):
        buffers = [np.empty_like(array[: self.rows]) for array in self.arrays]
        for start in range(0, len(X), self.rows):
            for buffer, array in zip(buffers, self.arrays, strict=True):
                buffer[: len(X) - start] = array[start : start + self.rows]
            yield [buffer[: len(X) - start] for buffer in buffers]


@pytest.mark.parametrize("rows", [1, 64, 2000])
@pytest.mark.parametrize("form", [lambda loader: loader, iter])
def test_batches_give_the_model_of_all_their_rows(rows, form):
    weights = np.linspace(0, 2, len(X))
    model = sg.fit(form(Loader(rows, NAMES[Y], weights)), kind="qda")
    assert_same_stats(model.stats, sg.scan(X, NAMES[Y], weights=weights))
    assert model.features[0] == "x0"
    for loader in (Loader(rows), Loader(rows, Y)):
        scores = sg.score_batches(model, form(loader)).read_all()
        assert_close(proba_of(scores), model.predict_proba(X))
    result = sg.evaluate(model, form(Loader(rows, NAMES[Y])))
    assert_close(result.log_loss, sg.evaluate(model, X, NAMES[Y]).log_loss)


def test_batches_may_be_frames_or_lists():
    frame = pd.DataFrame(X).add_prefix("c")
    parts = [slice(0, 1000), slice(1000, 1000), slice(1000, None)]
    for batches in (
        [(frame[part], Y[part]) for part in parts],
        [(X[part].tolist(), Y[part].tolist()) for part in parts[::2]],
    ):
        assert_same_stats(sg.scan(batches), sg.scan(X, Y))
    model = sg.fit((frame.assign(y=Y)[part] for part in parts), "y")
    assert sg.evaluate(model, [frame.assign(y=Y)]).accuracy == sg.evaluate(model, X, Y).accuracy


def test_jobs_of_two_passes_take_what_can_be_read_again():
    grid = {"pooling": [0, 1]}
    assert_close(
        *(sg.tune(*rows, grid=grid).table["log_loss"] for rows in ([Loader(64, Y)], (X, Y))), 1e-8
    )
    models = (sg.fit(*rows, kind="fda", landmarks=0) for rows in ([Loader(64, Y)], (X, Y)))
    assert_close(*(model.predict_proba(X) for model in models), 1e-8)
    with pytest.raises(sg.InputError, match="only once"):
        sg.tune(iter(Loader(64, Y)))


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        (iter([]), "no rows"),
        (iter([X, X]), "A label is needed"),
        (iter([(X, Y), (X[:, :5], Y)]), "Batch 1 differs"),
        (iter([(X, Y), X]), "Batch 1 differs"),
        (iter([(X, Y[:5])]), "5 values for label"),
        (iter([(X, Y), (np.where(X[2, 1] == X, np.inf, X), Y)]), "'x1', row 3002, is infinite"),
    ],
)
def test_bad_batches_are_explained(batches, message):
    with pytest.raises(sg.InputError, match=message):
        sg.fit(batches)


def test_npy_files(tmp_path):
    arrays = {"X": IMAGES, "y": NAMES[Y], "X1": X[:100], "X2": X[100:], "bad": np.array([{}])}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    rows, labels, *parts, bad = (tmp_path / f"{name}.npy" for name in arrays)
    for source, label in [(rows, labels), (str(rows), NAMES[Y]), (X, labels), (parts, labels)]:
        assert_same_stats(sg.scan(source, label), sg.scan(X, NAMES[Y]))
    for unreadable in (bad, tmp_path / "absent.npy"):
        with pytest.raises(sg.InputError, match="can't be read as an array"):
            sg.scan(rows, unreadable)

    done = run("fit", rows, "--label", labels, "--normalize", "-o", tmp_path / "m.gda")
    assert "unit length" in done.stdout, done.stderr
    model = sg.Model.load(tmp_path / "m.gda")
    assert sg.score(model, parts, tmp_path / "out.parquet") == 3000
    (tmp_path / "link").symlink_to(rows)
    with pytest.raises(sg.InputError, match="is, or holds, an input"):
        sg.score(model, rows, tmp_path / "link", overwrite=True)


TENSORS = {
    "lists": lambda: pa.table({"image": IMAGES.tolist()}),
    "Arrow": lambda: pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES)}),
    "Polars": lambda: pl.DataFrame({"image": IMAGES}),
    "pandas": lambda: pd.DataFrame({"image": list(IMAGES)}),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_tensor_columns_are_flattened(kind, tmp_path):
    table = TENSORS[kind]()
    assert_same_stats(sg.scan(table, Y), sg.scan(IMAGES, Y))
    assert_close(sg.fit(table, Y).predict_proba(IMAGES), sg.fit(X, Y).predict_proba(table[:3000]))
    if kind != "pandas":
        path = write(tmp_path / "a.parquet", pa.table(table).append_column("y", [Y]))
        assert_same_stats(sg.scan(path, "y"), sg.scan(X, Y))


def test_a_null_tensor_is_missing_and_a_ragged_one_refused():
    images = IMAGES.tolist()
    images[1] = None
    holed = np.where(np.arange(3000)[:, None] == 1, np.nan, X)
    assert_same_stats(sg.scan(pa.table({"image": images}), Y), sg.scan(holed, Y))
    images[2][0].pop()
    with pytest.raises(sg.InputError, match="row 2, has 10 elements, where 12"):
        sg.scan(pa.table({"image": images}), Y)
