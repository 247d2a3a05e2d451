import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from clipsize.errors import ClipsizeError
from clipsize_training.effects import (
    DifferenceInMeans,
    DoseResponse,
    PropensityMatching,
    SLearner,
    TLearner,
    XLearner,
)

ADJUSTING = [PropensityMatching(neighbours=3), SLearner(), TLearner(Ridge()), XLearner(), DoseResponse()]
ALL = [DifferenceInMeans(), *ADJUSTING]
RANDOM = np.random.default_rng(0)
CODE, DEPTH = RANDOM.integers(0, 3, 400), RANDOM.normal(size=400)
VENUE = np.array(["a", "b", "c"])[CODE]
TREATED = RANDOM.random(400) < np.where(CODE == 1, 0.75, 0.25)
Y = 2.0 * TREATED + 5 * (CODE == 1) + DEPTH / 4 + RANDOM.normal(0, 0.3, 400)
NUMBERS = np.c_[DEPTH, CODE]

pytestmark = pytest.mark.filterwarnings("error")


def average(fitted):
    return np.ptp(fitted.response_) if isinstance(fitted, DoseResponse) else fitted.ate_


def rows(fitted, table):
    return fitted.predict(table, 1) if isinstance(fitted, DoseResponse) else fitted.predict(table)


@pytest.mark.parametrize("estimator", ADJUSTING, ids=repr)
def test_arrays_pandas_and_polars_agree_and_categories_are_adjusted_for(estimator):
    fitted = clone(estimator).set_params(categorical=[1]).fit(NUMBERS, Y, TREATED)
    assert average(fitted) == pytest.approx(2, abs=0.15)
    expected = rows(pickle.loads(pickle.dumps(fitted)), NUMBERS)
    for frame, series in (
        (
            pd.DataFrame({"depth": DEPTH, "venue": pd.Categorical(CODE)}, index=np.arange(400)[::-1]),
            pd.Series,
        ),
        (pl.DataFrame({"depth": DEPTH, "venue": VENUE}), pl.Series),
    ):
        again = clone(estimator).fit(frame, series(Y), series(TREATED))
        np.testing.assert_allclose(rows(again, frame[["venue", "depth"]]), expected, atol=1e-6)


@pytest.mark.parametrize("estimator", ADJUSTING, ids=repr)
def test_units_and_useless_columns_change_little(estimator):
    table = np.c_[1e9 + 1e3 * DEPTH, CODE == 1, CODE == 1, np.full(400, 0.1)]
    assert average(clone(estimator).fit(table, 1e-6 * Y + 1, TREATED)) == pytest.approx(2e-6, rel=0.1)
    assert average(clone(estimator).fit(table, np.ones(400), TREATED)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "estimator", [each for each in ALL if not isinstance(each, PropensityMatching)], ids=repr
)
def test_with_no_features_the_effect_is_the_difference_in_means(estimator):
    expected = Y[TREATED].mean() - Y[~TREATED].mean()
    assert average(clone(estimator).fit(None, Y, TREATED)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("estimator", ALL, ids=repr)
def test_bad_outcomes_and_treatments_are_named(estimator):
    for y, treatment, message in (
        (np.r_[Y[:9], np.nan, Y[10:]], TREATED, "outcome is missing .* row 10"),
        (Y, pd.Series([None, *TREATED[1:]], dtype="boolean"), "treatment is missing"),
        (Y, np.ones(400), "only one value"),
        (Y, VENUE, "must hold numbers"),
        (Y[1:], TREATED, "one column of 400 values"),
    ):
        with pytest.raises(ClipsizeError, match=message):
            clone(estimator).fit(NUMBERS, y, treatment)
    with pytest.raises(NotFittedError):
        rows(estimator, NUMBERS)


@pytest.mark.parametrize("estimator", ADJUSTING, ids=repr)
def test_bad_features_are_named(estimator):
    for table, message in (
        (pl.DataFrame({"venue": [None, *VENUE[1:].tolist()]}), "'venue' is missing"),
        (np.c_[DEPTH, np.r_[np.inf, DEPTH[1:]]], "'x1' is missing or infinite"),
        (pl.DataFrame({"id": [f"#{row}" for row in range(400)]}), "400 categories"),
        (pl.DataFrame({"depth": DEPTH, "copy": TREATED}), "no overlap"),
        (NUMBERS[1:], "399 rows"),
    ):
        with pytest.raises(ClipsizeError, match=message):
            clone(estimator).fit(table, Y, TREATED)


def test_a_boundary_that_no_line_can_draw_is_no_overlap_too():
    with pytest.raises(ClipsizeError, match="no overlap"):
        XLearner().fit(NUMBERS, Y, np.abs(DEPTH) > 0.7)


def test_new_rows_must_be_like_the_fitted_ones():
    fitted = PropensityMatching().fit(pl.DataFrame({"depth": DEPTH, "venue": VENUE}), Y, TREATED)
    for table, message in (
        (pl.DataFrame({"depth": [0.0], "venue": ["z"]}), "'z', which the fit never saw"),
        (pl.DataFrame({"depth": [0.0]}), "'venue' was in the fit"),
        (np.zeros((1, 3)), "3 features"),
    ):
        with pytest.raises(ClipsizeError, match=message):
            fitted.predict(table)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (PropensityMatching(neighbours=0), "neighbours must be from 1"),
        (PropensityMatching(caliper=1e-12), "no overlap within a caliper"),
        (PropensityMatching(Ridge()), "predict_proba"),
        (XLearner(block_size=300), "from 1 to 100 rows"),
        (XLearner(categorical=["venue"]), "'venue' is in categorical"),
        (DoseResponse(2), "degree must be from 1 to 1"),
        (DoseResponse(adjust="ipw"), "adjust must be"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(ClipsizeError, match=message):
        estimator.fit(NUMBERS, Y, TREATED)
