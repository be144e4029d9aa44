"""A layer list as an ONNX file."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from converters.graph import NARROW_WEIGHT_LEVELS, NORM_FLOOR, Graph, Grid, Layer, Sliding
from converters.joined_steps import with_steps_joined
from edge_runtime.models.manifest import Precision

OPSET, IR_VERSION = 20, 9
# Activations are unsigned, because ONNX Runtime computes signed ones in float.
UNSIGNED_SHIFT = 128
ROW_OPS = ("columns", "concat", "softmax", "log_softmax", "unit_norm")
"""Functions that mind the order of a row. The others work cell by cell."""
SIMPLE_OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "add": ("Add", {}),
    "mul": ("Mul", {}),
    "concat": ("Concat", {"axis": 1}),
    "relu": ("Relu", {}),
    "tanh": ("Tanh", {}),
    "sigmoid": ("Sigmoid", {}),
    "gelu": ("Gelu", {}),
    "elu": ("Elu", {}),
    "log_softmax": ("LogSoftmax", {"axis": 1}),
}


def to_onnx(graph: Graph, precision: Precision = "int8") -> bytes:
    """INT8 is in the QDQ form, which ONNX Runtime fuses into integer kernels."""
    return (_QdqWriter if precision == "int8" else _FloatWriter)(graph, precision).write()


def to_gpu_onnx(graph: Graph) -> bytes:
    """The INT8 model with its rounding spelt out in float: TensorRT takes no asymmetric QDQ."""
    return _RoundingWriter(graph, "int8").write()


class _Tensor(NamedTuple):
    """A layer's output: rows x width or, if it has `channels`, rows x channels x steps."""

    name: str
    channels: int | None = None


