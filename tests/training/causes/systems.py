"""Simulated series whose causes are known."""

import numpy as np


def linear(links, count, rows=2000, seed=0, own=0.4, noise=None):
    """Series x0, x1, … with `links` as {(cause, effect, lag): coefficient}, each also following itself."""
    values = np.random.default_rng(seed).standard_normal((rows + 100, count)) if noise is None else noise
    weights = np.zeros((max((lag for _, _, lag in links), default=1), count, count))
    weights[-1] = np.eye(count) * own
    for (cause, effect, lag), coefficient in links.items():
        weights[-lag, cause, effect] += coefficient
    depth, weights = len(weights), weights.reshape(-1, count)
    for step in range(depth, len(values)):
        values[step] += values[step - depth : step].ravel() @ weights
    return values[100:]


def shared_volatility(count, rows, seed):
    """Unrelated returns that are calm and wild at the same times."""
    volatility = np.exp(0.25 * linear({}, 1, rows, seed + 1000, own=0.95))
    return volatility * np.random.default_rng(seed).standard_normal((rows, count))


def lorenz96(count=20, rows=1000, forcing=40.0, seed=0):
    """Samples 0.1 apart with noise of 0.1, and the true links as [cause, effect]."""
    random, step = np.random.default_rng(seed), 0.01
    ahead, behind, further = (np.roll(np.arange(count), shift) for shift in (-1, 1, 2))

    def slope(x):
        return (x[ahead] - x[further]) * x[behind] - x + forcing

    state, path = random.normal(scale=0.01, size=count), []
    for _ in range(10 * (rows + 100)):
        a = slope(state)
        b = slope(state + step / 2 * a)
        c = slope(state + step / 2 * b)
        state = state + step / 6 * (a + 2 * b + 2 * c + slope(state + step * c))
        path.append(state)
    truth = np.zeros((count, count), dtype=bool)
    truth[[ahead, behind, further], np.arange(count)] = True
    return np.array(path)[1000::10] + random.normal(scale=0.1, size=(rows, count)), truth


def auroc(causes, truth):
    from sklearn.metrics import roc_auc_score

    real = [truth[int(edge.cause[1:]), int(edge.effect[1:])] for edge in causes.edges]
    return roc_auc_score(real, [edge.score for edge in causes.edges])


def found(causes):
    return {(int(edge.cause[1:]), int(edge.effect[1:])) for edge in causes.edges if edge.significant}
