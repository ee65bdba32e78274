"""Drawing a parent set in proportion to its weight, among those that close no cycle.

The exact normaliser would take a scan of every set. An *envelope* takes its place: a sum that
counts whole bundles, and bounds the end of the list instead of reading it. A draw that lands on
the envelope's slack is a rejected move. Every admissible set is thus proposed with probability
exactly weight / envelope, and acceptance ratios that use envelopes are exact too.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.mcmc.masks import STRETCH, disjoint_masks
from mcmcdag.mcmc.state import contains
from mcmcdag.mcmc.target import Lists
from mcmcdag.streams import accepts, uniform

# The scan ends when the bound on what is left is at most this share of the sum so far.
_TAIL_SHARE = 0.05


class Scan(NamedTuple):
    """The admissible entries that a scan meets, and their running sum."""

    entries: np.ndarray
    sums: np.ndarray


class Envelope(NamedTuple):
    """A finished scan: `read` entries, then a bound on those from `tail` up to `stop`.

    `total` is relative to ``exp(power * top)``, and is zero if no set is admissible.
    """

    top: float
    total: float
    read: int
    tail: int
    stop: int


@kernel(inline=True)
def avoids(rows: np.ndarray, row: int, blocked: np.ndarray) -> bool:
    """Say whether a padded row of parents has no member in the bit set `blocked`."""
    for place in range(rows.shape[1]):
        parent = rows[unsigned(row), place]
        if parent < 0:
            break
        if contains(blocked, parent):
            return False
    return True


@kernel(inline=True)
def blocked_mask(lists: Lists, node: int, blocked: np.ndarray) -> int:
    """Return the bit set `blocked` as a mask of this node's lists."""
    if len(blocked) == 1:
        return blocked[0]
    mask = 0
    for bit in range(lists.marked.shape[1]):
        mask |= int(contains(blocked, lists.marked[node, bit])) << bit
    return mask


@kernel(inline=True)
def next_unmasked(lists: Lists, entry: int, stop: int, mask: int) -> int:
    """Return the first entry from here that shares no bit with `mask`, or else `stop`."""
    # In a sparse graph the very next entry mostly fits, and a stretch would be dearer to test.
    if entry < stop and not lists.masks[unsigned(entry)] & mask:
        return entry
    while entry < stop:
        fits = disjoint_masks(lists.masks, entry, mask)
        if fits:
            return min(entry + lowest_bit(fits), stop)
        entry += STRETCH
        while entry < stop and lists.common[unsigned(entry // STRETCH)] & mask:
            entry += STRETCH - entry % STRETCH
    return stop


@kernel(inline=True)
def envelope(
    lists: Lists, node: int, required: int, blocked: np.ndarray, power: float, scan: Scan
) -> Envelope:
    """Scan a node's sets that have the `required` parent (or -1), and none in `blocked`."""
    number = node * (len(lists.marked) + 1) + required + 1
    entry, stop = lists.starts[unsigned(number)] - 1, lists.starts[unsigned(number + 1)]
    mask = blocked_mask(lists, node, blocked)
    top, gain, total, factor, read = 0.0, 0.0, 0.0, 1.0, 0
    while True:
        entry = next_unmasked(lists, entry + 1, stop, mask)
        if entry == stop:
            break
        if len(blocked) > 1 and not avoids(lists.heads, entry, blocked):
            continue
        at = unsigned(entry)
        if read == 0:
            top = gain = lists.gains[at]
        elif lists.gains[at] != gain:
            gain = lists.gains[at]
            factor = math.exp(max(power * (gain - top), -600.0))
        if factor * lists.remaining[at] <= _TAIL_SHARE * total:
            total += factor * lists.remaining[at]
            break
        total += factor * lists.masses[at]
        scan.entries[unsigned(read)] = entry
        scan.sums[unsigned(read)] = total
        read += 1
    return Envelope(top, total, read, entry, stop)


@kernel(inline=True)
def _first_above(values: np.ndarray, sign: float, start: int, last: int, level: float) -> int:
    """Find the first place before `last` where ``sign * values`` passes `level`, or else `last`."""
    if start < last and sign * values[unsigned(start)] > level:
        return start
    while start < last:
        middle = (start + last) >> 1
        if sign * values[unsigned(middle)] > level:
            last = middle
        else:
            start = middle + 1
    return start


@kernel(inline=True)
def draw_family(
    lists: Lists,
    parents: np.ndarray,
    found: Envelope,
    blocked: np.ndarray,
    power: float,
    scan: Scan,
    stream: np.ndarray,
) -> int:
    """Draw a family row from under the envelope last found, or -1 for its slack."""
    level = uniform(stream) * found.total
    if found.tail == found.stop or level < scan.sums[found.read - 1]:
        entry = scan.entries[_first_above(scan.sums, 1.0, 0, found.read - 1, level)]
    else:
        level = uniform(stream) * lists.remaining[found.tail]
        entry = _first_above(lists.remaining, -1.0, found.tail + 1, found.stop, -level) - 1
        if not accepts(stream, power * (lists.gains[entry] - lists.gains[found.tail])):
            return -1
    level = uniform(stream) * lists.masses[unsigned(entry)]
    first, last = lists.bundles[unsigned(entry)], lists.bundles[unsigned(entry + 1)] - 1
    family = lists.members[unsigned(_first_above(lists.cumulative, 1.0, first, last, level))]
    return family if avoids(parents, family, blocked) else -1
