"""Decoding the lines of a Binance capture into a table of book messages and one of trades."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clipsize.errors import ClipsizeError
from clipsize_training.tables import line_blocks

TICKER, DEPTH, SNAPSHOT = range(3)
_LEVELS = pl.List(pl.List(pl.String))
_TIMES = {"T": pl.Int64, "E": pl.Int64}
_TRADE = {"s": pl.String, "t": pl.Int64, "p": pl.String, "q": pl.String, "X": pl.String, "m": pl.Boolean}
_TICKER = {"s": pl.String, "u": pl.Int64, **dict.fromkeys("bBaA", pl.String)}
_DEPTH = {"s": pl.String, "u": pl.Int64, "U": pl.Int64, "pu": pl.Int64, "b": _LEVELS, "a": _LEVELS}
_SNAPSHOT = {"symbol": pl.String, "lastUpdateId": pl.Int64, "bids": _LEVELS, "asks": _LEVELS}
_TIME_MS = pl.coalesce("T", "E").alias("time_ms")


def message_batches(path: Path) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    first_line = 1
    for block in line_blocks(path):
        try:
            yield _decode(block)
        except pl.exceptions.PolarsError:
            lines = block.split(b"\n")
            row = first_line + _first_bad(lines)
            raise ClipsizeError(
                f"{path}, row {row}: not `<local time> <json>` as Binance sends it. Is it cut off?"
            ) from None
        first_line += block.count(b"\n")


def _first_bad(lines: list[bytes]) -> int:
    if len(lines) == 1:
        return 0
    half = len(lines) // 2
    try:
        _decode(b"\n".join(lines[:half]) + b"\n")
    except pl.exceptions.PolarsError:
        return _first_bad(lines[:half])
    return half + _first_bad(lines[half:])


def _decode(block: bytes) -> tuple[pl.DataFrame, pl.DataFrame]:
    lines = pl.read_lines(block).to_series().str.strip_chars_start("0123456789 ")
    lines = lines.filter(lines != "")
    start = lines.str.head(80)
    streams = {"trade": '@trade"', "ticker": '@bookTicker"', "depth": '@depth[@"]'}
    found = {name: start.str.contains(pattern) for name, pattern in streams.items()}

    def fields(name: str, schema: dict[str, pl.DataType]) -> pl.DataFrame:
        decoded = lines.filter(found[name]).str.json_decode(pl.Struct({"data": pl.Struct(schema | _TIMES)}))
        return decoded.struct.field("data").struct.unnest()

    trades = fields("trade", _TRADE).select(
        _TIME_MS,
        symbol="s",
        id="t",
        type="X",
        buyer_rested="m",
        price=pl.col("p").cast(pl.Float64),
        size=pl.col("q").cast(pl.Float64),
    )
    tickers = fields("ticker", _TICKER).select(
        _TIME_MS,
        symbol="s",
        kind=TICKER,
        update="u",
        previous=None,
        bids=1,
        values=pl.concat_list(pl.col("b", "B", "a", "A").cast(pl.Float64)),
    )
    depth = fields("depth", _DEPTH).select(
        _TIME_MS,
        symbol="s",
        kind=DEPTH,
        update="u",
        previous=pl.coalesce("pu", pl.col("U") - 1),
        **_levels("b", "a"),
    )
    others = lines.filter(~(found["trade"] | found["ticker"] | found["depth"]))
    snapshots = (
        others.str.json_decode(pl.Struct(_SNAPSHOT | _TIMES))
        .struct.unnest()
        .drop_nulls("lastUpdateId")
        .select(
            _TIME_MS, "symbol", kind=SNAPSHOT, update="lastUpdateId", previous=None, **_levels("bids", "asks")
        )
    )
    return pl.concat([tickers.drop_nulls("time_ms"), depth, snapshots], how="vertical_relaxed"), trades


def _levels(bids: str, asks: str) -> dict[str, pl.Expr]:
    values = pl.concat_list(bids, asks).list.eval(pl.element().explode(empty_as_null=False).cast(pl.Float64))
    return {"bids": pl.col(bids).list.len(), "values": values}
