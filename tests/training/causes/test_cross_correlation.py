import numpy as np
import pytest
from statsmodels.tsa.stattools import ccf, ccovf

from clipsize_training.causes import xcorr
from tests.training.causes.systems import linear


@pytest.mark.parametrize(("rows", "lags"), [(40, 20), (700, 1), (30_000, 7), (3_000, 300)])
def test_matrices_equal_statsmodels_in_both_directions(rows, lags):
    values = linear({(0, 1, 3): 0.5}, 2, rows) * [0.01, 300] + 5
    first, second = values.T
    result = xcorr(values, lags)
    assert result.by_lag.tolist() == list(range(-lags, lags + 1))
    for ours, theirs in ((result.correlation, ccf), (result.covariance, ccovf)):
        assert ours[lags:, 0, 1] == pytest.approx(
            theirs(second, first, adjusted=False)[: lags + 1], abs=1e-10
        )
        assert ours[lags::-1, 0, 1] == pytest.approx(
            theirs(first, second, adjusted=False)[: lags + 1], abs=1e-10
        )


def test_the_lag_is_positive_where_the_cause_leads():
    result = xcorr(linear({(0, 1, 4): -0.6}, 3, own=0), 8)
    leads, follows = result.edge("x0", "x1"), result.edge("x1", "x0")
    assert (leads.lag, leads.significant, follows.lag, follows.significant) == (4, True, -4, False)
    assert leads.score == pytest.approx(0.6 / np.hypot(1, 0.6), abs=0.04)


@pytest.mark.parametrize("own", [0, 0.9])
def test_bands_hold_unrelated_series_whether_or_not_they_are_smooth(own):
    result = xcorr(linear({}, 24, 3000, own=own), 10)
    outside = (np.abs(result.correlation) > result.band)[:, ~np.eye(24, dtype=bool)]
    assert 0.02 < outside.mean() < 0.06


def test_gaps_do_not_shrink_a_correlation():
    values = linear({(0, 1, 2): 1.0}, 2, 5000, own=0)
    values[np.random.default_rng(0).random(values.shape) < 0.3] = np.nan
    assert xcorr(values, 3).edge("x0", "x1").score == pytest.approx(0.5**0.5, abs=0.04)


def test_a_lead_between_heavy_tailed_series_counts_and_one_coincidence_does_not():
    values = np.random.default_rng(0).standard_t(2, (2000, 4))
    values[1:, 1] += values[:-1, 0]
    values[100, 2] = values[101, 3] = 500
    result = xcorr(values, 3)
    assert result.edge("x0", "x1").significant
    assert result.edge("x2", "x3").score > 0.8
    assert not result.edge("x2", "x3").significant
