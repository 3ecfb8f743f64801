"""The whole graph: from the likelihoods to probabilities and a label."""

import math

import numpy as np
import pyarrow as pa
from onnx import TensorProto

from streamgda.calibration.calibration import Calibrator
from streamgda.data.vocabulary import Vocabulary
from streamgda.export.gaps import GapPlan
from streamgda.export.onnx import likelihoods
from streamgda.export.onnx.graph import PRODUCER, Graph, Value
from streamgda.export.onnx.inputs import Inputs
from streamgda.kernels.arrays import Array
from streamgda.model import summary
from streamgda.model.classifier import Classifier
from streamgda.model.decision import Decision
from streamgda.model.flexible import FlexibleClassifier
from streamgda.model.solve import Solution
from streamgda.storage.outputs import OutputKind, opens_with

ONNX_FILE = OutputKind("an ONNX export", (".onnx",), opens_with(b"\x08.\x12." + PRODUCER.encode()))

_MOST_ENTRIES = 4096  # of the matrices that an incomplete row needs
_FEWEST_LOOSE = 12


def gap_plan(solution: Solution) -> GapPlan:
    groups = solution.classifier.gaussians.covariance.groups
    return GapPlan.of(solution, max(math.isqrt(_MOST_ENTRIES // groups), _FEWEST_LOOSE))


def _likelihoods(classifier: Classifier, plan: GapPlan, graph: Graph) -> tuple[Value, Value | None]:
    """With a flexible model's fitted values."""
    inputs = Inputs(graph, classifier.feature_map, [*classifier.counted, *classifier.indicated])
    indicators = [inputs.indicators(levels) for levels in classifier.indicated if len(levels)]
    parts = [*inputs.numbers(), *indicators]
    if isinstance(classifier, FlexibleClassifier):
        return likelihoods.of_flexible_model(classifier, graph.join(parts))
    scores = graph.value(0.0)
    if parts:
        scores = likelihoods.of_gaussians(classifier, plan, graph.join(parts))
    for table in classifier.gaussians.categories:
        logs = np.pad(table.log_probabilities().T, ((0, 1), (0, 0)))  # Line -1 is for the unseen.
        numbers = inputs.level_numbers(table.seen).op("Squeeze", [1])
        scores += graph.value(logs).take(numbers, axis=0)
    return scores, None


def _log_softmax(scores: Value) -> Value:
    """It keeps NaN, and lets a class be impossible."""
    below = scores - scores.op("ReduceMax", [1])
    return below - below.op("Exp").sum(1, keep=True).op("Log")


def _calibrated(calibrator: Calibrator, joints: Value, fitted: Value | None) -> Value:
    log_posteriors = _log_softmax(joints)
    scores = log_posteriors * 0.0 + calibrator.constants
    for term in calibrator.terms:
        values = fitted if fitted and term.score == "fitted" else log_posteriors
        bent = (values.clip(float(term.low), float(term.high)) * float(term.bend) + 1.0).op("Log")
        scores += bent * (term.weight / term.bend)
    mix = calibrator.calibration.mix
    return scores + fitted @ mix.T if fitted and mix.size else scores


def _labels(classes: Vocabulary) -> tuple[Array, int]:
    """In ONNX's nearest type. A last one, which is no class, is for rows that aren't scored."""
    keys = classes.to_numpy()
    if pa.types.is_floating(classes.type):
        return np.append(keys.astype(np.float64), np.nan), TensorProto.DOUBLE
    if keys.dtype.kind in "biu" and int(keys.min()) > -(2**63) and int(keys.max()) < 2**63:
        return np.append(keys.astype(np.int64), min(int(keys.min()), 0) - 1), TensorProto.INT64
    texts = classes.to_text()
    none = "" if "" not in texts else "?" * (1 + max(map(len, texts)))
    return np.array([*texts, none], object), TensorProto.STRING


def _decide(decision: Decision, logs: Value, fitted: Value | None) -> None:
    graph = logs.graph
    scores = logs + decision.log_priors_of_gaussians
    if decision.calibrator:
        scores = _calibrated(decision.calibrator, scores, fitted)
    proba = _log_softmax(scores).op("Exp")
    merits = proba @ -decision.costs.to_matrix() if decision.costs else scores
    best = proba.sum(1).is_nan().where(-1, merits.op("ArgMax", axis=1, keepdims=0))
    labels, kind = _labels(decision.classes)
    graph.output("label", graph.value(labels).take(best, axis=0), kind)
    graph.output("probabilities", proba, TensorProto.DOUBLE, len(decision.classes))


def serialised(solution: Solution) -> bytes:
    graph = Graph()
    plan = gap_plan(solution)
    _decide(solution.classifier.decision, *_likelihoods(solution.classifier, plan, graph))
    return graph.to_bytes(f"{summary.heading(solution)}. {plan.sentence('NaN')}")
