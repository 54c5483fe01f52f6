"""Writes ONNX graphs, for the plugins that build one from a model's weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

ALIGNMENT = 65_536  # the coarsest boundary at which an operating system maps a file
RUNTIME = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


class Graph:
    """Values are known by their names.

    `weights` is a file beside the one to be saved. Without it, they are kept in the graph.
    """

    def __init__(self, weights: BinaryIO | None = None) -> None:
        self._weights = weights
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, kind: type[np.generic], *shape: int | str) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def node(self, kind: str, inputs: Sequence[str], outputs: Sequence[str], **rest: Any) -> None:
        self._nodes.append(helper.make_node(kind, inputs, outputs, **rest))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"{kind}{len(self._nodes)}"
        self.node(kind, inputs, [output], **attributes)
        return output

    def integers(self, *values: int) -> str:
        return self._inline(np.array(values, np.int64))

    def constant(self, array: NDArray[Any]) -> str:
        """Written at once, so that converting holds one layer in memory and not the model."""
        if self._weights is None:
            return self._inline(array)
        offset = self._weights.seek(-self._weights.tell() % ALIGNMENT, 1)
        self._weights.write(array.tobytes())
        tensor = TensorProto(
            name=f"constant{len(self._constants)}",
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": Path(self._weights.name).name, "offset": offset}
        for key, value in (place | {"length": array.nbytes}).items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return tensor.name

    def save(self, path: Path, outputs: Sequence[str]) -> None:
        path.write_bytes(self.serialised(path.stem, outputs))

    def serialised(self, title: str, outputs: Sequence[str]) -> bytes:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, title, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())

    def _inline(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
