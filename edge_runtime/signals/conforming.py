"""A block's samples, in the one layout that the kernels read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.site.site import Site
from firmware_bridge.block import BLOCK_TYPES, Block, real_numbers
from firmware_bridge.errors import SpanwatchError


def conform(block: Block, site: Site) -> NDArray[Any]:
    """C-ordered samples x channels. A block may leave out the slow channels."""
    samples, channels = block.samples, len(site.channels)
    if not (
        type(samples) is np.ndarray
        and samples.dtype in BLOCK_TYPES
        and samples.shape[1:] == (channels,)
        and (flags := samples.flags).c_contiguous
        and flags.aligned
    ):
        samples = _rearranged(samples, site)
    if block.times_s is not None and len(block.times_s) != len(samples):
        raise SpanwatchError(f"a block has {len(samples)} rows of samples but {len(block.times_s)} times")
    if block.slow_readings and not all(
        0 <= at < channels and site.channels[at].slow for at in block.slow_readings
    ):
        raise SpanwatchError("a block has a separate reading for a channel that is not slow")
    return samples


def _rearranged(given: Any, site: Site) -> NDArray[Any]:
    samples = real_numbers(_by_name(given, site) if hasattr(given, "columns") else given)
    channels = len(site.channels)
    fast = [index for index, channel in enumerate(site.channels) if not channel.slow]
    if samples.size == 0:
        return np.empty((0, channels))
    if samples.ndim == 1 and len(fast) == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or samples.shape[1] not in (channels, len(fast)):
        raise SpanwatchError(
            f'site "{site.name}" needs samples x {channels} channels, not an array of shape {samples.shape}'
        )
    if samples.shape[1] < channels:
        whole = np.full((len(samples), channels), np.nan)
        whole[:, fast] = samples
        return whole
    return np.require(samples, requirements=["C", "A"])


def _by_name(table: Any, site: Site) -> Any:
    """A DataFrame that names the channels is never read by position: that would swap gauges."""
    headers = {
        channel.name: next((name for name in (channel.column, channel.name) if name in table.columns), None)
        for channel in site.channels
    }
    if not any(headers.values()):
        return table
    slow = [channel.name for channel in site.channels if channel.slow]
    if not any(headers[name] for name in slow):
        headers = {name: header for name, header in headers.items() if name not in slow}
    for name, header in headers.items():
        if header is None:
            raise SpanwatchError(f'the table names other channels of site "{site.name}", but not "{name}"')
    return table[list(headers.values())]
