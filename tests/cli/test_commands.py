import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.filterwarnings("error")
def test_sample_writes_what_the_library_gives(run, table):
    result = run("sample t.csv --out a/b --seed 3 --max-parents 2")
    post = md.sample(md.score_cache(table, max_parents=2), seed=3)
    pd.testing.assert_frame_equal(
        pd.read_csv("a/b/edges.csv"), post.edge_table(), check_dtype=False
    )
    assert np.array_equal(md.load("a/b/posterior.nc").scores, post.scores)
    files = contents("a/b")
    for plot in ("trace", "heating", "autocorrelation", "convergence", "edges", "diversity", "dag"):
        assert files.pop(f"{plot}.png").startswith(b"\x89PNG")
    saved = {"posterior.nc", "network.nc", "stability.nc"}
    assert set(files) == {"edges.csv", "links.csv", "fit.png", "report.html", *saved}
    assert md.load("a/b/stability.nc").table.equals(md.stability(post, table).table)
    assert b"difference from the exact edge probabilities" in files["report.html"]
    assert result.stdout.count("400 of 400 rows used") == 1
    assert post.verdict.message[:40] in result.stdout


def test_effects_and_queries_are_those_of_the_averaged_network(run, refused, table, blank_plots):
    result = run("sample t.csv --out o --seed 3 --effect bronc dysp --no-parents bronc")
    network = md.fit(md.load("o/posterior.nc"), table)
    effect = network.effect("bronc", "dysp")
    assert str(effect) in result.stdout
    assert pd.read_csv("o/effects.csv")["effect"].tolist() == pytest.approx([effect.value])
    answer = run("query o dysp --do bronc=yes").stdout
    assert f"{network.query('dysp', do={'bronc': 'yes'})['yes']:.6g}" in answer
    assert "network.nc" in refused("query o/posterior.nc dysp")

    result = run("sample t.csv --out o --seed 3 --no-stability --overwrite")
    assert "Stability was skipped" in result.stdout
    assert not {"effects.csv", "stability.nc"} & set(contents("o"))


def test_costly_stability_is_skipped_with_a_note_unless_asked_for(run, blank_plots, monkeypatch):
    monkeypatch.setattr("mcmcdag.cli.findings._CHEAP_SECONDS", 0)
    assert "Add --stability" in run("sample t.csv --out o --seed 1").stdout
    assert b"Add --stability" in contents("o")["report.html"]
    assert "halves of the rows" in run("sample t.csv --out p --seed 1 --stability").stdout


def test_sums_that_ignore_the_blanks_are_not_shown_as_exact(run, table, blank_plots):
    table.assign(dysp=table["dysp"].mask(table.index % 5 == 0)).to_csv("t.csv", index=False)
    run("sample t.csv --out o --seed 1 --no-stability")
    assert b"exact edge probabilities" not in contents("o")["report.html"]


def test_a_failed_fit_loses_nothing_else(run, blank_plots, monkeypatch):
    def refuse(*_, **__):
        raise md.InputError("Too large.")

    monkeypatch.setattr("mcmcdag.reporting.findings.fit", refuse)
    assert "Too large." in run("sample t.csv --out o --seed 1 --effect smoke lung", 3).stdout
    assert {"posterior.nc", "stability.nc", "report.html"} <= set(contents("o"))


def test_an_unconverged_run_has_its_own_status_and_all_its_files(run, blank_plots):
    result = run("sample t.csv --out o --draws 10 --thin 1 --plot-format pdf", 3)
    assert "NOT converged" in result.stdout
    assert "NOT converged" in result.stderr
    assert "ConvergenceWarning" not in result.stderr
    assert not md.load("o/posterior.nc").converged
    assert contents("o")["dag.pdf"].startswith(b"%PDF")


