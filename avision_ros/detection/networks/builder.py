"""Builds ONNX graphs from NumPy weights, with the fused operators of ONNX Runtime.

Building takes about a second and needs no PyTorch, unlike tracing a model. `onnx` is imported
on use, so that the pipelines and settings can be imported without the `networks` extra.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from avision_ros.records import Array

_RUNTIME_DOMAIN = "com.microsoft"
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "Gelu", "MultiHeadAttention"}
_MAX_QUANTIZED_WEIGHT = 63  # 7 bits: AVX2 sums pairs of 8-bit products in saturating 16-bit lanes.

type Operand = str | Array


class GraphBuilder:
    """A graph under construction. A tensor is identified by its name.

    Parameters
    ----------
    weights : mapping of str to ndarray
        A PyTorch state dictionary.
    quantized : bool
        Whether matrix products use 8-bit integers, which is faster on a CPU.
    """

    def __init__(self, weights: Mapping[str, Array], quantized: bool) -> None:
        self.weights, self.quantized = weights, quantized
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def add_input(self, name: str, shape: Sequence[int | str]) -> str:
        """Declare a float32 input. A string in `shape` is a dynamic dimension."""
        from onnx import TensorProto, helper

        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def add_node(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Append a node with one output. An array among `operands` becomes a constant."""
        from onnx import helper

        output = f"tensor_{len(self._nodes)}"
        inputs = [self._get_name(operand) for operand in operands]
        domain = _RUNTIME_DOMAIN if operator in _RUNTIME_OPERATORS else ""
        node = helper.make_node(operator, inputs, [output], domain=domain, **attributes)
        self._nodes.append(node)
        return output

    def reshape(self, tensor: str, *shape: int) -> str:
        """Reshape `tensor`. In `shape`, 0 copies the input's dimension and -1 is inferred."""
        return self.add_node("Reshape", tensor, np.array(shape, np.int64))

    def slice(self, tensor: str, axis: int, start: int, stop: int = 2**31) -> str:
        return self.add_node(
            "Slice", tensor, *(np.array([n], np.int64) for n in (start, stop, axis))
        )

    def prepend_tokens(self, prefix: Array, tokens: str) -> str:
        """Put `prefix` (1, count, channels) before each sequence in the batch `tokens`."""
        batch_size = self.add_node("Shape", tokens, end=1)
        shape = self.add_node("Concat", batch_size, np.ones(2, np.int64), axis=0)
        return self.add_node("Concat", self.add_node("Expand", prefix, shape), tokens, axis=1)

    def get_affine(self, name: str) -> tuple[Array, Array]:
        """Return the weight (outputs, inputs) and bias of a linear or 1×1 convolution layer."""
        weight = self.weights[f"{name}.weight"]
        return weight.reshape(len(weight), -1), self.weights[f"{name}.bias"]

    def apply_affine(self, tensor: str, weight: Array, bias: Array, exact: bool = False) -> str:
        """Compute ``tensor @ weight.T + bias``; in float32 if `exact`."""
        if exact or not self.quantized:
            return self.add_node("Add", self.add_node("MatMul", tensor, weight.T), bias)
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _MAX_QUANTIZED_WEIGHT
        integers = np.rint(weight.T / scale).astype(np.int8)
        return self.add_node("DynamicQuantizeMatMul", tensor, integers, scale, "", bias)

    def apply_linear(self, tensor: str, name: str, exact: bool = False) -> str:
        return self.apply_affine(tensor, *self.get_affine(name), exact=exact)

    def apply_layer_norm(self, tensor: str, name: str, epsilon: float = 1e-6) -> str:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.add_node("LayerNormalization", tensor, weight, bias, epsilon=epsilon)

    def project_qkv(self, tensor: str, name: str) -> list[str]:
        """Return the query, key and value of a layer that stores their weights concatenated."""
        weights, biases = (np.split(part, 3) for part in self.get_affine(name))
        return [self.apply_affine(tensor, *part) for part in zip(weights, biases, strict=True)]

    def serialize(self, outputs: Mapping[str, str]) -> bytes:
        """Return the ONNX file's bytes. `outputs` maps each output's name to its tensor."""
        from onnx import TensorProto, helper

        nodes = [helper.make_node("Identity", [tensor], [name]) for name, tensor in outputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(
            [*self._nodes, *nodes], "network", self._inputs, results, self._constants
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _get_name(self, operand: Operand) -> str:
        from onnx import numpy_helper

        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self._constants)}"
        array = operand.astype(np.float32) if operand.dtype.kind == "f" else operand
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name
