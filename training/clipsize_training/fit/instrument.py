"""Curves from the user's own orders, with the random size factor as the instrument."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from clipsize.arrays import Floats
from clipsize_training.fit.curves import Fit
from clipsize_training.fit.findings import CurveFinding, Learned, against_zero
from clipsize_training.fit.lessons import Lesson, Rows, TooLittleData
from clipsize_training.fit.orthogonal import orthogonalise
from clipsize_training.fit.problems import direct, label, own_way
from clipsize_training.fit.selection import candidates, choose
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.shapes import LEVEL, Shape

STRONG_F = 30.0  # the usual rule of 10 is lenient (Lee, McCrary, Moreira and Porter 2022)
PUBLIC_DOUBT = 1 / 3  # before any own order is seen, a public curve is thought off by this share of itself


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


def instrumented_effect(lesson: Lesson, settings: Settings, public: Learned | None) -> Learned:
    return _learn(lesson, settings, public, own_way, good=1)


def instrumented_slippage(lesson: Lesson, settings: Settings, public: Learned | None) -> Learned:
    return _learn(lesson, settings, public, label, good=-1)


def _learn(
    lesson: Lesson, settings: Settings, public: Learned | None, outcome: Callable[[Rows], Floats], good: int
) -> Learned:
    problem = orthogonalise(lesson, outcome, instrumented=True).within
    trial = choose(problem, candidates(problem, settings, level=False, good=good), settings)
    fit = Fit.of(problem, trial)
    if outcome is label:
        fit = _with_level(lesson, fit, settings)
    notes: tuple[str, ...] = ()
    if public:
        fit, trust = _toward_public(fit, public.fit, lesson.sample)
        notes = (
            f"The fit to {lesson.count:,} {lesson.kind.name} is shrunk {trust:.0%} of the way toward the "
            f"observational fit to the {public.finding.rows:,} others.",
        )
    return Learned(
        fit, CurveFinding.of(lesson, "iv", fit, trial, against_zero(trial, "no effect of size")), notes
    )


def _with_level(lesson: Lesson, slope: Fit, settings: Settings) -> Fit:
    """The instrument tells how a cost changes with size. What it leaves over is the cost at size zero."""
    problem = direct(lesson, partial(_left_over, slope))
    level = Fit.of(problem, choose(problem, [replace(slope.shape, terms=(LEVEL,))], settings))
    count = len(level.coefficients)
    follows = np.eye(count + len(slope.coefficients))
    follows[np.ix_(lesson.features, range(count, len(follows)))] = -slope.leverage(
        lesson.sample, problem.sample.x
    )
    return replace(
        slope,
        shape=level.shape.extended(*slope.shape.terms),
        coefficients=np.concatenate([level.coefficients, slope.coefficients]),
        covariance=follows @ block_diag(level.covariance, slope.covariance) @ follows.T,
    )


def _left_over(slope: Fit, rows: Rows) -> Floats:
    return rows.label - slope.predict(rows)


def _toward_public(own: Fit, public: Fit, rows: Rows) -> tuple[Fit, float]:
    """The posterior mean with the public curve as the prior, and that curve's weight in it.

    The weight is noise/(noise + bias), where noise is the own fit's variance and bias is the squared error
    expected of the public curve: more, the further the two fits are apart.
    """
    noise, theirs = own.mean_variance(rows), public.predict(rows)
    apart = float(np.mean((own.predict(rows) - theirs) ** 2))
    bias = PUBLIC_DOUBT**2 * float(np.mean(theirs**2)) + max(apart - noise, noise / 10)
    trust = noise / (noise + bias) if noise > 0 else 0.0
    lead = public if trust > 0.5 else own
    # Sizes and sides that only the public data cover stay closed, unless those data carry the fit.
    own, public = (_nearest(fit, lead.shape, rows.size) for fit in (own, public))
    coefficients = trust * public.coefficients + (1 - trust) * own.coefficients
    covariance = (1 - trust) * own.covariance + trust**2 * public.covariance
    return replace(lead, coefficients=coefficients, covariance=covariance), trust


def _nearest(fit: Fit, shape: Shape, sizes: Floats) -> Fit:
    """The curve of this shape that is closest to the fit at these sizes."""
    if fit.shape == shape:
        return fit
    return fit.recast(shape, np.linalg.lstsq(shape.values(sizes), fit.shape.values(sizes))[0])
