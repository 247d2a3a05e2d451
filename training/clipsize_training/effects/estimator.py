"""What the estimators share: reading their input, and the average effect of a yes-or-no treatment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from clipsize.arrays import Bools, Floats, Ints
from clipsize.errors import ClipsizeError
from clipsize_training.effects.blocks import BlockSize, blocks_of, std_error_of_sum
from clipsize_training.effects.inputs import Data, Encoding, numbers, yes_or_no


def margin(std_error: Floats | float, level: float, degrees: int) -> Floats:
    """Half the width of Student's interval."""
    if not 0 < level < 1:
        raise ClipsizeError(f"level must lie between 0 and 1, not {level!r}.")
    return np.asarray(stdtrit(degrees, (1 + level) / 2) * std_error)


@dataclass(frozen=True)
class Estimate:
    value: float
    std_error: float
    degrees: int

    @classmethod
    def of(cls, value: float, influences: Floats, blocks: Ints) -> "Estimate":
        return cls(float(value), std_error_of_sum(influences, blocks), int(blocks[-1]))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        half = float(margin(self.std_error, level, self.degrees))
        return self.value - half, self.value + half


@dataclass(frozen=True)
class Averages:
    """The mean effect on all rows, and on the treated."""

    ate: Estimate
    att: Estimate


@dataclass(frozen=True)
class Sample:
    """Rows with a yes-or-no treatment."""

    features: Floats
    outcome: Floats
    treated: Bools
    blocks: Ints
    names: Sequence[str]

    def __getitem__(self, rows: Bools | Ints) -> "Sample":
        return Sample(
            self.features[rows], self.outcome[rows], self.treated[rows], self.blocks[rows], self.names
        )

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def smaller_arm(self) -> int:
        return int(min(self.treated.sum(), (~self.treated).sum()))


class Estimator(BaseEstimator):  # type: ignore[misc]
    def _fit_features(self, table: Data, rows: int, categorical: Sequence[str | int]) -> Floats:
        if table is None or np.shape(table)[1:] == (0,):
            table = np.empty((rows, 0))
        self.encoding_ = Encoding.of(table, categorical)
        self.n_features_in_ = len(self.encoding_.features)
        self.feature_names_in_ = np.array(self.encoding_.features, dtype=object)
        features = self.encoding_.matrix(table)
        if len(features) != rows:
            raise ClipsizeError(f"The features have {len(features):,} rows, but the treatment has {rows:,}.")
        return features

    def _features(self, table: Data) -> Floats:
        check_is_fitted(self)
        return self.encoding_.matrix(table)


class YesOrNo(Estimator):
    """An estimator for a yes-or-no treatment. After `fit`, `effects_` holds each row's effect."""

    block_size: BlockSize

    def averages(self) -> Averages:
        """The mean effects, with standard errors and intervals."""
        raise NotImplementedError

    @property
    def ate_(self) -> float:
        return self.averages().ate.value

    @property
    def att_(self) -> float:
        return self.averages().att.value

    @property
    def std_error_(self) -> float:
        """The standard error of `ate_`."""
        return self.averages().ate.std_error

    def _sample(
        self, table: Data, y: Data, treatment: Data, fewest: int, categorical: Sequence[str | int] = ()
    ) -> Sample:
        treated = yes_or_no(treatment)
        rows = len(treated)
        outcome, features = numbers(y, "The outcome", rows), self._fit_features(table, rows, categorical)
        sample = Sample(
            features, outcome.copy(), treated, blocks_of(rows, self.block_size), self.encoding_.names
        )
        if sample.smaller_arm < fewest:
            raise ClipsizeError(
                f"There are {treated.sum():,} treated rows and {(~treated).sum():,} controls. "
                f"This method needs at least {fewest} of each."
            )
        if min(np.ptp(sample.blocks[arm]) for arm in (treated, ~treated)) == 0:
            raise ClipsizeError(
                "The treated rows, or the controls, all lie in one block of time, so the treatment cannot "
                "be told from whatever else happened then. Use shorter blocks if rows are independent."
            )
        return sample
