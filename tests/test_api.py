"""The public surface is what docs/api.md lists, and each parameter is shown and explained."""

import copy
import dataclasses
import inspect
import re
from pathlib import Path

import pyarrow as pa
import pytest

import streamgda as sg
from streamgda import export, report, sklearn
from tests.helpers import blobs

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
LISTED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", PAGE))))
NAMES = {name: getattr(m, name) for m in (sg, export, report, sklearn) for name in m.__all__}


def members(kind):
    fields = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    return {name for name in [*dir(kind), *fields] if not name.startswith("_")}


def callables():
    constructors = [sg.Stats, sg.Model, *(getattr(sklearn, name) for name in sklearn.__all__)]
    methods = [
        getattr(kind, name) for kind in (sg.Stats, sg.Model) for name in sorted(members(kind))
    ]
    inherited = [
        getattr(kind, name, None)
        for kind in constructors[2:]
        for name in dir(kind)
        if name[0] != "_"
    ]
    methods += dict.fromkeys(
        m for m in inherited if inspect.isfunction(m) and m.__module__.startswith("streamgda")
    )
    return [*constructors, *filter(inspect.isroutine, [*NAMES.values(), *methods])]


def test_every_public_name_is_listed():
    kinds = sg.Stats, sg.Model, sg.Evaluation, sg.Tuning
    names = {*NAMES, *(name for kind in kinds for name in members(kind))}
    names |= members(sg.Scored) - members(int) | set(vars(sg.Scored()))
    assert names - LISTED == set()


@pytest.mark.parametrize("function", callables(), ids=lambda function: function.__qualname__)
def test_every_parameter_is_named_and_documented(function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(function).partition("Args:")[2], re.M)
    assert documented == [parameter.name for parameter in parameters]
    assert not any(p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in parameters)
    assert not any(str(p.annotation) in ("typing.Any", str(p.empty)) for p in parameters)


def test_fit_has_the_options_of_scan_and_of_model():
    fit = inspect.signature(sg.fit).parameters
    both = {**inspect.signature(sg.scan).parameters, **inspect.signature(sg.Model).parameters}
    assert fit.keys() ^ both.keys() == {"stats", "calibrate", "landmarks", "seed"}
    shared = fit.keys() & both.keys()
    assert [name for name in shared if fit[name].default != both[name].default] == ["scatter"]


def test_nothing_that_a_model_gives_out_can_change_it(tmp_path):
    X, y = blobs(200, 3)
    costs = 1.0 - sg.fit(X, y).predict_proba(X[:3])
    model = sg.fit(X, y, priors=[1, 2, 3], costs=costs)
    model.save(tmp_path / "before.gda")
    scores = model.predict_proba(X), model.predict(X)

    with pytest.raises(AttributeError, match="can't change"):
        model.shrinkage = 0.9
    costs[:] = 0
    model.stats.update(X + 1, y)
    model.stats.ledger.left_out["x9"] = "a note"
    arrays = "classes", "priors", "costs", "means", "covariances", "coef", "intercept", "scalings"
    for array in (getattr(model, name) for name in arrays):
        if array.flags.writeable:
            array[...] = 0

    model.save(tmp_path / "after.gda")
    assert (tmp_path / "after.gda").read_bytes() == (tmp_path / "before.gda").read_bytes()
    assert (model.predict_proba(X) == scores[0]).all()
    assert (model.predict(X) == scores[1]).all()


class Dated(sg.Stats):
    pass


def test_a_subclass_of_stats_stays_one():
    stats = Dated().update(*blobs(50, 3))
    stats.day = 3
    derived = stats.copy(), stats.decay(0.5), stats + stats, stats - stats, stats.select("x0")
    assert {type(each) for each in derived} == {Dated}
    twin = copy.deepcopy(stats).update(*blobs(50, 3))
    assert (type(twin), twin.day, twin.rows, stats.rows) == (Dated, 3, 100, 50)


@pytest.mark.parametrize("scatter", [None, 5, [], ["class", "full"]])
def test_a_wrong_scatter_names_the_choices(scatter):
    with pytest.raises(sg.InputError, match="scatter must be one of"):
        sg.scan(*blobs(50, 3), scatter=scatter)


def test_a_flat_column_that_has_become_a_vector_is_refused():
    flat = pa.table({"v": [1.0, 2, 4], "v[1]": [3.0, 1, 7], "label": [0, 0, 0]})
    vector = pa.table({"v": [[1.0, 3.0]], "label": [0]})
    stats = sg.scan(flat, "label")
    for attempt in (lambda: stats.update(vector, "label"), lambda: sg.Model(stats).predict(vector)):
        with pytest.raises(sg.InputError, match="'v' holds list"):
            attempt()
