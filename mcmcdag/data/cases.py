"""What each row stands for: how many cases, with what weight, and in which group."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.data.audit import CaseAudit
from mcmcdag.data.column import Column
from mcmcdag.data.copies import find_copies
from mcmcdag.data.counts import (
    effective_weights,
    find_counts,
    note_likely_weights,
    read_counts,
    read_weights,
)
from mcmcdag.data.groups import find_groups, read_groups
from mcmcdag.data.traits import fill_from_groups
from mcmcdag.errors import InputError, unknown_name

# Kinds are guessed from about this many of the cases, so that large counts cost nothing.
_MOST_GUESSING_ROWS, _MOST_GUESSING_CELLS = 10_000, 1_000_000
_ROLES = {
    "groups": "names the groups",
    "counts": "counts the cases",
    "weights": "holds the survey weights",
}


class CaseOptions(NamedTuple):
    """The options of `score_cache`, and whether the score is the one that models groups.

    That score also drops copies: if `drop_copies`, or by default if `counts` is "auto".
    """

    groups: Any = "auto"
    counts: Any = "auto"
    weights: Any = None
    default_score: bool = False
    drop_copies: bool | None = None


@dataclass
class RowCases:
    """The columns that describe the rows, and their values in the rows that are still in use.

    Attributes
    ----------
    names : dict
        The column behind each of "groups", "counts" and "weights" that there is.
    rows : numpy.ndarray
        The positions in the table of the rows in use.
    counts, weights, groups : numpy.ndarray
        One for each row in use. Counts are 1 unless there is a column of them.
    total : int
        The number of cases in the table.
    copies : int or None
        How many rows were dropped as copies. None if copies are kept.
    """

    names: dict[str, str]
    rows: np.ndarray
    counts: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    total: int = 0
    copies: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def reasons(self) -> dict[str, str]:
        """Why each of these columns is no variable."""
        return {name: _ROLES[role] for role, name in self.names.items()}

    def keep(self, kept: np.ndarray) -> None:
        """Go on with those of the rows in use that `kept` marks or lists."""
        self.rows, self.counts = self.rows[kept], self.counts[kept]
        self.weights = None if self.weights is None else self.weights[kept]
        self.groups = None if self.groups is None else self.groups[kept]

    def expanded(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a table with a row a case, or a share of that, from which to guess the kinds.

        Each row in use stays in its place, so that errors give the user's own row numbers.
        """
        if self.total == len(self.rows) == len(frame):
            return frame
        room = min(_MOST_GUESSING_ROWS, _MOST_GUESSING_CELLS // frame.shape[1])
        repeats = np.ceil(self.counts * min(max(room, 2 * len(self.rows)) / self.total, 1))
        # A row without cases gives its place to the last row before it that has some.
        stand_ins = (np.searchsorted(self.rows, np.arange(len(frame)), "right") - 1).clip(0)
        further = (repeats.astype(int) - np.bincount(stand_ins)).clip(0)
        return frame.iloc[np.append(self.rows[stand_ins], np.repeat(self.rows, further))]

    def fill_traits(self, columns: Sequence[Column], missing: str) -> set[str]:
        """Fill the blanks of columns that are constant within groups, and name those columns."""
        if self.groups is None or missing in ("level", "error"):
            return set()
        if not 1 < len(np.unique(self.groups)) < len(self.groups):
            return set()
        return {own.name for own in columns if fill_from_groups(own, self.groups, self.counts)}

    def drop_copies(self, columns: Sequence[Column], intervened: np.ndarray) -> None:
        """Drop from `columns` the copies that chance cannot explain, if that is wanted."""
        if self.copies is None:
            return
        labels = [intervened[self.rows], *([] if self.weights is None else [self.weights])]
        copies = find_copies(columns, labels, self.groups)
        self.copies = int(np.count_nonzero(copies))
        if self.copies:
            self.keep(~copies)
            for column in columns:
                column.values = column.values[~copies]
            self.notes.append(
                f"Rows that copy another, in more measurements than chance can explain, count "
                f"once: {self.copies:,} dropped. If each is a case of its own, use counts=None."
            )

    def settle(self) -> tuple[np.ndarray | None, np.ndarray | None, CaseAudit]:
        """Return the weights and the groups of a `Dataset`, and the account of them."""
        names, cases = self.names, int(self.counts.sum())
        weights, groups, group_count = self.counts, None, 0
        if "counts" in names:
            self.notes.append(
                f"Column {names['counts']!r} counts the cases: {len(np.unique(self.rows)):,} rows "
                f"stand for {cases:,} cases. To make it a variable, use counts=None."
            )
        if self.weights is not None:
            weights = effective_weights(self.weights, self.counts)
            self.notes.append(
                f"Rows are weighted by {names['weights']!r}, rescaled to an effective sample size "
                f"of {weights.sum():,.0f}."
            )
        if self.groups is not None:
            groups = np.unique(self.groups, return_inverse=True)[1]
            sizes = np.bincount(groups, self.counts)
            group_count = len(sizes)
            self.notes.append(_describe_groups(names["groups"], sizes))
            if group_count == 1 or sizes.max() == 1:
                groups, group_count = None, 0
        effective = None if self.weights is None else float(weights.sum())
        audit = CaseAudit(**names, group_count=group_count, effective=effective, copies=self.copies)
        return None if (weights == 1).all() else weights, groups, audit


def read_cases(
    frame: pd.DataFrame, options: CaseOptions, variables: Collection[str | None]
) -> RowCases:
    """Find and read the columns that describe the rows. "auto" takes none of the `variables`."""
    names = _given_names(frame, options)
    notes: list[str] = []

    def free() -> list[str]:
        return [name for name in frame.columns if name not in (*variables, *names.values())]

    if is_auto(options.counts):
        found, notes = find_counts(frame, free())
        names |= {"counts": found} if found else {}
    if is_auto(options.groups):
        found, doubtful = find_groups(frame, free())
        if found and options.default_score:
            names["groups"] = found
        notes += _notes_on_other_groups(found, doubtful, options.default_score)
    if "weights" not in names:
        notes += note_likely_weights(free())

    counts = read_counts(frame, names["counts"]) if "counts" in names else np.ones(len(frame))
    weights = read_weights(frame, names["weights"]) if "weights" in names else None
    groups, unlabelled = read_groups(frame, names["groups"]) if "groups" in names else (None, 0)
    if unlabelled:
        notes.append(f"Rows without a group each count as a group of their own: {unlabelled:,}.")
    if weights is not None and not weights.all():
        notes.append(f"Rows with a weight of 0 are no cases: {np.count_nonzero(weights == 0):,}.")
    cases = RowCases(names, np.arange(len(frame)), counts, weights, groups, notes=notes)
    cases.keep(counts * (1 if weights is None else weights) > 0)
    cases.total = int(cases.counts.sum())
    if not cases.total:
        raise InputError("Every row has a count of 0 or a weight of 0, which leaves none.")
    wanted = is_auto(options.counts) if options.drop_copies is None else options.drop_copies
    cases.copies = 0 if wanted and options.default_score and "counts" not in names else None
    return cases


def is_auto(option: Any) -> bool:
    """Tell whether an option, which may be of any type, is "auto"."""
    return isinstance(option, str) and option == "auto"


def _given_names(frame: pd.DataFrame, options: CaseOptions) -> dict[str, str]:
    """Return the column that the user gave each role."""
    names: dict[str, str] = {}
    for role in _ROLES:
        option = getattr(options, role)
        if option is None or is_auto(option):
            continue
        if not isinstance(option, str | int | np.integer) or isinstance(option, bool):
            raise InputError(
                f"{role} takes the name of one column, or None, not a {type(option).__name__}. "
                "Put the values in a column of the table, and give its name."
            )
        if (name := str(option)) not in frame.columns:
            raise unknown_name(name, frame.columns, "column")
        if name in names.values():
            raise InputError(f"Column {name!r} can give only one of groups, counts and weights.")
        names[role] = name
    if "groups" in names and not options.default_score:
        raise InputError(
            f"Only the default score models groups, so groups={names['groups']!r} cannot apply. "
            "Use score='auto', or leave out groups to take the rows as independent."
        )
    return names


def _notes_on_other_groups(found: str | None, doubtful: list[str], modelled: bool) -> list[str]:
    if not modelled:
        note = f"Column {found!r} seems to name groups, but the rows are taken as independent."
        return [f"{note} Only the default score models groups."] if found else []
    instead = " instead" if found else ""
    return [
        f"If column {name!r} names herds, sites or subjects whose rows are alike, use "
        f"groups={name!r}{instead}."
        for name in doubtful
    ]


def _describe_groups(name: str, sizes: np.ndarray) -> str:
    if len(sizes) == 1 or sizes.max() == 1:
        why = "is the same in every row" if len(sizes) == 1 else "is different in every row"
        return f"Column {name!r} {why}, so the rows are taken as independent."
    low, high = int(sizes.min()), int(sizes.max())
    span = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    return (
        f"Rows are grouped by {name!r}: {len(sizes):,} groups of {span} rows, each with a random "
        "intercept. To take the rows as independent, use groups=None."
    )
