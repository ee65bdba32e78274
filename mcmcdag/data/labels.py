"""Value labels, as Stata and SPSS attach them to codes."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.levels import as_number, level_key, tidy
from mcmcdag.data.missing import is_missing_code, missing_codes

_MOST_UNLABELLED_RANKS = 20
_NO_ANSWER = re.compile(
    r"\b(refus\w*|missing|unknown|declined|skip\w*|inapplicable|dk|n/?a|no (answer|response|data)"
    r"|(don['’]?t|do not) know|prefer not"
    r"|not (applicable|asked|answered|ascertained|available|known|recorded|reported|stated))\b",
    re.IGNORECASE,
)


class ValueLabels(NamedTuple):
    """The label of each code of one variable, and whether the file calls the variable ordinal."""

    texts: dict[Any, str]
    ordered: bool


def apply_labels(frame: pd.DataFrame, labels: dict[str, ValueLabels], notes: list[str]) -> None:
    """Turn each column of labelled codes into categories, in the order of the codes.

    A measurement with a few labelled values stays numbers. A label that no row has is no level,
    since one set of labels often serves many variables.
    """
    blanked, numbers, repeated = [], [], []
    for name, (all_texts, ordered) in labels.items():
        column = frame[name]
        codes = sorted(column.dropna().unique().tolist())
        texts = {c: text for c in codes if (text := tidy(str(all_texts.get(c, ""))))}
        categories = _are_categories(codes, texts)
        # Among unordered categories, "refused" is one more answer. On a scale it has no place.
        absent = _without_answer(codes, texts) if ordered or not categories else []
        if ordered and column.dtype.kind in "iuf":
            absent += [code for code in missing_codes(np.array(codes, float)) if code not in texts]
        if absent:
            blanked += [f"{name} {_plain(c)} ({texts.pop(c, 'no label')})" for c in absent]
            column = column.mask(column.isin(absent))
            codes = [code for code in codes if code not in absent]
        if categories and codes:
            levels = [texts.get(code, _plain(code)) for code in codes]
            if len(set(map(level_key, levels))) < len(levels):
                levels = _told_apart(levels, codes)
                repeated.append(name)
            column = _relabelled(column, codes, levels, ordered)
        elif ordered and column.dtype.kind in "iuf" and 0 < len(codes) <= _MOST_UNLABELLED_RANKS:
            column = _relabelled(column, codes, [_plain(code) for code in codes], ordered)
        elif texts:
            numbers.append(name)
        frame[name] = column
    if blanked:
        notes.append(f"Taken as missing, since they are no answers: {listed(blanked)}.")
    if numbers:
        notes.append(f"Only some values have labels, so all stay numbers: {listed(numbers)}.")
    if repeated:
        notes.append(f"Codes that share a label are kept apart in {listed(repeated)}.")


def _are_categories(codes: list[Any], texts: dict[Any, str]) -> bool:
    """Tell whether the labels name the values, rather than remark on a few of them."""
    if len(texts) == len(codes) or isinstance(codes[0], str):
        return bool(texts)
    absent = _without_answer(codes, texts)
    answers = [code for code in codes if code not in absent]
    labelled = [code for code in answers if code in texts]
    if len(labelled) == len(answers):
        return True
    # A rating scale has labels at its ends, and numbers between.
    anchored = answers[0] in texts and answers[-1] in texts
    return 2 * len(labelled) > len(answers) and not anchored


def _without_answer(codes: list[Any], texts: dict[Any, str]) -> list[Any]:
    """Return the codes whose labels say that there is no answer.

    In any language, that includes a code such as 99 far from the unlabelled values, unless its
    label has a figure, as "99 or older" does.
    """
    absent = [code for code, text in texts.items() if _NO_ANSWER.search(text)]
    plain = [code for code in codes if code not in texts]
    if not plain or isinstance(plain[0], str):
        return absent
    for code, text in texts.items():
        beyond = code > plain[-1] + 1 and is_missing_code(code)
        below = code < min(plain[0] - 1, 0) and plain[0] >= 0
        below = below or (code == -1 and plain[0] == 0 and len(plain) > 10)
        if (beyond or below) and code not in absent and not re.search(r"\d", text):
            absent.append(code)
    return absent


def _plain(code: Any) -> Any:
    return int(code) if isinstance(code, float) and code.is_integer() else code


def _told_apart(levels: list[Any], codes: list[Any]) -> list[Any]:
    """Add its code to each label that stands for more than one."""
    uses = Counter(map(level_key, levels))
    return [
        f"{level} ({_plain(code)})" if uses[level_key(level)] > 1 else level
        for level, code in zip(levels, codes, strict=True)
    ]


def _relabelled(column: pd.Series, codes: list[Any], levels: list[Any], ordered: bool) -> pd.Series:
    # R saves a factor of numbers as codes whose labels spell those numbers.
    numbers = [as_number(level) for level in levels]
    if not any(map(math.isnan, numbers)):
        levels = [_plain(number) for number in numbers]
        if not ordered:
            return column.map(dict(zip(codes, levels, strict=True)))
    values = pd.Categorical.from_codes(pd.Index(codes).get_indexer(column), levels, ordered)
    return pd.Series(values, column.index)
