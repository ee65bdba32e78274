"""CPU time a family for the regression scores, on one core, coding the table included."""

import itertools
from functools import partial

import numpy as np

from benchmarks.common import best_time, shared, show
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.models.scores.glm_scorer import RegressionScorer
from mcmcdag.models.spec import ModelSpec

# The table, its parent limit and its declared kinds.
STUDIES = [
    ("asia", 3, {}),
    ("ex1", 2, {"p1": "poisson", "p2": "poisson"}),
    ("adg", 3, {"wormCount": "negbinomial", "farm": "categorical"}),
    ("fcv", 4, {"GroupSize": "poisson"}),
    ("var33", 3, {}),
]
# Microseconds a family for mlik in abn 3.1.13, from a separate run on an AMD EPYC.
ABN = {("asia", "mlik"): 4100, ("ex1", "mlik"): 3900}


def parent_sets(nodes, child, limit):
    others = [node for node in range(nodes) if node != child]
    sets = sorted(
        each for size in range(limit + 1) for each in itertools.combinations(others, size)
    )
    return np.array([[*each, *[-1] * (limit - len(each))] for each in sets], np.int16)


def score_all(table, score, families):
    scorer = RegressionScorer(table, ModelSpec.of(table, score, 1, True, "drop", None))
    return np.concatenate([scorer.score(child, sets) for child, sets in enumerate(families)])


def main():
    rows = []
    for (name, limit, kinds), score in itertools.product(STUDIES, ("mlik", "glm-bic")):
        table = prepare_dataset(shared(f"data/{name}.csv"), kinds=kinds)
        nodes = len(table.names)
        work = partial(
            score_all, table, score, [parent_sets(nodes, v, limit) for v in range(nodes)]
        )
        scores = work()
        microseconds = 1e6 * best_time(work) / len(scores)
        rows.append(
            {
                "table": name,
                "score": score,
                "parents": limit,
                "families": len(scores),
                "failed": np.isnan(scores).sum(),
                "µs a family": microseconds,
                "times abn (recorded)": ABN.get((name, score), np.nan) / microseconds,
            }
        )
    show("Regression scores; abn was timed in a separate run, so its ratio is a guide", rows)


if __name__ == "__main__":
    main()
