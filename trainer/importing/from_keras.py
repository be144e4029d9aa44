"""A user's Sequential or functional Keras model as our layers."""

import os
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.extras import needs_extra
from trainer.importing.activations import PLAIN, clip, elu, prelu
from trainer.importing.traced import Traced, UnsupportedError, arithmetic, concatenate

NO_EFFECT = (
    *("Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout", "GaussianNoise"),
    *("Identity", "ActivityRegularization"),
)
# These only move or repeat cells.
MOVES = (
    *("Flatten", "Reshape", "Permute", "Cropping1D", "UpSampling1D", "RepeatVector"),
    *("GetItem", "Transpose", "Swapaxes", "Moveaxis", "ExpandDims", "Squeeze"),
)
TORCH_NAMES = {"absolute": "abs", "negative": "neg", "hardsilu": "hardswish"}
KERAS_LEAKY_SLOPE = 0.2
ARITHMETIC = {
    "Add": "add",
    "Subtract": "sub",
    "Multiply": "mul",
    "Divide": "div",
    "TrueDivide": "div",
    "Power": "pow",
}


class KerasSource:
    def __init__(self, model: Any) -> None:
        if len(getattr(model, "inputs", None) or []) != 1:
            raise UnsupportedError("a Keras model that is subclassed, is not built or has several inputs")
        self.model = model
        ends = [tensor._keras_history.operation.name for tensor in model.outputs]
        self.output_names = ["output"] if len(ends) == 1 else ends

    def rebuild(self, x: Traced) -> dict[str, Traced]:
        return dict(zip(self.output_names, _model(self.model, [x]), strict=True))

    def predict(self, inputs: Floats) -> dict[str, Floats]:
        import keras

        outputs = keras.tree.flatten(self.model(inputs.astype(np.float32), training=False))
        return {
            name: keras.ops.convert_to_numpy(out).astype(np.float64).reshape(len(inputs), -1)
            for name, out in zip(self.output_names, outputs, strict=True)
        }


def _model(model: Any, inputs: list[Traced]) -> list[Traced]:
    import keras

    known = dict(zip(map(id, model.inputs), inputs, strict=True))

    def traced(tensor: Any) -> Any:
        if not isinstance(tensor, keras.KerasTensor):
            return tensor
        if id(tensor) not in known:
            # Keras has no public way from a tensor to the call that made it.
            layer, call_index, _ = tensor._keras_history
            call = layer._inbound_nodes[call_index]
            sources = [traced(each) for each in keras.tree.flatten(call.arguments.args) or call.input_tensors]
            try:
                if isinstance(layer, keras.Model):
                    results = _model(layer, sources)
                elif type(layer).__name__ in MOVES:
                    results = [_moved(layer, sources[0], call.arguments)]
                else:
                    results = [_layer(layer, sources)]
            except UnsupportedError as error:
                raise UnsupportedError(f'{error.what}, in "{layer.name}"') from None
            known.update(zip(map(id, call.output_tensors), results, strict=True))
        return known[id(tensor)]

    return [traced(tensor) for tensor in model.outputs]


def _moved(layer: Any, x: Traced, arguments: Any) -> Traced:
    import keras

    def move(cells: Floats) -> Any:
        # `call` skips the layer's own cast, which in mixed precision would round the cells' numbers.
        numbers = keras.ops.convert_to_tensor(cells, "float32")
        return keras.ops.convert_to_numpy(layer.call(numbers, *arguments.args[1:]))

    return x.moved(move)


