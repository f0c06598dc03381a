"""All that talks to TensorRT's Python bindings.

The program carries this file, and its worker calls `describe`, `parse`, `build` and `run` (src/host/tensorrt.h). So it
imports nothing of plugsmith's.
"""

import ctypes
import functools
import importlib
import math
import sys
from collections.abc import Sequence
from typing import Any

Arrays = dict[str, Any]

FLAVOURS = ("tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch")
PACKAGES = [package for flavour in FLAVOURS for package in (flavour, f"{flavour}_bindings")]
DTYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16"}
"""TensorRT's other names are NumPy's, in capitals."""


def imported() -> list[Any]:
    """One module for each flavour of TensorRT that is in this process."""
    modules = {name.removesuffix("_bindings"): sys.modules.get(name) for name in PACKAGES if name in sys.modules}
    return [module for module in modules.values() if hasattr(module, "get_plugin_registry")]


def find(rtx_too: bool = True) -> Any:
    """The most capable that can be imported, or None."""
    for name in (name for name in PACKAGES if rtx_too or "_rtx" not in name):
        try:
            if name.endswith("_bindings"):
                importlib.import_module(name.replace("_bindings", "_libs"))
            module = importlib.import_module(name)
        except (ImportError, OSError):
            continue
        if hasattr(module, "get_plugin_registry"):  # Else it is only a folder of that name.
            return module
    return None


def is_rtx(trt: Any) -> bool:
    return "_rtx" in trt.__name__


def is_legacy(trt: Any) -> bool:
    return not is_rtx(trt) and int(trt.__version__.split(".")[0]) < 10


def register(trt: Any, path: str) -> None:
    """Puts the library's creators in the global registry, by whichever route the library has."""
    library = ctypes.CDLL(path)  # One without an entry point has registered itself by now.
    own, other = ("getPluginCreators", "getCreators") if is_legacy(trt) else ("getCreators", "getPluginCreators")
    if hasattr(library, other) and not hasattr(library, own):
        raise RuntimeError(f"{path} is not for TensorRT {trt.__version__}; build it with --trt installed")
    registry = trt.get_plugin_registry()
    if hasattr(library, own) and hasattr(registry, "load_library") and registry.load_library(path) is None:
        raise RuntimeError(
            f"TensorRT refuses {path}, most likely because a plugin of the same name and namespace is registered "
            "already; build it with another --namespace, or start a new process"
        )


class Session:
    """The worker's TensorRT, with the errors that it has logged."""

    def __init__(self, libraries: Sequence[str]) -> None:
        trt = self.trt = find()
        errors: list[str] = []

        class Logger(trt.ILogger):  # type: ignore[name-defined,misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(trt.ILogger.ERROR):
                    errors.append(message.strip())

        self.errors, self.logger = errors, Logger()
        if hasattr(trt, "init_libnvinfer_plugins"):
            trt.init_libnvinfer_plugins(self.logger, "")
        for path in libraries:
            register(trt, path)

    def expect(self, result: Any, doing: str) -> Any:
        """The first error is the cause, and the others follow from it."""
        if result is None or result is False:
            raise RuntimeError(f"TensorRT cannot {doing}: {self.errors[0] if self.errors else 'it gave no reason'}")
        self.errors.clear()
        return result

    @functools.cached_property
    def builder(self) -> Any:
        if is_rtx(self.trt):
            try:
                ctypes.CDLL("libtensorrt_rtx.so")
            except OSError:
                raise RuntimeError(
                    "TensorRT-RTX's parser aborts without libtensorrt_rtx.so; make that a link to its "
                    "libtensorrt_rtx.so.1, in a folder on $LD_LIBRARY_PATH"
                ) from None
        builder = self.trt.Builder(self.logger)
        self.errors.clear()
        return builder

    def start_network(self) -> tuple[Any, Any]:
        """From release 10 on it keeps the model's types."""
        flags = self.trt.NetworkDefinitionCreationFlag
        flag = flags.EXPLICIT_BATCH if is_legacy(self.trt) else getattr(flags, "STRONGLY_TYPED", None)
        network = self.builder.create_network(0 if flag is None else 1 << int(flag))
        return network, self.trt.OnnxParser(network, self.logger)


start = functools.cache(Session)
"""A worker registers its libraries once, and keeps its logger for as long as TensorRT may call that."""


def describe(_: Arrays, rtx_too: bool) -> dict[str, Any] | None:
    if trt := find(rtx_too):
        builds = hasattr(trt, "Builder") and hasattr(trt, "OnnxParser")
        return {"package": trt.__name__, "version": trt.__version__, "builds": builds, "is_rtx": is_rtx(trt)}
    for name in ("libnvinfer.so", "libnvinfer.so.11", "libnvinfer.so.10", "libnvinfer.so.8"):
        try:
            number = ctypes.CDLL(name).getInferLibVersion()
        except OSError:
            continue
        major, rest = divmod(number, 10000 if number >= 10000 else 1000)
        return {"package": name, "version": f"{major}.{rest // 100}", "builds": False, "is_rtx": False}
    return None


