"""What the package raises, and the checks of options that every part shares."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """A fault in the user's input. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A run or a search ended before its answer could be trusted."""


def unknown_name(name: object, known: Iterable[object], what: str) -> InputError:
    """Build the error for a name that is not among `known`, with the nearest one."""
    names = [str(each) for each in known]
    folded = {each.casefold(): each for each in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        return InputError(f"Unknown {what} {name!r}. Did you mean {folded[nearest[0]]!r}?")
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return InputError(f"Unknown {what} {name!r}. Choose from {listed}.")


def check_choice(option: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise unknown_name(value, choices, option)
    return value


def check_count(option: str, value: Any, minimum: int = 0) -> int:
    """Return `value` as an int if it is a whole number of at least `minimum`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or int(value) < minimum:
        raise InputError(f"{option} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_positive(option: str, value: Any, maximum: float | None = None) -> float:
    """Return `value` as a float if it is above zero and at most `maximum`, or else finite."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf if maximum is None else 0 < number <= maximum):
        bound = "" if maximum in (None, math.inf) else f" and at most {maximum:g}"
        raise InputError(f"{option} must be a number above 0{bound}, not {value!r}.")
    return number