def test_flat_heating_is_declared_in_the_edge_file_unless_corrected(run, blank_plots):
    run("sample t.csv --out hot --seed 1 --heating 0.8")
    assert pd.read_csv("hot/edges.csv")["caution"].str.contains("not the posterior").all()
    run("sample t.csv --out cold --seed 1 --heating 0.8 --draws 4000 --reweight")
    assert "caution" not in pd.read_csv("cold/edges.csv")
    assert md.load("cold/posterior.nc").effective_size > 1000


def test_the_options_of_the_chains_reach_the_run(run, blank_plots):
    run(
        "sample t.csv --out o --chains 2 --draws 20 --thin 3 --burn-in 50 --heating-steps 30 "
        "--moves mc3=3,rev=1 --temperatures 2 --start empty --precision 0.02 --max-time 90 "
        "--seed 0 --threads 1 --no-progress",
        3,
    )
    wanted = {"chains": 2, "draws": 20, "thin": 3, "burn_in": 50, "heating_steps": 30, "seed": 0}
    wanted |= {"moves": {"mc3": 0.75, "rev": 0.25}, "temperatures": 2, "start": "empty"}
    wanted |= {"precision": 0.02, "max_time": 90}
    settings = md.load("o/posterior.nc").settings
    assert {name: settings[name] for name in wanted} == wanted


def test_earlier_results_stay_unless_asked(run, refused, blank_plots):
    run("sample t.csv --out o --seed 1")
    Path("o/notes.txt").write_text("mine")
    before = contents("o")
    assert "--overwrite" in refused("sample t.csv --out o --seed 2")
    assert "--overwrite" in refused("sample t.csv --out o --checkpoint new.nc")
    assert contents("o") == before
    run("sample t.csv --out o --seed 2 --overwrite")
    assert md.load("o/posterior.nc").settings["seed"] == 2
    assert Path("o/notes.txt").read_text() == "mine"


def test_a_result_never_replaces_an_input(refused, table):
    table.to_csv("edges.csv", index=False)
    assert "edges.csv" in refused("sample edges.csv --out . --overwrite")
    assert "posterior.nc" in refused("sample t.csv --out o --checkpoint o/posterior.nc")
    assert pd.read_csv("edges.csv").shape == table.shape


def test_the_same_command_resumes_to_the_draws_of_an_unbroken_run(run, refused, blank_plots):
    command = "sample t.csv --out o --checkpoint o/state.nc"
    run(f"{command} --max-time 0.000001", 3)
    run(command)
    resumed = md.load("o/posterior.nc")
    assert np.array_equal(resumed.scores, md.sample("t.csv", seed=resumed.settings["seed"]).scores)

    run("sample t.csv --out other --seed 1")
    assert "--overwrite" in refused("sample t.csv --out other --checkpoint o/state.nc")
    assert "--overwrite" in refused(f"{command} --prior uniform")
    Path("o/edges.csv").write_text("annotated by hand")
    assert "edges.csv" in refused(command)


