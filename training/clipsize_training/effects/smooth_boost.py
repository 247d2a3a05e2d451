"""The default regressor: a smooth ridge fit, then boosted trees on whatever it leaves."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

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
MOST_COPIES = 20
MOST_TREES, PATIENCE = 300, 5
LEAST_GAIN = 0.002  # of the held-out error, over PATIENCE trees


@dataclass(frozen=True)
class Trees:
    """The mean of one boosted model for each fold, stopped where their held-out error is least."""

    boosters: tuple[lightgbm.Booster, ...]
    rounds: int
    optimism: float  # their squared error on held-out rows, less that on their own

    @classmethod
    def grow(cls, features: Floats, outcome: Floats, folds: Ints) -> tuple["Trees", Floats]:
        """The trees, and each row's prediction by those that never saw it."""
        nothing = cls((), 0, 0.0), np.zeros(len(outcome))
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
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
        start = float(np.mean(outcome**2))
        found: dict[str, Any] = lightgbm.cv(
            settings,
            lightgbm.Dataset(features, outcome, params=settings),
            MOST_TREES,
            splits,
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=LEAST_GAIN * start)],
            eval_train_metric=True,
            return_cvbooster=True,
        )
        errors, boosters = found["valid l2-mean"], found["cvbooster"].boosters
        if errors[-1] > (1 - LEAST_GAIN) * start:
            return nothing
        held_out = np.empty(len(outcome))
        for booster, (_, rows) in zip(boosters, splits, strict=True):
            held_out[rows] = booster.predict(features[rows], num_iteration=len(errors))
        kept = tuple(booster.free_dataset() for booster in boosters)
        return cls(kept, len(errors), errors[-1] - found["train l2-mean"][-1]), held_out

    def predict(self, features: Floats) -> Floats:
        total = np.zeros(len(features))
        for booster in self.boosters:
            total += np.asarray(booster.predict(features, num_iteration=self.rounds))
        return total / max(len(self.boosters), 1)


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
    doubt: float  # the mean squared error against the truth, taken as twice the fit's variance: its optimism

    @classmethod
    @one_blas_thread()
    def fit(cls, features: Floats, outcome: Floats, blocks: Ints, seed: int) -> "SmoothBoost":
        centre, scale = float(outcome.mean()), float(outcome.std()) or 1.0
        target = (outcome - centre) / scale
        # A copy of a row is no further evidence, and no test of a fit that has seen the row.
        keys = np.einsum("ij,j->i", features, np.random.default_rng(0).random(features.shape[1]))
        distinct = _originals(keys + target) == np.arange(len(target))
        expansion = Expansion.screened(features.compress(distinct, axis=0), target[distinct])
        few = len(target) < MANY_ROWS
        folds = folds_of(blocks, min(12 if few else 4, len(target)), seed)[_originals(keys)]
        folds = (np.cumsum(np.bincount(folds) > 0) - 1)[folds]
        chunks = [_chunks(np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]
        grams = [
            reduce(add, (Gram.of(Design.plain(expansion.columns(features[i])), target[i]) for i in fold))
            for fold in chunks
        ]
        whole = reduce(add, grams)
        share = float(distinct.mean())
        evidence = Gram(whole.xx * share, whole.xy * share, whole.yy * share, whole.weight * share)
        penalty = penalties(evidence, expansion.prior) / share
        coefficients = np.asarray(np.linalg.solve(whole.xx + np.diag(penalty), whole.xy), np.float64)

        fitted, held_out = np.empty(len(target)), np.empty(len(target))
        for fold, gram in zip(chunks, grams, strict=True):
            without = np.linalg.solve(whole.xx - gram.xx + np.diag(penalty), whole.xy - gram.xy)
            for rows in fold:
                columns = expansion.columns(features[rows])
                fitted[rows], held_out[rows] = columns @ coefficients, columns @ without
        trees, boosts = Trees.grow(features, target - fitted, folds % (3 if few else 2))
        optimism = trees.optimism + float(np.mean((target - held_out) ** 2 - (target - fitted) ** 2))
        return cls(
            centre,
            scale,
            expansion,
            coefficients,
            trees,
            centre + scale * (held_out + boosts),
            scale * boosts,
            scale**2 * max(optimism, 0.0),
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


def _originals(keys: Floats) -> Ints:
    """For each row, the first with the same key. Many equal rows are a category, and no copies."""
    rows = np.arange(len(keys))
    if np.diff(np.sort(keys)).all():
        return rows
    _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return np.where(counts[group] <= min(MOST_COPIES, len(keys) // 20), first[group], rows)


def _chunks(rows: Ints) -> list[Ints]:
    return [rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS)]
