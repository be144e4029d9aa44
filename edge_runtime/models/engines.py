"""LiteRT and ONNX Runtime behind one interface: fixed arrays in, `run()`, fixed arrays out."""

import hashlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.models.manifest import Provider
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.extras import needs_extra

ONNX_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
TENSORRT_BUILD_S = 900
"""What is allowed for TensorRT to build a site's engines. It is a generous guess, not a measurement."""
# Flipping the top bit turns an int8 code into the uint8 one that ONNX files take, and back.
SIGN_BIT = np.array(0x80, np.uint8)
_STDERR_LOCK = threading.Lock()


class Runner(NamedTuple):
    """One model at a fixed number of rows. The arrays never move, so a kernel may hold them."""

    inputs: dict[str, NDArray[Any]]
    outputs: dict[str, NDArray[Any]]
    run: Callable[[], None]


def litert_interpreter_class() -> Any:
    try:
        with warnings.catch_warnings():
            # JetPack 6 has no later Python, so its users can do nothing about this one.
            warnings.filterwarnings("ignore", "ai-edge-litert support for Python", FutureWarning)
            from ai_edge_litert.interpreter import Interpreter
        return Interpreter
    except ModuleNotFoundError:
        try:
            from tflite_runtime import interpreter  # the only engine for 32-bit Arm
        except ModuleNotFoundError:
            raise SpanwatchError(
                'engine "litert" needs the package ai-edge-litert (or tflite-runtime), which is not installed'
            ) from None
        return interpreter.Interpreter


def litert_runner(content: bytes, rows: int, interpreter_class: Any = None) -> Runner:
    """The arrays are copies, because LiteRT refuses to run while a view of one of its tensors exists."""
    interpreter = (interpreter_class or litert_interpreter_class())(model_content=content, num_threads=1)
    for tensor in interpreter.get_input_details():
        interpreter.resize_tensor_input(tensor["index"], [rows, tensor["shape"][1]])
    with _STDERR_LOCK, _stderr_closed():
        interpreter.allocate_tensors()
    taken, given = interpreter.get_input_details(), interpreter.get_output_details()
    inputs, outputs = (
        {tensor["name"]: np.zeros((rows, tensor["shape"][1]), tensor["dtype"]) for tensor in tensors}
        for tensors in (taken, given)
    )
    # This runs for every window, so all look-ups are done here. A passing view of a tensor is quicker
    # than `set_tensor` and `get_tensor`.
    fed = [(inputs[tensor["name"]], interpreter.tensor(tensor["index"])) for tensor in taken]
    fetched = [(outputs[tensor["name"]], interpreter.tensor(tensor["index"])) for tensor in given]
    invoke = interpreter.invoke

    def run() -> None:
        for array, view in fed:
            view()[...] = array
        invoke()
        for array, view in fetched:
            array[...] = view()

    return Runner(inputs, outputs, run)


@contextmanager
def _stderr_closed() -> Iterator[None]:
    """Hides the banner that LiteRT's C++ prints, for which it has no switch. Its errors are raised."""
    if sys.__stderr__ is None:
        yield
        return
    kept, sink = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(sink, 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(sink)


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; telemetry is on by default
    with needs_extra("onnx"):
        import onnxruntime
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def onnx_session(content: bytes, provider: Provider) -> Any:
    """One thread that does not spin. A GPU provider runs the whole model or fails."""
    runtime = import_onnxruntime()
    wanted = ONNX_PROVIDERS[provider]
    if wanted not in runtime.get_available_providers():
        raise SpanwatchError(
            f'provider "{provider}" is not in this ONNX Runtime, which has '
            f"{', '.join(runtime.get_available_providers())}. "
            'Install the onnxruntime-gpu build for this device, or set provider = "cpu".'
        )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if provider != "cpu":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"use_tf32": "0"} if provider == "cuda" else {}  # TF32 keeps only 10 bits
    if provider == "tensorrt":
        folder = _engine_cache(content, runtime.__version__)
        settings = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    session = runtime.InferenceSession(
        content, options, providers=[(wanted, settings)], enable_fallback=False
    )
    if session.get_providers()[0] != wanted:
        raise SpanwatchError(
            f'provider "{provider}" is installed but did not start. Check the CUDA and TensorRT '
            'libraries, or set provider = "cpu".'
        )
    return session


def _engine_cache(content: bytes, runtime_version: str) -> Path:
    """A folder for each model, because ONNX Runtime would take the engine of one with other weights."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spanwatch", "tensorrt")
    folder = cache / f"{runtime_version}-{hashlib.sha256(content).hexdigest()[:32]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SpanwatchError(
            f"TensorRT's engines cannot be kept in {cache}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that this user may write."
        ) from None
    return folder


def onnx_runner(session: Any, rows: int) -> Runner:
    coded = session.get_inputs()[0].type == "tensor(uint8)"

    def arrays(ports: list[Any]) -> dict[str, NDArray[Any]]:
        return {
            port.name: np.zeros((rows, port.shape[1]), np.uint8 if coded else np.float32) for port in ports
        }

    fed, fetched = arrays(session.get_inputs()), arrays(session.get_outputs())
    binding = session.io_binding()
    vars(binding)["owned"] = fetched  # it holds only their addresses
    for name, array in fetched.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    on_cpu = session.get_providers()[0] == ONNX_PROVIDERS["cpu"]

    def bind_inputs() -> None:
        for name, array in fed.items():
            binding.bind_cpu_input(name, array)

    def run() -> None:
        if not on_cpu:
            bind_inputs()  # a GPU's copy is made when the input is bound
        session.run_with_iobinding(binding)

    bind_inputs()
    runner = Runner(fed, fetched, run)
    return _signed(runner) if coded else runner


def _signed(unsigned: Runner) -> Runner:
    inputs = {name: np.zeros(array.shape, np.int8) for name, array in unsigned.inputs.items()}
    outputs = {name: np.zeros(array.shape, np.int8) for name, array in unsigned.outputs.items()}
    before = [(inputs[name].view(np.uint8), array) for name, array in unsigned.inputs.items()]
    after = [(array, outputs[name].view(np.uint8)) for name, array in unsigned.outputs.items()]

    def run() -> None:
        for source, target in before:
            np.bitwise_xor(source, SIGN_BIT, target)
        unsigned.run()
        for source, target in after:
            np.bitwise_xor(source, SIGN_BIT, target)

    return Runner(inputs, outputs, run)
