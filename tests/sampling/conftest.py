import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.datasets import asia


@pytest.fixture(scope="session")
def cache():
    return md.score_cache(asia(2000), score="bdeu", max_parents=3)


@pytest.fixture(scope="session")
def trapped():
    """Modes that single-edge steps cannot join: three nodes that matter only all together.

    Whichever of them is the child of the other two, the graph gains thousands.
    """
    rows = [
        (node, parents, 3000.0 + extra if len(parents) == 2 else -60.0 * len(parents))
        for node, others, extra in [("a", "bc", 0.0), ("b", "ac", 0.5), ("c", "ab", 1.0)]
        for parents in [(), (others[0],), (others[1],), tuple(others)]
    ]
    frame = pd.DataFrame(rows, columns=["node", "parents", "score"])
    return md.ScoreCache.from_frame(frame, prior="uniform")
