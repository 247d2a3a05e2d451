"""What sizing is worth on recorded days: fit on the first 60%, and size a simulated edge on the rest.

The data is not ours to pass on. Put it in the folder that CLIPSIZE_DATA names; what is absent is skipped.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.measure import Figure
from clipsize_training.evaluate.backtest import Backtest, Setup, run_backtest, walk_forward
from clipsize_training.evaluate.history import History
from clipsize_training.evaluate.summary import standing
from clipsize_training.fit.settings import Settings
from clipsize_training.orders.dataset import open_dataset
from clipsize_training.orders.timing import Timing

DATA = Path(os.environ.get("CLIPSIZE_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
STOCK = Setup(fee_bps=0.1, max_size=1500, fixed_size=100)


@dataclass(frozen=True)
class Cell:
    title: str
    files: str
    horizon: str
    edges_bps: tuple[float, ...]
    setup: Setup = STOCK
    step_s: float = 2
    targets: bool = False


CELLS = (
    Cell("GOOG, 10 levels", "lobster/GOOG*", "10s", (4,), targets=True),
    Cell("GOOG, 10 levels", "lobster/GOOG*", "60s", (4, 8), targets=True),
    Cell("AAPL, 1 level", "lobster/AAPL*", "10s", (4,)),
    Cell("AAPL, 1 level", "lobster/AAPL*", "60s", (4, 8)),
    Cell("IBM, 1 level, 5 days", "lean/ibm/*", "60s", (4, 8)),
    Cell("BTCUSDT, 6 minutes", "binance/*20240808*", "2s", (1, 4), Setup(fee_bps=0.1), step_s=0.2),
)


def figures() -> Iterator[Figure]:
    for cell in CELLS:
        if files := sorted(DATA.glob(cell.files)):
            for result in _backtests(cell, files):
                yield from _compared(cell, result)


def _backtests(cell: Cell, files: list[Path]) -> list[Backtest]:
    with open_dataset(files, Timing.parse(cell.horizon)) as dataset:
        (table,) = dataset.tables
        history = History(table, dataset.tapes[table.symbol], round(cell.step_s * 1e9))
        folds = walk_forward(history, 1, Settings(boost=False))
        return [run_backtest(history, folds, replace(cell.setup, edge_bps=edge)) for edge in cell.edges_bps]


def _compared(cell: Cell, result: Backtest) -> Iterator[Figure]:
    name = f"{cell.title}, {cell.horizon}, edge {result.edge_bps:g} bps"
    ours, fixed, book = result["ours"], result["fixed"], result["book"]
    shares = ", ".join(f"{s.strategy} {s.share_of_hindsight:.2f}" for s in result.strategies[1:])
    yield Figure(
        f"{name}: profit ÷ the fixed size's",
        ours.profit / fixed.profit,
        at_least=2 if cell.targets else None,
        detail=f"shares of hindsight: {shares}",
    )
    yield Figure(
        f"{name}: regret ÷ the book model's",
        ours.regret / book.regret,
        at_most=0.8 if cell.targets else None,
        detail=f"ours is {standing(result, 'book')}",
    )
