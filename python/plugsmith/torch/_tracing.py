"""Runs one of the user's operators on tensors of symbolic shapes, for its shape rule and its launches of Triton."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode

from plugsmith.torch._own import Call, Operand

ALLOCATIONS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
ZEROS = ("zeros", "zeros_like", "new_zeros")
FUNCTIONS = {"CeilDiv": "ceil_div", "Min": "min", "Max": "max"}
OPERATORS = {"Add": " + ", "Mul": " * ", "FloorDiv": " / ", "CleanDiv": " / ", "Mod": " % ", "PythonMod": " % "}
SOME_EXTENT = 61  # For a dynamic axis whose example is unknown


class UntraceableError(Exception):
    """Why no spec follows from the operator."""


@dataclass
class Launch:
    kernel: Any
    grid: list[str]
    arguments: dict[str, Any]
    """Each is a tensor's or attribute's name, a formula, a number, or None. Text is {"text": ...}."""
    zeroed: list[str]


@dataclass
class Trace:
    """Shapes are lists of formulas."""

    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    workspace: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    launches: list[Launch] = field(default_factory=list)


def storage_of(tensor: torch.Tensor) -> int:
    address: int = tensor.untyped_storage()._cdata
    return address


class Watcher(TorchDispatchMode):  # type: ignore[misc]
    """Sees what an operator does beside launching kernels."""

    def __init__(self) -> None:
        super().__init__()
        self.allocated: dict[int, torch.Tensor] = {}
        self.zeroed: set[int] = set()
        self.computations: list[str] = []
        self.launches: list[tuple[Any, Any, tuple[Any, ...], dict[str, Any]]] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name in ALLOCATIONS + ZEROS:
            self.allocated[storage_of(result)] = result
            self.zeroed |= {storage_of(result)} if name in ZEROS else set()
        elif not operator.is_view and not name.startswith("sym_") and operator.namespace != "prim":
            self.computations.append(str(operator))
        return result

    @contextlib.contextmanager
    def recording_launches(self) -> Iterator[None]:
        def launcher(kernel: Any, grid: Any) -> Any:
            return lambda *args, **kwargs: self.launches.append((kernel, grid, args, kwargs))

        with contextlib.ExitStack() as stack:
            if importlib.util.find_spec("triton") is not None:
                stack.enter_context(mock.patch("triton.runtime.jit.KernelInterface.__getitem__", launcher))
                stack.enter_context(importlib.import_module("torch._library.triton").set_wrap_triton_enabled(False))
            yield


class Tracer:
    """One run. Each extent and integer attribute is a symbol, unless it is in `fixed`."""

    def __init__(self, calls: Sequence[Call], fixed: set[str]) -> None:
        self.calls, self.fixed = calls, fixed
        self.shapes = ShapeEnv()
        self.mode = FakeTensorMode(shape_env=self.shapes, allow_non_fake_inputs=True)
        self.watcher = Watcher()
        self.names: dict[Any, str] = {}  # Of symbols
        self.symbols: dict[str, Any] = {}
        self.extents: list[tuple[Any, ...]] = []  # For each extent's name, its value in each call
        self.memory: dict[int, str] = {}
        self.reals: dict[int, str] = {}  # Attributes, by the identity of their values
        self.trace = Trace()

    def integer(self, name: str, values: tuple[Any, ...]) -> Any:
        example = values[0] if isinstance(values[0], int) else SOME_EXTENT
        if name in self.fixed:
            if set(values) != {example}:
                raise UntraceableError("its code depends on an extent or an attribute that varies in this model")
            return example
        if name not in self.symbols:
            hint = max(example, 2)  # PyTorch would take 0 and 1 for constants.
            symbol = self.shapes.create_symbol(hint, ConstantSource(name), DimDynamic.DYNAMIC)
            self.names[symbol] = name
            self.symbols[name] = self.shapes.create_symintnode(symbol, hint=hint)
        return self.symbols[name]

    def extent(self, values: tuple[Any, ...]) -> Any:
        """Extents that are equal in every call share a name."""
        self.extents += [] if values in self.extents else [values]
        return self.integer(f"D{self.extents.index(values)}", values)

    def argument(self, name: str) -> Any:
        values = tuple(call[name] for call in self.calls)
        if all(isinstance(one, Operand) for one in values) and len({len(one.extents) for one in values}) == 1:
            shape = [self.extent(axis) for axis in zip(*(one.extents for one in values), strict=True)]
            tensor = torch.empty(shape, dtype=values[0].dtype)
            self.memory[storage_of(tensor)] = name
            self.trace.inputs[name] = [self.formula(one) for one in shape]
            return tensor
        if all(type(one) is int for one in values):
            self.fixed |= {name} if min(values) < 2 and len(set(values)) == 1 else set()
            return self.integer(name, values)
        if all(type(one) is float for one in values):
            self.reals[id(values[0])] = name
        elif any(one != values[0] for one in values):
            raise UntraceableError(f"its calls differ in {name}")
        return values[0]

    def formula(self, value: Any) -> str:
        """What a spec has no formula for becomes a number. That guards on its symbols, so they get fixed."""
        text = self.printed(value.node.expr) if isinstance(value, torch.SymInt) else None
        return text or str(int(value))

    def printed(self, expression: Any, is_operand: bool = False) -> str | None:
        kind = type(expression).__name__
        if expression.is_Integer:
            return str(expression)
        if expression.is_Symbol:
            return self.names.get(expression)
        operands = expression.args
        if kind == "Pow" and operands[1].is_Integer and operands[1] > 0:
            kind, operands = "Mul", [operands[0]] * int(operands[1])
        if kind == "Add":
            operands = expression.as_ordered_terms()
        parts = [self.printed(one, kind in OPERATORS and kind != "Add") or "" for one in operands]
        if not all(parts):
            return None
        if kind in FUNCTIONS and len(parts) == 2:
            return f"{FUNCTIONS[kind]}({parts[0]}, {parts[1]})"
        if kind not in OPERATORS:
            return None
        text = OPERATORS[kind].join(parts).replace(" + -", " - ")
        return f"({text})" if is_operand else text

    def pointer(self, tensor: torch.Tensor) -> str:
        storage = storage_of(tensor)
        if tensor.storage_offset() != 0 or (storage not in self.memory and storage not in self.watcher.allocated):
            raise UntraceableError("a kernel gets a slice, or a tensor that is no argument; pass whole arguments")
        if storage not in self.memory:
            buffer = self.watcher.allocated[storage]
            name = self.memory[storage] = f"buffer_{len(self.trace.workspace)}"
            self.trace.workspace[name] = str(buffer.dtype).removeprefix("torch."), list(map(self.formula, buffer.shape))
        return self.memory[storage]

    def value(self, given: Any, is_constexpr: bool) -> Any:
        if isinstance(given, torch.Tensor):
            return self.pointer(given)
        if isinstance(given, torch.SymInt):
            return int(given) if is_constexpr else self.formula(given)
        if isinstance(given, torch.SymBool | torch.SymFloat):
            return bool(given) if isinstance(given, torch.SymBool) else float(given)
        if isinstance(given, float) and not is_constexpr:
            return self.reals.get(id(given), given)
        if not isinstance(given, int | float | str | None):
            raise UntraceableError(f"a kernel gets {given!r}, which is no tensor, number or text")
        return {"text": given} if isinstance(given, str) else given

    def launch(self, kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Launch:
        given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        tuned, function = {}, kernel
        while hasattr(function, "configs") or hasattr(function, "values"):  # triton.autotune and triton.heuristics
            for config in getattr(function, "configs", [])[:1]:
                tuned = {
                    name: self.integer(name, (value,)) for name, value in config.kwargs.items() if type(value) is int
                }
            for name, heuristic in getattr(function, "values", {}).items():
                given[name] = heuristic(given | tuned)
            function = function.fn
        constexprs = {name for name, kind in function.fn.__annotations__.items() if "constexpr" in str(kind)}
        arguments = {
            name: self.value(value, name in constexprs or name not in kernel.arg_names) for name, value in given.items()
        }
        used = {storage_of(one) for one in given.values() if isinstance(one, torch.Tensor)}
        zeroed = sorted(self.memory[storage] for storage in used & self.watcher.zeroed)
        self.watcher.zeroed -= used
        if self.guarded() & tuned.keys():
            raise UntraceableError("its launch depends on the autotuner's choice in a way that no formula gives")
        extents = grid(given | tuned) if callable(grid) else grid
        return Launch(kernel, [self.formula(one) for one in extents], arguments, zeroed)

    def run(self, shape_rule: Any) -> Trace:
        with self.mode:
            arguments = {name: self.argument(name) for name in self.calls[0]}
            with self.watcher.recording_launches(), self.watcher:
                result = shape_rule(**arguments)
        results = result if isinstance(result, tuple | list) else [result]
        for index, output in enumerate(results):
            name = f"output_{index}"
            self.trace.outputs[name] = [self.formula(one) for one in output.shape]
            if self.watcher.launches and (not output.is_contiguous() or storage_of(output) in self.memory):
                raise UntraceableError("it returns a view; return new, contiguous tensors")
            self.memory[storage_of(output)] = name
        if self.watcher.launches and self.watcher.computations:
            raise UntraceableError(f"it also calls {self.watcher.computations[0]}; move that out of the operator")
        self.trace.launches = [self.launch(*one) for one in self.watcher.launches]
        return self.trace

    def guarded(self) -> set[str]:
        """The symbols on whose values the operator's code has branched."""
        return {self.names[symbol] for guard in self.shapes.guards for symbol in guard.expr.free_symbols}


def trace(shape_rule: Any, calls: Sequence[Call]) -> Trace:
    """`shape_rule` is the operator's fake implementation, which for a triton_op is the operator itself."""
    fixed: set[str] = set()
    while True:
        tracer = Tracer(calls, fixed)
        result = tracer.run(shape_rule)
        if not tracer.guarded():
            return result
        fixed |= tracer.guarded()
