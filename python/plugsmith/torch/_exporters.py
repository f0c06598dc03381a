"""Hands translations to each of PyTorch's two exporters."""

import contextlib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch

from plugsmith._program import Error
from plugsmith.torch._nodes import Translation

Translations = Mapping[str, Translation]

OLDEST_DYNAMO_OPSET = 18


def not_constant(place: str) -> Error:
    return Error(f"{place} must be a constant, but the model computes it; pass it as a tensor, or fix its value")


def one_or_all(outputs: list[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


class TorchScriptWriter:
    def __init__(self, graph: Any, arguments: Sequence[Any], is_dynamic: bool) -> None:
        self.graph, self.arguments, self.is_dynamic = graph, arguments, is_dynamic

    def node(
        self,
        name: str,
        inputs: Sequence[Any],
        attributes: dict[str, Any],
        outputs: int = 1,
        is_result: bool = True,
        has_dynamic_rows: bool = False,
    ) -> list[Any]:
        def suffix(value: Any) -> str:
            return {int: "i", float: "f", str: "s"}[type(value[0] if isinstance(value, list) else value)]

        typed = {f"{key}_{suffix(value)}": value for key, value in attributes.items()}
        made = self.graph.op(name.removeprefix("::"), *map(self.value_of, inputs), **typed, outputs=outputs)
        results = list(made) if outputs > 1 else [made]
        for result, traced in zip(results, self.graph.original_node.outputs(), strict=False):
            kind = traced.type()  # It has the example's extents, which only hold for a static model.
            if is_result and not name.startswith("::") and kind.dim() is not None:
                if has_dynamic_rows:
                    result.setType(kind.with_sizes([None, *kind.varyingSizes()[1:]]))
                else:
                    result.setType(kind.with_sizes([None] * kind.dim()) if self.is_dynamic else kind)
        return results

    def value_of(self, given: Any) -> Any:
        if given is None:
            absent = self.graph.op("prim::Constant")
            absent.setType(torch._C.OptionalType.ofTensor())
            return absent
        return self.graph.op("Constant", value_t=torch.tensor(given)) if isinstance(given, int) else given

    def constant(self, argument: Any, place: str) -> Any:
        if not isinstance(argument, torch._C.Value):  # A parameter's default
            return argument
        node = argument.node()
        if node.kind() == "prim::ListConstruct":
            return [self.constant(item, place) for item in node.inputs()]
        if node.mustBeNone():
            return None
        if node.kind() not in ("onnx::Constant", "prim::Constant"):
            raise not_constant(place)
        value = getattr(node, node.kindOf("value"))("value")
        return value.tolist() if isinstance(value, torch.Tensor) else value

    def tensors(self, argument: Any) -> list[Any]:
        if argument is None:
            return [None]
        items = argument.node().inputs() if argument.node().kind() == "prim::ListConstruct" else [argument]
        return [None if item.node().mustBeNone() else item for item in items]

    def rank(self, value: Any) -> int | None:
        rank: int | None = value.type().dim()
        return rank

    def traced_type(self, value: Any) -> Any:
        inputs = zip(self.arguments, self.graph.original_node.inputs(), strict=False)
        return next(traced for argument, traced in inputs if argument is value).type()

    def dtype(self, value: Any) -> Any:
        return self.traced_type(value).dtype()

    def extents(self, value: Any) -> list[Any]:
        """Those of the example."""
        return list(self.traced_type(value).varyingSizes())


@functools.cache
def symbolics() -> Any:
    """The exporter's registry, whose module has moved between releases, with all of PyTorch's own translations."""
    home = sys.modules[torch.onnx.register_custom_op_symbolic.__module__]
    package = importlib.import_module(str(home.__package__))
    for module in pkgutil.iter_modules(package.__path__):  # Some releases import most of them in the first export.
        if module.name.startswith("symbolic_opset"):
            importlib.import_module(f"{package.__name__}.{module.name}")
    return home.registration.registry


@contextlib.contextmanager
def symbolic(name: str, function: Callable[..., Any], opset: int) -> Iterator[None]:
    """Registers it for a while. Unregistering alone would lose the user's own, and spoil PyTorch's error messages."""
    groups = symbolics()._registry
    before = groups.pop(name, None)
    try:
        for version in {1, opset}:  # A node that keeps its operator's name is looked up again, in its domain's opset.
            torch.onnx.register_custom_op_symbolic(name, function, version)
        yield
    finally:
        groups.pop(name, None)
        groups.update({name: before} if before else {})


def with_torchscript(
    model: Any, args: tuple[Any, ...], path: str, options: dict[str, Any], known: Translations, own: Translations
) -> None:
    def adapt(translation: Translation, graph: Any, *arguments: Any) -> Any:
        return one_or_all(
            translation(TorchScriptWriter(graph, arguments, bool(options.get("dynamic_axes"))), *arguments)
        )

    opset = options["opset_version"]
    missing = {
        name: one for name, one in own.items() if not symbolics().is_registered_op(name.partition(".")[0], opset)
    }
    by_name = {name.partition(".")[0]: one for name, one in {**known, **missing}.items()}  # It knows no overloads.
    with contextlib.ExitStack() as stack:
        if not options.get("verbose"):  # A failed attempt would print its whole graph.
            stack.enter_context(mock.patch.object(torch._C, "_jit_onnx_log"))
        for name, translation in by_name.items():
            stack.enter_context(symbolic(name, functools.partial(adapt, translation), opset))
        torch.onnx.export(model, args, path, **options)


class DynamoWriter:
    def __init__(self) -> None:
        self.ir = importlib.import_module("onnxscript.ir")
        self.nodes = importlib.import_module("onnxscript.evaluator").default().nodes

    def node(
        self,
        name: str,
        inputs: Sequence[Any],
        attributes: dict[str, Any],
        outputs: int = 1,
        is_result: bool = True,
        has_dynamic_rows: bool = False,
    ) -> list[Any]:
        domain, _, op_type = name.partition("::")
        values = [
            self.node("::Constant", [], {"value": self.ir.tensor(torch.tensor(one).numpy())})[0]
            if isinstance(one, int)
            else one
            for one in inputs
        ]
        self.nodes.append(self.ir.node(op_type, values, attributes, domain=domain, num_outputs=outputs))
        return list(self.nodes[-1].outputs)

    def constant(self, argument: Any, place: str) -> Any:
        if isinstance(argument, list | tuple):
            return [self.constant(item, place) for item in argument]
        if isinstance(argument, self.ir.Value):
            raise not_constant(place)
        return argument

    def tensors(self, argument: Any) -> list[Any]:
        return list(argument) if isinstance(argument, list | tuple) else [argument]

    def rank(self, value: Any) -> int | None:
        return None if value.shape is None else len(value.shape)

    def dtype(self, value: Any) -> Any:
        return getattr(torch, value.dtype.numpy().name)

    def extents(self, value: Any) -> list[Any]:
        return list(value.shape)


def overload_of(name: str) -> Any:
    """None if its library has not been imported."""
    namespace, _, rest = name.partition("::")
    operator, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), operator, None), overload or "default", None)


def with_dynamo(
    model: Any, args: tuple[Any, ...], path: str, options: dict[str, Any], known: Translations, own: Translations
) -> None:
    def adapt(translation: Translation) -> Callable[..., Any]:
        def write(*arguments: Any, **named: Any) -> Any:
            return one_or_all(translation(DynamoWriter(), *arguments, **named))

        return write

    table = {overload_of(name): adapt(one) for name, one in {**known, **own}.items() if overload_of(name) is not None}
    table |= options.get("custom_translation_table") or {}
    options = {"verbose": False, **options, "custom_translation_table": table}
    try:
        torch.onnx.export(model, args, path, **options)
    except ValueError as error:  # Its converter only raises this if no node is standard, and else leaves the opset.
        if options["opset_version"] >= OLDEST_DYNAMO_OPSET or "Target opset version" not in str(error):
            raise
        torch.onnx.export(model, args, path, **options | {"opset_version": OLDEST_DYNAMO_OPSET})
