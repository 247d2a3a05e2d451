"""All-pairs Granger tests and cross-correlations against statsmodels, and `neural` on Lorenz-96."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
from statsmodels.tsa.stattools import ccf, grangercausalitytests

from benchmarks.measure import Figure, paired
from clipsize.arrays import Floats
from clipsize_training.causes import granger, neural, xcorr
from tests.training.causes.systems import auroc, linear, lorenz96

LAGS = 5
XCORR_LAGS = 20
PAIRS_TIMED = 6


def figures() -> Iterator[Figure]:
    for count, rows in ((16, 100_000), (20, 5_000), (5, 1_000)):
        values = linear({(i, i + 1, 1 + i % LAGS): 0.2 for i in range(count - 1)}, count, rows)
        yield from _against_statsmodels(values, held_to_targets=count > 5)
    runs = [lorenz96(seed=seed) for seed in range(3)]
    scores = [auroc(neural(values, LAGS), truth) for values, truth in runs]
    detail = f"20 series × 1,000 rows, F = 40; the lowest of 3 runs, the highest being {max(scores):.3f}"
    yield Figure("neural: AUROC on Lorenz-96", min(scores), at_least=0.97, detail=detail)


def _against_statsmodels(values: Floats, held_to_targets: bool) -> Iterator[Figure]:
    """statsmodels takes one pair at a time, each at the same cost, so a few are timed and scaled to all."""
    rows, count = values.shape
    columns = np.ascontiguousarray(values.T)
    pairs = list(permutations(range(count), 2))
    tables = [values[:, pair] for pair in pairs[:PAIRS_TIMED]]
    jobs = {
        "their F": lambda: [grangercausalitytests(table, [LAGS]) for table in tables],
        "their ccf": lambda: [
            ccf(columns[i], columns[j], adjusted=False, nlags=XCORR_LAGS + 1) for i, j in pairs[:PAIRS_TIMED]
        ],
        "pairwise": lambda: granger(values, LAGS, conditional=False),
        "conditional": lambda: granger(values, LAGS),
        "xcorr": lambda: xcorr(values, XCORR_LAGS),
    }
    for job in jobs.values():
        job()
    timings, scale = paired(jobs, rounds=3), len(pairs) / PAIRS_TIMED
    for ours, theirs, target in (
        ("pairwise", "their F", 100),
        ("conditional", "their F", 100),
        ("xcorr", "their ccf", 10),
    ):
        name = ours if ours == "xcorr" else f"{ours} Granger"
        yield Figure(
            f"{name}, {count} series × {rows:,} rows: times statsmodels' speed",
            timings.ratio(theirs, ours) * scale,
            at_least=target if held_to_targets else None,
            detail=f"{timings.seconds(ours) * 1e3:.3g} ms against {timings.seconds(theirs) * scale:.3g} s",
        )
