"""The features that matter, the confusion matrix, and calibration."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import EngFormatter

from streamgda.data.labels import to_text
from streamgda.jobs.evaluation import Evaluation
from streamgda.kernels.arrays import Floats, ratio
from streamgda.model.model import Model, solution_of
from streamgda.report.style import INK, PLAIN, open_frame, shortened
from streamgda.stats.totals import Totals

_MOST_TICKS = 25
_MOST_NUMBERS = 12


def _association(counts: Floats) -> float:
    """Cramér's V², which for a column of two values is the share that the class explains."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return float((ratio(counts**2, expected).sum() - 1) / max(min(counts.shape) - 1, 1))


def _shares_between_classes(totals: Totals) -> dict[str, float]:
    shares = totals.weights / totals.weights.sum()
    _, means = totals.moments.centred_means(totals.order)
    between = shares @ np.square(means - shares @ means)
    within = totals.moments.pooled_variances(totals.order)
    strengths = [*ratio(between, between + within)[: totals.numeric]]
    strengths += [max(_association(table.seen_counts), 0) for table in totals.categories]
    names = [*totals.feature_map.features, *totals.feature_map.categorical]
    return dict(zip(names, strengths, strict=True))


def plot_features(model: Model, ax: Axes, most: int = 15) -> Axes:
    """The features with most of their variance between the classes; for "fda", by influence.

    Args:
        model: Whose features to rank.
        ax: Where to draw. It is returned.
        most: How many to show.
    """
    totals = solution_of(model).completed.totals
    if basis := totals.feature_map.basis:
        by_name = basis.influence
        measure = "share of the model's variance that involves it"
    else:
        by_name = _shares_between_classes(totals)
        measure = "share of its variance between classes"
    names = list(by_name)
    strengths = list(by_name.values())
    best = np.argsort(np.negative(strengths), kind="stable")[:most]

    bars = ax.barh(range(len(best)), np.take(strengths, best), height=0.7, color=INK)
    ax.bar_label(bars, fmt="%.2g", padding=3, size=8)
    ax.set_yticks(range(len(best)), [shortened(names[j]) for j in best], **PLAIN)
    shown = f" (the top {len(best)} of {len(names):,})" if len(best) < len(names) else ""
    ax.set(xlabel=measure + shown, ylim=(len(best) - 0.4, -0.6))
    ax.set_xlim(0, 1.12 * (max(strengths) or 1))
    open_frame(ax)
    return ax


def plot_confusion(evaluation: Evaluation, ax: Axes) -> Axes:
    """Each true class's rows, as shares, by predicted class.

    Args:
        evaluation: What `evaluate` gave.
        ax: Where to draw. It is returned.
    """
    counts = evaluation.confusion
    names = [shortened(to_text(k), 16) for k in evaluation.classes]
    shares = ratio(counts, np.broadcast_to(evaluation.support[:, None], counts.shape))
    image = ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none")
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    shown = [names[k] for k in ticks]
    size = 9 if len(names) <= _MOST_NUMBERS else 7
    ax.set_xticks(ticks, shown, rotation=45, ha="right", rotation_mode="anchor", size=size, **PLAIN)
    ax.set_yticks(ticks, shown, size=size, **PLAIN)
    ax.set(xlabel="predicted", ylabel="true")
    if len(names) > _MOST_NUMBERS:
        ax.figure.colorbar(image, ax=ax, shrink=0.7, label="share of the true class")
        return ax
    for i, j in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[i, j] > 0.35 else "black"
        count = counts[i, j]
        short = count < 1e4 or len(names) <= 4
        number = f"{count:,.0f}" if short else EngFormatter(places=0, sep="")(count)
        ax.text(j, i, number, ha="center", va="center", color=colour, size=min(10, 80 / len(names)))
    return ax


def plot_calibration(evaluation: Evaluation, ax: Axes) -> Axes:
    """How often an event happened, by the probability that it was given. Area shows the rows.

    Args:
        evaluation: What `evaluate` gave.
        ax: Where to draw. It is returned.
    """
    count, predicted, observed = (
        np.array(evaluation.calibration[name].to_pylist())
        for name in ("count", "predicted", "observed")
    )
    ax.plot([0, 1], [0, 1], color="grey", ls=":", lw=1)
    ax.plot(predicted, observed, color=INK, lw=1.2)
    ax.scatter(predicted, observed, s=10 + 200 * count / count.max(), color=INK, clip_on=False)
    event = (
        "the predicted class"
        if evaluation.positive is None
        else shortened(to_text(evaluation.positive))
    )
    ax.set_xlabel(f"probability given to {event}", **PLAIN)
    ax.set(ylabel="share of rows that were of it", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    open_frame(ax)
    return ax
