"""A sparse network as dense layers in ONNX Runtime, each of which is then masked to its active sites."""

import sys

import numpy as np
import onnx

from support import ROOT, model_of, onnxruntime_outputs

sys.path.append(str(ROOT / "bench"))

from sparse_models import Network, centerpoint, simulated_scan

__all__ = ["Network", "centerpoint", "expected", "simulated_scan", "voxels"]


def voxels(net, count, seed=0, corner=None):
    """Inputs with distinct sites, in no order."""
    random = np.random.default_rng(seed)
    extents = (net.batch, *(min(extent, corner or extent) for extent in net.input.grid))
    cells = random.choice(np.prod(extents), count, replace=False)
    return {
        net.input.name: random.standard_normal((count, net.input.channels)).astype(net.dtype),
        "indices": np.stack(np.unravel_index(cells, extents), 1).astype(np.int32),
    }


def dense_layer(step, x, weights=None):
    window = step.window
    padding, stride = window["padding"], window["stride"]
    if step.kind == "subm":
        padding = [size // 2 * dilation for size, dilation in zip(window["size"], window["dilation"], strict=True)]
        stride = [1] * len(padding)
    attributes = {"kernel_shape": window["size"], "strides": stride, "dilations": window["dilation"]}
    is_transposed = step.kind in ("transposed", "inverse")
    inputs = {"x": x}
    if weights is not None:
        planes = np.moveaxis(weights.astype(np.float32), -1, 1)
        inputs["w"] = np.ascontiguousarray(planes.swapaxes(0, 1) if is_transposed else planes)
    op_type = "MaxPool" if weights is None else "ConvTranspose" if is_transposed else "Conv"
    node = onnx.helper.make_node(op_type, list(inputs), ["y"], pads=[0] * 2 * len(stride), **attributes)
    border = [(0, 0)] * 2
    if not is_transposed:
        inputs["x"] = np.pad(x, border + [(p, p) for p in padding], constant_values=0 if "w" in inputs else -np.inf)
    y = np.pad(onnxruntime_outputs(model_of([node], inputs), inputs)["y"], border + [(0, s) for s in stride])
    starts = padding if is_transposed else [0] * len(stride)
    return y[(..., *(slice(start, start + extent) for start, extent in zip(starts, step.output.grid, strict=True)))]


def expected(net, inputs):
    """Every tensor of the network by name, indices too. New sites are in ascending order."""
    sites = {net.input.indices: inputs["indices"]}
    values = {net.input.name: inputs[net.input.name]}

    def spread(x, rows, fill=0):
        dense = np.full((net.batch, *x.grid, rows.shape[1]), fill, np.float32)
        dense[tuple(sites[x.indices].T)] = rows
        return np.ascontiguousarray(np.moveaxis(dense, -1, 1))

    for step in net.steps:
        x, y = step.inputs[0], step.output
        rows = values[x.name].astype(np.float32)
        if step.kind == "dense":
            rows = spread(x, rows).reshape(net.batch, -1, *x.grid[1:])
        elif step.kind in ("relu", "add"):
            rows = np.maximum(rows, 0) if step.kind == "relu" else rows + values[step.inputs[1].name]
        else:
            if y.indices not in sites:
                reached = dense_layer(step, spread(x, np.ones((len(rows), 1))), np.ones((1, *step.window["size"], 1)))
                sites[y.indices] = np.argwhere(reached[:, 0] > 0.5).astype(np.int32)
            if step.kind == "pool":
                dense = dense_layer(step, spread(x, rows, -np.inf))
            else:
                dense = dense_layer(step, spread(x, rows), step.weights)
            rows = np.moveaxis(dense, 1, -1)[tuple(sites[y.indices].T)] + (0 if step.kind == "pool" else step.bias)
        values[y.name] = rows
    return {**sites, **values}
