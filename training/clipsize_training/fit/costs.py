"""The exit and slippage curves by least squares. Replayed sizes are random, so nothing confounds them."""

import numpy as np

from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, Score
from clipsize_training.fit.lessons import Lesson
from clipsize_training.fit.problems import Problem, direct, label
from clipsize_training.fit.selection import candidates, choose
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import Shape, polynomial
from clipsize_training.regression.validation import held_out_errors, walk_forward


def learn_exit(lesson: Lesson, settings: Settings) -> Learned:
    problem = direct(lesson, label)
    shapes = candidates(problem, settings, level=True, good=-1)
    # A walk starts flat and then steepens, so a bare square root could win only by luck. Degree 2 holds it.
    bare_root = polynomial(0.5, lesson.max_size, 1, level=True)
    return _learn(problem, [shape for shape in shapes if shape != bare_root] or shapes, settings)


def learn_slippage(lesson: Lesson, settings: Settings) -> Learned:
    problem = direct(lesson, label)
    return _learn(problem, candidates(problem, settings, level=True, good=-1), settings)


def _learn(problem: Problem, shapes: list[Shape], settings: Settings) -> Learned:
    trial = choose(problem, shapes, settings)
    fit = Fit.of(problem, trial)
    constant = np.eye(trial.blocks.xy.shape[1])[0]
    means = walk_forward(trial.blocks, lambda gram: constant * gram.xy[0] / gram.weight)
    score = Score.of(trial.errors, "a fixed cost", held_out_errors(trial.blocks, means), trial.blocks.weight)
    return Learned(fit, CurveFinding.of(problem.lesson, "ols", fit, trial.shrinkage.strength, score))
