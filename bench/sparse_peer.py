"""A network of sparse_models.py in spconv-triton, with the same weights."""

from collections.abc import Callable
from typing import Any

import torch

from sparse_models import Network, Step

PACKAGE = "spconv_triton"


def layer_of(spconv: Any, step: Step) -> Any:
    """Submanifold layers on the same sites share their map."""
    x, window = step.inputs[0], step.window
    sizes = (x.channels, step.output.channels, window["size"])
    if step.kind == "subm":
        layer = spconv.SubMConv3d(*sizes, indice_key=x.indices)
    else:
        layer = spconv.SparseConv3d(*sizes, window["stride"], window["padding"])
    layer.load_state_dict({"weight": torch.tensor(step.weights), "bias": torch.tensor(step.bias)})
    return layer.half().eval()


def backbone(net: Network) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    import spconv_triton.pytorch as spconv

    layers = {step.output.name: layer_of(spconv, step) for step in net.steps if step.weights is not None}

    def run(features: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        values = {net.input.name: spconv.SparseConvTensor(features, indices, list(net.input.grid), net.batch)}
        for step in net.steps[:-1]:
            x = values[step.inputs[0].name]
            if step.kind == "relu":
                y = x.replace_feature(x.features.relu())
            elif step.kind == "add":
                y = x.replace_feature(x.features + values[step.inputs[1].name].features)
            else:
                y = layers[step.output.name](x)
            values[step.output.name] = y
        return y.dense().flatten(1, 2)

    return run
