"""The commands, as functions. A keyword is the flag of the same name in docs/command-line.md."""

import contextlib
import copy
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from plugsmith import results
from plugsmith._program import Error, Fault, StrPath, ask, flags_of, invoke, operand

Model = StrPath | onnx.ModelProto
Values = Mapping[str, ArrayLike] | StrPath
"""Arrays by name, or an .npz file of them."""
Shapes = Mapping[str, Sequence[int]] | str
Device = Literal["auto", "gpu", "cpu"]
Paths = Sequence[StrPath] | StrPath


class Scratch:
    """Files for the arguments that came as objects."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def model(self, model: Model, name: str = "model") -> StrPath:
        if not isinstance(model, onnx.ModelProto):
            return model
        path = self.folder / f"{name}.onnx"
        if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
            raise Error(
                "this ModelProto was loaded without its external data, and cannot say where that is; pass its path"
            )
        try:
            path.write_bytes(model.SerializeToString())
        except Exception:  # It is over 2 GB, for which each of protobuf's back ends has an error of its own.
            onnx.save(copy.deepcopy(model), path, save_as_external_data=True, location=f"{name}.data")
        return path

    def values(self, values: Values | None, name: str) -> StrPath | None:
        if not isinstance(values, Mapping):
            return values
        path = self.folder / f"{name}.npz"
        with zipfile.ZipFile(path, "w") as archive:  # numpy.savez would take some names for its own parameters.
            for key, value in values.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, array_of(value), allow_pickle=False)
        return path

    def built(self, subject: Model, **options: Any) -> StrPath:
        """A model stands for the folder that `build` would make of it."""
        if not isinstance(subject, onnx.ModelProto) and not os.fspath(subject).endswith(".onnx"):
            return subject
        folder = self.folder / "out"
        invoke(
            "build", operand(self.model(subject)), *flags_of(output=folder, no_check=True, no_engine=True, **options)
        )
        return folder


@contextlib.contextmanager
def scratch() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="plugsmith-") as folder:
        yield Scratch(Path(folder))


def array_of(value: Any) -> NDArray[Any]:
    """Takes PyTorch's tensors too. In a file, bfloat16 travels as float32."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array.astype(str) if array.dtype == object else array


def shapes_text(shapes: Shapes | None) -> str | None:
    if not isinstance(shapes, Mapping):
        return shapes
    return ",".join(f"'{name}':{'x'.join(map(str, shape)) or 'scalar'}" for name, shape in shapes.items())


def scan(
    model: Model,
    *,
    trt: str = "any",
    plugins: Paths = (),
    specs: Paths = (),
    parser: bool = False,
    inputs: Values | None = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
) -> results.Scan:
    """The nodes that TensorRT refuses, gets wrong or is slow at."""
    with scratch() as files:
        answer = ask(
            "scan",
            files.model(model),
            trt=trt,
            plugins=plugins,
            spec=specs,
            parser=parser,
            input=files.values(inputs, "inputs"),
            min_shapes=shapes_text(min_shapes),
            opt_shapes=shapes_text(opt_shapes),
            max_shapes=shapes_text(max_shapes),
        )
    return results.read(results.Scan, answer)


def build(
    model: Model,
    output: StrPath,
    *,
    trt: str = "any",
    op_types: Sequence[str] = (),
    nodes: Sequence[str] = (),
    optimize: bool = False,
    plugins: Paths = (),
    specs: Paths = (),
    inputs: Values | None = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    device: Device = "auto",
    arch: Sequence[int] | str = (),
    namespace: str | None = None,
    portable: bool = False,
    capacity: int | None = None,
    overflow_output: bool = False,
    requantize: bool = False,
    all_variants: bool = False,
    engine: StrPath | bool | None = None,
    heal_timeout: int | None = None,
    bisect_timeout: int | None = None,
    optimize_timeout: int | None = None,
    replay: StrPath | None = None,
    check: bool = True,
    fp16: bool = False,
    bf16: bool = False,
    builder_level: int | None = None,
    timing_cache: StrPath | None = None,
    engine_timeout: int | None = None,
    allow_unchecked: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
) -> results.Build:
    """Writes the folder `output`. Unresolved nodes and failed checks raise nothing: see the result's `passed`."""
    with scratch() as files:
        answer = ask(
            "build",
            files.model(model),
            output=output,
            trt=trt,
            op_types=op_types,
            nodes=nodes,
            optimize=optimize,
            plugins=plugins,
            spec=specs,
            input=files.values(inputs, "inputs"),
            min_shapes=shapes_text(min_shapes),
            opt_shapes=shapes_text(opt_shapes),
            max_shapes=shapes_text(max_shapes),
            device=device,
            arch=(arch if isinstance(arch, str) else ",".join(map(str, arch))) or None,
            namespace=namespace,
            portable=portable,
            capacity=capacity,
            overflow_output=overflow_output,
            requantize=requantize,
            all_variants=all_variants,
            engine=None if isinstance(engine, bool) else engine,
            no_engine=engine is False,
            heal_timeout=heal_timeout,
            bisect_timeout=bisect_timeout,
            optimize_timeout=optimize_timeout,
            replay=replay,
            no_check=not check,
            fp16=fp16,
            bf16=bf16,
            builder_level=builder_level,
            timing_cache=timing_cache,
            engine_timeout=engine_timeout,
            allow_unchecked=allow_unchecked,
            rtol=rtol,
            atol=atol,
            timeout=timeout,
        )
    return results.read(results.Build, answer | {"folder": Path(output).absolute()})


