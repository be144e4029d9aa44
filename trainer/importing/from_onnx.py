"""A user's ONNX model as our layers."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from edge_runtime.models.engines import onnx_session
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from trainer.importing.activations import PLAIN, clip, elu, hard_sigmoid, prelu
from trainer.importing.traced import Traced, UnsupportedError, arithmetic, concatenate

REDUCTIONS = {"ReduceMean": "average", "ReduceSum": "sum", "ReduceMax": "max"}
MOVES = ("Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Expand", "Tile", "Identity")
FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


class _HalfGelu(NamedTuple):
    """1 + erf(x / sqrt 2), which awaits its product with x. Before opset 20, a GELU is spelt so."""

    x: Traced


class OnnxSource:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, graph = model, model.graph
        self.stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        inputs = [port for port in graph.input if port.name not in self.stored]
        if len(inputs) != 1:
            raise UnsupportedError(f"an ONNX model with {len(inputs)} inputs")
        self.input = inputs[0]
        self.output_names = ["output"] if len(graph.output) == 1 else [port.name for port in graph.output]
        try:
            self.session = onnx_session(model.SerializeToString(), "cpu")
        except SpanwatchError:
            raise
        except Exception as error:  # ONNX Runtime's error classes share no narrower base
            raise SpanwatchError(f"ONNX Runtime cannot load the model: {error}") from error

    def rebuild(self, x: Traced) -> dict[str, Traced]:
        values: dict[str, Any] = {**self.stored, self.input.name: x, "": None}
        for node in self.model.graph.node:
            try:
                results = self._node(node, [values[name] for name in node.input])
            except UnsupportedError as error:
                raise UnsupportedError(f'{error.what}, at the node "{node.name or node.output[0]}"') from None
            values.update(zip(node.output, results, strict=False))
        return dict(
            zip(self.output_names, (values[port.name] for port in self.model.graph.output), strict=True)
        )

    def predict(self, inputs: Floats) -> dict[str, Floats]:
        kind = self.input.type.tensor_type
        inputs = inputs.astype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
        # An export without dynamic axes takes only the batch of its example.
        rows = (kind.shape.dim[0].dim_value if kind.shape.dim else 0) or len(inputs)
        filled = np.resize(inputs, (-(-len(inputs) // rows), rows, *inputs.shape[1:]))
        runs = [self.session.run(None, {self.input.name: batch}) for batch in filled]
        return {
            name: np.vstack([np.reshape(part, (rows, -1)) for part in parts])[: len(inputs)].astype(
                np.float64
            )
            for name, parts in zip(self.output_names, zip(*runs, strict=True), strict=True)
        }

    def _node(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        if any(isinstance(each, _HalfGelu) for each in inputs):
            return [_rest_of_gelu(node.op_type, inputs)]
        if not any(isinstance(each, Traced) for each in inputs):
            return self._evaluate(node, inputs)
        x, *constants = inputs
        if node.op_type == "Shape":
            return self._evaluate(node, [x.gain])
        only_moves = not any(isinstance(each, Traced) for each in constants)
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        resizing = options.get("mode", b"nearest") if node.op_type == "Resize" else None
        if only_moves and (node.op_type in (*MOVES, "Split") or resizing == b"nearest"):
            return list(x.moved(lambda cells: self._evaluate(node, [cells, *constants])))
        if only_moves and resizing == b"linear":
            return [x.interpolated(lambda cells: self._evaluate(node, [cells, *constants])[0])]
        if not only_moves and node.op_type not in ("Add", "Sub", "Mul", "Div", "Pow", "Concat"):
            raise UnsupportedError(f"a {node.op_type} of two computed values")
        return [_operator(node.op_type, inputs, options)]

    def _evaluate(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        opsets = {each.domain: each.version for each in self.model.opset_import}
        taken, made = [
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
            for names in (node.input, node.output)
        ]
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        return list(
            ReferenceEvaluator(helper.make_graph([node], "one", taken, made), opsets).run(None, given)
        )


def _rest_of_gelu(kind: str, inputs: list[Any]) -> _HalfGelu | Traced:
    half, other = (inputs[0], inputs[-1]) if isinstance(inputs[0], _HalfGelu) else (inputs[-1], inputs[0])
    if kind == "Add" and isinstance(other, np.ndarray) and (other == 1).all():
        return half
    if kind != "Mul" or not isinstance(other, Traced) or other.signal != half.x.signal:
        raise UnsupportedError("an Erf that is no part of a GELU")
    return half.x.activation("gelu").scaled(2 * other.gain / half.x.gain)


def _operator(kind: str, inputs: list[Any], options: dict[str, Any]) -> _HalfGelu | Traced:
    optional: list[Any] = [None] * 4
    x, first, second, third, fourth = (inputs + optional)[:5]
    match kind:
        case "Add" | "Sub" | "Mul" | "Div" | "Pow":
            return arithmetic(kind.lower(), x, first)
        case "Concat":
            return concatenate(inputs, options["axis"])
        case "Reshape":
            return x.reshape([length or x.shape[axis] for axis, length in enumerate(first.tolist())])
        case "MatMul" if first.ndim == 2:
            return x.dense(first.T, None)
        case "Gemm" if not options.get("transA"):
            bias = None if second is None else options.get("beta", 1) * second.ravel()
            return x.dense(options.get("alpha", 1) * (first if options.get("transB") else first.T), bias)
        case "Conv" | "ConvTranspose" | "MaxPool" | "AveragePool":
            return _sliding(kind, x, first, second, options)
        case "GlobalAveragePool" | "GlobalMaxPool":
            return x.reduce("max" if "Max" in kind else "average", range(2, len(x.shape)), keep=True)
        case _ if kind in REDUCTIONS:
            axes = options.get("axes", 0 if first is None else first)
            return x.reduce(REDUCTIONS[kind], axes, bool(options.get("keepdims", 1)))
        case "BatchNormalization":
            gain, shift, mean, variance = (
                each.reshape(-1, *[1] * (len(x.shape) - 2)) for each in (first, second, third, fourth)
            )
            return x.normalised(mean, variance, options.get("epsilon", 1e-5)).scaled(gain, shift)
        case "LayerNormalization":
            axes = range(options.get("axis", -1) % len(x.shape), len(x.shape))
            return x.across("layer_norm", axes).scaled(first, second)
        case "Pad" if third is None:
            widths = np.reshape(options.get("pads", first), (2, -1)).T
            value = options.get("value", 0.0) if second is None else second.item()
            return x.pad(widths, options.get("mode", b"constant").decode(), value)
        case "Softmax" | "LogSoftmax":
            return x.across("softmax" if kind == "Softmax" else "log_softmax", options.get("axis", -1))
        case "LeakyRelu":
            return x.leaky_relu(options.get("alpha", 0.01))
        case "PRelu":
            return prelu(x, first)
        case "Elu":
            return elu(x, options.get("alpha", 1.0))
        case "Clip":
            return clip(x, options.get("min", first), options.get("max", second))
        case "HardSigmoid":
            return hard_sigmoid(x, options.get("alpha", 0.2), options.get("beta", 0.5))
        case "Erf":
            return _HalfGelu(x.scaled(np.sqrt(2)))
        case _ if kind.lower() in PLAIN:
            return PLAIN[kind.lower()](x)
        case "Cast" if options["to"] in FLOAT_TYPES:
            return x
        case "Dropout":
            return x
    raise UnsupportedError(f"the operator {kind}")


def _sliding(kind: str, x: Traced, weights: Any, bias: Any, options: dict[str, Any]) -> Traced:
    """Exports from TensorFlow slide along an image of one line."""
    kernels = options.get("kernel_shape") or weights.shape[2:]
    along = int(np.argmax(x.shape[2:]))
    pads = np.reshape(options.get("pads", [0, 0] * len(kernels)), (2, -1))
    if x.shape[1] * x.shape[2 + along] != x.columns.size or np.delete(pads, along, 1).any():
        raise UnsupportedError(f"a {len(kernels)}-D {kind}")
    steps = x.reshape((1, x.shape[1], -1)).swapped()
    kernel, padding = kernels[along], pads[:, along].tolist()
    stride, dilation = (options.get(name, [1] * len(kernels))[along] for name in ("strides", "dilations"))
    automatic = options.get("auto_pad", b"").startswith(b"SAME")
    if automatic:
        padding = steps.same_padding(kernel, stride, dilation)[
            :: -1 if b"LOWER" in options["auto_pad"] else 1
        ]
    if kind == "Conv":
        filters = weights.reshape(*weights.shape[:2], -1).transpose(0, 2, 1)
        result = steps.conv(filters, bias, stride, dilation, padding)
    elif kind == "ConvTranspose":
        if automatic or "output_shape" in options or options.get("group", 1) > 1:
            raise UnsupportedError("a ConvTranspose with groups, auto_pad or output_shape")
        length = (steps.shape[1] - 1) * stride + (kernel - 1) * dilation + 1 - sum(padding)
        length += options.get("output_padding", [0] * len(kernels))[along]
        filters = weights.reshape(*weights.shape[:2], -1).transpose(1, 2, 0)
        result = steps.transposed_conv(filters, bias, stride, dilation, padding[0], length)
    elif dilation > 1:
        raise UnsupportedError(f"a {kind} with dilation")
    else:
        ceil, counts_padding = (bool(options.get(name)) for name in ("ceil_mode", "count_include_pad"))
        result = steps.pool(kind.removesuffix("Pool").lower(), kernel, stride, padding, ceil, counts_padding)
    return result.swapped().reshape(
        (1, result.shape[2], *(-1 if at == along else 1 for at in range(len(kernels))))
    )


def load_onnx(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path)
    except Exception as error:  # protobuf and ONNX each raise their own
        raise SpanwatchError(f"{path}: this is not an ONNX model: {error}") from error
