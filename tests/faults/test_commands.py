"""The output folder of a command that is interrupted, killed, doubled or short of disk."""

import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import mcmcdag as md
from mcmcdag.cli import main
from mcmcdag.reporting.pictures import FIGURES, Picture

LINE = ["sample", "cache.nc", "--out", "out"]
# The real command, which waits for a line of input once it has written the draws.
PAUSING = """
    from matplotlib.figure import Figure
    from mcmcdag.cli import main, results
    from mcmcdag.reporting.pictures import Picture
    def draw(*_):
        print("drawing", flush=True)
        input()
        return dict.fromkeys(results.FIGURES, Picture(Figure((0.1, 0.1))))
    results.draw_figures = draw
    main()
"""
# The real command, whose reruns would sample for hours. Its clock runs fast meanwhile.
RERUNNING = """
    import sys
    from matplotlib.figure import Figure
    from mcmcdag.checks import reruns, stability
    from mcmcdag.cli import main, results
    from mcmcdag.jit import set_clock_back
    from mcmcdag.reporting.pictures import Picture
    from mcmcdag.sampling.runner import Runner
    def show(runner):
        if runner.problem.options.precision == reruns._PRECISION:
            print("rerunning", flush=True)
            set_clock_back(-100 * ("--max-time" in sys.argv))
    Runner._show = show
    reruns._MOST_EXACT_NODES, reruns._PRECISION, stability._LEAST_SECONDS = 0, 1e-5, 1e5
    results.draw_figures = lambda *_: dict.fromkeys(results.FIGURES, Picture(Figure((0.1, 0.1))))
    main()
"""


def run(*options):
    return CliRunner().invoke(main, [*LINE, *options], catch_exceptions=False)


@pytest.fixture
def old(cache, post, contents, monkeypatch):
    """The folder's content after a first run, with a file of the user's own."""
    blanks = dict.fromkeys(FIGURES, Picture(Figure((0.1, 0.1))))
    monkeypatch.setattr("mcmcdag.cli.results.draw_figures", lambda *_: blanks)
    cache.save("cache.nc")
    assert run("--seed", "1").exit_code == 0
    Path("out/.notes").write_text("mine")
    return contents("out")


@pytest.fixture
def writing(old, child):
    """A second run, with another seed, that is in the middle of replacing the first."""
    process = child(PAUSING, *LINE, "--overwrite", "--seed", "2")
    assert "drawing\n" in process.stdout
    return process


def test_ctrl_c_or_termination_while_writing_still_gives_the_new_results(old, writing, contents):
    for number in (signal.SIGINT, signal.SIGTERM):
        writing.send_signal(number)
        while "Finishing" not in writing.stderr.readline():
            assert writing.poll() is None
    assert old.items() <= contents("out").items()
    writing.communicate("\n")
    assert writing.returncode == 0
    new = contents("out")
    assert new.keys() == old.keys()
    assert md.load("out/posterior.nc").settings["seed"] == 2
    assert all(new[name] != old[name] for name in ("report.html", "edges.csv"))


def test_insisting_keeps_the_old_results_and_the_new_draws(old, writing, contents):
    for _ in range(2):
        writing.send_signal(signal.SIGINT)
        while "Finishing" not in writing.stderr.readline():
            assert writing.poll() is None
    time.sleep(0.1)
    writing.send_signal(signal.SIGINT)
    assert writing.wait() == 130
    assert "out-posterior.nc" in writing.stderr.read()
    assert contents("out") == old
    assert md.load("out-posterior.nc").settings["seed"] == 2


def test_a_second_run_is_refused_and_a_kill_is_cleared_up(old, writing, contents):
    second = run("--overwrite")
    assert (second.exit_code, "Another run is writing in out" in second.stderr) == (2, True)
    writing.kill()
    writing.wait()
    assert old.items() < contents("out").items()
    assert "already holds" in run().stderr
    assert contents("out") == old


