"""The account of what was done with a table."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

# Saved audits are searched for these notes, so their words must stay.
SKIPPED = "not imputed, so its links are judged on the rows that show it"
BY_GROUP = "blank in whole groups, so one value is imputed for each"
_WIDTH = 100
_MOST_COLUMNS = 40
_MOST_LINES = 12
_MOST_LEVELS = 6
_OPTION = re.compile(r"\w+=\{.*?\}|data row \d+")


@dataclass(frozen=True)
class ColumnAudit:
    """What became of one variable."""

    name: str
    kind: str
    levels: tuple[Any, ...]
    blanks: int
    notes: tuple[str, ...]

    @property
    def skips_blanks(self) -> bool:
        """Whether scores skip the rows in which it is blank."""
        return SKIPPED in self.notes


@dataclass(frozen=True)
class CaseAudit:
    """What the rows stand for.

    Attributes
    ----------
    groups, counts, weights : str or None
        The column that served as each.
    group_count : int
        The number of groups, or 0 if the rows are independent.
    effective : float or None
        The effective sample size that survey weights leave.
    copies : int or None
        How many rows were dropped as copies of another. None if copies were not looked for.
    """

    groups: str | None = None
    counts: str | None = None
    weights: str | None = None
    group_count: int = 0
    effective: float | None = None
    copies: int | None = None


@dataclass(frozen=True, repr=False)
class Audit:
    """What was done with each column of a table, and which rows were used.

    Print it for a short account. The attributes hold everything.

    Attributes
    ----------
    columns : pandas.DataFrame
        One row a variable, with its `kind`, `levels`, number of `blanks` and `notes`.
    left_out : dict
        The reason why each of the other columns is not a variable.
    rows_read, rows_used : int
        The rows in the table, and those that were scored. In a table of counts, the cases.
    notes : tuple of str
        What was done with the file and with the table as a whole.
    sets : tuple of tuple of str
        The variables that are parts of one whole: one-hot columns, or shares with a fixed sum.
    cases : CaseAudit
        The groups, counts and weights of the rows, and the copies among them.
    """

    variables: tuple[ColumnAudit, ...]
    left_out: dict[str, str]
    rows_read: int
    rows_used: int
    notes: tuple[str, ...] = ()
    sets: tuple[tuple[str, ...], ...] = ()
    cases: CaseAudit = field(default_factory=CaseAudit)

    @property
    def rows_dropped(self) -> int:
        """The number of rows that were dropped for their blanks."""
        return self.rows_read - self.rows_used - (self.cases.copies or 0)

    @property
    def unit(self) -> str:
        """The word for what `rows_read` and `rows_used` count."""
        return "cases" if self.cases.counts else "rows"

    @property
    def columns(self) -> pd.DataFrame:
        """One row a variable, with its kind, levels, blanks and notes."""
        rows = [(v.name, v.kind, v.levels, v.blanks, "; ".join(v.notes)) for v in self.variables]
        frame = pd.DataFrame(rows, columns=["column", "kind", "levels", "blanks", "notes"])
        return frame.set_index("column")

    def inside_sets(self, nodes: Sequence[str]) -> np.ndarray:
        """Say, node by node, whether two belong to one of the `sets`."""
        numbers = {name: number for number, names in enumerate(self.sets) for name in names}
        own = np.array([numbers.get(node, -1) for node in nodes])
        return (own[:, None] == own) & (own >= 0)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as plain JSON values."""
        variables = [
            asdict(v) | {"levels": list(v.levels), "notes": list(v.notes)} for v in self.variables
        ]
        sets = [list(names) for names in self.sets]
        return asdict(self) | {"variables": variables, "notes": list(self.notes), "sets": sets}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Audit":
        """Rebuild an audit from the result of `to_dict`."""
        variables = tuple(
            ColumnAudit(v["name"], v["kind"], tuple(v["levels"]), v["blanks"], tuple(v["notes"]))
            for v in saved["variables"]
        )
        rows = saved["rows_read"], saved["rows_used"]
        sets = tuple(map(tuple, saved["sets"]))
        notes, cases = tuple(saved["notes"]), CaseAudit(**saved["cases"])
        return cls(variables, dict(saved["left_out"]), *rows, notes, sets, cases)

    def __repr__(self) -> str:
        kinds = Counter(v.kind for v in self.variables)
        dropped, copies, groups = self.rows_dropped, self.cases.copies, self.cases.group_count
        heading = (
            f"Data: {self.rows_used:,} of {self.rows_read:,} {self.unit} used"
            + (f" ({dropped:,} dropped for blanks)" if dropped else "")
            + (f" ({copies:,} dropped as copies)" if copies else "")
            + (f", in {groups:,} groups" if groups else "")
            + f"; {len(self.variables)} variables: "
            + ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        )
        noted = [(v.name, note) for v in self.variables for note in v.notes]
        lines = [
            heading,
            *self._column_lines(),
            *_section("Left out", _grouped(list(self.left_out.items())), "left_out"),
            *_section("Notes on the table", list(self.notes), "notes"),
            *_section("Notes on columns", _grouped(noted), "columns"),
        ]
        return "\n".join(lines)

    def _column_lines(self) -> list[str]:
        shown = self.variables
        if len(shown) > _MOST_COLUMNS:
            shown = tuple(sorted(shown, key=lambda v: -v.blanks)[:_MOST_LINES])
        width = min(max(len("column"), *(len(v.name) for v in shown)), 30)
        lines = [f"  {'column':{width}}  {'kind':11}  {'blanks':>7}  levels"]
        for v in shown:
            levels = f"{len(v.levels)}: {listed(v.levels, _MOST_LEVELS)}" if v.levels else ""
            line = f"  {v.name:{width}}  {v.kind:11}  {v.blanks:7,}  {levels}".rstrip()
            lines.append(line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "...")
        if rest := len(self.variables) - len(shown):
            lines.append(f"  ... and {rest} more: see audit.columns")
        return lines


def listed(items: Any, most: int = 8) -> str:
    """Join the first few `items` with commas, and count the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def _grouped(pairs: list[tuple[str, str]]) -> list[str]:
    """Give each remark one line, after the columns that share it."""
    names: dict[str, list[str]] = {}
    for name, remark in pairs:
        names.setdefault(remark, []).append(name)
    return [f"{listed(group, 12)}: {remark}" for remark, group in names.items()]


def _section(title: str, lines: list[str], attribute: str) -> list[str]:
    if len(lines) > _MOST_LINES + 1:
        rest = f"... and {len(lines) - _MOST_LINES} more: see audit.{attribute}"
        lines = [*lines[:_MOST_LINES], rest]
    wrapped = [_wrapped(line) for line in lines]
    return [f"{title}:", *wrapped] if lines else []


def _wrapped(line: str) -> str:
    """Wrap a line, but never inside an option that the user may copy."""
    bound = _OPTION.sub(lambda option: option[0].replace(" ", "\0"), line)
    wrapped = textwrap.fill(bound, _WIDTH, initial_indent="  ", subsequent_indent="    ")
    return wrapped.replace("\0", " ")
