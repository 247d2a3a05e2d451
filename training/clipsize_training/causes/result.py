"""What every method returns."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize_training.causes.series import LEFT_OUT, Series
from clipsize_training.causes.significance import q_values


@dataclass(frozen=True)
class Edge:
    """The evidence that the past of `cause` helps to predict `effect`.

    `q_value` is the lowest `alpha` at which the edge is `significant`. Unlike `p_value`, it allows for the
    number of pairs tested and for volatility that the series share. `lag` is None for an untested pair.
    """

    cause: str
    effect: str
    score: float = 0.0
    p_value: float = 1.0
    q_value: float = 1.0
    lag: int | None = None
    significant: bool = False


@dataclass(frozen=True)
class Causes:
    """Edges, strongest first, from `rows` steps. Only `graph` looks for `hidden` causes."""

    method: str
    names: tuple[str, ...]
    lags: int
    rows: int
    alpha: float
    edges: tuple[Edge, ...]
    warnings: tuple[str, ...]
    hidden: tuple[tuple[str, str], ...] = ()

    def edge(self, cause: str, effect: str) -> Edge | None:
        return next((edge for edge in self.edges if (edge.cause, edge.effect) == (cause, effect)), None)


def every_edge(
    series: Series, alpha: float, *, scores: Floats, p_values: Floats, robust_p_values: Floats, lags: Ints
) -> tuple[Edge, ...]:
    """An edge for each ordered pair of columns, from matrices [cause, effect] over the distinct series."""
    tested = ~np.eye(len(scores), dtype=bool)
    adjusted = np.ones_like(scores)
    adjusted[tested] = q_values(robust_p_values[tested])
    score, p, q, lag = scores.tolist(), p_values.tolist(), adjusted.tolist(), lags.tolist()
    edges = [
        Edge(cause, effect)
        if i == j or LEFT_OUT in (i, j)
        else Edge(cause, effect, score[i][j], p[i][j], q[i][j], lag[i][j], q[i][j] <= alpha)
        for (cause, i), (effect, j) in permutations(
            zip(series.names, series.sources.tolist(), strict=True), 2
        )
    ]
    return tuple(sorted(edges, key=lambda edge: -edge.score))
