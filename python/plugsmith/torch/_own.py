"""The user's own operators: which of them a model calls, and their nodes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from plugsmith._program import Error
from plugsmith.torch._nodes import Translation, Writer

EXPORTED_ANYWAY = (
    "aten::",
    "prim::",
    "prims::",
    "profiler::",
    "onnx::",
    "onnx_symbolic::",
    "quantized::",
    "quantized_decomposed::",
    "torchvision::deform_conv2d",
    "torchvision::nms",
    "torchvision::roi_",
)


class Calls(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.operators: list[Any] = []

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operators.append(operator)
        return operator(*args, **(kwargs or {}))


def calls_of(model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
    """Runs it once, without training it or changing the arguments."""
    if isinstance(model, torch.export.ExportedProgram):
        return [node.target for node in model.graph.nodes if hasattr(node.target, "_schema")]
    if not kwargs and args and type(args[-1]) is dict and takes_by_name(model, args[-1]):
        args, kwargs = args[:-1], args[-1]
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (args, dict(kwargs)))
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad(), Calls() as calls:
            model(*args, **kwargs)
    finally:
        for module, mode in modes.items():
            module.training = mode
    return list(calls.operators)


def takes_by_name(model: Any, last: dict[Any, Any]) -> bool:
    """The TorchScript exporter reads a final dictionary as keyword arguments."""
    code = getattr(model.forward, "__code__", None)
    return code is not None and all(
        key in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] for key in last
    )


def find(model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
    called = dict.fromkeys(calls_of(model, args, kwargs))
    return [operator for operator in called if not operator.name().startswith(EXPORTED_ANYWAY)]


def attribute_of(value: Any, kind: str, place: str) -> Any:
    """By the schema's type, so that a float that was given as 1 stays a float."""
    if isinstance(value, list):
        return [attribute_of(item, kind, place) for item in value]
    if not isinstance(value, int | float | str):
        raise Error(f"{place} must be a tensor, a number, text or a list of those, but is {value!r}")
    return value if isinstance(value, str) else float(value) if "float" in kind or "number" in kind else int(value)


def translation(operator: Any, op_types: Mapping[str, str]) -> Translation:
    """Tensors become the node's inputs, and the other arguments its attributes, under the schema's names."""
    schema = operator._schema
    name = op_types.get(operator.name(), schema.name)
    name = name if "::" in name else f"{operator.namespace}::{name}"

    def translate(graph: Writer, *args: Any, **kwargs: Any) -> list[Any]:
        if schema.is_mutable or not schema.returns or any(str(result.type) != "Tensor" for result in schema.returns):
            raise Error(
                f"{schema}: a plugin only reads its inputs and returns tensors; wrap it in an operator that does"
            )
        given = dict(zip((parameter.name for parameter in schema.arguments), args, strict=False)) | kwargs
        inputs, attributes = [], {}
        for parameter in schema.arguments:
            argument, kind = given.get(parameter.name, parameter.default_value), str(parameter.type)
            place = f"the argument {parameter.name} of {schema.name}"
            if "Tensor" in kind:
                inputs += graph.tensors(argument)
            elif (value := graph.constant(argument, place)) not in (None, []):
                attributes[parameter.name] = attribute_of(value, kind, place)
        while inputs and inputs[-1] is None:
            inputs.pop()
        return graph.node(name, inputs, attributes, len(schema.returns))

    return translate
