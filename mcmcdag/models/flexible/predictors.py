"""Finding the few terms that best predict another, by forward selection."""

import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.models.flexible.blocks import Block, block_starts, moments
from mcmcdag.models.flexible.evidence import effective_rows, rarity, tail_gain

_MOST_PREDICTORS = 8
# What a curve's term must gain beyond a line's, since every link of its column then pays for it.
# It grows with the rows at first, so that a slight bend does not count.
_LEAST_MARGIN, _MOST_MARGIN, _MARGIN_A_ROW = 3.0, 7.0, 0.004


class Predictors:
    """Regressions among the terms of some columns, whose cases count for a `share` each.

    Attributes
    ----------
    starts, owners, powers : numpy.ndarray
        Where each column's terms begin; each term's column; and its power, 1 for an indicator.
    """

    def __init__(self, blocks: Sequence[Block], share: float = 1.0) -> None:
        self._blocks, self.starts = blocks, block_starts(blocks)
        self.owners = np.repeat(np.arange(len(blocks)), np.diff(self.starts))
        nominal = np.array([block.table is None for block in blocks])[self.owners]
        self._places = np.arange(len(self.owners)) - self.starts[self.owners]
        self.powers = np.where(nominal, 1, self._places + 1)
        self._correlation = moments(blocks).covariance()
        self._scales = np.sqrt(np.maximum(self._correlation.diagonal(), 1e-12))
        self._correlation /= self._scales
        self._correlation /= self._scales[:, None]
        self._rows, self._rarity = effective_rows(share * blocks[0].cases), rarity(blocks)
        margin = min(_LEAST_MARGIN + _MARGIN_A_ROW * self._rows, _MOST_MARGIN)
        # Every other column is a chance to find a curve that is not there.
        margin += math.log(max(len(blocks) / 10, 1)) / 2
        self._costs = math.log(self._rows * len(blocks)) / 2 + margin * (self.powers > 1)

    def select(self, target: int, among: np.ndarray | bool = True) -> list[int]:
        """Return the terms of other columns that earn a place in the regression of `target`."""
        most = min(_MOST_PREDICTORS, int(self._rows) // 10)
        covariances, variances = self._correlation[target].copy(), np.ones(len(self.owners))
        factor, jumps = np.empty((most, len(variances))), self._rarity[target] * self._rarity
        others, chosen = among & (self.owners != self.owners[target]), list[int]()
        while len(chosen) < most and variances[target] > 1e-4:
            usable = others & (variances > 1e-4)
            shares = usable * np.square(covariances) / (variances.clip(1e-4) * variances[target])
            gains = tail_gain(shares, jumps, self._rows) - self._costs
            best, step = int(gains.argmax()), len(chosen)
            if gains[best] <= 0:
                break
            factor[step] = self._correlation[best] - factor[:step, best] @ factor[:step]
            factor[step] /= math.sqrt(variances[best])
            covariances -= factor[step] * factor[step, target]
            variances -= np.square(factor[step])
            chosen.append(best)
        return chosen

    def values(self, terms: Sequence[int]) -> np.ndarray:
        """Return some terms, centred and scaled, term by row."""
        values = np.empty((len(terms), len(self._blocks[0].codes)))
        for row, term in zip(values, terms, strict=True):
            row[:] = self._blocks[self.owners[term]].term(self._places[term]) / self._scales[term]
            row -= np.average(row, weights=self._blocks[0].weights)
        return values

    def predict(self, target: int, terms: Sequence[int]) -> np.ndarray:
        """Return the least-squares prediction of `target`, centred and scaled, from `terms`."""
        among = self._correlation[np.ix_(terms, terms)]
        return np.linalg.solve(among, self._correlation[target, terms]) @ self.values(terms)
