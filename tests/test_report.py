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
from tests.helpers import assert_close, blobs, run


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


def test_the_command(file, tmp_path):
    two_classes = [("label", "!=", "cat")]
    sg.fit(file, "label", filters=two_classes).save(tmp_path / "m.gda")
    done = run("report", tmp_path / "m.gda", file, "--positive", "ant", "-o", tmp_path / "r.html")
    assert done.returncode == 0, done.stderr
    page = html.unescape((tmp_path / "r.html").read_text())
    for fact in ("Accuracy", f"class-share baseline {np.log(3):.4f}", "positive class 'ant'"):
        assert fact in page
