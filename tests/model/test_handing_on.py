"""A model's file shows no row that the model's own parameters don't."""

import numpy as np
import pandas as pd
import pytest

import streamgda as sg
from streamgda.stats.stats import totals_of
from tests.helpers import KINDS, assert_close, blobs


def rows_by_class_scatter(stats):
    """What a reader would make of each level's line in each class's scatter, were it one row's."""
    totals = totals_of(stats)
    slots = np.arange(len(totals.classes))
    if totals.scatter != "class":
        return np.zeros((1, totals.numeric))
    scatter = totals.moments.matrices(slots)[:, totals.numeric :, : totals.numeric]
    means = totals.moments.means(slots)[:, None, : totals.numeric]
    return (scatter + means).reshape(-1, totals.numeric)


@pytest.mark.parametrize(("rows", "width"), [(600, 5), (60, 20)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_level_that_one_row_of_a_class_has_stays_hidden(kind, rows, width, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 3
    X = rng.normal(size=(rows, width)) + y[:, None]
    town = np.where(y == 0, "A", rng.choice(["A", "B"], rows))
    town[0] = "B"
    frame = pd.DataFrame(X).add_prefix("f").assign(town=town, label=y)
    stats = sg.scan(frame, "label", categorical="auto")
    model = sg.Model(stats, kind)
    model.save(tmp_path / "a.gda")
    loaded = sg.Model.load(tmp_path / "a.gda")

    def nearest(stats):
        return np.abs(rows_by_class_scatter(stats) - X[0]).max(axis=1).min()

    assert nearest(stats) < 1e-12
    assert nearest(loaded.stats) > 0.5
    assert_close(loaded.predict_proba(frame), model.predict_proba(frame))
    assert_close(loaded.mahalanobis(frame), model.mahalanobis(frame))
    with pytest.raises(sg.InputError, match="would show single rows.*Keep the statistics"):
        loaded.stats + stats


@pytest.mark.parametrize(("kind", "kept"), [("lda", "pooled"), ("nb", "diagonal")])
def test_a_class_of_two_keeps_no_scatter_that_the_model_does_without(kind, kept, tmp_path):
    X, y = blobs()
    y = np.where(np.arange(len(y)) < 2, "pair", y)
    model = sg.Model(sg.scan(X, y), kind)
    model.save(tmp_path / "a.gda")
    loaded = sg.Model.load(tmp_path / "a.gda")
    assert loaded.stats.scatter == kept
    assert_close(loaded.predict_proba(X), model.predict_proba(X))
