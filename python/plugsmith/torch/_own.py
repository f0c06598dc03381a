"""The user's own operators: which there are, and their nodes."""

from collections.abc import Mapping
from typing import Any

import torch

from plugsmith._program import Error
from plugsmith.torch._exporters import overload_of
from plugsmith.torch._nodes import Translation, Writer

EXPORTED_ANYWAY = (
    "aten::",
    "plugsmith::",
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


def registered() -> list[Any]:
    """Every operator of this process that the exporters do not know, and that is not merely made of others."""
    names = (name for name in torch._C._dispatch_get_all_op_names() if not name.startswith(EXPORTED_ANYWAY))
    operators = filter(None, map(overload_of, sorted(names)))
    return [
        one for one in operators if not one.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    ]


def attribute_of(value: Any, kind: str, place: str) -> Any:
    """By the schema's type, so that a float that was given as 1 stays a float."""
    if isinstance(value, list):
        return [attribute_of(item, kind, place) for item in value]
    if not isinstance(value, int | float | str):
        raise Error(f"{place} must be a tensor, a number, text or a list of those, but is {value!r}")
    return value if isinstance(value, str) else float(value) if "float" in kind or "number" in kind else int(value)


def translation(operator: Any, op_types: Mapping[str, str], used: set[str]) -> Translation:
    """Tensors become the node's inputs, and the other arguments its attributes. `used` gains the operator's name."""
    schema = operator._schema
    name = op_types.get(operator.name(), schema.name)
    name = name if "::" in name else f"{operator.namespace}::{name}"

    def translate(graph: Writer, *args: Any, **kwargs: Any) -> list[Any]:
        used.add(operator.name())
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
