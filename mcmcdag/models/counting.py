"""Contingency tables of sets of categorical variables, each reduced to a sum over its cells.

A cell of n rows adds ``lgamma(n + alpha) - lgamma(alpha)``, or ``n log n`` where alpha is 0, so
empty cells add nothing. Neighbouring sets that differ only in their last member share most work.
"""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.popcount import LANES, count_shared, count_two
from mcmcdag.models.scorer import set_size

# Past these sizes a pass over the rows is cheaper than one bit set a cell.
MOST_BIT_CELLS = 2048
MOST_BIT_LEVELS = 64
# Rows are counted a block at a time, so that long tables stay in the CPU's cache.
_BLOCK_WORDS = 128
_LOW_HALF = (1 << 32) - 1
_MEMO_SLOTS = 256
_MEMO_COUNTS = 4096


class Columns(NamedTuple):
    """Categorical columns, as codes and as bit sets.

    Attributes
    ----------
    codes : numpy.ndarray
        int32, variable by row, numbering only the levels that occur.
    levels : numpy.ndarray
        How many levels of each variable occur.
    bits : numpy.ndarray
        uint64, block by level by word: the rows that have each level.
    starts : numpy.ndarray
        Where each variable's levels begin in `bits`. One with too many levels has none there.
    weights : numpy.ndarray
        How many cases each row stands for. Empty if each is one case.
    """

    codes: np.ndarray
    levels: np.ndarray
    bits: np.ndarray
    starts: np.ndarray
    weights: np.ndarray

    def cases(self, used: np.ndarray) -> float:
        """Return the number of cases in the rows that are `used`."""
        return float(self.weights[used].sum() if len(self.weights) else np.count_nonzero(used))


class _Job(NamedTuple):
    sets: np.ndarray
    alphas: np.ndarray
    weight: float
    sums: np.ndarray
    occupied: np.ndarray
    memo_alphas: np.ndarray
    memo: np.ndarray


class _Memo(threading.local):
    """Each thread's tables of terms by count, which outlast a task. See `_reduce`."""

    def __init__(self) -> None:
        self.weight = 1.0
        self.alphas = np.full(_MEMO_SLOTS, -1.0)
        self.terms = np.empty((_MEMO_SLOTS, _MEMO_COUNTS))


_MEMO = _Memo()


