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


def _by_column(gaussians: Gaussians, centred: Value) -> Value:
    """Independent columns, of which a missing one simply has no term."""
    covariance = gaussians.covariance
    scales = np.broadcast_to(covariance.kept_factors(), gaussians.offsets.shape)
    logs = np.log(np.broadcast_to(covariance.factors, scales.shape)) * covariance.kept
    is_seen = centred.is_nan().op("Not").doubles()
    filled = centred.is_nan().where(0.0, centred)
    residuals = (filled.with_axis(1) - gaussians.offsets) * scales * is_seen.with_axis(1)
    return is_seen @ logs.T - residuals.squared_lengths(2) * 0.5


def _of_filled_rows(variant: Variant, rows: Value, shares: Floats) -> Value:
    if terms := linear_terms(variant.gaussians):
        slopes, lengths = terms
        return rows @ slopes.T - lengths / 2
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


def _with_gaps_out(
    scores: Value, variant: Variant, loose: Indices, rows: Value, marks: Value
) -> Value:
    """Only the incomplete rows take the detour."""
    places = marks.sum(1).op("Greater", 0.0).op("NonZero").op("Squeeze", [0])
    gains = _gains(variant.elimination(loose), rows.take(places, 0), marks.take(places, 0))
    return scores.op("ScatterND", places.with_axis(1), scores.take(places, 0) + gains)


def _marginal(classifier: Classifier, plan: GapPlan, centred: Value) -> Value:
    """NaN for a row with gaps that the plan doesn't cover."""
    filled = centred
    is_missing = centred.is_nan()
    if len(plan.covered):
        is_covered = np.isin(np.arange(len(classifier.gaussians.centre)), plan.covered)
        filled = is_missing.op("And", is_covered).where(0.0, centred)
    marks = is_missing.doubles()
    chosen = centred.graph.value(np.nan)
    for variant in plan.variants(classifier.gaussians):
        if len(variant.features):
            rows = filled.take(variant.features) if any(variant.lacks) else filled
            scores = _of_filled_rows(variant, rows, classifier.decision.shares)
            if len(plan.loose):
                scores = _with_gaps_out(scores, variant, plan.loose, rows, marks.take(plan.loose))
        else:
            scores = centred.graph.value(np.zeros(len(classifier.decision.shares)))
        for block, lacks in zip(plan.blocks, variant.lacks, strict=True):
            count = marks.take(block).sum(1, keep=True)
            scores = count.op("Equal", float(len(block) * lacks)).where(scores, chosen)
        chosen = scores
    return chosen + filled.sum(1, keep=True) * 0.0


def of_gaussians(classifier: Classifier, plan: GapPlan, features: Value) -> Value:
    gaussians = classifier.gaussians
    centred = features - gaussians.centre
    if isinstance(gaussians.covariance, DiagonalCovariance):
        scores = _by_column(gaussians, centred)
    else:
        scores = _marginal(classifier, plan, centred)
    out_of_range = features.op("Abs").op("Greater", LARGEST).doubles().sum(1, keep=True)
    return out_of_range.op("Greater", 0.0).where(np.nan, scores)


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
