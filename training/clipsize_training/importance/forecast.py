"""Whether adding a feature improves a forecast out of sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import stdtr

from clipsize.arrays import Floats, Ints
from clipsize.errors import ClipsizeError
from clipsize_training.importance.problem import Table, as_table, as_target, block_length, mixed, std_error

FOLDS = 5
FEWEST_ROWS = 60
LEVEL = 0.05


@dataclass(frozen=True)
class ForecastGain:
    """Mean squared errors on rows later than those fitted. `gain` is their difference."""

    feature: str
    error_without: float
    error_with: float
    gain: float
    std_error: float
    p_value: float
    improves: bool


def forecast_gain(
    X: Table,
    y: Any,
    feature: str | int,
    names: Sequence[str] | None = None,
    *,
    model: Any = None,
    gap_rows: int | None = None,
) -> ForecastGain:
    """Walk forward through rows in time order, refitting with and without the feature (a name or position).

    `model` is any scikit-learn regressor; the default is a ridge fit plus boosted trees. Each fit ends
    `gap_rows` before the rows that test it, so that overlapping labels do not leak: the square root of the
    rows by default. The p-value is Diebold and Mariano's, one-sided, over blocks at least that long.
    """
    table, names = as_table(X, names)
    rows, columns = table.shape[0], list(range(len(names)))
    target = as_target(y, rows)
    if feature not in (*names, *columns):
        raise ClipsizeError(f"There is no feature {feature!r}. The features are: {', '.join(names)}.")
    if rows < FEWEST_ROWS or target.shape[1] != 1:
        raise ClipsizeError(
            f"This needs one target over at least {FEWEST_ROWS} rows, not shape {target.shape}."
        )
    column = names.index(feature) if isinstance(feature, str) else int(feature)
    cuts = np.linspace(0.3 * rows, rows, FOLDS + 1).astype(int)
    block_rows = block_length(None, rows)
    gap_rows = block_rows if gap_rows is None else gap_rows
    if not 0 <= gap_rows <= cuts[0] // 2:
        raise ClipsizeError(f"gap_rows must be from 0 to {cuts[0] // 2:,} for {rows:,} rows, not {gap_rows}.")
    without, with_it = (
        (_walk_forward(model, table, target[:, 0], kept, cuts, gap_rows) - target[cuts[0] :, 0]) ** 2
        for kept in (columns[:column] + columns[column + 1 :], columns)
    )
    block_rows = max(block_rows, gap_rows)
    gain, error = float((without - with_it).mean()), float(std_error(without - with_it, block_rows))
    real = gain > 1e-9 * target.var()  # beyond rounding
    p_value = float(stdtr(len(without) // block_rows - 1, -gain / error)) if error else float(not real)
    return ForecastGain(
        names[column],
        float(without.mean()),
        float(with_it.mean()),
        gain,
        error,
        p_value,
        bool(real and p_value <= LEVEL),
    )


def _walk_forward(model: Any, table: Table, target: Floats, kept: list[int], cuts: Ints, gap: int) -> Floats:
    from sklearn.base import clone

    def part(start: int, end: int) -> Table:
        return mixed(table, np.repeat(np.arange(start, end)[:, None], len(kept), axis=1), kept)

    forecasts = []
    for start, end in pairwise(cuts):
        known = target[: start - gap]
        if not kept:
            forecasts.append(np.full(end - start, known.mean()))
        elif model is None:
            forecasts.append(_ridge_and_trees(part(0, len(known)), known, part(start, end)))
        else:
            forecasts.append(np.ravel(clone(model).fit(part(0, len(known)), known).predict(part(start, end))))
    return np.concatenate(forecasts)


def _ridge_and_trees(features: Table, target: Floats, later: Table) -> Floats:
    """Trees fit what the ridge leaves, and as many are kept as help on the last fifth of the rows."""
    import lightgbm
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    try:
        features, later = (np.asarray(x, dtype=np.float64) for x in (features, later))
    except (TypeError, ValueError) as error:
        raise ClipsizeError(
            f"The default model needs numbers ({error}). Encode them, or give a model."
        ) from None
    features, later = (np.where(np.isfinite(x), x, np.nan) for x in (features, later))
    ridge = make_pipeline(
        SimpleImputer(keep_empty_features=True), StandardScaler(), RidgeCV(np.logspace(-2, 6, 9))
    )
    left = target - ridge.fit(features, target).predict(features)
    forecast: Floats = ridge.predict(later)
    split, scale = len(target) * 4 // 5, left.std() or 1.0
    settings = {"num_leaves": 12, "learning_rate": 0.15, "max_bin": 63, "num_threads": 1, "verbosity": -1}
    early = lightgbm.Dataset(features[:split], left[:split] / scale, params=settings)
    check = early.create_valid(features[split:], left[split:] / scale)
    trees = lightgbm.train(
        settings, early, 200, [check], callbacks=[lightgbm.early_stopping(8, verbose=False)]
    )
    if trees.best_score["valid_0"]["l2"] < 0.99 * np.mean((left[split:] / scale) ** 2):
        forecast += scale * np.asarray(trees.predict(later, num_threads=1))
    return forecast