def pack_columns(columns: tuple[np.ndarray, ...], weights: np.ndarray | None = None) -> Columns:
    """Prepare columns of level positions for counting."""
    codes = np.array(columns, np.int32)
    levels = np.empty(len(codes), np.int64)
    for variable, column in enumerate(codes):
        occurs = np.bincount(column) > 0
        levels[variable] = np.count_nonzero(occurs)
        if levels[variable] < len(occurs):
            column[:] = (np.cumsum(occurs) - 1)[column]
    packed = np.where(levels <= MOST_BIT_LEVELS, levels, 0)
    starts = np.cumsum(packed) - packed
    blocks = -(-codes.shape[1] // (64 * _BLOCK_WORDS))
    words = -(-codes.shape[1] // (64 * LANES * blocks)) * LANES
    bits = _aligned_zeros(blocks, int(packed.sum()), words)
    for column, start, count in zip(codes, starts, packed, strict=True):
        flags = column == np.arange(count, dtype=np.int32)[:, None]
        bits[:, start : start + count] = _pack(flags, blocks, words).transpose(1, 0, 2)
    return Columns(codes, levels, bits, starts, np.array(() if weights is None else weights, float))


def cell_sums(
    columns: Columns, used: np.ndarray, sets: np.ndarray, alphas: np.ndarray, weight: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return each set's sum over cells, and its number of occupied cells.

    Parameters
    ----------
    columns : Columns
        The table.
    used : numpy.ndarray
        Boolean: the rows to count.
    sets : numpy.ndarray
        int16 rows of variables, in any order, padded with -1.
    alphas : numpy.ndarray
        Each set's pseudo-count a cell.
    weight : float
        What each row counts for.
    """
    return Counting(columns, used, sets).sums(columns, alphas, weight)


class Counting:
    """The way to the `cell_sums` of some sets, for any table with the same rows and levels."""

    def __init__(self, columns: Columns, used: np.ndarray, sets: np.ndarray) -> None:
        sizes = np.where(columns.levels <= MOST_BIT_LEVELS, columns.levels, MOST_BIT_CELLS + 1)
        cells = table_sizes(sizes, sets)
        # Bits can count rows, but cannot weight them.
        large = (cells > MOST_BIT_CELLS) | (len(columns.weights) > 0)
        self._parts: list[tuple[slice | np.ndarray, np.ndarray, Any, np.ndarray, tuple]] = []
        for count, chosen in (_sum_by_bits, ~large), (_sum_by_rows, large):
            if not chosen.any():
                continue
            part = slice(None) if chosen.all() else np.flatnonzero(chosen)
            if chosen is large:
                rows = np.flatnonzero(used).astype(np.uint32)
                slots = 1 << max(2 * len(rows), min(32 * len(rows), 1 << 19)).bit_length()
                work = np.empty((3, len(rows)), np.int64)
                room = np.zeros(slots, np.int32), work, np.empty(len(rows))
            else:
                blocks, _, words = columns.bits.shape
                rows = _pack(used[None], blocks, words)[0]
                masks = _aligned_zeros(1, int(cells[part].max()) + 1, words)[0]
                totals = np.empty((2, len(masks)), np.int64)
                room = masks, totals, np.empty(8 * MOST_BIT_CELLS, np.int64)
            self._parts.append((part, sets[part], count, rows, room))

    def sums(
        self, columns: Columns, alphas: np.ndarray, weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Do as `cell_sums`."""
        if weight != _MEMO.weight:
            _MEMO.weight, _MEMO.alphas[:] = weight, -1.0
        sums, occupied = np.empty(len(alphas)), np.empty(len(alphas))
        for part, sets, count, rows, room in self._parts:
            results = sums[part], occupied[part]
            job = _Job(sets, alphas[part], float(weight), *results, _MEMO.alphas, _MEMO.terms)
            count(columns, rows, job, *room)
            sums[part], occupied[part] = results
        return sums, occupied


def seconds_per_table(columns: Columns, size: float) -> float:
    """Guess, without a clock, how long the sum over a table of `size` variables takes."""
    rows = columns.codes.shape[1]
    cells = min(int(columns.levels.sum()) / len(columns.levels), MOST_BIT_CELLS) ** min(size, 30)
    if cells > MOST_BIT_CELLS:
        return 5e-8 + 4e-9 * rows
    return 5e-8 + cells * (3e-9 + 1.2e-12 * rows)


def table_sizes(levels: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Multiply the numbers of levels over each set."""
    factors = np.append(levels, 1.0)
    sizes = np.ones(len(sets))
    for column in sets.T:
        sizes *= factors.take(column)
    return sizes


def _aligned_zeros(*shape: int) -> np.ndarray:
    """Allocate words so that no vector straddles two cache lines."""
    room = np.zeros(math.prod(shape) + LANES, np.uint64)
    skip = -room.ctypes.data // 8 % LANES
    return room[skip : skip + math.prod(shape)].reshape(shape)


def _pack(flags: np.ndarray, blocks: int, words: int) -> np.ndarray:
    packed = np.zeros((len(flags), blocks * words * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    return packed.view(np.uint64).reshape(len(flags), blocks, words)


@kernel(allocates=False)
def _sum_by_bits(
    columns: Columns,
    used: np.ndarray,
    job: _Job,
    masks: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
) -> None:
    sets, levels, words = job.sets, columns.levels, masks.shape[1]
    first = slot = 0
    while first < len(sets):
        last = set_size(sets, first) - 1
        cells = 1
        for place in range(last):
            cells *= levels[sets[first, place]]
        # Take as many sets with this prefix as have room for their tables.
        end, filled = first, 0
        while end < len(sets) and _same_prefix(sets, first, end, last):
            size = cells * (levels[sets[end, last]] if last >= 0 else 1)
            if filled + size > len(counts):
                break
            filled += size
            end += 1
        for cell in range(filled):
            counts[cell] = 0
        for block in range(len(used)):
            bits = columns.bits[block]
            for word in range(words):
                masks[0, word] = used[block, word]
            live = _split_masks(columns, bits, sets[first, : max(last, 0)], masks, totals)
            # Masks are counted two at a time, so an odd one gets an empty partner.
            totals[0, live] = totals[1, live] = 0
            for word in range(words):
                masks[live, word] = 0
            table = 0
            for row in range(first, end):
                width = levels[sets[row, last]] if last >= 0 else 1
                start = columns.starts[sets[row, last]] if last >= 0 else 0
                for mask in range(0, live, 2):
                    one = table + totals[0, mask] * width
                    other = table + totals[0, mask + 1] * width
                    rest = totals[1, mask] + (totals[1, mask + 1] << 32)
                    for level in range(width - 1):
                        both = count_two(masks, mask, bits, start + level, words)
                        counts[unsigned(one + level)] += both & _LOW_HALF
                        counts[unsigned(other + level)] += both >> 32
                        rest -= both
                    counts[unsigned(one + width - 1)] += rest & _LOW_HALF
                    counts[unsigned(other + width - 1)] += rest >> 32
                table += cells * width
        table = 0
        for row in range(first, end):
            size = cells * (levels[sets[row, last]] if last >= 0 else 1)
            slot = _reduce(job, row, counts[table : table + size], slot)
            table += size
        first = end


@kernel(inline=True)
def _split_masks(
    columns: Columns, bits: np.ndarray, prefix: np.ndarray, masks: np.ndarray, totals: np.ndarray
) -> int:
    """Split mask 0 into the occupied cells of `prefix`; `totals` gets their numbers and sizes."""
    words = masks.shape[1]
    totals[0, 0], totals[1, 0] = 0, count_shared(masks, 0, masks, 0, words)
    live = 1
    for variable in prefix:
        start, width = columns.starts[variable], columns.levels[variable]
        for mask in range(live):
            cell = totals[0, mask] * width
            for level in range(width):
                count = count_shared(masks, mask, bits, start + level, words)
                if count == totals[1, mask]:
                    totals[0, mask] = cell + level
                    break
                if count > 0:
                    for word in range(words):
                        masks[live, word] = masks[mask, word] & bits[start + level, word]
                    for word in range(words):
                        masks[mask, word] &= ~bits[start + level, word]
                    totals[0, live], totals[1, live] = cell + level, count
                    totals[1, mask] -= count
                    live += 1
    return live


@kernel(allocates=False)
def _sum_by_rows(
    columns: Columns,
    rows: np.ndarray,
    job: _Job,
    slots: np.ndarray,
    work: np.ndarray,
    cases: np.ndarray,
) -> None:
    """Number the occupied cells of a prefix, row by row. `slots` is all zero between uses."""
    sets, groups, keys, counts, cells = job.sets, work[0], work[1], work[2], 1
    for row in range(len(sets)):
        last = set_size(sets, row) - 1
        resumed = row > 0 and _same_prefix(sets, row, row - 1, last)
        if not resumed:
            groups[:] = 0
            cells = 1
        if last < 0:
            keys[:] = 0
            _reduce_weighted(job, row, columns.weights, rows, keys, slots, cases)
            continue
        for place in range(last if resumed else 0, last + 1):
            codes, width = columns.codes[sets[row, place]], columns.levels[sets[row, place]]
            for i in range(len(rows)):
                keys[i] = groups[i] * width + codes[rows[i]]
            if cells * width > len(slots):
                _hash_keys(keys, slots, counts)
            found = cells * width
            if place < last:
                cells = 0
                for i in range(len(rows)):
                    if slots[keys[i]] == 0:
                        cells += 1
                        slots[keys[i]] = cells
                    groups[i] = slots[keys[i]] - 1
                for key in keys:
                    slots[key] = 0
                continue
            if len(columns.weights):
                _reduce_weighted(job, row, columns.weights, rows, keys, slots, cases)
                continue
            for key in keys:
                slots[np.uint64(key)] += 1
            # Visit each cell, or each row if those are fewer: a cell's later rows then find 0.
            for i in range(min(found, len(rows))):
                slot = np.uint64(i) if found <= len(rows) else np.uint64(keys[i])
                counts[i], slots[slot] = slots[slot], 0
            _reduce(job, row, counts[: min(found, len(rows))], 0)


@kernel(inline=True)
def _hash_keys(keys: np.ndarray, slots: np.ndarray, originals: np.ndarray) -> None:
    """Replace keys with places in `slots`, equal for equal keys only."""
    for i in range(len(keys)):
        originals[i] = keys[i]
        slot = ((keys[i] * 0x45D9F3B) >> 8) & (len(slots) - 1)
        while slots[slot] and originals[slots[slot] - 1] != keys[i]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot], keys[i] = i + 1, slot
    for key in keys:
        slots[key] = 0


@kernel(inline=True)
def _same_prefix(sets: np.ndarray, row: int, other: int, last: int) -> bool:
    same = set_size(sets, other) == last + 1
    for place in range(last):
        same &= sets[row, place] == sets[other, place]
    return same


@kernel(inline=True)
def _reduce(job: _Job, row: int, counts: np.ndarray, slot: int) -> int:
    """Sum over the cells of one table. Return its slot in the memo, which is tried first."""
    alpha = job.alphas[row]
    if job.memo_alphas[slot] != alpha:
        slot = _memo_slot(job, alpha)
    terms, total, occupied = job.memo[slot], 0.0, 0
    for cell in range(len(counts)):
        total += terms[min(unsigned(counts[cell]), unsigned(_MEMO_COUNTS - 1))]
        occupied += counts[cell] > 0
    if total == math.inf:
        total = _sum_new_terms(counts, job.weight, alpha, terms)
    job.sums[row], job.occupied[row] = total, occupied
    return slot


@kernel(inline=True)
def _memo_slot(job: _Job, alpha: float) -> int:
    """Few alphas occur, so each gets a table of its terms by count, filled as they are met."""
    slot = int(min(1e4 / alpha, 1e18) if alpha > 0 else 0) % (_MEMO_SLOTS - 5)
    for _ in range(4):
        if job.memo_alphas[slot] != alpha and job.memo_alphas[slot] >= 0:
            slot += 1
    if job.memo_alphas[slot] != alpha:
        job.memo_alphas[slot], terms = alpha, job.memo[slot]
        terms[:] = math.inf
        terms[0] = 0.0
    return slot


@kernel(inline=True)
def _sum_new_terms(counts: np.ndarray, weight: float, alpha: float, terms: np.ndarray) -> float:
    """Sum over cells, some of whose `terms` are not known yet. The last of those never is."""
    total, empty = 0.0, math.lgamma(alpha) if alpha > 0 else 0.0
    for count in counts:
        term = terms[min(count, _MEMO_COUNTS - 1)]
        if term == math.inf:
            rows = weight * count
            term = math.lgamma(rows + alpha) - empty if alpha > 0 else rows * math.log(rows)
            if count < _MEMO_COUNTS - 1:
                terms[count] = term
        total += term
    return total


@kernel(allocates=False)
def _reduce_weighted(
    job: _Job,
    row: int,
    weights: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    slots: np.ndarray,
    cases: np.ndarray,
) -> None:
    """Add up the weights of the rows that share a key, and then the terms of those cells."""
    occupied = 0
    for i in range(len(rows)):
        if slots[keys[i]] == 0:
            cases[occupied] = 0.0
            occupied += 1
            slots[keys[i]] = occupied
        cases[slots[keys[i]] - 1] += job.weight * weights[rows[i]]
    for key in keys:
        slots[key] = 0
    alpha, total = job.alphas[row], 0.0
    for count in cases[:occupied]:
        total += math.lgamma(count + alpha) if alpha > 0 else count * math.log(count)
    job.sums[row] = total - (occupied * math.lgamma(alpha) if alpha > 0 else 0.0)
    job.occupied[row] = occupied
