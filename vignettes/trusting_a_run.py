# %% [markdown]
# # Trusting a run
#
# A chain that is stuck looks healthy: its trace is flat, and its errors are small. This table has
# twelve continuous variables with strong effects, few enough for the exact answer to be known.

# %%
import warnings

import numpy as np
import pandas as pd

import mcmcdag as md

rng = np.random.default_rng(0)
values = rng.normal(size=(20_000, 12))
for child in range(1, 12):
    parents = rng.choice(child, min(child, 4), replace=False)
    values[:, child] += values[:, parents] @ rng.uniform(-1.2, 1.2, len(parents))
cache = md.score_cache(
    pd.DataFrame(values, columns=list("ABCDEFGHIJKL")), score="bge", max_parents=3
)
exact = md.exact_posterior(cache)


def largest_error(post):
    return (post.edge_probabilities() - exact.edge_probabilities()).abs().max(axis=None)


# %% [markdown]
# ## The classic chain sticks
#
# Four chains take a million steps each. The run warns that it has not converged; we print the
# same words from its verdict.

# %%
with warnings.catch_warnings(action="ignore", category=md.ConvergenceWarning):
    classic = md.sample(
        cache,
        moves={"mc3": 0.94, "rev": 0.03, "mbr": 0.03},
        temperatures=1,
        burn_in=100_000,
        draws=2000,
        thin=500,
        seed=1,
    )
print(classic.verdict.message)
print(f"Largest error: {largest_error(classic):.2f}")

# %%
md.plots.trace(classic)

# %% [markdown]
# Taken alone, a flat trace would pass. Only the comparison shows that the chains sit in different
# modes, where an edge can be certain in one and absent in another.

# %%
md.plots.convergence(classic, exact=exact)

# %% [markdown]
# ## The default gets it right

# %%
post = md.sample(cache, seed=1)
print(post.verdict.message)
print(f"Largest error: {largest_error(post):.3f}")

# %%
md.plots.convergence(post, exact=exact)

# %% [markdown]
# The chains agree with each other and with the exact probabilities. With more than 20 nodes there
# is no exact answer to consult, and the verdict is what to go by: check `post.converged` before
# you quote a number.
