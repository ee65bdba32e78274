"""Which sets of variables identify a total effect by adjustment, in many graphs at once."""

import numpy as np

from mcmcdag.graph.stack import GraphStack, reached


class Adjustment:
    """The adjustment criterion (Shpitser, VanderWeele and Robins 2010; Perković et al. 2018).

    A set is valid exactly if it has no forbidden node, and separates the cause from the outcome
    once the first edge of each directed path between them is gone.

    Attributes
    ----------
    causal : numpy.ndarray
        Graph by node: those after the cause on a directed path to the outcome.
    forbidden : numpy.ndarray
        Those, their descendants, the cause and the outcome.
    back_door : GraphStack
        The graphs without the edges from the cause into `causal`.
    """

    def __init__(self, graphs: GraphStack, cause: int, outcome: int) -> None:
        self._graphs, self._cause, self._outcome = graphs, cause, outcome
        start, self._ends = graphs.marked(cause), graphs.marked([cause, outcome])
        self.causal = graphs.descendants(start) & graphs.ancestors(graphs.marked(outcome)) & ~start
        self.forbidden = graphs.descendants(self.causal) | self._ends
        self.back_door = graphs.only(~graphs.between(start, self.causal))

    def holds(self, adjusted: np.ndarray) -> np.ndarray:
        """Say in which graphs a set, graph by node, is valid."""
        graphs = self.back_door
        # Separation in the moral graph of the ancestors. A hub for each family joins its members.
        kept = graphs.ancestors(adjusted | self._ends)
        free = kept & ~adjusted
        edges, own = graphs.between(free, kept), np.flatnonzero(free)
        members = np.append(graphs.tails[edges], own)
        hubs = np.append(graphs.heads[edges], own) + free.size
        starts = np.stack([graphs.marked(self._cause), graphs.marked([])])
        joined = reached(np.append(members, hubs), np.append(hubs, members), starts)[0]
        return ~joined[:, self._outcome] & ~(adjusted & self.forbidden).any(axis=1)

    def most_precise(self) -> np.ndarray:
        """Return the other parents of the causal nodes (Henckel, Perković and Maathuis 2022).

        Without a directed path, it is the parents of the outcome, or those of the cause where the
        outcome is its ancestor. It is valid unless the outcome is a parent of the cause.
        """
        graphs, nodes = self._graphs, self.causal.copy()
        backwards = graphs.ancestors(graphs.marked(self._cause))[:, self._outcome]
        nodes[:, self._outcome], nodes[:, self._cause] = ~backwards, backwards
        return graphs.parents(nodes) & ~self.forbidden