class _FloatWriter:
    """A sequence stays in the shape that ONNX slides along until a layer needs it as a row."""

    port_type = TensorProto.FLOAT

    def __init__(self, graph: Graph, precision: Precision) -> None:
        self.graph = graph
        self.precision = precision
        self.tensors: list[_Tensor] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[object, TensorProto] = {}

    def write(self) -> bytes:
        for name, layer in zip(self.graph.tensor_names(), self.graph.layers, strict=True):
            self.tensors.append(_Tensor(self.taken(name)) if layer.op == "input" else self.layer(layer))
        for name, end in self.graph.outputs.items():
            self.nodes.append(helper.make_node("Identity", [self.given(self.shaped(end.layer))], [name]))
        inputs, outputs = (
            [
                helper.make_tensor_value_info(name, self.port_type, ["rows", len(end.offset)])
                for name, end in ends
            ]
            for ends in (self.graph.inputs.items(), self.graph.outputs.items())
        )
        model = helper.make_model(
            helper.make_graph(self.nodes, "spanwatch", inputs, outputs, list(self.constants.values())),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="Spanwatch",
        )
        onnx.checker.check_model(model)
        return model.SerializeToString()

    def layer(self, layer: Layer) -> _Tensor:
        source = layer.sources[0]
        if layer.op == "dense":
            return _Tensor(self.dense(layer, self.shaped(source)))
        if layer.sliding:
            steps = self.shaped(source, layer.sliding.channels)
            if layer.weights is not None:
                return _Tensor(self.product(layer, steps), len(layer.weights))
            pooled = self.node("MaxPool", steps, **_sliding_attributes(layer.sliding))
            return _Tensor(pooled, layer.sliding.channels)
        if layer.op == "mean":
            means = self.node("GlobalAveragePool", self.decode(self.shaped(source, layer.width), source))
            return _Tensor(self.finish(layer, means), layer.width)
        if (length := layer.transposes) and layer.width == self.graph.layers[source].width:
            channels = layer.width // length
            return _Tensor(self.reshape(self.shaped(source), channels, length), channels)
        is_broadcast = any(self.graph.layers[index].width != layer.width for index in layer.sources)
        kept = None if layer.op in ROW_OPS or is_broadcast else self.tensors[max(layer.sources)].channels
        values = [self.decode(self.shaped(index, kept), index) for index in layer.sources]
        return _Tensor(self.finish(layer, self.function(layer, values)), kept)

    def shaped(self, layer_index: int, channels: int | None = None) -> str:
        """That layer's output as rows, or as a sequence of so many channels.

        ONNX Runtime's integer kernels work step by step, as our rows lie, so it cancels these swaps.
        """
        (name, held), width = self.tensors[layer_index], self.graph.layers[layer_index].width
        if held == channels:
            return name
        if held:
            name = self.node("Transpose", name, perm=[0, 2, 1])
        if channels:
            return self.node("Transpose", self.reshape(name, width // channels, channels), perm=[0, 2, 1])
        return self.reshape(name, width)

    def finish(self, layer: Layer, values: str) -> str:
        return self.encode(self.node("Relu", values) if layer.relu else values, layer.grid)

    def product(self, layer: Layer, source: str) -> str:
        values = self.decode(source, layer.sources[0])
        return self.finish(layer, self.multiply(layer, values, *self.parameters(layer)))

    def multiply(self, layer: Layer, *inputs: str) -> str:
        if layer.sliding is None:
            return self.node("Gemm", *inputs, transB=1)
        return self.node("Conv", *inputs, group=layer.sliding.groups, **_sliding_attributes(layer.sliding))

    def function(self, layer: Layer, values: list[str]) -> str:
        match layer.op:
            case "requantize":
                return self.node("Mul", values[0], self.one())
            case "columns":
                return self.node("Gather", values[0], self.constant(layer.columns), axis=1)
            case "leaky_relu":
                return self.node("LeakyRelu", values[0], alpha=layer.slope)
            case "softmax":
                # Spelt out, or ONNX Runtime would fuse it into a coarser integer kernel.
                return self.node("Exp", self.node("LogSoftmax", values[0], axis=1))
            case "unit_norm":
                axes = self.constant(np.array([1], np.int64))
                centred = self.node("Sub", values[0], self.node("ReduceMean", values[0], axes))
                length = self.node("Max", self.node("ReduceL2", centred, axes), self.scalar(NORM_FLOOR))
                return self.node("Div", centred, length)
        operator, attributes = SIMPLE_OPERATORS[layer.op]
        return self.node(operator, *values, **attributes)

    def dense(self, layer: Layer, source: str) -> str:
        assert layer.weights is not None
        units, inputs = layer.weights.shape
        if layer.width > units:
            source = self.reshape(source, inputs)
        result = self.product(layer, source)
        return self.reshape(result, layer.width) if layer.width > units else result

    def parameters(self, layer: Layer) -> list[str]:
        assert layer.weights is not None and layer.bias is not None
        arrays = (_arranged(layer, layer.weights), layer.bias)
        if self.precision == "fp32":
            return [self.constant(array) for array in arrays]
        return [self.as_float(self.constant(array.astype(np.float16))) for array in arrays]

    def taken(self, name: str) -> str:
        return name

    def given(self, name: str) -> str:
        return name

    def decode(self, name: str, layer_index: int) -> str:
        return name

    def encode(self, name: str, grid: Grid | None) -> str:
        return name

    def one(self) -> str:
        return self.scalar(1)

    def reshape(self, name: str, *shape: int) -> str:
        return self.node("Reshape", name, self.constant(np.array([-1, *shape], np.int64)))

    def as_float(self, name: str) -> str:
        return self.node("Cast", name, to=TensorProto.FLOAT)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"node:{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def constant(self, values: Any) -> str:
        key = (values.dtype.name, values.shape, values.tobytes())
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(values, f"constant:{len(self.constants)}")
        return self.constants[key].name

    def scalar(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))


class _QdqWriter(_FloatWriter):
    port_type = TensorProto.UINT8

    def layer(self, layer: Layer) -> _Tensor:
        return super().layer(with_steps_joined(layer, self.graph.layers[layer.sources[0]].width))

    def parameters(self, layer: Layer) -> list[str]:
        """The fast kernels take only signed weights, which must not overflow on any processor."""
        codes = self.graph.dense_codes(layer)
        units = len(codes.bias)
        is_depthwise = layer.sliding is not None and layer.sliding.is_depthwise(units)
        is_signed = is_depthwise or np.abs(codes.weights).max() <= NARROW_WEIGHT_LEVELS
        shift, kind = (0, np.int8) if is_signed else (UNSIGNED_SHIFT, np.uint8)
        shifted = (_arranged(layer, codes.weights).astype(np.int16) + shift).astype(kind)
        weights = (shifted, codes.weight_steps, np.full(units, shift, kind))
        bias = (codes.bias, codes.bias_steps, np.zeros(units, np.int32))
        return [
            self.node("DequantizeLinear", *map(self.constant, arrays), axis=0) for arrays in (weights, bias)
        ]

    def decode(self, name: str, layer_index: int) -> str:
        return self.node("DequantizeLinear", name, *self.grid_constants(self.graph.grid(layer_index)))

    def encode(self, name: str, grid: Grid | None) -> str:
        assert grid is not None
        return self.node("QuantizeLinear", name, *self.grid_constants(grid))

    def one(self) -> str:
        # A plain 1 would be optimised away, and the two roundings around it merged into one.
        return self.node(
            "DequantizeLinear", self.constant(np.ones(1, np.uint8)), *self.grid_constants(Grid(1, -128))
        )

    def grid_constants(self, grid: Grid) -> list[str]:
        return [self.scalar(grid.step), self.constant(np.array(grid.zero_code + UNSIGNED_SHIFT, np.uint8))]


class _RoundingWriter(_FloatWriter):
    """Codes travel between layers as floats, and are uint8 only at the ports."""

    port_type = TensorProto.UINT8

    def taken(self, name: str) -> str:
        return self.as_float(name)

    def given(self, name: str) -> str:
        return self.node("Cast", name, to=TensorProto.UINT8)

    def product(self, layer: Layer, source: str) -> str:
        """Sums whole numbers, which is exact. A near-tie would otherwise round apart from the engines."""
        assert layer.grid is not None
        codes, zero_code = self.graph.dense_codes(layer), self.graph.grid(layer.sources[0]).zero_code
        sums = self.multiply(
            layer,
            self.node("Sub", source, self.scalar(zero_code + UNSIGNED_SHIFT)),
            self.as_float(self.constant(_arranged(layer, codes.weights))),
            self.constant(codes.bias.astype(np.float32)),
        )
        # Without this, ONNX Runtime would fold the multipliers into the weights.
        sums = self.node("Round", sums)
        per_unit = codes.bias_steps / np.float32(layer.grid.step)
        multipliers = self.constant(per_unit[:, None] if layer.sliding else per_unit)
        steps = self.node("Mul", self.node("Relu", sums) if layer.relu else sums, multipliers)
        return self.rounded(steps, layer.grid)

    def decode(self, name: str, layer_index: int) -> str:
        grid = self.graph.grid(layer_index)
        centred = self.node("Sub", name, self.scalar(grid.zero_code + UNSIGNED_SHIFT))
        return self.node("Mul", centred, self.scalar(grid.step))

    def encode(self, name: str, grid: Grid | None) -> str:
        assert grid is not None
        return self.rounded(self.node("Div", name, self.scalar(grid.step)), grid)

    def rounded(self, steps: str, grid: Grid) -> str:
        codes = self.node("Add", self.node("Round", steps), self.scalar(grid.zero_code + UNSIGNED_SHIFT))
        return self.node("Clip", codes, self.scalar(0), self.scalar(255))


def _arranged(layer: Layer, weights: NDArray[Any]) -> NDArray[Any]:
    """A convolution's weights are filters x channels x kernel in ONNX."""
    if layer.sliding is None:
        return weights
    return weights.reshape(len(weights), layer.sliding.kernel, -1).transpose(0, 2, 1)


def _sliding_attributes(sliding: Sliding) -> dict[str, Any]:
    return {
        "kernel_shape": [sliding.kernel],
        "strides": [sliding.stride],
        "dilations": [sliding.dilation],
        "pads": [sliding.before, sliding.after],
    }
