"""What an engine is asked about some draws of an average, and which families bear on it."""

from typing import NamedTuple

import numpy as np

from mcmcdag.graph.stack import reached
from mcmcdag.network.ensemble import Ensemble
from mcmcdag.network.inference.question import Question


class Task(NamedTuple):
    """A question to some draws. The answers have a first axis for those, before that of cases.

    Attributes
    ----------
    draws, needed : numpy.ndarray
        Places in the ensemble, and draw by node: the families that bear on the question.
    separately : bool
        Whether each target gets an answer of its own, in place of one joint answer.
    """

    ensemble: Ensemble
    asked: Question
    draws: np.ndarray
    needed: np.ndarray
    separately: bool

    @classmethod
    def of(cls, ensemble: Ensemble, asked: Question, separately: bool) -> "Task":
        """Put a question to every draw. This does for all at once what `requisite_nodes` does."""
        place = ensemble.places
        graphs = ensemble.graphs_without(place(asked.intervened))
        intervened = graphs.marked(place(asked.intervened))
        targets = graphs.marked(place(asked.targets))
        needed = graphs.ancestors(targets | graphs.marked(place(asked.observed))) & ~intervened
        if asked.targets:
            links = graphs.only(graphs.between(~graphs.marked(place(asked.known)), needed))
            ends = np.append(links.tails, links.heads), np.append(links.heads, links.tails)
            needed = reached(*ends, targets | (needed & ensemble.with_zeros[ensemble.picks]))
        return cls(ensemble, asked, np.arange(len(ensemble.picks)), needed, separately)

    def only(self, places: np.ndarray) -> "Task":
        """Return the task for some of its draws."""
        return self._replace(draws=self.draws[places], needed=self.needed[places])

    def about(self, cases: np.ndarray) -> "Task":
        """Return the task for some of its cases, which must have no blanks."""
        return self._replace(asked=self.asked.take(cases))

    @property
    def picks(self) -> np.ndarray:
        """Draw by node: the family, or -1 where it is not needed."""
        return np.where(self.needed, self.ensemble.picks[self.draws], -1)

    @property
    def targets(self) -> list[int]:
        """The places of the targets."""
        return self.ensemble.places(self.asked.targets)

    @property
    def groups(self) -> list[list[int]]:
        """The targets of each answer."""
        return [[node] for node in self.targets] if self.separately else [self.targets]

    @property
    def known(self) -> dict[int, np.ndarray]:
        """The values of the nodes that have one in every case, by place."""
        known = self.asked.known
        return dict(zip(self.ensemble.places(known), known.values(), strict=True))

    @property
    def unknown(self) -> np.ndarray:
        """Draw by node: the needed nodes that lack a value in some case."""
        unknown = self.needed.copy()
        unknown[:, list(self.known)] = False
        return unknown


def above_evidence(ensemble: Ensemble, asked: Question) -> np.ndarray:
    """Say, draw by node, which nodes are observed or lead to one that is."""
    graphs = ensemble.graphs_without(ensemble.places(asked.intervened))
    return graphs.ancestors(graphs.marked(ensemble.places(asked.observed)))
