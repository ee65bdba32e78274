"""How quickly each limit of docs/limits.md is refused, and how well `max_time` holds.

python -m benchmarks.limits [refusals | max_time] [WORD ...]

Each refusal runs in a fresh process. Its CPU time is that of the refused call, and its memory is
the peak of the whole process, input included. Words pick the cases whose names hold them.
"""

import gzip
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
import warnings
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import show
from mcmcdag.cli import main as command
from mcmcdag.jit import clock

MOST_SECONDS, MOST_MEGABYTES, MOST_OVERRUN = 1.5, 500, 1.1
PATIENCE_SECONDS = 100
# Each case makes its input, and returns the call that must be refused.
CASES = {}


def case(function):
    CASES[function.__name__.replace("_", " ")] = function
    return function


def numbers(rows, columns):
    """A random tree of correlated columns."""
    generator = np.random.default_rng(0)
    cells = generator.normal(size=(rows, columns))
    for column in range(1, columns):
        cells[:, column] += 0.6 * cells[:, generator.integers(column)]
    return pd.DataFrame(cells).add_prefix("v")


def levels(rows, columns, count):
    codes = np.random.default_rng(0).integers(count, size=(rows, columns))
    return pd.DataFrame(codes).add_prefix("v").astype("category")


def coin():
    return md.BayesianNetwork([md.CPD("a", ["no", "yes"], [0.5, 0.5])])


def loading(text):
    Path("network").write_text(text)
    return lambda: md.load("network")


def bif(nodes, states, parents):
    """Variables with `states` states, of which the first has the next few as parents."""
    names = ", ".join(f"s{state}" for state in range(states))
    kind = f"type discrete [ {states} ] {{ {names} }};"
    variables = "".join(f"variable v{node} {{ {kind} }}\n" for node in range(nodes))
    given = ", ".join(f"v{node}" for node in range(1, parents + 1))
    return f"network n {{}}\n{variables}probability ( v0 | {given} ) {{ }}\n"


def pomdpx(states, entries):
    entry = "<Entry><Instance>* *</Instance><ProbTable>0</ProbTable></Entry>"
    return (
        '<pomdpx version="1.0"><Variable><StateVar vnamePrev="x0" vnameCurr="x1">'
        f"<NumValues>{states}</NumValues></StateVar></Variable><StateTransitionFunction><CondProb>"
        f'<Var>x1</Var><Parent>x0</Parent><Parameter type="TBL">{entry * entries}</Parameter>'
        "</CondProb></StateTransitionFunction></pomdpx>"
    )


@case
def variables_in_a_frame():
    frame = numbers(200, 5001)
    return lambda: md.score_cache(frame)


@case
def variables_of_words():
    frame = numbers(200, 5001).gt(0).map({False: "no", True: "yes"}.get)
    return lambda: md.score_cache(frame)


@case
def variables_in_a_file():
    numbers(200, 5001).to_csv("t.csv", index=False, float_format="%.3f")
    return lambda: md.score_cache("t.csv")


@case
def variables_in_imported_scores():
    frame = pd.DataFrame({"node": range(32768), "parents": "", "score": 0.0})
    return lambda: md.ScoreCache.from_frame(frame)


