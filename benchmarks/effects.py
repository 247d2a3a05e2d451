"""Treatment effects: error and time beside EconML, and beside causalml for matching."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from causalml.match import NearestNeighborMatch
from econml import metalearners
from econml.dml import LinearDML
from lightgbm import LGBMRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.effect_simulations import (
    DoseTrial,
    Trial,
    confounded_dose,
    kunzel,
    nie_wager,
    skewed_dose,
    vcnet,
)
from benchmarks.measure import Figure, Timings, paired
from clipsize.arrays import Floats
from clipsize_training.effects import DoseResponse, PropensityMatching, SLearner, TLearner, XLearner

PLAIN = LGBMRegressor(verbose=-1)
OURS = {"S": SLearner, "T": TLearner, "X": XLearner}
THEIRS = {
    "S": partial(metalearners.SLearner, overall_model=PLAIN),
    "T": partial(metalearners.TLearner, models=PLAIN),
    "X": partial(metalearners.XLearner, models=PLAIN),
}


def our_error(learner: str, train: Trial, test: Trial, base: Any = None) -> float:
    effects = OURS[learner](base).fit(train.x, train.y, train.treated).predict(test.x)
    return float(np.mean((effects - test.effect) ** 2))


def econml_error(learner: str, train: Trial, test: Trial) -> float:
    effects = THEIRS[learner]().fit(train.y, train.treated, X=train.x).effect(test.x)
    return float(np.mean((effects - test.effect) ** 2))


def our_curve(train: DoseTrial, test: DoseTrial) -> Floats:
    return DoseResponse().fit(train.x, train.y, train.dose).curves(test.x, test.dose).value.mean(axis=0)


def econml_curve(train: DoseTrial, test: DoseTrial) -> Floats:
    """EconML gives differences only, so it is handed the true level at the median dose."""
    terms, middle = PolynomialFeatures(4, include_bias=False), np.median(train.dose, keepdims=True)
    model = LinearDML(
        model_y=PLAIN, model_t=MultiOutputRegressor(PLAIN), treatment_featurizer=terms, random_state=0
    )
    model.fit(train.y, train.dose[:, None], X=train.x)
    typical = np.tile(test.x.mean(axis=0), (len(test.dose), 1))  # its effect is linear in the features
    return test.curve(middle, test.x) + model.effect(typical, T0=middle[0], T1=test.dose[:, None])


def curve_error(curve: Callable[[DoseTrial, DoseTrial], Floats], train: DoseTrial, test: DoseTrial) -> float:
    return float(np.mean((curve(train, test) - test.curve(test.dose, test.x)) ** 2))


def causalml_att(trial: Trial) -> float:
    logit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(trial.x, trial.treated)
    rows = pd.DataFrame({"w": trial.treated, "y": trial.y, "e": logit.predict_proba(trial.x)[:, 1]})
    means = (
        NearestNeighborMatch(caliper=np.inf, replace=True).match(rows, "w", ["e"]).groupby("w")["y"].mean()
    )
    return float(means[1] - means[0])


def race(rounds: int, **jobs: Callable[[], float]) -> tuple[dict[str, float], Timings]:
    """Each job's result, and the timings."""
    results: dict[str, float] = {}
    keeping = {name: lambda name=name: results.update({name: jobs[name]()}) for name in jobs}
    return results, paired(keeping, rounds)


def speed(name: str, timings: Timings, job: str = "ours", at_least: float | None = 1.0) -> Figure:
    detail = f"{timings.seconds(job):.3g} s against {timings.seconds('peer'):.3g} s"
    return Figure(f"{name}: times the peer's speed", timings.ratio("peer", job), at_least, detail=detail)


def unbalanced(rounds: int = 3) -> Iterator[Figure]:
    data, plain = kunzel(110_000, seed=0).split(100_000), {}
    for learner in OURS:
        errors, timings = race(
            rounds,
            ours=partial(our_error, learner, *data),
            fifth=partial(our_error, learner, data[0].split(20_000)[0], data[1]),
            plain=partial(our_error, learner, *data, PLAIN),
            peer=partial(econml_error, learner, *data),
        )
        name, plain[learner] = f"Künzel, {learner}-learner", errors["plain"]
        detail = "{ours:.3g} against {peer:.3g}; ours over LightGBM {plain:.3g}".format(**errors)
        most = 0.25 if learner == "X" else 1.0
        yield Figure(
            f"{name}: error ÷ EconML's", errors["ours"] / errors["peer"], at_most=most, detail=detail
        )
        yield speed(name, timings, at_least=None)
        # The default is more accurate, so it needs fewer rows to match the peer's error.
        yield Figure(
            f"{name} on a fifth of the rows: error ÷ EconML's", errors["fifth"] / errors["peer"], at_most=1
        )
        yield speed(f"{name} on a fifth of the rows", timings, "fifth")
        yield speed(f"{name} over the same LightGBM", timings, "plain", at_least=0.95)  # the same fits: a tie
    yield Figure("Künzel over LightGBM: X's error ÷ S's", plain["X"] / plain["S"], at_most=0.5)
    yield Figure("Künzel over LightGBM: X's error ÷ T's", plain["X"] / plain["T"], at_most=0.25)


def other_shapes() -> Iterator[Figure]:
    for rows, repeats in ((500, 5), (10_000, 1)):
        for setup in "ABCD":
            trials = [nie_wager(setup, rows + 2000, seed, width=12).split(rows) for seed in range(repeats)]
            ours, peer = (
                np.mean([error("X", *data) for data in trials]) for error in (our_error, econml_error)
            )
            name = f"Nie and Wager {setup}, {rows:,} rows, X-learner: error ÷ EconML's"
            yield Figure(name, ours / peer, at_most=1, detail=f"{ours:.3g} against {peer:.3g}")
        _, timings = race(
            3, ours=partial(our_error, "X", *trials[0]), peer=partial(econml_error, "X", *trials[0])
        )
        yield speed(f"X-learner, {rows:,} rows", timings)


def matching() -> Iterator[Figure]:
    for rows in (2_000, 200_000):
        trial = nie_wager("C", rows, seed=0, width=12)
        atts, timings = race(
            3,
            ours=lambda trial=trial: PropensityMatching().fit(trial.x, trial.y, trial.treated).att_,
            peer=partial(causalml_att, trial),
        )
        yield Figure(
            f"Matching, {rows:,} rows: ATT less causalml's", abs(atts["ours"] - atts["peer"]), at_most=0.002
        )
        yield speed(f"Matching, {rows:,} rows", timings)


def doses() -> Iterator[Figure]:
    errors = [curve_error(our_curve, vcnet(500, seed), vcnet(200, 1000 + seed)) for seed in range(100)]
    yield Figure(
        "VCNet's simulation: error of the curve", float(np.mean(errors)), at_most=0.018, detail="100 repeats"
    )
    for simulate, rows in ((vcnet, 500), (confounded_dose, 20_000), (skewed_dose, 20_000)):
        data = simulate(rows, 0), simulate(200, 1000)
        found, timings = race(
            3, ours=partial(curve_error, our_curve, *data), peer=partial(curve_error, econml_curve, *data)
        )
        name, detail = (
            f"Dose, {simulate.__name__}, {rows:,} rows",
            "{ours:.3g} against {peer:.3g}".format(**found),
        )
        yield Figure(f"{name}: error ÷ LinearDML's", found["ours"] / found["peer"], at_most=1, detail=detail)
        yield speed(name, timings)


def figures() -> Iterator[Figure]:
    for part in (unbalanced, other_shapes, matching, doses):
        yield from part()
