"""What the library raises and warns."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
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


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that isn't one of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {listing(choices)}, not {value!r}.")


def require_flag(option: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{option} must be True or False, not {value!r}.")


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


def explaining_keywords(hints: Mapping[str, str]) -> Callable[[Function], Function]:
    """Refuse a keyword that a job doesn't take, with a hint or else with those that it does."""

    def decorate(job: Function) -> Function:
        known = inspect.signature(job).parameters

        @functools.wraps(job)
        def checked(*arguments: object, **keywords: object) -> object:
            for name in keywords:
                if name not in known:
                    hint = hints.get(name, f"It takes {listing(known, most=30)}.")
                    raise InputError(f"{job.__name__} has no option {name!r}. {hint}")
            return job(*arguments, **keywords)

        return cast(Function, checked)

    return decorate
