"""What goes into the compiled decision besides the book, and what comes out."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Terms(NamedTuple):
    """Costs, rules and caps. An absent cap is infinite, and an absent minimum zero."""

    fee_bps: float
    lot_units: float  # the lot is lot_units / lot_divisor: a whole number over a power of ten
    lot_divisor: float
    max_size: float
    max_notional: float
    max_position: float
    max_open_size: float  # on the position after the order, where there is no max_position
    max_open_notional: float
    min_size: float
    min_notional: float
    contract_size: float
    impact_credit: float
    risk: float  # risk_aversion/2 · (volatility_bps/10⁴)²
    only_side: float  # +1, −1, or 0 for either
    inverse: bool
    reduce_only: bool
    round_trip: bool
    halted: bool
    use_drift: bool  # if so, the forecast that is passed is the model's network's part of its drift


class Limit(IntEnum):
    """The values of `limited_by`."""

    optimum = 0
    no_edge = 1
    halted = 2
    side = 3
    reduce_only = 4
    max_size = 5
    max_notional = 6
    max_position = 7
    model_range = 8
    depth = 9
    min_size = 10
    min_notional = 11
    budget = 12


class Fault(IntEnum):
    """Why a book could not be sized."""

    none = 0
    invalid_level = 1
    empty_book = 2
    crossed_book = 3
    not_finite = 4


class Decision(NamedTuple):
    """With no order, side and size are 0 and the prices NaN."""

    error: int  # a Fault
    side: int
    size: float
    limit_price: float
    expected_price: float
    notional: float
    expected_profit: float
    limited_by: int  # a Limit
    forecast_bps: float
    outside_range: bool  # some feature lay outside the trained range
    best_size: float  # before exploration scaled it down
    best_profit: float


ANSWER = np.dtype(
    [
        ("side", "i1"),
        ("size", "f8"),
        ("limit_price", "f8"),
        ("expected_price", "f8"),
        ("notional", "f8"),
        ("expected_profit", "f8"),
        ("forecast_bps", "f8"),
        ("limited_by", "i1"),
        ("error", "i1"),
    ]
)
"""A row of what `size_many` returns: the fields of a Decision that a backtest needs."""
