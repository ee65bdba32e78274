"""The column that names the herd, site or subject of each row."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from mcmcdag.data.levels import as_number, distinct_cells, is_blank, level_key
from mcmcdag.data.unfit import MOST_WHOLE_LEVELS, words_of
from mcmcdag.errors import InputError

# Fewer groups than this are better off as the levels of a variable.
_FEWEST_GROUPS = 5
_PLAIN_UNITS = (
    "herd", "farm", "flock", "batch", "cluster", "subject", "subj", "participant", "respondent",
    "patient", "individual", "pen", "cage", "plate", "tank", "id", "pid",
)  # fmt: skip
_PERHAPS_CODES = (
    "site", "centre", "center", "clinic", "animal", "cow", "pig", "mouse", "rat", "dog", "horse",
    "bird", "chick", "donor", "person", "village", "plot", "nest", "dam", "sire",
)  # fmt: skip
_PERHAPS_AMOUNTS = (
    "school", "classroom", "hospital", "household", "family", "litter", "ward", "practice",
    "doctor", "teacher", "child", "mother", "firm", "company",
)  # fmt: skip
# The fewest different numbers with which a bare name plainly labels groups. A site may be the
# code of an organ, and a school or a litter may be years or a size.
_FEWEST_NUMBERS = (
    dict.fromkeys(_PLAIN_UNITS, _FEWEST_GROUPS)
    | dict.fromkeys(_PERHAPS_CODES, MOST_WHOLE_LEVELS + 1)
    | dict.fromkeys(_PERHAPS_AMOUNTS, 31)
)
# These as often name a property that is worth a place in the graph.
_PERHAPS_GROUPS = {"group", "class", "block", "team", "region", "district", "county", "country"}
_LABEL_WORDS = {"id", "ids", "uid", "no", "nr", "num", "number", "code", "name"}
_NEVER_GROUPS = re.compile(
    r"ages?|years?|yr|season|month|week|day|date|time|visit|wave|period|rating|score|grade|level"
    r"|type|category|status|rank|size"
)
# Any other name that ends in "id" needs this many values, since codes of categories are named so.
_FEWEST_OTHER_IDS = 31


def find_groups(frame: pd.DataFrame, free: Collection[str]) -> tuple[str | None, list[str]]:
    """Return the one of the `free` columns that plainly names groups, and others that might.

    Of several, the finest wins: animals within farms are told apart by animal.
    """
    plain, doubtful = {}, []
    for name in free:
        words = _name_words(name)
        if not words or any(map(_NEVER_GROUPS.fullmatch, words)):
            continue
        unit = words[-2] if len(words) > 1 and words[-1] in _LABEL_WORDS else words[-1]
        if unit not in _FEWEST_NUMBERS and unit not in _PERHAPS_GROUPS and "id" not in words:
            continue
        codes, labels = _labelled(frame[name], name)
        sizes = np.bincount(codes[codes >= 0])
        numbers = np.array([as_number(label) for label in labels], float)
        if len(sizes) < 3 or sizes.max() < 2 or (numbers > np.floor(numbers)).any():
            continue
        repeated = 5 * sizes[sizes > 1].sum() >= len(codes) and 2 * sizes.sum() > len(codes)
        if repeated and len(sizes) >= _fewest_values(words, unit, labels, numbers):
            plain[name] = len(sizes)
        elif len(sizes) >= _FEWEST_GROUPS or unit in _PLAIN_UNITS:
            doubtful.append(name)
    found = max(sorted(plain), key=plain.__getitem__, default=None)
    return found, [name for name in (*plain, *doubtful) if name != found]


def read_groups(frame: pd.DataFrame, name: str) -> tuple[np.ndarray, int]:
    """Return a number for each row's group, and how many rows are alone for want of a label."""
    codes, labels = _labelled(frame[name], name)
    if not labels:
        raise InputError(f"Column {name!r} should name the groups, but is empty.")
    blank = codes < 0
    codes[blank] = len(labels) + np.arange(np.count_nonzero(blank))
    return codes, int(np.count_nonzero(blank))


def _name_words(name: str) -> list[str]:
    """Split a name into words, with a closing "id" apart and a leading one last."""
    words = words_of(name)
    if len(words) == 2 and words[0] == "id":
        return words[::-1]
    if words and (stem := words[-1].removesuffix("id")) != words[-1] and stem in _FEWEST_NUMBERS:
        return [*words[:-1], stem, "id"]
    return words


def _fewest_values(words: list[str], unit: str, labels: list[object], numbers: np.ndarray) -> float:
    """Return how many different values make it plain that a column so named labels groups."""
    if words[-1] == "id" and len(words) > 1:
        return _FEWEST_GROUPS if unit in {*_FEWEST_NUMBERS, "group"} else _FEWEST_OTHER_IDS
    # "Distance to clinic" and "days in hospital" are no groups.
    if unit not in _FEWEST_NUMBERS or words[0] not in (unit, "study", "trial"):
        return np.inf
    if words[-1] != unit and words[-1] not in _LABEL_WORDS:
        return np.inf
    if not np.isnan(numbers).any():
        return _FEWEST_NUMBERS[unit]
    texts = [str(label) for label in labels]
    # Ranges such as 10-49 and >100 are sizes.
    if any(re.search(r"[<>≤≥]|\d\+$|^\d+ ?(-|–|to) ?\d+ [a-z]", text) for text in texts):
        return np.inf
    coded = sum(len(text) < 3 or bool(re.search(r"\d", text)) for text in texts)
    return _FEWEST_GROUPS if 2 * coded > len(texts) else MOST_WHOLE_LEVELS + 1


def _labelled(cells: pd.Series, name: str) -> tuple[np.ndarray, list[object]]:
    """Return each row's place among the labels, or -1 for a blank. Spellings are merged."""
    codes, distinct = distinct_cells(cells, name)
    labels: dict[object, tuple[int, object]] = {}
    places = [
        -1 if is_blank(cell) else labels.setdefault(_key(cell), (len(labels), cell))[0]
        for cell in distinct
    ]
    return np.array([*places, -1])[codes], [cell for _, cell in labels.values()]


def _key(cell: object) -> object:
    """Set case and spaces aside, but keep labels such as 1.1 and 1.10 apart."""
    key = level_key(cell)
    return cell.strip() if isinstance(cell, str) and isinstance(key, float) else key
