"""Reading a million rows by 20 columns, beside pandas. The aim is at most 3 times its time."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import best_time, show
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.data.read import read_table


def tables(rows):
    """Yield the name, the columns and the saving options of each case."""
    rng = np.random.default_rng(0)
    words = np.array(["low", "normal", "high"], dtype=object)
    text = [words[rng.integers(3, size=rows)] for _ in range(20)]
    codes = [rng.integers(3, size=rows) for _ in range(20)]
    numbers = [rng.normal(size=rows).round(4) for _ in range(20)]
    gappy = [np.where(rng.random(rows) < 0.01, np.nan, column) for column in numbers[:6]]
    yield "text", text, {}
    yield "whole numbers", codes, {}
    yield "decimals", numbers, {}
    yield (
        "mixed, blanks, decimal commas",
        text[:7] + codes[:7] + gappy,
        {"sep": ";", "decimal": ","},
    )


def main(rows=1_000_000):
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, columns, options in tables(rows):
            frame = pd.DataFrame({f"v{at}": column for at, column in enumerate(columns)})
            frame.to_csv(path, index=False, **options)
            pandas = best_time(partial(pd.read_csv, path, **options), repeats=2)
            ours = best_time(partial(read_table, path), repeats=2)
            prepare = best_time(partial(prepare_dataset, read_table(path)), repeats=2)
            results.append(
                {
                    "table": name,
                    "pandas s": pandas,
                    "read_table s": ours,
                    "ratio": ours / pandas,
                    "settling columns s": prepare,
                }
            )
    show(f"Reading {rows:,} rows by 20 columns (CPU time)", results)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
