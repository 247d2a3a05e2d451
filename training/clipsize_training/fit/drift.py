"""The move to be expected with no order. It is used only if it clearly beat a forecast of zero."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize.model import Drift, Model, Network
from clipsize.network import Runner
from clipsize_training.fit.boosted_drift import boost_drift
from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import DriftFinding, Score
from clipsize_training.fit.lessons import Lesson, Rows, block_bounds
from clipsize_training.fit.problems import Posed, Problem
from clipsize_training.fit.selection import Trial, tuned, usual_ridge
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import LEVEL, Shape
from clipsize_training.regression.design import Design
from clipsize_training.regression.gram import Gram
from clipsize_training.regression.ridge import ridge
from clipsize_training.regression.shrinkage import Shrinkage
from clipsize_training.regression.validation import advantage, folds, held_out

CLEARLY = 2.5  # standard errors
CONSTANT = Shape(1.0, 1.0, (LEVEL,))


@dataclass(frozen=True)
class LearnedDrift:
    drift: Drift
    volatility_bps: float
    finding: DriftFinding


def learn_drift(lesson: Lesson, effect: Fit | None, bare: Model, settings: Settings) -> LearnedDrift:
    """From clock samples, or else from orders less their `effect`. `bare` is the model with no outcomes yet."""
    problem = _problem(lesson, effect)
    rows = problem.sample
    blocks = problem.sample_blocks(CONSTANT)
    trial = tuned(Trial.of(CONSTANT, blocks, Shrinkage(usual_ridge(settings), free_constant=False)), settings)
    fit = Fit.of(problem, trial)
    drift = Drift(fit.coefficients, fit.covariance + _doubt_from(effect, lesson), weight=0.0)
    form, forecasts = "linear", _held_out_forecasts(rows, trial.by_fold)

    raw = lesson.sample.as_buys().x * bare.scaling.scale + bare.scaling.center
    if settings.forecaster:
        form, drift = "your ONNX model", _attached(settings.forecaster, len(bare.features))
        forecasts = Runner(replace(bare, drift=drift))(raw)[-len(forecasts) :]
    elif settings.boost:
        linear = [rows.x @ fitted for fitted in (*trial.by_fold, fit.coefficients[lesson.features])]
        names = [bare.features[feature] for feature in lesson.features]
        if boosted := boost_drift(raw[:, lesson.features], names, rows, linear):
            better = forecasts + boosted.held_out
            if advantage(_errors(rows, better), trial.errors) > CLEARLY:
                form, drift = "linear plus boosted trees", replace(drift, network=boosted.network())
                forecasts = better

    errors, zero_errors = _errors(rows, forecasts), _errors(rows, 0 * forecasts)
    score = Score.of(errors, "a forecast of zero", zero_errors, blocks.weight)
    skilled = score.t_ratio > CLEARLY
    if skilled:
        # The slope of what happened on what was forecast: below 1 where the forecasts were too bold.
        slope = forecasts @ rows.outcome[-len(forecasts) :] / (forecasts @ forecasts)
        drift = replace(drift, weight=min(float(slope), 1.0))
    volatility_bps = score.rmse_bps if skilled else float(np.sqrt(np.mean(rows.outcome**2)))
    return LearnedDrift(drift, volatility_bps, DriftFinding(fit.rows, lesson.kind.name, form, skilled, score))


def _problem(lesson: Lesson, effect: Fit | None) -> Problem:
    rows, informed_bps = lesson.sample, 0.0
    if len(lesson.sides) == 2:
        # What senders knew of their own side is no property of the book, however many more of them bought.
        design = Design.plain(np.column_stack([rows.side, rows.as_buys().x]))
        informed_bps = ridge(Gram.of(design, _unpushed(effect, 0.0, rows))).coefficients[0]
    pose = partial(_pose, lesson.edges_ns, lesson.features, effect, informed_bps)
    return Problem(lesson, pose, pose(rows))


def _pose(edges_ns: Ints, features: Ints, effect: Fit | None, informed_bps: float, rows: Rows) -> Posed:
    x, outcome = rows.as_buys().x[:, features], _unpushed(effect, informed_bps, rows)
    return Posed(block_bounds(rows, edges_ns), np.ones(len(rows)), x, outcome)


def _unpushed(effect: Fit | None, informed_bps: float, rows: Rows) -> Floats:
    return rows.label - rows.side * (informed_bps + (effect.predict(rows) if effect else 0.0))


def _doubt_from(effect: Fit | None, lesson: Lesson) -> Floats | float:
    """The covariance that the drift inherits from the effect that was taken out of its labels."""
    if not effect:
        return 0.0
    rows = lesson.sample
    follows = np.zeros((rows.x.shape[1], len(effect.coefficients)))
    follows[lesson.features] = effect.leverage(
        rows, rows.as_buys().x[:, lesson.features] * rows.side[:, None]
    )
    return follows @ effect.covariance @ follows.T


def _attached(network: Network, features: int) -> Drift:
    return Drift(np.zeros(features), np.zeros((features, features)), 0.0, network)


def _held_out_forecasts(rows: Posed, by_fold: list[Floats]) -> Floats:
    spans = (fold.held_out for fold in folds(len(rows.bounds) - 1))
    pairs = zip(spans, by_fold, strict=True)
    return np.concatenate(
        [rows.x[rows.bounds[s.start] : rows.bounds[s.stop]] @ fitted for s, fitted in pairs]
    )


def _errors(rows: Posed, forecasts: Floats) -> Floats:
    """Squared, and summed in each held-out block."""
    starts = held_out(rows.bounds[:-1])
    return np.add.reduceat((rows.outcome[starts[0] :] - forecasts) ** 2, starts - starts[0])
