"""From the user's table to the complete, typed columns that are scored."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit, ColumnAudit, listed
from mcmcdag.data.blanks import fill_provisionally, nearly_blank, one_case_a_row
from mcmcdag.data.cases import CaseOptions, read_cases
from mcmcdag.data.collinear import note_collinear
from mcmcdag.data.column import Column, settle_column
from mcmcdag.data.column_sets import find_column_sets
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.interventions import (
    describe_interventions,
    intervened_rows,
    note_likely_interventions,
)
from mcmcdag.data.kinds import kind_named
from mcmcdag.data.read import GUESSED_ENCODING, OWN_NA_VALUES, READER_NOTES, TableLike, read_table
from mcmcdag.data.rows import check_headings, check_totals, complete_rows, make_blanks_a_level
from mcmcdag.data.suspect import note_suspect_numbers
from mcmcdag.errors import InputError, check_choice, unknown_name
from mcmcdag.graph.names import as_names

MissingRule = Literal["impute", "drop", "level", "error"]


def prepare_dataset(
    data: TableLike,
    *,
    columns: Iterable[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    missing: str = "impute",
    interventions: Any = None,
    keep: Iterable[Any] = (),
    named: Iterable[str] = (),
    cases: CaseOptions | None = None,
    check: Callable[[pd.DataFrame, list[str]], None] | None = None,
) -> Dataset:
    """Settle the kind of each column, leave out those that are no variables, and pick the rows.

    Parameters
    ----------
    data : table or path
        The table. It is not changed.
    columns : list, optional
        The columns to consider, in this order. By default all.
    kinds : mapping, optional
        The kind of any column, in place of the one that its values suggest.
    missing : {"impute", "drop", "level", "error"}
        What to do about blank cells. Those to be imputed are marked in the dataset's `blank`.
    interventions : str, optional
        The column that names the variable that was set by experiment in each row.
    keep : list
        Columns that the caller relies on. Like those in `kinds`, each is kept or is an error.
    named : list
        Further columns that the user spoke of as variables, which are never taken for groups.
    cases : CaseOptions, optional
        The columns of groups, counts and weights. By default only counts are looked for.
    check : callable, optional
        Given the frame and the chosen columns before any is studied, so that it can refuse them.
    """
    check_choice("missing", missing, get_args(MissingRule))
    if isinstance(kinds, pd.Series):
        kinds = kinds.to_dict()
    if not isinstance(kinds, Mapping | None):
        raise InputError(
            f"kinds maps columns to kinds, as in {{'Age': 'continuous'}}, not {kinds!r}."
        )
    declared = {str(name): kind_named(kind) for name, kind in (kinds or {}).items()}
    frame = named_frame(data)
    _known(declared, frame)
    needed = _known(keep, frame)
    target = None if interventions is None else _known([str(interventions)], frame)[0]
    chosen = list(frame.columns) if columns is None else _known(columns, frame)
    if check:
        check(frame, chosen)
    rows = read_cases(frame, cases or CaseOptions(), {*needed, *declared, *named, target})
    roles = rows.reasons | ({} if target is None else {target: "gives the interventions"})
    chosen = [name for name in chosen if name not in roles]
    for name in needed:
        if name not in chosen:
            why = roles.get(name, "is not among the chosen columns")
            raise InputError(f"Column {name!r} is named as a variable, but {why}.")

    notes = list(frame.attrs.get(READER_NOTES, ()))
    find_missing, guessed = OWN_NA_VALUES not in frame.attrs, GUESSED_ENCODING in frame.attrs
    check_totals(frame)
    cells = rows.expanded(frame)
    settled = [settle_column(n, cells[n], declared.get(n), find_missing, guessed) for n in chosen]
    if cells is not frame:
        for column in settled:
            column.values = column.values[rows.rows]
    blanks = {column.name: int(rows.counts[column.blank].sum()) for column in settled}
    required = {*needed, *declared}
    left_out = rows.reasons
    # One column is enough only for a caller that asks for just that one.
    fewest = 1 if chosen == needed else 2

    usable = _sift(settled, required, left_out, missing, fewest, rows.counts)
    check_headings(usable)
    note_suspect_numbers(usable, rows.rows)
    traits = rows.fill_traits(usable, missing)
    if missing == "level":
        for column in usable:
            make_blanks_a_level(column)
    complete = complete_rows(usable, missing, rows.counts)
    if not complete.all():
        rows.keep(complete)
        for column in usable:
            _keep_rows(column, complete)
        where = " in the complete rows"
        usable = _sift(usable, required, left_out, missing, fewest, rows.counts, where)
        if missing == "level":
            notes.append(
                "Rows with a blank number were dropped: only categories have a blank level."
            )

    names = [column.name for column in usable]
    set_in = np.full(len(frame), -1) if target is None else intervened_rows(target, frame, names)
    rows.drop_copies(usable, set_in)
    one_case_a_row(usable, rows)
    intervened = set_in[rows.rows]
    weights, groups, case_audit = rows.settle()
    note_collinear(usable)
    sets = find_column_sets(usable)
    notes += [*rows.notes, *(found.note for found in sets)]
    if target is None:
        note_likely_interventions(usable)
    else:
        notes.append(describe_interventions(target, intervened, usable, rows.counts))
    blank = None
    if any(column.blank.any() for column in usable):
        blank, note = fill_provisionally(usable, groups, traits)
        notes.append(note)
    variables = tuple(
        ColumnAudit(c.name, c.kind.name, tuple(c.levels), blanks[c.name], tuple(c.notes))
        for c in usable
    )
    return Dataset(
        tuple(names),
        tuple(column.kind for column in usable),
        tuple(tuple(column.levels) for column in usable),
        tuple(np.require(column.values, requirements=("C", "O", "W")) for column in usable),
        intervened,
        Audit(
            variables,
            left_out,
            rows.total,
            int(rows.counts.sum()),
            tuple(notes),
            tuple(s.names for s in sets),
            case_audit,
        ),
        weights,
        groups,
        known_traits=frozenset(traits),
        origins=tuple("declared" if c.name in declared else c.origin for c in usable),
        blank=blank,
    )


def named_frame(data: TableLike) -> pd.DataFrame:
    """Return a table, or the one in a file, with distinct column names that are all text."""
    frame = read_table(data)
    if not len(frame):
        raise InputError("The table has no rows.")
    return frame


def _known(names: Any, frame: pd.DataFrame) -> list[str]:
    """Return `names` as text, once each, if the table has them all."""
    texts = list(dict.fromkeys(as_names(names)))
    for name in texts:
        if name not in frame.columns:
            raise unknown_name(name, frame.columns, "column")
    # A set has no order of its own, so it takes the table's.
    return sorted(texts, key=frame.columns.get_loc) if isinstance(names, set | frozenset) else texts


def _sift(
    columns: list[Column],
    required: set[str],
    left_out: dict[str, str],
    missing: str,
    fewest: int,
    counts: np.ndarray,
    where: str = "",
) -> list[Column]:
    """Return the columns that can be variables, and enter the others in `left_out`."""
    usable = []
    for column in columns:
        reason, can_keep = _objection(column, missing, counts, where)
        if reason is None:
            usable.append(column)
        elif column.name not in required:
            left_out[column.name] = reason
        elif can_keep:
            column.notes.append(f"{reason}, but kept because it was asked for")
            column.unfit = None
            usable.append(column)
        else:
            remedy = (
                " To use it as it is, declare it 'categorical' in kinds." if column.unfit else ""
            )
            raise InputError(f"Column {column.name!r} cannot be a variable: {reason}.{remedy}")
    if len(usable) < fewest:
        found = f"only one column, {usable[0].name!r}" if usable else "no column"
        hint = (
            f"Left out: {listed((f'{name!r}, {why}' for name, why in left_out.items()), 5)}. "
            "A column that is declared in kinds is kept."
            if left_out
            else "If it came from a file with more, name the separator in read_table(sep=...)."
        )
        raise InputError(f"A network needs at least two columns, but the table has {found}. {hint}")
    return usable


def _objection(
    column: Column, missing: str, counts: np.ndarray, where: str
) -> tuple[str | None, bool]:
    """Return the reason against a column, if any, and whether it could be used all the same."""
    blank = column.blank
    if blank.all():
        return "empty, with no values", False
    if column.unfit:
        return column.unfit, not column.kind.has_levels
    filled = column.values[~blank]
    categorical = column.kind.has_levels
    if filled.min() == filled.max() and not (missing == "level" and categorical and blank.any()):
        value = column.levels[filled[0]] if categorical else filled[0].item()
        aside = ", or blank: see missing='level'" if categorical and blank.any() else ""
        return f"constant{where} (always {value!r}{aside})", categorical
    if missing == "impute" and (reason := nearly_blank(column, counts)):
        return reason, True
    if re.fullmatch(r"Unnamed: \d+(\.\d+)?", column.name) and not where:
        return "has no name, like a saved index", True
    return None, True


def _keep_rows(column: Column, rows: np.ndarray) -> None:
    """Keep only `rows`, and only the levels that they hold or that were declared."""
    column.values = column.values[rows]
    if not column.kind.has_levels or column.levels_declared:
        return
    seen = np.bincount(column.values, minlength=len(column.levels)) > 0
    if not seen.all():
        lost = [column.levels[at] for at in np.flatnonzero(~seen)]
        column.notes.append(f"levels found only in dropped rows: {listed(map(repr, lost))}")
        column.levels = [column.levels[at] for at in np.flatnonzero(seen)]
        column.values = (np.cumsum(seen) - 1).astype(column.values.dtype)[column.values]
