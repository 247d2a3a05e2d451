import numpy as np
import pytest

from clipsize_training.causes import granger, neural
from tests.training.causes.systems import auroc, found, lorenz96


def test_purely_nonlinear_links_are_found_where_granger_sees_none():
    values = np.random.default_rng(0).standard_normal((2000, 6))
    values[2:, 1] += np.abs(values[:-2, 0])
    values[1:, 4] += 0.7 * values[:-1, 2] * values[:-1, 3]
    values *= [1e-4, 1, 1e5, 1, 30, 1]
    result = neural(values, 3, alpha=0.01)
    assert found(result) == {(0, 1), (2, 4), (3, 4)}
    assert {(e.cause, e.effect, e.lag) for e in result.edges[:3]} == {
        ("x0", "x1", 2),
        ("x2", "x4", 1),
        ("x3", "x4", 1),
    }
    assert found(granger(values, 3)) == set()
    assert neural(values, 3, alpha=0.01) == result


def test_a_series_that_only_resembles_the_cause_is_not_significant():
    values = np.random.default_rng(1).standard_normal((3000, 3))
    values[:, 1] = values[:, 0] + 0.4 * values[:, 1]
    values[1:, 2] += 2 * np.tanh(values[:-1, 0])
    assert found(neural(values, 2)) == {(0, 2)}


@pytest.mark.parametrize(
    "seed", [10, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(11, 15))]
)
def test_lorenz_96_is_recovered(seed):
    values, truth = lorenz96(seed=seed)
    assert auroc(neural(values, 5), truth) >= 0.97
