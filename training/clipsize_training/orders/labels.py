"""The order table's rows for one span of market data: real orders, clock samples and replayed sizes."""

import numpy as np
import polars as pl

from clipsize.arrays import Floats, Ints
from clipsize_training.orders.books import first_faults
from clipsize_training.orders.counts import Counts
from clipsize_training.orders.moments import moments_at
from clipsize_training.orders.replay import replay_sizes
from clipsize_training.orders.table import ORDER_COLUMNS
from clipsize_training.orders.tape import Tape
from clipsize_training.orders.timing import Timing


def label(
    tape: Tape, timing: Timing, order_ns: Ints, order_size: Floats, clock_ns: Ints, largest_replay: float
) -> tuple[pl.DataFrame, Counts]:
    """A row for each usable order, and three for each usable clock time: a sample, a buy and a sell."""
    # An order saw the book strictly before it: the rows at its own time already show what it took.
    moments, faults = moments_at(
        tape, timing, np.append(order_ns, clock_ns), np.append(order_ns - 1, clock_ns)
    )
    split = len(order_ns)
    usable_orders, dropped = first_faults({reason: rows[:split] for reason, rows in faults.items()})
    usable_times, unsampled = first_faults({reason: rows[split:] for reason, rows in faults.items()})
    orders, samples = np.flatnonzero(usable_orders), split + np.flatnonzero(usable_times)
    sampled = moments[samples]
    with np.errstate(divide="ignore", invalid="ignore"):  # Unusable moments have no mid.
        order_move_bps = moments.move_bps[orders]

    kinds = [
        {"moment": orders, "size": order_size[orders], "move_bps": order_move_bps},
        {"moment": samples, "size": np.zeros(len(samples)), "move_bps": sampled.move_bps},
    ]
    for side in (1, -1) if largest_replay else ():
        size = replay_sizes(sampled.time_ns, side, largest_replay)
        slippage = {"slippage_bps": sampled.slippage_bps(size)} if timing.latency_ns else {}
        kinds.append({"moment": samples, "size": size, "exit_bps": sampled.exit_bps(size)} | slippage)

    schema = {"moment": pl.Int64} | dict.fromkeys(ORDER_COLUMNS, pl.Float64)
    labels = pl.concat([pl.DataFrame(schema=schema), *map(pl.DataFrame, kinds)], how="diagonal")
    labels = labels[np.argsort(moments.time_ns[labels["moment"].to_numpy()], kind="stable")]
    states = moments.now.to_frame(tape.signals).insert_column(0, pl.Series("time", moments.time_ns))
    rows = states[labels["moment"]].hstack(labels.drop("moment"))
    return rows, Counts(dropped=dropped, unsampled=unsampled)
