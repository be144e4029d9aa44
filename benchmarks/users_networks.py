"""Three CNNs in INT8, against their float selves and against ONNX Runtime's own static quantization.

    python benchmarks/users_networks.py [--train 1500] [--test 4000] [--epochs 6]

The signals are simulated: three noisy modes, of which damage lowers one by 12 % in each class. Both
quantizers calibrate on the same training windows, and neither sees the test windows. A few close calls decide
the accuracy, so the RMS error of the logits against float is the steadier measure. Latency is the least CPU
time of one window through the engine alone, on one thread, with the contestants taking turns.
"""

import argparse
import logging
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from scipy.signal import lfilter
from torch import nn

from edge_runtime.models.engines import onnx_session
from trainer.importing.convert import convert_model

CHANNELS, WINDOW, RATE_HZ, CLASSES = 4, 1024, 100, 4
CALIBRATION_WINDOWS = 500
FLOAT = "ONNX Runtime, float"


def simulate(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    labels, windows = rng.integers(CLASSES, size=count), 0.3 * rng.normal(size=(count, CHANNELS, WINDOW))
    for window, label in zip(windows, labels, strict=True):
        for mode, frequency_hz in enumerate((6.0, 14.0, 27.0), 1):
            angle = 2 * np.pi * frequency_hz * (1 - 0.12 * (label == mode)) * rng.normal(1, 0.02) / RATE_HZ
            swing = lfilter([1], [1, -1.96 * np.cos(angle), 0.98**2], rng.normal(size=WINDOW))
            shape = np.sin(mode * np.pi * np.arange(1, CHANNELS + 1) / (CHANNELS + 1))
            window += np.outer(shape, swing / swing.std()) * rng.uniform(0.6, 1.4)
    return windows.astype(np.float32), labels


def block(channels: int, filters: int, kernel: int, stride: int = 1, **options: int) -> nn.Sequential:
    padding = options.get("dilation", 1) * (kernel // 2)
    conv = nn.Conv1d(channels, filters, kernel, stride, padding, **options)
    return nn.Sequential(conv, nn.BatchNorm1d(filters), nn.ReLU())


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.first, self.second = (block(channels, channels, 3, dilation=dilation) for _ in range(2))
        del self.second[-1]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.second(self.first(x)))


def networks() -> dict[str, nn.Module]:
    def averaged(channels: int) -> list[nn.Module]:
        return [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(channels, CLASSES)]

    plain = [block(CHANNELS, 16, 15, 2), nn.MaxPool1d(4), block(16, 32, 5), nn.MaxPool1d(4), block(32, 32, 3)]
    separable = [
        block(32, 32, 5, 2, groups=32),
        block(32, 64, 1),
        block(64, 64, 5, 2, groups=64),
        block(64, 64, 1),
    ]
    return {
        "plain": nn.Sequential(*plain, nn.AvgPool1d(8), nn.Flatten(), nn.Linear(128, CLASSES)),
        "residual": nn.Sequential(
            block(CHANNELS, 32, 17, 4), Residual(32, 1), Residual(32, 2), *averaged(32)
        ),
        "separable": nn.Sequential(block(CHANNELS, 32, 17, 4), *separable, *averaged(64)),
    }


def train(network: nn.Module, windows: np.ndarray, labels: np.ndarray, epochs: int) -> None:
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(labels)).split(32)]
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        logits = network(torch.from_numpy(windows)[rows])
        nn.functional.cross_entropy(logits, torch.from_numpy(labels)[rows]).backward()
        optimiser.step()
        schedule.step()
    network.eval()


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, windows: np.ndarray) -> None:
        self.batches = iter(np.array_split(windows, 10))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"x": batch} for batch in self.batches), None)


def onnx_files(network: nn.Module, windows: np.ndarray, folder: Path) -> dict[str, Path]:
    """Float, and INT8 as ONNX Runtime advises for x86: unsigned activations, and a step for each filter."""
    exported, ready, coded = (folder / f"{name}.onnx" for name in ("float", "ready", "int8"))
    example = (torch.from_numpy(windows[:1]),)
    torch.onnx.export(
        network, example, exported, input_names=["x"], dynamic_axes={"x": {0: "rows"}}, dynamo=False
    )
    quantization.quant_pre_process(exported, ready, skip_symbolic_shape=True)
    quantization.quantize_static(
        ready, coded, Calibration(windows), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return {FLOAT: exported, "ONNX Runtime, INT8": coded}


def bound(session, window: np.ndarray):
    binding = session.io_binding()
    binding.bind_cpu_input("x", window)
    binding.bind_output(session.get_outputs()[0].name)
    return lambda: session.run_with_iobinding(binding)


def least_us(runs: dict) -> dict[str, float]:
    least = dict.fromkeys(runs, np.inf)
    for _ in range(40):
        for name, run in runs.items():
            start_s = time.process_time()
            for _ in range(50):
                run()
            least[name] = min(least[name], (time.process_time() - start_s) / 50 * 1e6)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--train", 1500), ("--test", 4000), ("--epochs", 6)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    (windows, labels), (unseen, true) = simulate(options.train, 0), simulate(options.test, 1)
    for name, network in networks().items():
        train(network, windows, labels, options.epochs)
        few, logits, runs = slice(CALIBRATION_WINDOWS), {}, {}
        with tempfile.TemporaryDirectory() as folder:
            for label, path in onnx_files(network, windows[few], Path(folder)).items():
                session = onnx_session(path.read_bytes(), "cpu")
                logits[label] = np.vstack(
                    [session.run(None, {"x": part})[0] for part in np.array_split(unseen, 50)]
                )
                runs[label] = bound(session, unseen[:1])
            bundle = convert_model(network, windows[few], Path(folder) / "a.bundle", labels=labels[few])
            for engine in ("litert", "onnx"):
                model, label = bundle.model(engine), f"Spanwatch, {engine}"
                logits[label] = model.predict({"input": unseen.reshape(len(unseen), -1)})["output"]
                runs[label] = model.runner(1).run
        for label, latency_us in least_us(runs).items():
            accuracy = 100 * np.mean(logits[label].argmax(axis=1) == true)
            error = np.sqrt(np.mean((logits[label] - logits[FLOAT]) ** 2))
            print(f"{name:10} {label:20} {accuracy:6.2f} % {error:6.3f} RMS {latency_us:7.1f} us", flush=True)


if __name__ == "__main__":
    main()
