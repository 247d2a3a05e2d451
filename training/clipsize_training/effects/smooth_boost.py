"""The default regressor: a smooth ridge fit, then boosted trees on whatever it leaves."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import lightgbm
import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize.errors import ClipsizeError
from clipsize_training.effects.blocks import folds_of
from clipsize_training.effects.evidence import penalties
from clipsize_training.effects.expansion import Expansion
from clipsize_training.effects.threads import one_blas_thread
from clipsize_training.regression.design import Design
from clipsize_training.regression.gram import Gram

CHUNK_ROWS = 2048
MANY_ROWS = 5_000
PROBED_ROWS = 50_000  # beyond this, trees must first show some gain on a fifth of the rows
ROWS_A_COLUMN = 3
MOST_TREES, PATIENCE = 300, 5
LEAST_GAIN = 0.002  # of the held-out error, over PATIENCE trees


@dataclass(frozen=True)
class Trees:
    """The mean of one boosted model for each fold, stopped where their held-out error is least."""

    boosters: tuple[lightgbm.Booster, ...]
    rounds: int

    @classmethod
    def grow(cls, features: Floats, outcome: Floats, folds: Ints) -> tuple["Trees", Floats]:
        """The trees, and each row's prediction by those that never saw it."""
        nothing = cls((), 0), np.zeros(len(outcome))
        if len(outcome) < 100 or not features.shape[1] or outcome.std() < 1e-6:
            return nothing
        if len(outcome) > PROBED_ROWS and not cls.grow(features[::5], outcome[::5], folds[::5])[0].rounds:
            return nothing
        settings = {
            "objective": "l2",
            "learning_rate": 0.25,
            "num_leaves": int(np.clip(np.sqrt(len(outcome)) / 10, 4, 63)),
            "min_data_in_leaf": 10,
            "max_bin": 127,
            "lambda_l2": 10.0,
            "num_threads": 1 if len(outcome) < MANY_ROWS else 0,
            "bin_construct_sample_cnt": 10_000,
            "force_col_wise": True,
            "deterministic": True,
            "verbose": -1,
        }
        data = lightgbm.Dataset(features, outcome, params=settings)
        tested = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        boosters = []
        for fold, rows in enumerate(tested):
            boosters.append(lightgbm.Booster(settings, data.subset(np.flatnonzero(folds != fold).tolist())))
            boosters[-1].add_valid(data.subset(rows.tolist()), "held out")
        errors = [float(np.mean(outcome**2))]
        while len(errors) <= MOST_TREES and _improving(errors):
            for booster in boosters:
                booster.update()
            each = [booster.eval_valid()[0][2] for booster in boosters]
            errors.append(float(np.average(each, weights=np.bincount(folds))))
        rounds = int(np.argmin(errors))
        if errors[rounds] > (1 - LEAST_GAIN) * errors[0]:
            return nothing
        held_out = np.empty(len(outcome))
        for booster, rows in zip(boosters, tested, strict=True):
            held_out[rows] = booster.predict(features[rows], num_iteration=rounds)
        return cls(tuple(booster.free_dataset() for booster in boosters), rounds), held_out

    def predict(self, features: Floats) -> Floats:
        total = np.zeros(len(features))
        for booster in self.boosters:
            total += np.asarray(booster.predict(features, num_iteration=self.rounds))
        return total / max(len(self.boosters), 1)


def _improving(errors: list[float]) -> bool:
    return len(errors) <= PATIENCE or min(errors[-PATIENCE:]) < (1 - LEAST_GAIN) * min(errors[:-PATIENCE])


@dataclass(frozen=True)
class SmoothBoost:
    """Ridge carries a few hundred rows, where trees are mostly noise; trees add steps and detail later."""

    centre: float
    scale: float
    expansion: Expansion
    coefficients: Floats
    trees: Trees
    held_out: Floats  # each training row's prediction by the folds without it
    held_out_trees: Floats  # the trees' part of that

    @classmethod
    @one_blas_thread()
    def fit(cls, features: Floats, outcome: Floats, blocks: Ints, seed: int) -> "SmoothBoost":
        centre, scale = float(outcome.mean()), float(outcome.std()) or 1.0
        target = (outcome - centre) / scale
        expansion = Expansion.screened(features, target)
        few = len(target) < MANY_ROWS
        folds = folds_of(blocks, min(12 if few else 4, len(target)), seed)
        chunks = [_chunks(np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]
        grams = [
            reduce(add, (Gram.of(Design.plain(expansion.columns(features[i])), target[i]) for i in fold))
            for fold in chunks
        ]
        whole = reduce(add, grams)
        penalty = penalties(whole, expansion.prior)
        coefficients = np.asarray(np.linalg.solve(whole.xx + np.diag(penalty), whole.xy), np.float64)

        fitted, held_out = np.empty(len(target)), np.empty(len(target))
        for fold, gram in zip(chunks, grams, strict=True):
            without = np.linalg.solve(whole.xx - gram.xx + np.diag(penalty), whole.xy - gram.xy)
            for rows in fold:
                columns = expansion.columns(features[rows])
                fitted[rows], held_out[rows] = columns @ coefficients, columns @ without
        trees, boosts = Trees.grow(features, target - fitted, folds % (3 if few else 2))
        return cls(
            centre,
            scale,
            expansion,
            coefficients,
            trees,
            centre + scale * (held_out + boosts),
            scale * boosts,
        )

    @one_blas_thread()
    def parts(self, features: Floats) -> tuple[Floats, Floats]:
        """The smooth fit, and what the trees add to it."""
        smooth = np.empty(len(features))
        for rows in _chunks(np.arange(len(features))):
            smooth[rows] = self.expansion.columns(features[rows]) @ self.coefficients
        return self.centre + self.scale * smooth, self.scale * self.trees.predict(features)

    def predict(self, features: Floats) -> Floats:
        smooth, trees = self.parts(features)
        return smooth + trees


def require_rows(features: Floats) -> None:
    """With fewer, the ridge can fit the noise, and then believes that there is none."""
    rows, width = features.shape
    if rows < ROWS_A_COLUMN * width:
        raise ClipsizeError(
            f"The features make {width:,} columns, which need {ROWS_A_COLUMN * width:,} rows, and there are "
            f"{rows:,}. Use fewer features or categories."
        )


def _chunks(rows: Ints) -> list[Ints]:
    return [rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS)]