def parser_errors(parser: Any) -> list[dict[str, str]]:
    """Before release 10, an error names no node."""
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    return [
        {
            "name": getattr(error, "node_name", str)(),
            "op_type": getattr(error, "node_operator", str)(),
            "reason": " ".join(error.desc().split()),
        }
        for error in errors
    ]


def parse(_: Arrays, model: str, libraries: list[str]) -> dict[str, Any]:
    session = start(tuple(libraries))
    _network, parser = session.start_network()
    accepted = parser.parse_from_file(model)
    errors = parser_errors(parser) or [{"name": "", "op_type": "", "reason": text} for text in session.errors[:1]]
    return {"tensorrt": session.trt.__version__, "accepted": accepted, "errors": [] if accepted else errors}


def build(arrays: Arrays, model: str, libraries: list[str], shapes: list[dict[str, list[int]]], path: str) -> None:
    """`shapes` are the minimum, the optimum and the maximum. `arrays` has the values of inputs that are shapes."""
    session = start(tuple(libraries))
    network, parser = session.start_network()
    accepted = parser.parse_from_file(model)
    session.errors[:0] = ["{op_type} {name!r}: {reason}".format_map(error) for error in parser_errors(parser)]
    session.expect(accepted, f"parse {model}")
    config, profile = session.builder.create_builder_config(), session.builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor and tensor.name not in arrays:
            raise RuntimeError(f"the input {tensor.name!r} is a shape, whose values TensorRT must know; add --input")
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[arrays[tensor.name].reshape(-1).tolist()] * 3)
        elif -1 in tuple(tensor.shape):
            profile.set_shape(tensor.name, *(kind[tensor.name] for kind in shapes))
    config.add_optimization_profile(profile)
    engine = session.expect(session.builder.build_serialized_network(network, config), "build the engine")
    with open(path, "wb") as file:
        file.write(engine)
    arrays.clear()


class Gpu:
    """Memory in the first GPU's primary context, which TensorRT uses too. It lasts until the worker ends."""

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, name)(*arguments):
            message = ctypes.c_char_p(b"unknown error")
            self.driver.cuGetErrorString(status, ctypes.byref(message))
            raise RuntimeError(f'CUDA reports "{(message.value or b"").decode()}" in {name}')

    def allocate(self, size: int) -> int:
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        return address.value

    def upload(self, data: bytes) -> int:
        address = self.allocate(len(data))
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))
        return address

    def download(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        if size > 0:
            self.call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return data.raw


def output_allocator(trt: Any, gpu: Gpu) -> Any:
    """Only this way does a caller learn a shape that depends on the data."""

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.addresses: dict[str, int] = {}
            self.shapes: dict[str, tuple[int, ...]] = {}

        def reallocate_output(self, name: str, _memory: Any, size: int, *_: Any) -> int:
            self.addresses[name] = gpu.allocate(size)
            return self.addresses[name]

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Sequence[int]) -> None:
            self.shapes[name] = tuple(shape)

    return Allocator()


def run(arrays: Arrays, path: str, libraries: list[str]) -> None:
    """Replaces the inputs in `arrays` by the outputs."""
    import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
    import numpy as np

    gpu, session = Gpu(), start(tuple(libraries))
    trt = session.trt
    runtime = trt.Runtime(session.logger)
    with open(path, "rb") as file:
        engine = session.expect(runtime.deserialize_cuda_engine(file.read()), "load the engine")
    context = session.expect(engine.create_execution_context(), "make an execution context")
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    dtypes = {name: DTYPES.get(own := engine.get_tensor_dtype(name).name, own.lower()) for name in names}
    outputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT]
    on_host = {name for name in names if engine.get_tensor_location(name) == trt.TensorLocation.HOST}
    kept: Arrays = {}
    for name in (name for name in names if name not in outputs):
        if name not in arrays:
            raise RuntimeError(f"the engine has an input {name!r}, which the model lacks")
        array = kept[name] = np.array(arrays[name], dtypes[name], order="C")
        session.expect(context.set_input_shape(name, array.shape), f"take {name!r} in the shape {array.shape}")
        context.set_tensor_address(name, array.ctypes.data if name in on_host else gpu.upload(array.tobytes()))
    allocator = output_allocator(trt, gpu)
    for name in outputs:
        if name in on_host:
            kept[name] = np.empty(tuple(context.get_tensor_shape(name)), dtypes[name])
            context.set_tensor_address(name, kept[name].ctypes.data)
        else:
            context.set_output_allocator(name, allocator)
    session.expect(context.execute_async_v3(0), "run the engine")
    gpu.call("cuCtxSynchronize")
    for name in (name for name in outputs if name not in on_host):
        shape = allocator.shapes[name] if name in allocator.shapes else tuple(context.get_tensor_shape(name))
        data = gpu.download(allocator.addresses.get(name, 0), math.prod(shape) * np.dtype(dtypes[name]).itemsize)
        kept[name] = np.frombuffer(data, dtypes[name]).reshape(shape)
    arrays.clear()
    arrays.update({name: kept[name] for name in outputs})
