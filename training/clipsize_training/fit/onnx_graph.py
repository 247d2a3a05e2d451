"""Building an ONNX graph in float64, one node at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

IR_VERSION = 10
OPSETS = {"": 21, "ai.onnx.ml": 5}  # onnx's own defaults are newer than onnxruntime accepts


class Graph:
    """Values are known by name. Every input and output has one row for each case."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, *shape: int) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", *shape]))
        return name

    def output(self, name: str, value: str, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", *shape]))

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [i if isinstance(i, str) else self.node("Constant", value=np.asarray(i)) for i in inputs]
        tensors = {
            key: numpy_helper.from_array(a) for key, a in attributes.items() if isinstance(a, np.ndarray)
        }
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes | tensors))
        return result

    def model(self) -> ModelProto:
        graph = helper.make_graph(self._nodes, "clipsize", self._inputs, self._outputs)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="clipsize")
