# %% [markdown]
# # From data to a prediction and an effect
#
# A small study rarely settles its graph. Here we carry that doubt into the answers, by averaging
# them over the posterior. The patients are simulated, so the truth is known:
#
# - Age lowers exercise and raises blood pressure.
# - An hour of exercise a week lowers blood pressure by 1.5 mmHg.
# - Blood pressure causes heart disease.
# - Older people take more vitamins, which do nothing.

# %%
import numpy as np
import pandas as pd

import mcmcdag as md


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(55, 10, rows)
    exercise = 6 - 0.08 * (age - 55) + rng.normal(0, 1.5, rows)
    vitamins = rng.random(rows) < 1 / (1 + np.exp(-(age - 55) / 6))
    pressure = 135 + 0.7 * (age - 55) - 1.5 * (exercise - 6) + rng.normal(0, 7, rows)
    disease = rng.random(rows) < 1 / (1 + np.exp(-(pressure - 140) / 6))
    return pd.DataFrame(
        {
            "age": age,
            "exercise": exercise,
            "vitamins": np.where(vitamins, "yes", "no"),
            "pressure": pressure,
            "disease": np.where(disease, "yes", "no"),
        }
    )


data, new = patients(200, seed=0), patients(1000, seed=1)
data.head()

# %% [markdown]
# ## Sample the graphs
#
# Observations alone seldom give directions, so we state what we know: nothing causes age, and
# habits were recorded before blood pressure, which was measured before any diagnosis.

# %%
tiers = [["age"], ["exercise", "vitamins"], ["pressure"], ["disease"]]
post = md.sample(md.score_cache(data, tiers=tiers), seed=1)
md.plots.edges(post)

# %% [markdown]
# ## One graph
#
# `fit` with a DAG gives one network. With numeric columns each node is a regression, in the units
# of the data.

# %%
best = md.fit(post.best, data)
best.cpd("pressure")

# %% [markdown]
# ## All the graphs
#
# `fit` with the posterior answers the same questions on average. This is the risk of a
# 65-year-old whose other values are unknown, with a 90% credible interval.

# %%
average = md.fit(post, data)
average.query("disease", {"age": 65}, interval=0.9)

# %% [markdown]
# `predict` does that for each row of a table, and sums out blanks. The first patient's blood
# pressure is missing here, so the prediction falls back on the other columns.

# %%
few = new.head(4).assign(pressure=[np.nan, *new["pressure"][1:4]])
risk = average.predict(few, "disease", interval=0.9).xs("yes", axis=1, level="disease")
few.join(risk).round(2)

# %% [markdown]
# The log-likelihood of new patients compares the two models; higher is better. They are close
# here, because one graph holds most of the posterior. Averaging gains more where none does.

# %%
pd.Series({"best graph": best.log_likelihood(new), "average": average.log_likelihood(new)})

# %% [markdown]
# ## Effects
#
# What would an hour more of exercise do to blood pressure? The average estimates the effect in
# every graph, even in one that lacks the edge, and says what share of the graphs have no path.

# %%
effect = average.effect("exercise", "pressure")
print(effect)

# %%
md.plots.effect(effect)

# %% [markdown]
# ## Seeing is not doing
#
# Vitamin takers have more heart disease, because they are older.

# %%
{
    taken: round(float(average.query("disease", {"vitamins": taken})["yes"]), 2)
    for taken in ("no", "yes")
}

# %% [markdown]
# Handing out vitamins would most likely change nothing. The interval shows how large an effect
# the data still allow.

# %%
average.effect("vitamins", "disease")

# %% [markdown]
# That answer depends on having measured age. Without it, the graph can only explain the
# association by a path from vitamins to disease, and the same analysis finds a harm that does not
# exist. No amount of data, and no averaging, protects against a cause that is not in the table.

# %%
blind = data.drop(columns="age")
post_blind = md.sample(md.score_cache(blind, tiers=tiers[1:]), seed=1)
md.fit(post_blind, blind).effect("vitamins", "disease")
