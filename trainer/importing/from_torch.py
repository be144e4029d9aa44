"""A user's torch module as our layers, found by tracing its `forward`."""

import copy
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx, nn

from converters.graph import LEAKY_SLOPE
from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError
from trainer.importing.activations import PLAIN, clip, elu, prelu
from trainer.importing.traced import Traced, UnsupportedError, arithmetic, concatenate, named

ACTIVATION_MODULES: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
}
# In evaluation, these change nothing.
NO_EFFECT = (
    "dropout",
    "dropout1d",
    "dropout2d",
    "alphadropout",
    "identity",
    "float",
    "to",
    "type_as",
    "contiguous",
    "clone",
    "detach",
)
ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "truediv": "div", "pow": "pow"}
REDUCTIONS = {"mean": "average", "sum": "sum", "amax": "max", "max": "max"}
# These only move or repeat cells.
MOVES = (
    *("flatten", "unflatten", "squeeze", "unsqueeze", "transpose", "swapaxes", "permute", "movedim"),
    *("getitem", "expand", "repeat", "repeat_interleave", "flip", "narrow", "select"),
    *("chunk", "split", "unbind", "reflectionpad1d", "replicationpad1d", "circularpad1d"),
)
PADDING_MODES = {"zeros": "constant", "replicate": "edge", "circular": "wrap"}
POOLS: dict[str, type[nn.Module]] = {
    "avg_pool1d": nn.AvgPool1d,
    "adaptive_avg_pool1d": nn.AdaptiveAvgPool1d,
    "adaptive_max_pool1d": nn.AdaptiveMaxPool1d,
    "max_pool1d": nn.MaxPool1d,
}
LAYERS = "torch.nn.modules"
AS_ONNX = "Export it with torch.onnx.export, and convert that file."


class TorchSource:
    def __init__(self, module: nn.Module) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            raise SpanwatchError(f"a TorchScript module cannot be converted. {AS_ONNX}")
        self.module = _copied(module).cpu().float().eval()

    @torch.no_grad()
    def rebuild(self, x: Traced) -> dict[str, Traced]:
        # A bare layer is traced into its tensors unless something holds it.
        holder = nn.Sequential(self.module)
        try:
            traced = fx.GraphModule(holder, _Tracer().trace(holder))
        except Exception as error:  # the user's forward may raise anything
            raise SpanwatchError(
                f"torch.fx cannot trace this model's forward() ({error}). {AS_ONNX}"
            ) from error
        return named(_Rebuilder(traced).run(x), Traced)

    @torch.no_grad()
    def predict(self, inputs: Floats) -> dict[str, Floats]:
        outputs = named(self.module(torch.tensor(inputs, dtype=torch.float32)), Tensor)
        return {name: values.double().numpy().reshape(len(inputs), -1) for name, values in outputs.items()}


def _copied(module: nn.Module) -> nn.Module:
    """`weight_norm` leaves a computed weight on its layer, which cannot be copied while it has a gradient."""
    computed = [
        each for layer in module.modules() for each in vars(layer).values() if isinstance(each, Tensor)
    ]
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in computed})


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        """A subclass that keeps its layer's `forward`, such as one that only sets defaults, is that layer."""
        return type(m).forward.__module__.startswith("torch.nn.") and not isinstance(m, nn.Sequential)


class _Maxima(NamedTuple):
    """What torch's `max` gives, without the indices."""

    values: Traced
    indices: None = None


