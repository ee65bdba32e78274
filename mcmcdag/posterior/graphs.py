"""Reading graphs, and facts about them, from compactly stored draws."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from mcmcdag.graph.dag import DAG
from mcmcdag.posterior.record import Draws


def flat_choices(draws: Draws) -> np.ndarray:
    """Return the choices as draw by node, one chain after another."""
    return draws.choices.reshape(-1, len(draws.nodes))


def family_rows(draws: Draws, choices: np.ndarray) -> np.ndarray:
    """Turn choices, whose last axis is the node, into rows of the families."""
    return draws.families.offsets[:-1] + choices.astype(np.int64)


def to_dag(draws: Draws, choices: np.ndarray) -> DAG:
    """Build the graph that one draw's choices stand for."""
    return DAG.from_positions(draws.nodes, draws.families.parents[family_rows(draws, choices)])


def own_rows(draws: Draws, node: int) -> slice:
    """Return the rows of the families that belong to `node`."""
    return slice(*draws.families.offsets[node : node + 2])


def sum_over_nodes(draws: Draws, values: np.ndarray) -> np.ndarray:
    """Add up one value a family over each graph, giving chain by draw."""
    total = np.zeros(draws.choices.shape[:2], values.dtype)
    for node in range(len(draws.nodes)):
        total += values[own_rows(draws, node)][draws.choices[..., node]]
    return total


def family_sizes(draws: Draws) -> np.ndarray:
    """Count the parents of each family."""
    return (draws.families.parents >= 0).sum(axis=1)


def has_parent(draws: Draws, child: int, parent: int) -> np.ndarray:
    """Say in which draws `child` has `parent`."""
    sets = draws.families.parents[own_rows(draws, child)]
    return (sets == parent).any(axis=1)[draws.choices[..., child]]


def share_child(draws: Draws, first: int, second: int) -> np.ndarray:
    """Say in which draws two nodes are parents of one child."""
    sets = draws.families.parents
    both = (sets == first).any(axis=1) & (sets == second).any(axis=1)
    return sum_over_nodes(draws, both)


def has_path(draws: Draws, start: int, end: int) -> np.ndarray:
    """Say in which draws a directed path leads from `start` to `end`."""
    choices = flat_choices(draws)
    # The spare last column takes the padding of -1.
    ancestors = np.zeros((len(choices), len(draws.nodes) + 1), bool)
    draw, node = np.arange(len(choices)), np.full(len(choices), end)
    while len(draw):
        rows = draws.families.offsets[node] + choices[draw, node].astype(np.int64)
        reached = np.zeros_like(ancestors)
        reached[draw[:, None], draws.families.parents[rows]] = True
        reached[:, -1] = False
        draw, node = np.divmod(np.flatnonzero(reached > ancestors), ancestors.shape[1])
        ancestors |= reached
    return ancestors[:, start].reshape(draws.choices.shape[:2])


def graph_labels(draws: Draws) -> np.ndarray:
    """Label the draws, one chain after another, so that equal graphs share a label."""
    choices = np.ascontiguousarray(flat_choices(draws))
    return np.unique(choices.view(f"V{choices[0].nbytes}").ravel(), return_inverse=True)[1]


def most_frequent(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's best-scoring draw and its share of the draws, most frequent first."""
    by_score = np.argsort(-scores, kind="stable")
    _, ranks, counts = np.unique(labels[by_score], return_index=True, return_counts=True)
    order = np.lexsort((ranks, -counts))
    return by_score[ranks[order]], counts[order] / len(labels)


class DagSequence(Sequence[DAG]):
    """The kept graphs, one chain after another, each built when it is asked for."""

    def __init__(self, draws: Draws, choices: np.ndarray) -> None:
        self._draws = draws
        self._choices = choices

    def __len__(self) -> int:
        return len(self._choices)

    @overload
    def __getitem__(self, index: int | np.integer) -> DAG: ...
    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "DagSequence": ...
    def __getitem__(self, index: Any) -> Any:
        chosen = self._choices[index]
        return (DagSequence if chosen.ndim == 2 else to_dag)(self._draws, chosen)

    def __repr__(self) -> str:
        return f"<sequence of {len(self):,} DAGs>"
