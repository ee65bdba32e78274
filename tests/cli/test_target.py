"""The options that describe a study give the cache that the same Python call gives."""

import csv
import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.cli import main
from mcmcdag.cli.names import Names
from mcmcdag.cli.target import open_study


def built(line):
    values = main.commands["best"].make_context("best", shlex.split(line)).params
    return open_study(values["table"], values, {}).cache


def assert_same(found, wanted):
    assert found.nodes == wanted.nodes
    assert found.fingerprint == wanted.fingerprint


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--columns 'dysp, smoke' --columns lung", {"columns": ["dysp", "smoke", "lung"]}),
        ("--exclude lung", {"columns": ["smoke", "bronc", "dysp"]}),
        ("--score bds --ess 4 --prior uniform", {"score": "bds", "ess": 4, "prior": "uniform"}),
        ("--max-parents 0", {"max_parents": 0}),
        ("--max-parents auto,lung=1", {"max_parents": {"lung": 1}}),
        ("--max-parents 1,lung=auto", {"max_parents": {"smoke": 1, "bronc": 1, "dysp": 1}}),
        (
            "--max-parents 1,lung=2 --max-parents dysp=3",
            {"max_parents": {"smoke": 1, "bronc": 1, "lung": 2, "dysp": 3}},
        ),
        ("--no-parents smoke", {"ban": [(v, "smoke") for v in ("lung", "bronc", "dysp")]}),
        ("--no-children dysp", {"ban": [("dysp", v) for v in ("smoke", "lung", "bronc")]}),
        (
            "--ban lung,bronc lung,bronc --retain smoke lung,dysp",
            {
                "ban": [("lung", "bronc"), ("bronc", "lung")],
                "retain": [("smoke", "lung"), ("smoke", "dysp")],
            },
        ),
        ("--tier smoke --tier lung,bronc", {"tiers": [["smoke"], ["lung", "bronc"]]}),
        ("--candidates 1", {"candidates": 1}),
        ("--candidates-of dysp lung,bronc", {"candidates": {"dysp": ["lung", "bronc"]}}),
    ],
)
def test_model_options(table, line, options):
    assert_same(built(f"t.csv {line}"), md.score_cache(table, **options))


def test_reading_and_variable_options():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "größe": rng.normal(size=60).round(3),
            "n": rng.poisson(2, 60),
            "g": rng.choice(["a", "b", "?"], 60),
            "set": rng.choice(["none", "g"], 60),
        }
    )
    text = "A title\n" + frame.to_csv(sep="\t", decimal=",", index=False)
    Path("x.txt").write_text(text, encoding="cp850")
    found = built(
        "x.txt --sep tab --decimal , --header-row 2 --encoding cp850 --na-values ?,-999 "
        "--missing level --kinds n=poisson,g=categorical --interventions set --no-standardize"
    )
    options = {"kinds": {"n": "poisson"}, "missing": "level", "interventions": "set"}
    assert_same(found, md.score_cache(frame.replace("?", None), standardize=False, **options))


def test_a_file_without_names_and_with_codes_by_column(refused):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 5, (200, 3)))
    frame.to_csv("x.csv.gz", header=False, index=False)
    assert "--no-header" in refused("best x.csv.gz")
    found = built("x.csv.gz --no-header --na-values 0=0,4 --na-values 2=1")
    assert_same(found, md.score_cache(frame.replace({0: [0, 4], 2: 1}, np.nan)))
    assert "Unknown column" in refused("best x.csv.gz --no-header --na-values dose=0")


def test_a_stata_file(table):
    table.astype("category").to_stata("t.dta", write_index=False)
    assert_same(built("t.dta"), md.score_cache(table))


def test_a_sheet_by_name(table):
    with pd.ExcelWriter("t.xlsx") as book:
        table.head(300).to_excel(book, sheet_name="2023", index=False)
        table.to_excel(book, sheet_name="2024", index=False)
    assert_same(built("t.xlsx --sheet 2024"), md.score_cache(table))


