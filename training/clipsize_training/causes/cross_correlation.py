"""Cross-covariance and cross-correlation of every pair of series, by lag."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from clipsize.arrays import Floats, Ints
from clipsize.errors import ClipsizeError
from clipsize_training.causes.cautions import all_warnings
from clipsize_training.causes.result import Causes, every_edge
from clipsize_training.causes.series import LEFT_OUT, as_series, zero_filled
from clipsize_training.causes.significance import check_settings, variance_inflation
from clipsize_training.causes.spectra import bartlett_factors, lagged_products

DEFAULT_LAGS = 10
MAX_CELLS = 12_000_000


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
    known = np.isfinite(series.values)
    pairs = steps - shifts if known.all() else np.maximum(lagged_products(1.0 * known, 1.0 * known, lags), 1)
    # Sums are divided by all n steps, as is usual, and scaled up only for the pairs that gaps took away.
    shrinkage = (steps - shifts) / steps
    correlation = np.clip(lagged_products(values, values, lags) / pairs * shrinkage, -1, 1)
    error = (
        np.sqrt(bartlett_factors(values) * variance_inflation(values, lags, correlation) / pairs) * shrinkage
    )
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


def _both_ways(forward: Floats) -> Floats:
    return np.concatenate([forward[:0:-1].mT, forward])
