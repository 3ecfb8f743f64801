"""Telling from its name that a column may only identify its rows."""

import re

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_ID = "(id|uid|uuid|guid|identifier)"
# Only after one of these is a bare "id" or "number" telling: compare "paid" and "atomic number".
_THING = (
    "(account|case|client|cust|customer|emp|employee|event|invoice|item|member|object|order"
    "|passenger|patient|person|product|record|row|sample|serial|session|student|subject"
    "|transaction|user)"
)
_SPELLINGS = (
    rf"(.* )?{_ID}( ?\d+)?",
    rf"{_ID} .*",
    rf"{_THING} ?(id|no|nr|num|number)",
    r"((row|record) ?)?(index|idx)",
    r"row( ?names?)?|(s|sl|sr) ?no|pk",
    r"unnamed 0( \d+)?|level 0",  # what pandas calls an index that had no name
)
_ID_NAME = re.compile("|".join(_SPELLINGS))


def is_named_like_an_id(name: str) -> bool:
    words = filter(None, _WORD_BREAK.split(name))
    return _ID_NAME.fullmatch(" ".join(words).lower()) is not None
