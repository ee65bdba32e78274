"""Many draws of a graph and its parameters, simulated together."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmcdag.graph.stack import GraphStack
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.tables import TableFit
from mcmcdag.network.batch import RegressionBatch, TableBatch, batch
from mcmcdag.network.cpd import CPD
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable

# The numbers that one chunk of draws holds at a time.
_MOST_VALUES = 2**23
# One graph's draws of its parameters: at most, and at least. And the numbers in all of them.
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_PARAMETERS = 1000, 100, 2**25


class Trial(NamedTuple):
    """Setting a cause to each of some values, the baseline first, and observing an outcome.

    Nodes and states go by position. `given` has the one value of each node that defines a subgroup.
    """

    cause: int
    settings: np.ndarray
    outcome: int
    given: dict[int, np.ndarray]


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
        for family in sorted(set(families.tolist())):
            yield family, (families == family).nonzero()[0]

    def in_order(self, draws: np.ndarray, needed: np.ndarray) -> Iterator[Step]:
        """Yield the `needed` nodes of these draws, draw by node, each after its needed parents."""
        # The spare last column takes the padding of -1.
        waiting = np.pad(needed, [(0, 0), (0, 1)])
        parents, every = self.padded_parents[self.picks[draws]], np.arange(len(draws))[:, None]
        while waiting.any():
            for node in self._usual_order[waiting[:, self._usual_order].any(axis=0)].tolist():
                blocked = waiting[every, parents[:, node]].any(axis=1)
                ready = np.flatnonzero(waiting[:, node] & ~blocked)
                for family, places in self.by_family(node, draws[ready]):
                    yield Step(node, family, ready[places])
                waiting[ready, node] = False

    def rows(self, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return at least `count` values of each node, from all draws alike and in random order."""
        draws, nodes = self.picks.shape
        points = generator.random((nodes, -(-count // draws)))
        everything = np.ones(self.picks.shape, bool)
        values = self._simulate(np.arange(draws), everything, {}, points, generator)
        order = generator.permutation(draws * points.shape[1])
        return [values[node].ravel()[order] for node in range(nodes)]

    def needed(self, trial: Trial) -> np.ndarray:
        """Say, draw by node, which nodes a trial has to simulate."""
        graphs, known = self.graphs, self.graphs.marked([trial.cause, *trial.given])
        graphs = graphs.only(~graphs.marked(trial.cause).ravel()[graphs.heads])
        # The outcome is among them only if it causes something that is given.
        return (
            graphs.parents(graphs.ancestors(graphs.marked([trial.outcome, *trial.given]))) & ~known
        )

    def outcomes(
        self, trial: Trial, draws: np.ndarray, samples: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Return the outcome's probabilities, or its mean: half by draw by setting by state.

        Each half has half of the `samples`, a power of two, so that their difference shows the
        noise. The settings share their random numbers. A subgroup that cannot occur gives NaN.
        """
        from scipy.stats import qmc

        needed = self.needed(trial)[draws]
        used = needed.any(axis=0)
        points = np.zeros((len(self.nodes), samples))
        points[used] = qmc.Sobol(used.sum(), seed=generator).random(samples).T
        known = {trial.cause: trial.settings, **trial.given}
        held = sum(_value_type(self.states[v]).itemsize for v in np.flatnonzero(used)) // 8
        size = samples * len(trial.settings) * (held + 4 * (self.states[trial.outcome] or 1))
        parts = []
        for chunk in in_chunks(len(draws), size):
            values = self._simulate(draws[chunk], needed[chunk], known, points, generator)
            expected = self._expected(trial.outcome, draws[chunk], values)
            if (drawn := needed[chunk, trial.outcome]).any():
                own, states = values[trial.outcome][drawn], self.states[trial.outcome]
                expected[:, drawn] = (
                    own == np.arange(states).reshape(-1, 1, 1, 1) if states else own
                )
            logs = np.zeros((len(chunk), len(trial.settings) if trial.given else 1, samples))
            for node in trial.given:
                for family, at in self.by_family(node, draws[chunk]):
                    own, parents = self._family(Step(node, family, at), draws[chunk], values)
                    logs[at] += own.log_density(values[node][at], parents)
            parts.append(_weighted_halves(expected, logs))
        return np.concatenate(parts, axis=1)

    def _expected(self, node: int, draws: np.ndarray, values: "_Values") -> np.ndarray:
        """Return a node's probabilities, or mean, given its parents: state first."""
        expected = np.empty((self.states[node] or 1, *values.shape))
        for family, at in self.by_family(node, draws):
            own, parents = self._family(Step(node, family, at), draws, values)
            for state, part in enumerate(own.expected(parents)):
                expected[state, at] = part
        return expected

    def _family(
        self, step: Step, draws: np.ndarray, values: "_Values"
    ) -> tuple[TableBatch | RegressionBatch, list[np.ndarray]]:
        """Return a step's family under its draws' parameters, and the values of its parents."""
        node, family, at = step
        parameters = self.parameters[family][self._rows[draws[at], node]]
        return batch(self.cpds[family], parameters), [values[v][at] for v in self.parents[family]]

    def _simulate(
        self,
        draws: np.ndarray,
        needed: np.ndarray,
        known: dict[int, np.ndarray],
        points: np.ndarray,
        generator: np.random.Generator,
    ) -> "_Values":
        """Draw the `needed` nodes of each graph, given the `known` values in each setting.

        Each draw shifts the uniform `points`, node by sample, by its own random amount.
        """
        settings = max([1, *map(len, known.values())])
        values = _Values(self.states, (len(draws), settings, points.shape[1]))
        for node, own in known.items():
            values[node] = np.broadcast_to(own[:, None], (len(draws), len(own), 1))
        for step in self.in_order(draws, needed):
            family, parents = self._family(step, draws, values)
            uniform = points[step.node] + generator.random((len(step.places), 1, 1))
            uniform -= uniform >= 1
            values[step.node][step.places] = family.draw(parents, uniform, generator)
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
    """Each node's values, draw by setting by sample. They get room when first asked for."""

    def __init__(self, states: list[int], shape: tuple[int, int, int]) -> None:
        self._states, self.shape = states, shape

    def __missing__(self, node: int) -> np.ndarray:
        self[node] = np.zeros(self.shape, _value_type(self._states[node]))
        return self[node]


def _value_type(states: int) -> np.dtype:
    return np.min_scalar_type(-states) if states else np.dtype(float)


def in_chunks(draws: int, size: int) -> list[np.ndarray]:
    """Split the places of so many draws, each of which needs `size` numbers, to save memory."""
    return np.array_split(np.arange(draws), min(-(-draws * size // _MOST_VALUES), draws))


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


def _weighted_halves(expected: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Average over a last axis of samples. The mean of the two halves is that of the whole."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
    whole = (expected * weights).sum(axis=-1)
    half = expected.shape[-1] // 2
    gap = 2 * ((expected[..., :half] - whole[..., None]) * weights[..., :half]).sum(axis=-1)
    return np.moveaxis(np.array([whole + gap, whole - gap]), 1, -1)
