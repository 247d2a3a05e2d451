"""Raw captures of Binance's streams: lines of `<local time> <json>` for trades, bookTicker and depth."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from clipsize.errors import ClipsizeError
from clipsize_training.market.binance_messages import DEPTH, SNAPSHOT, TICKER, message_batches
from clipsize_training.market.contract import TIME, Chunk, Format
from clipsize_training.market.rebuild import ASK, BID, SET, SET_BEST, Rebuilder, Updates
from clipsize_training.market.symbols import parted
from clipsize_training.tables import line_blocks, opened

REBUILT_LEVELS = 20  # as in Binance's deepest stream of snapshots
REORDER_NS = 5 * 10**9
"""How long a message about the book waits for those with earlier update numbers."""
_LINE = re.compile(rb'\s*(\d+) +\{\s*"(?:stream|lastUpdateId)"')
_SYMBOL = re.compile(rb'"s": ?"([^"]+)"')


def recognises(path: Path) -> bool:
    return _first_local_time(path) is not None


def group(paths: Sequence[Path]) -> list[list[Path]]:
    """A symbol's files in time order, each with those after it that start with no snapshot."""
    by_symbol: dict[bytes, list[list[Path]]] = defaultdict(list)
    for path in sorted(paths, key=lambda path: _first_local_time(path) or 0):
        start = next(line_blocks(path, 1 << 20), b"")
        symbols = set(_SYMBOL.findall(start))
        groups = by_symbol[symbols.pop() if len(symbols) == 1 else b""]
        if not groups or b"lastUpdateId" in start:
            groups.append([])
        groups[-1].append(path)
    return [files for groups in by_symbol.values() for files in groups]


def read(paths: Sequence[Path]) -> Iterator[Chunk]:
    # With no snapshot to build on, depth updates are of no use, and bookTicker alone gives the best level.
    has_depth = any(b"lastUpdateId" in block for path in paths for block in line_blocks(path, 1 << 20))
    feeds: dict[str, _Feed] = defaultdict(lambda: _Feed(has_depth))
    for path in paths:
        for books, trades, others in message_batches(path):
            for (symbol,), rows in parted(trades, "symbol"):
                yield feeds[symbol].trades(symbol, rows)
            if books["symbol"].has_nulls():
                symbols = {*feeds, *books["symbol"].drop_nulls().unique()}
                if len(symbols) != 1:
                    raise ClipsizeError(
                        f"{path}: a snapshot does not name its symbol, and the capture has {len(symbols)}. "
                        'Give one symbol\'s files at a time, or add "symbol" to each snapshot.'
                    )
                books = books.with_columns(pl.col("symbol").fill_null(symbols.pop()))
            for (symbol,), rows in parted(books, "symbol"):
                yield from feeds[symbol].books(symbol, rows)
            if feeds:
                yield Chunk(next(iter(feeds)), skipped={"other_message": others})
    for symbol, feed in feeds.items():
        yield from feed.books(symbol, None)


def _first_local_time(path: Path) -> int | None:
    with opened(path) as file:
        found = _LINE.match(file.read(256))
    return int(found[1]) if found else None


