"""Totals with the rows of others taken out."""

import numpy as np

from streamgda.kernels.arrays import Indices
from streamgda.stats.subtraction import Names, not_contained, subtract
from streamgda.stats.totals import Totals


def _slots_in(whole: Totals, part: Totals) -> Indices:
    labels = whole.classes.matched(list(part.classes.slots), part.classes.type, "The label")
    slots = whole.classes.find(labels)
    if (slots < 0).any():
        stranger = part.classes.to_text()[np.argmin(slots)]
        raise not_contained(f"a negative count for class {stranger!r}")
    return slots


def difference(whole: Totals, part: Totals) -> Totals:
    taken = whole.aligned(part)
    room = len(whole.classes)
    left = whole.of_classes(np.arange(room))
    left.ledger -= taken.ledger
    if not taken.classes:
        return left
    left.refuse_if_spent()
    taken.refuse_if_spent()
    if left.moments.is_diagonal and (left.gaps or taken.gaps):
        # Either side may hold a complete row with its gaps.
        left = left.by_column()
        taken = taken.by_column()

    slots = _slots_in(left, taken)
    pairs = list(zip(left.categories, taken.categories, strict=True))
    tables = [held.minus(gone, slots, room) for held, gone in pairs]
    left = left.laid_out([held if gone.is_one_hot else held.counted() for held, gone in pairs])
    taken = taken.laid_out(left.categories)
    names = Names(left.classes.to_text(), left.features)
    subtract(left.moments, taken.moments, slots, names)
    if taken.gaps:
        left.gaps = left.gaps_or_empty.minus(taken.gaps, slots, names)
    return left.laid_out(tables).without_emptied()
