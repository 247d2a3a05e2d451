"""Many books as arrays, and whether each is fit to use."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from clipsize.arrays import Bools, Floats, Ints
from clipsize_training.market.contract import SIGNAL_PREFIX, book_columns, count_levels, signal_names


@dataclass(frozen=True)
class Books:
    """`bids` and `asks` are (rows, levels, 2): price and size, best first, an absent level all zero."""

    bids: Floats
    asks: Floats
    signals: Floats
    """(rows, signals), in the order of their sorted names."""

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        levels = count_levels(frame.columns)
        columns = state_columns(levels, signal_names(frame.columns))
        return cls.from_matrix(np.asarray(frame[columns].to_numpy(), dtype=np.float64), levels)

    @classmethod
    def from_matrix(cls, matrix: Floats, levels: int) -> Self:
        """From one column for each of `state_columns`."""
        sides = matrix[:, : 4 * levels].reshape(len(matrix), levels, 2, 2)
        return cls(sides[:, :, 0].copy(), sides[:, :, 1].copy(), matrix[:, 4 * levels :].copy())

    def to_frame(self, signals: tuple[str, ...]) -> pl.DataFrame:
        levels = self.bids.shape[1]
        values = [
            side[:, level, i] for level in range(levels) for side in (self.bids, self.asks) for i in (0, 1)
        ]
        return pl.DataFrame(
            dict(zip(state_columns(levels, signals), [*values, *self.signals.T], strict=True))
        )

    def __len__(self) -> int:
        return len(self.bids)

    def __getitem__(self, rows: Bools | Ints | slice) -> "Books":
        return Books(self.bids[rows], self.asks[rows], self.signals[rows])

    @property
    def mid(self) -> Floats:
        return (self.bids[:, 0, 0] + self.asks[:, 0, 0]) / 2


def state_columns(levels: int, signals: tuple[str, ...]) -> list[str]:
    """The columns that describe the market at one time."""
    return book_columns(levels) + [SIGNAL_PREFIX + name for name in signals]


def tidy(books: Books) -> dict[str, Bools]:
    """Put recorded books, in place, into the form that `Books` promises. Return the unusable, by reason."""
    invalid = _tidy_side(books.bids, best=-1) | _tidy_side(books.asks, best=1)
    return {
        "invalid_book": invalid,
        "empty_book": (books.bids[:, 0, 1] == 0) | (books.asks[:, 0, 1] == 0),
        "crossed_book": books.bids[:, 0, 0] > books.asks[:, 0, 0],
    }


def missing_signal(books: Books) -> Bools:
    return np.asarray(~np.isfinite(books.signals).all(axis=1))


def _tidy_side(side: Floats, best: int) -> Bools:
    """Zero the absent levels and sort by `best`·price. Return the rows with a level that makes no sense."""
    price, size = side[:, :, 0], side[:, :, 1]
    invalid = np.zeros(len(side), dtype=bool)
    if not len(side) or (side.min() > 0 and side.max() < np.inf and (best * np.diff(price) >= 0).all()):
        return invalid
    present = (price > 0) & (size > 0) & np.isfinite(price) & np.isfinite(size)
    absent = (size == 0) | (np.isnan(size) & (np.isnan(price) | (price == 0)))
    invalid[np.nonzero(~present & ~absent)[0]] = True
    side[~present] = 0
    rank = np.where(present, best * price, np.inf)
    rows = np.unique(np.nonzero(rank[:, 1:] < rank[:, :-1])[0])
    side[rows] = side[rows[:, None], np.argsort(rank[rows], axis=1, kind="stable")]
    return invalid


def first_faults(faults: dict[str, Bools]) -> tuple[Bools, dict[str, int]]:
    """The rows without a fault, and how many of the others have each as their first."""
    sound = np.ones(len(next(iter(faults.values()))), dtype=bool)
    counts = {}
    for reason, faulty in faults.items():
        if count := int(np.count_nonzero(sound & faulty)):
            counts[reason] = count
            sound &= ~faulty
    return sound, counts
