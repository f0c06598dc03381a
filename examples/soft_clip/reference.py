import numpy as np
from numpy.typing import NDArray


def forward(x: NDArray[np.float32], limit: float) -> NDArray[np.float32]:
    return np.asarray(np.tanh(x / limit) * limit)
