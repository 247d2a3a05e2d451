"""The exit and slippage curves by least squares: where sizes were replayed, they are random by construction."""

import numpy as np

from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, Score
from clipsize_training.fit.lessons import Lesson
from clipsize_training.fit.problems import direct, label
from clipsize_training.fit.selection import candidates, choose
from clipsize_training.fit.settings import Settings
from clipsize_training.regression.validation import held_out_errors, walk_forward


def learn_cost(lesson: Lesson, settings: Settings, max_size: float = np.inf) -> Learned:
    problem = direct(lesson, label)
    trial = choose(problem, candidates(problem, settings, level=True, good=-1), settings)
    fit = Fit.of(problem, trial)
    fit = Fit(fit.shape, fit.coefficients, fit.covariance, min(fit.max_size, max_size), fit.sides)
    constant = np.eye(trial.blocks.xy.shape[1])[0]
    means = walk_forward(trial.blocks, lambda gram: constant * gram.xy[0] / gram.weight)
    score = Score.of(trial.errors, "a fixed cost", held_out_errors(trial.blocks, means), trial.blocks.weight)
    return Learned(fit, CurveFinding.of(lesson, "ols", fit, trial, score))
