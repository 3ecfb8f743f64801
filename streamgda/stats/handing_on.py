"""What a model's file may keep of its statistics: no path, and no summary that shows a row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamgda.kernels.arrays import Floats, ratio
from streamgda.kernels.state import ROWS, SQUARED_WEIGHTS, WEIGHT
from streamgda.stats.em.completion import Completed, Structure, nothing_filled
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.by_pattern import ByPattern
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.moments import Moments
from streamgda.stats.regression import Regression
from streamgda.stats.totals import Totals

FEWEST_ROWS = 5  # of a class in a pattern. The moments of one or two give them back exactly.


def _counts_by_pattern(totals: Totals, gaps: ByPattern) -> Iterator[Floats]:
    room = len(totals.classes)
    yield totals.moments.state.counts
    summarised = {pattern: own.state.counts for pattern, own in gaps.summaries.items()}
    for pattern, rows in gaps.loose.by_pattern():
        yield rows.in_place().counts(room) + summarised.pop(pattern, 0)
    yield from summarised.values()


def _hides_its_rows(counts: Floats, class_rows: Floats) -> bool:
    """A whole class shows no more in one pattern than its own moments do."""
    # By Kish's measure, since a row that outweighs the others is hardly hidden among them.
    sizes = ratio(counts[:, WEIGHT] ** 2, counts[:, SQUARED_WEIGHTS]).round(6)
    rows = counts[:, ROWS]
    return bool(np.all((sizes >= FEWEST_ROWS) | (rows == 0) | (rows == class_rows)))


def _has_a_lone_level(moments: Moments, numeric: int) -> bool:
    """The scatter of an indicator that is 1 in a single row has that row's other values."""
    slots = np.arange(moments.room)
    rows = moments.rows(slots)[:, None] * moments.means(slots)[:, numeric:]
    by_group = rows.sum(axis=0) if moments.is_pooled else rows
    return bool(((by_group > 1e-9) & (by_group < 1.5)).any())


def _without_rows(totals: Totals, gaps: ByPattern) -> Totals | None:
    class_rows = totals.counts[:, ROWS]
    room = len(class_rows)
    for patterns, counts in enumerate(_counts_by_pattern(totals, gaps)):
        if patterns > gaps.most_summaries(room) or not _hides_its_rows(counts, class_rows):
            return None
    summarised = gaps.summarising(room)
    each_pattern = [totals.moments, *summarised.summaries.values()]
    if any(_has_a_lone_level(moments, totals.numeric) for moments in each_pattern):
        return None
    return replace(totals, gaps=summarised)


def _shows_more_than_the_model(totals: Totals, structure: Structure) -> bool:
    """Whether the complete rows' moments give away a row that the model's parameters don't."""
    if totals.scatter == "diagonal":
        return False
    is_by_class = totals.scatter == "class"
    has_a_lone_level = _has_a_lone_level(totals.moments, totals.numeric)
    has_a_pair = is_by_class and bool((totals.counts[:, ROWS] == 2).any())
    if structure.is_diagonal:
        return has_a_lone_level or has_a_pair
    if structure.is_shared:
        return is_by_class and (has_a_lone_level or has_a_pair)
    return has_a_lone_level


def _least_moments(totals: Totals, structure: Structure) -> Moments:
    """Each class's scatter, cut down to what a model of this structure uses of it."""
    moments = totals.moments
    slots = np.arange(len(totals.classes))
    weights = moments.weights(slots)[:, None, None]
    noise = moments.noise[slots]
    if structure.is_diagonal:
        sums = moments.squares(slots)
    elif structure.is_shared:
        sums = moments.pooled_covariance(slots)[None] * weights.sum()
        noise = noise.sum(axis=0)
    elif totals.one_hot:
        is_indicator = np.arange(moments.width) >= totals.numeric
        shared = Regression(moments.pooled_covariance(slots), on=is_indicator)
        sums = shared.with_residuals_of(moments.matrices(slots) / weights) * weights
    else:
        return moments
    high, low = moments.state.means[slots, :, : moments.width].swapaxes(0, 1)
    least = Moments.of(structure.scatters[0], totals.counts, high, low, sums)
    least.noise[:] = noise
    return least


def _spent(completed: Completed, structure: Structure) -> Totals:
    """All that the model needs, and no more."""
    totals = completed.totals
    moments = _least_moments(totals, structure) if totals.scatter == "class" else totals.moments
    filling = completed.filling or nothing_filled(structure)
    return replace(totals, moments=moments, gaps=Spent(filling))


def to_hand_on(totals: Totals, completed: Completed, structure: Structure) -> Totals:
    """Totals that can go on exactly if they safely can, and otherwise the model's filled ones."""
    kept = totals.in_order()
    if isinstance(kept.gaps, ByColumn):
        kept = kept.by_column()
    elif isinstance(kept.gaps, ByPattern):
        kept = _without_rows(kept, kept.gaps) or _spent(completed, structure)
    if _shows_more_than_the_model(kept, structure):
        kept = _spent(completed, structure)
    return replace(kept, ledger=totals.ledger.without_paths())
