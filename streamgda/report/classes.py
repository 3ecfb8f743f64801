"""The classes in Fisher's first coordinates."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from numpy.typing import NDArray

from streamgda.kernels.arrays import Floats
from streamgda.kernels.score import LOG_PROBA
from streamgda.model.classifier import Classifier
from streamgda.model.decision import Decision
from streamgda.model.gaussians import Gaussians
from streamgda.model.model import Model, solution_of
from streamgda.model.readout import Readout
from streamgda.model.solve import with_shared_covariance
from streamgda.report.style import PLAIN, class_colours, open_frame, shortened

_RESOLUTION = 400
_MOST_NAMES = 30
_FEW_ELLIPSES = 6


class _View(NamedTuple):
    """Each class's Gaussian, projected on one or two coordinates."""

    means: Floats
    covariances: Floats
    shares: Floats

    @classmethod
    def of(cls, gaussians: Gaussians, shared: Classifier) -> "_View":
        """In the coordinates of a classifier with a shared covariance."""
        axes = shared.scalings[:, :2]
        covariance = gaussians.covariance
        roots = [axes.T @ covariance.root(group) for group in range(covariance.groups)]
        covariances = np.array([root @ root.T for root in roots]) + 1e-12 * np.eye(axes.shape[1])
        means = (gaussians.offsets - shared.fisher.origin) @ axes
        shape = (len(means), *covariances.shape[1:])
        return cls(means, np.broadcast_to(covariances, shape), shared.fisher.variance_shares)

    def log_density(self, k: int, points: Floats) -> Floats:
        offsets = points - self.means[k]
        covariance = 2 * np.pi * self.covariances[k]
        distances = np.sum(offsets @ np.linalg.inv(self.covariances[k]) * offsets, axis=-1)
        return -(distances + np.linalg.slogdet(covariance)[1]) / 2

    def log_densities(self, points: Floats) -> Floats:
        """(points, K)."""
        return np.array([self.log_density(k, points) for k in range(len(self.means))]).T

    def bounds(self) -> Floats:
        """(2, coordinates)."""
        deviations = 1.2 if len(self.means) > _MOST_NAMES else 3
        reach = deviations * np.sqrt(np.einsum("kii->ki", self.covariances)) + 0.05 * np.ptp(
            self.means, axis=0
        )
        return np.array([(self.means - reach).min(axis=0), (self.means + reach).max(axis=0)])


def _evidence(view: _View, decision: Decision, points: Floats, *, is_flexible: bool) -> Floats:
    """What a calibration would read, of these coordinates alone."""
    if is_flexible:
        origin = decision.shares @ view.means
        means = view.means - origin
        return Readout(decision.shares, means @ means.T).evidence((points - origin) @ means.T)
    joint = view.log_densities(points) + decision.log_priors_of_gaussians
    return joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)


def _decisions(classifier: Classifier, view: _View, points: Floats) -> NDArray[np.intp]:
    """The class predicted at each point, by someone who sees only these coordinates."""
    decision = classifier.decision
    is_flexible = classifier.feature_map.basis is not None

    def decide(line: Floats) -> NDArray[np.intp]:
        if decision.calibrator:
            evidence = _evidence(view, decision, line, is_flexible=is_flexible)
            joint = np.empty((len(line), len(view.means)))
            decision.calibrator.fill(evidence, LOG_PROBA, joint, best=None)
        else:
            joint = view.log_densities(line) + decision.log_priors
        if decision.costs is None:
            return joint.argmax(axis=1)
        odds = np.exp(joint - joint.max(axis=1, keepdims=True))
        return decision.costs.risks(odds).argmin(axis=1)

    lines = np.array_split(points.reshape(-1, points.shape[-1]), len(view.means) // 20 + 1)
    return np.concatenate([decide(line) for line in lines]).reshape(points.shape[:-1])


def _name_classes(decision: Decision, ax: Axes, places: Floats, colours: Floats) -> None:
    """Name the likeliest classes first, passing over names that would overlap."""
    names = decision.classes.to_text()
    many = len(places) > _MOST_NAMES
    fractions = (ax.transData + ax.transAxes.inverted()).transform(places)
    taken: list[tuple[Floats, float]] = []
    for k in np.argsort(-decision.priors, kind="stable"):
        name = shortened(names[k], 16)
        half = 0.007 * len(name) + 0.008
        for lift in (0.03,) if many else (0.03, -0.035, 0.08, -0.085, 0.13, -0.135, 0.18):
            spot = np.clip(fractions[k] + (0, lift), (half, 0.02), (1 - half, 0.98))
            if all(
                abs(spot[0] - at[0]) > half + w or abs(spot[1] - at[1]) > 0.045 for at, w in taken
            ):
                taken.append((spot, half))
                box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.75}
                ax.text(
                    spot[0], spot[1], name, transform=ax.transAxes, color=0.8 * colours[k],
                    ha="center", va="center", size=7 if many else 9, bbox=box, **PLAIN,
                )  # fmt: skip
                break


