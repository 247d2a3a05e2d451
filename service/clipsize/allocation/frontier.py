"""Dynamic programming for the allocations that branch and bound cannot settle.

With coarse lots, part of the budget cannot be spent, and no branch shows it. Here each instrument in turn
extends a frontier of partial allocations, none both dearer and less profitable than another. An order's
regret is how far its profit − λ·cost falls short of its instrument's best; an allocation earns at most the
relaxed bound less its regrets, so few orders are worth keeping.
"""

from typing import Any

import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize.kernel.knapsack import PICK

SHORTFALL = 6e-4
"""How far below the optimum over straight runs an allocation may be. The runs' own error comes on top."""
MAX_ORDERS, MAX_PAIRS = 40_000, 20_000_000
"""Orders, and orders × frontier. Beyond them the grain grows coarser, and the bound says so."""


def improve(runs: Any, starts: Ints, budget: float, price: float, picks: Any) -> float:
    """Replace `picks` by a better allocation if there is one, and return a bound on the optimum."""
    item = np.repeat(np.arange(len(picks)), np.diff(starts))
    worth, slope = runs["profit"] - price * runs["cost"], runs["lot_profit"] - price * runs["lot_cost"]
    tops = np.maximum.reduceat(worth + runs["extra"] * np.maximum(slope, 0), starts[:-1])
    # Rounding loses nothing on an instrument that gets no order, and only so many can get one.
    least = np.minimum.reduceat(np.where(runs["lots"] != 0, runs["cost"], np.inf), starts[:-1])
    funded = max(int(np.searchsorted(np.sort(least).cumsum(), budget, "right")), 1)
    relaxed = float(tops.sum() + price * budget)
    # A first pass, coarse and over orders of little regret, often finds an allocation that is good enough.
    for share, coarseness in ((1 / 16, 16), (1, 1)):
        known = float(picks["profit"].sum())
        spare = relaxed - known * (1 + SHORTFALL)
        if spare <= 0:
            return relaxed
        allowance = coarseness * SHORTFALL / 2 * (known or relaxed)
        orders, grain, skipped = _orders(
            runs, item, tops[item] - worth, slope, share * spare, allowance, funded
        )
        ends = np.searchsorted(item[orders["run"]], np.arange(len(picks) + 1))
        chosen, lost = _best(orders, ends, tops, budget, price, spare + skipped, grain, funded)
        found = -np.inf if chosen is None else float(orders["profit"][chosen].sum())
        if found > known:
            picks[:] = orders[chosen]
    return max(relaxed - spare, found + lost + skipped)


def _orders(
    runs: Any, item: Ints, regret: Floats, slope: Floats, spare: float, allowance: float, funded: int
) -> tuple[Any, float, float]:
    """The PICKs with a regret within `spare`, the grain of profit that thins them, and what that may lose."""
    with np.errstate(divide="ignore", invalid="ignore"):
        edge = (regret - spare) / slope
    fewest = np.where(slope > 0, np.ceil(edge).clip(0), 0)
    most = np.where(slope < 0, np.minimum(np.floor(edge), runs["extra"]), runs["extra"])
    kept = np.flatnonzero((fewest <= most) & ((slope > 0) | (regret <= spare)))
    fewest, further, lot_profit = fewest[kept], (most - fewest)[kept], np.abs(runs["lot_profit"][kept])
    unsettled = np.count_nonzero(np.bincount(item[kept], further + 1) > 1)
    grain = allowance / np.clip(unsettled, 1, funded)
    while np.minimum(further * lot_profit / grain, further).sum() > MAX_ORDERS:
        grain *= 2

    strides = np.floor(grain / lot_profit.clip(1e-18 * grain)).clip(1)
    counts = (further // strides + 1).astype(np.int64)
    orders = np.empty(counts.sum(), PICK)
    steps = np.arange(len(orders)) - np.repeat(counts.cumsum() - counts, counts)
    orders["run"] = run = np.repeat(kept, counts)
    orders["extra"] = extra = np.repeat(fewest, counts) + steps * np.repeat(strides, counts)
    orders["cost"] = runs["cost"][run] + extra * runs["lot_cost"][run]
    orders["profit"] = runs["profit"][run] + extra * runs["lot_profit"][run]
    skipped = np.zeros(item[-1] + 1)
    np.maximum.at(skipped, item[kept], np.minimum(strides - 1, further) * lot_profit)
    return orders, grain, float(np.sort(skipped)[-funded:].sum())


def _best(
    orders: Any,
    ends: Ints,
    tops: Floats,
    budget: float,
    price: float,
    spare: float,
    grain: float,
    funded: int,
) -> tuple[Ints | None, float]:
    """The index of each instrument's order, and the profit that thinning the frontier may have lost."""
    costs, profits, chosen = orders["cost"].copy(), orders["profit"].copy(), ends[:-1].copy()
    settled = np.diff(ends) == 1
    cost, profit = costs[chosen[settled]].sum(keepdims=True), profits[chosen[settled]].sum(keepdims=True)
    cheapest, dearest = np.minimum.reduceat(costs, chosen), np.maximum.reduceat(costs, chosen)
    floor, lost, trail = tops[settled].sum() - spare, 0.0, []
    widest = max(MAX_PAIRS // len(orders), 64)
    least, greatest = cheapest[~settled].sum(), dearest[~settled].sum()
    for item in np.flatnonzero(~settled)[np.argsort((cheapest - dearest)[~settled])].tolist():
        own, width = slice(ends[item], ends[item + 1]), len(cost)
        floor, least, greatest = floor + tops[item], least - cheapest[item], greatest - dearest[item]
        cost, profit = (costs[own, None] + cost).ravel(), (profits[own, None] + profit).ravel()
        # Budget that the rest could not spend is regret too.
        hopeful = profit - price * np.maximum(cost, budget - greatest) >= floor - lost
        alive = np.flatnonzero(hopeful & (cost <= budget - max(least, 0.0)))
        if not len(alive):
            return None, lost
        alive = alive[np.argsort(cost[alive], kind="stable")]
        record = np.maximum.accumulate(profit[alive])
        while len(firsts := np.flatnonzero(np.diff(record // grain, prepend=-np.inf))) > widest:
            grain *= 2
        lost = min(
            lost + float((np.maximum.reduceat(record, firsts) - record[firsts]).max()), (funded + 1) * grain
        )
        cost, profit = cost[alive[firsts]], profit[alive[firsts]]
        trail.append((item, alive[firsts], width))
    if cost[-1] > budget:
        return None, lost
    state = len(cost) - 1
    for item, origins, width in reversed(trail):
        order, state = divmod(int(origins[state]), width)
        chosen[item] += order
    return chosen, lost
