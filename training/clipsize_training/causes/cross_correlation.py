"""Cross-covariance and cross-correlation of every pair of series, by lag."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from clipsize.arrays import Floats, Ints
from clipsize.errors import ClipsizeError
from clipsize_training.causes.lagged import all_warnings
from clipsize_training.causes.result import Causes, every_edge
from clipsize_training.causes.series import LEFT_OUT, as_series, zero_filled
from clipsize_training.causes.significance import check_settings, variance_inflation

DEFAULT_LAGS = 10
MAX_CELLS = 20_000_000
SEGMENT_STEPS = 4_096


@dataclass(frozen=True, kw_only=True)
class CrossCorrelation(Causes):
    """Entry [k, i, j] of a matrix pairs `names[i]` with `names[j]`, `by_lag[k]` steps later.

    Unrelated series stay within ±`band` at any one lag, with probability 1 − alpha.
    """

    by_lag: Ints
    covariance: Floats
    correlation: Floats
    band: Floats


def xcorr(
    data: Any, lags: int | None = None, *, alpha: float = 0.05, time: str | None = None
) -> CrossCorrelation:
    """Correlate each series with each other one, from `lags` steps before to `lags` steps after.

    An edge's score is the largest absolute correlation with the cause ahead. Its lag is where the absolute
    correlation peaks over all lags, so it is negative if the effect leads and zero if neither does.
    """
    check_settings(lags, alpha)
    series = as_series(data, time)
    values, steps = zero_filled(series.values), series.values.shape[1]
    lags = lags or min(DEFAULT_LAGS, steps // 4)
    if lags > (most := min(steps // 2, MAX_CELLS // (2 * len(series.names) ** 2))):
        raise ClipsizeError(f"lags may be at most {most:,} for a table of this size, not {lags:,}.")

    shifts = np.arange(lags + 1)[:, None, None]
    known = ~np.isnan(series.values)
    pairs = steps - shifts if known.all() else np.maximum(_lagged_products(known.astype(float), lags), 1)
    # Sums are divided by all n steps, as is usual, and scaled up only for the pairs that gaps took away.
    shrinkage = (steps - shifts) / steps
    correlation = np.clip(_lagged_products(values, lags) / pairs * shrinkage, -1, 1)
    error = np.sqrt(_bartlett_factor(values) * variance_inflation(values, lags) / pairs) * shrinkage
    p_values = np.minimum(2 * lags * ndtr(-np.abs(correlation / error)[1:].max(axis=0)), 1.0)

    correlation, band = _both_ways(correlation), _both_ways(error * ndtri(1 - alpha / 2))
    scores, peaks = np.abs(correlation[lags + 1 :]).max(axis=0), np.abs(correlation).argmax(axis=0) - lags
    first, second = np.ix_(series.sources, series.sources)
    scales = np.outer(series.scales, series.scales)
    signs = np.where(series.sources == LEFT_OUT, np.nan, np.sign(series.scales))
    return CrossCorrelation(
        method="xcorr",
        names=series.names,
        lags=lags,
        rows=steps,
        alpha=alpha,
        edges=every_edge(
            series, alpha, scores=scores, p_values=p_values, robust_p_values=p_values, lags=peaks
        ),
        warnings=all_warnings(series, 0, steps),
        by_lag=np.arange(-lags, lags + 1),
        covariance=correlation[:, first, second] * scales,
        correlation=correlation[:, first, second] * np.outer(signs, signs),
        band=band[:, first, second] * np.abs(np.outer(signs, signs)),
    )


def _lagged_products(values: Floats, lags: int) -> Floats:
    return np.stack([values[:, : values.shape[1] - lag] @ values[:, lag:].T for lag in range(lags + 1)])


def _both_ways(forward: Floats) -> Floats:
    return np.concatenate([forward[:0:-1].mT, forward])


def _bartlett_factor(values: Floats) -> Floats:
    """Σₖ ρᵢ(k)·ρⱼ(k) over all lags k: how much autocorrelations ρ widen the band of a pair (Bartlett).

    By Parseval's theorem it is the mean product of the two spectra, each scaled to a mean of 1.
    """
    segments = max(values.shape[1] // SEGMENT_STEPS, 1)
    length = min(values.shape[1], SEGMENT_STEPS)
    waves = np.fft.rfft(values[:, : segments * length].reshape(len(values), segments, length))
    power = (waves.real**2 + waves.imag**2).sum(axis=1) + np.finfo(float).eps
    power = np.hstack([power, power[:, 1 : (length + 1) // 2]])
    power /= power.mean(axis=1, keepdims=True)
    factors: Floats = np.maximum(power @ power.T / length, 1.0)
    return factors
