import numpy as np
import pytest

from clipsize import Sizer
from clipsize_training.fit.settings import Settings
from clipsize_training.fit.training import train_frame
from tests.training.fit.markets import FLAT_BOOK, HORIZON_MS, on_flat_book, own_orders


def trained_on(sizes, column, truth, noise, name="model", **settings):
    labels = truth + noise * np.random.default_rng(1).standard_normal(len(sizes))
    return train_frame(own_orders(sizes, **{column: labels}), HORIZON_MS, Settings(**settings), name).model


def answer(model):
    request = {"symbol": model.name, "book": FLAT_BOOK, "fee_bps": 0, "lot_size": 1, "max_size": 10_000}
    return Sizer(models=[model]).size({**request, "position": 0})


@pytest.mark.parametrize(("rows", "noise"), [(400, 0), (1000, 50), (6000, 150)])
def test_three_percent_up_to_5000_shares_is_learned_from_buys_alone(rows, noise):
    sizes = 100.0 * np.random.default_rng(0).integers(1, 101, rows)
    steady = answer(trained_on(sizes, "move_bps", 200, noise, "ABC"))
    stepped = answer(trained_on(sizes, "move_bps", np.where(sizes <= 5000, 300, 100), noise, "DEF"))
    assert (steady.size, stepped.size) == ("10000", "5000")
    assert steady.expected_profit == pytest.approx(20_000, rel=0.05)
    assert stepped.expected_profit == pytest.approx(15_000, rel=0.05)


def test_sizes_between_the_last_good_and_the_first_bad_count_as_bad():
    sizes = 1000.0 * np.random.default_rng(0).integers(1, 11, 1000)
    dearer = trained_on(sizes, "slippage_bps", np.where(sizes <= 5000, 1, 9), 1).slippage
    cheaper = trained_on(sizes, "slippage_bps", np.where(sizes <= 5000, 9, 1), 1).slippage
    assert on_flat_book(dearer, [5000, 5001, 6000]) == pytest.approx([1, 9, 9], abs=0.3)
    assert on_flat_book(cheaper, [5000, 5999, 6000]) == pytest.approx([9, 9, 1], abs=0.3)


@pytest.mark.slow
def test_a_knot_in_heavy_noise_errs_on_the_good_side():
    for seed in range(10):
        sizes = np.random.default_rng(seed).uniform(1, 10_000, 1500)
        (knot,) = trained_on(sizes, "move_bps", np.where(sizes <= 5000, 300, 100), 200).effect.basis.knots
        assert 4600 < knot <= 5000


def test_two_jumps_and_a_bend_are_found():
    sizes = np.random.default_rng(0).integers(1, 901, 5000).astype(float)
    stairs = trained_on(sizes, "exit_bps", 1 + 4 * (sizes > 300) + 4 * (sizes > 600), 1).exit
    assert stairs.basis.knots == pytest.approx((300, 600), abs=1)
    bent = trained_on(sizes, "exit_bps", 1 + np.maximum(sizes - 500, 0) / 20, 0.5, basis="piecewise").exit
    assert bent.basis.knots == pytest.approx((500,), abs=10)
    assert on_flat_book(bent, [100, 500, 800]) == pytest.approx([1, 1, 16], abs=0.3)


def test_a_smooth_curve_gets_no_knot():
    sizes = np.random.default_rng(0).uniform(1, 1000, 5000)
    assert not trained_on(sizes, "exit_bps", 1 + np.sqrt(sizes) / 5, 2).exit.basis.knots
