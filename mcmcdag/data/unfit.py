"""Recognising columns that are not what they seem, and cells that do not belong in their column."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.levels import tidy

MOST_WHOLE_LEVELS = 10

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid|rowid)|index|row|obs|no\.?|nr\.?|#)|.*[a-z](Id|ID)|(?i:id[\W_].*)"
)
_GROUP_NAME = re.compile(
    r"(.*[\W_])?(farm|herd|flock|pen|litter|site|cent(er|re)|clinic|hospital|ward|school|class|"
    r"group|cluster|batch|block|plate|region|district|county|state|country|zip|\w*code|id)",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_MOST_GROUPS = 100
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"{_TIME}|([a-z]+,? )?("
    r"\d{4}[-/.年] ?\d\d?[-/.月] ?\d\d?日?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d){1,2}"
    r"|(19|20)\d\d([-/]\d\d|-?[qw]\d\d?)|\d\d?/(19|20)\d\d"
    rf"|\d\d?(st|nd|rd|th)?[-/. ]*{_MONTH}([-/, ]*\d{{2,4}})?"
    rf"|{_MONTH}[-/ ]*\d{{1,4}}(st|nd|rd|th)?([-/, ]+\d{{2,4}})?"
    rf")([ t,]+{_TIME})?",
    re.IGNORECASE,
)
_DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)
# Such as 12%, $1,200, <0.5, (3), 1,5 and 70 kg.
_DRESSED_NUMBER = re.compile(
    r"[<>≤≥~=(+−-]* ?[$€£¥]? ?-?\d+([., '’]\d{3})*([.,]\d+)?"
    r"( ?[%‰$€£¥°*)]\w?| [^\W\d][\w/²³]{0,7}|[kmcµn]?[gml]|[hs])?"
)
# No level, even among a few numbers. The last two are negative numbers, as accounts write them.
_PLACEHOLDER = re.compile(
    r"[-–—.?*_]+|#\w.*|null|[+-]?inf(inity)?|nd|n\.[ad]\.?|\(\d[\d.,]*\)|\d\d+-", re.IGNORECASE
)


def words_of(name: str) -> list[str]:
    """Split a name such as herd_no or SubjectID into its words, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def named_like_an_id(name: str) -> bool:
    """Tell whether a column's name is one such as id, patient_id or PassengerId."""
    return bool(_ID_NAME.fullmatch(name))


def is_running_number(name: str, distinct: np.ndarray, filled: int) -> bool:
    """Tell whether sorted whole numbers repeat far less than measurements in their range would."""
    repeats = filled - len(distinct)
    if named_like_an_id(name) and filled > 2 and repeats <= filled // 20:
        return True
    if len(distinct) <= MOST_WHOLE_LEVELS or repeats > filled // 20:
        return False
    span = float(distinct[-1]) - float(distinct[0]) + 1
    return span == filled or filled * (filled - 1) / (2 * span) >= 12 + 4 * repeats


def looks_like_group_codes(name: str, distinct: np.ndarray, filled: np.ndarray) -> bool:
    """Tell whether sorted whole numbers may label groups, by their name or their even spread."""
    if _GROUP_NAME.fullmatch(name) or named_like_an_id(name):
        return True
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] + 1 == len(distinct)
    if not numbered or len(distinct) > _MOST_GROUPS:
        return False
    # Counts and scores thin out towards one end or both.
    sizes = np.unique(filled, return_counts=True)[1]
    return bool(sizes.min() >= max(3, sizes.mean() / 3))


def holds_dates(cells: list[Any]) -> bool:
    """Tell whether most of a column's distinct cells are dates or times."""
    sample = cells[:: len(cells) // 200 + 1]
    dates = sum(
        bool(_DATE.fullmatch(tidy(cell)))
        if isinstance(cell, str)
        else isinstance(cell, _DATE_TYPES)
        for cell in sample
    )
    return 2 * dates > len(sample)


def stray_cell(cells: list[Any], counts: np.ndarray, numbers: np.ndarray) -> int | None:
    """Return the position of a distinct cell that spoils a column of numbers, if there is one.

    Words that are common among a few numbers are levels, as in 1, 2, 3, more. Many different
    words among whole numbers are codes, as on tickets.
    """
    is_word = np.isnan(numbers)
    words = np.flatnonzero(is_word).tolist()
    filled, worded = int(counts.sum()), int(counts[is_word].sum())
    sample = words[:: len(words) // 1000 + 1]
    plain = [at for at in sample if not _DRESSED_NUMBER.fullmatch(tidy(str(cells[at])))]
    if len(cells) > 2 * MOST_WHOLE_LEVELS and len(plain) <= max(2, len(sample) // 10):
        return (plain or words)[0]
    found = numbers[~is_word]
    whole = bool((found == np.floor(found)).all())
    if len(found) > MOST_WHOLE_LEVELS:
        codes = whole and len(words) > 3 and 10 * worded > filled and 2 * len(words) > worded
        return None if codes or len(words) > len(found) else (plain or words)[0]
    if 2 * worded >= filled:
        return None
    if worded <= max(2, filled // 100) or (not whole and 2 * len(found) > filled - worded):
        return (plain or words)[0]
    return next((at for at in words if _PLACEHOLDER.fullmatch(tidy(str(cells[at])))), None)
