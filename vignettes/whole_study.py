# %% [markdown]
# # A whole study
#
# From a spreadsheet to a paper's table and figure. The study is simulated, so that its answer can
# be checked: 1,200 calves in 40 herds, with yes/no findings, a count, a rating, measurements and
# blanks. The question is how much weight an infection costs. The true answer is 7 kg.

# %%
from pathlib import Path

import numpy as np
import pandas as pd

import mcmcdag as md

rng = np.random.default_rng(1)
n, herds = 1200, 40
herd = np.arange(n) % herds


def of_herd(sd):
    """Herds differ in ways that nobody recorded."""
    return rng.normal(0, sd, herds)[herd]


def happens(log_odds):
    return rng.random(n) < 1 / (1 + np.exp(-log_odds))


age = rng.uniform(2, 20, n)
vaccinated = happens(0.15 * age - 1.5 + of_herd(0.5))
worms = rng.poisson(np.exp(0.9 + of_herd(0.3)))
infected = happens(0.45 * worms - 1.6 * vaccinated - 0.8 + of_herd(0.5))
cough = happens(2.2 * infected - 1.6 + of_herd(0.5))
weight = 45 + 3 * age - 7 * infected + of_herd(5) + rng.normal(0, 7, n)
coat = 1 + np.digitize(-0.3 * worms + of_herd(0.4) + rng.normal(size=n), [-2, -1.2, -0.4, 0.5])

# %% [markdown]
# ## The file
#
# We save it as people do: with a title, semicolons and decimal commas, a running number, and "yes"
# spelt in two ways. Some calves were not rated, and some not weighed, most often the young.

# %%
calves = pd.DataFrame(
    {
        "calf_id": np.arange(1, n + 1),
        "herd": [f"H{number:02}" for number in herd],
        "age": age.round(1),
        "vaccinated": np.where(vaccinated, rng.choice(["yes", "yes", "Yes"], n), "no"),
        "worms": worms,
        "infected": np.where(infected, "yes", "no"),
        "cough": np.where(cough, "yes", "no"),
        "weight": np.where(happens(-1 - 0.15 * age), np.nan, weight.round(1)),
        "coat": pd.Series(coat, dtype="Int64").mask(rng.random(n) < 0.05),
    }
)
text = calves.to_csv(sep=";", decimal=",", na_rep="NA", index=False, lineterminator="\n")
Path("calves.csv").write_text("Calf health survey\n\n" + text)
data = md.read_table("calves.csv")
data.head()

# %% [markdown]
# ## What we know beforehand
#
# Calves of one herd are alike, so `herd` groups the rows. Counts are never guessed, so we declare
# `worms`. Nothing in the study changes a calf's age, and vaccination came before any illness. We
# leave the order of the rest to the data.
#
# Read the audit before the results. It says what became of the running number, the two spellings,
# the rating and the blanks. No calf is dropped: the run treats each blank as one more unknown.

# %%
cache = md.score_cache(
    data,
    groups="herd",
    kinds={"worms": "poisson"},
    tiers=[["age"], ["vaccinated"], ["worms", "infected", "cough", "weight", "coat"]],
)
print(cache.audit)

# %% [markdown]
# ## The posterior, and what holds
#
# The run goes on until its chains agree. That vouches for the computation, not for the model. So we
# repeat the analysis on halves of the herds and under nearby models, and see which findings hold.

# %%
post = md.sample(cache, seed=1)
print(post.verdict.message)
stability = md.stability(post, data)
print(stability)

# %% [markdown]
# ## Does the model describe the data?
#
# The averaged network gives every graph its parameters. A variable that it described badly would be
# named here, and its bar would be coloured.

# %%
average = md.fit(post, data)
check = md.check_fit(average, data)
print(check.verdict)
md.plots.fit(check)

# %% [markdown]
# ## The paper's figure
#
# Hollow heads are directions that our tiers imposed, and filled ones are findings. A line without a
# head is a link whose direction the data leave open.

# %%
figure = md.plots.dag(post, stability=stability, network=average)
figure.savefig("figure-1.pdf")
figure  # noqa: B018

# %% [markdown]
# ## The paper's table
#
# Each link, with its size and a 90% interval, and what may be said of it.

# %%
sizes = average.coefficients().set_index(["parent", "child"])
table = stability.table.query("probability >= 0.5")[["a", "b", "probability", "link", "direction"]]
table = table.join(sizes[["size", "lower", "upper", "measure"]], on=["a", "b"])
table.to_csv("table-2.csv", index=False)
table.round(2)

# %% [markdown]
# ## The study's question
#
# Infected calves are younger, since fewer of the young are vaccinated, so the plain difference in
# weight overstates the harm. The effect adjusts for that in each graph. To read it as cause and
# effect, one must still assume that no common cause went unmeasured.

# %%
means = data.groupby("infected")["weight"].mean()
print(f"Plain difference: {means['yes'] - means['no']:.1f} kg\n")
effect = average.effect("infected", "weight")
print(effect)
md.plots.effect(effect)

# %% [markdown]
# ## Handing it on
#
# The report is one file with all of the above, a description of the variables, the sampler's checks
# and a methods paragraph. `md.load` opens the saved results again.

# %%
md.report(
    post,
    "calves.html",
    data=data,
    stability=stability,
    network=average,
    effects=[effect],
    title="Calf health survey",
)
post.save("posterior.nc")
stability.save("stability.nc")

# %% [markdown]
# The same analysis, and its report, come from one command:
#
# ```sh
# mcmcdag sample calves.csv --out calves --seed 1 --groups herd --kinds worms=poisson \
#     --tier age --tier vaccinated --tier worms,infected,cough,weight,coat --effect infected weight
# ```
