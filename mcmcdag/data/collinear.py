"""Finding numeric columns that say nothing beyond the others."""

import numpy as np

from mcmcdag.data.audit import listed
from mcmcdag.data.column import Column

_TOLERANCE = 1e-9
_MOST_COLUMNS = 2000
_BLOCK_CELLS = 1 << 20


def note_collinear(columns: list[Column]) -> None:
    """Note each varying column that is an exact linear function of earlier ones."""
    numeric = [column for column in columns if not column.kind.has_levels]
    complete = ~np.any([column.blank for column in numeric], axis=0)
    if numeric and complete.sum() < min(2 * len(numeric), len(complete)):
        numeric = [column for column in numeric if not column.blank.any()]
        complete[:] = True
    used = slice(None) if complete.all() else complete
    if (rows := int(complete.sum())) < 3:
        return
    numeric = [each for each in numeric if each.values[used].min() < each.values[used].max()]
    if not 1 < len(numeric) <= _MOST_COLUMNS:
        return
    correlation = _correlation([column.values[used] for column in numeric])
    # Row i of `inverse` whitens column i against the independent columns before it.
    inverse = np.zeros_like(correlation)
    rank = 0
    for at, column in enumerate(numeric):
        sources = np.flatnonzero(1 - correlation[at, :at] ** 2 < _TOLERANCE)[:1]
        # With as many columns as rows, every further one is dependent, which is no news.
        if not len(sources) and rank < rows - 2:
            whitened = inverse[:at, :at] @ correlation[at, :at]
            weights = whitened @ inverse[:at, :at]
            if (residual := 1 - whitened @ whitened) > _TOLERANCE:
                inverse[at, : at + 1] = np.append(-weights, 1) / np.sqrt(residual)
                rank += 1
            else:
                sources = np.flatnonzero(np.abs(weights) > 1e-4)
        if len(sources):
            what = "a duplicate of, or exactly" if len(sources) == 1 else "exactly"
            column.notes.append(
                f"{what} collinear with {listed(numeric[i].name for i in sources)}: "
                "their link is certain but says nothing, so consider leaving one out"
            )


def _correlation(columns: list[np.ndarray]) -> np.ndarray:
    """Return the correlation matrix, a block of rows at a time and without overflow."""
    scales = np.array([np.abs(values).max() for values in columns])
    means = np.array(
        [(values / scale).mean() for values, scale in zip(columns, scales, strict=True)]
    )
    scatter = np.zeros((len(columns), len(columns)))
    step = _BLOCK_CELLS // len(columns)
    for start in range(0, len(columns[0]), step):
        block = np.stack([values[start : start + step] for values in columns]).T / scales - means
        scatter += block.T @ block
    spread = np.sqrt(np.maximum(scatter.diagonal(), np.finfo(float).tiny))
    return scatter / spread / spread[:, None]
