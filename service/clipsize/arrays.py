"""Array types, and users' arrays checked and put in the form that compiled code takes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clipsize.errors import ClipsizeError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def floats(values: ArrayLike) -> Floats:
    """One array type for all callers: Numba would compile again for a read-only or strided one."""
    return np.require(values, np.float64, ["C", "W", "E"])


def both_sides(bids: ArrayLike, asks: ArrayLike) -> tuple[Floats, Floats]:
    """Books as two arrays of shape (books, levels, 2)."""
    bids, asks = _levels("bids", bids), _levels("asks", asks)
    if len(bids) != len(asks):
        raise ClipsizeError(f"bids holds {len(bids)} books and asks {len(asks)}. Give both sides of each.")
    return bids, asks


def per_row(name: str, values: ArrayLike, rows: int) -> Floats:
    try:
        return floats(np.broadcast_to(_unmasked(values), rows))
    except (ValueError, TypeError, OverflowError):
        raise ClipsizeError(f"{name} must be one number, or one for each of the {rows} books.") from None


def _levels(name: str, values: ArrayLike) -> Floats:
    try:
        levels = floats(_unmasked(values))
    except (ValueError, TypeError, OverflowError) as error:
        raise ClipsizeError(f"{name} must be an array of numbers: {error}") from None
    if levels.ndim != 3 or levels.shape[2] != 2:
        raise ClipsizeError(
            f"{name} has shape {levels.shape}. It must be (books, levels, 2): price and size."
        )
    return levels


def _unmasked(values: ArrayLike) -> Floats:
    """A masked value is missing, whatever number lies under the mask."""
    return np.ma.asarray(values, np.float64).filled(np.nan)
