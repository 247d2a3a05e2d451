"""An hftbacktest strategy that sizes through clipsize, inside Numba, on a raw Binance BTCUSDT capture.

    python examples/hftbacktest_binance.py btcusdt_20240808.gz

The forecast, from the imbalance at the top of the book, only stands in for yours. It could not pay a real
taker's fee, so the fee here is a token one, and this exchange model fills a whole order at the best price.
The profit therefore means nothing: `clipsize backtest` charges for depth.
"""

# mypy: disable-error-code="import-not-found, untyped-decorator"
import sys
from typing import Any

import numpy as np
from hftbacktest import LIMIT, MARKET, BacktestAsset, HashMapMarketDepthBacktest
from hftbacktest.data.utils.binancefutures import convert
from hftbacktest.order import IOC
from numba import njit

from clipsize import Sizer
from clipsize.arrays import Floats
from clipsize.compiled import NO_SIGNALS, Prepared, size_book

TICK_SIZE, LOT_SIZE, FEE_BPS = 0.1, 0.001, 0.1
RULES = {"symbol": "BTCUSDT", "model": "book", "fee_bps": FEE_BPS, "lot_size": LOT_SIZE, "max_size": 2}
TICKS = 200  # how far from each best price to read
STEP_NS, HORIZON_NS, LATENCY_NS = 100_000_000, 5_000_000_000, 5_000_000
FORECAST_BPS_PER_IMBALANCE = 1.5
MOST_EVENTS = 20_000_000


@njit
def read_book(depth: Any) -> tuple[Floats, Floats]:
    """A row of [price, size] for each tick. clipsize drops the empty ones."""
    bids, asks = np.zeros((TICKS, 2)), np.zeros((TICKS, 2))
    for step in range(TICKS):
        bid, ask = depth.best_bid_tick - step, depth.best_ask_tick + step
        bids[step] = bid * depth.tick_size, depth.bid_qty_at_tick(bid)
        asks[step] = ask * depth.tick_size, depth.ask_qty_at_tick(ask)
    return bids, asks


@njit
def submit(hbt: Any, order_id: int, size: float, price: float, order_type: int) -> None:
    """Send an order of a signed size, and wait for the exchange's response."""
    if size > 0:
        hbt.submit_buy_order(0, order_id, price, size, IOC, order_type, True)
    else:
        hbt.submit_sell_order(0, order_id, price, -size, IOC, order_type, True)


@njit
def run(hbt: Any, prepared: Prepared) -> list[tuple[float, Floats, Floats, float]]:
    """Enter when flat, and close at the horizon. Returns each entry's forecast, book and signed size."""
    entries, order_id, close_at = [], 0, 0
    while hbt.elapse(STEP_NS) == 0:
        hbt.clear_inactive_orders(0)
        depth, position = hbt.depth(0), np.rint(hbt.position(0) / LOT_SIZE) * LOT_SIZE
        if not depth.best_bid < depth.best_ask:
            continue
        order_id += 1
        if position:
            # clipsize does not schedule exits, and an exit must never wait for it.
            if hbt.current_timestamp >= close_at:
                submit(hbt, order_id, -position, depth.best_bid, MARKET)
            continue
        bids, asks = read_book(depth)
        forecast_bps = FORECAST_BPS_PER_IMBALANCE * (bids[0, 1] - asks[0, 1]) / (bids[0, 1] + asks[0, 1])
        answer = size_book(prepared, bids, asks, forecast_bps, position, NO_SIGNALS)
        if answer.side:  # 0 also where the book was refused
            submit(hbt, order_id, answer.side * answer.size, answer.limit_price, LIMIT)
            entries.append((forecast_bps, bids, asks, answer.side * answer.size))
            close_at = hbt.current_timestamp + HORIZON_NS
    return entries


def market(events: Any) -> Any:
    """The backtest reads `events` in place: keep them until it is closed."""
    asset = (
        BacktestAsset()
        .data(events)
        .linear_asset(1.0)
        .constant_order_latency(LATENCY_NS, LATENCY_NS)
        .risk_adverse_queue_model()
        .no_partial_fill_exchange()
        .trading_value_fee_model(0.0, FEE_BPS / 1e4)
        .tick_size(TICK_SIZE)
        .lot_size(LOT_SIZE)
    )
    return HashMapMarketDepthBacktest([asset])


if __name__ == "__main__":
    events = convert(sys.argv[1], buffer_size=MOST_EVENTS)
    hbt = market(events)
    entries, state = run(hbt, Sizer().prepare(RULES)), hbt.state_values(0)
    print(f"{len(entries)} entries; {state.trading_volume:.3f} BTC traded; {state.position:.3f} BTC left")
    hbt.close()
