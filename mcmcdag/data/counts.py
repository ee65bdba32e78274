"""The column that says how many cases each row stands for, and the column of survey weights."""

import math
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from mcmcdag.data.column import cell_error
from mcmcdag.data.levels import distinct_cells
from mcmcdag.data.new_rows import number_values
from mcmcdag.data.ties import tied_pairs, tied_pairs_without_each
from mcmcdag.data.unfit import named_like_an_id, words_of
from mcmcdag.errors import InputError

# What R's tables, pandas and dplyr call the column, and what people do.
_COUNT_NAME = re.compile(r"freqs?|frequency|frequencies|counts?|n|n obs|nobs|n rows")
_PERHAPS_COUNT_NAME = re.compile(r"((n|no|num|number)( of)? ?)?cases|size|total|number|num|weight")
_WEIGHT_NAME = re.compile(
    r"(survey|sampl(e|ing)|design|person|household|final|p|svy) ?(weights?|wgt|wt)"
)
# Were each row one case, this many pairs of rows would be expected to agree in every column.
_MANY_TIES = 5.0
# Past this, sums of counts and their logarithms keep too few digits to compare graphs.
MOST_CASES = 10**12


def find_counts(frame: pd.DataFrame, free: Collection[str]) -> tuple[str | None, list[str]]:
    """Return the one of the `free` columns that is plainly a frequency, and notes on any doubt."""
    plain, doubtful = list[str](), list[str]()
    for name in free:
        words = " ".join(words_of(name))
        named = bool(_COUNT_NAME.fullmatch(words))
        if not (named or _PERHAPS_COUNT_NAME.fullmatch(words)) or not _could_count(frame, name):
            continue
        others = _classifying_columns(frame, name)
        if len(others) < 2:
            continue
        if _lists_each_combination_once(others):
            (plain if named else doubtful).append(name)
        elif words.startswith("freq"):
            doubtful.append(name)
    if len(plain) == 1:
        return plain[0], []
    return None, [
        f"Column {name!r} is taken as a variable. If it says how many cases each row stands for, "
        f"use counts={name!r}."
        for name in plain + doubtful
    ]


def note_likely_weights(free: Collection[str]) -> list[str]:
    """Return a note for each column whose name says that it holds survey weights."""
    return [
        f"Column {name!r} is not used to weight the rows. If it should be, use weights={name!r}."
        for name in free
        if _WEIGHT_NAME.fullmatch(" ".join(words_of(name)))
    ]


def read_counts(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Return the whole numbers in column `name`, as float64."""
    counts = _read_amounts(frame, name, "count")
    if (broken := counts != np.floor(counts)).any():
        row = int(broken.argmax())
        fault = f"but counts of cases are whole numbers. For survey weights, use weights={name!r}."
        raise cell_error(name, row, float(counts[row]), fault)
    if counts.max() > MOST_CASES or counts.sum() > MOST_CASES:
        raise InputError(f"Column {name!r} counts more than the limit of {MOST_CASES:,} cases.")
    return counts


def read_weights(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Return the survey weights in column `name`, scaled so that the largest is 1."""
    weights = _read_amounts(frame, name, "weight")
    return weights / weights.max()


def effective_weights(weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Scale survey weights to sum to Kish's effective sample size, over rows of `counts` cases."""
    weights = weights / weights.max()
    return counts * weights * (counts @ weights) / (counts @ np.square(weights))


def _read_amounts(frame: pd.DataFrame, name: str, noun: str) -> np.ndarray:
    amounts = number_values(frame[name], name)
    if (faulty := ~(amounts >= 0)).any():
        row = int(faulty.argmax())
        found = "is blank" if math.isnan(amounts[row]) else f"holds {amounts[row]:g}"
        raise InputError(
            f"Column {name!r} {found} in data row {row + 1}, but every row needs a {noun} from 0 "
            f"up. A {noun} of 0 leaves the row out."
        )
    if not amounts.any():
        raise InputError(f"Every {noun} in column {name!r} is 0, which leaves no rows.")
    return amounts


def _could_count(frame: pd.DataFrame, name: str) -> bool:
    """Tell whether a column holds whole numbers from 0 up, and not only 0 and 1."""
    try:
        filled = number_values(frame[name], name)
    except InputError:
        return False
    filled = filled[~np.isnan(filled)]
    return bool(((filled >= 0) & (filled == np.floor(filled))).all() and (filled > 1).any())


def _classifying_columns(frame: pd.DataFrame, counts: str) -> list[np.ndarray]:
    """Return the codes of the other columns, or none if one of them is a measurement."""
    columns = []
    for name in frame.columns.drop(counts):
        codes = np.unique(distinct_cells(frame[name], name)[0], return_inverse=True)[1]
        values = codes.max() + 1
        index = named_like_an_id(name) or name.startswith("Unnamed: ") or name == "rownames"
        if values == 1 or (index and values == len(codes)):
            continue
        if 2 * values > len(codes) + 1:
            return []
        columns.append(codes)
    return columns


def _lists_each_combination_once(columns: list[np.ndarray]) -> bool:
    """Tell whether no two rows agree, although rows of single cases surely would."""
    if tied_pairs(columns):
        return False
    rows = len(columns[0])
    if math.prod(int(codes.max()) + 1 for codes in columns) <= 2 * rows:
        return True
    # Rows that agree in all the other columns would often agree in the last one too.
    pairs = math.comb(rows, 2)
    return any(
        others * tied_pairs([codes]) / pairs >= _MANY_TIES
        for codes, others in zip(columns, tied_pairs_without_each(columns), strict=True)
    )