def test_shorthand_constraints_do_not_pull_an_identifier_in(table):
    table.assign(id=range(len(table))).to_csv("t.csv", index=False)
    assert "id" in built("t.csv --no-children dysp --no-parents smoke").audit.left_out


def test_awkward_names(table):
    names = ["a, b", "x -> y", "k=2", "--out"]
    frame = table.set_axis(names, axis=1)
    frame.to_csv("t.csv", index=False)
    found = built(
        """t.csv --ban --out 'a, b' --retain 'x -> y' k=2 --max-parents k=2=1 """
        """--tier '"a, b",x -> y' --tier k=2 --kinds 'a, b=categorical'"""
    )
    options = {"ban": [("--out", "a, b")], "retain": [("x -> y", "k=2")], "max_parents": {"k=2": 1}}
    assert_same(found, md.score_cache(frame, tiers=[names[:2], ["k=2"]], **options))


@given(st.lists(st.text('ab ,"=->年', min_size=1), min_size=1, max_size=4, unique=True))
def test_any_names_can_be_given_one_by_one_or_quoted(names):
    reader, line = Names(names), io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="").writerow(names)
    assume(line.getvalue() not in names)
    assert reader.listed("--x", *names) == names
    assert reader.listed("--x", line.getvalue()) == names
    assert reader.assigned("--x", [f"{name}=1" for name in names]) == dict.fromkeys(names, "1")


@pytest.mark.parametrize("corner", ["", "parent"])
def test_beliefs_from_a_file(table, corner):
    Path("b.csv").write_text(f"{corner},lung,dysp\nsmoke,1,\nbronc,0,0.9\n")
    beliefs = pd.DataFrame([[1, 0.5], [0, 0.9]], ["smoke", "bronc"], ["lung", "dysp"])
    wanted = md.score_cache(table, prior=md.EdgePrior(beliefs, strength=3))
    assert_same(built("t.csv --beliefs b.csv --belief-strength 3"), wanted)


@pytest.mark.parametrize("name", ["c.nc", "c.jkl", "no-suffix"])
def test_saved_scores_in_place_of_the_table(table, refused, name):
    cache = md.score_cache(table, max_parents=2)
    cache.save(name)
    assert_same(built(name), cache)
    lower = cache.with_prior("uniform").limited(dict.fromkeys(table, 1) | {"smoke": 0})
    assert_same(built(f"{name} --prior uniform --max-parents 1 --no-parents smoke"), lower)
    assert "--ban cannot apply" in refused(f"best {name} --ban smoke lung")
    assert "--sep cannot apply" in refused(f"best {name} --sep ,")
    assert "limit of 2, not 3" in refused(f"best {name} --max-parents 3")
    assert "limit of 2, not auto" in refused(f"best {name} --max-parents auto")


def test_a_limit_that_binds_is_printed_and_is_no_failure(run, blank_plots):
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    pd.DataFrame({"a": a, "b": b, "y": a + b + c}).to_csv("sum.csv", index=False)
    printed = run("sample sum.csv --out out --max-parents y=1 --tier a,b --tier y --seed 1").output
    assert "Held back by the parent limit: y (limit 1" in printed


def test_a_posterior_is_not_a_table(table, refused):
    md.sample(table, seed=1).save("p.nc")
    assert "holds a Posterior" in refused("best p.nc")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--groups none --weights w", {"groups": None, "weights": "w"}),
        ("--groups pond --counts k", {"groups": "pond", "counts": "k"}),
    ],
)
def test_groups_counts_and_weights(line, options, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 2)).round(3), columns=["a", "b"]).assign(
        farm=np.arange(60) // 10, pond=np.arange(60) % 7, k=rng.integers(4, size=60), w=[1, 2] * 30
    )
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert_same(built(f"{tmp_path / 'rows.csv'} {line}"), md.score_cache(table, **options))
