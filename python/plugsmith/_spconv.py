"""What stands in for spconv 2's layers while either exporter runs a model."""

import abc
import contextlib
import copy
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch

Attributes = dict[str, Any]


class ExportError(Exception):
    """The model does something that the file could not say."""


def is_a(value: object, class_name: str) -> bool:
    """By name, so that spconv's forks and drop-ins count too."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)


def is_pool(layer: object) -> bool:
    return is_a(layer, "SparseMaxPool")


def is_layer(module: object) -> bool:
    return is_a(module, "SparseConvolution") or is_pool(module)


def grid_after(layer: Any, grid: Sequence[int]) -> list[int]:
    axes = list(zip(grid, layer.kernel_size, layer.stride, layer.padding, layer.dilation, strict=True))
    if getattr(layer, "transposed", False):
        return [(n - 1) * s - 2 * p + k + e for (n, k, s, p, _), e in zip(axes, layer.output_padding, strict=True)]
    return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]


def parameters_of(layer: Any) -> list[Any]:
    """The weights as [outputs, kernel..., inputs], and the bias or None."""
    shape = (layer.out_channels, *layer.kernel_size, layer.in_channels)
    if tuple(layer.weight.shape) != shape:
        raise ExportError(f"the weights must be {shape}, as from spconv 2.2 on, but are {tuple(layer.weight.shape)}")
    home = sys.modules[next(kind for kind in type(layer).__mro__ if kind.__name__ == "SparseConvolution").__module__]
    if getattr(layer, "conv1x1", False) and not getattr(home, "FILTER_HWIO", False):
        # For a single tap, spconv reads the same memory as [inputs, outputs].
        return [layer.weight.reshape(layer.in_channels, layer.out_channels).T.reshape(shape), layer.bias]
    return [layer.weight, layer.bias]


def finish(layer: Any, features: torch.Tensor) -> torch.Tensor:
    """The activation that spconv can fuse into a layer."""
    kind = getattr(getattr(layer, "act_type", None), "name", "None")
    if kind == "LeakyReLU":
        return torch.nn.functional.leaky_relu(features, layer.act_alpha)
    return features.relu() if kind == "ReLU" else features.sigmoid() if kind == "Sigmoid" else features


class Layers(abc.ABC):
    """Follows the sites through the layers. A subclass writes the nodes, with Lidar_AI_Solution's attributes."""

    def __init__(self) -> None:
        self.before: dict[str, Any] = {}  # The input of each strided layer that has an indice_key

    @abc.abstractmethod
    def compute(self, label: str, layer: Any, x: Any, indices: Any, attributes: Attributes) -> Any:
        """Gives the result's features and indices. `indices` are None if the layer makes new sites."""

    @abc.abstractmethod
    def scatter(self, x: Any, attributes: Attributes) -> Any:
        """Gives the dense tensor."""

    def sites_after(self, layer: Any, x: Any, label: str) -> Any:
        if getattr(layer, "inverse", False):
            if layer.indice_key not in self.before:
                raise ExportError(f"{label}: no strided layer before it has its indice_key, {layer.indice_key!r}")
            return copy.copy(self.before[layer.indice_key])
        y = copy.copy(x)
        if not (layer.subm or getattr(layer, "conv1x1", False)):
            self.before[layer.indice_key] = x
            y.indices, y.spatial_shape = None, grid_after(layer, x.spatial_shape)
        return y

    def apply(self, label: str, layer: Any, x: Any, add_input: Any = None) -> Any:
        y = self.sites_after(layer, x, label)
        attributes = {
            "input_spatial_shape": [int(extent) for extent in x.spatial_shape],
            "output_spatial_shape": [int(extent) for extent in y.spatial_shape],
            "batch_size": int(x.batch_size),
            **{name: list(getattr(layer, name)) for name in ("kernel_size", "stride", "padding", "dilation")},
            **{name: int(getattr(layer, name, False)) for name in ("subm", "transposed", "inverse")},
        }
        features, y.indices = self.compute(label, layer, x, y.indices, attributes)
        return y.replace_feature(finish(layer, features if add_input is None else features + add_input.features))

    def densify(self, x: Any, channels_first: bool = True) -> Any:
        shape = [int(extent) for extent in (x.batch_size, x.features.shape[1], *x.spatial_shape)]
        dense = self.scatter(x, {"input_spatial_shape": shape[2:], "output_shape": shape})
        return dense if channels_first else dense.permute(0, *range(2, len(shape)), 1)


@contextlib.contextmanager
def standing_in(model: torch.nn.Module, layers: Layers) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    with contextlib.ExitStack() as stack:
        patched: set[type] = set()

        def apply(label: str, layer: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
            if type(x) not in patched:  # Only now is the class at hand.
                patched.add(type(x))
                stack.enter_context(mock.patch.object(type(x), "dense", densify))
            return layers.apply(label, layer, x, *args, **kwargs)

        def densify(x: Any, channels_first: bool = True) -> torch.Tensor:
            return layers.densify(x, channels_first)

        for label, module in model.named_modules():
            if is_layer(module):
                stack.enter_context(mock.patch.object(module, "forward", functools.partial(apply, label, module)))
        try:
            model.eval()
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode
