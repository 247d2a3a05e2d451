"""Sums over time that are cheapest in the frequency domain."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from clipsize.arrays import Floats

SEGMENT_STEPS = 4_096
DIRECT_PRODUCTS = 2_000_000  # fewer are quicker without a transform


def lagged_products(earlier: NDArray[Any], later: NDArray[Any], lags: int) -> Floats:
    """Σₜ earlier[i, t − lag] · later[j, t], as [lag, i, j].

    Time is cut into short segments. Their cross-spectra add up by one matrix product for each frequency, and
    one inverse transform then gives every lag, so more lags cost hardly more.
    """
    count, steps = earlier.shape
    if lags == 0 or lags * count * count * steps < DIRECT_PRODUCTS:
        sums_by_lag = [earlier[:, : steps - lag] @ later[:, lag:].T for lag in range(lags + 1)]
        return np.array(sums_by_lag, dtype=np.float64)
    length = 1 << (4 * lags + 3).bit_length()
    hop = length - lags
    run = hop * max(2**16 // (length * count), 16)
    spectrum = np.zeros((length // 2 + 1, count, count), np.complex128)
    for start in range(0, steps, run):
        reach = -(-min(run, steps - start) // hop) * hop
        first = _padded(earlier[:, start:], reach).reshape(count, -1, hop)
        second = sliding_window_view(_padded(later[:, start:], reach + lags), length, axis=1)[:, ::hop]
        spectrum += fft.rfft(first.transpose(2, 0, 1), length, axis=0).conj() @ fft.rfft(second.T, axis=0)
    sums: Floats = fft.irfft(spectrum, axis=0)[: lags + 1]
    return sums


def _padded(values: NDArray[Any], steps: int) -> NDArray[Any]:
    short = steps - values.shape[1]
    return (
        values[:, :steps] if short <= 0 else np.hstack([values, np.zeros((len(values), short), values.dtype)])
    )


def bartlett_factors(values: Floats) -> Floats:
    """Σₖ ρᵢ(k)·ρⱼ(k) over all lags k: how much autocorrelations ρ widen the variance of a cross-correlation.

    By Parseval's theorem it is the mean product of the two spectra, each scaled to a mean of 1.
    """
    length = min(values.shape[1], SEGMENT_STEPS)
    segments = values[:, : values.shape[1] // length * length].reshape(len(values), -1, length)
    power = (np.abs(fft.rfft(segments.astype(np.float32))) ** 2).sum(axis=1, dtype=np.float64) + 1e-30
    power = np.hstack([power, power[:, 1 : (length + 1) // 2]])
    power /= power.mean(axis=1, keepdims=True)
    factors: Floats = np.maximum(power @ power.T / length, 1.0)
    return factors
