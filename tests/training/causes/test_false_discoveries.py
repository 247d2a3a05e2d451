"""With no true link, the false discovery rate is the chance of reporting anything at all."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

from clipsize_training.causes import granger, graph, lasso, neural, xcorr
from tests.training.causes.systems import found, linear, shared_volatility

NOISES = {
    "normal": lambda seed: np.random.default_rng(seed).standard_normal((500, 6)),
    "short": lambda seed: np.random.default_rng(seed).standard_normal((80, 4)),
    "smooth": lambda seed: linear({}, 6, 500, seed, own=0.8),
    "heavy tails": lambda seed: np.random.default_rng(seed).standard_t(2.5, (500, 6)),
    "shared volatility": lambda seed: shared_volatility(6, 1000, seed),
}
METHODS = {
    "xcorr": xcorr,
    "granger": granger,
    "pairwise": partial(granger, conditional=False),
    "lasso": lasso,
    "graph": graph,
}


def check(method, noise, runs, lags=3):
    results = [method(NOISES[noise](seed), lags) for seed in range(runs)]
    alarms = sum(bool(found(result) or result.hidden) for result in results)
    assert alarms <= binom.ppf(0.995, runs, results[0].alpha)


@pytest.mark.parametrize("method", METHODS)
def test_independent_noise(method):
    check(METHODS[method], "normal", 40)


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("method", METHODS)
def test_many_kinds_of_noise(method, noise):
    check(METHODS[method], noise, 150)


@pytest.mark.slow
def test_choosing_the_lags_adds_no_false_discoveries():
    check(granger, "smooth", 150, lags=None)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["normal", "smooth"])
def test_neural(noise):
    check(neural, noise, 20)


def test_shared_volatility_fools_the_f_test_but_not_the_verdict():
    edges = granger(shared_volatility(12, 3000, 0), 3).edges
    assert np.mean([edge.p_value < 0.05 for edge in edges]) > 0.3
    assert not any(edge.significant for edge in edges)
