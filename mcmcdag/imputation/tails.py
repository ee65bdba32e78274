"""Carrying imputed numbers past the observed range.

Ranks give no value beyond the largest that was seen. Where selective blanks have taken a tail away,
its cells would all pile up at that value, and flatten every slope. They are spread out instead,
along the line that the nearest values follow against their normal scores.
"""

import numpy as np

from mcmcdag.models.flexible.blocks import normal_scores

# The line runs through this share of the observed values, which must be so many.
_NEAREST, _FEWEST_VALUES = 0.3, 20
# An end that holds this share of the observed cells is a floor or a ceiling.
_PILE = 0.01


def with_tails(
    column: np.ndarray, blank: np.ndarray, weights: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Return a completed column whose imputed extremes lie beyond the observed ones, in order."""
    seen, counts = np.unique(column[~blank], return_counts=True)
    if len(seen) < _FEWEST_VALUES:
        return column
    # No value crosses zero, and no share passes one.
    bounds = np.array([0.0, 1.0 if seen[0] >= 0 and seen[-1] <= 1 else 0.0])
    for sign in (1, -1):
        if counts[::sign][-1] <= max(1, _PILE * counts.sum()):
            own = sign * seen[::sign]
            room = min(sign * bounds[sign * bounds >= own[-1]] - own[-1], default=np.inf)
            column = sign * _with_upper_tail(sign * column, blank, weights, own, room, generator)
    return column


def _with_upper_tail(
    column: np.ndarray,
    blank: np.ndarray,
    weights: np.ndarray,
    seen: np.ndarray,
    room: float,
    generator: np.random.Generator,
) -> np.ndarray:
    beyond = blank & (column >= seen[-1])
    if not room or not beyond.any():
        return column
    order = np.lexsort((generator.random(len(column)), beyond, column))
    scores = np.empty(len(column))
    scores[order] = normal_scores(weights[order])
    near = ~blank & (column >= seen[-int(_NEAREST * len(seen))])
    # Quartiles, since the last few values may be wild.
    rise, run = (np.diff(np.quantile(each[near], [0.25, 0.75]))[0] for each in (column, scores))
    steps = rise / run * (scores[beyond] - scores[near].max())
    extended = column.copy()
    extended[beyond] = seen[-1] + (steps if room == np.inf else room * steps / (room + steps))
    return extended
