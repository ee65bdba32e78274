"""Small tables for the regression tests, and a slow obvious statement of mlik."""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

from mcmcdag.data.audit import Audit
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import KINDS
from mcmcdag.models.scores.glm import RegressionFitter
from mcmcdag.models.scores.glm_scorer import RegressionScorer
from mcmcdag.models.spec import ModelSpec

SCORES = ("mlik", "glm-bic", "glm-aic", "glm-mdl")


def table(*columns, intervened=None):
    """Build a table from pairs of a kind, or a number of levels, and values."""
    counted = [not isinstance(kind, str) for kind, _ in columns]
    pairs = list(zip(counted, columns, strict=True))
    return Dataset(
        tuple(f"v{position}" for position in range(len(columns))),
        tuple(KINDS["categorical" if flag else kind] for flag, (kind, _) in pairs),
        tuple(tuple(range(kind)) if flag else () for flag, (kind, _) in pairs),
        tuple(np.asarray(values, int if flag else float) for flag, (_, values) in pairs),
        np.full(len(columns[0][1]), -1) if intervened is None else intervened,
        audit=Audit((), {}, len(columns[0][1]), len(columns[0][1])),
    )


def columns_of(data):
    kinds = [len(levels) or kind.name for kind, levels in zip(data.kinds, data.levels, strict=True)]
    return list(zip(kinds, data.columns, strict=True))


def from_frame(frame, **kinds):
    columns = []
    for name, values in frame.items():
        kind = kinds.get(name, "categorical" if values.nunique() <= 10 else "continuous")
        codes, levels = pd.factorize(values, sort=True)
        columns.append((len(levels), codes) if kind == "categorical" else (kind, values))
    return table(*columns)


def mixed(rows=700, seed=0):
    """Binary, three-level, continuous, Poisson and negative binomial columns, all dependent."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=rows)
    return table(
        (2, hidden + rng.logistic(size=rows) > 0),
        (3, np.digitize(hidden + rng.logistic(size=rows), [-1, 0.7])),
        ("continuous", 20 + 4 * (hidden + rng.normal(size=rows))),
        ("poisson", rng.poisson(np.exp(1 + hidden / 3))),
        ("negbinomial", rng.poisson(np.exp(1.5 + hidden / 2) * rng.gamma(2, 1 / 2, rows))),
    )


def padded(sets, width=4):
    return np.array([[*each, *[-1] * (width - len(each))] for each in sets], np.int16)


def parent_sets(data, child, limit):
    others = [each for each in range(len(data.names)) if each != child]
    return sorted(
        each for size in range(limit + 1) for each in itertools.combinations(others, size)
    )


def scorer_of(data, name, standardize):
    return RegressionScorer(data, ModelSpec.of(data, name, 1, standardize, "drop", None))


def fitter_of(data, standardize=True):
    return RegressionFitter(data, ModelSpec.of(data, "mlik", 1, standardize, "drop", None))


def score(data, child, parents, name="mlik", standardize=True):
    return scorer_of(data, name, standardize).score(child, padded([parents]))[0]


def all_scores(data, limit, name="mlik", standardize=True):
    scorer = scorer_of(data, name, standardize)
    families = [padded(parent_sets(data, child, limit)) for child in range(len(data.names))]
    return np.array([scorer.score(child, sets) for child, sets in enumerate(families)])


def dummies(data, parents):
    """The intercept, numeric parents as they are, and each level against the first."""
    terms = [np.ones((data.rows, 1))]
    for parent in parents:
        column, levels = data.columns[parent], len(data.levels[parent])
        terms.append(np.eye(levels)[column, 1:] if levels else column[:, None])
    return np.hstack(terms)


def statsmodels_fit(data, child, parents):
    import statsmodels.api as sm

    response, terms, kind = data.columns[child], dummies(data, parents), data.kinds[child].name
    if kind == "continuous":
        return sm.OLS(response, terms).fit()
    if kind == "negbinomial":
        start = sm.NegativeBinomial(response, terms).fit(disp=0, maxiter=500).params
        return sm.NegativeBinomial(response, terms).fit(start, method="newton", disp=0)
    return (sm.Poisson if kind == "poisson" else sm.MNLogit)(response, terms).fit(disp=0)


def log_joint(data, child, parents, points):
    """The log likelihood plus log prior of unstandardised data, at rows of parameters.

    Parameters are coefficients of `dummies`, output by output, then any log dispersion.
    """
    from scipy.linalg import block_diag

    def against_first(levels):
        return 500 * (np.eye(levels - 1) + 1)

    # Levels have independent effects of variance 500 around a centre that is the intercept.
    sizes = [len(data.levels[parent]) or 2 for parent in parents]
    covariance = block_diag(1000.0, *map(against_first, sizes))
    to_first = np.eye(len(covariance))
    response, terms, kind = data.columns[child], dummies(data, parents), data.kinds[child].name
    # For the children that abn has, the centre of a binary parent is its first level.
    fewest = 2 if kind == "negbinomial" or len(data.levels[child]) > 2 else 3
    shifts = [
        -(len(data.levels[each]) >= fewest) / size
        for each, size in zip(parents, sizes, strict=True)
    ]
    to_first[0, 1:] = np.repeat(shifts, np.array(sizes, int) - 1)
    outputs = (len(data.levels[child]) or 2) - 1
    covariance = np.kron(against_first(outputs + 1) / 1000, to_first @ covariance @ to_first.T)
    coefficients = points[:, : len(covariance)]
    total = stats.multivariate_normal(cov=covariance).logpdf(coefficients)
    predictors = coefficients.reshape(len(points), outputs, -1) @ terms.T
    if kind == "categorical":
        chances = special.log_softmax(np.insert(predictors, 0, 0, axis=1), axis=1)
        return total + chances[:, response, np.arange(data.rows)].sum(axis=1)
    if kind == "poisson":
        return total + stats.poisson.logpmf(response, np.exp(predictors[:, 0])).sum(axis=1)
    dispersion, predictor = np.exp(points[:, -1:]), predictors[:, 0]
    if kind == "continuous":
        total += stats.expon.logpdf(dispersion[:, 0], scale=1 / 5e-5) + points[:, -1]
        return total + stats.norm.logpdf(response, predictor, dispersion**-0.5).sum(axis=1)
    cells = stats.nbinom.logpmf(response, dispersion, dispersion / (dispersion + np.exp(predictor)))
    return total + stats.logistic.logpdf(points[:, -1]) + cells.sum(axis=1)
