"""Choosing a curve's shape and shrinkage by how they do on later data."""

from dataclasses import dataclass

from clipsize.arrays import Floats
from clipsize_training.fit.knots import piecewise_shapes
from clipsize_training.fit.problems import Problem
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import Shape, knot_seeds, smooth_shapes
from clipsize_training.regression.blocks import Blocks
from clipsize_training.regression.shrinkage import Shrinkage, shrunk
from clipsize_training.regression.validation import advantage, held_out_errors, walk_forward

STRENGTHS = (4.0, 1.0, 16.0, 64.0, 256.0)  # shapes are compared at the first
CLEARLY_WORSE = 1.0  # standard errors: a simpler shape that is nearer than this to the best is preferred


@dataclass(frozen=True)
class Trial:
    """One shape and shrinkage, walked forward on the sample."""

    shape: Shape
    blocks: Blocks
    shrinkage: Shrinkage
    by_fold: list[Floats]
    errors: Floats

    @classmethod
    def of(cls, shape: Shape, blocks: Blocks, shrinkage: Shrinkage) -> "Trial":
        features = blocks.xy.shape[1] // len(shape.terms)
        by_fold = walk_forward(blocks, lambda gram: shrunk(gram, features, shrinkage).coefficients)
        return cls(shape, blocks, shrinkage, by_fold, held_out_errors(blocks, by_fold))


def strengths(settings: Settings) -> tuple[float, ...]:
    return STRENGTHS if settings.ridge is None else (settings.ridge,)


def candidates(
    problem: Problem, settings: Settings, *, level: bool, good: int, any_power: bool = False
) -> list[Shape]:
    """`level`: whether the curve may differ from zero at size zero. `good`: 1 if higher is better, else −1."""
    scale, rows = problem.lesson.max_size, problem.sample
    shapes = smooth_shapes(settings, scale, level, any_power)
    if seeds := knot_seeds(settings, scale, level):
        shapes += piecewise_shapes(seeds, rows.size, rows.outcome, rows.known(), good)
    return list(dict.fromkeys(shapes))


def choose(problem: Problem, shapes: list[Shape], settings: Settings) -> Trial:
    """The simplest shape that is not clearly worse than the best, at the shrinkage that suits it best."""
    first, *others = (Shrinkage(strength, settings.rank) for strength in strengths(settings))
    trials = [Trial.of(shape, problem.sample_blocks(shape), first) for shape in shapes]
    best = min(trials, key=_total_error)
    near = [trial for trial in trials if advantage(best.errors, trial.errors) < CLEARLY_WORSE]
    chosen = min(near, key=lambda trial: (trial.shape.complexity, _total_error(trial)))
    return min(
        [chosen, *(Trial.of(chosen.shape, chosen.blocks, other) for other in others)], key=_total_error
    )


def _total_error(trial: Trial) -> float:
    return float(trial.errors.sum())
