"""The user's files, of any kinds and symbols, as one order table for each symbol."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from clipsize.errors import ClipsizeError
from clipsize_training.market.files import Source, find_sources, list_files
from clipsize_training.orders.build import build_table
from clipsize_training.orders.counts import Counts
from clipsize_training.orders.gaps import survey
from clipsize_training.orders.given import order_table_format
from clipsize_training.orders.merge import merge_recordings
from clipsize_training.orders.output import write_tables
from clipsize_training.orders.spool import Recording, spool
from clipsize_training.orders.table import OrderTable
from clipsize_training.orders.tape import Tape
from clipsize_training.orders.timing import Timing, spell_duration
from clipsize_training.workers import LOCAL, Workers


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
        write_tables(self.tables, path)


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
    cause = "none of its rows is usable"
    if tape is None and table.counts.trades:
        cause = "it has trades but no books. Give its books too"
    elif tape and (longest_ns := int(np.diff(tape.stretches_ns).max())) <= table.timing.horizon_ns:
        cause = (
            f"the data is too short. Its books run unbroken for {longest_ns / 1e9:.3g} s, and the horizon "
            f"is {spell_duration(table.timing.horizon_ns)}. Give more data or a shorter --horizon"
        )
    return f"{table.symbol} gives no rows: {cause}."
