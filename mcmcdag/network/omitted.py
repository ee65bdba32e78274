"""The part of an effect that a graph leaves out, because its edges are too weak to be seen.

Were a graph complete, the cause would not predict the residuals of the nodes after it, once
the earlier nodes are adjusted for. So each such residual is regressed on the cause and an
adjustment set, and its coefficient is carried to the outcome along the graph's edges. In a
linear network, the graph's own effect plus these is exactly the coefficient of the cause in the
regression of the outcome on it and that set. Their variances add up to that coefficient's too,
since each residual is first made orthogonal to its node's parents.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.graph.stack import GraphStack, reached
from mcmcdag.network.ensemble import Ensemble, in_chunks
from mcmcdag.network.residuals import ALL, BETWEEN, Residuals, Sums, places, subgroup_key, width
from mcmcdag.network.trial import Trial

# So many rows' worth of prior keep a collinear or unseen column from having no answer at all.
_RIDGE = 0.1
# A cause that varies less than this within groups, against between them, is a trait of groups.
_GROUP_TRAIT = 0.1


class Omitted(NamedTuple):
    """Draws of what is to be added to the outcome: draw by setting by state.

    `usual` has the outcome's probabilities, or its mean, in the data. `by_subgroup` is False if
    the subgroup's own rows could not be used.
    """

    shifts: np.ndarray
    usual: np.ndarray
    by_subgroup: bool


def later_nodes(
    graphs: GraphStack, trial: Trial, allowed: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """Return the outcome and its ancestors, as far as they come after the cause: graph by node.

    `allowed` has the edges that the constraints allow, if not all. Nodes that neither they nor
    the graph put in order come after the cause in half of the draws.
    """
    cause, outcome = trial.cause, trial.outcome
    earlier, forced = graphs.ancestors(graphs.marked([cause, *trial.given])), []
    if allowed is not None:
        (tails, heads), start = np.nonzero(allowed), np.arange(len(allowed)) == cause
        may_follow, may_precede = reached(tails, heads, start), reached(heads, tails, start)
        earlier, forced = earlier | ~may_follow, np.flatnonzero(may_follow & ~may_precede).tolist()
    later = graphs.descendants(graphs.marked([cause, outcome, *forced]))
    later |= generator.random((graphs.shape[0], 1)) < 0.5
    return later & ~earlier & graphs.ancestors(graphs.marked(outcome))


def omitted_effects(
    residuals: Residuals,
    ensemble: Ensemble,
    trial: Trial,
    draws: np.ndarray,
    later: np.ndarray,
    generator: np.random.Generator,
) -> Omitted:
    """Draw the part of the effect that each of these draws leaves out, from its posterior."""
    regressions = _Regressions(residuals, ensemble, trial)
    graphs, states = ensemble.graphs, ensemble.states[trial.outcome]
    adjusted = graphs.parents(later | graphs.marked(trial.cause)) & ~later
    adjusted |= graphs.marked([trial.cause, *trial.given])
    size = len(regressions.sums.means) * (2 * len(trial.settings) + width(states))
    chunks = [draws[chunk] for chunk in in_chunks(len(draws), size)]
    shifts = np.concatenate(
        [regressions.shifts(own, later[own], adjusted[own], generator) for own in chunks]
    )
    usual = regressions.sums.means[regressions.columns[trial.outcome]]
    if states:
        shifts = np.concatenate([-shifts.sum(axis=-1, keepdims=True), shifts], axis=-1)
        usual = np.append(1 - usual.sum(), usual)
    else:
        shifts = shifts * residuals.scales[trial.outcome]
        usual = usual * residuals.scales[trial.outcome] + residuals.centres[trial.outcome]
    return Omitted(shifts, usual, regressions.by_subgroup)


class _Regressions:
    """The regressions of residuals on the cause, in the rows that suit a trial.

    `base` has the sums of the rows that the families were fitted to, and `sums` those of the
    subgroup, which are the same where there is none.
    """

    def __init__(self, residuals: Residuals, ensemble: Ensemble, trial: Trial) -> None:
        self._residuals, self._ensemble, self._trial = residuals, ensemble, trial
        self._widths = [width(states) for states in ensemble.states]
        outputs = [width(len(cpd.states)) for cpd in ensemble.cpds]
        self.columns, self._outputs = places(self._widths), places(outputs)
        self._squares = places([count**2 for count in outputs])
        self.base, own = residuals.sums[ALL], self.columns[trial.cause]
        if between := residuals.sums.get(BETWEEN):
            spreads = [each.columns[own, own].trace() for each in (self.base, between)]
            self.base = between if spreads[0] < _GROUP_TRAIT * spreads[1] else self.base
        keys = [subgroup_key(v, x.item()) for v, x in trial.given.items() if ensemble.states[v]]
        subgroups = [residuals.subgroups[key] for key in keys if key in residuals.subgroups]
        self.sums = min(subgroups, key=lambda each: float(each.freedom), default=self.base)
        self.by_subgroup = len(trial.given) == len(subgroups) <= 1
        settings = residuals.encoded(trial.cause, ensemble.states[trial.cause], trial.settings)
        self._contrasts = settings - self.sums.means[own, None]

    def shifts(
        self, draws: np.ndarray, later: np.ndarray, adjusted: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return what to add to the outcome's columns: draw by setting by column."""
        ensemble, base, sums, outcome = self._ensemble, self.base, self.sums, self._trial.outcome
        # Rows of bytes sort many times faster than rows of truth values, and in the same order.
        packed = np.ascontiguousarray(np.packbits(adjusted, axis=1))
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        weights, responses, variances, freedom = map(
            np.array, zip(*map(self._on_cause, adjusted[firsts]), strict=True)
        )
        # The change in the outcome's columns for a change in each column, along the graph's edges.
        influence = np.zeros((len(draws), len(sums.means), self._widths[outcome]))
        influence[:, self.columns[outcome]] = np.eye(self._widths[outcome])
        centre, noise = np.zeros((2, len(draws), len(self._trial.settings), self._widths[outcome]))
        for node, family, at in reversed(list(ensemble.in_order(draws, later))):
            own, outputs, used = self.columns[node], self._outputs[family], labels[at]
            parents = self._columns_of(ensemble.parents[family])
            inverse = _inverse(base.columns, parents)
            unfitted = base.crossed[outputs][:, parents] @ inverse
            # A node follows its parents only in the rows in which it was not set.
            slopes = base.columns[own][:, parents] @ inverse / self._residuals.unset[node]
            slopes -= unfitted
            carried = influence[at, own]
            influence[at[:, None], parents] += slopes.T @ carried
            through = responses[used[:, None], parents]
            found = sums.crossed[outputs] @ weights[used] - unfitted @ through
            scale, widening = self._residuals.for_blanks(self._trial.cause, node)
            centre[at] += scale * found.swapaxes(1, 2) @ carried
            across = widening * _root(variances[used] - through.swapaxes(1, 2) @ inverse @ through)
            normal = rng.standard_normal((len(at), across.shape[-1], self._widths[node]))
            noise[at] += across @ normal @ _root(self._covariance(family, len(parents))).T @ carried
        # Student's t, since the residuals' spread is itself estimated.
        return (
            centre
            + noise * np.sqrt(freedom[labels] / rng.chisquare(freedom[labels]))[:, None, None]
        )

    def _on_cause(self, adjusted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Prepare a regression on these nodes, for its change at each setting of the cause.

        Returns the weights that turn a response's products with the columns into those changes;
        the changes of each column; their covariance for a unit of noise; and the freedom left.
        """
        sums, own = self.sums, self.columns[self._trial.cause]
        columns = self._columns_of(np.flatnonzero(adjusted).tolist())
        weights = np.zeros((len(sums.means), self._contrasts.shape[1]))
        weights[own] = self._contrasts
        weights[columns] = _inverse(sums.columns, columns) @ weights[columns]
        responses = sums.columns[:, columns] @ weights[columns]
        freedom = max(sums.freedom - len(columns), 3)
        return weights, responses, self._contrasts.T @ weights[own], freedom

    def _covariance(self, family: int, parents: int) -> np.ndarray:
        """Return that of a family's residuals. A subgroup's own is used if it is the larger."""

        def among(sums: Sums) -> np.ndarray:
            count = self._outputs[family].stop - self._outputs[family].start
            squares = sums.squares[self._squares[family]].reshape(count, count)
            return squares / max(sums.freedom - parents, 1)

        return max(among(self.base), among(self.sums), key=np.trace)

    def _columns_of(self, nodes: list[int]) -> np.ndarray:
        spans = (self.columns[node] for node in nodes)
        return np.array([at for span in spans for at in range(span.start, span.stop)], np.intp)


def _inverse(products: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.linalg.inv(products[columns[:, None], columns] + _RIDGE * np.eye(len(columns)))


def _root(covariance: np.ndarray) -> np.ndarray:
    """Return square roots of covariances, which may be singular."""
    if covariance.shape[-1] == 1:
        return np.sqrt(covariance.clip(0))
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))[..., None, :]
