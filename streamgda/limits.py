"""What is refused, before it is allocated."""

from collections.abc import Collection

from streamgda import machine
from streamgda.errors import InputError

MOST_CLASSES = 100_000
MOST_FRACTIONAL_CLASSES = 100
LARGEST_WEIGHT = 1e18
SMALLEST_WEIGHT = 1e-100  # Anything lighter counts as 0, since its scatter could underflow.
SCREENED_ROWS = 2 * MOST_CLASSES

_WORKING_COPIES = 4  # of the statistics: partial sums, their total, and the model's factors
_ONE_SHOT_CLASSES = 100  # for each feature: more can't be told apart from one row each


def check_memory(size: int, what: str, remedy: str) -> None:
    memory = machine.memory()
    if size * _WORKING_COPIES > memory:
        raise InputError(
            f"{what} take {size / 1e9:,.1f} GB, and fitting needs {_WORKING_COPIES} times that, "
            f"but this machine or container has {memory / 1e9:,.1f} GB of memory. {remedy}"
        )


def _not_classes(what: str, count: int, resembles: str) -> InputError:
    return InputError(
        f"{what} has {count:,} or more distinct values, so it looks like {resembles}, not classes. "
        "Choose another column, or bin this one."
    )


def check_distinct(keys: Collection[object], what: str) -> None:
    """Refuse labels or categories that are too many, or that look like measurements."""
    if len(keys) > MOST_CLASSES:
        raise _not_classes(what, len(keys), "an ID or a continuous number")
    if len(keys) > MOST_FRACTIONAL_CLASSES:
        fractions = sum(isinstance(key, float) and not key.is_integer() for key in keys)
        if fractions > MOST_FRACTIONAL_CLASSES:
            raise _not_classes(what, len(keys), "a continuous number")


def check_repeats(classes: int, rows: float, features: int, what: str) -> None:
    """Refuse a whole source in which hardly any label repeats, unless it could be one-shot data."""
    if classes > max(_ONE_SHOT_CLASSES * features, 0.9 * rows):
        raise InputError(
            f"{what} has {classes:,} or more values with about one row each, so it looks like an "
            "ID, not classes. Choose another column, or bin this one. If they are classes, fit "
            "them with Stats.update."
        )
