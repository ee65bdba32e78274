"""What may be said of each link of a run, from its probabilities and its constraints alone."""

import numpy as np
import pandas as pd

from mcmcdag.posterior.posterior import Posterior

SURE = 0.9
# What is said of a link or of its direction. Only reruns can make "probable" firm or fragile.
IMPOSED, PROBABLE, FIRM, FRAGILE = "imposed", "probable", "firm", "fragile"
UNCERTAIN, OPEN = "uncertain", "open"


def link_claims(post: Posterior) -> pd.DataFrame:
    """Return `link_table` with two more columns, `link` and `direction`.

    A link is imposed, probable or uncertain. A direction is imposed if the constraints forbid its
    reverse, probable if it is sure and most draws compel it, and otherwise open.
    """
    table, rules = post.link_table(), post.run.cache.constraints.resolve(post.nodes)
    first, second = (pd.Index(post.nodes).get_indexer(table[end]) for end in "ab")
    reversible = rules.optional[second, first] & (rules.room[first] > 0)
    retained = rules.required[first, second]
    probable = (table["forward"] >= SURE) & (table["compelled_forward"] > table["forward"] / 2)
    return table.assign(
        link=np.select([retained, table["probability"] >= SURE], [IMPOSED, PROBABLE], UNCERTAIN),
        direction=np.select([retained | ~reversible, probable], [IMPOSED, PROBABLE], OPEN),
    )
