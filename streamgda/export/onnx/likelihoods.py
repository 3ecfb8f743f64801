"""Each class's log-likelihood, up to what they share, as a (rows, K) tensor."""

import numpy as np

from streamgda.export.gaps import Elimination, GapPlan, Variant
from streamgda.export.onnx.graph import Value
from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.expand import Pieces
from streamgda.kernels.tiles import LARGEST
from streamgda.model.classifier import Classifier
from streamgda.model.covariance import DiagonalCovariance
from streamgda.model.flexible import FlexibleClassifier
from streamgda.model.forms import linear_terms
from streamgda.model.gaussians import Gaussians


def _by_group(rows: Value, matrices: Floats) -> Value:
    """(rows, G, r) from (G, r, d) matrices, in one product."""
    groups, rank, width = matrices.shape
    return (rows @ matrices.reshape(-1, width).T).op("Reshape", [0, groups, rank])


def _if_sound(filled: Value, scores: Value) -> Value:
    """NaN for a row that still has a gap, or a value out of range."""
    is_sound = filled.squared_lengths(1).op("Less", LARGEST**2)
    return scores + is_sound.where(0.0, np.nan).with_axis(1)


def _by_column(gaussians: Gaussians, centred: Value) -> Value:
    """Independent columns, of which a missing one simply has no term."""
    covariance = gaussians.covariance
    scales = np.broadcast_to(covariance.kept_factors(), gaussians.offsets.shape)
    logs = np.log(np.broadcast_to(covariance.factors, scales.shape)) * covariance.kept
    is_seen = centred.is_nan().op("Not").doubles()
    filled = centred.is_nan().where(0.0, centred)
    residuals = (filled.with_axis(1) - gaussians.offsets) * scales * is_seen.with_axis(1)
    return _if_sound(filled, is_seen @ logs.T - residuals.squared_lengths(2) * 0.5)


def _of_filled_rows(variant: Variant, rows: Value, shares: Floats) -> Value:
    if terms := linear_terms(variant.gaussians):
        slopes, lengths = terms
        return rows @ slopes.T - lengths / 2
    if not variant.gaussians.covariance.rank:
        return rows @ np.zeros_like(variant.gaussians.offsets).T
    matrices, means = variant.whitening(shares)
    distances = (_by_group(rows, matrices) - means).squared_lengths(2)
    return (distances + variant.gaussians.covariance.log_determinants) * -0.5


def _gains(elimination: Elimination, rows: Value, marks: Value) -> Value:
    """What each class gains when the gaps are integrated out, and not taken as zeros.

    It is Gaussian elimination, in which a feature that is there takes no step.
    """
    graph = rows.graph
    gradients = (_by_group(rows, elimination.slopes) - elimination.shifts).with_axis(3)
    matrices = graph.value(elimination.pivots[None])
    size = elimination.shifts.shape[1]
    gains = graph.value(0.0)
    for t in range(size):
        mark = marks.take([t]).with_axis(2).with_axis(3)
        line = matrices.take([0], axis=2)
        pivot = line.take([0], axis=3)
        gradient = gradients.take([0], axis=2)
        gains += (gradient * gradient / pivot - pivot.op("Log")) * mark
        if rest := range(1, size - t):
            others = matrices.take(rest, axis=2)
            factors = others.take([0], axis=3) * (mark / pivot)
            gradients = gradients.take(rest, axis=2) - factors * gradient
            matrices = others.take(rest, axis=3) - factors * line.take(rest, axis=3)
    return gains.op("Squeeze", [2, 3]) * 0.5


def _marks(rows: Value, places: Indices, width: int) -> Value:
    """1 where those features are missing. A product picks columns far faster than Gather does."""
    return rows.is_nan().doubles() @ (np.arange(width)[:, None] == places).astype(np.float64)


def _of_incomplete_rows(classifier: Classifier, plan: GapPlan, centred: Value) -> Value:
    """NaN for a row with gaps that the plan doesn't cover."""
    gaussians = classifier.gaussians
    width = len(gaussians.centre)
    filled = centred.is_nan().op("And", np.isin(np.arange(width), plan.covered)).where(0.0, centred)
    chosen = centred.graph.value(np.nan)
    for variant in plan.variants(gaussians):
        scores = centred.graph.value(np.zeros(len(gaussians.offsets)))
        if len(variant.features):
            rows = filled.take(variant.features) if any(variant.lacks) else filled
            scores = _of_filled_rows(variant, rows, classifier.decision.shares)
            if len(plan.loose):
                marks = _marks(centred, plan.loose, width)
                scores += _gains(variant.elimination(plan.loose), rows, marks)
        for block, lacks in zip(plan.blocks, variant.lacks, strict=True):
            count = _marks(centred, block, width).sum(1, keep=True)
            scores = count.op("Equal", float(len(block) * lacks)).where(scores, chosen)
        chosen = scores
    return _if_sound(filled, chosen)


def _marginal(classifier: Classifier, plan: GapPlan, centred: Value) -> Value:
    """Only the rows that get NaN at first take the detour."""
    whole = next(plan.variants(classifier.gaussians))
    scores = _if_sound(centred, _of_filled_rows(whole, centred, classifier.decision.shares))
    if not len(plan.covered):
        return scores
    places = scores.sum(1).is_nan().op("NonZero").op("Squeeze", [0])
    again = _of_incomplete_rows(classifier, plan, centred.take(places, axis=0))
    return scores.op("ScatterND", places.with_axis(1), again)


def of_gaussians(classifier: Classifier, plan: GapPlan, features: Value) -> Value:
    gaussians = classifier.gaussians
    centred = features - gaussians.centre
    if isinstance(gaussians.covariance, DiagonalCovariance):
        return _by_column(gaussians, centred)
    return _marginal(classifier, plan, centred)


def _functions(functions: Pieces, values: Value) -> Value:
    """Each is padded to the same number of pieces."""
    own_pieces = np.split(functions.pieces, functions.ends[:-1])
    most = max(1, *map(len, own_pieces))
    padded = np.array([np.pad(own, ((0, most - len(own)), (0, 0))) for own in own_pieces])
    lows, highs, slopes = np.moveaxis(padded, 2, 0)
    own = values.take(functions.sources)
    heights = ((own.with_axis(2).clip(lows, highs) - lows) * slopes).sum(2)
    return own.is_nan().where(functions.blanks, heights)


def of_flexible_model(classifier: FlexibleClassifier, inputs: Value) -> tuple[Value, Value]:
    """With the fitted values."""
    functions = classifier.functions
    readout = classifier.readout
    heights = _functions(functions.expansion.curves, inputs)
    parts = [_functions(functions.expansion.ramps, heights)]
    if len(landmarks := functions.landmarks):
        points = heights @ functions.metric
        products = points @ (-2 * landmarks.T) + points.squared_lengths(1, keep=True)
        parts.append(inputs.graph.value(1.0) / (products + (1 + np.square(landmarks).sum(axis=1))))
    scores = (inputs.graph.join(parts) - classifier.origin) @ classifier.slopes.T
    return scores + readout.constants, scores @ readout.to_fitted + readout.shares
