"""Series made ready for lagged regressions: standardised, with constants and copies set aside."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize.errors import ClipsizeError
from clipsize_training.causes.columns import numeric_columns

MAX_SERIES = 1_000
MIN_ROWS = 20
LEFT_OUT = -1


@dataclass(frozen=True)
class Series:
    """The distinct series of a table. Column i is `scales[i] · values[sources[i]]` plus a constant."""

    names: tuple[str, ...]
    values: Floats  # (distinct series, steps): mean 0, variance 1, NaN where missing
    sources: Ints  # LEFT_OUT for a column that is constant or mostly empty
    scales: Floats
    warnings: tuple[str, ...]

    @property
    def distinct_names(self) -> list[str]:
        return [self.names[self.sources.tolist().index(row)] for row in range(len(self.values))]

    def warned(self, *warnings: str) -> "Series":
        return replace(self, warnings=self.warnings + warnings)


def as_series(data: Any, time: str | None) -> Series:
    names, values, warnings = numeric_columns(data, time)
    if not 2 <= len(names) <= MAX_SERIES:
        raise ClipsizeError(f"This needs from 2 to {MAX_SERIES:,} numeric series, and found {len(names):,}.")
    if (steps := values.shape[1]) < MIN_ROWS:
        raise ClipsizeError(f"This needs at least {MIN_ROWS} rows, and found {steps}.")
    sources, scales = np.arange(len(names)), np.zeros(len(names))
    for row, (name, column) in enumerate(zip(names, values, strict=True)):
        known = np.isfinite(column)
        present = column if known.all() else column[known]
        empty = len(present) < max(MIN_ROWS, steps / 4)
        if empty or (reach := present.max() - present.min()) <= 1e-14 * abs(present[0]):
            sources[row], column[:] = LEFT_OUT, 0.0
            warnings.append(f"{name} is {'mostly empty' if empty else 'constant'}, so it was left out.")
            continue
        centred = (present - present.mean()) * (1 / reach)  # the squares of raw values could overflow
        deviation = np.sqrt(np.einsum("i,i", centred, centred) / len(centred))
        column[~known], column[known], scales[row] = np.nan, centred * (1 / deviation), deviation * reach
    filled = zero_filled(values)
    products = filled @ filled.T
    squares = np.diag(products)
    for row in np.flatnonzero(sources != LEFT_OUT).tolist():
        first = np.argmax(products[row] ** 2 > (1 - 1e-10) * squares[row] * squares)
        if first < row:
            sources[row], scales[row] = sources[first], scales[row] * np.sign(products[row, first])
            warnings.append(f"{names[row]} is a copy of {names[first]}: the two cannot be told apart.")
    distinct = np.unique(sources[sources != LEFT_OUT])
    if len(distinct) < 2:
        raise ClipsizeError(" ".join(["This needs two different series that vary.", *warnings]))
    sources = np.where(sources == LEFT_OUT, LEFT_OUT, np.searchsorted(distinct, sources))
    values = values if len(distinct) == len(values) else values[distinct]
    return Series(tuple(names), values, sources, scales, tuple(warnings))


def zero_filled(values: Floats) -> Floats:
    missing = np.isnan(values)
    return np.where(missing, 0.0, values) if missing.any() else values


def complete_steps(values: Floats, lags: int) -> Ints:
    """The steps at which every series is known, as it is at the `lags` steps before."""
    gaps = np.concatenate([[0], np.cumsum(np.isnan(values).any(axis=0))])
    return np.flatnonzero(gaps[lags + 1 :] == gaps[: -lags - 1]) + lags


def with_gaps_filled(series: Series, lags: int) -> Series:
    """Among many series, scattered gaps spoil most rows. If so, forecast each gap from the value before it.

    The forecast k steps into a gap is ρᵏ times that value, where ρ is the series' first autocorrelation.
    """
    values, steps = series.values, np.arange(series.values.shape[1])
    missing = np.isnan(values)
    if not missing.any() or len(complete_steps(values, lags)) >= len(steps) / 2:
        return series
    filled = zero_filled(values)
    pairs = np.maximum((~missing[:, 1:] & ~missing[:, :-1]).sum(axis=1), 1)
    persistence = np.clip((filled[:, 1:] * filled[:, :-1]).sum(axis=1) / pairs, -1, 1)
    last_known = np.maximum.accumulate(np.where(missing, 0, steps), axis=1)
    forecasts = np.take_along_axis(filled, last_known, axis=1) * persistence[:, None] ** (steps - last_known)
    forecasts[:, missing.all(axis=0)] = np.nan  # a break in the record stays one
    warning = (
        f"{missing.sum():,} missing values were forecast from the ones before: p-values are approximate."
    )
    return replace(series, values=forecasts).warned(warning)
