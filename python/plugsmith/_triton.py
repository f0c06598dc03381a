"""Compiles one launch of a Triton kernel ahead of time, with no GPU. The worker runs this file.

src/spec/triton_request.cpp writes the request, and src/spec/triton_print.cpp reads the description.
"""

import itertools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import Autotuner, Heuristics, JITFunction

Json = dict[str, Any]

OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion")
SCALAR_TYPES = ("i32", "i64", "u32", "u64", "fp32", "fp64")
DIVISIBLE = [["tt.divisibility", 16]]
MOST_PARAMETERS = 120  # Parameters::kMost, less room for those that Triton appends
MOST_VARIANTS = 2000


class SpecError(Exception):
    """Its message is for the user."""


@dataclass
class Kernel:
    """A jitted function, and what its decorators add."""

    function: Any
    configs: list[Json] = field(default_factory=lambda: [{}])
    zeroed: list[str] = field(default_factory=list)


@dataclass
class Parameter:
    """One that is passed at run time."""

    name: str
    types: list[str]
    """For each combination of the spec's types."""
    is_specialized: bool = False
    literal: int | float | None = None


def unwrap(found: Any, place: str) -> Kernel:
    kernel = Kernel(found)
    while isinstance(kernel.function, Autotuner | Heuristics):
        wrapper, kernel.function = kernel.function, kernel.function.fn
        if isinstance(wrapper, Autotuner):
            if wrapper.user_defined_pre_hook or any(config.pre_hook for config in wrapper.configs):
                raise SpecError(f"{place}: an engine cannot call a pre_hook; use reset_to_zero instead")
            kernel.configs = [config.all_kwargs() for config in wrapper.configs]
            kernel.zeroed = wrapper.reset_to_zero
    if not isinstance(kernel.function, JITFunction):
        raise SpecError(f"{place}: expected a @triton.jit function, but found {found!r}; check its name and decorator")
    return kernel


def literal_of(argument: Json) -> Any:
    value = argument["literal"]
    return float(value["real"]) if isinstance(value, dict) else value


def as_cpp(value: int | float) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[str(value)]
    return repr(value)


