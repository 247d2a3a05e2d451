"""Sizes as whole numbers of lots. A size is always the float nearest to its exact decimal."""

from typing import NamedTuple

import numpy as np

from clipsize.kernel.book import ROUNDING
from clipsize.kernel.jit import lean

EXACT = 1e15
"""A float tells apart all decimals with fewer digits than this."""


class Step(NamedTuple):
    """One lot is units/divisor. Counts of lots are whole floats."""

    units: float
    divisor: float


@lean
def step_for(units: float, divisor: float, largest: float) -> Step:
    """The lot, times ten as often as it takes for sizes up to `largest` to be exact."""
    digits = largest * divisor
    while digits > EXACT:
        digits /= 10
        if divisor > 1:
            divisor = np.rint(divisor / 10)
        else:
            units *= 10
    return Step(units, divisor)


@lean
def size_of(step: Step, lots: float) -> float:
    return lots * step.units / step.divisor


@lean
def lots_within(step: Step, bound: float, magnitude: float) -> float:
    """The most lots in `bound`, which is forgiven the rounding of numbers as large as `magnitude`."""
    if bound == np.inf:
        return bound
    slack = min(ROUNDING * magnitude, size_of(step, 0.01))
    lots: float = np.rint(bound * step.divisor / step.units)
    return max(lots - (size_of(step, lots) > bound + slack), 0.0)


@lean
def lots_reaching(step: Step, bound: float, magnitude: float) -> float:
    """The fewest lots that make up `bound`, forgiven likewise."""
    slack = min(ROUNDING * magnitude, size_of(step, 0.01))
    lots: float = np.rint(bound * step.divisor / step.units)
    return lots + (size_of(step, lots) < bound - slack)
