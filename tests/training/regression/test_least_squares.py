import numpy as np
import pytest
import statsmodels.api as sm

from clipsize_training.regression.covariance import block_scores, newey_west_meat, sandwich
from clipsize_training.regression.design import Design
from clipsize_training.regression.gram import Gram
from clipsize_training.regression.ridge import ridge

ROWS = 2500


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr("clipsize_training.regression.design.CHUNK_ROWS", 1024)


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    terms = rng.random((ROWS, 1)) ** np.arange(3)
    features = np.c_[np.ones(ROWS), rng.normal(size=(ROWS, 3))]
    matrix = np.array([np.kron(t, x) for t, x in zip(terms, features, strict=True)])
    noise = np.convolve(rng.normal(size=ROWS + 9), np.ones(10), "valid")
    return Design(terms, features), matrix, matrix @ rng.normal(size=12) + noise


@pytest.mark.parametrize("slab_rows", [ROWS, 600])
def test_weighted_coefficients_match_statsmodels(problem, monkeypatch, slab_rows):
    monkeypatch.setattr("clipsize_training.regression.gram.SLAB_ROWS", slab_rows)
    design, matrix, outcome = problem
    weights = np.linspace(0.5, 3, ROWS)
    gram = Gram.of(design, outcome, weights)
    expected = sm.WLS(outcome, matrix, weights).fit()
    assert ridge(gram).coefficients == pytest.approx(expected.params, rel=1e-9)
    assert gram.squared_error(expected.params) == pytest.approx(expected.ssr)


@pytest.mark.parametrize("lags", [0, 1, 12, 1100])
def test_errors_match_statsmodels_newey_west(problem, lags):
    design, matrix, outcome = problem
    fit = ridge(Gram.of(design, outcome))
    meat = newey_west_meat(design, outcome - design.predict(fit.coefficients), lags)
    expected = sm.OLS(outcome, matrix).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    assert sandwich(fit.bread, meat) == pytest.approx(expected.cov_params(), rel=1e-7)


def test_errors_match_statsmodels_clusters(problem):
    design, matrix, outcome = problem
    blocks = np.arange(ROWS) // 30 % 40
    fit = ridge(Gram.of(design, outcome))
    scores = block_scores(design, outcome - design.predict(fit.coefficients), blocks, 40)
    options = {"groups": blocks, "use_correction": False}
    expected = sm.OLS(outcome, matrix).fit(cov_type="cluster", cov_kwds=options)
    assert sandwich(fit.bread, scores.T @ scores) == pytest.approx(expected.cov_params(), rel=1e-7)


def test_statistics_of_parts_add_up_to_the_whole(problem):
    design, matrix, outcome = problem
    merged = Gram.of(design[:700], outcome[:700]) + Gram.of(design[700:], outcome[700:])
    expected = np.linalg.solve(matrix.T @ matrix + 5 * np.eye(12), matrix.T @ outcome)
    assert ridge(merged, 5.0).coefficients == pytest.approx(expected, rel=1e-9)


def test_empty_collinear_and_huge_columns_leave_the_fit_alone(problem):
    _, matrix, outcome = problem
    awkward = Design.plain(np.c_[matrix * np.logspace(-8, 8, 12), np.zeros(ROWS), 3 * matrix[:, :2]])
    fitted = awkward.predict(ridge(Gram.of(awkward, outcome)).coefficients)
    assert fitted == pytest.approx(sm.OLS(outcome, matrix).fit().fittedvalues, abs=1e-8)
