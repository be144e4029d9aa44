"""`spanwatch bench`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanwatch.cli.text_table import text_table

if TYPE_CHECKING:
    from edge_runtime.models.timing import Percentiles
    from spanwatch.device_bench.results import Benchmark

PERCENTILES = ("p50 ms", "p95 ms", "p99 ms")


@click.command("bench")
@click.argument("site", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--runs", type=click.IntRange(1, 1_000_000), default=1000, help="Windows, and predictions, to time."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def command(site: Path | None, runs: int, as_json: bool) -> None:
    """Measure latency, throughput and memory on this device, for each engine and precision.

    It feeds simulated signals to SITE, or to eight strain channels with a member each. No port, broker
    or state is touched.
    """
    import msgspec

    from spanwatch.device_bench.survey import bench_device

    result = bench_device(site, runs)
    click.echo(
        msgspec.json.format(msgspec.json.encode(result)) if as_json else "\n\n".join(_sections(result))
    )


def _sections(result: "Benchmark") -> list[str]:
    sections = [
        "\n".join(
            ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
            for facts in (result.device, result.site)
        )
    ]
    for run in result.pipelines:
        stages = [[stage, *_cells(latency)] for stage, latency in run.latency_ms.items()]
        lines = [
            f"Frame to JSON on {run.engine} ({run.provider})",
            text_table(["stage", *PERCENTILES], stages, 1),
        ]
        lines.append(
            f"{run.windows_per_s:,.0f} windows a second, {run.times_real_time:,.0f} times real time, "
            f"{run.rss_mb:.1f} MiB resident"
        )
        if run.uncompiled_kernels:
            lines.append(f"Not compiled, so many times slower: {', '.join(run.uncompiled_kernels)}")
        sections.append("\n".join(lines))
    rows = [
        [
            *(run.model, f"{run.engine} ({run.provider})", run.precision.upper(), *_cells(run.latency_ms)),
            *(
                f"{run.predictions_per_s:,.0f}",
                f"{run.file_mb:.3f}",
                f"{run.engine_mb:.1f}",
                f"{run.model_mb:.1f}",
            ),
        ]
        for run in result.models
    ]
    if rows:
        headers = [
            "model",
            "engine",
            "precision",
            *PERCENTILES,
            "rows/s",
            "file MiB",
            "engine MiB",
            "model MiB",
        ]
        sections.append(
            f"Each model alone: latency of one row, throughput in batches\n{text_table(headers, rows, 3)}"
        )
    return sections + [
        f"Not measured on {run.engine} ({run.provider}): {run.reason}" for run in result.skipped
    ]


def _cells(latency_ms: "Percentiles") -> list[str]:
    return [f"{value:.4f}" for value in (latency_ms.p50, latency_ms.p95, latency_ms.p99)]