def test_an_unwritable_folder_is_found_before_the_table_is_read(refused):
    assert "Cannot write in t.csv: It is a file" in refused("sample absent.csv --out t.csv")
    assert "Cannot write in" in refused("sample absent.csv --out t.csv/below")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sample t.csv", "--out"),
        ("sample t.csv --out ''", "empty"),
        ("smaple t.csv", "smaple"),
        ("sample t.csv --out o/p --sead 1", "--seed"),
        ("sample t.csv --out o/p --seed x", "--seed"),
        ("sample t.csv --out o/p --precision 2", "--precision"),
        ("sample t.csv --out o/p --moves rev=1", "mc3"),
        ("sample t.csv --out o/p --moves mc3=lots", "'lots'"),
        ("sample t.csv --out o/p --checkpoint t.csv/c.nc", "Cannot write"),
        ("sample t.csv --out o/p --effect smok lung", "Did you mean 'smoke'"),
        ("sample t.csv --out o/p --effect smoke lung --heating 0.5", "--reweight"),
        ("sample absent.csv --out o/p", "absent.csv"),
        ("sample . --out o/p", "Cannot read"),
        ("sample t.csv --ban 'smoke->lung' --out o", "two values"),
        ("best t.csv --ban smok lung", "Did you mean 'smoke'"),
        ("best t.csv --ban lung lung", "two different"),
        ("best t.csv --ban smoke lung --retain smoke lung", "banned"),
        ("best t.csv --retain smoke lung --no-parents lung", "(Here: --max-parents.)"),
        ("best t.csv --kinds lung", "NAME=VALUE"),
        ("best t.csv --kinds lung=count", "'count'"),
        ("best t.csv --max-parents many", "'many'"),
        ("best t.csv --max-parents -1", "at least 0"),
        ("best t.csv --score bge", "continuous"),
        ("best t.csv --candidates 2 --candidates-of lung smoke", "either"),
        ("best t.csv --belief-strength 2", "--beliefs"),
        ("best t.csv --columns ''", "--columns"),
        ("best t.csv --encoding klingon", "klingon"),
        ("best t.csv --columns 'a\nb'", "--columns"),
        ("sweep t.csv --max-parents 0", "too few"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing_behind(refused, line, words):
    assert words in refused(line)
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_help_and_version(run):
    assert "demo" in run("").stdout
    assert md.__version__ in run("--version").stdout
    assert "--no-parents" in run("sample -h").stdout


def test_ctrl_c_outside_a_run_is_one_line(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("mcmcdag.cli.target.score_cache", interrupt)
    assert run("sample t.csv --out o", 130).stderr.strip() == "mcmcdag: interrupted."


def test_best_is_the_top_of_the_enumeration(run, refused, table):
    score, _ = md.all_dags(md.score_cache(table))[0]
    result = run("best t.csv --out o")
    assert f"Proven optimum: score plus log prior {score:.2f}" in result.stdout
    dag = md.DAG(pd.read_csv("o/best.csv").itertuples(index=False), nodes=table.columns)
    assert dag.to_string() in result.stdout
    assert "--overwrite" in refused("best t.csv --out o")


def test_an_unproven_best_has_the_status_of_an_unconverged_run(run):
    rng = np.random.default_rng(0)
    tangled = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 30)) + rng.normal(size=(200, 30))
    pd.DataFrame(tangled).add_prefix("v").to_csv("wide.csv", index=False)
    assert "NOT proven" in run("best wide.csv --max-parents 2 --max-time 0.000001", 3).stdout


def test_sweep(run, table):
    result = run("sweep t.csv --out o --no-parents smoke")
    limits = dict.fromkeys(table, 5) | {"smoke": 0}
    wanted = md.parent_limit_sweep(md.score_cache(table, max_parents=limits))
    assert str(wanted) in result.stdout
    assert np.allclose(pd.read_csv("o/sweep.csv")["change"], wanted.table["change"])
    assert contents("o")["sweep.png"].startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error")
def test_the_demo_repeats_but_spares_what_it_did_not_write(run, refused, blank_plots):
    first = run("demo")
    assert "Exact optimum" in first.stdout
    second = run("demo")
    assert (second.stdout, second.stderr) == (first.stdout, "")
    assert not Path("mcmcdag-demo-2").exists()

    Path("mcmcdag-demo/edges.csv").write_text("mine")
    before = contents("mcmcdag-demo")
    assert "mcmcdag-demo-2" in run("demo").stdout
    assert "edges.csv" in refused("demo --out mcmcdag-demo")
    assert contents("mcmcdag-demo") == before


def test_output_survives_a_terminal_that_lacks_the_letters(table):
    table.rename(columns={"smoke": "年龄"}).to_csv("t.csv", index=False)
    home = str(Path(md.__file__).parents[1])
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": home}
    command = [sys.executable, "-m", "mcmcdag", "best", "t.csv"]
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert rb"[\u5e74\u9f84" in done.stdout


def test_titanic_runs_with_no_options(run, shared, blank_plots):
    assert "PassengerId" in run(f"sample '{shared}/data/titanic.csv' --out o --seed 1").stdout
