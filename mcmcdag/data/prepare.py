"""From the user's table to the complete, typed columns that are scored."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit, ColumnAudit
from mcmcdag.data.levels import level_codes, number_values
from mcmcdag.data.read import read_table
from mcmcdag.data.table import KINDS, Table
from mcmcdag.errors import InputError, check_choice, unknown_name
from mcmcdag.formats.files import PathLike


def prepare_table(
    data: pd.DataFrame | PathLike,
    *,
    columns: Iterable[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    missing: str = "drop",
    interventions: Any = None,
    keep: Iterable[Any] = (),
) -> tuple[Table, Audit]:
    """Settle the kind of each column, and keep the complete rows."""
    check_choice("missing", missing, ("drop", "level", "error"))
    frame = (data if isinstance(data, pd.DataFrame) else read_table(data)).rename(columns=str)
    declared = {str(name): check_choice("kind", k, KINDS) for name, k in (kinds or {}).items()}
    names = [str(name) for name in (frame.columns if columns is None else columns)]
    for name in [*names, *declared, *map(str, keep)]:
        if name not in frame:
            raise unknown_name(name, frame.columns, "column")
    names = [name for name in names if interventions is None or name != str(interventions)]
    used = frame.dropna(subset=names)
    if missing == "error" and len(used) < len(frame):
        raise InputError('The table has blank cells. Fill them in, or use missing="drop".')
    variables, values = [], []
    for name in names:
        cells = used[name]
        numeric = pd.api.types.is_numeric_dtype(cells)
        few = not numeric or cells.nunique() <= (10 if (cells % 1 == 0).all() else 2)
        kind = declared.get(name, "categorical" if few else "continuous")
        levels: tuple[Any, ...] = ()
        if kind == "categorical":
            levels = tuple(cells.astype("category").cat.categories.tolist())
        values.append(level_codes(cells, levels, name) if levels else number_values(cells, name))
        variables.append(ColumnAudit(name, kind, levels, int(frame[name].isna().sum()), ()))
    intervened: np.ndarray | None = None
    if interventions is not None:
        targets = used[str(interventions)]
        intervened = level_codes(targets.where(targets != "none"), names, str(interventions))
    table = Table(
        tuple(names),
        tuple(v.kind for v in variables),
        tuple(v.levels for v in variables),
        tuple(values),
        intervened,
    )
    return table, Audit(tuple(variables), {}, len(frame), len(used))
