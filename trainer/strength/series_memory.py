"""Learns to tell which test series a specimen belongs to, if any, and packs the series memory."""

import numpy as np
from scipy.optimize import minimize

from edge_runtime.models.strength.series import SAME_VALUE, SeriesMemory, resemblance
from firmware_bridge.arrays import Floats
from trainer.strength.gaussian_process import GaussianProcess

EXAMPLE_ROWS = 600
RIDGE = 1e-3
_FAR = SAME_VALUE * np.expm1(8)
"""An example is moved this far out of its own series, so that it is not matched with itself."""


def series_memory(process: GaussianProcess, leftovers: Floats, random: np.random.Generator) -> SeriesMemory:
    """`leftovers` are the network's errors on the Gaussian process's rows, on the target's scale."""
    order = np.argsort(process.groups, kind="stable")
    _, starts, series_of = np.unique(process.groups[order], return_index=True, return_inverse=True)
    inputs = process.inputs[order]
    examples = random.permutation(len(order))[:EXAMPLE_ROWS]
    every_series = np.split(inputs, starts[1:])
    evidence = resemblance(inputs[examples], inputs, starts).T
    for at, (example, series) in enumerate(zip(examples, series_of[examples], strict=True)):
        others = every_series[series].copy()
        others[example - starts[series]] += _FAR
        evidence[at, series] = resemblance(inputs[[example]], others)[:, 0, 0]
    own = series_of[examples, None] == np.arange(len(starts))
    return SeriesMemory(
        features=process.features[order].round(4).tolist(),
        inputs=process.inputs[order].round(6).tolist(),
        starts=starts.tolist(),
        weights=process.series_weights(leftovers)[order].round(6).tolist(),
        kernel={name: values.tolist() for name, values in process.kernel.items()},
        recognition=_recognition_weights(evidence.astype(np.float64, "C"), own).tolist(),
    )


def _recognition_weights(evidence: Floats, own: np.ndarray) -> Floats:
    """Fits a softmax that picks a specimen's series.

    Each example counts twice: once with its own series on offer, and once without it, when "none" is right.
    """

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        scores = evidence @ weights
        odds = np.exp(np.minimum(scores, 50))
        loss, slope = -scores[own].sum(), -own.astype(float)
        for offered in (odds, odds * ~own):
            total = 1 + offered.sum(axis=1, keepdims=True)
            loss, slope = loss + np.log(total).sum(), slope + offered / total
        gradient = np.tensordot(slope, evidence, 2)
        return loss / len(own) + RIDGE * weights @ weights, gradient / len(own) + 2 * RIDGE * weights

    start = np.zeros(evidence.shape[2])
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
