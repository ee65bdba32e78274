"""Scoring families by regression."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import NEGBINOMIAL
from mcmcdag.errors import InputError
from mcmcdag.models.encoding import Encoding, Indicators, encode_columns
from mcmcdag.models.regression.basis import Basis, empty_basis
from mcmcdag.models.regression.design import Design, build_design, compress
from mcmcdag.models.regression.generalised import empty_starts, score_generalised
from mcmcdag.models.regression.likelihood import (
    BINOMIAL,
    GAUSSIAN,
    MULTINOMIAL,
    Child,
    Fit,
    empty_fit,
)
from mcmcdag.models.regression.linear import GaussianChild, score_gaussian
from mcmcdag.models.regression.mode import Mode, gaussian_mode, generalised_mode
from mcmcdag.models.regression.prior import output_coupling
from mcmcdag.models.regression.separated import fit_separated
from mcmcdag.models.responses import RESPONSES
from mcmcdag.models.spec import ModelSpec

MOST_COEFFICIENTS = 2000
_MOST_UNCOMPILED_CELLS = 200_000


class RegressionScorer:
    """Scores families by one main-effects regression each, on any `given` encodings."""

    def __init__(self, data: Dataset, model: ModelSpec, given: Sequence[Encoding] = ()) -> None:
        self._score, self._names = model.score, data.names
        # Encodings come from the default model, whose scores need none of these kernels.
        self._fits_only = bool(given)
        self._responses = [RESPONSES[kind.name] for kind in data.kinds]
        encodings = list(given) or encode_columns(data, model.standardize)
        self._design = build_design(data, encodings)
        self._widths = np.diff(self._design.first_terms)
        self._compressed: dict[int, np.ndarray] = {}
        # Only the children that abn has need its 0/1 coding, which favours the first level.
        beyond_abn = (self._widths > 1) | [kind == NEGBINOMIAL for kind in data.kinds]
        plain = centred = encodings, self._design
        if beyond_abn.any():
            encodings = [
                replace(e, centred=True) if isinstance(e, Indicators) else e for e in encodings
            ]
            centred = encodings, self._design._replace(values=build_design(data, encodings).values)
        self._codings = [centred if beyond else plain for beyond in beyond_abn]

    def coding(self, child: int) -> tuple[list[Encoding], Design]:
        """Return the encodings and the design of the regressions of `child`."""
        return self._codings[child]

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score rows of parents, ascending and padded with -1. A failed fit is NaN.

        So is one with over `MOST_COEFFICIENTS`, which is not tried.
        """
        parents = np.array(parents, np.int16, order="C")
        rows, outputs = self._weights(child).sum(), self._outputs(child)
        if not (len(parents) and rows):
            return np.zeros(len(parents))
        terms = self._count_terms(parents)
        if not (small := terms * outputs <= MOST_COEFFICIENTS).all():
            scores = np.full(len(parents), np.nan)
            scores[small] = self.score(child, parents[small])
            return scores
        if self._responses[child].likelihood == GAUSSIAN:
            scores = self._run_gaussian(child, parents, terms.max())[0]
        else:
            scores = self._run_generalised(child, parents, terms.max())[0]
        if self._responses[child].likelihood == MULTINOMIAL:
            for family in np.flatnonzero(np.isnan(scores)):
                scores[family] = self._run_separated(child, parents[family]).score
        if self._score != "mlik":
            parameters = outputs * terms + self._responses[child].has_dispersion
            scores -= parameters * (1 if self._score == "glm-aic" else math.log(rows) / 2)
        if self._score == "glm-mdl":
            scores -= terms * math.log(len(self._names)) / 2
        return np.where(np.isfinite(scores), scores, np.nan)

    def seconds_per_family(self, child: int, size: int) -> float:
        """Estimate roughly the time to score `child` with `size` typical parents."""
        design, others = self._design, np.arange(len(self._names)) != child
        size = min(size, len(self._names) - 1)
        # Cost grows with the square of the terms, so their spread counts as well as their mean.
        widths = self._widths[others] if size else np.zeros(1)
        terms = math.sqrt((1 + size * widths.mean()) ** 2 + size * widths.var())
        rows, outputs = len(design.repeats), self._outputs(child)
        if self._responses[child].likelihood == GAUSSIAN:
            return 1e-9 * (terms + 1) ** 2 * (60 + min(rows, design.first_terms[-1]))
        log_cells = size * np.log(design.sizes[others]).mean() if size else 0
        groups = math.exp(min(log_cells, math.log(rows)))
        coefficients = min(outputs * terms, MOST_COEFFICIENTS)
        step = 200 + groups * (5 * outputs + coefficients**2 / 15) + 3 * coefficients**2
        step += coefficients**3 / 20
        if self._responses[child].has_dispersion:
            step += 80 * design.sizes[child]
        return 1e-9 * float(3 * rows + (6 if outputs == 1 else 10) * step)

    def mode(self, child: int, parents: Sequence[int]) -> Mode:
        """Fit one family under the priors of mlik, which must be this scorer's score."""
        family = np.array([[*parents, -1]], np.int16)
        terms, outputs = self._count_terms(family)[0], self._outputs(child)
        if terms * outputs > MOST_COEFFICIENTS:
            raise InputError(
                f"The regression of {self._names[child]!r} on {[self._names[p] for p in parents]} "
                f"has {terms * outputs:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. "
                "Merge rare levels, or give it fewer parents."
            )
        if self._responses[child].likelihood == GAUSSIAN:
            scores, basis, precision = self._run_gaussian(child, family, terms)
            rows = self._weights(child).sum()
            return gaussian_mode(scores[0], basis, precision, rows)
        if self._spares_kernel(child, terms):
            found = self._run_separated(child, family[0])
            if math.isfinite(found.score):
                return found
        scores, basis, fit = self._run_generalised(child, family, terms)
        if np.isnan(scores[0]) and self._responses[child].likelihood == MULTINOMIAL:
            return self._run_separated(child, family[0])
        size = outputs * terms + self._responses[child].has_dispersion
        return generalised_mode(scores[0], basis, fit, size)

    def _spares_kernel(self, child: int, terms: int) -> bool:
        """Say whether to fit a child without the kernel, which takes ten seconds to compile."""
        outputs = self._outputs(child)
        cells = len(self._design.repeats) * (outputs + 1) * outputs * terms
        is_categorical = self._responses[child].likelihood == MULTINOMIAL
        return self._fits_only and is_categorical and 0 < cells <= _MOST_UNCOMPILED_CELLS

    def _count_terms(self, parents: np.ndarray) -> np.ndarray:
        """Count each family's terms, the intercept too."""
        return 1 + np.where(parents >= 0, self._widths[parents], 0).sum(axis=1)

    def _run_gaussian(
        self, child: int, parents: np.ndarray, terms: int
    ) -> tuple[np.ndarray, Basis, float]:
        design, weights = self._design, self._weights(child)
        key = child if child in design.intervened else -1
        compressed = self._compressed.get(key)
        if compressed is None:
            compressed = compress(design, weights)
            # Children come one after another, so the latest few are enough.
            self._compressed = dict([*self._compressed.items()][-3:]) | {key: compressed}
        response = GaussianChild(
            compressed,
            design.first_terms,
            int(design.first_terms[child]),
            float(weights.sum()),
            float(design.terms(child).var()) or 1.0,
            self._score == "mlik",
        )
        basis, scores = empty_basis(terms + 1, compressed.shape[1]), np.empty(len(parents))
        return scores, basis, score_gaussian(response, parents, basis, scores)

    def _run_generalised(
        self, child: int, parents: np.ndarray, terms: int
    ) -> tuple[np.ndarray, Basis, Fit]:
        weights, outputs = self._weights(child), self._outputs(child)
        counts = frequencies = np.empty(0)
        if (likelihood := self._responses[child].likelihood) == MULTINOMIAL:
            likelihood = BINOMIAL if outputs == 1 else MULTINOMIAL
        else:
            values = self._design.terms(child)[0]
            totals: np.ndarray = np.bincount(self._design.codes[child], weights)
            counts, frequencies = values[values > 0], totals[values > 0]
        bayesian, coupling = self._score == "mlik", output_coupling(outputs)
        response = Child(
            int(child), likelihood, outputs, coupling, weights, counts, frequencies, bayesian
        )
        warm = empty_starts(parents.shape[1], outputs, terms, len(weights))
        basis, fit = empty_basis(terms, len(weights)), empty_fit(outputs, terms, len(weights))
        scores = np.zeros(len(parents))
        if outputs:
            score_generalised(self.coding(child)[1], response, parents, warm, basis, fit, scores)
        return scores, basis, fit

    def _run_separated(self, child: int, parents: np.ndarray) -> Mode:
        weights = self._weights(child)
        rows = np.flatnonzero(weights)
        return fit_separated(
            self.coding(child)[1].matrix(parents[parents >= 0], rows).T,
            self._design.codes[child, rows],
            weights[rows],
            self._design.sizes[child],
            self._score == "mlik",
        )

    def _weights(self, child: int) -> np.ndarray:
        return self._design.repeats * (self._design.intervened != child)

    def _outputs(self, child: int) -> int:
        # A categorical child has a predictor for each level after the first: as many as its terms.
        return int(self._widths[child])
