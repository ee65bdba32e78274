"""What the benchmarks share: the outside data, a CPU clock and the printed table."""

import os
import sys
import time
from pathlib import Path

import pandas as pd


def shared(name):
    """The path of an outside file. Exits with the reason where it is missing."""
    folder = Path(os.environ.get("MCMCDAG_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / name).exists():
        print(f"Skipped: {name} is not under ../shared or $MCMCDAG_SHARED.")
        sys.exit(0)
    return folder / name


def best_time(work, repeats=3, clock=time.process_time):
    """The shortest of several timings, after one untimed call that compiles."""
    work()
    timings = []
    for _ in range(repeats):
        start = clock()
        work()
        timings.append(clock() - start)
    return min(timings)


def show(title, rows):
    """Print a list of dicts as a table."""
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format, na_rep="")
    print(f"\n{title}\n{table}", flush=True)
