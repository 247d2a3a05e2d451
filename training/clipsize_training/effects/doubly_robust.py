"""Average effects that are right if either the outcome models or the propensity scores are."""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import IsotonicRegression

from clipsize.arrays import Bools, Floats
from clipsize_training.effects.estimator import Averages, Estimate, Sample
from clipsize_training.effects.propensity import Propensity
from clipsize_training.effects.threads import one_blas_thread

LEAST_LEVERAGE = 0.04


@one_blas_thread()
def doubly_robust(sample: Sample, untreated: Floats, treated: Floats, chance: Floats) -> Averages:
    """Augmented inverse-propensity weighting, from each row's held-out predictions μ₀ and μ₁ and chance e.

    ATE = mean(μ₁ − μ₀) + the treated's mean residual weighted by 1/e − the controls' by 1/(1 − e).
    ATT = the treated's mean of y − μ₀, less the controls' mean residual weighted by e/(1 − e).
    """
    arm, rows = sample.treated, len(sample)
    # Calibrate the scores, and let no row weigh more than √n typical rows of its arm of n.
    least, most = np.sqrt(arm.sum()) / rows, 1 - np.sqrt((~arm).sum()) / rows
    chance = IsotonicRegression(y_min=least, y_max=most).fit_transform(chance, arm)
    over_untreated = sample.outcome - untreated

    def estimate(*means: tuple[Floats, Floats | Bools]) -> Estimate:
        """A sum of weighted means."""
        value, influences = 0.0, np.zeros(rows)
        for values, weights in means:
            shares = weights / weights.sum()
            value += shares @ values
            influences += shares * (values - shares @ values) / np.sqrt(1 - shares @ shares)
        return Estimate.of(value, influences, sample.blocks)

    return Averages(
        ate=estimate(
            (treated - untreated, np.ones(rows)),
            (sample.outcome - treated, arm / chance),
            (-over_untreated, ~arm / (1 - chance)),
        ),
        att=estimate((over_untreated, arm), (-over_untreated, ~arm * chance / (1 - chance))),
    )


@dataclass(frozen=True)
class Correction:
    """a + b·q, added to a learner's effects so that they average to the ATE, and over the treated to the ATT.

    q is the chance of treatment if the arms were of one size. Where the arms hardly differ in it, b fades.
    """

    propensity: Propensity
    treated_share: float
    constant: float
    slope: float

    @classmethod
    def fit(
        cls, sample: Sample, effects: Floats, averages: Averages, propensity: Propensity
    ) -> tuple["Correction", Floats]:
        """The correction, and the corrected effects."""
        arm, share = sample.treated, float(sample.treated.mean())
        q = _balanced(propensity.predict(sample.features), share)
        short, short_treated = averages.ate.value - effects.mean(), averages.att.value - effects[arm].mean()
        leverage = q[arm].mean() - q.mean()
        slope = (short_treated - short) * leverage / (leverage**2 + LEAST_LEVERAGE**2)
        constant = short - slope * q.mean()
        return cls(propensity, share, constant, slope), effects + constant + slope * q

    def __call__(self, features: Floats) -> Floats:
        return self.constant + self.slope * _balanced(self.propensity.predict(features), self.treated_share)


def _balanced(chance: Floats, share: float) -> Floats:
    return chance / (chance + (1 - chance) * share / (1 - share))
