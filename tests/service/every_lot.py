"""The decision's slow, obvious twin: every lot is tried, with prices and rules in exact fractions."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from clipsize.kernel import bulk


class Order(NamedTuple):
    side: int
    size: Fraction
    limit_price: Fraction
    profit: Fraction
    budget: Fraction


def exact(number):
    return Fraction(str(number))


def walk(levels, size, mid):
    """The average distance from mid in bps, and the last price. The book goes on at its average density."""
    left, cost = size, Fraction(0)
    for price, available in levels:
        taken, distance = min(left, available), abs(price - mid) / mid * 10_000
        cost, left = cost + taken * distance, left - taken
        if not left:
            break
    return (cost + left * (distance + left / 2 * distance / sum(q for _, q in levels))) / size, price


class Learned:
    """A model's curves on one book, by the plain formula."""

    def __init__(self, model, request):
        self.model, book = model, request["book"]
        signals = np.array([[request["signals"][name] for name in model.signals]])
        raw = bulk.raw_features(
            np.array([book["bids"]]), np.array([book["asks"]]), signals, model.levels, model.depth
        )
        self.raw = raw[0]
        self.x = {side: bulk.standardised(raw, side, model.scaling)[0] for side in (1, -1)}
        named = zip(model.features, raw[0], model.scaling.low - 1e-9, model.scaling.high + 1e-9, strict=True)
        self.familiar = min(len(book["bids"]), len(book["asks"])) >= model.levels and not any(
            (value < low and "depth" in name) or (value > high and ("walk" in name or "spread" in name))
            for name, value, low, high in named
        )

    def at(self, curve, side, sizes):
        sizes = np.atleast_1d(np.array(sizes, dtype=float))
        return curve.basis.terms(sizes) @ curve.coefficients @ self.x[side] if curve else 0 * sizes

    def effect(self, side, size, credit):
        curve = self.model.effect
        effect = self.at(curve, side, size)[0]
        if effect >= 0:
            return credit * effect
        row = np.kron(curve.basis.terms(np.array([float(size)]))[0], self.x[side])
        return min(effect + 1.96 * np.sqrt(row @ curve.covariance @ row), 0)

    def rising_exit(self, side, size, fee):
        curve = self.model.exit
        sizes = np.array([*np.linspace(0, float(size), 600), *(k for k in curve.basis.knots if k < size)])
        sizes = np.append(sizes, min(curve.max_size, float(size)))
        return max(sizes * (np.maximum(self.at(curve, side, np.minimum(sizes, curve.max_size)), 0) + fee))

    def covers(self, side, size):
        curves = filter(None, (self.model.effect, self.model.slippage))
        return all(size <= c.max_size and ("buy" if side > 0 else "sell") in c.sides for c in curves)

    def drift(self):
        drift, x = self.model.drift, self.x[1].copy()
        x[1:-1] *= self.familiar
        mean = drift.coefficients @ x
        return drift.weight * mean**3 / (mean**2 + x @ drift.covariance @ x)


def orders(request, model=None):
    """Every valid order. The book must be sorted, with no price twice."""
    given = {name: exact(value) for name, value in request.items() if type(value) in (int, float)}
    bids, asks = ([(exact(p), exact(q)) for p, q in request["book"][name]] for name in ("bids", "asks"))
    mid, lot, fee, position = (
        (bids[0][0] + asks[0][0]) / 2,
        given["lot_size"],
        given["fee_bps"],
        given["position"],
    )
    learned = model and Learned(model, request)
    forecast = given["forecast_bps"] if "forecast_bps" in given else Fraction(learned.drift())
    trusted = model.exit.max_size if model and model.exit and learned.familiar else 0
    round_trip, infinity = request.get("round_trip", True), float("inf")

    def notional(size, price=mid):
        return size * given.get("contract_size", 1) * (1 if request.get("inverse") else price)

    def unwind(size, side):
        if not size or not round_trip:
            return 0
        walked, cost = walk(bids if side > 0 else asks, size, mid)[0], 0
        if model and model.exit:
            cost = Fraction(
                learned.rising_exit(side, size, float(fee)) + model.exit.walk_share * size * walked
            )
        if size > trusted:
            cost = max(cost, size * (walked + fee))
        return notional(cost)

    for side, taken, opposite in ((1, asks, bids), (-1, bids, asks)):
        if request.get("side") == ("sell" if side > 0 else "buy"):
            continue
        held = max(side * position, 0)
        already = unwind(held, side)
        for lots in range(1, int(min(sum(q for _, q in taken), given.get("max_size", infinity)) / lot) + 1):
            size = lots * lot
            opened = max(side * position + size, 0)
            closed = size - (opened - held)
            entry, limit = walk(taken, size, mid)
            capped = size if "max_position" in given else max(size, opened)
            if (
                capped > given.get("max_size", infinity)
                or notional(capped, max(mid, limit)) > given.get("max_notional", infinity)
                or opened > given.get("max_position", infinity)
                or size < given.get("min_size", 0)
                or notional(size, min(mid, limit)) < given.get("min_notional", 0)
                or (request.get("reduce_only") and opened)
                or (round_trip and opened > max(trusted, sum(q for _, q in opposite)))
                or (model and not learned.covers(side, size))
            ):
                continue
            edge = side * forecast - entry - fee
            if model:
                edge += Fraction(learned.effect(side, size, request.get("impact_credit", 0)))
                edge -= Fraction(max(learned.at(model.slippage, side, size)[0], 0))
            saved = closed and min(
                unwind(closed, -side), notional(closed) * (walk(taken, closed, mid)[0] + fee)
            )
            variance = (given.get("volatility_bps", 0) / 10_000) ** 2
            risk = given.get("risk_aversion", 0) * variance / 2
            profit = (notional(size) * edge - max(unwind(opened, side) - already, 0) + saved) / 10_000
            profit -= risk * (notional(position + side * size) ** 2 - notional(position) ** 2)
            yield Order(side, size, limit, profit, notional(opened - held, max(mid, limit)))
