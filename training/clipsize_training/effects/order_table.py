"""What differs when the table is our order table, whose rows and columns teach different things."""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np
import polars as pl

from clipsize.arrays import Floats
from clipsize.errors import ClipsizeError
from clipsize.model import BOOK_FEATURES

COSTS = ("exit_bps", "slippage_bps")
OUTCOMES = ("move_bps", *COSTS)
NOT_FEATURES = (*OUTCOMES, "size", "size_factor", "time", "simulated", "horizon_ms")
"""The decision, what came of it, and bookkeeping. Adjusting for a result hides the effect."""
BOOK_COLUMN = r"^(bid|ask)_(price|size)_\d+$"


def is_order_table(names: Sequence[str]) -> bool:
    return {"bid_price_1", "size"} <= set(names) and any(outcome in names for outcome in OUTCOMES)


def book_features(orders: pl.DataFrame, sides: Floats) -> pl.DataFrame:
    """Sizing's own features of each book, as its side sees it: for a seller, bids and asks trade places.

    Raw prices would only tell the time of day. An unusable book gives nulls.
    """
    from clipsize.kernel.bulk import mirrored, raw_features  # Numba is slow to import for other tables

    levels = list(takewhile(lambda level: f"bid_price_{level}" in orders.columns, count(1)))

    def ladders(side: str) -> Floats:
        names = [f"{side}_{part}_{level}" for level in levels for part in ("price", "size")]
        for name in names:
            if name not in orders.columns or not orders[name].dtype.is_numeric():
                raise ClipsizeError(f"This looks like an order table, but it has no numbers in {name}.")
        values = orders.select(pl.col(names).cast(pl.Float64).fill_null(0)).to_numpy()
        return values.reshape(-1, len(levels), 2)

    bids, asks = ladders("bid"), ladders("ask")
    depth = float(np.median((bids[:, :, 1] + asks[:, :, 1]).sum(axis=1)) / 2)
    raw = raw_features(bids, asks, np.empty((len(orders), 0)), len(levels), depth if depth > 0 else 1.0)
    seen = np.where(sides[:, None] < 0, mirrored(raw), raw)
    seen[~(seen[:, BOOK_FEATURES.index("spread_bps")] >= 0)] = np.nan
    return pl.DataFrame(seen, schema=BOOK_FEATURES, orient="row").drop("constant").fill_nan(None)
