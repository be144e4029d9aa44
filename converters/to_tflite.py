"""A layer list as a TFLite file, written straight to its schema so that the learned steps are kept."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from converters.graph import Graph, Grid, Layer, Sliding
from edge_runtime.models.manifest import LOWEST_CODE, Precision

BUFFER_ALIGNMENT = 16
TENSOR_TYPES = {
    "int8": schema.TensorType.INT8,
    "int32": schema.TensorType.INT32,
    "float16": schema.TensorType.FLOAT16,
    "float32": schema.TensorType.FLOAT32,
}
# The first version of each operator that takes int8, which is what older runtimes look up.
INT8_VERSIONS = {"FULLY_CONNECTED": 4, "CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "RESHAPE": 1, "QUANTIZE": 1}
SIMPLE_OPERATORS = {"mul": "MUL", "tanh": "TANH", "sigmoid": "LOGISTIC"}


def to_tflite(graph: Graph, precision: Precision = "int8") -> bytes:
    return _Writer(graph, precision).write()


class _AlignedBuffer(schema.BufferT):
    def Pack(self, builder: flatbuffers.Builder) -> int:
        if self.data is not None:
            builder.Prep(BUFFER_ALIGNMENT, len(self.data))  # Arm kernels fault on unaligned weights
        return super().Pack(builder)


class _Writer:
    """Layer i's output is tensor i; constants and intermediate tensors follow."""

    def __init__(self, graph: Graph, precision: Precision) -> None:
        self.graph = graph
        self.precision = precision
        self.coded = precision == "int8"
        self.tensors: list[schema.TensorT] = []
        self.operators: list[schema.OperatorT] = []
        self.buffers = {b"": 0}
        self.opcodes: list[tuple[str, int]] = []

    def write(self) -> bytes:
        for name, layer in zip(self.graph.tensor_names(), self.graph.layers, strict=True):
            self.tensors[self.activation(layer.width, layer.grid)].name = name
        for index, layer in enumerate(self.graph.layers):
            self.add_layer(layer, index)
        inputs = {name: end.layer for name, end in self.graph.inputs.items()}
        outputs = {name: end.layer for name, end in self.graph.outputs.items()}
        model = schema.ModelT(
            version=3,
            description="Spanwatch",
            operatorCodes=[_operator_code(*opcode) for opcode in self.opcodes],
            subgraphs=[
                schema.SubGraphT(
                    self.tensors, [*inputs.values()], [*outputs.values()], self.operators, "main"
                )
            ],
            buffers=[
                _AlignedBuffer(np.frombuffer(data, np.uint8) if data else None) for data in self.buffers
            ],
            signatureDefs=[
                schema.SignatureDefT(_tensor_map(inputs), _tensor_map(outputs), "serving_default")
            ],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def add_layer(self, layer: Layer, result: int) -> None:
        sources = list(layer.sources)
        match layer.op:
            case "input":
                pass
            case "dense":
                self.add_dense(layer, result)
            case "conv":
                self.add_conv(layer, result)
            case "max_pool":
                self.add_max_pool(layer, result)
            case "mean":
                axes = self.constant(np.array([1, 2], np.int32))
                self.operator("MEAN", [self.sequence(layer, layer.width), axes], result, "Reducer")
            case "columns" if layer.transposes and layer.width == self.graph.layers[sources[0]].width:
                swapped = self.shaped([1, layer.transposes, layer.width // layer.transposes], layer.grid)
                order = self.constant(np.array([0, 1, 3, 2], np.int32))
                self.operator("TRANSPOSE", [self.sequence(layer, layer.transposes), order], swapped)
                self.reshape(swapped, result)
            case "add":
                self.operator("ADD", sources, result, fusedActivationFunction=_fused(layer))
            case "columns":
                assert layer.columns is not None
                self.operator("GATHER", [*sources, self.constant(layer.columns)], result, "Gather", axis=1)
            case "concat":
                self.operator("CONCATENATION", sources, result, "Concatenation", axis=1)
            case "requantize" | "relu":
                # XNNPACK's QUANTIZE keeps 8 bits of the ratio of steps; its MUL keeps them all.
                one = np.ones(1, np.int8 if self.coded else np.float32)
                steps = np.ones(1) if self.coded else None
                fused = schema.ActivationFunctionType.RELU if layer.op == "relu" else 0
                self.operator(
                    "MUL", [*sources, self.constant(one, steps)], result, fusedActivationFunction=fused
                )
            case op if op in SIMPLE_OPERATORS:
                self.operator(SIMPLE_OPERATORS[op], sources, result)
            case _ if self.coded:
                # The engines' integer forms of these round differently; in float they all agree.
                before, after = self.activation(layer.width), self.activation(layer.width)
                self.operator("DEQUANTIZE", sources, before)
                self.add_float_function(layer, before, after)
                self.operator("QUANTIZE", [after], result)
            case _:
                self.add_float_function(layer, sources[0], result)

    def add_dense(self, layer: Layer, result: int) -> None:
        assert layer.weights is not None
        weights, bias = self.parameters(layer, layer.weights.shape)
        units, inputs = layer.weights.shape
        source, product, repeats = layer.sources[0], result, layer.width // units
        if repeats > 1:
            source = self.activation(inputs, self.graph.layers[source].grid, repeats)
            product = self.activation(units, layer.grid, repeats)
            self.reshape(layer.sources[0], source)
        self.operator(
            "FULLY_CONNECTED",
            [source, weights, bias],
            product,
            "FullyConnected",
            fusedActivationFunction=_fused(layer),
        )
        if repeats > 1:
            self.reshape(product, result)

    def add_conv(self, layer: Layer, result: int) -> None:
        assert layer.weights is not None and layer.sliding is not None
        sliding, filters = layer.sliding, len(layer.weights)
        source, options = self.padded(layer, sliding)
        options |= {"dilationWFactor": sliding.dilation, "fusedActivationFunction": _fused(layer)}
        product = self.shaped([1, layer.width // filters, filters], layer.grid)
        if sliding.groups == sliding.channels > 1:
            parameters = self.parameters(layer, (1, 1, sliding.kernel, filters), units_last=True)
            options["depthMultiplier"] = filters // sliding.channels
            self.operator("DEPTHWISE_CONV_2D", [source, *parameters], product, "DepthwiseConv2D", **options)
        else:
            parameters = self.parameters(layer, (filters, 1, sliding.kernel, -1))
            self.operator("CONV_2D", [source, *parameters], product, "Conv2D", **options)
        self.reshape(product, result)

    def add_max_pool(self, layer: Layer, result: int) -> None:
        assert layer.sliding is not None
        channels = layer.sliding.channels
        source, options = self.padded(layer, layer.sliding)
        pooled = self.shaped([1, layer.width // channels, channels], layer.grid)
        options |= {"filterWidth": layer.sliding.kernel, "filterHeight": 1}
        self.operator("MAX_POOL_2D", [source], pooled, "Pool2D", **options)
        self.reshape(pooled, result)

    def sequence(self, layer: Layer, channels: int) -> int:
        """The layer's source as an image of one line, which is what TFLite slides along."""
        source = self.graph.layers[layer.sources[0]]
        image = self.shaped([1, source.width // channels, channels], source.grid)
        self.reshape(layer.sources[0], image)
        return image

    def padded(self, layer: Layer, sliding: Sliding) -> tuple[int, dict[str, Any]]:
        """The tensor to slide along, and the options. Any padding but "same" takes an operator."""
        image, source = self.sequence(layer, sliding.channels), self.graph.layers[layer.sources[0]]
        steps = source.width // sliding.channels
        options = {"strideW": sliding.stride, "strideH": 1, "padding": schema.Padding.VALID}
        if not (sliding.before or sliding.after):
            return image, options
        if sliding == sliding.same(steps):
            return image, options | {"padding": schema.Padding.SAME}
        longer = self.shaped([1, sliding.before + steps + sliding.after, sliding.channels], source.grid)
        amounts = self.constant(np.array([[0, 0], [0, 0], [sliding.before, sliding.after], [0, 0]], np.int32))
        if layer.op == "conv":
            self.operator("PAD", [image, amounts], longer)
        else:
            lowest = self.constant(
                np.full(1, LOWEST_CODE, np.int8) if self.coded else np.full(1, -np.inf, np.float32)
            )
            self.tensors[lowest].quantization = self.tensors[image].quantization
            self.operator("PADV2", [image, amounts, lowest], longer)
        return longer, options

    def parameters(self, layer: Layer, shape: tuple[int, ...], units_last: bool = False) -> list[int]:
        assert layer.weights is not None and layer.bias is not None

        def arranged(weights: NDArray[Any]) -> NDArray[Any]:
            return (weights.T if units_last else weights).reshape(shape)

        if not self.coded:
            return [self.float_constant(arranged(layer.weights)), self.float_constant(layer.bias)]
        codes = self.graph.dense_codes(layer)
        weights = self.constant(
            arranged(codes.weights), codes.weight_steps, len(shape) - 1 if units_last else 0
        )
        return [weights, self.constant(codes.bias, codes.bias_steps)]

    def add_float_function(self, layer: Layer, source: int, result: int) -> None:
        match layer.op:
            case "softmax":
                self.operator("SOFTMAX", [source], result, "Softmax", beta=1.0)
            case "leaky_relu":
                self.operator("LEAKY_RELU", [source], result, "LeakyRelu", alpha=layer.slope)
            case "unit_norm":
                mean, centred = self.activation(1), self.activation(layer.width)
                axis = self.constant(np.array([1], np.int32))
                self.operator("MEAN", [source, axis], mean, "Reducer", keepDims=True)
                self.operator("SUB", [source, mean], centred)
                self.operator("L2_NORMALIZATION", [centred], result, "L2Norm")
            case _:
                self.operator(layer.op.upper(), [source], result)

    def reshape(self, source: int, result: int) -> None:
        shape = self.constant(np.array(self.tensors[result].shapeSignature, np.int32))
        self.operator("RESHAPE", [source, shape], result)

    def operator(self, name: str, inputs: list[int], result: int, options: str = "", **fields: Any) -> None:
        source_type = self.tensors[inputs[0]].type
        if source_type == schema.TensorType.FLOAT32:
            opcode = (name, 1)
        else:
            opcode = (name, INT8_VERSIONS.get(name, 2) if source_type == schema.TensorType.INT8 else 3)
        if opcode not in self.opcodes:
            self.opcodes.append(opcode)
        operator = schema.OperatorT(self.opcodes.index(opcode), inputs, [result])
        if options := options or {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "GELU": "Gelu"}.get(name, ""):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.operators.append(operator)

    def activation(self, width: int, grid: Grid | None = None, rows: int = 1) -> int:
        return self.shaped([width], grid, rows)

    def shaped(self, shape: list[int], grid: Grid | None, rows: int = 1) -> int:
        tensor = schema.TensorT([rows, *shape], schema.TensorType.FLOAT32, shapeSignature=[-1, *shape])
        if self.coded and grid is not None:
            tensor.type = schema.TensorType.INT8
            tensor.quantization = schema.QuantizationParametersT(
                scale=[grid.step], zeroPoint=[grid.zero_code]
            )
        return self.keep(tensor)

    def constant(self, values: NDArray[Any], steps: NDArray[Any] | None = None, steps_axis: int = 0) -> int:
        buffer = self.buffers.setdefault(values.tobytes(), len(self.buffers))  # an LSTM's steps share theirs
        tensor = schema.TensorT(list(values.shape), TENSOR_TYPES[values.dtype.name], buffer)
        if steps is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=steps.tolist(), zeroPoint=[0] * len(steps), quantizedDimension=steps_axis
            )
        return self.keep(tensor)

    def float_constant(self, values: NDArray[np.float32]) -> int:
        if self.precision == "fp32":
            return self.constant(values)
        widened = self.keep(schema.TensorT(list(values.shape), schema.TensorType.FLOAT32))
        self.operator("DEQUANTIZE", [self.constant(values.astype(np.float16))], widened)
        return widened

    def keep(self, tensor: schema.TensorT) -> int:
        tensor.name = f"tensor:{len(self.tensors)}"
        self.tensors.append(tensor)
        return len(self.tensors) - 1


def _fused(layer: Layer) -> int:
    return schema.ActivationFunctionType.RELU if layer.relu else schema.ActivationFunctionType.NONE


def _operator_code(name: str, version: int) -> schema.OperatorCodeT:
    code = getattr(schema.BuiltinOperator, name)
    short_code = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return schema.OperatorCodeT(deprecatedBuiltinCode=short_code, builtinCode=code, version=version)


def _tensor_map(tensors: dict[str, int]) -> list[schema.TensorMapT]:
    return [schema.TensorMapT(name, index) for name, index in tensors.items()]
