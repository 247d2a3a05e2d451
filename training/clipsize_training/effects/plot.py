"""A picture of treatment against outcome."""

import numpy as np
from matplotlib.figure import Figure

from clipsize_training.effects.dose import DoseResponse
from clipsize_training.effects.inputs import Data, numbers

MOST_POINTS, BINS = 3_000, 15


def draw_dose(
    fitted: DoseResponse,
    treatment: Data,
    y: Data,
    figure: Figure,
    names: tuple[str, str] = ("treatment", "outcome"),
) -> None:
    """The rows, their unadjusted means, and the adjusted curve: the gap between those is confounding."""
    doses = numbers(treatment, "The treatment")
    outcome, grid, curve = numbers(y, "The outcome", len(doses)), fitted.doses_, fitted.average_curve()
    inside = np.flatnonzero((doses >= grid[0]) & (doses <= grid[-1]))
    shown = np.random.default_rng(0).permutation(inside)[:MOST_POINTS]
    bins = np.searchsorted(np.quantile(doses[inside], np.arange(1, BINS) / BINS), doses[inside])
    means = np.array([[part[inside][bins == k].mean() for k in np.unique(bins)] for part in (doses, outcome)])

    axes = figure.subplots()
    axes.scatter(doses[shown], outcome[shown], s=5, color="0.8", label="rows")
    axes.plot(*means, "o", color="0.25", markersize=4, label="unadjusted means")
    axes.fill_between(grid, curve.low, curve.high, color="C0", alpha=0.25, label="95% band")
    axes.plot(grid, curve.value, color="C0", label="average response")
    axes.axvline(fitted.best_dose_, color="C1", linestyle="--", label="best dose")
    # Noise often dwarfs the effect, so the far rows must not set the scale.
    heights = np.r_[np.quantile(outcome, [0.05, 0.95]), curve.low, curve.high, means[1]]
    room = 0.1 * np.ptp(heights) or 1.0
    axes.set_ylim(heights.min() - room, heights.max() + room)
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)
