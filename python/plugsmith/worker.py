"""The native program's helper for all that lives in Python: the oracles, users' references and NumPy's files.

The program carries this file and talks to it over descriptor 3 (src/runtime/clients/python.h). A message is its
length, as 8 bytes, and then its bytes. A request is a JSON header, an attachment, and one message per array; a reply
has no attachment. Libraries are imported only when they are needed, to start quickly.
"""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import inspect
import json
import os
import pickle
import resource
import signal
import socket
import sys
import traceback
import types
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

Header = dict[str, Any]
Model = Callable[[dict[str, Any]], list[Any]]

OPAQUE = 0
"""The element type of a value that the native side only passes on: a sequence, or strings."""

NUMPY_TYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
}  # fmt: skip
BFLOAT16 = 16


class RequestError(Exception):
    """Its message is for the user."""


@dataclass
class Request:
    header: Header
    attachment: bytes
    values: list[Any]

    @property
    def path(self) -> str:
        return os.fsdecode(bytes(self.header["path"]))


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:400]


def element_of(value: Any) -> int:
    name = getattr(getattr(value, "dtype", None), "name", None)
    return (
        BFLOAT16 if name == "bfloat16" else next((code for code, known in NUMPY_TYPES.items() if known == name), OPAQUE)
    )


def decode(description: Header, data: bytes) -> Any:
    import numpy as np

    if description["element"] == OPAQUE:
        return pickle.loads(data)  # Only ever what `encode` wrote.
    is_bfloat16 = description["element"] == BFLOAT16
    dtype = importlib.import_module("ml_dtypes").bfloat16 if is_bfloat16 else NUMPY_TYPES[description["element"]]
    return np.frombuffer(data, dtype).reshape(description["extents"])


def encode(value: Any) -> tuple[Header, bytes]:
    element = element_of(value)
    description = {"element": element, "extents": list(getattr(value, "shape", ()))}
    if element == OPAQUE:
        return description, pickle.dumps(value)
    return description, (value if value.dtype.isnative else value.byteswap()).tobytes()


def declare_opaque(serialized: bytes, values: dict[str, Any]) -> bytes:
    """Adds the graph inputs whose types the native side cannot know."""
    from onnx import ModelProto, helper

    model = ModelProto.FromString(serialized)
    for name, value in values.items():
        if isinstance(value, list):
            element = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else 1
            model.graph.input.append(helper.make_tensor_sequence_value_info(name, element, None))
        else:
            model.graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
            )
    return bytes(model.SerializeToString())


@functools.cache
def session_options() -> Any:
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def limit_memory(request: Request) -> tuple[Header, list[Any]]:
    options = session_options()
    options.intra_op_num_threads = 1  # Their stacks would count.
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    with open("/proc/self/status") as status:
        used = int(status.read().split("VmData:")[1].split()[0]) << 10
    limits = [limit for limit in resource.getrlimit(resource.RLIMIT_DATA) if limit != resource.RLIM_INFINITY]
    resource.setrlimit(resource.RLIMIT_DATA, (min([used + request.header["bytes"], *limits]),) * 2)
    return {}, []


def start_onnxruntime(serialized: bytes, folder: str) -> Model:
    import numpy as np
    import onnxruntime as ort

    options = session_options()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    session = ort.InferenceSession(serialized, options, ["CPUExecutionProvider"], enable_fallback=0)
    if not any("bfloat16" in value.type for value in (*session.get_inputs(), *session.get_outputs())):
        return lambda feeds: list(session.run(None, feeds))

    # NumPy has no bfloat16 of its own, so those tensors cross as their bits.
    def wrap(array: Any) -> Any:
        array = np.array(array, order="C")
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), element_of(array))

    def unwrap(value: Any) -> Any:
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        return decode({"element": value.element_type(), "extents": value.shape()}, data)

    return lambda feeds: [unwrap(v) for v in session.run_with_ort_values(None, {k: wrap(v) for k, v in feeds.items()})]


