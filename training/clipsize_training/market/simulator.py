"""A seeded market whose drift, impact, exit cost and slippage are known for every book and size.

The books show the market as it would be without the orders; an order's label adds its own push.
Sizes are signed (positive buys), and may be one number or one for each book.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

import msgspec
import numpy as np
import polars as pl

from clipsize.arrays import Floats
from clipsize_training.market.simulator_books import (
    TYPICAL_DEPTH,
    WIDTH_SD,
    SimulatedBooks,
    draw_books,
    persistent_normal,
)

TYPICAL_SIZE = 100.0
THRESHOLD_SIZE = 200.0
SMALLEST_FACTOR = 0.1
START = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class SimulatedMarket:
    """The rules of a market, and so its truth.

    With u = |size| ÷ 400 and d the log depth of the side taken over 400, the effect is `impact_bps` times

        sqrt       √u·(1 − d/4)                   inside the model's family, as is `linear`: u·(1 − d/4)
        threshold  √u up to 200 shares, then √u/3 inside it with the piecewise basis
        depth      √(u·width/eᵈ)                  outside it, as is `log`: ln(1 + 3u/eᵈ)/ln 4

    `sizing` is how orders are chosen: at `random`, nonlinearly from the `book`, or also from private `news`.
    Sizes from the book bias least squares only where the `drift` is `nonlinear` too.
    """

    impact: Literal["sqrt", "linear", "threshold", "depth", "log"] = "sqrt"
    impact_bps: float = 6.0
    drift: Literal["linear", "nonlinear"] = "linear"
    drift_sd_bps: float = 2.5  # of the part that the book foretells
    signal_sd_bps: float = 0.0  # of the part that a `signal_alpha` column foretells; no column if 0
    news_sd_bps: float = 3.0  # of the part of each step that nothing recorded foretells
    hidden_cost_bps: float = 0.0  # slippage of this times u², which no book shows
    sizing: Literal["random", "book", "news"] = "book"
    randomised: bool = False  # scale each order by a `size_factor`, uniform from 0.1 to 1
    horizon_ms: int = 30_000
    overlap: int = 6  # steps in a horizon

    @classmethod
    def described_by(cls, text: str) -> Self | None:
        """The market that a table's `simulated_market` column describes, if it is one of ours."""
        try:
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError:
            return None

    def drift_bps(self, books: SimulatedBooks, signal: Floats | float = 0.0) -> Floats:
        """The expected move of the mid over the horizon, with no order."""
        foretold = books.tilt if self.drift == "linear" else _pattern(books)
        return self.drift_sd_bps * foretold + signal

    def effect_bps(self, books: SimulatedBooks, size: Floats | float) -> Floats:
        """How far an order pushes the mid its own way."""
        u, d = np.abs(size) / TYPICAL_DEPTH, books.taken_depth(size)
        match self.impact:
            case "sqrt":
                shape = np.sqrt(u) * (1 - d / 4)
            case "linear":
                shape = u * (1 - d / 4)
            case "threshold":
                shape = np.sqrt(u) / np.where(np.abs(size) > THRESHOLD_SIZE, 3, 1) * np.ones(len(books))
            case "depth":
                shape = np.sqrt(u * books.width_bps / np.exp(d))
            case "log":
                shape = np.log1p(3 * u / np.exp(d)) / np.log(4)
        effect: Floats = self.impact_bps * shape
        return effect

    def exit_bps(self, books: SimulatedBooks, size: Floats | float) -> Floats:
        """The expected cost of unwinding an order at the horizon."""
        return books.expected_walk_bps(size, self.overlap)

    def slippage_bps(self, books: SimulatedBooks, size: Floats | float) -> Floats:
        """The expected fill price beyond walking the book."""
        u = np.abs(size) / TYPICAL_DEPTH
        slippage: Floats = 0.2 * books.width_bps * np.sqrt(u) + self.hidden_cost_bps * u**2
        return slippage

    def books(self, count: int, seed: int = 0) -> SimulatedBooks:
        """Books to ask the truth about."""
        return draw_books(count, np.random.default_rng(seed))

    def path(self, steps: int, random: np.random.Generator) -> tuple[SimulatedBooks, Floats, Floats]:
        """Consecutive books, with the signal and the news that move the mid after each, in bps."""
        books = draw_books(steps, random)
        signal = self.signal_sd_bps * random.standard_normal(steps)
        news = self.news_sd_bps * random.standard_normal(steps)
        returns = np.log1p((self.drift_bps(books, signal) + news) / 1e4)
        return books.at_mid(100 * np.exp(np.cumsum(returns) - returns)), signal, news

    def orders(self, rows: int, seed: int = 0, symbol: str = "DEMO") -> pl.DataFrame:
        """An order table with a row a step: half real orders, a quarter clock samples, a quarter replays."""
        random = np.random.default_rng(seed)
        path, signal, news = self.path(rows + self.overlap, random)
        books, later, signal, news = path[:rows], path[self.overlap :], signal[:rows], news[:rows]
        kind = random.choice(3, rows, p=[0.5, 0.25, 0.25])
        real, replayed = kind == 0, kind == 2

        intended = self._intended_sizes(books, news / self.news_sd_bps, random)
        factor = random.uniform(SMALLEST_FACTOR, 1, rows) if self.randomised else np.ones(rows)
        replay = random.choice([-1, 1], rows) * 2.6 * TYPICAL_DEPTH * random.random(rows) ** 2
        size = np.select([real, replayed], [intended * factor, replay])
        size = np.sign(size) * np.maximum(np.abs(size).round(), 1)

        move = (later.mid / books.mid - 1) * 1e4 + np.sign(size) * self.effect_bps(books, size)
        # Whoever trades on news races the others who have it.
        raced = 0.1 * np.sign(size) * news + 0.3 * random.standard_normal(rows)
        table = pl.DataFrame(
            {
                **books.columns(),
                **({"signal_alpha": signal} if self.signal_sd_bps else {}),
                "size": size,
                "move_bps": np.where(replayed, np.nan, move),
                "exit_bps": np.where(replayed, later.walk_bps(-size), np.nan),
                "slippage_bps": np.where(real, self.slippage_bps(books, size) + raced, np.nan),
                **({"size_factor": np.where(real, factor, np.nan)} if self.randomised else {}),
            },
            nan_to_null=True,
        )
        row = pl.int_range(rows)
        elapsed = pl.duration(nanoseconds=row * (self.horizon_ms * 10**6 // self.overlap))
        return table.select(
            (pl.lit(START, pl.Datetime("ns", "UTC")) + elapsed).alias("time"),
            pl.lit(symbol).alias("symbol"),
            pl.all(),
            simulated=pl.lit(True),
            simulated_market=pl.when(row == 0).then(pl.lit(msgspec.json.encode(self).decode())),
        )

    def _intended_sizes(self, books: SimulatedBooks, news: Floats, random: np.random.Generator) -> Floats:
        """Sides follow a slow crowd, so they are autocorrelated; a view picks the side and adds size."""
        count = len(books)
        view, log_size = np.zeros(count), 0.7 * random.standard_normal(count)
        if self.sizing != "random":
            view = _pattern(books) + (2 * news if self.sizing == "news" else 0)
            log_size += 0.4 * books.depth + 1.2 * np.tanh(np.abs(view) / 2) - 0.4
        side = np.sign(1.5 * view + persistent_normal(count, 0.8, random))
        sizes: Floats = side * TYPICAL_SIZE * np.exp(np.minimum(log_size, 2.5))
        return sizes


def _pattern(books: SimulatedBooks) -> Floats:
    """A view of the book, with variance near 1, that no linear model holds. It is odd in the tilt."""
    tilt, width = books.tilt, np.log(books.width_bps) / WIDTH_SD
    pattern: Floats = 0.42 * tilt * np.abs(tilt) + 0.85 * np.tanh(2 * tilt) * width
    return pattern
