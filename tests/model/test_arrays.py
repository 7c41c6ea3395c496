"""The quick helpers against the NumPy functions that they stand for."""

import numpy as np
import pytest

from searchtrace.model.arrays import commonest, first_true, run_ends, steps


def test_steps_and_run_ends():
    values = np.array([3, 3, 5, 4, 4])
    assert steps(values).tolist() == [0, 2, -1, 0]
    assert run_ends(values).tolist() == [False, True, True, False, True]
    assert len(steps(values[:0])) == len(run_ends(values[:0])) == 0


@pytest.mark.parametrize(("mask", "at"), [([], None), ([0, 0], None), ([1, 0], 0), ([0, 1, 1], 1)])
def test_first_true(mask, at):
    assert first_true(np.array(mask, bool)) == at


@pytest.mark.parametrize(("values", "found"), [([12, 12, 0], 12), ([12, 0, 0], 0), ([12, 12, 0, 0], 0)])
def test_commonest_takes_the_least_of_a_tie(values, found):
    assert commonest(np.array(values)) == found