@pytest.fixture
def rerunning(table, child):
    def start(*options):
        table.to_csv("t.csv", index=False)
        process = child(RERUNNING, "sample", "t.csv", "--out", "out", "--seed", "2", *options)
        assert "rerunning\n" in process.stdout
        return process

    return start


def test_ctrl_c_during_the_reruns_skips_only_them(rerunning, contents):
    process = rerunning("--stability", "--effect", "smoke", "dysp")
    process.send_signal(signal.SIGINT)
    assert "Because of an interrupt, stability was skipped." in process.communicate(timeout=60)[0]
    assert process.returncode == 3
    assert {"report.html", "network.nc", "effects.csv"} <= contents("out").keys()
    assert "stability.nc" not in contents("out")


def test_max_time_ends_the_reruns(rerunning):
    process = rerunning("--max-time", "600")
    last = process.communicate(timeout=60)[0].split("\n\n")[-2]
    assert "--max-time" in last and "stability was skipped" in last.lower()
    assert md.load("out/posterior.nc").converged


def test_max_time_ends_a_fit_that_never_looks_at_the_clock(old, table, monkeypatch):
    def endless(*_, **__):
        monkeypatch.setattr("mcmcdag.jit._WATCH.seconds", -1e4)
        for _ in range(3000):
            time.sleep(0.01)

    monkeypatch.setattr("mcmcdag.reporting.findings.fit", endless)
    table.to_csv("t.csv", index=False)
    done = CliRunner().invoke(main, ["sample", "t.csv", "--out", "new", "--max-time", "600"])
    assert "Because of --max-time, there are no signs" in done.stdout
    assert Path("new/report.html").exists()


def test_a_kill_during_the_reruns_leaves_the_draws(rerunning):
    process = rerunning()
    process.kill()
    process.wait()
    assert md.load("out/posterior.nc").converged


def test_the_spare_draws_lie_outside_old_results_until_the_end(old, writing, contents):
    assert md.load("out-posterior.nc").settings["seed"] == 2
    assert Path("out-posterior.nc").stat().st_mode & 0o077 == 0
    writing.communicate("\n")
    assert not Path("out-posterior.nc").exists()
    assert Path("out/posterior.nc").stat().st_mode == Path("out/edges.csv").stat().st_mode


def test_a_full_disk_keeps_the_old_results(old, file_size_limit, contents):
    with file_size_limit(5000):
        failed = run("--overwrite", "--seed", "2")
    assert failed.exit_code == 2
    assert f"Cannot write {Path('out/posterior.nc')}: File too large" in failed.stderr
    assert contents("out") == old


def test_a_failed_report_keeps_the_draws_in_a_new_folder(old, file_size_limit, monkeypatch):
    monkeypatch.setattr("mcmcdag.cli.results.render_page", lambda *_: "long" * 10**6)
    with file_size_limit(10**6):
        failed = run("--out", "new", "--seed", "2")
    assert failed.exit_code == 2
    assert [path.name for path in Path("new").iterdir()] == ["posterior.nc"]
    assert md.load("new/posterior.nc").converged


def test_another_format_replaces_the_old_pictures_but_not_edited_ones(old, contents):
    Path("out/dag.png").write_text("retouched")
    Path("out/edges.csv").chmod(0o400)
    assert "dag.png" in run("--overwrite", "--plot-format", "svg").stderr
    assert contents("out").keys() == {name.replace(".png", ".svg") for name in old} | {"dag.png"}
    assert Path("out/edges.csv").stat().st_mode & 0o777 == 0o400


def test_max_time_covers_the_scoring_of_a_command():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2500))).add_prefix("v")
    wide.to_csv("wide.csv", index=False)
    done = CliRunner().invoke(main, ["sample", "wide.csv", "--out", "out", "--max-time", "3"])
    assert (done.exit_code, "max_time (3 s)" in done.stderr) == (2, True)
    assert not Path("out").exists()
