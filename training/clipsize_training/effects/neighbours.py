"""Nearest neighbours on one score."""

import numpy as np

from clipsize.arrays import Floats, Ints


def _ascending(scores: Floats) -> Ints:
    """A stable order. The stable sort is five times slower, so it runs only if there are ties."""
    order = np.argsort(scores)
    return order if np.diff(scores[order]).all() else np.argsort(scores, kind="stable")


def _places(ascending: Floats, queries: Floats) -> Ints:
    """How many scores lie below each query. Searching in order stays in the processor's cache."""
    order, places = np.argsort(queries), np.empty(len(queries), np.int64)
    places[order] = np.searchsorted(ascending, queries[order])
    return places


def nearest(pool: Floats, queries: Floats, count: int) -> Ints:
    """For each query, the `count` rows of the pool that are closest to it. A tie goes to the first row.

    The answer lies among the next `count` rows upwards and the next `count` downwards, each walk taking
    equal scores in row order, so it is a merge of two sorted lists.
    """
    upwards, downwards = _ascending(pool), _ascending(-pool)
    rising, falling = np.r_[pool[upwards], np.inf], np.r_[pool[downwards], -np.inf]
    upwards, downwards = np.r_[upwards, 0], np.r_[downwards, 0]
    above = _places(rising, queries)
    below = len(pool) - above
    found = np.empty((len(queries), count), np.int64)
    for place in range(count):
        up, down = rising[above] - queries, queries - falling[below]
        go_up = (up < down) | ((up == down) & (upwards[above] < downwards[below]))
        found[:, place] = np.where(go_up, upwards[above], downwards[below])
        above, below = above + go_up, below + ~go_up
    return found


def local_means(pool: Floats, values: Floats, queries: Floats, width: int) -> tuple[Floats, Floats]:
    """The mean value of `width` rows around each query, and around each row of the pool less itself."""
    order = _ascending(pool)
    totals = np.r_[0, np.cumsum(values[order])]

    def window(places: Ints, rows: int) -> Floats:
        starts = np.clip(places - rows // 2, 0, len(pool) - rows)
        return np.asarray(totals[starts + rows] - totals[starts])

    others = np.empty(len(pool))
    others[order] = (window(np.arange(len(pool)), width + 1) - values[order]) / width
    return window(_places(pool[order], queries), width) / width, others
