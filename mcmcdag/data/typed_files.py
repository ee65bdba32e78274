"""Files whose columns have types: Stata, SPSS, SAS, Parquet and Feather."""

import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.labels import ValueLabels
from mcmcdag.errors import InputError

# Most of these formats compress, so a small file can announce any number of cells.
MAX_CELLS = 250_000_000

_TRANSPORT_RECORD = 80
_SIGNATURES = {
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@\(#\)",
    "SPSS portable": rb"(?s).{40}ASCII SPSS PORT FILE",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\x00",
}
_READSTAT = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}


def typed_format(raw: bytes) -> str | None:
    """Return the name of the format that a file starts like, if it is one of these."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, raw)), None)


def read_typed(
    raw: bytes, path: Path, name: str, encoding: str | None, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, ValueLabels]]:
    """Return the values that a file stores, with its declared missing codes blank, and labels."""
    try:
        if name in _READSTAT:
            return _read_statistical(raw, path, name, encoding, notes)
        return _read_arrow(raw, name), {}
    except (InputError, MemoryError):
        raise
    # The libraries report a damaged file with errors of many kinds.
    except Exception as error:
        remedy = ", or use read_table(encoding=...)" if name in _READSTAT else ""
        raise InputError(
            f"It starts like a {name} file, but cannot be read as one ({error}). "
            f"Copy or save it again{remedy}."
        ) from error


def _read_statistical(
    raw: bytes, path: Path, name: str, encoding: str | None, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, ValueLabels]]:
    import pyreadstat

    # This format states no number of rows, so the library cannot tell that some are lost.
    if name == "SAS transport" and len(raw) % _TRANSPORT_RECORD:
        raise ValueError("it is cut short")
    read: Callable[..., Any] = getattr(pyreadstat, _READSTAT[name])
    if encoding is not None:
        read = partial(read, encoding=encoding)
    # Only when asked to keep the declared codes does the library say what they are.
    options = {"user_missing": True} if name == "SPSS" else {}
    _, about = read(io.BytesIO(raw), metadataonly=True, **options)
    _check_size(about.number_rows or 0, about.number_columns)
    if declared := [_described(*each) for each in about.missing_ranges.items()]:
        notes.append(f"Taken as missing, as the file declares: {listed(declared)}.")
    frame, about = read(io.BytesIO(raw))
    for column, storage in about.readstat_variable_types.items():
        if storage == "string":
            frame[column] = frame[column].mask(frame[column] == "")
        elif storage == "float" and frame[column].dtype.kind == "f":
            frame[column] = frame[column].astype(np.float32)
    ordinal = {column for column, level in about.variable_measure.items() if level == "ordinal"}
    texts = _catalog_labels(path, about, notes) if name == "SAS" else about.variable_value_labels
    labels = {
        column: ValueLabels(texts.get(column, {}), column in ordinal)
        for column in frame.columns
        if column in ordinal or column in texts
    }
    return frame.infer_objects(), labels


def _catalog_labels(path: Path, about: Any, notes: list[str]) -> dict[str, dict[Any, str]]:
    """Return each column's labels from the catalog beside a SAS file, if there is one."""
    import pyreadstat

    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    if (catalog := next(filter(Path.is_file, beside), None)) is None:
        return {}
    try:
        formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
    except pyreadstat.ReadstatError as error:
        raise InputError(
            f"Its labels in {catalog.name} cannot be read ({error}). "
            "Move that file away to read the codes alone."
        ) from error
    labels = {name: formats[own] for name, own in about.variable_to_label.items() if own in formats}
    if labels:
        notes.append(f"Value labels were taken from {catalog.name}.")
    return labels


def _described(column: str, ranges: list[dict[str, Any]]) -> str:
    def shown(code: Any) -> str:
        return repr(code) if isinstance(code, str) else f"{code:g}"

    spans = (" to ".join(dict.fromkeys([shown(r["lo"]), shown(r["hi"])])) for r in ranges)
    return f"{column} ({listed(spans)})"


def _read_arrow(raw: bytes, name: str) -> pd.DataFrame:
    try:
        import pyarrow as pa
        from pyarrow import dataset
    except ImportError:
        raise InputError(
            f'{name} files need pyarrow. Install it with: pip install "mcmcdag[parquet]"'
        ) from None
    layout = dataset.ParquetFileFormat() if name == "Parquet" else dataset.IpcFileFormat()
    content = layout.make_fragment(pa.py_buffer(raw))
    _check_size(content.count_rows(), len(content.physical_schema))
    frame = content.to_table().to_pandas()
    # Parquet stores ordered categories of numbers as plain numbers, with a remark by pandas.
    for column in (content.physical_schema.pandas_metadata or {}).get("columns", ()):
        label, ordered = column["name"], (column["metadata"] or {}).get("ordered")
        if ordered and label in frame and frame[label].dtype.kind in "iuf":
            frame[label] = pd.Categorical(frame[label], ordered=True)
    return frame


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"It has {rows:,} rows of {columns:,} columns, past the limit of {MAX_CELLS:,} cells "
            "for such a file. Read the part that you need with pandas, and pass that frame."
        )
