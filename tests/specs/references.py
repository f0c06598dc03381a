"""What the operators of spec.yaml compute."""

import numpy as np


def selective_scan(u, delta, a, b, c, skip, gate):
    state, steps = 0, []
    for step in range(u.shape[2]):
        state = np.exp(delta[..., step] * a.T) * state + delta[..., step] * b[..., step] * u[..., step]
        steps.append(c[..., step] * state)
    return (np.stack(steps, -1) + (0 if skip is None else skip[:, None] * u)) * (1 if gate is None else gate)


def bev_pool(depth, features, ranks_depth, ranks_features, ranks_bev, grid):
    bev = np.zeros((np.prod(grid), features.shape[1]))
    np.add.at(bev, ranks_bev, depth[ranks_depth, None] * features[ranks_features])
    return bev.reshape(1, *grid, -1)


def affine(x, scale, shift, wide, terms, manner):
    return (x * scale + shift + (wide >> 40) + sum(terms)) * (-1 if manner == "negated" else 1)


def farthest(points):
    picked = np.zeros((len(points), 4), np.int64)
    distances = np.inf
    for step in range(1, 4):
        last = points[np.arange(len(points)), picked[:, step - 1], None]
        distances = np.minimum(distances, np.abs(points - last).max(-1))
        picked[:, step] = distances.argmax(1)
    return picked


def positives(scores):
    (indices,) = np.nonzero(scores > 0)
    return {"count": len(indices), "indices": indices, "pairs": np.stack([scores[indices], -scores[indices]])}


def masked(x, mask):
    return x * mask, mask != 0


def halve(x):
    return x[:, :, ::2, ::2]
