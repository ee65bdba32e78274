"""Many draws of a graph and its parameters, simulated together."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mcmcdag.graph.stack import GraphStack
from mcmcdag.network.batch import RegressionBatch, TableBatch, batch
from mcmcdag.network.cpd import CPD
from mcmcdag.network.regression import Regression


class Ensemble:
    """The draws of an average, or of one fitted graph's parameters. Nodes go by position.

    Attributes
    ----------
    nodes, cpds, picks, parameters
        As in `AveragedNetwork`.
    parents : list of list of int
        Those of each family.
    states : list of int
        The number of each node's states, which is 0 for a numeric one.
    """

    def __init__(
        self,
        nodes: tuple[str, ...],
        cpds: Sequence[CPD | Regression],
        picks: np.ndarray,
        parameters: Sequence[np.ndarray],
    ) -> None:
        self.nodes, self.cpds, self.picks, self.parameters = nodes, cpds, picks, parameters
        position = {node: at for at, node in enumerate(nodes)}
        self.parents = [[position[parent] for parent in cpd.parents] for cpd in cpds]
        self.states = [len(cpds[family].states) for family in picks[0]]
        # A family's rows of parameters go to the draws that picked it, in their order.
        order = np.argsort(picks, axis=None, kind="stable")
        families = picks.ravel()[order]
        rows = np.empty(picks.size, np.intp)
        rows[order] = np.arange(picks.size) - np.searchsorted(families, families)
        self._rows = rows.reshape(picks.shape)

    @cached_property
    def padded_parents(self) -> np.ndarray:
        """Family by slot, padded with -1."""
        padded = np.full((len(self.cpds), max([1, *map(len, self.parents)])), -1, np.int16)
        for row, own in zip(padded, self.parents, strict=True):
            row[: len(own)] = own
        return padded

    @cached_property
    def graphs(self) -> GraphStack:
        """The graph of each draw."""
        return GraphStack.of(self.padded_parents[self.picks])

    def by_family(self, node: int, draws: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each family that `node` has in `draws`, with its places among them."""
        families = self.picks[draws, node]
        for family in np.unique(families).tolist():
            yield family, np.flatnonzero(families == family)

    def rows(self, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return at least `count` values of each node, from all draws alike and in random order."""
        draws, nodes = self.picks.shape
        points = generator.random((nodes, -(-count // draws)))
        everything = np.ones(self.picks.shape, bool)
        values = self._simulate(np.arange(draws), everything, {}, points, generator)
        order = generator.permutation(draws * points.shape[1])
        return [values[node].ravel()[order] for node in range(nodes)]

    def _families(
        self,
        node: int,
        draws: np.ndarray,
        values: dict[int, np.ndarray],
        among: np.ndarray | None = None,
    ) -> Iterator[tuple[TableBatch | RegressionBatch, np.ndarray, list[np.ndarray], np.ndarray]]:
        """Yield each family of a node, with the node's values, its parents', and their places."""
        among = np.arange(len(draws)) if among is None else among
        for family, places in self.by_family(node, draws[among]):
            at = among[places]
            own, *parents = (values[each][at] for each in (node, *self.parents[family]))
            parameters = self.parameters[family][self._rows[draws[at], node]]
            yield batch(self.cpds[family], parameters), own, parents, at

    def _simulate(
        self,
        draws: np.ndarray,
        needed: np.ndarray,
        known: dict[int, np.ndarray],
        points: np.ndarray,
        generator: np.random.Generator,
    ) -> dict[int, np.ndarray]:
        """Draw the `needed` nodes of each graph, parents first: draw by setting by sample.

        Each draw shifts the uniform `points`, node by sample, by its own random amount.
        """
        settings, samples = max([1, *(own.shape[1] for own in known.values())]), points.shape[1]
        values = _Values(self.states, (len(draws), settings, samples))
        values |= {
            v: np.broadcast_to(own, (len(draws), *own.shape[1:])) for v, own in known.items()
        }
        # The spare last column takes the padding of -1.
        waiting = np.pad(needed, [(0, 0), (0, 1)])
        waiting[:, list(known)] = False
        parents, every = self.padded_parents[self.picks[draws]], np.arange(len(draws))[:, None]
        while waiting.any():
            for node in self._usual_order[waiting[:, self._usual_order].any(axis=0)].tolist():
                ready = waiting[:, node] & ~waiting[every, parents[:, node]].any(axis=1)
                for family, _, own, at in self._families(
                    node, draws, values, np.flatnonzero(ready)
                ):
                    uniform = points[node] + generator.random((len(at), 1, 1))
                    uniform -= uniform >= 1
                    values[node][at] = family.draw(own, uniform, generator)
                waiting[ready, node] = False
        return values

    @cached_property
    def _usual_order(self) -> np.ndarray:
        """The nodes by their mean depth. Most graphs can be drawn in a few passes over these."""
        graphs, depths = self.graphs, np.zeros(self.picks.size)
        while len(graphs.heads):
            below = np.zeros(self.picks.size, bool)
            below[graphs.heads] = True
            depths += below
            graphs = graphs.only(below[graphs.tails])
        return np.argsort(depths.reshape(self.picks.shape).mean(axis=0), kind="stable")


class _Values(dict[int, np.ndarray]):
    """Makes room for a node's values when they are first asked for."""

    def __init__(self, states: list[int], shape: tuple[int, int, int]) -> None:
        self._states, self._shape = states, shape

    def __missing__(self, node: int) -> np.ndarray:
        self[node] = np.zeros(self._shape, np.int32 if self._states[node] else float)
        return self[node]
