"""Tables in memory, from any library, as pandas frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError

# The significant digits that single precision can be trusted to have kept.
_SINGLE_DIGITS = (6, 7)


def as_frame(data: Any) -> pd.DataFrame:
    """Return a frame of any library, an array, or a mapping of columns, as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
    elif isinstance(data, np.ndarray | Mapping) or _is_records(data):
        frame = _from_python(data)
    else:
        frame = _from_other_library(data)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind == "f" and getattr(dtype, "itemsize", None) == 4:
            frame.isetitem(at, as_typed(frame.iloc[:, at].to_numpy(np.float32, na_value=np.nan)))
    return frame


def as_typed(singles: np.ndarray) -> np.ndarray:
    """Widen single precision, so that a column of short decimals gets those decimals back.

    Otherwise 0.1 would become 0.10000000149, and match neither a level nor a missing code.
    """
    exact = singles.astype(float)
    typed, left = exact.copy(), np.flatnonzero(np.isfinite(exact) & (exact != np.floor(exact)))
    for digits in _SINGLE_DIGITS:
        scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(exact[left]))))
        typed[left] = np.round(exact[left] * scale) / scale
        left = left[typed[left].astype(np.float32) != singles[left]]
    return exact if len(left) else typed


def _is_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(r, Mapping) for r in data)


def _from_python(data: Any) -> pd.DataFrame:
    if isinstance(data, np.ndarray) and data.ndim != (1 if data.dtype.names else 2):
        raise InputError(
            f"An array needs one row an observation and one column a variable, but this one has "
            f"the shape {data.shape}."
        )
    if isinstance(data, Mapping):
        one_row = all(map(pd.api.types.is_scalar, data.values()))
        data = [dict(data)] if one_row else dict(data)
    try:
        return pd.DataFrame(data).infer_objects()
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The {type(data).__name__} is no table ({error}). Give each column one value a row."
        ) from error


def _from_other_library(data: Any) -> pd.DataFrame:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        # Arrow's batches and readers, which narwhals does not wrap.
        if hasattr(data, "schema") and type(data).__module__.startswith("pyarrow"):
            return nw.from_arrow(data, backend="pyarrow").to_pandas()
        raise InputError(
            "A table is a path, a data frame (pandas, polars or Arrow), a numpy array or a dict "
            f"of columns, not a {type(data).__name__}."
        )
    if not frame.implementation.is_polars():
        return frame.to_pandas()
    # Column by column, since polars needs pyarrow to convert a whole frame.
    columns: dict[str, Any] = {}
    for name, dtype in frame.schema.items():
        cells = frame[name].to_numpy() if dtype.is_numeric() else frame[name].to_list()
        if isinstance(dtype, nw.Enum):
            cells = pd.Categorical(cells, dtype.categories, ordered=True)
        columns[name] = cells
    return pd.DataFrame(columns)