def start_reference(serialized: bytes, folder: str) -> Model:
    from onnx import ModelProto, external_data_helper, inliner
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.ops import op_loop, op_one_hot

    class OneHot(op_one_hot.OneHot):
        """ONNX defines real indices as cast to integers, which its evaluator omits."""

        op_domain = ""

        def _run(self, indices: Any, depth: Any, values: Any, axis: Any = None) -> Any:
            integers = indices.astype("int64"), depth.astype("int64")
            return super()._run(*integers, values, axis)  # type: ignore[no-untyped-call]

    class Loop(op_loop.Loop):
        """ONNX stacks scan outputs along a new axis. Its evaluator uses np.vstack, which does so only for vectors."""

        op_domain = ""

        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)  # type: ignore[no-untyped-call]
            self.run_plain_body, self._run_body = vars(self)["_run_body"], self.run_body_with_more_axes

        def run_body_with_more_axes(self, *inputs: Any, **context: Any) -> Any:
            results = self.run_plain_body(*inputs, **context)
            return [*results[: 1 + self.N], *(result[None, None] for result in results[1 + self.N :])]

        def _run(self, *operands: Any, **keywords: Any) -> Any:
            outputs = super()._run(*operands, **keywords)  # type: ignore[no-untyped-call]
            return (*outputs[: self.N], *(stacked[:, 0] for stacked in outputs[self.N :]))

    model = ModelProto.FromString(serialized)
    # ONNX's own loader refuses a file that has several hard links, as download caches make them.
    for tensor in filter(external_data_helper.uses_external_data, external_data_helper._get_all_tensors(model)):
        place = external_data_helper.ExternalDataInfo(tensor)
        with open(os.path.join(folder, place.location), "rb") as file:
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(place.length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    evaluator = ReferenceEvaluator(
        inliner.inline_local_functions(model) if model.functions else model, new_ops=[Loop, OneHot]
    )
    return lambda feeds: list(evaluator.run(None, feeds))


@functools.lru_cache(maxsize=8)  # A loop's body is run many times.
def start(engine: str, serialized: bytes, folder: str) -> Model:
    return (start_onnxruntime if engine == "onnxruntime" else start_reference)(serialized, folder)


def evaluate(request: Request) -> tuple[Header, list[Any]]:
    feeds = dict(zip(request.header["names"], request.values, strict=True))
    opaque = {name: value for name, value in feeds.items() if element_of(value) == OPAQUE}
    reasons = []
    for engine in request.header["engines"]:
        run = None
        try:
            signal.alarm(request.header["seconds"])  # It ends the worker, which nothing else does inside a native loop.
            model = declare_opaque(request.attachment, opaque) if opaque else request.attachment
            run = start(engine, model, request.path)
            return {}, run(feeds)
        except Exception as error:  # Each engine has many kinds.
            reasons.append(f"{engine} says: {first_line(error)}")
            if run is not None and not request.header["retries_runs"]:
                break
        finally:
            signal.alarm(0)
    raise RequestError("; ".join(reasons))


@functools.cache
def import_file(path: str) -> Any:
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    found = importlib.util.spec_from_file_location(f"reference_{len(sys.modules)}", path)
    if found is None or found.loader is None:
        raise ImportError("it is no Python file")
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def call_reference(module: Any, function: Any, inputs: list[Any], attributes: dict[str, Any]) -> Any:
    """With PyTorch's tensors if its file imports that, unless it turns out to want arrays."""
    parameters = inspect.signature(function).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        attributes = {name: value for name, value in attributes.items() if name in parameters}

    def attempt(convert: Callable[[Any], Any]) -> Any:
        return function(*(None if array is None else convert(array.copy()) for array in inputs), **attributes)

    origins = [getattr(inspect.getmodule(value), "__name__", "") for value in vars(module).values()]
    if not any(origin.startswith("torch") for origin in origins):
        return attempt(lambda array: array)
    try:
        return attempt(sys.modules["torch"].from_numpy)
    except Exception as error:
        try:
            return attempt(lambda array: array)
        except Exception:
            raise error from None


def call(request: Request) -> tuple[Header, list[Any]]:
    """The arrays are the inputs that are present, and then the attributes, with text as its bytes."""
    import numpy as np

    values, output_names = iter(request.values), request.header["outputs"]
    inputs = [next(values) if name else None for name in request.header["inputs"]]
    attributes = {
        name: value.tobytes().decode(errors="surrogateescape") if value.dtype == np.uint8 else value.tolist()
        for name, value in zip(request.header["attributes"], values, strict=True)
    }
    name = f"{request.path}:{request.header['function']}"
    try:
        module = import_file(request.path)
        result = call_reference(module, getattr(module, request.header["function"]), inputs, attributes)
        if isinstance(result, dict):
            result = [result[output] for output in output_names]
        is_several = isinstance(result, tuple) or (isinstance(result, list) and len(output_names) > 1)
        results = [
            one.detach().cpu() if hasattr(one, "detach") else one for one in (result if is_several else [result])
        ]
        outputs = [np.asarray(one) for one in results]
    except (Exception, SystemExit) as error:  # It is the user's code.
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename.endswith(os.path.basename(request.path))
        ]
        place = f" at line {lines[-1]}" if lines else ""
        raise RequestError(f"the reference {name} failed{place}: {type(error).__name__}: {error}") from error
    if len(outputs) != len(output_names) or OPAQUE in map(element_of, outputs):
        raise RequestError(
            f"the reference {name} must return an array for each of {', '.join(output_names)}, "
            f"but returned {', '.join(type(one).__name__ for one in results) or 'nothing'}"
        )
    return {}, outputs


