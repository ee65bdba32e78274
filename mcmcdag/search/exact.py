"""Exact edge probabilities and evidence (Tian and He 2009).

With ``A_v(U)`` the weight of node ``v``'s families inside ``U``, the weight of all DAGs on ``S``
is ``H(S) = -sum over non-empty T in S of H(S - T) prod over v in T of -A_v(S - T)``. The same sum
run backwards gives the probability that ``U`` is exactly the non-descendants of ``v``.

Weights span thousands of orders of magnitude, so each is a mantissa with an integer exponent.
No term exceeds the sum that it belongs to, which bounds the cancellation.

A set is split into high and low bits. The supersets of one high part are copied into a block,
low part by high part, so that the inner loops run over adjacent memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.families import parent_bits
from mcmcdag.cache.ranking import NO_DAG
from mcmcdag.errors import InputError
from mcmcdag.jit import kernel
from mcmcdag.search.common import CacheOrTable, as_small_cache
from mcmcdag.workers import progress_bar

MOST_NODES = 20
# The exponent that stands for a weight of zero.
_NEVER = -(1 << 56)


@dataclass(frozen=True, eq=False, repr=False)
class ExactPosterior:
    """The posterior over DAGs, summed without sampling.

    Attributes
    ----------
    nodes : tuple of str
        The variables.
    log_evidence : float
        The log of the sum over DAGs of exp(score + log prior).
    note : str or None
        What was done about the table's blanks, if it has any.
    """

    nodes: tuple[str, ...]
    log_evidence: float
    _edges: np.ndarray
    note: str | None = None

    def edge_probabilities(self) -> pd.DataFrame:
        """Return the probability of each edge, with parents as rows."""
        names = list(self.nodes)
        return pd.DataFrame(self._edges, index=names, columns=names, copy=True)

    def __repr__(self) -> str:
        heading = f"ExactPosterior({len(self.nodes)} nodes, log evidence {self.log_evidence:.4f})"
        return f"{heading}\n{self.note}" if self.note else heading


class _Scaled(NamedTuple):
    """Numbers as ``mantissas * 2 ** exponents``."""

    mantissas: np.ndarray
    exponents: np.ndarray


def exact_posterior(cache: CacheOrTable, *, progress: bool | None = None) -> ExactPosterior:
    """Compute every edge's posterior probability exactly, for up to 20 nodes.

    Parameters
    ----------
    cache : ScoreCache, DataFrame or path
        The target. A table is scored with the defaults.
    progress : bool, optional
        Show a progress bar. The default does so in a terminal or a notebook.
    """
    cache = as_small_cache(
        cache, MOST_NODES, "Use sample(), which estimates the same probabilities."
    )
    count = len(cache.nodes)
    low_bits = max(count - 2, 0) // 2
    sums, shift = _family_sums(cache)
    scales = np.zeros((1 << (count - low_bits), 1 << low_bits), np.int64)
    _fill_scales(sums.exponents, scales.ravel())
    if scales[-1, -1] < _NEVER // 2:
        raise InputError(NO_DAG)
    highs = np.arange(len(scales))
    low, high = (_Scaled(np.empty(size), np.empty(size, np.int64)) for size in scales.shape[::-1])

    def blocks(table: np.ndarray, order: np.ndarray) -> Iterator[tuple[Any, np.ndarray, _Scaled]]:
        for part in order:
            supersets = np.flatnonzero(highs & part == part)
            block = _Scaled(table[supersets].T.copy(), scales[supersets].T.copy())
            yield part, supersets, block
            bar.update(len(supersets))

    forward, backward = np.zeros(scales.shape), np.zeros(scales.shape)
    edges = np.zeros((count, count))
    total = 2 * 3 ** (count - low_bits)
    with progress_bar(progress, "Summing", total, unit_scale=True) as bar:
        forward[0, 0] = 1
        for part, supersets, block in blocks(forward, highs):
            _forward(sums, part << low_bits, block, low, high)
            forward[supersets] = block.mantissas.T
        backward[-1, -1] = 1 / forward[-1, -1]
        scratch = np.zeros((3, len(highs) + 4))
        for part, _, block in blocks(backward, highs[::-1]):
            _backward(sums, part << low_bits, block, low, high, forward[part], scratch, edges)
            backward[part] = block.mantissas[:, 0]
    # The diagonal holds each node's total, which is 1 but for rounding.
    edges = np.clip(edges / edges.diagonal(), 0, 1) * (1 - np.eye(count))
    if cache.audit is not None:
        edges[cache.audit.inside_sets(cache.nodes)] = 0
    log_evidence = shift + np.log(forward[-1, -1]) + scales[-1, -1] * np.log(2)
    return ExactPosterior(cache.nodes, float(log_evidence), edges, cache.record.blanks_note)


def _family_sums(cache: ScoreCache) -> tuple[_Scaled, float]:
    """Return ``A``, node by set, relative to each node's best family, and the log of the rest."""
    shape = len(cache.nodes), 1 << len(cache.nodes)
    sums = _Scaled(np.ones(shape), np.full(shape, _NEVER))
    offsets, parents = cache.families
    shift = 0.0
    for node, (mantissas, exponents) in enumerate(zip(*sums, strict=True)):
        rows = slice(offsets[node], offsets[node + 1])
        sets = parent_bits(parents[rows])
        top = cache.log_weights[rows].max()
        shift += top
        bits = np.maximum((cache.log_weights[rows] - top) / np.log(2), _NEVER)
        exponents[sets], mantissas[sets] = np.floor(bits), np.exp2(bits % 1)
        _sum_subsets(mantissas, exponents)
        mantissas[:], carried = np.frexp(mantissas)
        exponents += carried
    return sums, shift