@case
def compressed_table():
    Path("t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 250_000) * 300)
    return lambda: md.read_table("t.csv.gz")


@case
def unpacked_workbook():
    pd.DataFrame({"a": [1], "b": [2]}).to_excel("t.xlsx")
    with (
        zipfile.ZipFile("t.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/worksheets/sheet2.xml", "w") as sheet,
    ):
        for _ in range(1001):
            sheet.write(b" " * 10**6)
    return lambda: md.read_table("t.xlsx")


@case
def empty_cells_in_a_sheet():
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "a", "stray"
    book.save("t.xlsx")
    return lambda: md.read_table("t.xlsx")


@case
def cells_in_parquet():
    import pyarrow as pa
    import pyarrow.parquet as pq

    part = pa.table({str(name): pa.nulls(10**6, pa.int8()) for name in range(10)})
    with pq.ParquetWriter("t.parquet", part.schema) as writer:
        for _ in range(26):
            writer.write_table(part)
    return lambda: md.read_table("t.parquet")


@case
def counted_cases():
    frame = pd.DataFrame({"a": list("xyxy"), "b": list("xxyy"), "n": 10**12})
    return lambda: md.score_cache(frame, counts="n")


@case
def cache_size():
    frame = numbers(200, 300)
    return lambda: md.score_cache(frame, max_parents=3, candidates="all")


@case
def cache_time():
    frame = levels(2000, 500, 30)
    return lambda: md.score_cache(frame, score="mlik")


@case
def coefficients():
    frame = levels(5000, 3, 50)
    return lambda: md.fit("[v0][v1][v2|v0:v1]", frame, score="mlik")


@case
def chains():
    return lambda: md.sample(md.datasets.asia(), chains=1001)


@case
def rungs():
    return lambda: md.sample(md.datasets.asia(), temperatures=101)


@case
def draws():
    frame = numbers(200, 300)
    return lambda: md.sample(frame, draws=10**7)


@case
def checkpoint_in_a_missing_folder():
    frame = numbers(200, 300)
    return lambda: md.sample(frame, checkpoint="missing/run.nc")


@case
def scoring_past_max_time():
    frame = numbers(200, 5000)
    return lambda: md.sample(frame, max_time=5)


@case
def exact_posterior():
    frame = numbers(200, 21)
    return lambda: md.exact_posterior(frame)


@case
def exact_posterior_of_a_wide_table():
    frame = numbers(200, 3000)
    return lambda: md.exact_posterior(frame)


@case
def all_dags():
    return lambda: list(md.all_dags(numbers(50, 6)))


@case
def fitted_tables():
    """Six tables just under the limit come before one that is over it."""
    frame = levels(2000, 32, 2)
    edges = [(f"v{u}", f"v{v}") for v in range(25, 32) for u in range(25 if v < 31 else 27)]
    return lambda: md.fit(md.DAG(edges), frame, ess=1)


@case
def exact_query():
    names = [f"v{node}" for node in range(30)]
    pairs = [(a, b) for a in names for b in names if a < b]
    factors = [md.Factor({a: [0, 1], b: [0, 1]}, [[2, 1], [1, 2]]) for a, b in pairs]
    return lambda: md.MarkovNetwork(factors).query("v0")


@case
def text_size():
    with Path("network").open("wb") as file:
        file.truncate(250_000_001)
    return lambda: md.load("network")


@case
def text_probabilities():
    return loading(bif(8, 10, 7))


@case
def text_states():
    return loading(bif(1001, 1000, 1))


@case
def text_parents():
    return loading(bif(32, 1, 31))


@case
def text_nesting():
    return loading("<BIF>" + "<a>" * 10**6)


@case
def text_wildcards():
    return loading(pomdpx(3000, 30))


@case
def simulated_cells():
    return lambda: coin().simulate(10**9)


@case
def simulated_cells_as_text():
    coin().save("coin.bif")
    simulate = command.commands["simulate"]
    return lambda: simulate(["coin.bif", "--rows", "100000001"], standalone_mode=False)


def refuse(name):
    """Run one case, and measure its refusal."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        call = CASES[name]()
        began, message = time.process_time(), "NOT REFUSED"
        try:
            call()
        except md.InputError as error:
            message = str(error)
        seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = round(peak / (1e6 if sys.platform == "darwin" else 1e3))
    met = seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES and message != "NOT REFUSED"
    return {"limit": name, "CPU s": seconds, "MB": megabytes, "met": met, "message": message[:70]}


def refusals(words):
    names = [name for name in CASES if not words or any(word in name for word in words)]
    rows = []
    for name in names:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                rows.append(pool.apply_async(refuse, [name]).get(PATIENCE_SECONDS))
            except multiprocessing.TimeoutError:
                rows.append({"limit": name, "met": False, "message": "NOT REFUSED in time"})
        print(*rows[-1].values(), file=sys.stderr)
    show("Refusals", rows)


def in_python(max_time):
    began = clock()
    try:
        outcome = md.sample("t.csv", max_time=max_time, precision=0.001).settings["stopped"]
    except md.InputError as error:
        outcome = str(error)[:50]
    return clock() - began, outcome


def on_the_command_line(max_time):
    line = f"-m mcmcdag sample t.csv --out o --overwrite --precision 0.001 --max-time {max_time}"
    began = time.monotonic()
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    if "compiling" in done.stderr:
        return on_the_command_line(max_time)
    return time.monotonic() - began, done.stderr.removeprefix("mcmcdag: ")[:50]


def time_limits(words):
    """These are wall times, so the machine must be quiet."""
    warnings.simplefilter("ignore", md.ConvergenceWarning)
    rows = []
    for columns, max_time in [(15, 10), (50, 10), (300, 5), (300, 30), (1000, 30), (5000, 5)]:
        if words and str(columns) not in words:
            continue
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            numbers(200, columns).to_csv("t.csv", index=False, float_format="%.3f")
            for run in (in_python, on_the_command_line):
                seconds, outcome = run(max_time)
                case = {"run": run.__name__, "columns": columns, "max_time": max_time}
                ratio = seconds / max_time
                rows.append(case | {"ratio": ratio, "met": ratio < MOST_OVERRUN, "end": outcome})
    show("Time taken, as a share of max_time", rows)


if __name__ == "__main__":
    parts = {"refusals": refusals, "max_time": time_limits}
    for part in sys.argv[1:2] or parts:
        parts[part](sys.argv[2:])