def compile_triton(request: Request) -> tuple[Header, list[Any]]:
    """The attachment is _triton.py."""
    import numpy as np

    os.environ.pop("TRITON_INTERPRET", None)
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # Else the cubins would hold paths.
    compiler = sys.modules["plugsmith_triton"] = types.ModuleType("plugsmith_triton")
    exec(request.attachment, vars(compiler))
    try:
        module = import_file(request.path)
    except (Exception, SystemExit) as error:  # It is the user's code.
        raise RequestError(f"{request.path} cannot be imported: {type(error).__name__}: {error}") from error
    try:
        description, cubins = compiler.compile_launch(module, request.header)
    except compiler.SpecError as error:
        raise RequestError(str(error)) from error
    return description, [np.frombuffer(cubin, np.uint8) for cubin in cubins]


def load(request: Request) -> tuple[Header, list[Any]]:
    import numpy as np

    try:
        with open(request.path, "rb") as file:
            if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it is something else")
        loaded = np.load(request.path, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        if not all(isinstance(array, np.ndarray) for array in arrays.values()):
            raise ValueError("the archive holds other files")
    except OSError as error:
        raise RequestError(f"{request.path}: cannot read it: {error.strerror or error}") from error
    except Exception as error:  # NumPy's parser lets several kinds through.
        raise RequestError(
            f"{request.path}: expected a .npy or .npz file, but {first_line(error)}; "
            "write it with numpy.save or numpy.savez"
        ) from error
    return {"names": list(arrays)}, [a.astype(object) if a.dtype.kind == "U" else a for a in arrays.values()]


def save(request: Request) -> tuple[Header, list[Any]]:
    import numpy as np

    partial = f"{request.path}.{os.getpid()}.partial"
    try:
        os.makedirs(os.path.dirname(request.path) or ".", exist_ok=True)
        with zipfile.ZipFile(partial, "w") as archive:  # numpy.savez would take some names for its own parameters.
            for name, value in zip(request.header["names"], request.values, strict=True):
                array = np.asarray(value)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.astype(str) if array.dtype == object else array, allow_pickle=False)
        os.replace(partial, request.path)
    except (OSError, ValueError) as error:
        raise RequestError(f"{request.path}: cannot write it: {getattr(error, 'strerror', None) or error}") from error
    finally:
        if os.path.exists(partial):
            os.remove(partial)
    return {}, []


def versions(_: Request) -> tuple[Header, list[Any]]:
    found: Header = {"python": sys.version.split()[0]}
    for name in ("numpy", "onnx", "onnxruntime"):
        try:
            found[name] = importlib.import_module(name).__version__
        except Exception:  # A broken installation fails in many ways.
            found[name] = None
    return {"versions": found}, []


def locate(request: Request) -> tuple[Header, list[Any]]:
    found = importlib.util.find_spec(request.header["package"])
    if found is None or found.origin is None:
        raise ImportError(name=request.header["package"])
    return {"path": list(os.fsencode(os.path.dirname(found.origin)))}, []


HANDLERS = {
    handler.__name__: handler
    for handler in (evaluate, limit_memory, call, compile_triton, load, save, versions, locate)
}


def serve(stream: BinaryIO) -> None:
    def receive() -> bytes:
        prefix = stream.read(8)
        if len(prefix) < 8:
            os._exit(0)  # Skips the clean-up of libraries, some of which crash in it.
        return stream.read(int.from_bytes(prefix, "little"))

    while True:
        header, attachment = json.loads(receive()), receive()
        data = [receive() for _ in header["arrays"]]
        if header["do"] == "warm_up":  # It has no reply. A missing library is reported when it is needed.
            with contextlib.suppress(ImportError):
                importlib.import_module("onnxruntime")
            continue
        try:
            request = Request(header, attachment, list(map(decode, header["arrays"], data)))
            reply, values = HANDLERS[header["do"]](request)
        except RequestError as error:
            reply, values = {"error": str(error)}, []
        except ImportError as error:
            reply, values = {"error": f"Python lacks {error.name}; install it with pip"}, []
        encoded = [encode(value) for value in values]
        text = json.dumps({**reply, "arrays": [description for description, _ in encoded]}, ensure_ascii=False)
        for message in (text.encode(errors="replace"), *(payload for _, payload in encoded)):
            stream.write(len(message).to_bytes(8, "little"))
            stream.write(message)
        stream.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Else NumPy's idle threads spin for longer than most jobs.
    serve(socket.socket(fileno=3).makefile("rwb"))  # type: ignore[arg-type]
