"""Size one ccxt order with clipsize.

exchange = ccxt.binanceusdm({"apiKey": ..., "secret": ...})
with clipsize.Client("http://127.0.0.1:8000", timeout_s=0.05) as client:
    trade_once(exchange, client, "BTC/USDT:USDT", forecast_bps=12, position=0, max_notional=5000)
"""

import logging
import time
from typing import Any

from clipsize import Client, ClipsizeError

DECIMAL_PLACES, TICK_SIZE = 2, 4  # two of ccxt's values of `precisionMode`
LEVELS = 20

log = logging.getLogger(__name__)


def market_rules(market: dict[str, Any], precision_mode: int) -> dict[str, Any]:
    """A ccxt market as fields of a request. What the venue does not state is None, which means absent."""
    step, limits, fee = market["precision"]["amount"], market["limits"], market.get("taker")
    if step is not None and precision_mode != TICK_SIZE:
        step = f"1e{-int(step)}" if precision_mode == DECIMAL_PLACES else None
    return {
        "symbol": market["symbol"],
        "fee_bps": None if fee is None else max(fee, 0) * 1e4,
        "lot_size": step,
        "min_size": limits["amount"]["min"],
        "max_size": limits["amount"]["max"] or None,
        # On an inverse market ccxt counts cost in the base currency, and clipsize in the quote.
        "min_notional": None if market.get("inverse") else limits["cost"]["min"],
        "contract_size": market.get("contractSize"),
        "inverse": market.get("inverse"),
    }


def trade_once(
    exchange: Any, client: Client, symbol: str, *, position: float, model: str = "book", **fields: Any
) -> dict[str, Any] | None:
    """Fetch the book, ask for a size, and send it as immediate-or-cancel. None if there is no order.

    `position` is signed, in the book's unit (contracts, on a future), and includes open orders.
    `fields` are further request fields, such as `forecast_bps`, `max_notional` and your own `fee_bps`.
    """
    if fields.get("max_notional") is None and fields.get("max_size") is None:
        raise ValueError("give max_notional or max_size: the venue's own largest order is no cap to rely on")
    exchange.load_markets()
    rules = market_rules(exchange.market(symbol), exchange.precisionMode)
    asked = time.monotonic()
    book = exchange.fetch_order_book(symbol, LEVELS)
    age_ms = None if book["timestamp"] else (time.monotonic() - asked) * 1000
    try:
        answer = client.size(
            {**rules, "model": model, "book": book, "age_ms": age_ms, "position": position, **fields}
        )
    except ClipsizeError as error:
        log.warning("No order for %s: %s", symbol, error)
        return None
    if answer.limit_price is None:
        return None
    size, price = float(answer.size), float(answer.limit_price)
    return dict(exchange.create_order(symbol, "limit", answer.side, size, price, {"timeInForce": "IOC"}))