def _layer(layer: Any, sources: list[Any]) -> Traced:
    x, kind = sources[0], type(layer).__name__
    values = {weight.name: weight.numpy() for weight in getattr(layer, "weights", [])}
    if getattr(layer, "data_format", None) == "channels_first":
        raise UnsupportedError(f'a {kind} with data_format="channels_first"')
    match kind:
        case "Dense":
            return _activation(x.dense(values["kernel"].T, values.get("bias")), layer.activation)
        case "Conv1D" | "DepthwiseConv1D" | "SeparableConv1D" | "Conv1DTranspose":
            return _activation(_convolution(layer, x, values), layer.activation)
        case "MaxPooling1D" | "AveragePooling1D":
            (kernel,), (stride,) = layer.pool_size, layer.strides
            padding = x.same_padding(kernel, stride) if layer.padding == "same" else (0, 0)
            return x.pool("max" if "Max" in kind else "average", kernel, stride, padding)
        case "GlobalMaxPooling1D" | "GlobalAveragePooling1D":
            return x.reduce("max" if "Max" in kind else "average", 1, layer.keepdims)
        case "Mean" | "Sum" | "Max":
            return x.reduce("average" if kind == "Mean" else kind.lower(), layer.axis or 0, layer.keepdims)
        case "TimeDistributed" if type(layer.layer).__name__ == "Dense":
            return _layer(layer.layer, sources)
        case "ZeroPadding1D":
            return x.pad([(0, 0), layer.padding, (0, 0)])
        case "Activation":
            return _activation(x, layer.activation)
        case "ReLU" if not layer.threshold:
            x = x.leaky_relu(layer.negative_slope) if layer.negative_slope else x.activation("relu")
            return clip(x, high=layer.max_value)
        case "ReLU":
            raise UnsupportedError("a ReLU with a threshold")
        case "ELU" | "Elu":
            return elu(x, layer.alpha)
        case "PReLU":
            return prelu(x, values["alpha"])
        case "Softmax":
            return x.across("softmax", layer.axis)
        case "LeakyReLU":
            return x.leaky_relu(layer.negative_slope)
        case "Rescaling":
            return x.scaled(layer.scale, layer.offset)
        case "Normalization":
            mean, spread = np.asarray(layer.mean), np.maximum(np.sqrt(np.asarray(layer.variance)), 1e-7)
            return x.scaled(spread, mean) if layer.invert else x.scaled(1 / spread, -mean / spread)
        case "BatchNormalization":
            shape = [-1 if axis == layer.axis % len(x.shape) else 1 for axis in range(len(x.shape))]
            values = {name: each.reshape(shape) for name, each in values.items()}
            x = x.normalised(values["moving_mean"], values["moving_variance"], layer.epsilon)
            return x.scaled(values.get("gamma"), values.get("beta"))
        case "LayerNormalization":
            return x.across("layer_norm", layer.axis).scaled(values.get("gamma"), values.get("beta"))
        case "Concatenate":
            return concatenate(sources, layer.axis)
        case "Average":
            return reduce(partial(arithmetic, "add"), sources).scaled(1 / len(sources))
        case _ if (name := _torch_name(kind)) in PLAIN:
            return PLAIN[name](x)
        case _ if kind in ARITHMETIC:
            return reduce(partial(arithmetic, ARITHMETIC[kind]), sources)
        case _ if kind in NO_EFFECT:
            return x
    raise UnsupportedError(f"the layer {kind}")


def _convolution(layer: Any, x: Traced, values: dict[str, Any]) -> Traced:
    kind, bias = type(layer).__name__, values.get("bias")
    (kernel,), (stride,), (dilation,) = layer.kernel_size, layer.strides, layer.dilation_rate
    overhang = (kernel - 1) * dilation
    if kind == "Conv1DTranspose":
        first = max(overhang + 1 - stride, 0) // 2 if layer.padding == "same" else 0
        steps = layer.compute_output_shape(x.shape)[1]
        return x.transposed_conv(values["kernel"].transpose(1, 0, 2), bias, stride, dilation, first, steps)
    paddings = {"valid": (0, 0), "causal": (overhang, 0), "same": x.same_padding(kernel, stride, dilation)}
    settings = (stride, dilation, paddings[layer.padding])
    if kind == "Conv1D":
        return x.conv(values["kernel"].transpose(2, 0, 1), bias, *settings)
    if kind == "DepthwiseConv1D":
        return x.conv(values["kernel"].reshape(kernel, -1).T[:, :, None], bias, *settings)
    x = x.conv(values["depthwise_kernel"].reshape(kernel, -1).T[:, :, None], None, *settings)
    return x.conv(values["pointwise_kernel"].transpose(2, 0, 1), bias)


def _activation(x: Traced, function: Any) -> Traced:
    if not hasattr(function, "__name__"):  # a layer, such as LeakyReLU(0.1)
        return _layer(function, [x])
    match function.__name__:
        case "linear":
            return x
        case "leaky_relu":
            return x.leaky_relu(KERAS_LEAKY_SLOPE)
        case "elu":
            return elu(x)
        case "softmax" | "log_softmax" as name:
            return x.across(name, -1)
        case name if _torch_name(name) in PLAIN:
            return PLAIN[_torch_name(name)](x)
    raise UnsupportedError(f'the activation "{function.__name__}"')


def _torch_name(name: str) -> str:
    name = name.lower().replace("_", "")
    return TORCH_NAMES.get(name, name)


def load_keras(path: Path) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with needs_extra("tensorflow"):
        import keras
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # Keras, zipfile and h5py each raise their own
        raise SpanwatchError(f"{path}: Keras cannot load it: {str(error).splitlines()[0]}") from error
