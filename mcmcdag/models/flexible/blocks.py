"""Each column as a block of terms that depend on its ranks alone, and the moments of those terms.

A category has one indicator a level. An ordered column has its normal scores, and for a curve the
powers of its ranks, made orthonormal (after Andrews, Ramsey and Cooper 2019).
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcmcdag.data.forms import Form

# Every term has this much noise, so that copies of a column have a finite likelihood.
RIDGE = 1e-4
_CHUNK_CELLS = 1 << 21


class Block(NamedTuple):
    """The terms of one column.

    Attributes
    ----------
    codes, counts : numpy.ndarray
        Each row's place among the distinct values, and the number of cases with each value.
    table : numpy.ndarray or None
        Term by distinct value. None stands for indicators, each with a mean square of 1.
    weights : numpy.ndarray or None
        The cases in each row, if not one. The blocks of a table all have the same.
    """

    codes: np.ndarray
    counts: np.ndarray
    table: np.ndarray | None = None
    weights: np.ndarray | None = None

    @property
    def cases(self) -> float:
        """The number of cases."""
        return len(self.codes) if self.weights is None else float(self.weights.sum())

    @property
    def untied(self) -> bool:
        """Whether each case has a value of its own."""
        return len(self.counts) == len(self.codes) and self.weights is None

    def weighted(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Multiply values of some rows by the cases in those rows."""
        return values if self.weights is None else values * self.weights[rows]

    def variance(self, values: np.ndarray) -> float:
        """Return the variance over the cases of one value a row."""
        return float(np.cov(values, aweights=self.weights, ddof=0))

    @property
    def width(self) -> int:
        """The number of terms."""
        return len(self.counts if self.table is None else self.table)

    def values(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the terms, term by row."""
        if self.table is not None:
            return self.table.take(self.codes[rows], axis=1)
        return (self.codes[rows] == np.arange(self.width)[:, None]) * self._heights()[:, None]

    def term(self, position: int) -> np.ndarray:
        """Return one term in every row."""
        if self.table is not None:
            return self.table[position].take(self.codes)
        return (self.codes == position) * self._heights()[position]

    def excess_kurtosis(self) -> np.ndarray:
        """Return each term's excess kurtosis: about the rows over those that stand out."""
        shares = self.counts / self.cases
        if self.table is None:
            return 1 / np.maximum(shares * (1 - shares), 1e-12) - 6
        return np.square(np.square(self.table)) @ shares - 3

    def _heights(self) -> np.ndarray:
        return np.sqrt(self.cases / self.counts)


class Moments(NamedTuple):
    """The number of rows, and the sums of all terms and of their products over those rows."""

    rows: float
    sums: np.ndarray
    products: np.ndarray

    def covariance(self) -> np.ndarray:
        """Return the covariance of the terms."""
        rows = self.rows if self.rows > 1e-9 else 1
        return self.products / rows - np.outer(self.sums / rows, self.sums / rows)

    def without(self, part: "Moments") -> "Moments":
        """Return the moments of the other rows."""
        return Moments(self.rows - part.rows, self.sums - part.sums, self.products - part.products)


def moments(blocks: Sequence[Block], rows: np.ndarray | None = None) -> Moments:
    """Add up the terms and their products over the rows at these positions, by default all."""
    width = sum(block.width for block in blocks)
    count, sums, products = 0.0, np.zeros(width), np.zeros((width, width))
    for part, values in _chunks(blocks, rows):
        weighted = blocks[0].weighted(values, part)
        count += blocks[0].weighted(np.ones(values.shape[1]), part).sum()
        sums += weighted.sum(axis=1)
        products += weighted @ values.T
    return Moments(count, sums, products)


def definite_covariance(blocks: Sequence[Block], sums: Moments, lacking: np.ndarray) -> np.ndarray:
    """Return the covariance, with the variance that each block's first term is `lacking`.

    Among themselves, a category's indicators stay uncentred. They then explain just as much of
    other terms, and their own part of the matrix is diagonal.
    """
    covariance, starts = sums.covariance(), block_starts(blocks)
    for at, block in enumerate(blocks):
        if block.table is None:
            own = slice(starts[at], starts[at + 1])
            covariance[own, own] = sums.products[own, own] / max(sums.rows, 1)
    covariance[starts[:-1], starts[:-1]] += lacking
    covariance[np.diag_indices_from(covariance)] += RIDGE
    return covariance


def leading_covariance(blocks: Sequence[Block], leading: int) -> np.ndarray:
    """Return the rows of the covariance that belong to the first `leading` blocks."""
    starts, count = block_starts(blocks), blocks[0].cases
    means, products = np.zeros(starts[-1]), np.zeros((starts[leading], starts[-1]))
    for part, values in _chunks(blocks, None):
        weighted = blocks[0].weighted(values, part)
        means += weighted.sum(axis=1) / count
        products += weighted[: len(products)] @ values.T
    return products / count - np.outer(means[: len(products)], means)


def _chunks(
    blocks: Sequence[Block], rows: np.ndarray | None
) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    step = max(_CHUNK_CELLS // sum(block.width for block in blocks), 1024)
    for start in range(0, len(blocks[0].codes if rows is None else rows), step):
        part = slice(start, start + step) if rows is None else rows[start : start + step]
        yield part, np.concatenate([block.values(part) for block in blocks])


def block_starts(blocks: Sequence[Block]) -> np.ndarray:
    """Return where each block's terms begin among all terms, and where the last ones end."""
    return np.cumsum([0, *(block.width for block in blocks)])


def categories(column: np.ndarray, weights: np.ndarray | None = None) -> Block:
    """Encode each value that occurs as a category. Codes ascend with the values."""
    if column.dtype.kind == "f":
        codes = np.unique(column, return_inverse=True)[1].astype(np.int32)
    else:
        codes = (np.cumsum(np.bincount(column) > 0, dtype=np.int32) - 1)[column]
    return Block(codes, np.bincount(codes, weights), None, weights)


def ranked(block: Block, degree: int) -> Block:
    """Encode the values of `block` by their order, with at most `degree` terms."""
    table = (
        _untied_terms(len(block.codes), degree) if block.untied else _terms(block.counts, degree)
    )
    return block._replace(table=table)


def encode(column: np.ndarray, form: Form, weights: np.ndarray | None = None) -> Block:
    """Encode a column in its `form`, with any wild cells still in place."""
    block = categories(np.array(form.places)[column] if form.places else column, weights)
    return ranked(block, form.degree) if form.is_ordered else block


def normal_scores(counts: np.ndarray) -> np.ndarray:
    """Return the mean of a standard normal over the slice of it that each value takes up."""
    from scipy.special import ndtri

    total = counts.sum()
    below, above = np.cumsum(np.append(0, counts)), np.cumsum(np.append(0, counts[::-1]))[::-1]
    # Measured from the nearer end, a reversed column gets exactly the opposite scores.
    cuts = ndtri(np.minimum(below, above) / total)
    return -np.diff(np.exp(-np.square(cuts) / 2)) * total / (counts * math.sqrt(2 * math.pi))


def reliability(counts: np.ndarray) -> float:
    """Return the share of a normal value's variance that is left once it is tied in this way."""
    return float(np.square(normal_scores(counts)) @ counts / counts.sum())


def centred_ranks(counts: np.ndarray) -> np.ndarray:
    """Return the middle rank of each value, on a scale from -1 to 1."""
    return (2 * np.cumsum(counts) - counts) / counts.sum() - 1


def orthonormal_terms(
    scores: np.ndarray, ranks: np.ndarray, counts: np.ndarray, degree: int
) -> np.ndarray:
    """Tabulate the scores and the powers of the ranks, less any that the earlier ones span."""
    shares, terms = counts / counts.sum(), [np.ones(len(counts))]
    for term in [scores, *(ranks**power for power in range(2, degree + 1))]:
        for earlier in terms:
            term = term - earlier * (earlier * term @ shares)
        if (variance := np.square(term) @ shares) < 1e-12:
            break
        terms.append(term / math.sqrt(variance))
    return np.array(terms[1:] or [np.zeros(len(counts))])


def _terms(counts: np.ndarray, degree: int) -> np.ndarray:
    return orthonormal_terms(normal_scores(counts), centred_ranks(counts), counts, degree)


@functools.lru_cache(maxsize=3)
def _untied_terms(rows: int, degree: int) -> np.ndarray:
    """All columns without ties share one table."""
    return _terms(np.ones(rows, np.int64), degree)
