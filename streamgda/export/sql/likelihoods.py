"""Each class's log-likelihood, up to what they share: of LDA, naive Bayes or an additive model."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamgda.export.gaps import Elimination, GapPlan, Variant
from streamgda.export.sql.text import Query, clipped, number, total, weighted_sum
from streamgda.features.one_hot import Levels
from streamgda.kernels.arrays import Floats
from streamgda.kernels.expand import Pieces
from streamgda.kernels.tiles import LARGEST
from streamgda.model.classifier import Classifier
from streamgda.model.covariance import DiagonalCovariance
from streamgda.model.flexible import FlexibleClassifier
from streamgda.model.forms import linear_terms
from streamgda.model.gaussians import Gaussians


def _indicators(levels: Sequence[Levels], level_numbers: Mapping[str, str]) -> Iterator[str]:
    for own in levels:
        for level in range(len(own)):
            yield f"CAST({level_numbers[own.column]} = {level} AS DOUBLE)"


def _level_terms(gaussians: Gaussians, level_numbers: Mapping[str, str], k: int) -> Iterator[str]:
    for table in gaussians.categories:
        if logs := ", ".join(map(number, table.log_probabilities()[k])):
            yield f"COALESCE([{logs}][{level_numbers[table.name]} + 1], 0)"


def _by_column(query: Query, gaussians: Gaussians, centred: Sequence[str]) -> Iterator[str]:
    """Independent columns, of which a missing one simply has no term."""
    features = query.add_numbered("x", centred)
    sizes = total([f"COALESCE(ABS({own}), 0)" for own in features])
    query.add({"sound": f"CASE WHEN {sizes} <= {number(LARGEST)} THEN 0e0 END"})
    covariance = gaussians.covariance
    factors = np.broadcast_to(covariance.factors, gaussians.offsets.shape)
    for means, scales in zip(gaussians.offsets, factors, strict=True):
        squares = (
            (f"POWER(({features[j]} - {number(means[j])}) * {number(scales[j])}, 2)", j)
            for j in np.flatnonzero(covariance.kept).tolist()
        )
        logs = np.log(scales / factors[0])
        terms = (f"COALESCE({number(logs[j])} - {square} / 2, 0)" for square, j in squares)
        yield total(["sound", *terms])


def _of_filled_rows(
    query: Query, variant: Variant, features: Sequence[str], shares: Floats, tag: str
) -> list[str]:
    if terms := linear_terms(variant.gaussians):
        return [
            weighted_sum(features, own, -length / 2) for own, length in zip(*terms, strict=True)
        ]
    [matrix], means = variant.whitening(shares)
    axes = query.add_numbered(f"z{tag}", (weighted_sum(features, own) for own in matrix))
    squares = (
        [f"POWER({z} - {number(m)}, 2)" for z, m in zip(axes, own, strict=True)] for own in means
    )
    return [f"-{total(own)} / 2" for own in squares]


def _gains(
    query: Query, elimination: Elimination, features: Sequence[str], marks: Sequence[str], tag: str
) -> list[str]:
    """What each class gains when the gaps are integrated out, and not taken as zeros.

    It is an L·D·Lᵀ factorisation, a column a step. A feature that is there gets 0 for its inverse.
    """
    [slopes], shifts, [pivots] = elimination
    products = query.add_numbered(f"p{tag}", (weighted_sum(features, own) for own in slopes))
    size = len(marks)
    starts = [[number(entry) for entry in line] for line in pivots]
    starts += [[f"{p} - {number(s)}" for p, s in zip(products, own, strict=True)] for own in shifts]

    def entry(line: int, column: int) -> str:
        return f"l{tag}{line}_{column}"

    def share(line: int, column: int) -> str:
        return f"{entry(line, column)} * {marks[column]} / {entry(column, column)}"

    for t in range(size):
        factors = query.add({f"d{tag}{t}_{s}": share(t, s) for s in range(t)})
        column = {}
        for line in range(t, len(starts)):
            taken = total([f"{entry(line, s)} * {factor}" for s, factor in enumerate(factors)])
            column[entry(line, t)] = f"{starts[line][t]} - {taken}"
        query.add(column)
    lines = range(size, len(starts))
    return [f"{total([f'{entry(k, t)} * {share(k, t)}' for t in range(size)])} / 2" for k in lines]


def _marginal(
    query: Query, classifier: Classifier, plan: GapPlan, centred: Sequence[str]
) -> Iterator[str]:
    """With a shared covariance. It is NULL for a row with gaps that the plan doesn't cover."""
    covered = set(plan.covered.tolist())
    features = query.add_numbered(
        "x", (f"COALESCE({own}, 0)" if j in covered else own for j, own in enumerate(centred))
    )
    marks = query.add({f"m{j}": f"CAST({centred[j]} IS NULL AS DOUBLE)" for j in plan.loose})
    counts = query.add_numbered(
        "lacking",
        (total([f"CAST({centred[j]} IS NULL AS INTEGER)" for j in own]) for own in plan.blocks),
    )
    query.add({"complete": f"ABS({total(features)}) <= {number(LARGEST)}"})
    cases = []
    for i, variant in enumerate(plan.variants(classifier.gaussians)):
        own = [features[j] for j in variant.features]
        scores = _of_filled_rows(query, variant, own, classifier.decision.shares, tag=f"{i}_")
        if marks:
            gains = _gains(query, variant.elimination(plan.loose), own, marks, tag=f"{i}_")
            scores = [f"{score} + {gain}" for score, gain in zip(scores, gains, strict=True)]
        blocks = zip(counts, plan.blocks, variant.lacks, strict=True)
        tests = [f"{count} = {len(block) * lacks}" for count, block, lacks in blocks]
        cases.append([f"WHEN {' AND '.join(['complete', *tests])} THEN {s}" for s in scores])
    return (f"CASE {' '.join(own)} END" for own in zip(*cases, strict=True))