class _Rebuilder(fx.Interpreter):
    """Runs a traced `forward`, adding a layer for each call. Constants are simply computed."""

    def __init__(self, traced: fx.GraphModule) -> None:
        super().__init__(traced)
        self.extra_traceback = False

    def run_node(self, n: fx.Node) -> Any:
        """Whoever reads a tensor after a call that works in place sees the change."""
        result = super().run_node(n)
        called = self.fetch_attr(str(n.target)) if n.op == "call_module" else None
        name = "" if called else getattr(n.target, "__name__", str(n.target))
        is_marked = n.kwargs.get("inplace") or getattr(called, "inplace", False)
        in_place = is_marked or (name.endswith("_") and not name.endswith("__"))
        if in_place and n.all_input_nodes and isinstance(before := self.env[n.all_input_nodes[0]], Traced):
            self.env.update({node: result for node, value in self.env.items() if value is before})
        return result

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        if not _holds_traced(args):
            return super().call_module(target, args, kwargs)
        return _module(self.fetch_attr(target), args[0])

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        picks = target.__name__ in ("getitem", "getattr") and isinstance(args[0], tuple | list)
        if picks or not _holds_traced([*args, *kwargs.values()]):
            return super().call_function(target, args, kwargs)
        if not args:
            first, *others = kwargs
            args, kwargs = [kwargs[first]], {key: kwargs[key] for key in others}
        return _function(target.__name__.rstrip("_"), target, args, kwargs)

    def call_method(self, target: Any, args: Any, kwargs: Any) -> Any:
        if not _holds_traced(args):
            return super().call_method(target, args, kwargs)
        return _function(target.rstrip("_"), getattr(Tensor, target), args, kwargs)


def _holds_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (isinstance(value, tuple | list) and any(map(_holds_traced, value)))


def _array(value: Any) -> Any:
    return value.detach().numpy() if isinstance(value, Tensor) else value


def _one(setting: Any) -> int:
    return int(np.ravel(setting)[0])


def _module(module: Any, x: Traced) -> Any:
    kind = next(each for each in type(module).__mro__ if each.__module__.startswith(LAYERS)).__name__
    weight, bias = (_array(getattr(module, name, None)) for name in ("weight", "bias"))
    match module:
        case nn.Linear():
            return x.dense(weight, bias)
        case nn.Conv1d():
            return _conv(x, weight, bias, module.stride, module.padding, module.dilation, module.padding_mode)
        case nn.ConvTranspose1d() if module.groups == 1:
            steps = module(torch.zeros(x.shape)).shape[2]
            settings = (module.stride[0], module.dilation[0], _one(module.padding), steps)
            return x.swapped().transposed_conv(weight.transpose(1, 2, 0), bias, *settings).swapped()
        case nn.MaxPool1d() | nn.AvgPool1d() | nn.AdaptiveAvgPool1d() | nn.AdaptiveMaxPool1d():
            return _pool(module, kind, x.swapped()).swapped()
        case nn.BatchNorm1d() if module.track_running_stats:
            last = x.swapped() if len(x.shape) == 3 else x
            last = last.normalised(_array(module.running_mean), _array(module.running_var), module.eps)
            return last.scaled(weight, bias).swapped() if len(x.shape) == 3 else last.scaled(weight, bias)
        case nn.LayerNorm():
            return x.across("layer_norm", range(-len(module.normalized_shape), 0)).scaled(weight, bias)
        case nn.LeakyReLU():
            return x.leaky_relu(module.negative_slope)
        case nn.PReLU():
            return prelu(x, weight.reshape(-1, *[1] * (len(x.shape) - 2)))
        case nn.ELU():
            return elu(x, module.alpha)
        case nn.Hardtanh():
            return clip(x, module.min_val, module.max_val)
        case nn.GLU():
            return _function("glu", module, [x, module.dim], {})
        case nn.Softmax() | nn.LogSoftmax():
            return x.across("softmax" if kind == "Softmax" else "log_softmax", module.dim or 1)
        case nn.ConstantPad1d():
            return _pad(x, module.padding, value=module.value)
        case nn.Upsample():
            return _resized(x, module.mode, module)
    if kind.lower() in (*PLAIN, *NO_EFFECT, *MOVES):
        return _function(kind.lower(), module, [x], {})
    raise UnsupportedError(f"the layer {kind}")


