"""The lagged causal graph: direct links, and the pairs that an unobserved cause would explain."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from clipsize.errors import ClipsizeError
from clipsize_training.causes.cautions import all_warnings
from clipsize_training.causes.lagged import lagged
from clipsize_training.causes.result import Causes, Edge
from clipsize_training.causes.series import as_series
from clipsize_training.causes.significance import check_settings, variance_inflation
from clipsize_training.causes.sparse import choose_lags, robust_f, sparse_fit

MAX_SERIES = 100


def graph(data: Any, lags: int | None = None, *, alpha: float = 0.01, time: str | None = None) -> Causes:
    """Find the direct lagged links, with a chance of at most `alpha` that any is false.

    Each series is regressed on the few terms that it depends on. A pair is `hidden` if the errors of its two
    series are correlated within a step, or if one unobserved series accounts for its links better than the
    links themselves do, in which case they are left out. An edge's score is F for its strongest lag.
    """
    from clipsize_training.causes.hidden import Link, Structure, hidden_causes

    check_settings(lags, alpha)
    series = as_series(data, time)
    names, count = series.distinct_names, len(series.values)
    if count > MAX_SERIES:
        raise ClipsizeError(f"graph takes up to {MAX_SERIES} series, not {count:,}. Use the lasso method.")
    lags = lags or choose_lags(series, 1 + count // 10)
    moments = lagged(series.values, lags, 3 * lags)
    tests = count * (count - 1) * (lags + 0.5)
    fits = sparse_fit(moments, alpha / tests)

    links, edges = [], {}
    for effect, fit in enumerate(fits):
        found = zip(
            fit.terms.tolist(), fit.coefficients, fit.f_to_drop, robust_f(moments, effect, fit), strict=True
        )
        for term, coefficient, f, robust in found:
            lag, cause = divmod(term, count)
            p_value, robust_p_value = fdtrc(1, fit.freedom, [f, robust]).tolist()
            if cause != effect and (q_value := robust_p_value * tests) <= alpha:
                links.append(Link(cause, effect, lag, np.sign(coefficient) * f))
                edges[links[-1]] = Edge(names[cause], names[effect], float(f), p_value, q_value, lag, True)

    shocks = moments.shocks(fits)
    shocks /= np.maximum(np.linalg.norm(shocks, axis=1, keepdims=True), np.finfo(float).tiny)
    correlations = shocks @ shocks.T
    chi_squared = moments.rows * correlations**2
    p_values = chdtrc(1, chi_squared / variance_inflation(shocks, 0, correlations[None])[0])
    together = np.argwhere(np.triu(p_values <= alpha / tests, 1)).tolist()
    links += [Link(i, j, 0, np.sign(correlations[i, j]) * chi_squared[i, j]) for i, j in together]

    pairs, explained = hidden_causes(Structure(series.values, lags, tuple(links)))
    direct = sorted((edge for link, edge in edges.items() if link not in explained), key=lambda e: e.score)
    strongest = {(edge.cause, edge.effect): edge for edge in direct}
    return Causes(
        method="graph",
        names=series.names,
        lags=lags,
        rows=moments.rows,
        alpha=alpha,
        edges=tuple(sorted(strongest.values(), key=lambda edge: -edge.score)),
        warnings=all_warnings(series, lags, moments.rows),
        hidden=tuple((names[i], names[j]) for i, j in sorted(pairs.union(map(tuple, together)))),
    )