class _Feed:
    """One symbol's messages. Depth arrives in batches, later than bookTicker; update numbers order both."""

    def __init__(self, has_depth: bool) -> None:
        self._has_depth = has_depth
        self._rebuilder = Rebuilder(REBUILT_LEVELS if has_depth else 1)
        self._waiting: list[pl.DataFrame] = []
        self._has_fills = False
        self._last_trade = -1
        self._last: dict[str, int] = {"place": -1, "time_ns": 0, "depth": -1, "snapshot": -1, "whole": False}

    def trades(self, symbol: str, rows: pl.DataFrame) -> Chunk:
        """Trades not at market, such as the insurance fund's, never met the book."""
        self._has_fills |= not rows["aggregated"].all()
        new = rows.filter(pl.col("aggregated") != self._has_fills).filter(
            pl.col("id").is_null() | ((pl.col("id") > self._last_trade) & pl.col("id").is_first_distinct())
        )
        self._last_trade = int(new["id"].drop_nulls().to_numpy().max(initial=self._last_trade))
        trades = new.filter("at_market").select(
            pl.col("time_ns").cast(TIME).alias("time"), "side", "price", "size"
        )
        skipped = {"repeated_trade": rows.height - new.height, "not_at_market": new.height - trades.height}
        return Chunk(symbol, trades=trades, skipped=skipped)

    def books(self, symbol: str, rows: pl.DataFrame | None) -> Iterator[Chunk]:
        """None ends the capture."""
        if rows is not None:
            self._waiting.append(rows if self._has_depth else rows.filter(kind=TICKER))
        if not self._waiting:
            return
        # At one update number, depth and snapshot follow the ticker. A spot snapshot has no time of its own.
        place = (pl.col("update") * 4 + pl.col("kind")).alias("place")
        waiting = pl.concat(self._waiting).filter(place > self._last["place"], place.is_first_distinct())
        waiting = waiting.sort(place).with_columns(pl.col("time_ns").backward_fill())
        is_due = pl.col("time_ns") <= pl.col("time_ns").max() - (0 if rows is None else REORDER_NS)
        due = waiting.select(is_due.fill_null(False).cum_min().sum()).item()
        self._waiting = [waiting[due:]]
        if not due:
            return
        messages = self._judged(waiting.with_columns(place))[:due]
        self._last = messages.select(list(self._last)).row(-1, named=True)
        whole = messages.filter("whole")
        lost = {"book_not_in_sync": messages.height - whole.height}
        yield Chunk(symbol, breaks_ns=messages["break_ns"].drop_nulls().to_list(), dropped_books=lost)
        for books in self._rebuilder.books(_updates(whole)):
            yield Chunk(symbol, books=books)

    def _judged(self, messages: pl.DataFrame) -> pl.DataFrame:
        """Add whether the book is `whole` at each message, and `break_ns` where it stops being so.

        The next depth message covers every update after its `previous`. If that is the last depth message,
        none was lost. If it is no later than the last snapshot, none was lost since that.
        """
        if not self._has_depth:
            return messages.with_columns(depth=-1, snapshot=-1, whole=True, break_ns=None)

        def latest(kind: int, name: str) -> pl.Expr:
            updates = pl.when(pl.col("kind") == kind).then("update")
            return updates.forward_fill().fill_null(self._last[name]).alias(name)

        def before(name: str) -> pl.Expr:
            return pl.col(name).shift(fill_value=self._last[name])

        covered_from = pl.when(pl.col("kind") == DEPTH).then("previous").backward_fill()
        broken = (covered_from > before("depth")).fill_null(True)
        verdict = pl.when(covered_from <= pl.col("snapshot")).then(True).when(broken).then(False)
        return (
            messages.with_columns(latest(DEPTH, "depth"), latest(SNAPSHOT, "snapshot"))
            .with_columns(whole=verdict.forward_fill().fill_null(self._last["whole"]))
            .with_columns(break_ns=pl.when(broken & before("whole")).then(before("time_ns")))
        )


def _updates(messages: pl.DataFrame) -> Updates:
    values = messages["values"].explode(empty_as_null=False).to_numpy()
    counts, kind = messages["values"].list.len().to_numpy().astype(np.int64) // 2, messages["kind"].to_numpy()
    message = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(message)) - (np.cumsum(counts) - counts)[message]
    return Updates.of(
        time_ns=messages["time_ns"].to_numpy()[message],
        action=np.where(kind == TICKER, SET_BEST, SET)[message],
        side=np.where(place < messages["bids"].to_numpy()[message], BID, ASK),
        price=values[::2],
        size=values[1::2],
        clears=(place == 0) & (kind == SNAPSHOT)[message],
        completes=place == counts[message] - 1,
    )


BINANCE = Format("binance", recognises, read, group)
