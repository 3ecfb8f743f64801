import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.feature_selection import f_classif

import streamgda as sg
from streamgda import report
from tests.helpers import assert_close, blobs, rings, run, table_of


def figure_texts(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    return ["".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in images]


@pytest.mark.parametrize(
    ("width", "classes", "kind"),
    [(1, 2, "lda"), (1, 5, "qda"), (768, 2, "nb"), (12, 100, "lda"), (3, 1, "lda")],
)
def test_every_shape_gets_its_figures(width, classes, kind):
    X, y = blobs(1000, width, classes)
    model = sg.fit(X, y, kind)
    assert len(figure_texts(report.to_html(model))) == 2
    page = report.to_html(model, sg.evaluate(model, X, y))
    assert len(figure_texts(page)) == 4
    assert not re.search("https?:|href=|<script", page)


def test_names_stay_text():
    X, y = blobs(width=2)
    names = ["<script>a()</script>", r"$\frac$ 中", "_$5 to $6\x01"]
    table = pa.table([*X.T, np.array(names)[y], ["x"] * 600], [*names[:2], "<b>", "</pre><img>"])
    model = sg.fit(table, "<b>")
    page = report.to_html(model, sg.evaluate(model, table, "<b>"))
    assert not re.search("<script|<b>|<img>", page)
    assert "&lt;/pre&gt;&lt;img&gt;" in page
    classes, features, confusion, _ = figure_texts(page)
    assert all(names[1] in text for text in (classes, features, confusion))
    assert names[0] in features


def test_ellipses_hold_the_share_that_the_caption_says():
    model = sg.fit(*blobs(), "qda")
    X, y = model.sample(60_000, seed=0)
    Z = sg.Model(model.stats).transform(X)
    ellipses = report.plot_classes(model, Figure().subplots()).patches
    for i, ellipse in enumerate(ellipses):
        unit = ellipse.get_patch_transform().inverted().transform(Z[y == i // 2])
        assert_close(np.mean(np.hypot(*unit.T) < 1), [0.5, 0.9][i % 2], 0.015)
    assert len(ellipses) == 6


def test_features_are_ranked_as_by_their_f():
    X, y = blobs(width=30)
    ax = report.plot_features(sg.fit(X, y), Figure().subplots())
    expected = [f"x{j}" for j in np.argsort(-f_classif(X, y)[0])[:15]]
    assert [label.get_text() for label in ax.get_yticklabels()] == expected


@pytest.mark.parametrize(("landmarks", "figures"), [(None, 2), (0, 6)])
def test_fda_shows_its_columns_and_the_additive_model_their_curves(landmarks, figures):
    X, y, _ = rings(1000)
    table = table_of(X[:, :3], y, **{'$"<b>': np.where(X[:, 3] > 0, r"$\frac$", None)})
    model = sg.fit(table, "label", "fda", landmarks=landmarks)
    page = report.to_html(model)
    assert (len(figure_texts(page)), "<b>" in page) == (figures, False)
    names = report.plot_features(model, Figure().subplots()).get_yticklabels()
    assert {name.get_text() for name in names[:2]} == {"x0", "x1"}


def test_the_curves_add_up_to_the_log_odds():
    X, y = blobs(800, 2, 2)
    X[::5, 1] = np.nan
    model = sg.fit(X, y, "fda", landmarks=0, calibrate=False)
    total = 0
    for j in range(2):
        lines = report.plot_curve(model, f"x{j}", Figure().subplots()).lines
        first, second = (line for line in lines if line.get_linestyle() == "-")
        effect = np.interp(X[:, j], first.get_xdata(), second.get_ydata() - first.get_ydata())
        if gaps := [line.get_ydata()[0] for line in lines if line.get_linestyle() == ":"]:
            effect[np.isnan(X[:, j])] = gaps[1] - gaps[0]
        total += effect
    log_odds = model.predict_log_proba(X) @ [-1, 1]
    assert_close(total, log_odds - log_odds.mean(), 1e-9)
    with pytest.raises(sg.InputError, match="Only an additive model"):
        report.plot_curve(sg.fit(X, y), "x0", Figure().subplots())


def test_the_command(file, tmp_path):
    two_classes = [("label", "!=", "cat")]
    sg.fit(file, "label", filters=two_classes).save(tmp_path / "m.gda")
    done = run("report", tmp_path / "m.gda", file, "--positive", "ant", "-o", tmp_path / "r.html")
    assert done.returncode == 0, done.stderr
    page = html.unescape((tmp_path / "r.html").read_text())
    for fact in ("Accuracy", f"class-share baseline {np.log(3):.4f}", "positive class 'ant'"):
        assert fact in page
