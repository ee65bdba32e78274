"""Many draws of a graph and its parameters, simulated together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.graph.stack import GraphStack
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.tables import TableFit
from mcmcdag.network.batch import batch
from mcmcdag.network.cpd import CPD
from mcmcdag.network.inference import choice
from mcmcdag.network.inference.question import Answer, Question, requisite_nodes
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable

# The numbers that one chunk of draws holds at a time, and that one array of a step does.
_MOST_VALUES, _VALUES_A_STEP = 2**23, 2**15
# One graph's draws of its parameters: at most, and at least. And the numbers in all of them.
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_PARAMETERS = 1000, 100, 2**25


class Step(NamedTuple):
    """A node, one of its families, and the places among some draws at which it has that one."""

    node: int
    family: int
    places: np.ndarray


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
    rows_of : numpy.ndarray
        Draw by node: the row of its family's `parameters`.
    """

    # Whether all the draws of a family have the same table.
    shares_tables = False

    def __init__(
        self,
        nodes: tuple[str, ...],
        cpds: Sequence[CPD | Regression],
        picks: np.ndarray,
        parameters: Sequence[np.ndarray],
    ) -> None:
        self.nodes, self.cpds, self.picks, self.parameters = nodes, cpds, picks, parameters
        self._places = {node: at for at, node in enumerate(nodes)}
        self.parents = [self.places(cpd.parents) for cpd in cpds]
        self.states = [len(cpds[family].states) for family in picks[0]]
        # A family's rows of parameters go to the draws that picked it, in their order.
        order = np.argsort(picks, axis=None, kind="stable")
        families = picks.ravel()[order]
        rows = np.empty(picks.size, np.intp)
        rows[order] = np.arange(picks.size) - np.searchsorted(families, families)
        self.rows_of = rows.reshape(picks.shape)

    @classmethod
    def of_one_graph(cls, cpds: Sequence[CPD | Regression]) -> "Ensemble | None":
        """Draw the parameters of a network, if all were fitted and their draws fit in memory."""
        cpds = [cpd.regression if isinstance(cpd, RegressionTable) else cpd for cpd in cpds]
        tables = [cpd for cpd in cpds if isinstance(cpd, CPD)]
        count = min(_MOST_PARAMETERS // sum([1, *(cpd.values.size for cpd in tables)]), _MOST_DRAWS)
        if count < _FEWEST_DRAWS or any(cpd.counts is None for cpd in tables):
            return None
        generator, picks = np.random.default_rng(0), np.tile(np.arange(len(cpds)), (count, 1))
        parameters = [_parameter_draws(cpd, count, generator) for cpd in cpds]
        return cls(tuple(cpd.node for cpd in cpds), cpds, picks, parameters)

    def places(self, names: Iterable[str]) -> list[int]:
        """Return the positions of these nodes."""
        return [self._places[name] for name in names]

    @cached_property
    def is_table(self) -> np.ndarray:
        """Whether each family is a table."""
        return np.array([isinstance(cpd, CPD) for cpd in self.cpds])

    @cached_property
    def is_linear(self) -> np.ndarray:
        """Whether each family is linear Gaussian."""
        return np.array([cpd.linear_gaussian is not None for cpd in self.cpds])

    @cached_property
    def with_zeros(self) -> np.ndarray:
        """Whether each family is a table that rules something out. No regression does."""
        return np.array([type(cpd) is CPD and not cpd.values.all() for cpd in self.cpds])

    @cached_property
    def scopes(self) -> np.ndarray:
        """Family by slot: its child, and then its parents from the last, padded with -1."""
        scopes = np.full((len(self.cpds), self.padded_parents.shape[1] + 1), -1, np.int16)
        for row, cpd, own in zip(scopes, self.cpds, self.parents, strict=True):
            row[: len(own) + 1] = self._places[cpd.node], *own[::-1]
        return scopes

    def tables(self, family: int) -> np.ndarray:
        """Return the flattened table of a family for each row of its parameters."""
        cpd, parameters = self.cpds[family], self.parameters[family]
        if not isinstance(cpd, RegressionTable):
            return parameters
        grid = np.indices(cpd.unseen.shape).reshape(len(cpd.parents), 1, 1, cpd.unseen.size)
        tables = np.stack(batch(cpd, parameters).expected(list(grid)), axis=-1)
        return tables.reshape(len(parameters), -1)

    def distribution(self, draw: int, node: int) -> CPD | Regression:
        """Return a node's distribution in one draw."""
        family = self.picks[draw, node]
        return self.cpds[family].with_parameters(self.parameters[family][self.rows_of[draw, node]])

    def answer(self, draw: int, asked: Question) -> Answer:
        """Answer a question in one draw, as its network would."""
        order = np.argsort(self.depths[draw], kind="stable").tolist()
        picks = {self.nodes[node]: self.picks[draw, node] for node in order}
        families = {name: (name, *self.cpds[family].parents) for name, family in picks.items()}
        with_zeros = {name for name, family in picks.items() if self.with_zeros[family]}

        def requisite(asked: Question) -> list[Any]:
            nodes = self.places(requisite_nodes(families, asked, with_zeros))
            return [self.distribution(draw, node) for node in nodes]

        return choice.answer(requisite, asked)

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

    def graphs_without(self, intervened: list[int], draws: Any = None) -> GraphStack:
        """Return the graphs, or those of some draws, without the edges into these nodes."""
        graphs = self.graphs
        if draws is not None:
            graphs = GraphStack.of(self.padded_parents[self.picks[draws]])
        return graphs.only(~graphs.marked(intervened).ravel()[graphs.heads])

    def by_family(self, node: int, draws: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each family that `node` has in `draws`, with its places among them."""
        families = self.picks[draws, node]
        for family in sorted(set(families.tolist())):
            yield family, (families == family).nonzero()[0]

    def steps(
        self, node: int, draws: np.ndarray, wanted: np.ndarray, size: int = 1
    ) -> Iterator[Step]:
        """Yield the families of a node in those of `draws` that are `wanted`.

        Each draw has `size` values, and a step holds few enough for the processor's cache.
        """
        chosen, most = wanted.nonzero()[0], max(_VALUES_A_STEP // max(size, 1), 1)
        for family, places in self.by_family(node, draws[chosen]):
            for start in range(0, len(places), most):
                yield Step(node, family, chosen[places[start : start + most]])

    def family(self, step: Step, draws: np.ndarray) -> Any:
        """Return a step's family under its draws' parameters, as `batch` does."""
        rows = self.rows_of[draws[step.places], step.node]
        return batch(self.cpds[step.family], self.parameters[step.family][rows])

    def in_order(self, draws: np.ndarray, needed: np.ndarray, size: int = 1) -> Iterator[Step]:
        """Yield the `needed` nodes of these draws, draw by node, each after its needed parents."""
        # Node by draw, so that a node's draws lie together. The spare node takes the padding of -1.
        waiting = np.pad(needed.T, [(0, 1), (0, 0)]).copy(order="C")
        parents = self.padded_parents[self.picks[draws].T]
        while waiting.any():
            for node in self._usual_order[waiting[self._usual_order].any(axis=1)].tolist():
                places = waiting[node].nonzero()[0]
                blocked = waiting[parents[node, places].T, places].any(axis=0)
                if not blocked.all():
                    ready = waiting[node].copy()
                    ready[places[blocked]] = False
                    yield from self.steps(node, draws, ready, size)
                    waiting[node] &= ~ready

    def rows(self, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return at least `count` values of each node, from all draws alike and in random order."""
        draws, nodes = self.picks.shape
        points = generator.random((nodes, -(-count // draws)))
        values = Values(self.states, (draws, 1, points.shape[1]), {})
        everything, quantiles = np.ones(self.picks.shape, bool), shifted(points, generator)
        self.simulate(np.arange(draws), everything, values, quantiles, generator)
        order = generator.permutation(draws * points.shape[1])
        return [values[node].ravel()[order] for node in range(nodes)]

    def independent_rows(
        self, count: int, intervened: dict[int, np.ndarray], generator: np.random.Generator
    ) -> list[np.ndarray]:
        """Return `count` values of each node. Each row comes from a draw that is picked afresh."""
        sizes = generator.multinomial(count, np.full(len(self.picks), 1 / len(self.picks)))
        draws = np.flatnonzero(sizes)
        shape = len(draws), 1, sizes.max()
        values, needed = Values(self.states, shape, intervened), np.ones(self.picks.shape, bool)
        needed[:, list(intervened)] = False

        def quantiles(step: Step) -> np.ndarray:
            return generator.random((len(step.places), *shape[1:]))

        self.simulate(draws, needed[draws], values, quantiles, generator)
        cells = generator.permutation(np.flatnonzero(np.arange(shape[2]) < sizes[draws, None]))
        return [np.broadcast_to(values[node], shape).take(cells) for node in range(len(self.nodes))]

    def add_log_density(
        self, logs: np.ndarray, node: int, draws: np.ndarray, wanted: np.ndarray, values: "Values"
    ) -> None:
        """Add to `logs` a node's log density given its parents, in the `wanted` draws."""
        for step in self.steps(node, draws, wanted, values.size):
            own, *parents = values.at([node, *self.parents[step.family]], step.places)
            logs[step.places] += self.family(step, draws).log_density(own, parents)

    def expected(self, node: int, draws: np.ndarray, values: "Values") -> np.ndarray:
        """Return a node's probabilities, or mean, given its parents: state first."""
        expected = np.empty((self.states[node] or 1, *values.shape))
        for step in self.steps(node, draws, np.ones(len(draws), bool), values.size):
            parents = values.at(self.parents[step.family], step.places)
            for state, part in enumerate(self.family(step, draws).expected(parents)):
                expected[state, step.places] = part
        return expected

    def simulate(
        self,
        draws: np.ndarray,
        needed: np.ndarray,
        values: "Values",
        quantiles: Callable[[Step], np.ndarray],
        generator: np.random.Generator,
    ) -> None:
        """Fill in the `needed` nodes of each graph, at the uniform `quantiles` of each step."""
        for step in self.in_order(draws, needed, values.size):
            parents = values.at(self.parents[step.family], step.places)
            own = self.family(step, draws).draw(parents, quantiles(step), generator)
            values[step.node][step.places] = own

    @cached_property
    def depths(self) -> np.ndarray:
        """Draw by node: the length of the longest path that leads to it."""
        graphs, depths = self.graphs, np.zeros(self.picks.size, np.int16)
        while len(graphs.heads):
            below = np.zeros(self.picks.size, bool)
            below[graphs.heads] = True
            depths += below
            graphs = graphs.only(below[graphs.tails])
        return depths.reshape(self.picks.shape)

    @cached_property
    def _usual_order(self) -> np.ndarray:
        """The nodes by their mean depth. Most graphs can be drawn in a few passes over these."""
        return np.argsort(self.depths.mean(axis=0), kind="stable")


class Values(dict[int, np.ndarray]):
    """Each node's values, draw by setting by sample. They get room when first asked for.

    The `known` nodes have a value for each setting, which all draws share.
    """

    def __init__(
        self, states: list[int], shape: tuple[int, int, int], known: dict[int, np.ndarray]
    ) -> None:
        super().__init__({node: own[None, :, None] for node, own in known.items()})
        self._states, self.shape, self.size = states, shape, shape[1] * shape[2]

    def __missing__(self, node: int) -> np.ndarray:
        self[node] = np.zeros(self.shape, value_type(self._states[node]))
        return self[node]

    def at(self, nodes: list[int], places: np.ndarray) -> list[np.ndarray]:
        """Return the values of these nodes in some of the draws."""
        columns = map(self.__getitem__, nodes)
        return [own if len(own) in (1, len(places)) else own[places] for own in columns]


def shifted(points: np.ndarray, generator: np.random.Generator) -> Callable[[Step], np.ndarray]:
    """Let each draw shift the uniform `points`, node by sample, by its own random amount."""

    def quantiles(step: Step) -> np.ndarray:
        uniform = points[step.node] + generator.random((len(step.places), 1, 1))
        uniform -= uniform >= 1
        return uniform

    return quantiles


def value_type(states: int) -> np.dtype:
    """Return the type that holds the values of a node with so many states."""
    return np.min_scalar_type(-states) if states else np.dtype(float)


def in_chunks(draws: int, size: int, most: int = _MOST_VALUES) -> list[np.ndarray]:
    """Split the places of so many draws, each of which needs `size` numbers, to save memory."""
    return np.array_split(np.arange(draws), max(min(-(-draws * size // most), draws), 1))


def _parameter_draws(
    cpd: CPD | Regression, count: int, generator: np.random.Generator
) -> np.ndarray:
    if isinstance(cpd, CPD):
        counts = np.asarray(cpd.counts)
        # What was never seen is not sure to be impossible, so such a row shares out one more case.
        return TableFit(counts, ~counts.all(axis=-1, keepdims=True) / len(cpd.states)).draw(
            count, generator
        )
    figures = cpd.coefficients, cpd.dispersion, cpd.root, cpd.rows, cpd.degrees_of_freedom
    parameters = RegressionFit(cpd.response, cpd.terms, *figures).draw(count, generator)
    if cpd.draws is not None:
        parameters[:, : cpd.coefficients.size] = generator.choice(cpd.draws, count, replace=False)
    return parameters
