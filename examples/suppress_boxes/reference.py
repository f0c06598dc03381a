import numpy as np
from numpy.typing import NDArray


def forward(boxes: NDArray[np.float32], scores: NDArray[np.float32], iou: float) -> NDArray[np.int64]:
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:4]), np.maximum(boxes[:, :2], boxes[:, 2:4])
    areas = (high - low).prod(1)
    kept: list[int] = []
    for box in np.argsort(-scores, kind="stable"):
        common = (np.minimum(high[box], high[kept]) - np.maximum(low[box], low[kept])).clip(0).prod(1)
        if not (common > iou * (areas[box] + areas[kept] - common)).any():
            kept.append(int(box))
    return np.array(kept, np.int64)
