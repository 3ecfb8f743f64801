import numpy as np
import pytest

import streamgda as sg
from tests.helpers import blobs, table_of, write


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (np.arange(5000), "an ID"),
        (np.arange(150_000), "an ID"),
        (np.char.add("user", np.arange(5000).astype(str)), "an ID"),
        (np.random.default_rng(0).random(5000).round(3), "a continuous number"),
    ],
)
def test_a_label_that_is_no_class_is_refused(tmp_path, label, message):
    table = table_of(np.ones((len(label), 2)), label)
    for source in (table, table.to_reader(), write(tmp_path / "a.parquet", table)):
        with pytest.raises(sg.InputError, match=f"looks like {message}.*bin this one"):
            sg.scan(source, "label")


def test_many_classes_of_two_rows_are_no_id():
    X, y = blobs(4000, 2, 2000)
    assert len(sg.fit(X, y).classes) == 2000


@pytest.mark.parametrize("fit", [sg.Stats().update, sg.scan])
def test_a_state_beyond_memory_is_refused(fit):
    X = np.broadcast_to(np.float32(1), (4000, 40_000))
    with pytest.raises(sg.InputError, match="GB.*scatter="):
        fit(X, np.arange(4000) % 2000)


def test_lda_fits_4096_features_by_1000_classes():
    random, y = np.random.default_rng(0), np.arange(6000) % 1000
    X = random.standard_normal((6000, 4096), np.float32)
    X += random.standard_normal((1000, 4096), np.float32)[y]
    assert (sg.fit(X, y).predict(X[:500]) == y[:500]).all()
