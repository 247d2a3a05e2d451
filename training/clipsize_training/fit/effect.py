"""The effect of size on the move, from orders whose sizes nobody randomised.

Two comparisons teach it. Large orders against small ones of the same side give the curve's shape. Buys
against sells give its height as well, but only if the side itself foretells nothing: the first checks that.
"""

from dataclasses import dataclass, replace

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.fit.curvature import widened_for_curvature
from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, against_zero
from clipsize_training.fit.lessons import Lesson, Rows
from clipsize_training.fit.orthogonal import orthogonalise, size_r2
from clipsize_training.fit.problems import Problem, direct, own_way
from clipsize_training.fit.selection import Trial, candidates, choose
from clipsize_training.fit.settings import Settings
from clipsize_training.regression.shrinkage import shrunk
from clipsize_training.regression.validation import advantage, held_out_errors

ORTHOGONAL_ROWS = 2000  # with fewer orders, trees find little that a linear control misses
CONFOUNDING_LEFT = 0.1  # about what remains in simulated markets, at 50,000 orders
CONTRADICTED = 2.5  # standard errors


@dataclass(frozen=True)
class _Choice:
    problem: Problem
    trial: Trial
    informed: bool = False
    """Whether the side was found to foretell the move."""


def learn_effect(lesson: Lesson, settings: Settings) -> Learned:
    if settings.method == "ols" or (settings.method != "orthogonal" and lesson.count < ORTHOGONAL_ROWS):
        method, r2 = "ols", size_r2(lesson)
        within, across = direct(lesson, own_way, _drift_and_side), direct(lesson, own_way, _drift)
        if settings.method == "ols":
            choice = _Choice(across, _best(across, settings, anchored=len(lesson.sides) == 2))
        else:
            choice = _checked(within, across if len(lesson.sides) == 2 else None, settings)
    else:
        orthogonalised = orthogonalise(lesson, own_way, instrumented=False)
        method, r2 = "orthogonal", orthogonalised.size_r2
        choice = _checked(orthogonalised.within, orthogonalised.across(), settings)
    fit = widened_for_curvature(Fit.of(choice.problem, choice.trial), choice.problem)
    if method == "orthogonal":
        fit = _widened_for_confounding(fit, choice)
    notes = [
        "The effect is observational: it cannot tell what an order's size did from what its sender knew. "
        "Only your own orders with a random size_factor can.",
        f"The book explains {r2:.0%} of the variance of log order size.",
    ]
    if choice.informed:
        notes.append(
            "An order's side foretells the move whatever its size. That part is left out of the effect."
        )
    score = against_zero(choice.trial, "no effect")
    finding = CurveFinding.of(lesson, method, fit, choice.trial.shrinkage.strength, score)
    return Learned(fit, finding, tuple(notes))


def _widened_for_confounding(fit: Fit, choice: _Choice) -> Fit:
    """Learners never catch all of it: a share of what they took out of least squares counts as doubt."""
    lesson = choice.problem.lesson
    plain = direct(lesson, own_way, _drift if choice.problem.sample.other else _drift_and_side)
    estimate = shrunk(plain.sample_blocks(fit.shape).total(), len(lesson.features), choice.trial.shrinkage)
    by_term = estimate.coefficients.reshape(len(fit.shape.terms), -1) @ lesson.spread().T
    left = CONFOUNDING_LEFT * (by_term.ravel() - fit.coefficients)
    return replace(fit, covariance=fit.covariance + np.outer(left, left))


def _best(problem: Problem, settings: Settings, anchored: bool) -> Trial:
    return choose(problem, candidates(problem, settings, level=False, good=1), settings, anchored)


def _checked(within: Problem, across: Problem | None, settings: Settings) -> _Choice:
    """The fit across sides, unless the comparisons within a side speak against it."""
    if across is None:
        return _Choice(within, _best(within, settings, anchored=False))
    shapes = candidates(within, settings, level=False, good=1, any_power=True)
    # Without the other side, the height of a curve of any power is anybody's guess.
    careful = choose(within, [shape for shape in shapes if shape.power in (0.5, 1)], settings, anchored=False)
    bold = choose(across, shapes, settings)
    blocks = careful.blocks if careful.shape == bold.shape else within.sample_blocks(bold.shape)
    evidence = advantage(careful.errors, held_out_errors(blocks, bold.by_fold))
    # A curve that leaps up and then sinks would hide a cost of size under what the sender knew.
    hidden_cost = careful.shape.complexity < bold.shape.complexity and _typical(
        within, careful
    ) < 0 < _typical(within, bold)
    if evidence > (-CONTRADICTED if hidden_cost else CONTRADICTED):
        return _Choice(within, careful, informed=True)
    return _Choice(across, bold)


def _typical(problem: Problem, trial: Trial) -> float:
    """The effect of the median order on the average book."""
    on_average_book = trial.by_fold[-1][:: len(problem.lesson.features)]
    return float(trial.shape.values(np.median(problem.sample.size, keepdims=True))[0] @ on_average_book)


def _drift(rows: Rows) -> Floats:
    return rows.as_buys().x * rows.side[:, None]


def _drift_and_side(rows: Rows) -> Floats:
    return np.column_stack([_drift(rows), np.ones(len(rows))])
