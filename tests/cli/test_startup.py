"""The savings at the start of a process leave nothing changed behind them."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


def printed(program):
    line = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.check_output(line, cwd=Path(__file__).parents[2], text=True, timeout=120)


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "True False"), ("gc.disable()", "False False"), ("gc.freeze()", "True True")],
)
def test_the_import_leaves_the_collector_as_it_was(before, after):
    program = f"""
        import gc
        lists = [[] for _ in range(5000)]
        {before}
        import mcmcdag
        print(gc.isenabled(), not any(each is lists for each in gc.get_objects()))
    """
    assert printed(program).strip() == after


def test_a_long_command_collects_garbage_again_and_imports_the_plots_lightly():
    program = """
        import gc, sys, time
        from mcmcdag.cli import main, plotting, program

        @main.command()
        def work():
            plotting.import_plots()
            from matplotlib import artist, lines
            print("networkx" in sys.modules, "markevery" in lines.Line2D.set.__doc__)
            print("markevery" in artist.kwdoc(lines.Line2D), gc.isenabled())
            program._UNCOLLECTED_SECONDS = 0
            while not gc.isenabled():
                time.sleep(0.01)

        program._UNCOLLECTED_SECONDS, sys.argv[1:] = 1e9, ["work"]
        main()
    """
    assert printed(program).split() == ["False", "False", "True", "False"]


def test_a_program_that_calls_a_command_keeps_matplotlibs_help():
    program = """
        from mcmcdag.cli import main, plotting
        main.command("work")(plotting.import_plots)
        try:
            main(["work"])
        except SystemExit:
            import sys
            print("markevery" in sys.modules["matplotlib.lines"].Line2D.set.__doc__)
    """
    assert printed(program).strip() == "True"
