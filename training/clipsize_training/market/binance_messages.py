"""Decoding the lines of a Binance capture into a table of book messages and one of trades."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from clipsize.errors import ClipsizeError
from clipsize_training.tables import line_blocks

TICKER, DEPTH, SNAPSHOT = range(3)
_LINE = pl.col("line")
_LEVELS = pl.List(pl.List(pl.String))
_TIMES = {"T": pl.Int64, "E": pl.Int64}
_TRADE = {"t": pl.Int64, "l": pl.Int64, "m": pl.Boolean, **dict.fromkeys("spqX", pl.String)}
_TICKER = {"u": pl.Int64, **dict.fromkeys("sbBaA", pl.String)}
_DEPTH = {"s": pl.String, "u": pl.Int64, "U": pl.Int64, "pu": pl.Int64, "b": _LEVELS, "a": _LEVELS}
_SNAPSHOT: dict[str, Any] = {"symbol": pl.String, "lastUpdateId": pl.Int64, "bids": _LEVELS, "asks": _LEVELS}
# The matching engine's time. Spot depth has only the event's, and a spot ticker has none.
_TIME_NS = (pl.coalesce("T", "E") * 10**6).alias("time_ns")


class Messages(NamedTuple):
    books: pl.DataFrame
    """time_ns, symbol, kind, its last `update` number, the `previous` depth message's, and `values`: the
    price and size of each of its `bids` (a count), and then of each of its asks."""
    trades: pl.DataFrame
    """time_ns, symbol, id, aggregated, at_market, side, price, size."""
    others: int


def message_batches(path: Path) -> Iterator[Messages]:
    first_line = 1
    for block in line_blocks(path):
        messages = _decode(block)
        if messages is None:
            row = first_line + _first_bad(block.splitlines(keepends=True))
            raise ClipsizeError(f"{path}, row {row}: not a time and a whole Binance message. Is it cut off?")
        yield messages
        first_line += block.count(b"\n")


def _first_bad(lines: list[bytes]) -> int:
    half = len(lines) // 2
    if not half:
        return 0
    return (
        _first_bad(lines[:half])
        if _decode(b"".join(lines[:half])) is None
        else half + _first_bad(lines[half:])
    )


def _decode(block: bytes) -> Messages | None:
    try:
        lines = pl.read_lines(block).lazy().select(_LINE.str.strip_chars_start("0123456789 "))
        text = lines.filter(_LINE != "").collect()
        # `@depth20` and its like are snapshots of a few levels, though they call themselves updates.
        patterns = ('@(?:trade|aggTrade)"', '@bookTicker"', '@depth[@"]')
        is_trade, is_ticker, is_depth = text.select(_LINE.str.contains(p).alias(p) for p in patterns)
        trades, *streamed, snapshots = pl.collect_all(
            [
                _trades(text.filter(is_trade).lazy()),
                _tickers(text.filter(is_ticker).lazy()),
                _depth(text.filter(is_depth).lazy()),
                _snapshots(text.filter(~(is_trade | is_ticker | is_depth)).lazy()),
            ]
        )
    except pl.exceptions.PolarsError:
        return None
    if any(column.has_nulls() for frame in (trades.drop("id"), *streamed) for column in frame):
        return None
    books = pl.concat([*streamed, snapshots], how="vertical_relaxed")
    in_pairs = (books["values"].list.len() % 2 == 0).all()
    if not (in_pairs and books["values"].explode(empty_as_null=False).is_finite().all(ignore_nulls=False)):
        return None
    return Messages(books, trades, text.height - books.height - trades.height)


def _data(lines: pl.LazyFrame, fields: Mapping[str, Any]) -> pl.LazyFrame:
    decoded = _LINE.str.json_decode(pl.Struct({"data": pl.Struct({**fields, **_TIMES})}))
    return lines.select(decoded).unnest("line").unnest("data")


def _trades(lines: pl.LazyFrame) -> pl.LazyFrame:
    return _data(lines, _TRADE).select(
        _TIME_NS,
        symbol="s",
        id=pl.coalesce("t", "l"),
        aggregated=pl.col("l").is_not_null(),
        at_market=pl.col("X").fill_null("MARKET") == "MARKET",
        side=1 - 2 * pl.col("m").cast(pl.Int8),  # m: the buyer's was the resting order
        price=pl.col("p").cast(pl.Float64),
        size=pl.col("q").cast(pl.Float64),
    )


def _tickers(lines: pl.LazyFrame) -> pl.LazyFrame:
    values = pl.concat_list(pl.col("b", "B", "a", "A").cast(pl.Float64))
    timed = _data(lines, _TICKER).filter(_TIME_NS.is_not_null())
    return timed.select(_TIME_NS, symbol="s", kind=TICKER, update="u", previous=0, bids=1, values=values)


def _depth(lines: pl.LazyFrame) -> pl.LazyFrame:
    previous = pl.coalesce("pu", pl.col("U") - 1)
    messages = _data(lines, _DEPTH)
    return messages.select(
        _TIME_NS, symbol="s", kind=DEPTH, update="u", previous=previous, **_levels("b", "a")
    )


def _snapshots(lines: pl.LazyFrame) -> pl.LazyFrame:
    messages = lines.select(_LINE.str.json_decode(pl.Struct(_SNAPSHOT | _TIMES))).unnest("line")
    return messages.drop_nulls(["lastUpdateId", "bids", "asks"]).select(
        _TIME_NS, "symbol", kind=SNAPSHOT, update="lastUpdateId", previous=0, **_levels("bids", "asks")
    )


def _levels(bids: str, asks: str) -> dict[str, pl.Expr]:
    values = pl.concat_list(bids, asks).list.eval(pl.element().explode(empty_as_null=False).cast(pl.Float64))
    return {"bids": pl.col(bids).list.len(), "values": values}
