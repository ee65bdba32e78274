import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.prepare import prepare_dataset

ROWS = 400
HONEST = {
    "normal": lambda rng: rng.normal(50, 10, ROWS),
    "skewed": lambda rng: rng.lognormal(0, 1, ROWS),
    "very skewed": lambda rng: rng.lognormal(0, 2.5, ROWS),
    "heavy tails": lambda rng: rng.standard_t(3, ROWS),
    "counts": lambda rng: rng.negative_binomial(1, 0.1, ROWS),
    "counts with extra zeros": lambda rng: rng.poisson(5, ROWS) * (rng.random(ROWS) < 0.6),
    "mostly zero": lambda rng: rng.normal(80, 10, ROWS) * (rng.random(ROWS) < 0.2),
    "often zero": lambda rng: rng.lognormal(4, 1, ROWS) * (rng.random(ROWS) < 0.6),
    "cut off at zero": lambda rng: rng.normal(1, 1, ROWS).clip(0),
    "cut off at the top": lambda rng: rng.normal(90, 10, ROWS).clip(None, 100),
}


def notes(table, **options):
    audit = prepare_dataset(pd.DataFrame(table), missing="drop", **options).audit
    return {v.name: " ".join(v.notes) for v in audit.variables}


@pytest.mark.parametrize("shape", HONEST)
def test_honest_columns_hardly_ever_get_a_note(shape):
    rng = np.random.default_rng(0)
    found = notes({f"x{at}": HONEST[shape](rng) for at in range(200)}).values()
    assert sum("far outside" in note or "na_values" in note for note in found) <= 2


@pytest.mark.parametrize("rows", [[17], [17, 230]])
def test_a_wild_cell_is_named_by_its_row_in_the_whole_table(rows):
    x, y = np.random.default_rng(0).normal(50, 10, (2, ROWS)).round(1)
    x[rows], y[:5] = 5230, np.nan
    found = notes({"x": x, "y": y})
    assert all(f"5230 in data row {row + 1}" in found["x"] for row in rows)
    assert found["y"] == ""


@pytest.mark.parametrize("rows", [20, 200])
def test_a_cell_a_hundred_times_too_large_is_mostly_found_in_skewed_columns(rows):
    values = np.random.default_rng(0).lognormal(3, 0.5, (rows, 100))
    values[6] *= 100
    assert sum("in data row 7:" in note for note in notes(values).values()) >= 80


def test_rows_without_cases_still_count_as_data_rows():
    x, y = np.random.default_rng(0).normal(50, 10, (2, ROWS))
    x[17] = 5230
    table = {"x": x, "y": y, "cases": np.arange(ROWS) % 3}
    assert "5230 in data row 18" in notes(table, cases=CaseOptions(counts="cases"))["x"]


def test_a_wild_rating_is_named():
    x = np.arange(ROWS) % 5 + 1
    x[8] = 400
    assert "400 in data row 9" in notes({"x": x, "y": np.arange(ROWS) % 2})["x"]


def test_a_spike_names_the_codes_that_blank_it():
    rng = np.random.default_rng(0)
    seen = rng.random(ROWS)
    table = pd.DataFrame(
        {
            "fold": rng.normal(30, 6, ROWS).round() * (seen < 0.7),
            "hormone": rng.lognormal(4.8, 0.65, ROWS).round() * (seen < 0.55),
            "savings": rng.lognormal(4.8, 0.65, ROWS).round() * (rng.random(ROWS) < 0.55),
            "hours": rng.normal(38, 5, ROWS).round() * (rng.random(ROWS) < 0.7),
            "lead": np.where(seen < 0.1, -1, rng.exponential(size=ROWS)),
            "age": np.where(seen < 0.05, 555, rng.integers(18, 90, ROWS)),
        }
    )
    codes = {"fold": [0], "hormone": [0], "lead": [-1], "age": [555]}
    found = notes(table)
    assert {name for name, note in found.items() if "na_values" in note} == set(codes)
    assert all(f"na_values={ {name: codes[name]} }" in found[name] for name in codes)
    mended = md.read_table(table.drop(columns=["hormone"]), na_values={"fold": [0]})
    assert notes(mended)["fold"] == ""
    assert notes(table, kinds={"fold": "negbinomial"})["fold"] == ""


def test_pima(shared):
    found = notes(md.read_table(shared / "studies/pima.tsv"))
    spiked = {name for name, note in found.items() if f"na_values={{'{name}': [0]}}" in note}
    assert spiked == {"Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"}
