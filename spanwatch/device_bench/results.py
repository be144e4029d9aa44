"""What `spanwatch bench --json` prints."""

import msgspec

from edge_runtime.models.timing import Percentiles

SCHEMA_VERSION = 1


class PipelineResult(msgspec.Struct, tag="pipeline", tag_field="kind"):
    """From a binary frame to a verdict's JSON, with the INT8 models."""

    engine: str
    provider: str
    latency_ms: dict[str, Percentiles]
    """For each stage, and in all."""
    windows_per_s: float
    times_real_time: float
    rss_mb: float
    uncompiled_kernels: list[str]


class ModelResult(msgspec.Struct, tag="model", tag_field="kind"):
    model: str
    engine: str
    provider: str
    precision: str
    latency_ms: Percentiles
    predictions_per_s: float
    file_mb: float
    engine_mb: float
    """What the engine adds to resident memory, with the code of it that the model runs."""
    model_mb: float
    """What is allocated for the model: its weights, tensors and interpreter."""


class Skipped(msgspec.Struct, tag="skipped", tag_field="kind"):
    engine: str
    provider: str
    reason: str


class Benchmark(msgspec.Struct):
    schema: int
    device: dict[str, str | int | float | bool | None]
    site: dict[str, str | int | float]
    pipelines: list[PipelineResult]
    models: list[ModelResult]
    skipped: list[Skipped]
