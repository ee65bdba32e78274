"""Kernels that call others by their address."""

import numba
import numpy as np
import pytest

from mcmcdag.linking import NO_LINK, call_linked, link


@numba.njit(_nrt=False)
def add_to_first(values, pair):
    if pair[0] < 0:
        raise ValueError("negative")
    values[0] += pair[1]
    return pair[0] + len(values)


@numba.njit(_nrt=False)
def caller(linked, values, pair):
    return call_linked(linked, (values, pair))


def test_a_linked_kernel_gets_its_arguments_and_passes_on_its_result_or_error():
    values = np.zeros(3)
    linked = link(add_to_first, values, (0, 0.0))
    assert caller(linked, values, (4, 2.5)) == 7
    assert values[0] == 2.5
    with pytest.raises(ValueError, match="negative"):
        caller(linked, values, (-1, 2.5))


def test_a_link_for_other_types_is_refused():
    for linked in (NO_LINK, link(add_to_first, np.zeros(3, np.float32), (0, 0.0))):
        with pytest.raises(TypeError, match="other types"):
            caller(linked, np.zeros(3), (4, 2.5))


def test_each_set_of_types_has_its_own_link():
    double, single = np.zeros(3), np.zeros(3, np.float32)
    for values in (double, single, double[::2], single):
        caller(link(add_to_first, values, (0, 0.0)), values, (0, 1.0))
    assert (double[0], single[0]) == (2, 2)
