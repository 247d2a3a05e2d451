"""Telling a gap in the record from a quiet market.

A silence is the time from one book to the next. It is a gap if it is far longer than this symbol's
silences usually are: over their 99th percentile by a factor of 3 (regular snapshots) to 10 (erratic updates),
and over twice the length that recurs every five minutes (a market that moves in bursts). Up to 5 s is never
a gap, and over 30 minutes always is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from clipsize.arrays import Ints
from clipsize.errors import ClipsizeError
from clipsize_training.orders.counts import Counts
from clipsize_training.orders.pieces import Piece, Span, cut_times, read_merged, sources_overlap
from clipsize_training.orders.spool import Recording
from clipsize_training.orders.tape import Tape
from clipsize_training.workers import Workers

SHORTEST_GAP_NS = 5 * 10**9
LONGEST_SILENCE_NS = 30 * 60 * 10**9
RECURRENCE_NS = 5 * 60 * 10**9
BINS_PER_OCTAVE = 8
SURVEY_ROWS = 500_000


@dataclass(frozen=True)
class Silences:
    """Those between the books of one span."""

    first_ns: int
    last_ns: int
    histogram: Ints
    long_ns: Ints
    """(n, 2): start and end of each that could be a gap."""
    duplicates: int = 0


def survey(recording: Recording, workers: Workers) -> tuple[Tape, Counts]:
    """The recording's books as a tape, and the correction for rows that several files repeat."""
    spans = pairwise(cut_times(recording.books, SURVEY_ROWS).tolist())
    tasks = [([piece for piece in recording.books if piece.meets(span)], span) for span in spans]
    measure = partial(_silences_in, symbol=recording.symbol, overlap=sources_overlap(recording.books))
    inside = list(workers.map(measure, tasks, f"Looking for gaps in {recording.symbol}"))
    everywhere = inside + [_silences(np.array([a.last_ns, b.first_ns])) for a, b in pairwise(inside)]
    histogram = np.sum([silences.histogram for silences in everywhere], axis=0)
    first_ns, last_ns = inside[0].first_ns, inside[-1].last_ns

    long_ns = np.concatenate([silences.long_ns for silences in everywhere])
    gaps_ns = long_ns[long_ns[:, 1] - long_ns[:, 0] > longest_silence_ns(histogram, last_ns - first_ns)]
    stretches_ns = np.sort(np.append(gaps_ns, [first_ns, last_ns])).reshape(-1, 2)
    tape = Tape(
        recording.symbol,
        recording.levels,
        tuple(sorted(recording.signals)),
        tuple(recording.books),
        np.array(recording.breaks_ns, dtype=np.int64),
        stretches_ns,
        book_interval_ns=float(np.diff(stretches_ns).sum() / max(histogram.sum() - len(gaps_ns), 1)),
    )
    duplicates = sum(silences.duplicates for silences in inside)
    return tape, Counts(books=-duplicates, dropped={"duplicate_book": duplicates})


def longest_silence_ns(histogram: Ints, recorded_ns: int) -> float:
    """The longest silence that is not a gap, given how many silences fall in each bin."""
    count = int(histogram.sum())
    at_least_as_long = np.cumsum(histogram[::-1])

    def nth_longest_ns(n: float) -> float:
        rank = min(n, (count + 1) // 2)  # A handful of gaps must not set the standard in a short file.
        return float(2 ** ((len(histogram) - 1 - np.searchsorted(at_least_as_long, rank)) / BINS_PER_OCTAVE))

    usual_ns = nth_longest_ns(max(count / 100, 10))
    margin = min(max(usual_ns / nth_longest_ns(count / 2), 3), 10)
    recurring_ns = nth_longest_ns(max(recorded_ns / RECURRENCE_NS, 50))
    return min(max(margin * usual_ns, 2 * recurring_ns, SHORTEST_GAP_NS), LONGEST_SILENCE_NS)


def _silences_in(task: tuple[Sequence[Piece], Span], symbol: str, overlap: bool) -> Silences:
    pieces, span = task
    rows = read_merged(pieces, span, ["bid_price_1"] if overlap else [])
    assert rows is not None  # Every span starts at a row.
    return _silences(rows["time"].to_numpy(), _count_duplicates(rows, pieces, symbol) if overlap else 0)


def _silences(time_ns: Ints, duplicates: int = 0) -> Silences:
    length_ns = np.diff(time_ns)
    bins = (np.log2(length_ns[length_ns > 0]) * BINS_PER_OCTAVE).astype(np.int64)
    long = np.flatnonzero(length_ns > SHORTEST_GAP_NS)
    long_ns = np.column_stack([time_ns[long], time_ns[long + 1]])
    histogram = np.bincount(bins, minlength=64 * BINS_PER_OCTAVE)
    return Silences(int(time_ns[0]), int(time_ns[-1]), histogram, long_ns, duplicates)


def _count_duplicates(rows: pl.DataFrame, pieces: Sequence[Piece], symbol: str) -> int:
    """Rows at a time that another file also has. Files that disagree there are not one market."""
    divisors = {piece.source: piece.price_divisor for piece in pieces}
    shared = (
        rows.group_by("time", "source")
        .agg(rows=pl.len(), bid_price_1=pl.col("bid_price_1").last())
        .with_columns(
            bid=pl.col("bid_price_1") / pl.col("source").replace_strict(divisors, return_dtype=pl.Float64)
        )
        .group_by("time")
        .agg(extra=pl.sum("rows") - pl.max("rows"), differ=pl.max("bid") > pl.min("bid") * (1 + 1e-9))
        .filter(pl.col("extra") > 0)
    )
    if shared["differ"].sum() > max(shared.height / 2, 2):
        first = np.datetime64(shared.filter("differ")["time"].sort()[0], "ns")
        raise ClipsizeError(
            f"two files hold different books for {symbol} at the same times, from {first} UTC on. "
            "Give each market its own symbol, or give one of the files."
        )
    return int(shared["extra"].sum())
