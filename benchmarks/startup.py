"""What the command costs around a tiny analysis, and what its first ever run compiles.

python -m benchmarks.startup [ratio | compile]

The ratio is of CPU times, each the shortest of several runs, to the import of numpy, pandas, numba
and pyplot. The aim is 3 at most.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import show

IMPORTS = "import numpy, pandas, numba, matplotlib.pyplot"
# The command, which then writes the CPU seconds of each kernel that Python called. These include
# the kernels that it calls in turn.
WATCHED = """
import atexit, json, pathlib, sys, time
from numba.core import event

class Watch(event.Listener):
    def on_start(self, started):
        stack.append(time.thread_time())

    def on_end(self, ended):
        began, function = stack.pop(), ended.data["dispatcher"].py_func
        if not stack:
            name = function.__module__.partition(".")[2] + "." + function.__name__
            kernels.append([name, time.thread_time() - began])

stack, kernels, log = [], [], pathlib.Path(sys.argv.pop(1))
event.register("numba:compile", Watch())
atexit.register(lambda: log.write_text(json.dumps(kernels)))
from mcmcdag.cli import main
main()
"""


def tables(rows=199):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, 4)).cumsum(axis=1), columns=list("abcd")).round(2)
    labels = numbers.gt(0).map({True: "yes", False: "no"}.get)
    return {"labels": labels, "numbers": numbers, "mixed": numbers.assign(b=labels.b, d=labels.d)}


def cpu_seconds(*arguments, **environment):
    before = sum(os.times()[2:4])
    line = [sys.executable, *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True, env=os.environ | environment)
    return sum(os.times()[2:4]) - before


def command(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    return "sample", folder / "t.csv", "--out", folder / "out", "--overwrite", "--seed", 1


def ratios(folder, repeats=3):
    rows = []
    for name, table in tables().items():
        line = "-m", "mcmcdag", *command(table, folder)
        cpu_seconds(*line)  # Compiles.
        pairs = [(cpu_seconds("-c", IMPORTS), cpu_seconds(*line)) for _ in range(repeats)]
        imports, seconds = np.min(pairs, axis=0)
        rows.append({"table": name, "imports s": imports, "command s": seconds})
        rows[-1]["ratio"] = seconds / imports
    show("mcmcdag sample on 199 rows by 4, compiled", rows)


def first_runs(folder):
    for name in ("labels", "mixed"):
        log, line = folder / "kernels.json", command(tables()[name], folder)
        seconds = cpu_seconds("-c", WATCHED, log, *line, NUMBA_CACHE_DIR=str(folder / name))
        kernels = pd.DataFrame(json.loads(log.read_text()), columns=["kernel", "CPU s"])
        title = f"First run on {name}: {seconds:.1f} s, {kernels['CPU s'].sum():.1f} compiling"
        show(title, kernels.sort_values("CPU s", ascending=False))


if __name__ == "__main__":
    parts = {"ratio": ratios, "compile": first_runs}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:2] or parts:
            parts[part](Path(scratch))
