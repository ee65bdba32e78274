import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from tests.formats.samples import BIF, POMDPX


@pytest.fixture(autouse=True)
def garden(table):
    Path("g.bif").write_text(BIF)


@pytest.fixture
def mixed():
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"g": [2, 3] * 100, "x": generator.normal(size=200)})
    data["y"] = data.g + data.x + generator.normal(size=200)
    network = md.fit(md.DAG([("g", "y"), ("x", "y")]), data)
    network.save("m.nc")
    return network


def blocks(result):
    parts = result.stdout.split("\n\n")
    return [pd.read_csv(io.StringIO(part), sep=r"\s+", index_col=0) for part in parts]


def test_evidence_flows_backwards_and_an_intervention_does_not(run):
    (seen,) = blocks(run("query g.bif rain --evidence wet=no,wind=low"))
    assert seen.probability["yes"] == pytest.approx(0.1 / (0.1 + 0.075), abs=1e-6)
    rain, wind = blocks(run("query g.bif --do wet=no"))
    assert (rain.probability["yes"], wind.probability["mid"]) == (0.25, 0.3)


def test_joint_and_most_probable_states(run):
    assert len(blocks(run("query g.bif rain,wind"))) == 2
    (joint,) = blocks(run("query g.bif rain wind --joint"))
    assert joint.probability.tolist() == [0.375, 0.225, 0.15, 0.125, 0.075, 0.05]
    best = run("query g.bif --most-probable --evidence wet=no")
    assert best.stdout == "rain = yes\nwind = low\n"


def test_names_and_states_may_hold_commas_and_equal_signs(run):
    states = ["(0, 10]", ">=7.5", "NA"]
    child = md.CPD("c", ["u", "v"], [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]], {"a=b": states})
    md.BayesianNetwork([md.CPD("a=b", states, [0.5, 0.3, 0.2]), child]).save("n.xbn")
    for state, expected in zip(states, [0.1, 0.2, 0.3], strict=True):
        assert blocks(run(f"query n.xbn --evidence 'a=b={state}'"))[0].probability["u"] == expected


def test_a_mixed_network_reports_its_errors(run, mixed):
    g, x = blocks(run("query m.nc --evidence y=1.5 --samples 5000 --seed 2"))
    expected = mixed.query("g", {"y": 1.5}, samples=5000, seed=2)
    assert g.probability[3] == pytest.approx(expected[3], abs=1e-6)
    assert g.mcse[3] > 0
    assert list(x.columns) == ["mean", "sd", "mcse"]
    assert "unlikely" in run("query m.nc g --evidence y=60", 3).stderr


@pytest.mark.filterwarnings("ignore::mcmcdag.ConvergenceWarning")
def test_an_average_has_intervals_and_is_untrusted_if_its_run_was(run, table):
    md.fit(md.sample(table, seed=1, draws=20), table).save("a.nc")
    result = run("query a.nc lung --interval 0.9", 3)
    (lung,) = blocks(result)
    assert lung.lower["yes"] < lung.probability["yes"] < lung.upper["yes"]
    assert "converge" in result.stderr
    assert len(run("simulate a.nc -n 2", 3).stdout.split()) == 3


def test_a_notice_is_one_line_apart_from_the_results(run):
    Path("p.pomdpx").write_text(POMDPX)
    result = run("query p.pomdpx x1 --do act=go")
    assert blocks(result)[0].probability["s2"] == 1
    (notice,) = [line for line in result.stderr.splitlines() if "rewards" in line]
    assert notice.startswith("mcmcdag: note: ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("query g.bif rian", "Did you mean 'rain'"),
        ("query g.bif --evidence rian=no", "Did you mean 'rain'"),
        ("query g.bif --evidence rain=maybe", "'maybe'"),
        ("query g.bif --evidence rain", "takes NODE=VALUE"),
        ("query g.bif --evidence rain=", "needs a value"),
        ("query g.bif --evidence rain=no --evidence rain=yes", "two values"),
        ("query g.bif rain --do rain=no", "two roles"),
        ("query g.bif --evidence rain=no,wind=low,wet=no", "Every node"),
        ("query g.bif --most-probable --interval 0.9", "takes no --interval"),
        ("query absent.bif", "Cannot read absent.bif"),
        ("query t.csv", "read_table"),
        ("simulate g.bif --rows 0", "--rows"),
        ("simulate g.bif --rows 99999999999", "Lower --rows"),
        ("simulate g.bif --out g.bif --overwrite", "would replace"),
    ],
)
def test_a_fault_takes_one_line(refused, line, message):
    assert message in refused(line)


def test_simulate_gives_the_rows_of_the_library(run, mixed):
    text = run("simulate m.nc --rows 50 --seed 4 --do x=2").stdout
    expected = mixed.simulate(50, seed=4, do={"x": 2}).astype({"g": "int64"})
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(text)), expected)


def test_a_fresh_seed_is_shown_and_repeats_the_rows(run):
    first = run("simulate g.bif")
    seed = first.stderr.split()[-1].rstrip(".")
    assert run(f"simulate g.bif --seed {seed}").stdout == first.stdout


def test_simulate_overwrites_only_when_asked(run, refused):
    run("simulate g.bif -n 5 --out new/rows.csv")
    assert "--overwrite" in refused("simulate g.bif -n 9 --out new/rows.csv")
    assert len(pd.read_csv("new/rows.csv")) == 5
    run("simulate g.bif -n 9 --out new/rows.csv --overwrite")
    assert len(pd.read_csv("new/rows.csv")) == 9


def test_simulated_labels_stay_text_in_a_spreadsheet(run):
    md.BayesianNetwork([md.CPD("=1+1", ["@a", "b"], [1, 0])]).save("n.bif")
    result = run("simulate n.bif -n 1")
    assert result.stdout.split() == ["'=1+1", "'@a"]
    assert "apostrophe" in result.stderr


def test_an_error_offers_only_flags_that_the_command_has(refused):
    md.BayesianNetwork(
        [md.CPD("a", ["no", "yes"], [1, 0]), md.CPD("b", ["no", "yes"], [0.5, 0.5])]
    ).save("sure.bif")
    line = refused("query sure.bif b --evidence a=yes")
    assert "ess=1" in line
    assert "--ess" not in line
