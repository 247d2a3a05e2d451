"""A model's ONNX drift. onnxruntime is loaded only when some model has one."""

import os
from typing import Any

import numpy as np

from clipsize.arrays import Floats
from clipsize.errors import ClipsizeError
from clipsize.model import Model

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def session(onnx: bytes) -> Any:
    """An inference session with one thread, as more would spin, and with no telemetry."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Weights kept in other files would escape the model's checksum: look for them where no file can be.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])


class Runner:
    """Raw features of shape (rows, features) → the network's part of the drift, in bps."""

    def __init__(self, model: Model) -> None:
        assert model.drift and model.drift.network
        network = model.drift.network
        self.columns = np.array([model.features.index(name) for name in network.inputs])
        self._low, self._high = model.scaling.low[self.columns], model.scaling.high[self.columns]
        self.centre = self.inputs(model.scaling.center)
        try:
            opened = session(network.onnx)
            (entry,) = opened.get_inputs()
            self._run, self._input, self._type = opened.run, entry.name, _INPUT_TYPES[entry.type]
            self._outputs = [opened.get_outputs()[0].name]
            works = np.isfinite(self(np.array([model.scaling.center] * 2))).all()
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ClipsizeError(
                f"the ONNX drift of model {model.name!r} must take one float input of shape "
                f"(rows, {len(network.inputs)}) and give one number a row: {error}"
            ) from None
        if not works:
            raise ClipsizeError(f"the ONNX drift of model {model.name!r} gives a number that is not finite")

    def __call__(self, raw: Floats) -> Floats:
        return self.run(self.inputs(raw))

    def inputs(self, raw: Floats) -> Floats:
        """The network's own features, clipped to the trained range."""
        inputs: Floats = np.minimum(np.maximum(raw.take(self.columns, axis=-1), self._low), self._high)
        return inputs

    def run(self, inputs: Floats) -> Floats:
        (output,) = self._run(self._outputs, {self._input: inputs.astype(self._type, copy=False)})
        return np.asarray(output, np.float64).reshape(len(inputs))
