"""The spec of the user's operators. `extract` writes it from the model, and a PyTorch operator then adds its names, its
shape rule, its reference and its Triton kernels."""

import importlib
import json
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from plugsmith._program import LOG, Error, ask, flags_of, invoke, operand
from plugsmith.torch._excerpt import excerpt
from plugsmith.torch._own import Operand, Use
from plugsmith.torch._tracing import Launch, Trace, UntraceableError, trace

HEADER = "# Copied from {} by plugsmith.torch.export, which writes this file again each time.\n"


def listed(formulas: Sequence[str]) -> str:
    return f"[{', '.join(formulas)}]"


def tensors_text(found: Trace) -> str:
    lines = ["  inputs:" if found.inputs else "  inputs: {}"]
    lines += [f"    {name}: {{shape: {listed(shape)}}}" for name, shape in found.inputs.items()]
    lines += ["  outputs:", *(f"    {name}: {{shape: {listed(shape)}}}" for name, shape in found.outputs.items())]
    lines += ["  workspace:"] if found.workspace else []
    for name, (datatype, shape) in found.workspace.items():
        lines.append(f"    {name}: {{datatype: {datatype}, shape: {listed(shape)}}}")
    return "\n".join(lines) + "\n"


def launch_text(launch: Launch, kernel: str) -> str:
    lines = [f"    - kernel: {json.dumps(kernel)}", f"      grid: {listed(launch.grid)}", "      arguments:"]
    for name, value in launch.arguments.items():
        lines.append(f"        {name}: {value if isinstance(value, str | float) else json.dumps(value)}")
    lines += [f"      zeroed: {listed(launch.zeroed)}"] if launch.zeroed else []
    return "\n".join(lines) + "\n"


def reference_text(function: str, call: Mapping[str, Any], on_gpu: bool) -> str:
    tensors = [name for name, value in call.items() if isinstance(value, Operand)]
    attributes = [f"{name}={value!r}" for name, value in call.items() if name not in tensors]
    passed = [f"{name}={name}.cuda()" if on_gpu and name in tensors else f"{name}={name}" for name in call]
    heading = f"def {function}_reference({', '.join(tensors + attributes)}):"
    return f"\n\n{heading}\n    return {function}({', '.join(passed)})\n"


def check_inputs(use: Use) -> None:
    """A spec's inputs must be the node's, one for each argument."""
    for call in use.calls:
        tensors = [
            call[parameter.name] for parameter in use.operator._schema.arguments if "Tensor" in str(parameter.type)
        ]
        while tensors and tensors[-1] is None:
            tensors.pop()
        if not all(isinstance(one, Operand) for one in tensors):
            raise UntraceableError("it takes a list of tensors, or lacks one before the last")


def name_in(module: Any, kernel: Any) -> str:
    for name, value in vars(module).items():
        if value is kernel:
            return str(name)
    raise UntraceableError(f"a kernel is no global of {module.__name__}; import it there by name")


def complete(block: str, use: Use, file: Path) -> tuple[str, str]:
    """One operator's spec, and the Python file that it names."""
    definition = use.definition()
    if definition is None or definition._abstract_fn is None:
        raise UntraceableError("it has no fake implementation in Python")
    check_inputs(use)
    found = trace(definition._abstract_fn, use.calls)
    function = definition._abstract_fn if found.launches else definition._init_fn
    module = sys.modules[function.__module__]
    kernels = [name_in(module, launch.kernel) for launch in found.launches]
    on_gpu = bool(kernels) or not definition._backend_fns.keys() & {None, "cpu"}
    source = HEADER.format(module.__name__) + excerpt(module, {function.__name__, *kernels})
    source += reference_text(function.__name__, use.calls[0], on_gpu)

    start, end = block.index("  inputs:"), block.index("  support_format_combination:")
    text = block[:start] + tensors_text(found) + block[end : block.index("  # reference:")]
    text += f"  reference: {json.dumps(f'{file.name}:{function.__name__}_reference')}\n"
    text += "  triton:\n" if kernels else ""
    for launch, kernel in zip(found.launches, kernels, strict=True):
        text += launch_text(launch, f"{file.name}:{kernel}")
    return text, source


def is_triton(use: Use) -> bool:
    return use.operator.name() in getattr(importlib.import_module("torch._library.triton"), "triton_ops_to_kernels", ())


def draft(model: Path, spec: Path, uses: Sequence[Use]) -> tuple[str, dict[Path, str]]:
    """The spec, which is empty if none is needed, and the files beside it."""
    with tempfile.TemporaryDirectory() as folder:
        extracted = Path(folder) / "spec.yaml"
        invoke("extract", operand(model), *flags_of(output=extracted))
        blocks = re.split(r"\n(?=# From )", extracted.read_text()) if extracted.exists() else []
    files = {}
    for use in uses:
        op_type = use.node_name.partition("::")[2]
        file = spec.with_name(f"{model.stem}_{op_type}.py")
        for index, block in enumerate(blocks):
            if block.splitlines()[1].removesuffix(":").strip('"') in (op_type, use.node_name):
                try:
                    blocks[index], files[file] = complete(block, use, file)
                except Exception as error:  # It runs the user's code.
                    say = LOG.warning if is_triton(use) else LOG.info
                    say("the spec of %s has only what the model tells: %s", use.operator.name(), error)
    return "\n".join(blocks), files


def provide_spec(model: Path, spec: Path, uses: Sequence[Use], is_named: bool) -> Path | None:
    """One that is there already is the user's, and is only held against the model."""
    text, files = draft(model, spec, uses)
    kept = spec.read_text(errors="replace") if spec.exists() else None
    for file, source in files.items():
        if file.name in (text if kept is None else kept):
            if file.exists() and not file.read_text().startswith(HEADER.partition("{")[0]):
                raise Error(f"{file} is in the way, and plugsmith did not write it; rename it, or choose another spec")
            file.write_text(source)
    if kept is None:
        if text:
            spec.write_text(text)
        return spec if text else None
    if "  triton:\n" in text and text != kept:
        LOG.warning("warning: %s was kept, but differs from the Triton operators; remove it to renew it", spec)
    try:
        ask("scan", model, spec=spec)
    except Error as error:
        if is_named:
            raise
        LOG.warning("warning: %s was kept, but does not fit the model: %s", spec, error)
    return spec
