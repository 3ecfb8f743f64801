"""Calibrated probabilities from each class's scores, a strip of rows at a time."""

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import inline, kernel
from streamgda.kernels.elementary import clip, log
from streamgda.kernels.form import Form
from streamgda.kernels.record import STRIP
from streamgda.kernels.score import (
    Target,
    apply_form,
    columns_of,
    normalise,
    target_of,
    write_results,
)
from streamgda.kernels.simd import LANES, Pointer, aligned, fma, load, pointer, store
from streamgda.kernels.tiles import BAND_SIZE, Layout, copied_step, padded, read_columns


def recalibrate(
    form: Form, terms: Floats, evidence: Floats, output: int, out: Floats, best: Indices | None
) -> None:
    """Fill `out` and `best` as `score` does, with some terms added to a softmax form's scores.

    The form reads the last columns of the evidence. Each line of `terms` is the column at which
    its scores start, and its bend, low, high and weight.
    """
    rows, width = evidence.shape
    fits = form.width <= width and (terms[:, 0] + form.classes <= width).all()
    if not fits or out.shape != (rows, columns_of(output, form.classes)):
        raise ValueError("The evidence, the calibration and the output differ in shape.")
    strips = 1 + padded(form.classes) + padded(width) + copied_step(width)
    scratch = np.zeros(LANES + BAND_SIZE + STRIP * strips)
    layout = Block.of_matrix(evidence).layout
    _recalibrate(form.record, terms, layout, width, target_of(output, out, best), scratch)


@inline
def _add_term(term: Floats, scores: Pointer, classes: int, q: Pointer) -> None:
    first, bend, low, high, weight = term[0], term[1], term[2], term[3], term[4]
    own = scores + np.int64(first) * STRIP
    factor = -2 * weight / bend  # q is minus twice a log-probability.
    for k in range(0, classes * STRIP, LANES):
        bent = log(fma(clip(load(own + k, 1), low, high), bend, 1.0))
        store(q + k, fma(bent, factor, load(q + k, 1)))


@kernel
def _recalibrate(
    records: NDArray[np.void],
    terms: Floats,
    layout: Layout,
    width: int,
    target: Target,
    scratch: Floats,
) -> None:
    count, output = target[:2]
    form = records[0]
    best = aligned(pointer(scratch))
    q = best + STRIP
    scores = q + padded(form.classes) * STRIP
    spare = scores + padded(width) * STRIP
    for start in range(0, count, STRIP):
        rows = min(STRIP, count - start)
        read_columns(layout, width, start, rows, scores, STRIP, spare)
        apply_form(form, scores + (width - form.width) * STRIP, q)
        for t in range(len(terms)):
            _add_term(terms[t], scores, form.classes, q)
        normalise(form, output, q, best)
        write_results(target, start, rows, q, columns_of(output, form.classes), best)
