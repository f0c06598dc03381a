import numpy as np
from numpy.typing import NDArray


def forward(a: NDArray[np.float32], b: NDArray[np.float32], radius: int) -> NDArray[np.float32]:
    height, width = a.shape[2:]
    padded = np.pad(b, [(0, 0), (0, 0), (radius, radius), (radius, radius)])
    shifts = range(2 * radius + 1)
    return np.stack([(a * padded[..., y : y + height, x : x + width]).mean(1) for y in shifts for x in shifts], 1)
