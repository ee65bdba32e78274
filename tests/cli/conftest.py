import shlex

import pytest
from click.testing import CliRunner

from mcmcdag.cli import main
from mcmcdag.datasets import asia


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """An empty working folder but for t.csv."""
    monkeypatch.chdir(tmp_path)
    frame = asia(400)[["smoke", "lung", "bronc", "dysp"]]
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.fixture
def run():
    """Run a command line, and check its exit status."""

    def invoke(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def refused(run):
    """Run a command line that must fail with one line, and return that line."""

    def invoke(line):
        lines = [each for each in run(line, 2).stderr.splitlines() if "compiling" not in each]
        assert len(lines) == 1
        assert lines[0].startswith("mcmcdag: error: ")
        return lines[0]

    return invoke


@pytest.fixture
def blank_plots(monkeypatch):
    """Spare the drawing where a test is about something else."""
    from matplotlib.figure import Figure

    from mcmcdag.reporting.pictures import FIGURES, Picture

    blanks = dict.fromkeys(FIGURES, Picture(Figure((0.1, 0.1))))
    monkeypatch.setattr("mcmcdag.cli.results.draw_figures", lambda *_: blanks)
