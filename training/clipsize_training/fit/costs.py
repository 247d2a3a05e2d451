"""The exit and slippage curves by least squares. Replayed sizes are random, so nothing confounds them."""

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, Score
from clipsize_training.fit.lessons import Lesson
from clipsize_training.fit.problems import Problem, direct, label
from clipsize_training.fit.selection import Trial, candidates, choose
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import polynomial
from clipsize_training.regression.validation import held_out, held_out_errors, walk_forward


def learn_exit(lesson: Lesson, settings: Settings) -> Learned:
    """Scored against walking the book now, which is what a model without the curve does."""
    problem, rows = direct(lesson, label), lesson.sample
    shapes = candidates(problem, settings, level=True, good=-1)
    # A walk starts flat and then steepens, so a bare square root could win only by luck. Degree 2 holds it.
    bare_root = polynomial(0.5, lesson.max_size, 1, level=True)
    trial = choose(problem, [shape for shape in shapes if shape != bare_root] or shapes, settings)
    walk_errors = np.add.reduceat((rows.label - rows.walk_bps) ** 2, problem.sample.bounds[:-1])
    return _learned(problem, trial, "walking the book now", held_out(walk_errors))


def learn_slippage(lesson: Lesson, settings: Settings) -> Learned:
    problem = direct(lesson, label)
    trial = choose(problem, candidates(problem, settings, level=True, good=-1), settings)
    constant = np.eye(trial.blocks.xy.shape[1])[0]
    means = walk_forward(trial.blocks, lambda gram: constant * gram.xy[0] / gram.weight)
    return _learned(problem, trial, "a fixed cost", held_out_errors(trial.blocks, means))


def _learned(problem: Problem, trial: Trial, rival: str, rival_errors: Floats) -> Learned:
    fit, score = Fit.of(problem, trial), Score.of(trial.errors, rival, rival_errors, trial.blocks.weight)
    return Learned(fit, CurveFinding.of(problem.lesson, "ols", fit, trial.shrinkage.strength, score))
