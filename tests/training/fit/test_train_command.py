import json

import numpy as np
import polars as pl
import pytest

from clipsize import Sizer
from clipsize.kernel.bulk import raw_features
from clipsize.model_file import load, model_path
from clipsize.network import session
from clipsize_training.market.simulator import SimulatedMarket
from tests.training.fit.markets import half_walked, own_orders

MARKET = SimulatedMarket(impact="threshold", impact_bps=30)
SYMBOL = "BTC/USDT:USDT"


@pytest.fixture(scope="module")
def trained(clipsize, tmp_path_factory):
    """One symbol with rows enough, and one without."""
    folder = tmp_path_factory.mktemp("train")
    table = pl.concat(MARKET.orders(rows, symbol=symbol) for symbol, rows in ((SYMBOL, 6000), ("BRIEF", 50)))
    half_walked(table).write_parquet(folder / "orders.parquet")
    return folder, clipsize(
        "train", folder / "orders.parquet", "--horizon", "30s", "--out", folder, "--json", fails=True
    )


def test_one_short_symbol_is_refused_and_the_other_is_written(trained):
    folder, done = trained
    (model,) = json.loads(done.stdout)["models"]
    assert model["name"] == SYMBOL
    assert set(model["findings"]["curves"]) == {"exit", "slippage", "effect"}
    assert "Too little data for BRIEF" in done.stderr
    assert load(model_path(folder, SYMBOL)).simulated
    assert not model_path(folder, "BRIEF").parent.exists()


def test_the_onnx_export_gives_the_curves_that_are_served(trained):
    path = model_path(trained[0], SYMBOL)
    model, runtime = load(path), session(path.with_name("model.onnx").read_bytes())
    books = MARKET.books(1, seed=3)
    sizes = np.array([5.0, 50, *model.effect.basis.knots, 250])
    assert model.effect.basis.knots and model.exit.walk_share
    request = {"symbol": SYMBOL, "fee_bps": 0, "lot_size": 1, "max_size": 1000, "position": 0}
    book = {"bids": books.bids[0].tolist(), "asks": books.asks[0].tolist()}
    served = Sizer(trained[0]).curve({**request, "book": book, "sizes": sizes.tolist()})
    raw = raw_features(books.bids, books.asks, np.zeros((1, 0)), model.levels, model.depth).repeat(
        len(sizes), 0
    )
    outcomes = ["effect_bps", "slippage_bps", "exit_bps"]
    for side, curve in ((1, served.buy), (-1, served.sell)):
        walk_bps = books[np.zeros(len(sizes), int)].walk_bps(-side * sizes)
        inputs = {"features": raw, "exit_walk_bps": walk_bps}
        exported = runtime.run(outcomes, {**inputs, "size": side * sizes})
        assert np.array(exported) == pytest.approx(np.array([getattr(curve, name) for name in outcomes]))
    assert np.isnan(runtime.run(outcomes, {**inputs, "size": 1e6 * sizes})).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--degree", "9"], "from 1 to 6"),
        (["--rank", "0"], "at least 1"),
        (["--ridge", "nan"], "--ridge is nan"),
        (["--name", "book"], "cannot be named"),
        (["--method", "iv"], "size_factor"),
        (["--forecaster-inputs", "spread_bps"], "go together"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(clipsize, tmp_path, options, message):
    own_orders(np.arange(1.0, 201), move_bps=np.ones(200)).write_csv(tmp_path / "orders.csv")
    arguments = ["train", tmp_path / "orders.csv", "--horizon", "30s", "--out", tmp_path / "models", *options]
    assert message in clipsize(*arguments, fails=True).stderr
    assert not (tmp_path / "models").exists()


@pytest.mark.slow
def test_a_real_day_trains_and_sizes(clipsize, shared, tmp_path):
    done = clipsize("train", *(shared / "data/lobster").glob("GOOG*"), "--horizon", "30s", "--out", tmp_path)
    assert all(words in done.stdout for words in ("7,983 orders", "held out", "observational"))
    book = {
        side: [[570 + sign * (0.1 + 0.04 * i), 100] for i in range(10)]
        for side, sign in (("bids", -1), ("asks", 1))
    }
    request = {"symbol": "GOOG", "book": book, "fee_bps": 0.1, "lot_size": 1, "max_size": 1000, "position": 0}
    sizes = [float(Sizer(tmp_path).size({**request, "forecast_bps": bps}).size) for bps in (1, 7, 12)]
    assert 0 == sizes[0] < sizes[1] < sizes[2]
