"""Following each resting order, to turn order-by-order records into changes of price levels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipsize.arrays import Bools, Floats, Ints
from clipsize.kernel.jit import compiled
from clipsize_training.market.rebuild import ADD, NOTHING, SET_ONLY, Updates

PLACE, MODIFY, CANCEL, QUOTE, OTHER = range(5)
"""What a record does: add an order; replace one; take its size off one; replace a whole side; nothing."""


class Orders(NamedTuple):
    """The same place in each array is the same order. One with no size is gone."""

    side: NDArray[np.int8]
    price: Floats
    size: Floats


class RestingOrders:
    """One instrument's open orders, carried from each batch of records to the next."""

    def __init__(self) -> None:
        self._ids: Ints = np.empty(0, np.int64)
        self._orders = Orders(np.empty(0, np.int8), np.empty(0), np.empty(0))

    def level_changes(self, records: Updates, order_ids: Ints) -> tuple[Updates, Bools]:
        """The updates that the records come to, and which records change an order that we never saw."""
        ids, slots = np.unique(np.concatenate([self._ids, order_ids]), return_inverse=True)
        orders = Orders(np.zeros(len(ids), np.int8), np.zeros(len(ids)), np.zeros(len(ids)))
        kept = slots[: len(self._ids)]
        orders.side[kept], orders.price[kept], orders.size[kept] = self._orders
        changes = Updates._make(np.zeros(2 * len(order_ids), column.dtype) for column in records)
        unknown = np.zeros(len(order_ids), np.bool_)
        count = _follow(records, slots[len(self._ids) :], orders, changes, unknown)
        is_open = orders.size > 0
        self._ids, self._orders = ids[is_open], Orders._make(column[is_open] for column in orders)
        return Updates._make(column[:count] for column in changes), unknown


@compiled
def _follow(records: Updates, slots: Ints, orders: Orders, changes: Updates, unknown: Bools) -> int:
    """Write one change for each record, or two where it moves an order. Returns how many."""
    count = 0
    for i in range(len(slots)):
        slot, action = slots[i], records.action[i]
        side, price, size = records.side[i], records.price[i], records.size[i]
        changes.clears[count] = records.clears[i]
        if records.clears[i]:
            for every in range(len(orders.size)):
                orders.size[every] = 0.0
        resting = orders.size[slot]
        unknown[i] = resting == 0 and action in (MODIFY, CANCEL)
        if action == CANCEL:
            side, price, size = orders.side[slot], orders.price[slot], -min(size, resting)
            orders.size[slot] += size
        elif action in (PLACE, MODIFY):
            if resting > 0:
                changes.time_ns[count], changes.action[count] = records.time_ns[i], ADD
                changes.side[count], changes.price[count] = orders.side[slot], orders.price[slot]
                changes.size[count] = -resting
                count += 1
            orders.side[slot], orders.price[slot], orders.size[slot] = side, price, size
        changes.action[count] = NOTHING if action == OTHER else SET_ONLY if action == QUOTE else ADD
        changes.side[count], changes.price[count], changes.size[count] = side, price, size
        changes.time_ns[count], changes.completes[count] = records.time_ns[i], records.completes[i]
        count += 1
    return count
