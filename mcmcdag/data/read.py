"""Reading a table from a file."""

import io
from collections.abc import Iterable

import pandas as pd

from mcmcdag.data.levels import MISSING
from mcmcdag.formats.files import PathLike, read_bytes


def read_table(path: PathLike, *, na_values: Iterable[str] | None = None) -> pd.DataFrame:
    """Read a table from CSV, TSV or blank-separated text."""
    raw = read_bytes(path)
    header = raw.partition(b"\n")[0]
    separator = next((mark for mark in "\t," if mark.encode() in header), r"\s+")
    missing = ["", *(MISSING if na_values is None else na_values)]
    return pd.read_csv(io.BytesIO(raw), sep=separator, na_values=missing, keep_default_na=False)
