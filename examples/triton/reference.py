"""What the kernels of kernels.py compute, in float64."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


def gated(x: Array, gate: Array, scale: float) -> Array:
    opening = gate.astype(np.float64)
    return np.asarray(scale * x * opening / (1 + np.exp(-opening)))


def normalize(x: Array, weight: Array, epsilon: float) -> Array:
    squares = np.square(x.astype(np.float64)).sum(axis=1, keepdims=True)
    return np.asarray(x * weight / np.sqrt(squares / max(x.shape[1], 1) + epsilon))


def product(a: Array, b: Array) -> Array:
    return np.asarray(np.maximum(a.astype(np.float64) @ b, 0))
