"""Putting an ONNX graph together, operator by operator."""

from typing import Any

import numpy as np

from .extra import import_extra
from .naming import UniqueNames

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10  # the first with those opsets; onnx would write its newest, which runtimes are slow to accept
MAX_BYTES = 2**31 - 2**24  # protobuf's limit on a message, less an allowance for what is not counted
ROWS = "rows"


class OnnxGraph:
    """Operators take and give the names of values. Values share one namespace with the inputs."""

    def __init__(self, names: UniqueNames) -> None:
        self.onnx = import_extra("onnx")
        self.names = names
        self._bytes = 0
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def element_type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def tensor(self, values: Any) -> Any:
        array = np.asarray(values)
        self.count_bytes(array.nbytes)
        return self.onnx.numpy_helper.from_array(array)

    def count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise ValueError(
                "this model is over ONNX's limit of 2 GiB; export it to Treelite, or fit fewer or smaller trees"
            )

    def constant(self, values: Any) -> str:
        tensor = self.tensor(values)
        tensor.name = self.names.new(f"constant_{len(self.constants)}")
        self.constants.append(tensor)
        return tensor.name

    def apply(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        output = self.names.new(f"{operator}_{len(self.nodes)}")
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], domain=domain, **attributes))
        return output

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=self.element_type(dtype))

    def sorted_rows(self, matrix: str, columns: int) -> str:
        ordered = self.apply("TopK", matrix, self.constant([columns]), axis=1, largest=0)
        self.nodes[-1].output.append(self.names.new("places"))
        return ordered

    def input(self, name: str, dtype: Any, *widths: int) -> str:
        self.inputs.append(self.onnx.helper.make_tensor_value_info(name, self.element_type(dtype), [ROWS, *widths]))
        return name

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        name = self.names.new(name)
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        self.outputs.append(self.onnx.helper.make_tensor_value_info(name, self.element_type(dtype), [ROWS, *widths]))

    def finish(self, name: str) -> Any:
        return self.onnx.helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)

    def model(self, name: str) -> Any:
        opsets = [self.onnx.helper.make_opsetid(*pair) for pair in OPSETS.items()]
        return self.onnx.helper.make_model(
            self.finish(name), opset_imports=opsets, ir_version=IR_VERSION, producer_name="arraytree"
        )