class Launch:
    """Sorts a kernel's parameters into those that are passed, fixed, or compiled for each of several values."""

    def __init__(self, kernel: Kernel, request: Json) -> None:
        self.kernel, self.request = kernel, request
        self.passed: list[Parameter] = []
        self.fixed: Json = {}
        self.choices: dict[str, list[int]] = {}
        names = [parameter.name for parameter in kernel.function.params]
        for name, argument in request["arguments"].items():
            if name in OPTIONS and "literal" in argument:
                self.fixed[name] = literal_of(argument)
            elif argument["place"] and name not in names:
                raise SpecError(f"{argument['place']}: the kernel has no parameter {name}; it has {', '.join(names)}")
        for parameter in kernel.function.params:
            self.add(parameter)
        if len(self.passed) > MOST_PARAMETERS:
            raise SpecError(f"{request['place']}: a kernel may take {MOST_PARAMETERS} arguments; make some constexpr")

    def add(self, parameter: Any) -> None:
        name = parameter.name
        argument = self.request["arguments"].get(name)
        place = (argument and argument["place"]) or self.request["place"]
        if all(name in config for config in self.kernel.configs):
            if argument and argument["place"]:
                raise SpecError(f"{place}: the autotuner sets {name}; remove it here")
        elif argument is None and parameter.has_default:
            self.fixed[name] = getattr(parameter.default, "value", parameter.default)
        elif argument is None:
            raise SpecError(f"{place}: expected a value for the parameter {name}; add it under `arguments`")
        elif "one_of" in argument:
            self.choices[name] = argument["one_of"]
        elif "literal" in argument:
            self.add_literal(parameter, literal_of(argument))
        elif parameter.is_constexpr:
            raise SpecError(
                f"{place}: {name} is constexpr, so it must be known when the kernel is compiled; "
                f"give a number, or the values that it may have, as in {{equals: N, one_of: [64, 128]}}"
            )
        else:
            is_free = parameter.do_not_specialize or parameter.do_not_specialize_on_alignment
            types = argument.get("types") or [self.scalar_type(parameter, argument["type"])]
            is_specialized = "types" in argument or (argument.get("is_along_rows", False) and types[0][0] != "f")
            self.passed.append(Parameter(name, types, is_specialized and not is_free))

    def add_literal(self, parameter: Any, value: Any) -> None:
        """As in Triton's own launcher, 1 and None are compiled in, and other numbers stay arguments."""
        is_one = value == 1 and isinstance(value, int) and not parameter.do_not_specialize
        if parameter.is_constexpr or is_one or isinstance(value, str | bool | None):
            self.fixed[parameter.name] = value
        elif isinstance(value, float):
            self.passed.append(Parameter(parameter.name, [self.scalar_type(parameter, "fp32")], literal=value))
        else:
            kind = self.scalar_type(parameter, "i32" if -(2**31) <= value < 2**31 else "i64")
            is_multiple = value % 16 == 0 and kind[0] != "f" and not parameter.do_not_specialize
            self.passed.append(Parameter(parameter.name, [kind], is_multiple, value))

    def scalar_type(self, parameter: Any, default: str) -> str:
        kind: str = parameter.annotation_type or default
        if kind not in SCALAR_TYPES:
            raise SpecError(
                f"{self.request['place']}: the parameter {parameter.name} is annotated as {kind}, "
                f"but plugsmith passes only {', '.join(SCALAR_TYPES)}; remove or widen the annotation"
            )
        return kind

    def constant_names(self) -> list[str]:
        """The integers that a grid may name."""
        settings = [self.fixed | config for config in self.kernel.configs]
        shared = [name for name in settings[0] if all(isinstance(one.get(name), int) for one in settings)]
        return [*self.choices, *shared]

    def variants(self) -> list[Json]:
        """The best first: the least constants, the newest architecture, and aligned."""
        axes: dict[str, Any] = {
            "choice": list(itertools.product(*self.choices.values())),
            "architecture": sorted(map(int, self.request["architectures"]), reverse=True),
            "is_aligned": [True, False],
            "config": range(len(self.kernel.configs)),
            "combination": range(self.request["combinations"]),
        }
        if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
            raise SpecError(
                f"{self.request['place']}: at most {MOST_VARIANTS} variants are compiled, but this has {count}; "
                "give fewer configurations, values or types, or name one GPU with --arch"
            )
        return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]

    def compile(self, variant: Json) -> tuple[Json, bytes]:
        function = self.kernel.function
        chosen = dict(zip(self.choices, variant["choice"], strict=True))
        settings = self.fixed | self.kernel.configs[variant["config"]] | chosen
        types = {one.name: one.types[variant["combination"] % len(one.types)] for one in self.passed}
        divisible = [one.name for one in self.passed if one.is_specialized and (variant["is_aligned"] or one.literal)]
        source = ASTSource(
            function,
            {name: types.get(name, "constexpr") for name in function.arg_names},
            {name: settings[name] for name in function.arg_names if name not in types},
            {(function.arg_names.index(name),): DIVISIBLE for name in divisible},
        )
        what = f"{self.request['place']}: {function.__name__}, for sm_{variant['architecture']} and {types}"
        try:
            options = {name: settings[name] for name in OPTIONS if name in settings}
            compiled = triton.compile(source, GPUTarget("cuda", variant["architecture"], 32), options)
        except Exception as error:  # Its passes raise many kinds.
            raise SpecError(f"{what}, does not compile:\n{error}\n{error.__cause__ or ''}".strip()) from error
        facts = compiled.metadata
        if facts.num_ctas != 1 or facts.global_scratch_size:
            raise SpecError(f"{what}, needs clusters or scratch memory; use num_ctas=1 and no tensor descriptors")
        constants = [int(settings[name]) for name in self.constant_names()]
        launch = {"threads": 32 * facts.num_warps, "shared_bytes": facts.shared, "constants": constants}
        return variant | launch, compiled.asm["cubin"]


def compile_launch(module: Any, request: Json) -> tuple[Json, list[bytes]]:
    kernel = unwrap(getattr(module, request["function"], None), request["place"])
    launch = Launch(kernel, request)
    for name in kernel.zeroed:
        if request["arguments"].get(name, {}).get("is_input", True):
            raise SpecError(f"{request['place']}: the autotuner resets {name}, which must be an output or a buffer")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = list(pool.map(launch.compile, launch.variants()))
    description = {
        "symbol": kernel.function.__name__,
        "configs": len(kernel.configs),
        "zeroed": kernel.zeroed,
        "constants": launch.constant_names(),
        "parameters": [
            {"name": one.name, "type": one.types[0], "is_specialized": one.is_specialized}
            | ({} if one.literal is None else {"literal": as_cpp(one.literal)})
            for one in launch.passed
        ],
        "variants": [variant for variant, _ in compiled],
    }
    return description, [cubin for _, cubin in compiled]
