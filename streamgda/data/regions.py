"""The rows that a filter passes, in a form that can be stored and compared without any data.

Every answer errs on the safe side: True means certain, and False only that it isn't.
"""

import ast
import math
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from streamgda.data.spelling import as_written

Value: TypeAlias = bool | int | float | str | None
# None for no filter, an expression's text, or alternatives that are lists of terms.
Description: TypeAlias = str | list[list[tuple[str, str, Value | list[Value]]]] | None

TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, among: value in among,
    "not in": lambda value, among: value not in among,
}
_OPPOSITES = {
    "=": "!=", "==": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in",
    "not in": "in",
}  # fmt: skip


class _Term(NamedTuple):
    column: str
    test: str
    value: Any  # a frozenset for `in` and `not in`

    def opposite(self) -> "_Term":
        return self._replace(test=_OPPOSITES[self.test])


_Terms: TypeAlias = list[_Term]  # that must all hold
_Reading: TypeAlias = list[_Terms]  # of which one must hold


def _meaning_in_folder(text: str) -> bool | int | float | None:
    """A filter on a partition key is stored as it was spelt, whatever the key's type."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        number = float(text)
        return None if math.isnan(number) else as_written(number)
    return None


def _meaning(value: Value, *, is_key: bool) -> Any:
    """What a stored value may stand for: JSON has only text for dates, bytes and infinity."""
    if not isinstance(value, str):
        return as_written(value) if isinstance(value, float) else value
    may_be_number = is_key or value in ("inf", "-inf")
    if may_be_number and (number := _meaning_in_folder(value)) is not None:
        return number
    with suppress(ValueError):
        instant = datetime.fromisoformat(value)
        return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
    if value.startswith(("b'", 'b"')):
        with suppress(ValueError, SyntaxError):
            return bytes(ast.literal_eval(value))
    return value


def _values(terms: _Terms, *tests: str) -> list[Any]:
    return [term.value for term in terms if term.test in tests]


def _listed(terms: _Terms) -> Iterable[Any] | None:
    """The few values that alone could pass some terms on one column, if they name any."""
    choices = [{value} for value in _values(terms, "=", "==")] + _values(terms, "in")
    return min(choices, key=len, default=None)


def _can_hold(terms: _Terms) -> bool:
    """Whether some value passes every one of these terms on one column."""
    candidates = _listed(terms)
    if candidates is None:
        lows = _values(terms, ">", ">=")
        highs = _values(terms, "<", "<=")
        if not lows or not highs or max(lows) < min(highs):
            return True
        candidates = [max(lows)]
    return any(all(TESTS[t.test](value, t.value) for t in terms) for value in candidates)


def _on(column: str, terms: _Terms) -> _Terms:
    return [term for term in terms if term.column == column]


def _is_impossible(terms: _Terms, *, if_incomparable: bool) -> bool:
    for column in {term.column for term in terms}:
        try:
            if not _can_hold(_on(column, terms)):
                return True
        except TypeError:
            if if_incomparable:
                return True
    return False


def _passes_null(term: _Term) -> bool:
    return term.test.endswith("in") and TESTS[term.test](None, term.value)


def _implies(given: _Terms, wanted: _Term, if_incomparable: bool) -> bool:
    own = _on(wanted.column, given)
    if all(map(_passes_null, own)) and not _passes_null(wanted):
        return False
    return _is_impossible([*own, wanted.opposite()], if_incomparable=if_incomparable)


def _bounds(reading: _Reading, column: str) -> _Terms:
    """Terms that every row passes: the least and greatest value of a column, where it has them."""
    lows = []
    highs = []
    for terms in reading:
        own = _on(column, terms)
        listed = _listed(own)
        lows.append(_values(own, ">", ">=") if listed is None else list(listed))
        highs.append(_values(own, "<", "<=") if listed is None else list(listed))
    bounds = []
    with suppress(TypeError):
        if all(lows):
            bounds.append(_Term(column, ">=", min(map(min, lows))))
        if all(highs):
            bounds.append(_Term(column, "<=", max(map(max, highs))))
    return bounds


class Region:
    """A stored "2026-01-02" may be text or a date, so both readings must agree."""

    def __init__(self, description: Description, keys: Collection[str] = ()) -> None:
        """`keys` are the columns that come from the names of folders."""
        self.description = description
        self._keys = keys

    @classmethod
    def checked(cls, description: Description) -> "Region":
        """From a file. Raises ValueError unless a filter could have this description."""
        if description == []:
            raise ValueError("a filter has no terms")
        for terms in description if isinstance(description, list) else ():
            for _, test, value in terms:
                if test not in TESTS or isinstance(value, list) != test.endswith("in"):
                    raise ValueError(f"a filter has the test {test!r} with the wrong value")
        return cls(description)

    @classmethod
    def around(cls, regions: Sequence["Region"]) -> "Region":
        """A box that holds them all. What excludes it excludes each of them."""
        box = cls(None)
        readings = []
        for own in zip(*(region._readings for region in regions), strict=True):
            alternatives = [terms for reading in own for terms in reading]
            columns = {term.column for term in alternatives[0]}
            readings.append([[t for column in columns for t in _bounds(alternatives, column)]])
        box._readings = readings[0], readings[1]
        return box

    def _read(self, meaning: Callable[[str, Value], object]) -> _Reading:
        def term(column: str, test: str, value: Value | list[Value]) -> _Term:
            if isinstance(value, list):
                return _Term(column, test, frozenset(meaning(column, item) for item in value))
            return _Term(column, test, meaning(column, value))

        if not isinstance(self.description, list):
            return [[]]
        return [[term(*stored) for stored in terms] for terms in self.description]

    @cached_property
    def _readings(self) -> tuple[_Reading, _Reading]:
        """With values as they are spelt, and as what they may mean."""
        as_spelt = self._read(lambda column, value: value)
        as_meant = self._read(lambda column, value: _meaning(value, is_key=column in self._keys))
        return as_spelt, as_meant

    def excludes(self, other: "Region") -> bool:
        """Whether it is certain that no row lies in both."""
        # Meanings of different types are no objection: the column then holds text.
        readings = zip(self._readings, other._readings, (False, True), strict=True)
        return all(
            _is_impossible(first + second, if_incomparable=lenient)
            for mine, theirs, lenient in readings
            for first, second in product(mine, theirs)
        )

    def contains(self, other: "Region") -> bool:
        """Whether it is certain that every row of `other` lies here."""
        if self.description is None or self.description == other.description:
            return True
        if isinstance(self.description, str):
            return False

        readings = zip(self._readings, other._readings, (False, True), strict=True)
        return all(
            any(all(_implies(given, term, lenient) for term in wanted) for wanted in mine)
            for mine, theirs, lenient in readings
            for given in theirs
        )


EVERYWHERE = Region(None)
