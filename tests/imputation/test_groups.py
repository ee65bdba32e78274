"""Blanks in grouped tables, against the complete table and against refitting each imputation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.imputation.given_graphs import impute_given
from mcmcdag.imputation.pooled_fits import fit_with_blanks
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec
from mcmcdag.reporting.methods import methods_paragraph
from tests.mcmc.harness import sample_quietly

DAG = "[trait][y|trait][z|y]"
CHAIN = np.array([[[-1], [0], [1]]], np.int16)


def farms(seed, binary, effect, count=60, size=12):
    """Return a table in which a trait acts on y and y on z, and the rows of 30% of its farms."""
    rng, farm = np.random.default_rng(seed), np.arange(count * size) // size
    trait = rng.choice([0.0, 2.0], count) if binary else rng.normal(size=count)
    y, z = rng.normal(0, 0.5, (2, count))[:, farm] + rng.normal(size=(2, len(farm)))
    y += effect * trait[farm]
    shown = np.where(trait, "yes", "no") if binary else trait
    table = pd.DataFrame({"trait": shown[farm], "y": y, "z": z + y / 2, "farm": farm})
    return table, (rng.random(count) < 0.3)[farm]


def without(table, column, rows):
    return table.assign(**{column: table[column].mask(rows)})


def prepared(table, **options):
    return prepare_dataset(table, cases=CaseOptions("farm", None, None, True), **options)


def effect_of_trait(table):
    return md.fit(DAG, table, groups="farm").cpd("y").to_frame().iloc[1]


def links(table):
    post = sample_quietly(md.score_cache(table, groups="farm"), seed=0, precision=0.03)
    edges = post.edge_probabilities()
    return edges + edges.T


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("effect", [0.3, 1.5])
def test_a_trait_that_whole_groups_lack_keeps_its_effect(binary, effect):
    gaps, errors = [], []
    for seed in range(4):
        table, lacking = farms(seed, binary, effect)
        whole, imputed = map(effect_of_trait, (table, without(table, "trait", lacking)))
        dropped = effect_of_trait(table[~lacking])
        gaps.append(imputed["estimate"] - whole["estimate"])
        errors.append(dropped["se"] ** 2 - whole["se"] ** 2)
        assert 0.9 * whole["se"] < imputed["se"] < 1.25 * dropped["se"]
    # Dropping those groups would stray from the whole table's estimate by this standard error.
    assert abs(np.mean(gaps)) < 3 * np.sqrt(np.mean(errors) / len(gaps))


def test_drawing_a_trait_row_by_row_would_weaken_its_effect(monkeypatch):
    table, lacking = farms(0, True, 1.5)
    monkeypatch.setattr("mcmcdag.imputation.given_graphs.blank_traits", lambda _: np.False_)
    found, whole = map(effect_of_trait, (without(table, "trait", lacking), table))
    assert found["estimate"] < whole["estimate"] - 2 * whole["se"]


def test_an_unrelated_trait_gains_no_links_from_its_blanks():
    found = []
    for seed in range(6):
        table, lacking = farms(seed, True, 0)
        found.append(links(without(table, "trait", lacking)).loc["trait", ["y", "z"]].mean())
    # The prior gives each link a half, and groups that show no link must count against it.
    assert np.mean(found) < 0.4


@pytest.mark.parametrize("column", ["t0", "y"])
def test_half_the_groups_lacking_a_column_makes_few_more_false_links(column, monkeypatch):
    def false_links(dropped=False):
        total = 0
        for seed in range(25):
            rng, farm = np.random.default_rng(seed), np.arange(240) // 4
            *traits, y = rng.normal(size=(6, 60))[:, farm]
            table = pd.DataFrame({f"t{at}": own for at, own in enumerate(traits)})
            table = table.assign(y=y + rng.normal(size=240), farm=farm)
            table = without(table, column, (rng.random(60) < 0.5)[farm])
            cache = md.score_cache(table.dropna() if dropped else table, groups="farm")
            edges = md.exact_posterior(cache).edge_probabilities()
            total += ((edges + edges.T)[column] > 0.5).sum()
        return total

    # The counts are about Poisson.
    limit = (fair := false_links(dropped=True)) + 2 * np.sqrt(fair + 1) + 1
    assert false_links() <= limit
    monkeypatch.setattr("mcmcdag.imputation.pilot._weak_links", lambda count: [True] * count)
    monkeypatch.setattr("mcmcdag.imputation.unseen_groups._SURE_GAIN", -np.inf)
    assert false_links() > limit


def test_a_state_that_seldom_changes_keeps_its_effect_and_is_no_trait():
    rng, (subject, visit) = np.random.default_rng(0), np.divmod(np.arange(900), 6)
    changed = (rng.random(150) < 0.4)[subject] & (visit >= rng.integers(1, 6, 150)[subject])
    state = (rng.random(150) < 0.5)[subject] ^ changed
    y = 1.5 * state + 2 * rng.normal(size=150)[subject] + rng.normal(size=900)
    table = pd.DataFrame({"state": np.where(state, "yes", "no"), "y": y, "farm": subject})
    assert not prepared(without(table, "state", visit >= 2)).known_traits
    table = without(table, "state", rng.random(900) < 0.3)
    imputed, dropped = (
        md.fit("[state][y|state]", own, groups="farm").cpd("y").to_frame().iloc[1]
        for own in (table, table.dropna())
    )
    assert imputed["estimate"] == pytest.approx(dropped["estimate"], abs=1.5 * dropped["se"])


def test_scattered_blanks_hide_no_trait_that_has_slips():
    found = 0
    for seed in range(20):
        rng, farm = np.random.default_rng(seed), np.arange(400) // 4
        trait = (farm < 15) ^ np.isin(np.arange(400), rng.choice(400, 3))
        table = pd.DataFrame({"trait": trait, "y": rng.normal(size=400), "farm": farm})
        table = without(table.astype({"trait": str}), "trait", rng.random(400) < 0.4)
        found += "trait" in prepared(table).known_traits
    assert found >= 18


def test_counted_rows_outvote_a_slip():
    rows = [(farm, "ab"[farm % 2], "p", 20) for farm in range(30)]
    rows = [(1, "a", "q", 1), *rows, *((farm, None, "q", 15) for farm in range(30))]
    table = pd.DataFrame(rows, columns=["farm", "trait", "y", "cases"])
    data = prepare_dataset(table, cases=CaseOptions("farm", "cases", None, True))
    assert data.blank is None
    assert np.bincount(data.columns[0], data.weights).tolist() == [15 * 35 + 1, 15 * 35]


def test_one_blank_leaves_the_size_of_a_count_as_it_was():
    rng, farm = np.random.default_rng(0), np.arange(600) // 4
    x = rng.normal(size=600)
    mean = np.exp(1 + x / 2 + 0.75 * rng.normal(size=150)[farm])
    table = pd.DataFrame({"x": x, "y": rng.negative_binomial(3, 3 / (3 + mean)), "farm": farm})
    whole, blanked = (
        md.fit("[x][y|x]", own, groups="farm", kinds={"y": "negbinomial"}).cpd("y").dispersion
        for own in (table, without(table, "x", np.arange(600) == 0))
    )
    assert blanked == pytest.approx(whole, rel=0.05)


@pytest.mark.parametrize("binary", [True, False])
def test_a_slip_beside_the_blanks_leaves_a_trait_its_link(binary):
    table, lacking = farms(0, binary, 1)
    table = without(table, "trait", lacking)
    seen = table["trait"].dropna()
    table.loc[seen.index[0], "trait"] = seen[seen != seen.iloc[0]].iloc[0]
    assert links(table).loc["trait", "y"] > 0.9


def test_the_methods_say_that_a_trait_was_not_redrawn():
    table, lacking = farms(0, True, 1)
    table = without(without(table, "trait", lacking), "z", np.arange(len(table)) % 7 == 0)
    post = sample_quietly(md.score_cache(table, groups="farm"), seed=0, precision=0.05)
    assert "For the groups that lack trait, scores were averaged" in methods_paragraph(post)


def test_groups_that_lack_a_number_get_means_that_follow_the_rest(monkeypatch):
    table, lacking = farms(0, False, 1.5, count=100)
    data = prepared(without(table, "y", lacking))

    def slope_on_the_truth():
        imputed = impute_given(data, "auto", 1.0, True, CHAIN, 0)[1].imputations[1].mean(axis=0)
        means = table[lacking].assign(imputed=imputed).groupby("farm")[["y", "imputed"]].mean()
        return np.polyfit(means["y"], means["imputed"], 1)[0]

    # The trait and z explain over nine tenths of the variance of those means.
    assert slope_on_the_truth() > 0.75
    monkeypatch.setattr("mcmcdag.imputation.unseen_groups._FEWEST_ROWS", np.inf)
    assert slope_on_the_truth() < 0.5


@pytest.mark.parametrize("kind", ["normal", "skewed", "rating", "binary", "count"])
def test_pooling_with_intercepts_agrees_with_fitting_each_imputation(kind):
    rng, farm = np.random.default_rng(0), np.arange(600) // 20
    x, noise = rng.normal(size=(2, 600))
    mean = x + 2 * rng.normal(size=30)[farm]
    y = {
        "normal": mean + noise,
        "skewed": np.exp((mean + noise) / 2),
        "rating": np.searchsorted([-2, -1, 0, 1, 2], mean + noise),
        "binary": mean + noise > 0,
        "count": rng.poisson(np.exp(mean / 2)),
    }[kind]
    table = pd.DataFrame({"x": np.where(rng.random(600) < 0.3, np.nan, x), "y": y, "farm": farm})
    data = prepared(table, kinds={"y": "poisson"} if kind == "count" else None)
    graphs = CHAIN[:, :2]
    score, data = impute_given(data, "auto", 1.0, True, graphs, 0)
    model = ModelSpec.of(data, score, 1.0, True, "impute", None)
    found = fit_with_blanks(FlexibleFitter(data, model), data, graphs, 1, [0])
    fits = [FlexibleFitter(each, model).fit(1, [0]) for each in data.completions()]
    fits = [fit for fit in fits if fit.mode.shape == found.mode.shape]
    modes = np.array([fit.mode for fit in fits])
    within = np.mean([np.square(fit.root).sum(axis=1) for fit in fits], axis=0)
    errors = np.sqrt(within + (1 + 1 / len(fits)) * modes.var(axis=0, ddof=1))
    # Twenty of the fifty imputations leave about an eighth of a standard error.
    assert (np.abs(found.mode - modes.mean(axis=0)) < 0.35 * errors).all()
    np.testing.assert_allclose(np.linalg.norm(found.root, axis=1), errors, rtol=0.15)


def test_blanks_that_gather_in_a_rare_level_do_not_keep_their_first_guesses(monkeypatch):
    rng = np.random.default_rng(0)
    a = rng.random(4000) < 0.03
    b, blank = rng.random(4000) < np.where(a, 0.9, 0.1), a & (rng.random(4000) < 0.65)
    table = pd.DataFrame({"a": a, "b": b}).map(str).assign(farm=np.arange(4000) // 40)

    def gap():
        network = md.fit("[a][b|a]", without(table, "b", blank), groups="farm")
        return abs(network.query("b", {"a": "True"}).iloc[1] - b[a & ~blank].mean())

    assert gap() < 0.06
    monkeypatch.setattr("mcmcdag.imputation.fitted_levels._rounds_served", lambda *_: 70)
    assert gap() > 0.2


@settings(max_examples=8)
@given(st.integers(0, 1000), st.booleans(), st.integers(6, 20), st.integers(2, 6))
def test_each_imputation_keeps_a_trait_constant_and_the_seen_cells(seed, binary, count, size):
    table, lacking = farms(seed, binary, 1, count, size)
    table.loc[: 2 * size - 1, "trait"] = np.repeat(["yes", "no"] if binary else [0.5, 1.5], size)
    lacking[: 2 * size], lacking[-size:] = False, True
    table = without(without(table, "trait", lacking), "y", np.roll(lacking, size))
    data = prepared(table, kinds={"trait": "categorical" if binary else "continuous"})
    for each in impute_given(data, "auto", 1.0, True, CHAIN, seed)[1].completions():
        assert (np.ptp(each.columns[0].reshape(count, size), axis=1) == 0).all()
        for column, given_column, blank in zip(each.columns, data.columns, data.blank, strict=True):
            assert np.isfinite(column).all()
            np.testing.assert_array_equal(column[~blank], given_column[~blank])