def _draw_curves(view: _View, ax: Axes, priors: Floats, line: Floats, colours: Floats) -> Floats:
    peaks = []
    for k, prior in enumerate(priors):
        xs = np.union1d(
            line, view.means[k] + np.sqrt(view.covariances[k, 0]) * np.linspace(-4, 4, 41)
        )
        heights = prior * np.exp(view.log_density(k, xs[:, None]))
        ax.plot(xs, heights, color=colours[k], lw=1.6 if len(colours) <= _MOST_NAMES else 0.6)
        peaks.append((view.means[k, 0], heights.max()))
    ax.set_ylabel("prior × density")
    return np.array(peaks)


def _draw_ellipses(view: _View, ax: Axes, colours: Floats) -> None:
    many = len(colours) > _MOST_NAMES
    outermost = np.argsort(-np.square(view.means).sum(axis=1))[:_FEW_ELLIPSES]
    for k in outermost if many else range(len(colours)):
        mean = view.means[k]
        covariance = view.covariances[k]
        colour = colours[k]
        variances, vectors = np.linalg.eigh(covariance)
        angle = np.degrees(np.arctan2(vectors[1, 0], vectors[0, 0]))
        for mass, width in ((0.5, 0.8),) if many else ((0.5, 1.6), (0.9, 0.6)):
            across, along = 2 * np.sqrt(-2 * np.log(1 - mass) * variances)
            ax.add_patch(
                Ellipse(tuple(mean), across, along, angle=angle, fill=False, ec=colour, lw=width)
            )
    ax.scatter(view.means[:, 0], view.means[:, 1], c=colours, s=16, zorder=3)


def plot_classes(model: Model, ax: Axes) -> Axes:
    """Classes as ellipses, or with one coordinate as curves, over the decision regions.

    Args:
        model: Whose classes to draw.
        ax: Where to draw. It is returned.
    """
    solution = solution_of(model)
    decision = solution.classifier.decision
    view = _View.of(solution.classifier.gaussians, with_shared_covariance(solution))
    colours = class_colours(len(model.classes))
    if not (dimensions := view.means.shape[1]):
        ax.set_axis_off()
        ax.text(0.5, 0.5, "No Gaussian feature tells two classes apart.", ha="center")
        return ax
    low, high = view.bounds()
    lines = np.linspace(low, high, _RESOLUTION).T
    grid = np.stack(np.meshgrid(*lines), axis=-1)
    regions = np.atleast_2d(_decisions(solution.classifier, view, grid))
    if dimensions == 1:
        places = _draw_curves(view, ax, decision.priors, lines[0], colours)
        extent = (low[0], high[0], 0, 1.15 * places[:, 1].max())
    else:
        _draw_ellipses(view, ax, colours)
        places = view.means
        extent = (low[0], high[0], low[1], high[1])
    ax.imshow(
        0.84 + 0.16 * colours[regions], extent=extent, origin="lower", aspect="auto", zorder=0
    )
    ax.set(xlim=extent[:2], ylim=extent[2:])
    for i, set_label in enumerate((ax.set_xlabel, ax.set_ylabel)[:dimensions]):
        set_label(f"ld{i + 1} ({view.shares[i]:.0%} of the variance between classes)")
    _name_classes(decision, ax, places, colours)
    open_frame(ax)
    return ax