def of_gaussians(
    query: Query,
    classifier: Classifier,
    plan: GapPlan,
    numbers: Sequence[str],
    level_numbers: Mapping[str, str],
) -> list[str]:
    gaussians = classifier.gaussians
    values = [*numbers, *_indicators(classifier.one_hot, level_numbers)]
    centred = [f"({own} - {number(c)})" for own, c in zip(values, gaussians.centre, strict=True)]
    if isinstance(gaussians.covariance, DiagonalCovariance):
        scores = _by_column(query, gaussians, centred)
    else:
        scores = _marginal(query, classifier, plan, centred)
    return [
        total([own, *_level_terms(gaussians, level_numbers, k)]) for k, own in enumerate(scores)
    ]


def _functions(functions: Pieces, values: Sequence[str]) -> Iterator[str]:
    own_pieces = np.split(functions.pieces, functions.ends[:-1])
    for source, blank, pieces in zip(functions.sources, functions.blanks, own_pieces, strict=True):
        value = values[source]
        rises = [f"({clipped(value, low, high)} - {number(low)})" for low, high, _ in pieces]
        height = weighted_sum(rises, pieces[:, 2])
        yield f"CASE WHEN {value} IS NULL THEN {number(blank)} ELSE {height} END"


def of_additive_model(
    query: Query,
    classifier: FlexibleClassifier,
    numbers: Sequence[str],
    level_numbers: Mapping[str, str],
) -> tuple[list[str], list[str]]:
    """With the fitted values."""
    expansion = classifier.functions.expansion
    readout = classifier.readout
    inputs = [*numbers, *_indicators(classifier.indicated, level_numbers)]
    heights = query.add_numbered("h", _functions(expansion.curves, inputs))
    ramps = query.add_numbered("y", _functions(expansion.ramps, heights))
    sums = (weighted_sum(ramps, own, -own @ classifier.origin) for own in classifier.slopes)
    scores = query.add_numbered("a", sums)
    columns = zip(readout.to_fitted.T, readout.shares, strict=True)
    fitted = query.add_numbered("f", (weighted_sum(scores, own, share) for own, share in columns))
    return [f"{a} + {number(c)}" for a, c in zip(scores, readout.constants, strict=True)], fitted
