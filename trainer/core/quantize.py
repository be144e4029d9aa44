"""From a float network to a quantization-aware one: fold, equalise, and give each node its grid."""

import copy
import math
from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from converters.graph import FIXED_GRIDS, Grid, Sliding
from firmware_bridge.errors import SpanwatchError
from trainer.core.network import Network
from trainer.core.nodes import Affine, Columns, Conv, Dense, MaxPool, Node, Scaler, repeating

CALIBRATION_ROWS = 65_536
# Room for values a little past those seen in training.
HEADROOM = 1.03
# These often repeat a source's extreme. Their step would then be a simple fraction of the source's, and many
# results would lie just halfway between two codes, which torch and the engines round apart.
TYING_OPS = ("leaky_relu", "mean", "add")
LARGEST_EQUALISATION = 16.0
# Past these arguments the INT8 output no longer changes.
SATURATES_AT = {"tanh": 3.2, "sigmoid": 6.3}
# Nodes whose grid their own kernel or their source dictates.
PICKING_OPS = ("columns", "max_pool")
BOUND_OPS = ("input", "concat", *PICKING_OPS, *FIXED_GRIDS)
# A gain and shift that no neighbour can take is a diagonal matrix up to this width, then a convolution.
WIDEST_DIAGONAL = 128


@torch.no_grad()
def quantize(network: Network, data: Mapping[str, Tensor]) -> None:
    """Makes the network quantization-aware, in place. Its float form is kept as `network.float_twin`."""
    network.eval()
    fold(network)
    stride = -(-len(next(iter(data.values()))) // CALIBRATION_ROWS)
    scaled = {name: scaler.inward(data[name]) for name, scaler in network.inputs.items()}
    sample = {name: values[::stride] for name, values in scaled.items()}
    _equalise(network, _extremes(network, sample))
    extremes = _extremes(network, sample)
    for name, scaler in network.inputs.items():
        extremes[scaler.node] = torch.stack(scaled[name].aminmax(dim=0))
    network.keep_float_twin(copy.deepcopy(network).cpu())
    _set_grids(network, extremes)


def fold(network: Network) -> None:
    """Removes dropout, and merges gains, shifts and ReLUs into dense layers. Outputs do not change."""
    nodes = network.nodes
    removed = set()
    for index, node in enumerate(nodes):
        if node.op == "dropout":
            removed.add(_bypass(network, index))
    for index, node in enumerate(nodes):
        if isinstance(node, Affine):
            if _fold_affine(network, index, node):
                removed.add(_bypass(network, index))
        elif node.op in ("relu", "requantize") and _merge_into_source(network, node):
            removed.add(_bypass(network, index))
    kept = [index for index in range(len(nodes)) if index not in removed]
    _renumber(network, {old: new for new, old in enumerate(kept)})
    network.replace_nodes([nodes[index] for index in kept])


def _bypass(network: Network, index: int) -> int:
    node = network.nodes[index]
    source, node.sources = node.sources[0], ()
    _renumber(network, {index: source})
    return index


def _renumber(network: Network, new_index: Mapping[int, int]) -> None:
    for node in network.nodes:
        node.sources = tuple(new_index.get(source, source) for source in node.sources)
    for scaler in network.scalers():
        scaler.node = new_index.get(scaler.node, scaler.node)


def _readers(network: Network, index: int) -> list[Node | None]:
    """The nodes that read one, and None for each output or tap that does."""
    ends = [*network.outputs.values(), *network.taps.values()]
    readers: list[Node | None] = [node for node in network.nodes if index in node.sources]
    return readers + [None for end in ends if end.node == index]


def _rewritable(network: Network, nodes: list[Node | None]) -> list[Dense]:
    """Returns `nodes` if all are dense layers whose weights are used only once, and otherwise nothing."""
    uses = Counter(id(node.weight) for node in network.nodes if isinstance(node, Dense))
    dense = [node for node in nodes if isinstance(node, Dense) and uses[id(node.weight)] == 1]
    return dense if len(dense) == len(nodes) else []


def _scale_units(node: Dense, gain: Tensor) -> None:
    node.weight.data.mul_(gain[:, None])
    node.bias.data.mul_(gain)
    if node.signs is not None:
        node.signs.mul_(gain.sign()[:, None])


def _per_weight(readers: list[Dense], per_source_column: Tensor) -> list[Tensor]:
    """For each reader, the value of the column that each weight reads. It is empty if any has none."""
    values = [each for reader in readers if (each := reader.per_weight(per_source_column)) is not None]
    return values if len(values) == len(readers) else []


def _fold_affine(network: Network, index: int, node: Affine) -> bool:
    """Merges a gain and shift into a neighbour. If none can take it, makes it a layer and returns False."""
    gain, shift = node.coefficients()
    source, readers = node.sources[0], _readers(network, index)
    is_only_reader = len(_readers(network, source)) == 1
    if is_only_reader and _fold_backward(_rewritable(network, [network.nodes[source]]), gain, shift):
        return True
    if len(readers) == 1 and type(following := readers[0]) is Affine:
        following.shift.data.add_(following.coefficients()[0] * shift)
        following.gain.data.mul_(gain)
        return True
    after = _rewritable(network, readers)
    if _fold_forward(after, gain, shift):
        return True
    if (scaler := _input_behind(network, source)) and _per_weight(after, gain) and gain.all():
        moved = _move_input(network, scaler, node, shift / gain)
        if _fold_forward(after, moved * gain, torch.zeros_like(shift)):
            return True
        gain, shift = moved * gain, torch.zeros_like(shift)
    network.nodes[index] = _scaling_layer(source, gain, shift)
    return False


def _fold_backward(before: list[Dense], gain: Tensor, shift: Tensor) -> bool:
    if not before or before[0].relu:
        return False
    gains, shifts = (repeating(values, len(before[0].weight)) for values in (gain, shift))
    if gains is None or shifts is None:
        return False
    _scale_units(before[0], gains)
    before[0].bias.data.add_(shifts)
    return True


def _fold_forward(readers: list[Dense], gain: Tensor, shift: Tensor) -> bool:
    gains, shifts = _per_weight(readers, gain), _per_weight(readers, shift)
    # Padding is zero after the shift, so a bias cannot stand for the shift at the ends.
    pads = any(isinstance(each, Conv) and (each.sliding.before or each.sliding.after) for each in readers)
    if not (gains and shifts) or (pads and shift.any()):
        return False
    for reader, its_gain, its_shift in zip(readers, gains, shifts, strict=True):
        reader.bias.data.add_((reader.weight * its_shift).sum(1))
        reader.weight.data.mul_(its_gain)
        if reader.signs is not None:
            reader.signs.mul_(its_gain.sign())
    return True


def _input_behind(network: Network, index: int) -> Scaler | None:
    """The input that this node is, or whose columns it only reorders, if nothing else reads either."""
    node = network.nodes[index]
    if len(_readers(network, index)) > 1:
        return None
    if isinstance(node, Columns) and len(node.columns.unique()) == node.width:
        index = node.sources[0]
        if len(_readers(network, index)) > 1 or network.nodes[index].width != node.width:
            return None
    return next((scaler for scaler in network.inputs.values() if scaler.node == index), None)


def _move_input(network: Network, scaler: Scaler, reader: Node, shift: Tensor) -> Tensor:
    """Adds `shift` to an input outside the file, and gives what each column is then divided by to fit."""
    port, source = network.nodes[scaler.node], network.nodes[reader.sources[0]]
    shrink = torch.ones_like(shift)
    if port.value_range:
        ends = torch.stack([shift + end for end in port.value_range])
        shrink = ends.abs().amax(0)
        port.value_range = (float((ends / shrink).min()), float((ends / shrink).max()))
    order = source.columns.argsort() if isinstance(source, Columns) else slice(None)
    offset = scaler.offset - scaler.scale * shift[order].cpu().numpy()
    scaler.rescale(offset, scaler.scale * shrink[order].cpu().numpy())
    return shrink


def _scaling_layer(source: int, gain: Tensor, shift: Tensor) -> Dense:
    width = len(gain)
    if width <= WIDEST_DIAGONAL:
        return Dense(source, width, nn.Parameter(gain.diag(), False), nn.Parameter(shift.clone(), False))
    channels = next(
        period
        for period in range(1, width + 1)
        if width % period == 0 and all(repeating(each, period) is not None for each in (gain, shift))
    )
    weight, bias = (nn.Parameter(each.clone(), False) for each in (gain[:channels, None], shift[:channels]))
    return Conv(source, width, weight, bias, Sliding(channels, 1, groups=channels))


def _merge_into_source(network: Network, node: Node) -> bool:
    source = network.nodes[node.sources[0]]
    if len(_readers(network, node.sources[0])) > 1 or source.op in BOUND_OPS:
        return False
    if node.op == "relu":
        if source.op not in ("dense", "conv", "add") or source.value_range is not None:
            return False
        source.relu = True
    source.value_range = node.value_range or source.value_range
    return True


def _extremes(network: Network, scaled_inputs: Mapping[str, Tensor]) -> list[Tensor]:
    """For each node, 2 x width: the least and the greatest value of each column."""
    per_chunk = [
        [torch.stack([values.amin(0), values.amax(0)]) for values in network.node_values(chunk)]
        for chunk in network.in_chunks(scaled_inputs)
    ]
    seen = [torch.cat(chunks) for chunks in zip(*per_chunk, strict=True)]
    if not all(values.isfinite().all() for values in seen):
        raise SpanwatchError("the network gives values that are not finite, so it cannot be quantized")
    return [torch.stack([values.amin(0), values.amax(0)]) for values in seen]


def _equalise(network: Network, extremes: list[Tensor]) -> None:
    """Rescales ReLU units so that each fills the grid they share; the next layer undoes it."""
    for index, node in enumerate(network.nodes):
        if not (isinstance(node, Dense) and node.relu and node.value_range is None):
            continue
        layers = _rewritable(network, [node, *_readers_past_pools(network, index, len(node.weight))])
        peaks = extremes[index][1].view(-1, len(node.weight)).amax(0)
        if not layers or not peaks.any() or not all(layer.weight.requires_grad for layer in layers):
            continue
        common = peaks[peaks > 0].square().mean().sqrt()
        gain = torch.where(peaks > 0, common / peaks, 1.0).clamp(max=LARGEST_EQUALISATION)
        # A dead unit's weights, swollen by a folded batch norm, would coarsen the others' step.
        inverse = 1 / gain if isinstance(node, Conv) else (peaks > 0) / gain
        undone = [
            each
            for reader in layers[1:]
            for each in _per_weight(
                [reader], inverse.repeat(network.nodes[reader.sources[0]].width // len(gain))
            )
        ]
        if len(undone) == len(layers) - 1:
            _scale_units(node, gain)
            for reader, factors in zip(layers[1:], undone, strict=True):
                reader.weight.data.mul_(factors)


def _readers_past_pools(network: Network, index: int, channels: int) -> list[Node | None]:
    """A pool passes on a positive gain in each of its channels."""
    readers: list[Node | None] = []
    for reader in _readers(network, index):
        is_maximum = isinstance(reader, MaxPool) and reader.sliding.channels == channels
        if reader and (is_maximum or (reader.op == "mean" and reader.width == channels)):
            readers += _readers_past_pools(network, network.nodes.index(reader), channels)
        else:
            readers.append(reader)
    return readers


def _set_grids(network: Network, extremes: list[Tensor]) -> None:
    nodes = network.nodes
    for index, node in enumerate(nodes):
        if node.op in PICKING_OPS:
            node.grid = nodes[node.sources[0]].grid
        else:
            node.grid = FIXED_GRIDS.get(node.op) or Grid.covering(*_range(network, index, extremes[index]))
    for node in nodes:
        if node.op == "concat":
            for index in node.sources:
                # ONNX Runtime fuses a ReLU only where the grid starts at zero.
                if _can_share_grid(network, index) and not (
                    nodes[index].relu and node.grid and node.grid.low
                ):
                    nodes[index].grid = node.grid  # saves rounding twice
    for node in nodes:
        if isinstance(node, Dense) and (grid := nodes[node.sources[0]].grid):
            node.source_step = grid.step


def _can_share_grid(network: Network, index: int) -> bool:
    node = network.nodes[index]
    # On its source's grid a mean often lies just halfway, which torch and the engines round apart.
    averages = node.op == "mean" or (isinstance(node, Conv) and not node.weight.requires_grad)
    is_free = node.op not in BOUND_OPS and not averages and node.value_range is None
    return is_free and len(_readers(network, index)) == 1


def _range(network: Network, index: int, extremes: Tensor) -> tuple[float, float]:
    if fixed := network.nodes[index].value_range:
        return fixed
    limit = max(
        (SATURATES_AT.get(reader.op if reader else "", torch.inf) for reader in _readers(network, index)),
        default=torch.inf,
    )
    room = HEADROOM + (network.nodes[index].op in TYING_OPS) * (index * math.pi % 1) / 100
    return max(room * float(extremes.min()), -limit), min(room * float(extremes.max()), limit)
