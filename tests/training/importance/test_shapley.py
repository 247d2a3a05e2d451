from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from clipsize.errors import ClipsizeError
from clipsize_training.importance import shapley_importance


def tangled(x):
    return x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + np.maximum(x[:, 0], x[:, 2])


def sample(rows, count, seed=0):
    random = np.random.default_rng(seed)
    return random.standard_normal((rows, count)), random.standard_normal(rows)


def test_values_equal_enumeration_of_every_order_and_donor():
    x, noise = sample(25, 4)
    y = tangled(x) + noise

    def error(present):
        forecasts = [tangled(np.where(np.isin(range(4), present), row, x)).mean() for row in x]
        return np.mean((y - forecasts) ** 2)

    expected = np.zeros(4)
    for order in permutations(range(4)):
        for place, feature in enumerate(order):
            expected[feature] += (error(order[:place]) - error(order[: place + 1])) / 24
    result = shapley_importance(tangled, x, y)
    assert result.exact
    assert result.values == pytest.approx(expected, abs=1e-9)
    assert (result.baseline_error, result.model_error) == pytest.approx(
        (error(()), error(range(4))), abs=1e-9
    )


@pytest.mark.parametrize(("count", "rows"), [(5, 3000), (14, 3000), (14, 300)])
def test_intervals_cover_a_linear_models_squared_coefficients(count, rows):
    weights, misses = np.linspace(0, 2, count), []
    for seed in range(20):
        x, noise = sample(rows, count, seed)
        result = shapley_importance(lambda x: x @ weights, x, x @ weights + noise, predictions=60_000)
        assert result.exact == (count == 5)
        assert result.values[0] == pytest.approx(0, abs=1e-9)
        assert result.values.sum() == pytest.approx(result.baseline_error - result.model_error)
        misses.append((result.values - weights**2)[1:] / result.std_errors[1:])
    assert abs(np.mean(misses)) < 0.35
    assert 0.7 < np.std(misses) < 1.3


def test_frames_reach_the_model_with_their_names_and_types():
    x, noise = sample(300, 2)
    frame = pd.DataFrame(
        {"venue": pd.Categorical(np.where(x[:, 0] > 0, "a", "b")), "idle": x[:, 1]}, index=range(300, 0, -1)
    )
    encoder = make_column_transformer((OneHotEncoder(), ["venue"]), remainder="passthrough")
    labels = np.where(x[:, 0] + 0.3 * noise > 0, "up", "down")
    result = shapley_importance(
        make_pipeline(encoder, LogisticRegression()).fit(frame, labels), frame, labels, predictions=20_000
    )
    assert result.names == ("venue", "idle")
    assert result.values[0] > 0.25 > 0.01 > abs(result.values[1])
    polars = shapley_importance(lambda f: f["b"] * 2, pl.DataFrame(x, ["a", "b"]), noise)
    assert polars.values == pytest.approx(shapley_importance(lambda x: x[:, 1] * 2, x, noise).values)


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (tangled, np.ones(5), "shape"),
        (tangled, np.full(20, np.nan), "missing"),
        (lambda x: x, np.ones(20), "gave shape"),
        (lambda x: x[:, 0] * np.nan, np.ones(20), "not finite"),
        ("ridge", np.ones(20), "predict method"),
    ],
)
def test_a_mistake_is_named(model, target, message):
    with pytest.raises(ClipsizeError, match=message):
        shapley_importance(model, sample(20, 3)[0], target)
