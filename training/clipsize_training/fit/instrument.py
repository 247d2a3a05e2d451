"""Curves from the user's own orders, with the random size factor as the instrument."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from clipsize.arrays import Floats
from clipsize_training.fit.curvature import widened_for_curvature
from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, against_zero
from clipsize_training.fit.lessons import Lesson, Rows, TooLittleData
from clipsize_training.fit.orthogonal import orthogonalise
from clipsize_training.fit.problems import direct, label, own_way
from clipsize_training.fit.selection import Trial, candidates, choose
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import LEVEL

STRONG_F = 30.0  # the usual rule of 10 still leaves intervals too narrow


def require_strength(lesson: Lesson) -> None:
    """The first stage's F is n·R²/(1 − R²), where R² is the factor's share in the variance of log size."""
    rows = lesson.sample
    moved, intended = np.log(rows.factor).var(), np.log(rows.intended).var()
    if moved < 1e-12:
        raise TooLittleData(
            f"size_factor is the same on all {lesson.count:,} {lesson.kind.name}: it must vary"
        )
    needed = math.ceil(STRONG_F * intended / moved)
    if lesson.count < needed:
        raise TooLittleData(
            f"size_factor is a weak instrument on {lesson.count:,} {lesson.kind.name}: "
            f"about {needed - lesson.count:,} more are needed, or a wider range of factors"
        )


def instrumented_effect(lesson: Lesson, settings: Settings) -> Learned:
    return _learned(lesson, *_slope(lesson, settings, own_way, good=1))


def instrumented_slippage(lesson: Lesson, settings: Settings) -> Learned:
    slope, trial = _slope(lesson, settings, label, good=-1)
    return _learned(lesson, _with_level(lesson, slope, settings), trial)


def _slope(
    lesson: Lesson, settings: Settings, outcome: Callable[[Rows], Floats], good: int
) -> tuple[Fit, Trial]:
    problem = orthogonalise(lesson, outcome, instrumented=True).within
    trial = choose(problem, candidates(problem, settings, level=False, good=good), settings, anchored=False)
    return widened_for_curvature(Fit.of(problem, trial), problem), trial


def _learned(lesson: Lesson, fit: Fit, trial: Trial) -> Learned:
    score = against_zero(trial, "no effect of size")
    return Learned(fit, CurveFinding.of(lesson, "iv", fit, trial.shrinkage.strength, score))


def _with_level(lesson: Lesson, slope: Fit, settings: Settings) -> Fit:
    """The instrument tells how a cost changes with size. What it leaves over is the cost at size zero."""
    problem = direct(lesson, partial(_left_over, slope))
    level = Fit.of(problem, choose(problem, [replace(slope.shape, terms=(LEVEL,))], settings))
    count = len(level.coefficients)
    follows = np.eye(count + len(slope.coefficients))
    follows[lesson.features, count:] = -slope.leverage(lesson.sample, problem.sample.x)
    return replace(
        slope,
        shape=level.shape.extended(*slope.shape.terms),
        coefficients=np.concatenate([level.coefficients, slope.coefficients]),
        covariance=follows @ block_diag(level.covariance, slope.covariance) @ follows.T,
    )


def _left_over(slope: Fit, rows: Rows) -> Floats:
    return rows.label - slope.predict(rows)
