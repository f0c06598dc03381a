"""The user's own operators: which there are, and their nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Operand:
    """A tensor that an operator is called with. A dynamic extent may be a name."""

    dtype: torch.dtype
    extents: tuple[Any, ...]


Call = dict[str, Any]
"""By the parameter's name: an Operand, an attribute's value, None, or an empty list for any list of tensors."""


@dataclass
class Use:
    """One of the user's operators in a model."""

    operator: Any
    node_name: str
    calls: list[Call] = field(default_factory=list)

    def definition(self) -> Any:
        """Its CustomOpDef, or None if it is not from torch.library.custom_op or triton_op."""
        return torch._library.custom_ops._maybe_get_opdef(self.operator)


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


def operand_of(graph: Writer, value: Any) -> Operand | None:
    if value is None or graph.rank(value) is None:
        return None
    extents = tuple(one if isinstance(one, int) else str(one) for one in graph.extents(value))
    return Operand(graph.dtype(value), extents)


def translation(operator: Any, op_types: Mapping[str, str], used: dict[str, Use]) -> Translation:
    """Tensors become the node's inputs, and the other arguments its attributes. `used` gains each call."""
    schema = operator._schema
    name = op_types.get(operator.name(), schema.name)
    name = name if "::" in name else f"{operator.namespace}::{name}"

    def translate(graph: Writer, *args: Any, **kwargs: Any) -> list[Any]:
        call: Call = {}
        used.setdefault(operator.name(), Use(operator, name)).calls.append(call)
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
                tensors = graph.tensors(argument)
                inputs += tensors
                call[parameter.name] = [] if "List" in kind else operand_of(graph, tensors[0])
            elif (value := graph.constant(argument, place)) not in (None, []):
                call[parameter.name] = attributes[parameter.name] = attribute_of(value, kind, place)
            else:
                call[parameter.name] = value
        while inputs and inputs[-1] is None:
            inputs.pop()
        return graph.node(name, inputs, attributes, len(schema.returns))

    return translate
