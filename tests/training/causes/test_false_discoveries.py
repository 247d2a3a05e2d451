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


@pytest.mark.slow
def test_under_a_common_factor_the_lasso_lets_no_series_stand_in_for_a_weak_cause():
    links, shares = {(cause, cause + 1, 1): 0.15 for cause in range(0, 8, 2)}, []
    for seed in range(100):
        noise = np.random.default_rng(seed).standard_normal((600, 9))
        edges = found(lasso(linear(links, 8, 500, noise=noise[:, 1:] + 1.5 * noise[:, :1]), 2))
        shares.append(len(edges - {link[:2] for link in links}) / max(len(edges), 1))
    assert np.mean(shares) <= 0.05
