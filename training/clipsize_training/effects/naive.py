"""The difference in means: right for an experiment, and the baseline that confounding fools."""

from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clipsize.arrays import Floats
from clipsize_training.effects.blocks import BlockSize
from clipsize_training.effects.estimator import Averages, Estimate, YesOrNo
from clipsize_training.effects.inputs import Data


class DifferenceInMeans(YesOrNo):
    """Mean outcome of the treated less that of the controls. The features are ignored.

    For independent rows the standard error is Welch's, √(s₁²/n₁ + s₀²/n₀).
    """

    def __init__(self, *, block_size: BlockSize = 1) -> None:
        self.block_size = block_size

    def fit(self, X: Data, y: Data, treatment: Data) -> Self:
        sample = self._sample(None, y, treatment, fewest=2)
        difference, influences = 0.0, np.empty(len(sample))
        for sign, arm in ((1, sample.treated), (-1, ~sample.treated)):
            outcome, count = sample.outcome[arm], int(arm.sum())
            difference += sign * outcome.mean()
            influences[arm] = sign * (outcome - outcome.mean()) / np.sqrt(count * (count - 1))
        self._estimate = Estimate.of(difference, influences, sample.blocks)
        self.effects_ = np.full(len(sample), difference)
        return self

    def averages(self) -> Averages:
        check_is_fitted(self)
        return Averages(self._estimate, self._estimate)

    def predict(self, X: Data) -> Floats:
        return np.full(len(X), self.ate_)