@kernel(inline=True)
def _power_of_two(exponent: int) -> float:
    # Built from its bits, which vectorises. The floor keeps products clear of slow subnormals.
    return np.int64((max(exponent, -300) + 1023) << 52).view(np.float64)


@kernel(allocates=False)
def _sum_subsets(mantissas: np.ndarray, exponents: np.ndarray) -> None:
    bit = 1
    while bit < len(mantissas):
        for half in range(len(mantissas) // 2):
            without = half + (half & -bit)
            within = without + bit
            top = max(exponents[without], exponents[within])
            mantissas[within] *= _power_of_two(exponents[within] - top)
            mantissas[within] += mantissas[without] * _power_of_two(exponents[without] - top)
            exponents[within] = top
        bit *= 2


@kernel(allocates=False)
def _fill_scales(exponents: np.ndarray, scales: np.ndarray) -> None:
    """Give each set the largest exponent of a product of ``A`` along an order of its nodes."""
    for subset in range(1, len(scales)):
        top = 64 * _NEVER
        for node in range(len(exponents)):
            rest = subset & ~(1 << node)
            if rest != subset:
                top = max(top, scales[rest] + exponents[node, rest])
        scales[subset] = top


@kernel(allocates=False)
def _products(sums: _Scaled, subset: int, free: int, out: _Scaled) -> int:
    """Multiply out ``-A_v(subset)`` over each part of `free`, in ascending order; count them."""
    mantissas, exponents = out
    mantissas[0], exponents[0], size = 1.0, 0, 1
    for node in range(len(sums.mantissas)):
        if free >> node & 1:
            mantissa, exponent = -sums.mantissas[node, subset], sums.exponents[node, subset]
            new_mantissas, new_exponents = mantissas[size:], exponents[size:]
            for part in range(size):
                new_mantissas[part] = mantissas[part] * mantissa
                new_exponents[part] = exponents[part] + exponent
            size *= 2
    return size


@kernel(allocates=False)
def _forward(sums: _Scaled, base: int, block: _Scaled, low: _Scaled, high: _Scaled) -> None:
    """Add to ``H`` the terms of every set whose high part is `base`."""
    lows, everything = len(block.mantissas), sums.mantissas.shape[1]
    for part in range(lows):
        own, row = block.mantissas[part, 0], part
        size = _products(sums, base + part, everything - lows - base, high)
        for added in range(_products(sums, base + part, lows - 1 - part, low)):
            mantissa = own * low.mantissas[added]
            exponent = block.exponents[part, 0] + low.exponents[added]
            totals, scales = block.mantissas[row], block.exponents[row]
            for each in range(size):
                scale = _power_of_two(exponent + high.exponents[each] - scales[each])
                totals[each] -= mantissa * high.mantissas[each] * scale
            row = (row + 1) | part
        block.mantissas[part, 0] = own


@kernel(allocates=False)
def _backward(
    sums: _Scaled,
    base: int,
    block: _Scaled,
    low: _Scaled,
    high: _Scaled,
    forward: np.ndarray,
    scratch: np.ndarray,
    edges: np.ndarray,
) -> None:
    """Differentiate `_forward`, and add to `edges` what each set gives them."""
    lows, everything = len(block.mantissas), sums.mantissas.shape[1]
    terms, by_high, by_low = scratch[0], scratch[1], scratch[2]
    for part in range(lows - 1, -1, -1):
        subset, row = base + part, part
        if subset == everything - 1:
            continue
        size = _products(sums, subset, everything - lows - base, high)
        for each in range(size + 3):
            terms[each] = by_high[each] = 0
        count = _products(sums, subset, lows - 1 - part, low)
        for added in range(count):
            mantissa = -low.mantissas[added]
            exponent = block.exponents[part, 0] + low.exponents[added]
            later, scales = block.mantissas[row], block.exponents[row]
            for each in range(size):
                scale = _power_of_two(exponent + high.exponents[each] - scales[each])
                terms[each] = mantissa * high.mantissas[each] * scale * later[each]
                by_high[each] += terms[each]
            by_low[added] = _total(terms, size)
            row = (row + 1) | part
        block.mantissas[part, 0] = _total(by_high, size)
        # Fold each free node out in turn: the upper half holds the terms that contain it.
        for node in range(len(edges) - 1, -1, -1):
            if subset >> node & 1:
                continue
            if 1 << node >= lows:
                size //= 2
                share = _fold(by_high, size)
            else:
                count //= 2
                share = _fold(by_low, count)
            _add_edges(sums, node, subset, share * forward[part], edges)


@kernel(inline=True)
def _total(terms: np.ndarray, size: int) -> float:
    # Four running sums do not wait for each other. `terms` is padded with zeros.
    first = second = third = fourth = 0.0
    for group in range((size + 3) >> 2):
        first += terms[4 * group]
        second += terms[4 * group + 1]
        third += terms[4 * group + 2]
        fourth += terms[4 * group + 3]
    return first + second + third + fourth


@kernel(inline=True)
def _fold(terms: np.ndarray, half: int) -> float:
    upper, total = terms[half:], 0.0
    for each in range(half):
        total += upper[each]
        terms[each] += upper[each]
    return total


@kernel(inline=True)
def _add_edges(sums: _Scaled, node: int, subset: int, share: float, edges: np.ndarray) -> None:
    """Spread over the edges into `node` the probability that `subset` is its non-descendants."""
    if abs(share) < 1e-24:
        return
    mantissas, exponents = sums.mantissas[node], sums.exponents[node]
    edges[node, node] += share
    for parent in range(len(edges)):
        rest = subset & ~(1 << parent)
        if rest != subset:
            without = mantissas[rest] * _power_of_two(exponents[rest] - exponents[subset])
            edges[parent, node] += share * (1 - without / mantissas[subset])
