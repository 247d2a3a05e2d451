"""Who the aggressor was, where the data does not say (Lee and Ready, 1991)."""

import numpy as np

from clipsize.arrays import Floats, Ints

TICK_MEMORY_NS = 60 * 10**9
"""A price change tells nothing if the price that it left was last traded longer ago than this."""


def infer_sides(time_ns: Ints, price: Floats, mid: Floats) -> Ints:
    """1 for a trade above the mid before it, −1 below it, and 0 where nothing tells.

    At the mid, or without one (NaN), the last change in the trade price decides. Trades are in time order.
    """
    changed = np.diff(price, prepend=price[:1]) != 0
    last_change = np.maximum.accumulate(np.where(changed, np.arange(len(price)), 0))
    before = np.maximum(last_change - 1, 0)
    tick = np.sign(price - price[before]) * (time_ns - time_ns[before] <= TICK_MEMORY_NS)
    off_mid = np.abs(price - mid) > 1e-12 * price
    return np.where(off_mid, np.sign(price - mid), tick).astype(np.int64)
