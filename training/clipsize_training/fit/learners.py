"""Flexible predictions: a linear fit, boosted trees on what it leaves, and cross-fitting."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize_training.regression.design import Design
from clipsize_training.regression.gram import Gram
from clipsize_training.regression.shrinkage import Shrinkage, shrunk

MOST_TREES = 100
PATIENCE = 2
LEAST_GAIN = 1e-4  # of the variance: a tree that gains less is not worth its time
CHECK_ROWS = 25_000
SEGMENTS = 4
TREES = {
    "objective": "regression",
    "learning_rate": 0.35,
    "num_leaves": 15,
    "min_data_in_leaf": 50,
    "lambda_l2": 50,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
    "boost_from_average": False,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,  # folds run side by side instead, so the trees are the same on any machine
    "verbosity": -1,
}


def boost(inputs: Floats, target: Floats, check_inputs: Floats, check_target: Floats) -> Any:
    """A LightGBM booster with as many trees as help on the check rows, or None if none does."""
    if not (len(target) and len(check_target)):
        return None
    learn = lightgbm.Dataset(inputs, target, params=TREES)
    check = learn.create_valid(check_inputs, check_target)
    stop = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=LEAST_GAIN * float(target.var()))
    booster = lightgbm.train(TREES, learn, MOST_TREES, valid_sets=[check], callbacks=[stop])
    return booster if booster.best_score["valid_0"]["l2"] < np.mean(check_target**2) else None


def side_by_side(job: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(job, items))


@dataclass(frozen=True)
class Learner:
    coefficients: Floats
    booster: Any

    def predict(self, inputs: Floats) -> Floats:
        trees = self.booster.predict(inputs, num_threads=1) if self.booster and len(inputs) else 0.0
        predicted: Floats = inputs @ self.coefficients + trees
        return predicted


@dataclass(frozen=True)
class CrossFit:
    """Time is cut into segments that alternate between two folds. Each is predicted from the other."""

    cuts_ns: Ints
    learners: list[Learner]

    @classmethod
    def of(cls, time_ns: Ints, inputs: Floats, target: Floats, horizon_ns: int, trees: bool) -> "CrossFit":
        """Column 0 of `inputs` is the constant."""
        cuts_ns = time_ns[np.arange(1, SEGMENTS) * len(time_ns) // SEGMENTS]
        folds = np.searchsorted(cuts_ns, time_ns) % 2
        # No label that is learned from may overlap one of the other fold.
        apart = np.searchsorted(cuts_ns, time_ns - horizon_ns) == np.searchsorted(
            cuts_ns, time_ns + horizon_ns
        )

        def learn(fold: int) -> Learner:
            own, other = np.flatnonzero(folds == fold), np.flatnonzero((folds != fold) & apart)
            own = own[:: max(len(own) // CHECK_ROWS, 1)]
            x, y = inputs[other], target[other]
            linear = shrunk(Gram.of(Design.plain(x), y), x.shape[1], Shrinkage(4.0)).coefficients
            if not trees:
                return Learner(linear, None)
            return Learner(linear, boost(x, y - x @ linear, inputs[own], target[own] - inputs[own] @ linear))

        return cls(cuts_ns, side_by_side(learn, [0, 1]))

    def predict(self, time_ns: Ints, inputs: Floats) -> Floats:
        folds, predicted = np.searchsorted(self.cuts_ns, time_ns) % 2, np.empty(len(time_ns))

        def fill(fold: int) -> None:
            predicted[folds == fold] = self.learners[fold].predict(inputs[folds == fold])

        side_by_side(fill, [0, 1])
        return predicted
