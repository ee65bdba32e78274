"""The savings at the start of a process leave nothing changed behind them."""

import subprocess
import sys
import textwrap
from pathlib import Path


def printed(program):
    line = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.check_output(line, cwd=Path(__file__).parents[2], text=True, timeout=120)


def test_a_long_command_collects_garbage_again_and_plots_need_no_networkx():
    program = """
        import gc, sys, time
        from mcmcdag.cli import main, program

        @main.command()
        def work():
            import mcmcdag.plots
            print("networkx" in sys.modules, gc.isenabled())
            program._UNCOLLECTED_SECONDS = 0
            while not gc.isenabled():
                time.sleep(0.01)

        program._UNCOLLECTED_SECONDS, sys.argv[1:] = 1e9, ["work"]
        main()
    """
    assert printed(program).split() == ["False", "False"]
