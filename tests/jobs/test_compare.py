import json

import numpy as np
import pandas as pd
import pytest

import streamgda as sg
from tests.helpers import KINDS, assert_close, run, write


def feed(seed, rows=3000):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    mass = random.normal(70 + 5 * y, 12)
    return pd.DataFrame(
        {
            "mass": mass,
            "centred": random.standard_normal(rows),
            "income": random.lognormal(10, 1.5, rows),
            "same": 0.1,
            "sparse": random.lognormal(0, 1, rows) * (random.random(rows) < 0.01),
            "rare": random.random(rows) < 0.0005,
            "if_heavy": np.where(mass > 88, mass + random.standard_normal(rows), np.nan),
            "vector": list(random.standard_normal((rows, 4)) + 1e6),
            "town": random.choice(np.array(["Ayr", "Ely", "Rye", None]), rows),
            "shop": random.zipf(1.3, rows).astype(str),
            "label": y,
        }
    )


@pytest.fixture(scope="module", params=[*KINDS, "fda"])
def model(request, tmp_path_factory):
    """From its file, which may have let go of rare gaps."""
    path = tmp_path_factory.mktemp("model") / "model.gda"
    options = {"landmarks": 0} if request.param == "fda" else {}
    sg.fit(feed(0), "label", request.param, categorical=["town", "shop"], **options).save(path)
    return sg.Model.load(path)


def test_the_figures_are_those_of_pandas(model):
    old, new = feed(0), feed(1).drop(columns="label")
    new["mass"] = 1e9 + 2 * new["mass"]
    new.loc[:299, "town"] = "Wells"
    table = sg.compare(model, new).to_pandas().set_index("column")
    assert (table.index[0], set(table.index)) == ("mass", set(new))
    for name in ("mass", "income", "if_heavy"):
        shift = (new[name].mean() - old[name].mean()) / old[name].std(ddof=0)
        ratio = new[name].var(ddof=0) / old[name].var(ddof=0)
        np.testing.assert_allclose(
            table.loc[name, ["shift", "variance_ratio"]], [shift, ratio], 1e-8
        )
    assert_close(table.missing, new.isna().mean()[table.index])
    assert_close(table.missing_before, old.isna().mean()[table.index])
    assert_close(table.unseen[["town", "mass"]], [0.1, 0])


@pytest.mark.parametrize("rows", [1, 30, 500, 20_000])
def test_an_ordinary_sample_passes(model, rows):
    for seed in range(1, 4):
        assert max(sg.compare(model, feed(seed, rows))["severity"].to_pylist()) < 1


BREAKS = [
    ("mass", lambda column: column * 2.2),
    ("mass", lambda column: column / 1000),
    ("centred", lambda column: column * 2.54),
    ("centred", lambda column: column / 100),
    ("income", lambda column: column * 100),
    ("income", lambda column: column / 1000),
    ("sparse", lambda column: column / 1000),
    ("same", lambda column: column * 10),
    ("mass", lambda column: column * 0 + 70),
    ("mass", lambda column: column.where(column > 40, np.inf)),
    ("town", lambda column: column.str.lower()),
    ("town", lambda column: None),
    ("mass", lambda column: None),
    ("if_heavy", lambda column: np.nan),
    ("if_heavy", lambda column: column.fillna(0)),
    ("vector", lambda column: column * 2),
    ("vector", lambda column: None),
]


@pytest.mark.parametrize(("name", "spoil"), BREAKS)
def test_a_broken_column_comes_first(model, name, spoil):
    new = feed(1)
    first, second, *_ = sg.compare(model, new.assign(**{name: spoil(new[name])})).to_pylist()
    assert first["column"] == name
    assert first["severity"] > 1 > second["severity"]


def test_the_command_guards_a_job(tmp_path):
    sg.fit(feed(0), "label", categorical=["town"]).save(model := tmp_path / "m.gda")
    good = write(tmp_path / "good.parquet", feed(1))
    bad = write(tmp_path / "bad.parquet", feed(1).assign(mass=None))
    assert run("compare", model, good).returncode == 0
    assert run("compare", model, bad, "--ignore", "mass").returncode == 0
    done = run("compare", model, bad, "--json")
    assert (done.returncode, done.stderr) == (3, "Over the limit of 1: 'mass'.\n")
    assert json.loads(done.stdout)[0]["missing"] == 1


def test_a_bad_day_with_gaps_and_text_comes_back_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = [write(tmp_path / "days" / f"{i}.parquet", feed(i, 300)) for i in range(3)]
    options = {"categorical": ["town", "shop"], "exclude": ["vector", "rare"]}
    sg.fit("days", "label", state="state.gda", **options)
    sg.fit(days[2], "label", state="bad.gda", **options)
    done = run("merge", "state.gda", "--subtract", "bad.gda", "--state", "mended.gda")
    assert done.returncode == 0, done.stderr
    write(days[2], feed(3, 300))
    mended, fresh = (sg.fit("days", "label", state=own, **options) for own in ("mended.gda", None))
    assert mended.describe()["added"] == {"rows": 300, "files": 1}
    assert_close(mended.predict_proba(feed(0, 300)), fresh.predict_proba(feed(0, 300)), 1e-7)