def run(subject: Model, inputs: Values, *, device: Device = "auto", plugins: Paths = ()) -> dict[str, NDArray[Any]]:
    """The outputs of a folder's model, or of any model, which is then built first."""
    with scratch() as files:
        folder, outputs = files.built(subject, device=device, plugins=plugins), files.folder / "outputs.npz"
        flags = flags_of(input=files.values(inputs, "inputs"), output=outputs, device=device, plugins=plugins)
        invoke("run", operand(folder), *flags)
        with np.load(outputs) as arrays:
            return dict(arrays)


def check(
    subject: Model,
    *,
    model: Model | None = None,
    inputs: Values | None = None,
    expect: Values | None = None,
    reference: Model | None = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    device: Device = "auto",
    plugins: Paths = (),
    specs: Paths = (),
    engine: StrPath | bool = True,
    fp16: bool = False,
    bf16: bool = False,
    builder_level: int | None = None,
    timing_cache: StrPath | None = None,
    engine_timeout: int | None = None,
    allow_unchecked: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
    save: StrPath | None = None,
    sanitize: bool = False,
    html: StrPath | None = None,
) -> results.Check:
    """Looks for faults in a folder, a scaffold, a library that `model` uses, or a model, which is then built first."""
    with scratch() as files:
        answer = ask(
            "check",
            files.built(subject, device=device, plugins=plugins, spec=specs),
            model=None if model is None else files.model(model),
            input=files.values(inputs, "inputs"),
            expect=files.values(expect, "expect"),
            reference=None if reference is None else files.model(reference, "reference"),
            min_shapes=shapes_text(min_shapes),
            opt_shapes=shapes_text(opt_shapes),
            max_shapes=shapes_text(max_shapes),
            device=device,
            plugins=plugins,
            spec=specs,
            engine=None if isinstance(engine, bool) else engine,
            no_engine=engine is False,
            fp16=fp16,
            bf16=bf16,
            builder_level=builder_level,
            timing_cache=timing_cache,
            engine_timeout=engine_timeout,
            allow_unchecked=allow_unchecked,
            rtol=rtol,
            atol=atol,
            timeout=timeout,
            save=save,
            sanitize=sanitize,
            html=html,
        )
    return results.read(results.Check, answer)


def onnx2plugin(
    input_model_path: StrPath,
    output_model_path: StrPath,
    node_names: Sequence[str] | None = None,
    node_types: Sequence[str] | None = None,
    plugin_name_dict: Mapping[str, str] | None = None,
    dynamic_bs: bool = False,
    min_bs: int | None = None,
    max_bs: int | None = None,
    opt_bs: int | None = None,
    *,
    allow_unchecked: bool = False,
) -> list[str]:
    """TPAT's function: `plugsmith tpat`, which writes trt_plugin/ in the current folder.

    Gives the plugins' names, and raises `Fault` if the result has not passed.
    """
    flags = [f"--input_model_path={os.fspath(input_model_path)}", f"--output_model_path={os.fspath(output_model_path)}"]
    flags += [f"--node_names={name}" for name in node_names or ()]
    flags += [f"--node_types={op_type}" for op_type in node_types or ()]
    flags += [f"--plugin_name_dict={json.dumps(dict(plugin_name_dict))}"] if plugin_name_dict else []
    if dynamic_bs:
        least, most = min_bs or 1, max_bs or 256
        flags += ["-dynamic=true", f"-min={least}", f"-opt={opt_bs or min(max(128, least), most)}", f"-max={most}"]
    report = json.loads(invoke("tpat", "--json", *flags, *flags_of(allow_unchecked=allow_unchecked)))
    if not report["passed"]:
        reasons = [finding["message"] for finding in report["findings"]]
        raise Fault("\n".join([f"{os.fspath(output_model_path)} has not passed:", *reasons, *report["unchecked"]]))
    return [plugin["name"] for plugin in report["plugins"]]
