# %% [markdown]
# # A first run
#
# We simulate 5,000 patients of the chest clinic of Lauritzen and Spiegelhalter (1988), and ask
# which edges the table supports.

# %%
import mcmcdag as md

data = md.datasets.asia()
cache = md.score_cache(data, max_parents=2)
print(cache)

# %% [markdown]
# ## A plain run
#
# The cache holds the score of every parent set. `sample` draws graphs from it until its chains
# agree, and the summary opens with that verdict.

# %%
post = md.sample(cache, seed=1)
print(post.summary())

# %%
md.plots.dag(post)

# %% [markdown]
# The edges into `either` and `dysp` are all but certain. The directions around `smoke` are not,
# since graphs that turn those edges round fit equally well. The link between `asia` and `tub` is
# real, but concerns too few patients to show.
#
# ## The exact optimum, and the graphs beside it

# %%
best = md.best_dag(cache)
print(best)
print(md.compare(post.best, best))

# %%
md.plots.diversity(post)

# %% [markdown]
# The most frequent graph holds only a quarter of the posterior, and two others tie with it. That
# is the reason to report edge probabilities, and not one graph.
#
# ## Flat heating and its bias
#
# Heating samples the posterior raised to a power. The chain roams further, but its frequencies are
# no longer probabilities. Importance resampling corrects them, at the cost of some draws.

# %%
exact = md.exact_posterior(cache).edge_probabilities()
heated = md.sample(cache, heating=0.6, draws=10_000, seed=1)
corrected = heated.reweighted()
for name, result in {"plain": post, "heated": heated, "reweighted": corrected}.items():
    error = (result.edge_probabilities() - exact).abs().max(axis=None)
    print(f"{name:>10}: largest error {error:.3f}")
print(corrected)

# %% [markdown]
# ## Scheduled heating
#
# A schedule starts hot and ends at the posterior, so it leaves no bias. Here it leads the classic
# chain of MC3, REV and MBR moves. The heated steps are burn-in, and appear only in the plots.

# %%
scheduled = md.sample(
    cache,
    moves={"mc3": 0.94, "rev": 0.03, "mbr": 0.03},
    temperatures=1,
    heating_steps=20_000,
    seed=1,
)
md.plots.heating(scheduled)

# %%
md.plots.trace(scheduled, optimum=best)
