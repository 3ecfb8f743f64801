"""One HTML page that needs no other file."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from html import escape

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamgda.jobs.evaluation import Evaluation, headline
from streamgda.model import summary
from streamgda.model.effects import is_additive
from streamgda.model.model import Model, classifier_of, solution_of
from streamgda.model.notes import notes
from streamgda.report.classes import plot_classes
from streamgda.report.curves import plot_curve, ranked_inputs
from streamgda.report.figures import plot_calibration, plot_confusion, plot_features
from streamgda.storage.outputs import OutputKind, opens_with

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 60rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
figure { margin: 0; flex: 1 1 22rem } figcaption { color: #555; font-size: .9rem }
img { width: 100% } pre { overflow-x: auto; background: #f6f6f6; padding: 1rem; font-size: .85rem }
.pair { display: flex; flex-wrap: wrap; gap: 1rem; align-items: start }
.many { display: grid; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); gap: 1rem }
</style>"""

_MOST_CURVES = 100

_OPENING = _HEAD[: _HEAD.index("figure {")]  # which every release's reports share
PAGE = OutputKind("a report", (".html", ".htm"), opens_with(re.escape(_OPENING.encode())))


def _figure(draw: Callable[[Axes], object], size: tuple[float, float], caption: str) -> str:
    """As an image, in which nothing can run. The browser draws the text, in any script."""
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return (
        f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'
    )


def _items(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"


def _details(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary><pre>{escape(text)}</pre></details>"


def _features(model: Model) -> str:
    feature_map = classifier_of(model).feature_map
    if feature_map.basis:
        bars = len(feature_map.basis.influence)
        caption = "How much the model’s output changes when a column is shuffled, from 0 to 1."
    else:
        bars = len(feature_map.inputs)
        caption = "How well each feature tells the classes apart on its own, from 0 to 1."
    return _figure(partial(plot_features, model), (9, 0.9 + 0.25 * min(bars, 15)), caption)


def _curves(model: Model) -> list[str]:
    if not is_additive(classifier_of(model)):
        return []
    names = ranked_inputs(model)
    shown = names[:_MOST_CURVES]
    cut = f" Of {len(names):,}, the first {len(shown)} are shown." if shown != names else ""
    return [
        "<h2>Each column’s curve</h2><p>A class’s score is the sum of these, and calibration turns "
        "the scores into probabilities. A curve stays level beyond its ends, and a dotted line is "
        f'what a missing value adds.{cut}</p><div class="many">',
        *(_figure(partial(plot_curve, model, name), (4, 3), escape(name)) for name in shown),
        "</div>",
    ]


def to_html(model: Model, evaluation: Evaluation | None = None) -> str:
    """The classes, the features that matter, what was left out, and any evaluation.

    Args:
        model: What to draw.
        evaluation: What `evaluate` gave for it.
    """
    solution = solution_of(model)
    heading = escape(summary.heading(solution))
    left_out = [*summary.left_out_lines(solution.totals.ledger), *notes(solution)]
    parts = [
        _HEAD,
        f"<title>{heading}</title><h1>{heading}</h1><h2>The classes</h2>",
        _figure(
            partial(plot_classes, model),
            (9, 5.5),
            "The classes in Fisher’s coordinates, shaded by the prediction from these alone. "
            "Ellipses hold half and nine tenths of a class; among many classes, a few show half.",
        ),
        "<h2>The features that matter</h2>",
        _features(model),
        *_curves(model),
        "<h2>What was left out</h2>",
        _items(left_out or ["Nothing."]),
        _details("The whole summary", model.summary()),
    ]
    if evaluation is not None:
        parts += [
            f'<h2>How it does</h2>{_items(headline(evaluation))}<div class="pair">',
            _figure(partial(plot_confusion, evaluation), (5, 4.8), "Confusion, shaded by row."),
            _figure(
                partial(plot_calibration, evaluation),
                (5, 4.8),
                "Calibration: honest probabilities lie on the diagonal. Area shows the rows.",
            ),
            "</div>",
            _details("All the metrics", repr(evaluation)),
        ]
    return "\n".join([*parts, "</html>\n"])
