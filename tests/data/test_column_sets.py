import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset

ROWS = 400
RNG = np.random.default_rng(0)
REGION = pd.Series(RNG.choice(["east", "north", "south", "west"], ROWS))
ONE_HOT = pd.get_dummies(REGION)
SHARES = pd.DataFrame(RNG.dirichlet([4, 3, 2], ROWS), columns=["sand", "silt", "clay"])
PERCENTAGES = (100 * SHARES).round(1)
OTHERS = pd.DataFrame({"coin": RNG.integers(2, size=ROWS), "level": RNG.uniform(0, 100, ROWS)})


def sets(*parts):
    return [set(names) for names in prepare_dataset(pd.concat(parts, axis=1)).audit.sets]


@pytest.mark.parametrize(
    "members",
    [
        ONE_HOT,
        ONE_HOT.astype(int),
        ONE_HOT.map({True: "yes", False: "no"}.get),
        pd.get_dummies(REGION, prefix="region", drop_first=True),
        pd.get_dummies(REGION == "east", prefix="east"),
        PERCENTAGES,
        PERCENTAGES.round(),
        PERCENTAGES.mask(RNG.random((ROWS, 3)) < 0.03),
        SHARES,
        SHARES.round(2),
    ],
)
def test_a_set_is_found_in_any_order_of_columns(members):
    table = pd.concat([OTHERS, members], axis=1)
    for seed in range(4):
        assert sets(table.sample(frac=1, axis=1, random_state=seed)) == [set(members)]
    assert all(name in " ".join(prepare_dataset(table).audit.notes) for name in members)


def test_several_sets_are_told_apart():
    second = pd.get_dummies(RNG.choice(list("abc"), ROWS))
    found = sets(ONE_HOT, second, OTHERS, PERCENTAGES)
    assert found == [set(ONE_HOT), set(second), set(PERCENTAGES)]


def test_more_shares_than_rows():
    taxa = pd.DataFrame(100 * RNG.dirichlet(np.ones(60), 40)).round(2).add_prefix("t")
    assert sets(OTHERS[:40], taxa) == [set(taxa)]


def test_what_is_no_set():
    rare = pd.DataFrame(RNG.random((ROWS, 40)) < 0.02).add_prefix("finding_")
    assert sets(rare) == sets(rare.iloc[:, :3]) == []
    # Two mutations that exclude each other are a finding, and so is a cure in a small trial.
    assert sets(ONE_HOT[["east", "west"]], OTHERS) == []
    assert sets(pd.DataFrame({"treated": [0, 1] * 15, "died": [1, 0] * 15})) == []
    assert sets(pd.DataFrame(RNG.normal(100 / 3, 0.05, (ROWS, 3)).round(1))) == []
    assert sets(PERCENTAGES + RNG.normal(0, 2, (ROWS, 3)).clip(0)) == []


def with_outcome(members, cause):
    rng = np.random.default_rng(1)
    signal = members[cause] / members[cause].std()
    table = members.assign(y=1.5 * signal + rng.normal(size=ROWS), noise=rng.normal(size=ROWS))
    if members is ONE_HOT:
        table[["y", "noise"]] = table[["y", "noise"]] > table[["y", "noise"]].mean()
    return table


@pytest.mark.parametrize(("members", "cause"), [(ONE_HOT, "west"), (PERCENTAGES, "clay")])
def test_pc_keeps_the_true_link_and_names_the_set(members, cause):
    found = md.pc(with_outcome(members, cause), alpha=0.01)
    assert {frozenset(edge) for edge in found.edges} == {frozenset([cause, "y"])}
    assert found.audit.sets == (tuple(members),)


@pytest.mark.parametrize(
    ("members", "cause", "score"),
    [
        (ONE_HOT, "west", "auto"),
        (ONE_HOT, "west", "bdeu"),
        (PERCENTAGES, "clay", "auto"),
        (PERCENTAGES, "clay", "bge"),
    ],
)
def test_links_inside_a_set_are_no_findings(tmp_path, members, cause, score):
    names, table = list(members), with_outcome(members, cause)
    cache = md.score_cache(table, score=score)
    fresh = md.sample(cache, seed=1)
    fresh.save(tmp_path / "run.nc")
    post = md.load(tmp_path / "run.nc")
    assert fresh.edge_table().equals(post.edge_table())
    for result in (post, md.exact_posterior(cache)):
        assert not result.edge_probabilities().loc[names, names].to_numpy().any()
    for links in (post.link_table(), post.summary().links):
        assert not (links["a"].isin(names) & links["b"].isin(names)).any()
    consensus = post.consensus()
    assert set(consensus.nodes) == set(table)
    assert {frozenset(edge) for edge in consensus.edges} == {frozenset([cause, "y"])}
    assert "not shown as findings" in " ".join(str(post.summary()).split())


def test_a_large_one_hot_set_converges_without_false_links():
    rng = np.random.default_rng(2)
    months = pd.get_dummies(rng.integers(12, size=1500), prefix="month")
    table = months.assign(y=3 * months["month_3"] + rng.normal(size=1500), z=rng.normal(size=1500))
    post = md.sample(table, seed=1)
    assert post.converged
    assert {frozenset(edge) for edge in post.consensus().edges} == {frozenset(["month_3", "y"])}
    for options in ({"max_parents": 2}, {"score": "glm-bic", "max_parents": 1}):
        assert not md.score_cache(table, **options).record.constraints.retain


def test_a_member_that_its_set_fixes_gets_no_further_parent():
    def has_further_parent(members, **options):
        frame = md.score_cache(members.assign(y=OTHERS["level"]), **options).to_frame()
        return (frame["parents"][frame["node"] != "y"].map(len) == members.shape[1]).any()

    assert not has_further_parent(PERCENTAGES)
    assert not has_further_parent(ONE_HOT)
    assert has_further_parent(PERCENTAGES, score="bge")
    assert has_further_parent(pd.get_dummies(REGION, prefix="region", drop_first=True))
