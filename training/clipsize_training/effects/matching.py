"""Propensity-score matching."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from clipsize.arrays import Bools, Floats
from clipsize.errors import ClipsizeError
from clipsize_training.effects.blocks import BlockSize
from clipsize_training.effects.estimator import Averages, Estimate, Sample, YesOrNo
from clipsize_training.effects.inputs import Data
from clipsize_training.effects.neighbours import local_means, nearest
from clipsize_training.effects.propensity import (
    Classified,
    Logit,
    Overlap,
    Propensity,
    newton_step,
    with_constant,
)

MOST_NEIGHBOURS = 100


@dataclass(frozen=True)
class Balance:
    """A feature's mean among the treated less that among the controls, in pooled standard deviations.

    `after` is for the matches behind the ATT, and `after_ate` for those behind the ATE.
    """

    feature: str
    before: float
    after: float
    after_ate: float


class PropensityMatching(YesOrNo):
    """Compare each row with the rows of the other arm whose chance of treatment is closest to its own.

    `propensity` is a classifier, or None for an unpenalised logit. Each row takes its `neighbours`
    nearest, with replacement, ties going to the first row. `caliper` is the farthest match allowed, in
    standard deviations of the score; a row with none that near is left out, and its effect is NaN.
    """

    def __init__(
        self,
        propensity: Any = None,
        *,
        match_on: Literal["probability", "log-odds"] = "probability",
        neighbours: int = 1,
        caliper: float | None = None,
        categorical: Sequence[str | int] = (),
        block_size: BlockSize = 1,
        random_state: int = 0,
    ) -> None:
        self.propensity = propensity
        self.match_on = match_on
        self.neighbours = neighbours
        self.caliper = caliper
        self.categorical = categorical
        self.block_size = block_size
        self.random_state = random_state

    def fit(self, X: Data, y: Data, treatment: Data) -> Self:
        self._check_parameters()
        sample = self._sample(X, y, treatment, max(self.neighbours, 3), self.categorical)
        treated = sample.treated
        if (sample.features == sample.features[0]).all():
            raise ClipsizeError("Matching needs a feature that varies. With none, use the naive method.")
        self._model: Propensity = (
            Logit.fit(sample.features, treated)
            if self.propensity is None
            else Classified.fit(self.propensity, sample, self.random_state)
        )
        self.propensity_ = self._model.scores
        self.overlap_ = Overlap.checked(self.propensity_, sample)
        self._rows, self._scores = sample, self._score(self.propensity_)
        self._reach = np.inf if self.caliper is None else self.caliper * self._scores.std()

        self.effects_, uses = np.empty(len(sample)), np.empty(len(sample))
        for sign, arm in ((1, treated), (-1, ~treated)):
            imputed, uses[~arm] = self._match(self._scores[arm], ~arm)
            self.effects_[arm] = sign * (sample.outcome[arm] - imputed)
        self.matched_ = matched = ~np.isnan(self.effects_)
        if (matched & treated).sum() < 2:
            raise ClipsizeError(
                f"There is no overlap within a caliper of {self.caliper:g}: fewer than two treated rows "
                "have a control that near. Widen it."
            )
        # Each estimate is a difference of two weighted means, with these weights.
        self._weights = (
            (matched + uses) / matched.sum(),
            np.where(treated, matched, uses) / matched[treated].sum(),
        )
        return self

    @property
    def ate_(self) -> float:
        check_is_fitted(self)
        return float(np.nanmean(self.effects_))

    @property
    def att_(self) -> float:
        check_is_fitted(self)
        return float(np.nanmean(self.effects_[self._rows.treated]))

    @property
    def balance_(self) -> list[Balance]:
        check_is_fitted(self)
        return _balance(self._rows, *self._weights)

    def averages(self) -> Averages:
        check_is_fitted(self)
        everyone, treated = self._weights
        return Averages(
            self._estimate(self.matched_, everyone),
            self._estimate(self.matched_ & self._rows.treated, treated),
        )

    def predict(self, X: Data) -> Floats:
        """The mean outcome of each row's nearest treated rows, less that of its nearest controls."""
        features = self._features(X)
        scores, treated = self._score(self._model.predict(features)), self._rows.treated
        return self._match(scores, treated)[0] - self._match(scores, ~treated)[0]

    def _check_parameters(self) -> None:
        if self.match_on not in ("probability", "log-odds"):
            raise ClipsizeError(f"match_on must be 'probability' or 'log-odds', not {self.match_on!r}.")
        if not (isinstance(self.neighbours, Integral) and 1 <= self.neighbours <= MOST_NEIGHBOURS):
            raise ClipsizeError(f"neighbours must be from 1 to {MOST_NEIGHBOURS}, not {self.neighbours!r}.")
        if self.caliper is not None and not 0 < self.caliper < np.inf:
            raise ClipsizeError(f"caliper must be above 0, not {self.caliper!r}.")

    def _score(self, chance: Floats) -> Floats:
        return chance if self.match_on == "probability" else logit(np.clip(chance, 1e-15, 1 - 1e-15))

    def _match(self, scores: Floats, arm: Bools) -> tuple[Floats, Floats]:
        """The mean outcome of each score's matches in an arm, and how much each row of the arm is used."""
        pool = self._scores[arm]
        matches = nearest(pool, scores, self.neighbours)
        near = np.abs(pool[matches] - scores[:, None]) <= self._reach
        shares = near / np.maximum(near.sum(axis=1, keepdims=True), 1)
        imputed = np.where(near[:, 0], (shares * self._rows.outcome[arm][matches]).sum(axis=1), np.nan)
        return imputed, np.bincount(matches.ravel(), shares.ravel(), len(pool)).astype(float)

    def _estimate(self, target: Bools, weights: Floats) -> Estimate:
        """The mean effect on the target rows, with Abadie and Imbens's standard error.

        A row's influence is ±weight·(y − μ) + (μ₁ − μ₀ − the estimate)/n for each of the n target rows,
        where μ₁ and μ₀ are the arms' local mean outcomes at its score, and μ is that of its own arm.
        """
        sample, value = self._rows, self.effects_[target].mean()
        noise, gaps = np.empty(len(sample)), np.zeros(len(sample))
        for sign, arm in ((1, sample.treated), (-1, ~sample.treated)):
            width = int(np.sqrt(arm.sum()))
            across, own = local_means(self._scores[arm], sample.outcome[arm], self._scores[~arm], width)
            noise[arm] = sign * (sample.outcome[arm] - own) * np.sqrt(width / (width + 1))
            gaps[arm] += sign * own
            gaps[~arm] += sign * across
        influences = weights * noise + target * (gaps - gaps[target].mean()) / target.sum()
        if isinstance(self._model, Logit):
            influences += self._logit_influences(self._model, target, noise)
        return Estimate.of(value, influences, sample.blocks)

    def _logit_influences(self, logit_model: Logit, target: Bools, noise: Floats) -> Floats:
        """A fitted logit absorbs the features' chance imbalance, so it is more precise than the true one.

        With w the treatment, e its chance and s = x·(w − e), the influence is −cᵀ(Σ e(1 − e)·xxᵀ)⁻¹s,
        where c is the rate at which the estimate falls as the logit's coefficients rise.
        """
        sample, chance = self._rows, self.propensity_
        columns = with_constant(sample.features, logit_model.mean)
        surprise = sample.treated - chance
        on_treated = not target[~sample.treated].any()
        weights = self._weights[on_treated]
        rates = weights * noise * (-1.0 * ~sample.treated if on_treated else surprise)
        return np.asarray(-columns @ newton_step(columns, chance, rates @ columns) * surprise)


def _balance(sample: Sample, everyone: Floats, matched: Floats) -> list[Balance]:
    treated, features = sample.treated, sample.features
    spread = np.sqrt((features[treated].var(axis=0, ddof=1) + features[~treated].var(axis=0, ddof=1)) / 2)
    unmatched = 1 / np.where(treated, treated.sum(), (~treated).sum())
    gaps = (np.array([unmatched, matched, everyone]) * np.where(treated, 1, -1)) @ features
    gaps = np.divide(gaps, spread, out=np.zeros_like(gaps), where=np.ptp(features, axis=0) * spread > 0)
    return [Balance(name, *map(float, gap)) for name, gap in zip(sample.names, gaps.T, strict=True)]
