"""Our own tables of books and of trades, in any form that the table reader accepts."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from clipsize.errors import ClipsizeError
from clipsize_training.market.columns import has_columns, read_columns
from clipsize_training.market.contract import SIGNAL_PREFIX, TRADE_SCHEMA, Chunk, Format, book_columns
from clipsize_training.market.symbols import parted
from clipsize_training.tables import ROW, Header, Kind, plain_name, read_header, refuse_empty, refuse_rows

# "bid" and "ask" are left out: some sources mean the aggressor's side by them, and others the resting one.
SIDES = (
    dict.fromkeys(("buy", "b", "buyer", "bought", "1", "+1", "1.0"), 1)
    | dict.fromkeys(("sell", "s", "seller", "sold", "-1", "−1", "-1.0"), -1)
    | dict.fromkeys(("", "unknown", "none", "n", "na", "n/a", "nan", "null", "0", "0.0"), 0)
)
_LEVEL = re.compile(r"(?:bid|ask)_?(?:price|size)_?(\d{1,4})")


def recognises(path: Path) -> bool:
    header = read_header(path)
    return header.has("bid_price_1") or has_columns(header, "price", "size")


def read(paths: Sequence[Path]) -> Iterator[Chunk]:
    (path,) = paths
    header = read_header(path)
    return _read_books(header) if header.has("bid_price_1") else _read_trades(header)


def symbol_batches(
    header: Header, required: Mapping[str, Kind], optional: Mapping[str, Kind]
) -> Iterator[tuple[str, bool, pl.DataFrame]]:
    """Batches of `time`, ROW and those columns, each with its symbol ("" if none) and if it is simulated."""
    optional = {**optional, "symbol": "text", "simulated": "number"}
    spellings: dict[str, str] = {}
    for batch in read_columns(header, {"time": "time", **required}, optional):
        if "symbol" not in batch:
            batch = batch.with_columns(symbol=pl.lit(""))
        refuse_empty(batch, header.path, "time", "symbol")
        for (symbol,), rows in parted(batch, "symbol"):
            if not symbol.isprintable():
                refuse_rows(rows, pl.lit(True), header.path, "symbol", "which holds an invisible character")
            first = spellings.setdefault(unicodedata.normalize("NFKC", symbol).casefold(), symbol)
            if symbol != first:
                refuse_rows(
                    rows, pl.lit(True), header.path, "symbol", f"but {first!r} above. Spell it one way"
                )
            yield symbol, "simulated" in rows and bool((rows["simulated"] != 0).any()), rows


def book_kinds(header: Header) -> dict[str, Kind]:
    """Every level's columns, down to the deepest that the header mentions, and the signals."""
    levels = [int(found[1]) for name in header.names if (found := _LEVEL.fullmatch(plain_name(name)))]
    if 0 in levels:
        raise ClipsizeError(f"{header.path}: its levels are numbered from 0. Call the best one level 1.")
    # A signal's name keeps its letter case, unless the whole header was put in another.
    signals = [
        name if name.startswith(SIGNAL_PREFIX) else plain_name(name)
        for name in header.names
        if plain_name(name).startswith(SIGNAL_PREFIX)
    ]
    return dict.fromkeys([*book_columns(max(levels, default=1)), *signals], "number")


def aggressor_sides(batch: pl.DataFrame, path: Path) -> pl.Series:
    """1, −1 or 0 for each row's `side`, of a batch that has ROW. Without the column, all are 0."""
    if "side" not in batch:
        return pl.zeros(batch.height, pl.Int8, eager=True)
    words = batch["side"].fill_null("")
    signs = {word: SIDES.get(word.lower()) for word in words.unique()}
    sides = words.replace_strict(signs, return_dtype=pl.Int8)
    batch = batch.select(ROW, "side")
    if sides.has_nulls():
        refuse_rows(
            batch, sides.is_null(), path, "side", "but must be the aggressor's side: buy, sell or empty"
        )
    if -1 not in signs.values():
        is_zero = words.is_in(["0", "0.0"])
        refuse_rows(
            batch, is_zero, path, "side", "which could mean buy, sell or unknown. Write buy, sell or nothing"
        )
    return sides


def signed_sizes(batch: pl.DataFrame, path: Path) -> pl.Series:
    """`size`, negative where it already is or where `side` says sell."""
    size = batch["size"]
    sides = aggressor_sides(batch.with_columns(pl.when(size != 0).then(pl.col("^side$"))), path)
    refuse_rows(batch, (size < 0) & (sides > 0), path, "size", "which sells, but its side says buy")
    return (-size.abs()).zip_with(sides < 0, size)


def _read_books(header: Header) -> Iterator[Chunk]:
    kinds = book_kinds(header)
    for symbol, simulated, batch in symbol_batches(header, kinds, {"venue": "text"}):
        for (venue,), rows in parted(batch, "venue") if "venue" in batch else [((None,), batch)]:
            yield Chunk(symbol, books=rows.select("time", *kinds), venue=venue or "", simulated=simulated)


def _read_trades(header: Header) -> Iterator[Chunk]:
    kinds: dict[str, Kind] = {"price": "number", "size": "number"}
    for symbol, simulated, rows in symbol_batches(header, kinds, {"side": "text"}):
        refuse_rows(rows, rows["size"] < 0, header.path, "size", "but a trade's sign belongs in `side`")
        trades = rows.with_columns(side=aggressor_sides(rows, header.path))
        yield Chunk(symbol, trades=trades.select(list(TRADE_SCHEMA)).cast(TRADE_SCHEMA), simulated=simulated)


PLAIN = Format("plain", recognises, read)