def _conv(
    x: Traced, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, mode: str = "zeros"
) -> Traced:
    overhang = _one(dilation) * (weight.shape[2] - 1)
    named_paddings = {"same": (overhang // 2, overhang - overhang // 2), "valid": (0, 0)}
    ends = named_paddings[padding] if isinstance(padding, str) else (_one(padding), _one(padding))
    x = x.pad([(0, 0), (0, 0), ends], PADDING_MODES.get(mode, mode))
    return x.swapped().conv(weight.transpose(0, 2, 1), bias, _one(stride), _one(dilation)).swapped()


def _pool(module: Any, name: str, x: Traced) -> Traced:
    kind = "max" if "Max" in name else "average"
    if getattr(module, "return_indices", False) or _one(getattr(module, "dilation", 1)) > 1:
        raise UnsupportedError(f"a {name} with dilation or return_indices")
    if name.startswith("Adaptive"):
        return x.adaptive_pool(kind, _one(module.output_size))
    kernel, stride, padding = map(
        _one, (module.kernel_size, module.stride or module.kernel_size, module.padding)
    )
    return x.pool(
        kind,
        kernel,
        stride,
        (padding, padding),
        module.ceil_mode,
        getattr(module, "count_include_pad", False),
    )


def _pad(x: Traced, pad: Any, mode: str = "constant", value: float | None = None) -> Traced:
    widths = [(0, 0)] * (len(x.shape) - len(pad) // 2) + np.reshape(pad, (-1, 2))[::-1].tolist()
    return x.pad(widths, PADDING_MODES.get(mode, mode), value or 0.0)


def _resized(x: Traced, mode: str, resize: Callable[[Tensor], Tensor]) -> Traced:
    if mode.startswith("nearest"):
        return x.moved(lambda cells: resize(torch.tensor(cells)))
    if mode != "linear":
        raise UnsupportedError(f'an interpolation with mode="{mode}"')
    return x.interpolated(lambda cells: resize(torch.tensor(cells)))


def _function(name: str, call: Callable[..., Any], arguments: Any, options: Any) -> Any:
    x, *others = arguments

    def given(position: int, key: str, default: Any = None) -> Any:
        return _array(others[position] if position < len(others) else options.get(key, default))

    match name:
        case "size":
            return x.shape if given(0, "dim") is None else x.shape[given(0, "dim")]
        case "getattr" if others[0] in ("shape", "dtype", "device"):
            return getattr(torch.zeros(x.shape), others[0])
        case "view" | "reshape":
            return x.reshape(np.ravel(others or options["shape"]).tolist())
        case "view_as" | "reshape_as":
            return x.reshape(others[0].shape)
        case "expand_as":
            return x.view(lambda cells: np.broadcast_to(cells, others[0].shape))
        case "leaky_relu":
            return x.leaky_relu(given(0, "negative_slope", LEAKY_SLOPE))
        case "softmax" | "log_softmax":
            return x.across(name, given(0, "dim") or 1)
        case "cat" | "concat" | "concatenate":
            return concatenate(x, given(0, "dim", options.get("axis", 0)))
        case "stack":
            axis = given(0, "dim", 0) % (len(x[0].shape) + 1)
            return concatenate([each.view(lambda cells: np.expand_dims(cells, axis)) for each in x], axis)
        case "elu":
            return elu(x, given(0, "alpha", 1.0))
        case "clamp" | "clip" if not _holds_traced(others):
            return clip(x, given(0, "min"), given(1, "max"))
        case "hardtanh":
            return clip(x, given(0, "min_val", -1.0), given(1, "max_val", 1.0))
        case "glu":
            values, gates = x.moved(lambda cells: np.split(cells, 2, given(0, "dim", -1)))
            return arithmetic("mul", values, gates.activation("sigmoid"))
        case "conv1d" if not _holds_traced(others):
            settings = (given(2, "stride", 1), given(3, "padding", 0), given(4, "dilation", 1))
            return _conv(x, given(0, "weight"), given(1, "bias"), *settings)
        case "matmul" | "mm" if not _holds_traced(others) and others[0].ndim == 2:
            return x.dense(given(0, "other").T, None)
        case "pad":
            return _pad(x, *others, **options)
        case "linear" if not _holds_traced(others):
            return x.dense(given(0, "weight"), given(1, "bias"))
        case "interpolate":
            return _resized(x, given(2, "mode", "nearest"), lambda cells: call(cells, *others, **options))
        case _ if name in POOLS:
            return _module(POOLS[name](*others, **options), x)
        case _ if name in REDUCTIONS and not _holds_traced(others):
            axes = given(0, "dim", options.get("axis", 0))
            result = x.reduce(REDUCTIONS[name], axes, given(1, "keepdim", False))
            return _Maxima(result) if name == "max" else result
        case _ if name in MOVES and not _holds_traced(others):
            return x.moved(lambda cells: call(torch.tensor(cells), *others, **options))
        case _ if name in ARITHMETIC and len(others) == 1 and not options:
            return arithmetic(ARITHMETIC[name], _array(x), _array(others[0]))
        case _ if name in PLAIN:
            return PLAIN[name](x)
        case _ if name in NO_EFFECT:
            return x
    raise UnsupportedError(f"the call {name}()")


def load_torch(path: Path, module: str | None, activation: str | None) -> nn.Module:
    """A file of weights says nothing of the layers between them: `module` or `activation` does."""
    weights = _read_state_dict(path)
    if module is not None:
        model = _build_module(module)
    elif activation is not None:
        model, weights = _plain_mlp(path, weights, activation)
    else:
        raise SpanwatchError(
            f"{path}: a state dict holds no activations. For Linear layers with one activation between "
            "them, give --activation relu (or another); otherwise give --module FILE.py:NAME."
        )
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise SpanwatchError(f"{path}: the weights do not fit the module: {error}") from error
    return model


def _read_state_dict(path: Path) -> dict[str, Tensor]:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch's restricted reader raises many kinds on foreign bytes
        raise SpanwatchError(
            f"{path}: this is not a Spanwatch checkpoint, a Keras or ONNX file, or torch weights alone. "
            "A whole pickled model is never loaded, as that runs code: save it with "
            "torch.save(model.state_dict(), path)."
        ) from error
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    if not (isinstance(content, dict) and content and all(isinstance(v, Tensor) for v in content.values())):
        raise SpanwatchError(
            f"{path}: it holds no state dict. Save it with torch.save(model.state_dict(), path)."
        )
    return content


def _build_module(reference: str) -> nn.Module:
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise SpanwatchError(f'--module "{reference}" must be FILE.py:NAME, with a file that exists')
    try:
        found = runpy.run_path(file)[name]
        model = found if isinstance(found, nn.Module) else found()
    except Exception as error:  # the user's own code
        raise SpanwatchError(f"{file}: could not build {name}() with no arguments: {error!r}") from error
    if not isinstance(model, nn.Module):
        raise SpanwatchError(f"{file}: {name}() gives no torch module")
    return model


def _plain_mlp(
    path: Path, weights: dict[str, Tensor], activation: str
) -> tuple[nn.Module, dict[str, Tensor]]:
    if activation not in ACTIVATION_MODULES:
        raise SpanwatchError(f'activation "{activation}" is not one of {", ".join(ACTIVATION_MODULES)}')
    prefixes = [key.removesuffix("weight") for key, value in weights.items() if value.ndim == 2]
    shapes = np.array([weights.get(f"{prefix}weight", torch.empty(0, 0)).shape for prefix in prefixes])
    renamed = {
        f"{2 * position}.{part}": weights[prefix + part]
        for position, prefix in enumerate(prefixes)
        for part in ("weight", "bias")
        if prefix + part in weights
    }
    if len(renamed) != len(weights) or (shapes[1:, 1] != shapes[:-1, 0]).any():
        raise SpanwatchError(
            f"{path}: this is more than one chain of Linear layers; give --module FILE.py:NAME."
        )
    steps: list[nn.Module] = []
    for prefix, (units, inputs) in zip(prefixes, shapes.tolist(), strict=True):
        steps += [nn.Linear(inputs, units, bias=f"{prefix}bias" in weights), ACTIVATION_MODULES[activation]()]
    return nn.Sequential(*steps[:-1]), renamed
