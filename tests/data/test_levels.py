import numpy as np
import pandas as pd
import pytest

from mcmcdag import InputError
from mcmcdag.data.new_rows import level_codes, number_values


@pytest.mark.parametrize(
    ("values", "levels", "codes"),
    [
        (["YES", " no ", "yes."], ("no", "yes"), [1, 0, 1]),
        ([3, "3", 3.0, "2.0", np.int8(2)], (2, 3), [1, 1, 1, 0, 0]),
        ([3, 2.0], ("2", "3"), [1, 0]),
        (["TRUE", False, "false"], (False, True), [1, 0, 0]),
        ([True, np.False_], ("TRUE", "FALSE"), [0, 1]),
        (["aa", "Aa ", "AA"], ("AA", "Aa", "aa"), [2, 1, 0]),
        ([None, np.nan, pd.NA, "", " ", "N/A", "None"], ("None", "x"), [-1] * 6 + [0]),
        (["NA", None], ("EU", "NA"), [1, -1]),
        (["x", None, ""], ("x", "(blank)"), [0, 1, 1]),
        (pd.Series(pd.cut([15, 5, 99], [0, 10, 20])), ("(0, 10]", "(10, 20]"), [1, 0, -1]),
        (pd.Series(pd.to_datetime(["2024-06-01"])), ("2023-06-01", "2024-06-01"), [1]),
        ([], ("x",), []),
    ],
)
def test_new_values_find_their_level(values, levels, codes):
    assert level_codes(values, levels, "c").tolist() == codes


@pytest.mark.parametrize(
    ("value", "levels"), [("yess", ("no", "yes")), (1, (2, 3)), ("aA", ("AA", "Aa"))]
)
def test_an_unknown_value_is_named(value, levels):
    with pytest.raises(InputError, match=f"'smoke'.*{value!r}"):
        level_codes([value], levels, "smoke")


def test_numbers():
    np.testing.assert_array_equal(
        number_values([1, " 2.5", "NA", None], "c"), [1, 2.5, np.nan, np.nan]
    )
    for values in (["1", "lost"], pd.Series([1, np.inf])):
        with pytest.raises(InputError, match=r"'dose'.*(lost|inf)"):
            number_values(values, "dose")
