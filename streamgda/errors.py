"""What the library raises and warns."""

import difflib
import functools
from collections.abc import Callable, Collection, Iterable
from numbers import Integral
from typing import TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., object])


class InputError(ValueError):
    """Something is wrong with the data, files or options that were given."""


class SeparationWarning(UserWarning):
    """Some columns tell the classes apart without any spread, as a leaked label does."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """A short list for a message."""
    names = [repr(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def no_such_column(name: str, known: Collection[str], place: str) -> InputError:
    """The error for an unknown name, with the nearest known one."""
    known = [column for column in known if not column.startswith("\0")]
    folded = {str(column).casefold().strip(): column for column in known}
    near = difflib.get_close_matches(str(name).casefold().strip(), folded, n=1)
    hint = (
        f"Did you mean {folded[near[0]]!r}?" if near else f"It has {listing(known) or 'no names'}."
    )
    return InputError(f"{place} has no column {name!r}. {hint}")


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that isn't one of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {listing(choices)}, not {value!r}.")


def require_count(option: str, value: object, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number, at least {least}, not {value!r}.")


def require_type(argument: str, value: object, kind: type) -> None:
    """For the easy slips between a `Model`, its `Stats` and their file."""
    if not isinstance(value, kind):
        raise InputError(
            f"{argument} must be a {kind.__name__}, not {type(value).__name__}. Model(stats), "
            f"model.stats or {kind.__name__}.load(path) gives one."
        )


def explaining_keywords(*known: str) -> Callable[[Function], Function]:
    """Refuse a keyword that a job doesn't take, in the job's own name."""

    def decorate(job: Function) -> Function:
        @functools.wraps(job)
        def checked(*arguments: object, **keywords: object) -> object:
            for name in keywords.keys() - set(known):
                raise InputError(
                    f"{job.__name__} has no option {name!r}. It takes {listing(known, 30)}."
                )
            return job(*arguments, **keywords)

        return cast(Function, checked)

    return decorate
