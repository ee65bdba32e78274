# %% [markdown]
# # A study with mixed data
#
# From a spreadsheet to a report that can be handed on. The study is simulated, so that its answer
# can be checked: 600 calves, with binary, three-level, count and continuous variables.

# %%
from pathlib import Path

import numpy as np
import pandas as pd

import mcmcdag as md

rng = np.random.default_rng(1)
n = 600


def happens(log_odds):
    return rng.random(n) < 1 / (1 + np.exp(-log_odds))


breed = rng.choice(["Angus", "Holstein", "Jersey"], n)
age = rng.uniform(2, 20, n)
outdoors = happens(1.5 * (breed == "Angus") - 0.5)
vaccinated = happens(0.15 * age - 1.5)
worms = rng.poisson(np.exp(0.2 + 0.9 * outdoors))
infected = happens(0.35 * worms - 1.4 * vaccinated - 0.6)
cough = happens(2.2 * infected - 1.6)
weight = 45 + 5 * age - 9 * (breed == "Jersey") - 7 * infected + rng.normal(0, 7, n)
truth = md.DAG.from_string(
    "[breed][age][outdoors|breed][vaccinated|age][worms|outdoors][infected|worms:vaccinated]"
    "[cough|infected][weight|age:breed:infected]"
)

# %% [markdown]
# ## The file
#
# We save it as people do: with a title, semicolons and decimal commas, a running number, a few
# missing weights, and "yes" spelt in two ways.

# %%
calves = pd.DataFrame(
    {
        "calf_id": np.arange(1, n + 1),
        "breed": breed,
        "age": age.round(1),
        "outdoors": np.where(outdoors, "yes", "no"),
        "vaccinated": np.where(vaccinated, rng.choice(["yes", "yes", "Yes"], n), "no"),
        "worms": worms,
        "infected": np.where(infected, "yes", "no"),
        "cough": np.where(cough, "yes", "no"),
        "weight": np.where(rng.random(n) < 0.02, np.nan, weight.round(1)),
    }
)
text = calves.to_csv(sep=";", decimal=",", na_rep="NA", index=False, lineterminator="\n")
Path("calves.csv").write_text("Calf health survey\n\n" + text)
data = md.read_table("calves.csv")
data.head()

# %% [markdown]
# ## What we know beforehand
#
# Counts are never guessed, so we declare `worms`. Nothing in the study can change a calf's breed or
# age, so those have no parents. Housing and vaccination come before health.
#
# The audit shows what was done with the table: the running number is left out, the two spellings
# are merged, and the missing weights are imputed.

# %%
cache = md.score_cache(
    data,
    kinds={"worms": "poisson"},
    max_parents=dict.fromkeys(data.columns, 5) | {"breed": 0, "age": 0},
    tiers=[["outdoors", "vaccinated"], ["worms", "infected", "cough", "weight"]],
)
print(cache.audit)

# %% [markdown]
# ## How many parents?
#
# The sweep reuses these scores under each lower limit. The answer stops changing at three, which is
# the number of parents that `weight` really has.

# %%
sweep = md.parent_limit_sweep(cache)
print(sweep)
md.plots.sweep(sweep)

# %% [markdown]
# ## The posterior
#
# The run goes on until its chains agree. The summary would name any node that the limit held back.
# `weight` reaches it, but the data support no more parents.

# %%
chosen = cache.limited(sweep.limit)
post = md.sample(chosen, seed=1)
print(post.summary())
md.plots.dag(post)

# %% [markdown]
# The consensus graph is the true one. With eight variables the exact posterior is cheap, and the
# sampled probabilities lie on it.

# %%
print("Distance from the true graph:", md.compare(post.consensus(), truth).hamming)
exact = md.exact_posterior(chosen)
md.plots.convergence(post, exact)

# %% [markdown]
# ## The study's question
#
# Does housing bear on infection, and if so, is it only by way of the worms? Nearly every draw has
# a path from one to the other, and few have a direct edge. To read that as cause and effect, one
# must also assume that no common cause was left unmeasured.

# %%
path = post.path("outdoors", "infected")
print("A path:", post.probability(path))
print("A direct edge, given a path:", post.probability(post.edge("outdoors", "infected"), path))

# %% [markdown]
# ## Handing it on
#
# The report is one file with the verdict, the audit, the figures, a sortable table of edges and a
# methods paragraph. `md.load` opens the saved posterior again.

# %%
md.report(post, "calves.html", title="Calf health survey", exact=exact)
post.save("calves.nc")

# %% [markdown]
# The same draws, and their report, come from one command:
#
# ```sh
# mcmcdag sample calves.csv --out calves --seed 1 --kinds worms=poisson --no-parents breed,age \
#     --tier outdoors,vaccinated --tier worms,infected,cough,weight
# ```
