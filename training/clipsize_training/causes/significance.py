"""Keeping false discoveries at the stated rate."""

import numpy as np

from clipsize.arrays import Floats
from clipsize.errors import ClipsizeError

MAX_LAGS = 1_000


def check_settings(lags: int | None, alpha: float) -> None:
    if lags is not None and not (isinstance(lags, int | np.integer) and 1 <= lags <= MAX_LAGS):
        raise ClipsizeError(f"lags must be a whole number from 1 to {MAX_LAGS:,}, not {lags!r}.")
    if not 0 < alpha < 1:
        raise ClipsizeError(f"alpha must lie between 0 and 1, not {alpha!r}.")


def q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment: of m p-values, the k-th smallest gets min over i ≥ k of m·pᵢ/i."""
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    return adjusted


def variance_inflation(shocks: Floats, lags: int) -> Floats:
    """How much shared volatility widens the null distribution of a test, as [lag, cause, effect].

    Classical tests assume that the size of one series' shock says nothing of another's, and markets break
    that. With shocks u of unit variance (zero where unknown), the true variance is higher by the factor
    mean(u²[cause, t − lag] · u²[effect, t] / (1 − h)²), kept at 1 or more. The leverage h, which is the
    cause's u² over its sum, restores the error that a fit hides at a lone outlier (as HC3 errors do).
    """
    steps = shocks.shape[1]
    shares = shocks**2
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    weights = shares / np.maximum(1 - shares, 0.01) ** 2
    known = np.count_nonzero(shares.any(axis=0))
    factors = [known * weights[:, : steps - lag] @ shares[:, lag:].T for lag in range(lags + 1)]
    return np.stack(factors).clip(min=1.0)
