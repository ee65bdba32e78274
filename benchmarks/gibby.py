"""Running an installed copy of Gibby on the target that our defaults give."""

import re
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

# Koivisto's prior, 3 parents, and pruning to 15 bits.
TARGET = {"d": 3, "p": 1, "P": 1, "a": 15}
# This converges faster than Gibby's own default mix.
MIX = {"FBM": 1000, "REV": 20, "MBR": 10}


class Outcome(NamedTuple):
    scoring_seconds: float
    sampling_seconds: float
    edges: np.ndarray
    running_edges: np.ndarray


def run_gibby(program, table, **flags):
    """CPU seconds, the edge probabilities, and their running values if `iPPE` is given."""
    codes = table.apply(lambda column: pd.factorize(column)[0])
    rows = np.vstack([np.arange(table.shape[1]), codes.max() + 1, codes])
    words = " ".join(f"-{flag} {value}" for flag, value in (TARGET | MIX | flags).items()).split()
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "table.dat"), rows, fmt="%d")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [Path(program).resolve(), "table.dat", *words]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        (final,) = Path(folder).glob("results/*_p_*")
        # Gibby reads the wall clock, so its figures only apportion the CPU time.
        parts = np.array(re.findall(r"\(seconds\): ([\d.]+)", final.read_text()), float)
        edges = np.loadtxt(final)
        running = [np.loadtxt(path) for path in Path(folder).glob("results/*_iPPE_*")]
    return Outcome(*(seconds * parts / parts.sum()), edges, np.reshape(running, (-1, *edges.shape)))
