"""Runs an export and its model at a second shape, since a trace turns Python's integers into constants."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch.utils import _pytree

from plugsmith._program import LOG

TOLERANCE = 1e-2
"""Of the largest magnitude. It is for constants, whose errors are gross; `build` compares closely."""


def tensors_in(values: Any) -> list[Any]:
    return [leaf for leaf in _pytree.tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def dynamic_axes(value: onnx.ValueInfoProto) -> list[int]:
    return [axis for axis, dim in enumerate(value.type.tensor_type.shape.dim) if not dim.HasField("dim_value")]


def doubled(tensor: Any, axes: list[int]) -> Any:
    """Its values stay within their range, and its extents stay multiples of what they were."""
    for axis in axes:
        tensor = torch.cat([tensor, tensor.flip(axis)], axis)
    return tensor


def run_model(model: Any, args: Any, kwargs: Any) -> list[Any]:
    """Without training it."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            return [output.cpu().numpy() for output in tensors_in(model(*args, **kwargs))]
    finally:
        for module, mode in modes.items():
            module.training = mode


def start_export(path: Path) -> Callable[[dict[str, Any]], dict[str, Any]]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in inputs.items()}
        return dict(zip(names, session.run(None, arrays), strict=True))

    return run


def warn_of_constant(axis: str, evidence: str) -> None:
    advice = "Look for int(), len(), range() or an `if` on that extent, and compute with tensor.shape instead"
    LOG.warning("warning: the dynamic axis %s was traced as a constant: %s. %s", axis, evidence, advice)


def differences(got: dict[str, Any], expected: list[Any]) -> Iterator[str]:
    for (name, output), wanted in zip(got.items(), expected, strict=True):
        largest = np.abs(np.nan_to_num(wanted.astype(float), posinf=0, neginf=0)).max(initial=0)
        if output.shape != wanted.shape:
            yield f"its output {name!r} has the shape {output.shape}, and PyTorch's has {wanted.shape}"
        elif not np.allclose(output, wanted, 0, TOLERANCE * largest, equal_nan=True):
            yield f"its output {name!r} has other values than PyTorch's"


def compare(model: Any, args: tuple[Any, ...], options: dict[str, Any], path: Path) -> None:
    """Doubles one dynamic axis at a time, with all that have its name. It only warns."""
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    values = [value for value in graph.input if value.name not in weights]
    given = args, options.get("kwargs") or {}
    axes: dict[str, dict[int, list[int]]] = {}  # By name, and by the input's position
    for position, value in enumerate(values):
        for axis in dynamic_axes(value):
            name = value.type.tensor_type.shape.dim[axis].dim_param or f"{value.name}[{axis}]"
            axes.setdefault(name, {}).setdefault(position, []).append(axis)

    def at(grown: dict[int, list[int]]) -> tuple[dict[str, Any], list[Any]]:
        tensors = [doubled(tensor.clone(), grown.get(index, [])) for index, tensor in enumerate(tensors_in(given))]
        inputs = dict(zip((value.name for value in values), tensors, strict=True))
        copies = (tensor.clone() for tensor in tensors)
        return inputs, run_model(model, *_pytree.tree_map_only(torch.Tensor, lambda _: next(copies), given))

    for value in values:
        for axis in (options.get("dynamic_axes") or {}).get(value.name, ()):
            if axis >= 0 and axis not in dynamic_axes(value):
                warn_of_constant(f"{value.name}[{axis}]", "the export has fixed it")
    if not axes:
        return
    try:
        run_export = start_export(path)
        example, expected = at({})
        if any(differences(run_export(example), expected)):
            raise ValueError("they differ on the example itself, as those of a random model do")
    except Exception as error:  # PyTorch and ONNX Runtime have many kinds.
        LOG.info("the export was not compared with PyTorch: %s", error)
        return
    for name, grown in axes.items():
        try:
            inputs, expected = at(grown)
        except Exception as error:
            LOG.info("the export was not compared at twice the size of %s, which PyTorch refuses: %s", name, error)
            continue
        try:
            problem = next(differences(run_export(inputs), expected), None)
        except Exception as error:
            problem = f"ONNX Runtime says: {error}"
        if problem:
            warn_of_constant(name, f"at twice its size, {problem}")
