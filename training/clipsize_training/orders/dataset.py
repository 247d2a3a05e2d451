"""The user's files, of any kinds and symbols, as one order table for each symbol."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from clipsize.atomic import replacing
from clipsize.errors import ClipsizeError
from clipsize_training.market.files import Source, find_sources, list_files
from clipsize_training.orders.books import state_columns
from clipsize_training.orders.build import build_table
from clipsize_training.orders.counts import Counts
from clipsize_training.orders.gaps import survey
from clipsize_training.orders.given import order_table_format
from clipsize_training.orders.merge import merge_recordings
from clipsize_training.orders.spool import Recording, spool
from clipsize_training.orders.table import HORIZON_KEY, LABELS, OrderTable
from clipsize_training.orders.tape import Tape
from clipsize_training.orders.timing import Timing, spell_duration
from clipsize_training.tables import write_table
from clipsize_training.workers import LOCAL, Workers

ROW_GROUP_ROWS = 1 << 15


@dataclass(frozen=True)
class Dataset:
    tables: tuple[OrderTable, ...]
    """By symbol. Each has rows."""
    tapes: Mapping[str, Tape]
    """The recorded books of each symbol that has any."""
    counts: Counts
    notes: tuple[str, ...]
    """What the user should be told."""

    def write(self, path: Path) -> None:
        """One table of all symbols, each in time order. Levels and signals that a symbol lacks are empty."""
        levels = max(table.levels for table in self.tables)
        signals = tuple(sorted({name for table in self.tables for name in table.signals}))
        numbers = [*state_columns(levels, signals), "size", *LABELS]
        numbers += ["size_factor"] * any(table.randomised for table in self.tables)
        marked = any(table.simulated for table in self.tables)
        scans = []
        for table in self.tables:
            own = {*state_columns(table.levels, table.signals), "size", *LABELS, "size_factor"}
            columns = [
                pl.col(name) if name in own else pl.lit(None, pl.Float64).alias(name) for name in numbers
            ]
            columns += [pl.lit(table.simulated).alias("simulated")] * marked
            scans += [part.scan().select("time", "symbol", *columns) for part in table.parts]
        horizon_ms = self.tables[0].timing.horizon_ms
        if path.suffix.lower() != ".parquet":
            write_table(
                (scan.with_columns(pl.lit(horizon_ms).alias(HORIZON_KEY)).collect() for scan in scans), path
            )
            return
        with replacing(path) as draft:
            pl.concat(scans).sink_parquet(
                draft,
                compression="snappy",
                row_group_size=ROW_GROUP_ROWS,
                metadata={HORIZON_KEY: str(horizon_ms)},
            )


@contextmanager
def open_dataset(
    files: Sequence[Path],
    timing: Timing,
    symbol: str | None = None,
    format_name: str | None = None,
    workers: Workers = LOCAL,
) -> Iterator[Dataset]:
    """Build the tables in a temporary folder, which lasts as long as the block."""
    paths = list_files(files)
    sources = find_sources(paths, format_name, order_table_format(timing))
    with TemporaryDirectory(prefix="clipsize-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        workers.require_shared([*paths, folder])
        tables, tapes, notes = [], {}, []
        for found, recordings in sorted(_read(sources, symbol, folder, workers).items()):
            recording, merge_notes = merge_recordings(recordings)
            if recording.books:
                tapes[found], repeats = survey(recording, workers)
                recording.counts += repeats
            tables.append(build_table(recording, tapes.get(found), timing, folder, workers))
            notes += merge_notes
        yield _dataset(tables, tapes, notes)


def _read(
    sources: list[Source], symbol: str | None, folder: Path, workers: Workers
) -> dict[str, list[Recording]]:
    by_symbol = defaultdict(list)
    read = partial(spool, folder=folder, only_symbol=symbol)
    for recordings in workers.map(read, list(enumerate(sources)), "Reading"):
        for recording in recordings:
            by_symbol[recording.symbol].append(recording)
    if not by_symbol:
        raise ClipsizeError(f"{sources[0].paths[0]} holds no books, trades or orders.")
    if symbol is not None and symbol not in by_symbol:
        listed = ", ".join(sorted(by_symbol)[:20]) + ", …" * (len(by_symbol) > 20)
        raise ClipsizeError(f"--symbol is {symbol!r}, but the data holds only {listed}.")
    return by_symbol if symbol is None else {symbol: by_symbol[symbol]}


def _dataset(tables: list[OrderTable], tapes: dict[str, Tape], notes: list[str]) -> Dataset:
    counts = sum((table.counts for table in tables), Counts())
    empty = [_why_empty(table, tapes.get(table.symbol)) for table in tables if not table.rows]
    if len(empty) == len(tables):
        raise ClipsizeError("\n".join([*empty[:10], counts.describe()]))
    if counts.inferred_sides:
        notes.append(
            f"{counts.inferred_sides:,} trades had no side. It was inferred from the price against the mid, "
            "or else from the last price change."
        )
    return Dataset(tuple(table for table in tables if table.rows), tapes, counts, (*notes, *empty))


def _why_empty(table: OrderTable, tape: Tape | None) -> str:
    if tape is None:
        cause = "it has trades but no books. Give its books too" if table.counts.trades else "none is usable"
    elif (
        longest_ns := int((tape.stretches_ns[:, 1] - tape.stretches_ns[:, 0]).max())
    ) <= table.timing.horizon_ns:
        cause = (
            f"the data is too short. Its books run unbroken for {longest_ns / 1e9:.3g} s, and the horizon "
            f"is {spell_duration(table.timing.horizon_ns)}. Give more data or a shorter --horizon"
        )
    else:
        cause = "no usable book has another one a horizon later"
    return f"{table.symbol} gives no rows: {cause}."
