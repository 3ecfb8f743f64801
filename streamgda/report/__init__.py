"""Figures of a model and its evaluation, and one page that holds them. Needs matplotlib."""

from streamgda.report.classes import plot_classes
from streamgda.report.curves import plot_curve
from streamgda.report.figures import plot_calibration, plot_confusion, plot_features
from streamgda.report.page import to_html

__all__ = [
    "plot_calibration",
    "plot_classes",
    "plot_confusion",
    "plot_curve",
    "plot_features",
    "to_html",
]
