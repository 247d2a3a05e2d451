"""The exit and slippage curves by least squares. Replayed sizes are random, so nothing confounds them."""

from dataclasses import replace
from functools import partial

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, Score
from clipsize_training.fit.lessons import Lesson, Rows
from clipsize_training.fit.problems import Problem, direct, label
from clipsize_training.fit.selection import CLEARLY_WORSE, Trial, candidates, choose, usual_ridge
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import polynomial
from clipsize_training.regression.shrinkage import Shrinkage
from clipsize_training.regression.validation import advantage, held_out, held_out_errors, walk_forward

WALK_SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9)


def learn_exit(lesson: Lesson, settings: Settings) -> Learned:
    """exit = share × walking the book now + curve. It is scored against the walk alone.

    Where books outlast the horizon, no smooth curve knows the levels as well as the book itself does.
    """
    share = _walk_share(lesson) if settings.free_form else 0.0
    problem, rows = direct(lesson, partial(_beyond_walk, share)), lesson.sample
    shapes = candidates(problem, settings, level=True, good=-1)
    # A walk starts flat and then steepens, so a bare square root could win only by luck. Degree 2 holds it.
    bare_root = polynomial(0.5, lesson.max_size, 1, level=True)
    trial = choose(problem, [shape for shape in shapes if shape != bare_root] or shapes, settings)
    walk_errors = np.add.reduceat(_beyond_walk(1.0, rows) ** 2, problem.sample.bounds[:-1])
    return _learned(problem, trial, "walking the book now", held_out(walk_errors), share)


def _walk_share(lesson: Lesson) -> float:
    """The share with the lowest held-out error under a straight line; none unless it clearly helps."""
    line = polynomial(1.0, lesson.max_size, 1, level=True)
    blocks = {
        share: direct(lesson, partial(_beyond_walk, share)).sample_blocks(line) for share in WALK_SHARES
    }
    shrinkage = Shrinkage(usual_ridge(blocks[0.0], Settings()))
    errors = {share: Trial.of(line, blocks[share], shrinkage).errors for share in WALK_SHARES}
    best = min(WALK_SHARES, key=lambda share: errors[share].sum())
    return best if advantage(errors[best], errors[0.0]) > CLEARLY_WORSE else 0.0


def _beyond_walk(share: float, rows: Rows) -> Floats:
    return rows.label - share * rows.walk_bps


def learn_slippage(lesson: Lesson, settings: Settings) -> Learned:
    problem = direct(lesson, label)
    trial = choose(problem, candidates(problem, settings, level=True, good=-1), settings)
    constant = np.eye(trial.blocks.xy.shape[1])[0]
    means = walk_forward(trial.blocks, lambda gram: constant * gram.xy[0] / gram.weight)
    return _learned(problem, trial, "a fixed cost", held_out_errors(trial.blocks, means))


def _learned(
    problem: Problem, trial: Trial, rival: str, rival_errors: Floats, walk_share: float = 0.0
) -> Learned:
    fit = replace(Fit.of(problem, trial), walk_share=walk_share)
    score = Score.of(trial.errors, rival, rival_errors, trial.blocks.weight)
    return Learned(fit, CurveFinding.of(problem.lesson, "ols", fit, trial.shrinkage.strength, score))
