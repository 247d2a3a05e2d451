import numpy as np
import pandas as pd
import polars as pl
import pytest

from clipsize.errors import ClipsizeError
from clipsize_training.causes import granger, graph, lasso, neural, xcorr
from tests.training.causes.systems import linear

METHODS = [xcorr, granger, lasso, neural, graph]
VALUES = linear({(0, 1, 2): 0.8}, 3, 400, own=0.1)
COLUMNS = dict(zip(["x0", "x1", "x2"], VALUES.T, strict=True))
TIMES = pd.date_range("2024-01-01", periods=400, freq="h", tz="Europe/Paris")
SHUFFLE = np.random.default_rng(0).permutation(400)


@pytest.mark.parametrize(
    "table",
    [
        VALUES.tolist(),
        COLUMNS,
        pd.DataFrame(COLUMNS, index=TIMES).iloc[SHUFFLE],
        pd.DataFrame(COLUMNS).convert_dtypes().assign(when=TIMES).iloc[::-1],
        pd.DataFrame(COLUMNS).assign(Time=TIMES.astype(str)).iloc[SHUFFLE],
        pl.DataFrame(COLUMNS).with_row_index("t")[SHUFFLE],
        pl.DataFrame(COLUMNS | {"timestamp": np.arange(400) * 0.5})[SHUFFLE],
    ],
)
def test_every_kind_of_table_gives_one_result_in_any_row_order(table):
    assert granger(table, 2) == granger(VALUES, 2)


def test_the_callers_array_is_left_alone():
    values = np.asfortranarray(VALUES)
    granger(values, 2)
    assert (values == VALUES).all()


@pytest.mark.parametrize("method", METHODS)
def test_constant_empty_copied_and_text_columns_hide_no_link(method):
    odd = {
        "flat": np.full(400, 0.1),
        "empty": np.full(400, np.nan),
        "copy": 7 - 3 * VALUES[:, 0],
        "note": ["a"] * 400,
    }
    result = method(COLUMNS | odd, 2)
    assert result.edge("x0", "x1") == method(VALUES, 2).edge("x0", "x1")
    assert result.edge("x0", "x1").significant
    assert all(any(name in warning for warning in result.warnings) for name in odd)
    if method is not graph:
        assert len(result.edges) == 6 * 5
        assert result.edge("copy", "x1").score == result.edge("x0", "x1").score
        assert result.edge("flat", "x1").score == 0


@pytest.mark.parametrize("method", METHODS)
def test_gaps_infinities_and_rare_events_leave_scores_finite(method):
    values = np.c_[VALUES, np.eye(400)[:, [0, 200, 399]]]
    values[50, 0], values[90:95, 1], values[300] = np.inf, np.nan, np.nan
    result = method(values, 2)
    assert result.edge("x0", "x1").significant
    assert all(np.isfinite([edge.score, edge.p_value, edge.q_value]).all() for edge in result.edges)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (VALUES[:, :1], {}, "from 2 to 1,000 numeric series"),
        (VALUES[:, 0], {}, "a row for each step"),
        (VALUES[:5], {}, "at least 20 rows"),
        (np.ones((50, 3)), {}, "two different series"),
        (VALUES, {"lags": 0}, "lags must be"),
        (VALUES, {"lags": 150}, "fewer lags"),
        (VALUES, {"alpha": float("nan")}, "alpha must"),
        (COLUMNS, {"time": "clock"}, "clock"),
        (COLUMNS | {"time": [None, *range(399)]}, {}, "1 rows have no time"),
        (COLUMNS | {"time": ["soon"] * 400}, {}, "must hold times"),
        (COLUMNS | {"time": np.arange(400) // 2, "symbol": ["A", "B"] * 200}, {}, "each time and symbol"),
    ],
)
def test_a_mistake_is_named(table, options, message):
    with pytest.raises(ClipsizeError, match=message):
        granger(table, **options)


def test_repeated_times_keep_the_order_of_their_rows():
    result = granger(COLUMNS | {"time": np.arange(400) // 2}, 2)
    assert result.edges == granger(VALUES, 2).edges
    assert "200 rows repeat" in result.warnings[0]
