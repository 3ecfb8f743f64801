"""An additive model's curve for one input."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from streamgda.kernels.arrays import Floats
from streamgda.model.classifier import Classifier
from streamgda.model.effects import Effect, effect_of
from streamgda.model.model import Model, classifier_of
from streamgda.report.style import PLAIN, class_colours, open_frame, shortened

_MOST_CLASSES = 10
_MOST_LEVELS = 12


def ranked_inputs(model: Model) -> list[str]:
    """The names that `plot_curve` takes, those of the columns that matter most first."""
    feature_map = classifier_of(model).feature_map
    assert feature_map.basis is not None
    influence = feature_map.basis.influence
    columns = dict(zip(feature_map.titles, feature_map.columns_of_numbers, strict=True))
    columns |= {name: name for name in feature_map.categorical}
    return sorted(columns, key=lambda name: -influence.get(columns[name], 0))


def _shown_classes(classifier: Classifier) -> list[int]:
    """The commonest."""
    return sorted(np.argsort(-classifier.decision.shares, kind="stable")[:_MOST_CLASSES].tolist())


def _draw_number(effect: Effect, k: int, ax: Axes, colour: Floats) -> Line2D:
    [line] = ax.plot(effect.at, effect.scores[:, k], ".-", color=colour, lw=1.4, ms=3)
    ax.locator_params("x", nbins=4)
    if effect.if_missing is not None:
        ax.axhline(effect.if_missing[k], color=colour, lw=0.9, ls=":")
    return line


def _draw_levels(effect: Effect, k: int, ax: Axes, colour: Floats) -> Line2D:
    strengths = np.abs(effect.scores).max(axis=1)
    shown = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_LEVELS])
    [line] = ax.plot(effect.scores[shown, k], "o", color=colour, ms=5)
    texts = [shortened(str(effect.at[level]), 12) for level in shown]
    ax.set_xticks(range(len(shown)), texts, rotation=45, ha="right", size=8, **PLAIN)
    return line


def plot_curve(model: Model, column: str, ax: Axes) -> Axes:
    """What one input adds to each class's score. A dotted line is what a missing value adds.

    Args:
        model: An additive one: of kind "fda", with `landmarks=0`.
        column: One of the `features` or `categorical` of its `describe()`.
        ax: Where to draw. It is returned.
    """
    classifier = classifier_of(model)
    effect = effect_of(classifier, column)
    draw = _draw_levels if isinstance(effect.at, list) else _draw_number
    names = classifier.decision.classes.to_text()
    colours = class_colours(len(names))
    shown = _shown_classes(classifier)
    lines = [draw(effect, k, ax, colours[k]) for k in shown]
    legend = ax.legend(lines, [shortened(names[k], 12) for k in shown], fontsize=7, framealpha=0.6)
    for text in legend.get_texts():
        text.set(**PLAIN)
    ax.set_xlabel(shortened(column, 32), **PLAIN)
    ax.set_ylabel("added to the score")
    open_frame(ax)
    return ax
