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
REORDER_MS = 5_000
"""How long a message about the book waits for those with earlier update numbers."""
_LINE = re.compile(rb'\s*(\d+) +\{\s*"(?:stream|lastUpdateId)"')


def recognises(path: Path) -> bool:
    return _first_local_time(path) is not None


def group(paths: Sequence[Path]) -> list[list[Path]]:
    """Each file alone if each starts with a snapshot. Otherwise some carry on from others, so all in order."""
    if all(b"lastUpdateId" in next(line_blocks(path, 1 << 20), b"") for path in paths):
        return [[path] for path in paths]
    return [sorted(paths, key=lambda path: _first_local_time(path) or 0)]


def read(paths: Sequence[Path]) -> Iterator[Chunk]:
    # With no snapshot to build on, depth updates are of no use, and bookTicker alone gives the best level.
    has_depth = any(b"lastUpdateId" in block for path in paths for block in line_blocks(path, 1 << 20))
    feeds: dict[str, _Feed] = defaultdict(lambda: _Feed(has_depth))
    for path in paths:
        for books, trades in message_batches(path):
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
        self._last_trade = self._last_update = self._last_depth = -1
        self._is_whole = not has_depth

    def trades(self, symbol: str, rows: pl.DataFrame) -> Chunk:
        """Other kinds than MARKET, such as the insurance fund's, never met the book."""
        is_new = pl.col("id") > pl.col("id").cum_max().shift().fill_null(-1).clip(self._last_trade)
        new = rows.filter(is_new)
        self._last_trade = new["id"][-1] if new.height else self._last_trade
        trades = new.filter(pl.col("type").fill_null("MARKET") == "MARKET").select(
            time=(pl.col("time_ms") * 10**6).cast(TIME),
            side=pl.when("buyer_rested").then(-1).otherwise(1).cast(pl.Int8),
            price="price",
            size="size",
        )
        skipped = {"repeated_trade": rows.height - new.height, "not_at_market": new.height - trades.height}
        return Chunk(symbol, trades=trades, skipped=skipped)

    def books(self, symbol: str, rows: pl.DataFrame | None) -> Iterator[Chunk]:
        """None ends the capture."""
        messages = self._in_order(rows)
        if messages.is_empty():
            return
        whole, breaks_ns = self._follow_numbers(messages)
        yield Chunk(symbol, breaks_ns=breaks_ns, dropped_books={"book_without_snapshot": int((~whole).sum())})
        for books in self._rebuilder.books(_updates(messages.filter(whole))):
            yield Chunk(symbol, books=books)

    def _in_order(self, rows: pl.DataFrame | None) -> pl.DataFrame:
        if rows is not None:
            self._waiting.append(rows if self._has_depth else rows.filter(kind=TICKER))
        if not self._waiting:
            return pl.DataFrame()
        # At one update number, depth and snapshot follow the ticker. A spot snapshot has no time of its own.
        place = pl.col("update") * 4 + pl.col("kind")
        messages = pl.concat(self._waiting).filter(place > self._last_update).sort(place)
        messages = messages.with_columns(pl.col("time_ms").backward_fill())
        is_due = pl.col("time_ms") <= pl.col("time_ms").max() - (0 if rows is None else REORDER_MS)
        due = messages.select(is_due.fill_null(False).cum_min().sum()).item()
        self._waiting = [messages[due:]]
        if due:
            self._last_update = messages[due - 1].select(place).item()
        return messages[:due]

    def _follow_numbers(self, messages: pl.DataFrame) -> tuple[np.ndarray, list[int]]:
        """Which messages find the book whole, and the times at which it was last so before each loss."""
        kind, time_ns = messages["kind"].to_numpy(), messages["time_ms"].to_numpy() * 10**6
        deep = np.flatnonzero(kind != TICKER)
        reached = np.append(self._last_depth, messages["update"].to_numpy()[deep])
        self._last_depth = int(reached[-1])
        lost = np.zeros(len(kind), np.bool_)
        lost[deep] = (kind[deep] == DEPTH) & (
            messages["previous"].fill_null(0).to_numpy()[deep] > reached[:-1]
        )
        verdicts = pl.when(pl.Series(lost)).then(False).when(pl.col("kind") == SNAPSHOT).then(True)
        whole = messages.select(verdicts.forward_fill().fill_null(self._is_whole)).to_series().to_numpy()
        ended = lost & np.append(self._is_whole, whole[:-1])
        self._is_whole = bool(whole[-1])
        return whole, np.append(self._rebuilder.last_ns, time_ns[:-1])[ended].tolist()


def _updates(messages: pl.DataFrame) -> Updates:
    """A message's `values` are the price and size of each of its bids, and then of each of its asks."""
    values = messages["values"].explode(empty_as_null=False).to_numpy()
    counts, kind = messages["values"].list.len().to_numpy().astype(np.int64) // 2, messages["kind"].to_numpy()
    message = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(message)) - (np.cumsum(counts) - counts)[message]
    return Updates.of(
        time_ns=messages["time_ms"].to_numpy()[message] * 10**6,
        action=np.where(kind == TICKER, SET_BEST, SET)[message],
        side=np.where(place < messages["bids"].to_numpy()[message], BID, ASK),
        price=values[::2],
        size=values[1::2],
        clears=(place == 0) & (kind == SNAPSHOT)[message],
        completes=place == counts[message] - 1,
    )


BINANCE = Format("binance", recognises, read, group)
