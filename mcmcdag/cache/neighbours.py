"""Listing the unscored parent sets that differ little from scored ones."""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import FamilyIndex, empty_index, enter_family, find_family
from mcmcdag.jit import kernel
from mcmcdag.models.scorer import set_size


class Known(NamedTuple):
    """One node's scored sets.

    Attributes
    ----------
    parents, weights : numpy.ndarray
        Ascending padded rows, and their score plus log prior.
    dominated : numpy.ndarray
        Boolean: the sets with a subset that is known to weigh as much. They are best nowhere.
    hashes : FamilyIndex
        Finds the rows, as those of node 0.
    """

    parents: np.ndarray
    weights: np.ndarray
    dominated: np.ndarray
    hashes: FamilyIndex


class Proposal(NamedTuple):
    """Sets to score.

    Attributes
    ----------
    parents : numpy.ndarray
        Padded rows with any new parent last, which is the order that scorers are fastest at.
    floors : numpy.ndarray
        A set whose log weight is under its floor is not stored.
    """

    parents: np.ndarray
    floors: np.ndarray


class Additions(NamedTuple):
    """Padded rows of `variables`, each to be added to each of the sets at `rows`.

    A result is stored only if its log weight is within its row's `depths` of the set's own.
    """

    rows: np.ndarray
    variables: np.ndarray
    depths: np.ndarray


def list_neighbours(
    known: Known, shrunk: np.ndarray, required: np.ndarray, grown: list[Additions], limit: int
) -> Proposal:
    """List each new set once, where it is first reached.

    The sets at the rows `shrunk` lose any one parent that is not `required`, and the others are
    `grown` up to `limit` parents.
    """
    grown = [each for each in grown if len(each.rows) and len(each.depths)]
    width = known.parents.shape[1]
    room = len(shrunk) * width + sum(len(each.rows) * len(each.depths) for each in grown)
    width += max((each.variables.shape[1] for each in grown), default=0)
    proposal = Proposal(np.empty((room, width), np.int16), np.empty(room))
    listed, count = empty_index(known.hashes.node_keys, room), 0
    marks = np.zeros(len(known.hashes.node_keys), bool)
    for each in grown:
        count = _list_larger(known, each, limit, marks, proposal, listed, count)
    if len(shrunk):
        marks[required] = True
        count = _list_smaller(known, shrunk, marks, proposal, listed, count)
    return Proposal(proposal.parents[:count], proposal.floors[:count])


@kernel(allocates=False)
def _list_larger(
    known: Known,
    additions: Additions,
    limit: int,
    members: np.ndarray,
    proposal: Proposal,
    listed: FamilyIndex,
    count: int,
) -> int:
    """List sets after the first `count`, and return the new count. `members` is left all false."""
    variables, keys = additions.variables, known.hashes.node_keys
    for row in additions.rows:
        own, size, weight = known.parents[row], set_size(known.parents, row), known.weights[row]
        for slot in range(size):
            members[own[slot]] = True
        for addition in range(len(variables)):
            key, end = known.hashes.family_keys[row], size
            for slot in range(variables.shape[1]):
                variable = variables[addition, slot]
                if variable >= 0 and not members[variable]:
                    key ^= keys[variable]
                    end += 1
            if end == size or end > limit:
                continue
            scored = find_family(known.hashes, 0, key)
            if scored >= 0:
                known.dominated[scored] |= known.weights[scored] <= weight
                continue
            floor = weight - additions.depths[addition]
            earlier = enter_family(listed, 0, key, count)
            if earlier < count:
                proposal.floors[earlier] = min(proposal.floors[earlier], floor)
                continue
            new, end = proposal.parents[count], size
            for slot in range(len(new)):
                new[slot] = own[slot] if slot < size else -1
            for variable in variables[addition]:
                if variable >= 0 and not members[variable]:
                    new[end] = variable
                    end += 1
            proposal.floors[count] = floor
            count += 1
        for slot in range(size):
            members[own[slot]] = False
    return count


@kernel(allocates=False)
def _list_smaller(
    known: Known,
    rows: np.ndarray,
    required: np.ndarray,
    proposal: Proposal,
    listed: FamilyIndex,
    count: int,
) -> int:
    """List sets after the first `count`, and return the new count."""
    for row in rows:
        size = set_size(known.parents, row)
        for dropped in range(size):
            parent = known.parents[row, dropped]
            key = known.hashes.family_keys[row] ^ known.hashes.node_keys[parent]
            if required[parent] or find_family(known.hashes, 0, key) >= 0:
                continue
            place = enter_family(listed, 0, key, count)
            proposal.floors[place] = -math.inf
            if place == count:
                new = proposal.parents[count]
                for slot in range(len(new)):
                    kept = slot + (slot >= dropped)
                    new[slot] = known.parents[row, kept] if kept < size else -1
                count += 1
    return count
