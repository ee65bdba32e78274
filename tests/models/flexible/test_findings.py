"""What the default score finds, and does not find, in tables with a known graph."""

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.models.flexible.reading import with_forms
from mcmcdag.models.scores.flexible import FlexibleScorer
from tests.models.flexible.examples import (
    ANSWERS,
    chain,
    cut,
    links,
    medley,
    neighbours,
    notes,
    pairs_above,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_chain_of_ratings(rng, labelled):
    values = chain(300, 6, 0.55, rng)
    table = values.apply(lambda x: ANSWERS[cut(x, 5) - 1] if labelled else cut(x, 7))
    assert pairs_above(links(table)[0], 0.9) == neighbours(table)
    audit = notes(table)
    assert set(audit.kind) == {"categorical" if labelled else "ordinal"}
    assert audit.notes.str.contains("act as a scale" if labelled else "taken as ratings").all()


def test_the_order_of_labels_is_learnt(rng):
    table = chain(1500, 3, 0.7, rng).apply(lambda x: ANSWERS[cut(x, 5) - 1])
    assert ", ".join(ANSWERS[::-1]) in notes(table).notes.x1
    assert not notes(table, kinds=dict.fromkeys(table, "categorical")).notes.any()


def test_codes_interact_beside_a_measurement(rng):
    a, b = rng.integers(3, size=(2, 600))
    c = np.where(rng.random(600) < 0.7, (a * b + a) % 3, rng.integers(3, size=600))
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": rng.normal(size=600)})
    linked, arrows = links(table)
    assert pairs_above(linked, 0.5) == {("a", "c"), ("b", "c")}
    assert min(arrows.c.a, arrows.c.b) > 0.9
    assert "taken as codes" in notes(table).notes.c


@pytest.mark.parametrize("levels", [6, 14])
def test_codes_of_groups_are_not_taken_in_order(rng, levels):
    region = rng.integers(levels, size=600)
    table = pd.DataFrame({"code": region, "y": region % 3 + rng.normal(size=600)})
    assert links(table)[0].code.y > 0.99
    assert not md.score_cache(table).dataset.forms[0].is_ordered


def test_ratings_stay_ratings_beside_codes(rng):
    region, values = rng.integers(4, size=600), chain(600, 2, 0.6, rng)
    table = values.assign(x0=cut(values.x0, 5), region=region, y=region % 2 + rng.normal(size=600))
    assert notes(table).kind[["x0", "region"]].tolist() == ["ordinal", "categorical"]


def test_declared_orders(rng):
    table = chain(200, 3, 0.6, rng).apply(cut, levels=5)
    words = table.apply(lambda x: pd.Categorical(ANSWERS[x - 1], ANSWERS, ordered=True))
    declared = md.score_cache(table, kinds=dict.fromkeys(table, "ordinal"))
    assert set(notes(words).kind) == {"ordinal"}
    assert md.score_cache(words).scores == pytest.approx(declared.scores)
    with pytest.raises(md.InputError, match=r"have no order.*ordered pandas Categorical"):
        md.score_cache(words.astype(str), kinds={"x0": "ordinal"})
    with_blanks = words.assign(x0=words.x0.mask(table.index < 20))
    assert notes(with_blanks, missing="level").kind.x0 == "categorical"


@pytest.mark.parametrize("score", ["bdeu", "mlik"])
def test_a_named_score_takes_ratings_as_categories(rng, score):
    table = chain(200, 3, 0.6, rng).apply(cut, levels=4)
    plain = md.score_cache(table, score=score)
    declared = md.score_cache(table, score=score, kinds={"x0": "ordinal"})
    assert set(plain.audit.columns.kind) == set(declared.audit.columns.kind) == {"categorical"}
    assert np.array_equal(plain.scores, declared.scores)


def test_a_u_shape_is_a_link(rng):
    table = chain(400, 3, 0, rng)
    table["x1"] += table.x0**2
    assert pairs_above(links(table)[0], 0.5) == {("x0", "x1")}
    assert notes(table).notes.str.contains("curve").tolist() == [True, False, False]


def test_a_wide_table_has_few_curves_by_chance(rng):
    forms = with_forms(prepare_dataset(chain(100, 400, 0.6, rng))).forms
    assert sum(form.degree > 1 for form in forms) < 0.03 * len(forms)


def test_a_skewed_measurement_leaves_the_direction_open(rng):
    group = rng.integers(2, size=500)
    table = pd.DataFrame({"group": group, "level": np.exp(group + rng.normal(size=500))})
    arrows = links(table)[1]
    assert [arrows.group.level, arrows.level.group] == pytest.approx([0.5, 0.5], abs=1e-3)


@pytest.mark.parametrize("shift", [1, 2, 3])
def test_a_group_that_acts_through_a_measurement_has_no_direct_link(rng, shift):
    group = rng.integers(2, size=2000)
    level = shift * group + rng.normal(size=2000)
    table = pd.DataFrame({"a": group, "b": np.exp(level), "c": level + rng.normal(size=2000)})
    assert pairs_above(links(table)[0], 0.5) == neighbours(table)


def test_one_wild_cell_neither_breaks_nor_makes_a_link(rng):
    table = 5 + chain(200, 2, 0.8, rng).assign(y=rng.normal(size=200), z=rng.normal(size=200))
    table.loc[3, "x0"] *= 100
    table.loc[7, ["y", "z"]] *= 100
    linked = links(table)[0]
    assert pairs_above(linked, 0.5) == pairs_above(linked, 0.99) == {("x0", "x1")}


def test_wild_cells_are_set_aside_and_ordinary_tails_are_not(rng):
    clean = 5 + chain(5000, 4, 0.8, rng)
    wild = rng.random(clean.shape) < 0.02
    table = clean.mask(wild, 10 * clean)
    cache = md.score_cache(table)
    found = table > [form.highest for form in cache.dataset.forms]
    assert (found != wild).sum(axis=None) < 0.1 * wild.sum()
    assert cache.audit.columns.notes.str.contains("set aside").all()
    assert pairs_above(links(table)[0], 0.5) == neighbours(table)
    assert not notes(clean.assign(x1=np.tanh(3 * clean.x1 - 15))).notes.str.contains("aside").any()


@pytest.mark.parametrize("latent", [True, False])
def test_coarse_ratings_in_a_long_table_make_no_false_links(rng, latent):
    values, columns = rng.normal(size=20_000), {}
    for name in "abcde":
        columns[name] = cut(values, 3)
        acting = values if latent else (columns[name] - 2) / columns[name].std()
        values = 0.75 * acting + 0.66 * rng.normal(size=len(values))
    table = pd.DataFrame(columns)
    assert pairs_above(links(table)[0], 0.5) == neighbours(table)
    assert notes(table).notes.str.contains("latent").all() == latent


def test_a_weak_link_in_a_long_table_is_found(rng):
    table = chain(100_000, 3, 0.025, rng)
    assert pairs_above(links(table)[0], 0.9) == neighbours(table)


def rare_column(sort, rows, rng):
    marked = np.isin(np.arange(300), rows)
    if sort == "finding":
        return np.where(marked, "yes", "no")
    if sort == "factor":
        return np.where(marked, "rare", rng.choice([*"abcdefghijkl"], 300))
    return marked * (rng.lognormal(size=300) if sort == "amount" else rng.normal(size=300))


@pytest.mark.parametrize("one", ["finding", "factor", "amount", "change"])
@pytest.mark.parametrize("other", ["finding", "amount"])
def test_one_coinciding_row_is_no_sure_link(rng, one, other):
    table = pd.DataFrame({"a": rare_column(one, [0, 1, 2, 3], rng)})
    table["b"] = rare_column(other, [0, 4, 5, 6], rng)
    table = table.join(chain(300, 3, 0, rng))
    assert links(table)[0].a.b < 0.9


@pytest.mark.parametrize("one", ["finding", "factor", "amount"])
def test_ten_coinciding_rows_are(rng, one):
    columns = {"a": rare_column(one, range(12), rng), "b": rare_column("amount", range(2, 14), rng)}
    assert links(pd.DataFrame(columns))[0].a.b > 0.99


@pytest.mark.parametrize("rows", [300, 1500])
def test_columns_of_many_levels(rng, rows):
    town = rng.integers(120, size=rows)
    table = chain(rows, 2, 0.6, rng).assign(town=town, trade=rng.integers(30, size=rows))
    table["rent"] = rng.normal(size=120)[town] + 0.2 * rng.normal(size=rows)
    table[["town", "trade"]] = "n" + table[["town", "trade"]].astype(str)
    assert pairs_above(links(table)[0], 0.5) == {("x0", "x1"), ("rent", "town")}


@pytest.mark.parametrize("categorical", [False, True])
def test_more_parents_than_rows_never_score_well(rng, categorical):
    table = chain(30, 60, 0, rng)
    cache = md.score_cache(table > 0 if categorical else table, max_parents=1)
    scorer = FlexibleScorer(cache.dataset, cache.record.model)
    parents = np.where(np.tri(60, 59, -1, bool), np.arange(1, 60), -1).astype(np.int16)
    scores = scorer.score(0, parents)
    assert np.isfinite(scores).all()
    assert (scores[6:] < scores[0] - 5).all()


def test_copies_constants_and_tiny_tables_have_finite_scores():
    table = medley(0).assign(copy=lambda t: np.exp(t.dose), same="k", twin=lambda t: t.group)
    cache = md.score_cache(table, kinds={"same": "categorical"}, max_parents=3)
    assert "failed" not in str(cache.audit)
    assert cache.local_score("copy", "dose") > cache.local_score("copy") + 1000
    for rows in (2, 3, 5, 12):
        assert "failed" not in str(md.score_cache(table.head(rows), max_parents=2).audit)


def test_an_experiment_tells_the_direction(rng):
    cause = rng.normal(size=600)
    effect = rng.normal(size=600) + cause * (np.arange(600) >= 300)
    table = pd.DataFrame({"a": cause, "b": effect, "set": np.repeat(["b", "none"], 300)})
    assert links(table, interventions="set")[1].at["a", "b"] > 0.99


def test_the_personality_survey(shared):
    table = md.read_table(shared / "studies/bfi.csv")
    assert set(notes(table).kind[:25]) == {"ordinal"}
    assert links(table.filter(regex="^[NE]"))[0].N2.N3 > 0.9
