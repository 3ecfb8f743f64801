"""Flexible discriminant analysis beside LightGBM's defaults, on curved data."""

import os

import pyarrow.parquet as pq
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import streamgda as sg
from bench import data
from bench.results import US
from bench.test_parquet import peak_megabytes
from streamgda.sklearn import StreamingFDA

SECTION = "Flexible discriminant analysis"
PEER = "LightGBM"
TARGETS = {2: {"fit": 2, "score": 3}, 10: {"fit": 5, "score": 20}}


class Case:
    """Rows to fit and to score. It keeps the models, which are slow to fit."""

    def __init__(self, classes, scaled, folder):
        self.classes, self.path, self.models = classes, folder / "rows.parquet", {}
        self.X, self.y = data.curved(scaled(4_000_000, for_smoke=300), classes)
        self.new_X, self.new_y = data.curved(scaled(500_000), classes, seed=1)
        pq.write_table(data.table(self.X, self.y), self.path)

    def fit(self, who):
        if who == US:
            self.models[who] = sg.fit(self.path, "label", "fda")
        else:
            self.models[who] = LGBMClassifier(verbose=-1).fit(self.X, self.y)
        return self.models[who]

    def model(self, who):
        return self.models.get(who) or self.fit(who)


@pytest.fixture(scope="module", params=TARGETS)
def case(request, scaled, tmp_path_factory):
    case = Case(request.param, scaled, tmp_path_factory.mktemp("curved"))
    yield case
    case.path.unlink()


@pytest.mark.parametrize("who", [US, PEER])
def test_fit(measure, case, who):
    name = f"fit 4,000,000 × 32 × {case.classes}"
    target = TARGETS[case.classes]["fit"]
    model = measure(SECTION, name, who, lambda: case.fit(who), faster=target, warm_up=who == US)
    measure.note(log_loss=log_loss(case.new_y, model.predict_proba(case.new_X)))


@pytest.mark.parametrize("who", [US, PEER])
def test_score(measure, case, who):
    name, model = f"proba 500,000 × 32 × {case.classes}", case.model(who)
    target = TARGETS[case.classes]["score"]
    proba = measure(SECTION, name, who, lambda: model.predict_proba(case.new_X), faster=target)
    assert proba.shape == (len(case.new_y), case.classes)


@pytest.mark.parametrize("who", [US, PEER])
def test_single_rows(measure, scaled, case, who):
    model, rows = case.model(who), case.new_X[: scaled(1000, for_smoke=5), None]
    name = f"1,000 one-row predict_proba, {case.classes} classes"
    measure(SECTION, name, who, lambda: [model.predict_proba(row) for row in rows])


@pytest.mark.parametrize("who", [US, PEER])
def test_small_table(measure, case, who):
    X, y = case.X[:5000], case.y[:5000]
    estimator = StreamingFDA() if who == US else LGBMClassifier(verbose=-1)
    measure(SECTION, f"fit 5,000 × 32 × {case.classes}", who, lambda: estimator.fit(X, y))
    measure.note(
        log_loss=log_loss(case.new_y[:50_000], estimator.predict_proba(case.new_X[:50_000]))
    )


def test_memory(measure, case, tmp_path):
    for copy in range(3):
        os.link(case.path, tmp_path / f"{copy}.parquet")
    code = "sg.fit({!r}, 'label', 'fda', copies='count', threads=2)"
    name = f"fit FDA, {case.classes} classes"
    once = measure(
        "Memory", name, US, lambda: peak_megabytes(code.format(str(case.path))), warm_up=False
    )
    thrice = peak_megabytes(code.format(str(tmp_path)))
    measure.note(
        figures=[("peak MB, 4M rows", once, 800), ("at 12M rows, times that", thrice / once, 1.1)]
    )
    for link in tmp_path.iterdir():
        link.unlink()
    assert once > 0
