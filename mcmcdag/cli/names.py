"""Lists of names on the command line, where a name may hold any character."""

import csv
from collections.abc import Collection, Iterable
from typing import Any

from mcmcdag.errors import InputError, unknown_name


def split_list(text: str) -> list[str]:
    """Split at commas. An item in double quotes may hold commas, as in a CSV file."""
    try:
        items = next(csv.reader([text], skipinitialspace=True), [])
    except csv.Error:
        return [text]
    return [item for item in items if item]


class Names:
    """Reads the names in an option's values. A value that is exactly a name is never split."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = dict.fromkeys(known)

    def listed(self, flag: str, *values: str) -> list[str]:
        """Read values such as ``a,b``."""
        names = []
        for value in values:
            items = [value] if value in self.known else split_list(value) or [value]
            names += [self._one(flag, item) for item in items]
        return list(dict.fromkeys(names))

    def pairs(self, flag: str, values: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """Pair every name of a first list with every other name of the second."""
        pairs = []
        for first, second in values:
            ends = self.listed(flag, first), self.listed(flag, second)
            found = [(a, b) for a in ends[0] for b in ends[1] if a != b]
            if not found:
                raise InputError(f"{flag} needs two different names, not {first!r} twice.")
            pairs += found
        return pairs

    def assigned(self, flag: str, values: Iterable[str], bare: bool = False) -> dict[Any, str]:
        """Read values such as ``a=1,b=2``. With `bare`, one without a name is kept under None."""
        assigned: dict[Any, str] = {}
        for value in values:
            for item in [value] if value.rpartition("=")[0] in self.known else split_list(value):
                name, equals, setting = item.rpartition("=")
                if not equals and not bare:
                    raise InputError(f"{flag} takes NAME=VALUE, not {item!r}.")
                assigned[self._one(flag, name) if equals else None] = setting.strip()
        return assigned

    def _one(self, flag: str, name: str) -> str:
        if name in self.known:
            return name
        if name.strip() in self.known:
            return name.strip()
        raise unknown_name(name, self.known, f"name in {flag}:")


def as_number(flag: str, text: str, words: Collection[str] = ()) -> Any:
    """Return the number that `text` spells, or `text` if it is one of `words`."""
    try:
        return text if text in words else int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(
            f"{flag} takes {' or '.join(['a number', *words])}, not {text!r}."
        ) from None
