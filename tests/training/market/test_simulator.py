"""The simulator's stated truth is what its rows average to."""

import numpy as np
import polars as pl
import pytest

from clipsize_training.market.simulator import SimulatedMarket
from clipsize_training.market.simulator_books import SimulatedBooks


def rows_of(table, outcome):
    taught = table.filter(pl.col(outcome).is_not_null())
    return SimulatedBooks.of(taught), taught["size"].to_numpy(), taught[outcome].to_numpy()


def slopes(outcome, *columns):
    return np.linalg.lstsq(np.column_stack(columns), outcome)[0]


@pytest.mark.parametrize("impact", ["sqrt", "linear", "threshold", "depth", "log"])
def test_moves_average_to_the_true_drift_and_effect(impact):
    market = SimulatedMarket(impact=impact, drift="nonlinear")
    books, size, move = rows_of(market.orders(60_000), "move_bps")
    fitted = slopes(move, market.drift_bps(books), np.sign(size) * market.effect_bps(books, size))
    assert fitted == pytest.approx([1, 1], abs=0.07)


def test_costs_average_to_the_truth_at_small_and_large_sizes_on_thin_and_deep_books():
    market = SimulatedMarket(hidden_cost_bps=5)
    table = market.orders(120_000)
    for outcome, truth in (("exit_bps", market.exit_bps), ("slippage_bps", market.slippage_bps)):
        books, size, cost = rows_of(table, outcome)
        for large in (abs(size) > 150, abs(size) <= 150):
            for deep in (books.depth > 0, books.depth <= 0):
                cell = large & deep
                assert cost[cell].mean() == pytest.approx(truth(books, size)[cell].mean(), rel=0.04)


def test_private_news_confounds_the_effect_and_the_random_factor_does_not():
    market = SimulatedMarket(sizing="news", randomised=True)
    table = market.orders(200_000).filter(pl.col("size_factor").is_not_null())
    books, size, move = rows_of(table, "move_bps")
    push, rest = np.sign(size) * market.effect_bps(books, size), move - market.drift_bps(books)
    instrument = np.sign(size) * (table["size_factor"] - table["size_factor"].mean()).to_numpy()
    assert slopes(rest, push)[0] > 1.5
    assert instrument @ rest / (instrument @ push) == pytest.approx(1, abs=0.15)


def test_the_signal_column_is_a_forecast_in_bps():
    clock = SimulatedMarket(signal_sd_bps=4).orders(60_000).filter(pl.col("size") == 0)
    assert slopes(clock["move_bps"].to_numpy(), clock["signal_alpha"].to_numpy()) == pytest.approx(
        1, abs=0.07
    )


@pytest.mark.parametrize(("suffix", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_the_command_is_seeded_and_its_file_records_the_market(clipsize, tmp_path, suffix, read):
    out = tmp_path / f"market.{suffix}"
    clipsize("simulate", "--out", out, "--rows", 500, "--seed", 3, "--impact", "log")
    table, market = read(out), SimulatedMarket(impact="log")
    assert SimulatedMarket.described_by(table["simulated_market"][0]) == market
    assert table["move_bps"].equals(market.orders(500, seed=3)["move_bps"])
    assert not table["move_bps"].equals(market.orders(500, seed=4)["move_bps"])


def test_its_file_is_refused_at_another_horizon(clipsize, tmp_path):
    clipsize("simulate", "--out", tmp_path / "market.parquet", "--rows", 500)
    done = clipsize("train", tmp_path / "market.parquet", "--horizon", "5s", "--out", tmp_path, fails=True)
    assert "labelled at a horizon of 30000ms" in done.stderr
