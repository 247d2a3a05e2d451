"""Average effects that are right if either the outcome models or the propensity scores are."""

import numpy as np
from sklearn.isotonic import IsotonicRegression

from clipsize.arrays import Bools, Floats
from clipsize_training.effects.estimator import Averages, Estimate, Sample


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
