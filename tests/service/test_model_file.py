from dataclasses import replace

import numpy as np
import pytest

from clipsize import ClipsizeError, Sizer, model_file
from clipsize.model import Network
from tests.service import made_up


@pytest.fixture(scope="module")
def model():
    return made_up.with_network(made_up.model(np.random.default_rng(0), wild=False))


@pytest.mark.parametrize("name", ["ABC", "BTC/USDT:USDT", "..", "../up", ".hidden", "a%2Fb", "日経 225"])
def test_a_saved_model_answers_the_same_under_any_name(model, name, tmp_path):
    named = replace(model, name=name)
    assert model_file.save(named, tmp_path).parent.parent == tmp_path
    request = made_up.request(np.random.default_rng(3), name, 1, 5) | {"forecast_bps": None}
    assert Sizer(tmp_path).curve(request) == Sizer(models=[named]).curve(request)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:-200] + bytes([content[-200] ^ 1]) + content[-199:], "checksum"),
        (lambda content: content[: len(content) // 2], "checksum"),
        (lambda content: b"", "damaged"),
        (lambda content: content.replace(b'"version":1', b'"version":2', 1), "version 2.*upgrade"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(model, spoil, cause, tmp_path):
    path = model_file.save(model, tmp_path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ClipsizeError, match=f"ABC.model.clipsize.*{cause}"):
        Sizer(tmp_path)


def test_the_last_sound_model_is_kept(model, tmp_path):
    path = model_file.save(model, tmp_path)
    newer = replace(model, depth=71.0)
    model_file.save(newer, tmp_path)
    model_file.save(newer, tmp_path)
    path.write_bytes(b"torn")
    model_file.save(newer, tmp_path)
    assert model_file.load(path.with_name(model_file.PREVIOUS_NAME)).depth == model.depth


def test_a_model_whose_parts_do_not_fit_cannot_exist(model):
    for changes in (
        {"signals": ()},
        {"exit": replace(model.exit, coefficients=model.exit.coefficients * np.nan)},
        {"exit": replace(model.exit, basis=replace(model.exit.basis, knots=(3.0,)))},
    ):
        with pytest.raises(ClipsizeError, match="invalid"):
            replace(model, **changes)


def test_an_onnx_drift_with_weights_in_another_file_is_refused(model, tmp_path, monkeypatch):
    import onnx

    monkeypatch.chdir(tmp_path)
    graph = onnx.load_from_string(model.drift.network.onnx)
    onnx.external_data_helper.set_external_data(graph.graph.initializer[1], "weights")
    onnx.save(graph, "drift.onnx")
    network = Network((tmp_path / "drift.onnx").read_bytes(), model.drift.network.inputs)
    assert (tmp_path / "weights").exists()
    with pytest.raises(ClipsizeError, match="ONNX drift"):
        Sizer(models=[replace(model, drift=replace(model.drift, network=network))])
