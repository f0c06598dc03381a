"""The nodes for PyTorch's and torchvision's operators, in spellings that plugsmith answers to, for either exporter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol


class Writer(Protocol):
    """An exporter's graph, at one call of an operator. Its arguments are values of that graph, or plain constants."""

    def node(
        self,
        name: str,
        inputs: Sequence[Any],
        attributes: dict[str, Any],
        outputs: int = 1,
        is_result: bool = True,
        has_dynamic_rows: bool = False,
    ) -> list[Any]:
        """`name` is "domain::op_type". An input may be None, or an integer. A result's outputs are the operator's.

        With `has_dynamic_rows`, their first extent depends on the data.
        """

    def constant(self, argument: Any, place: str) -> Any:
        """As a number, text, a list of those, or None. An Error if the model computes it."""

    def tensors(self, argument: Any) -> list[Any]:
        """The items of a list, or the argument alone; None for an absent one."""

    def rank(self, value: Any) -> int | None: ...

    def dtype(self, value: Any) -> Any:
        """As PyTorch's."""

    def extents(self, value: Any) -> list[Any]:
        """Equal ones compare equal, as far as the exporter knows."""


Translation = Callable[..., list[Any]]
"""From a Writer and the operator's arguments to its outputs."""


def grid_sample(opset: int, graph: Writer, image: Any, grid: Any, *modes: Any) -> list[Any]:
    mode, padding, align_corners = (int(graph.constant(one, "grid_sample's mode")) for one in modes)
    if opset < 16 or (graph.rank(image) or graph.rank(grid)) != 4:
        numbers = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": align_corners}
        return graph.node("mmdeploy::grid_sampler", [image, grid], numbers)
    names = {
        "mode": ("bilinear", "nearest", "bicubic")[mode],
        "padding_mode": ("zeros", "border", "reflection")[padding],
        "align_corners": align_corners,
    }
    return graph.node("::GridSample", [image, grid], names)


def deform_conv(
    opset: int, graph: Writer, x: Any, weight: Any, offset: Any, mask: Any, bias: Any, *rest: Any
) -> list[Any]:
    numbers = [int(graph.constant(one, "deform_conv2d's geometry")) for one in rest]
    if opset < 19:
        return graph.node("torchvision::deform_conv2d", [x, weight, offset, mask, bias, *numbers], {})
    groups, offset_groups, has_mask = numbers[6:]
    geometry = {"strides": numbers[:2], "pads": numbers[2:4] * 2, "dilations": numbers[4:6]}
    inputs = [x, weight, offset, bias, *([mask] if has_mask else [])]
    return graph.node("::DeformConv", inputs, geometry | {"group": groups, "offset_group": offset_groups})


def inverse(graph: Writer, matrices: Any) -> list[Any]:
    return graph.node("com.microsoft::Inverse", [matrices], {})


def running_extreme(name: str, graph: Writer, x: Any, axis: Any) -> list[Any]:
    return graph.node(f"mmcv::{name}", [x], {"dim": graph.constant(axis, f"{name}'s dim")}, 2)


def translations(opset: int) -> dict[str, Translation]:
    """By the operator's name. From opset 20 on, PyTorch writes every grid_sample itself."""
    samplers = ("aten::grid_sampler", "aten::grid_sampler_2d", "aten::grid_sampler_3d") if opset < 20 else ()
    return {
        **{name: functools.partial(grid_sample, opset) for name in samplers},
        "torchvision::deform_conv2d": functools.partial(deform_conv, opset),
        **{f"aten::{name}": functools.partial(running_extreme, name) for name in ("cummax", "cummin")},
        "aten::inverse": inverse,
        "aten::linalg_inv": inverse,
    }
