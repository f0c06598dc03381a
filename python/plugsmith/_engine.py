"""Parses models, and builds and runs engines, for the native program (src/runtime/clients/tensorrt.h).

The program carries this file into the Python that has TensorRT's bindings, which may be 3.8, and calls `serve`.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any, Container, Sequence

from plugsmith._tensorrt import find, is_legacy, is_rtx, register
from plugsmith._timing import measure, measure_layers

DTYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "uint16"}
"""TensorRT's other names are NumPy's, in capitals. NumPy has no bfloat16, so that crosses as its bits."""


class ParserError(RuntimeError):
    def __init__(self, message: str, errors: list[dict[str, str]]) -> None:
        super().__init__(message)
        self.errors = errors


def name_in_model(name: str, names: Container[str]) -> str:
    """The parser puts two underscores before the name of an input that is also an output."""
    return name[2:] if name not in names and name.startswith("__") else name


@functools.lru_cache(maxsize=None)
def logger_and_errors(trt: Any) -> tuple[Any, list[str]]:
    """TensorRT keeps the first logger that a process gives it."""
    errors: list[str] = []

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                errors.append(message.strip())
                print(message, flush=True)  # It may be the last before a crash.

    logger = Logger()
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
    return logger, errors


@functools.lru_cache(maxsize=None)
def builder_of(trt: Any) -> Any:
    """It is kept, since loading its kernels takes seconds."""
    return trt.Builder(logger_and_errors(trt)[0])


register_once = functools.lru_cache(maxsize=None)(register)


class Session:
    """TensorRT with some plugin libraries, and the errors that it has logged."""

    def __init__(self, libraries: Sequence[str]) -> None:
        self.trt = find()
        self.logger, self.errors = logger_and_errors(self.trt)
        for path in libraries:
            register_once(self.trt, path)

    def expect(self, result: Any, doing: str) -> Any:
        """The first error is the cause, and the others follow from it."""
        if result is None or result is False:
            raise RuntimeError(f"TensorRT cannot {doing}: {self.errors[0] if self.errors else 'it gave no reason'}")
        self.errors.clear()
        return result

    def start_network(self, strongly_typed: bool) -> tuple[Any, Any, Any]:
        """A builder, an empty network, and a parser that fills it."""
        trt = self.trt
        builder = builder_of(trt)
        self.errors.clear()
        name = "EXPLICIT_BATCH" if is_legacy(trt) else "STRONGLY_TYPED" if strongly_typed else ""
        flag = getattr(trt.NetworkDefinitionCreationFlag, name, None)
        network = builder.create_network(0 if flag is None else 1 << int(flag))
        parser = trt.OnnxParser(network, self.logger)
        if is_legacy(trt) and hasattr(getattr(trt, "OnnxParserFlag", None), "NATIVE_INSTANCENORM"):
            parser.set_flag(trt.OnnxParserFlag.NATIVE_INSTANCENORM)  # The default from 10.0
        return builder, network, parser

    def load(self, path: str) -> Any:
        self.runtime = self.trt.Runtime(self.logger)  # It must outlive the engine.
        return self.expect(self.runtime.deserialize_cuda_engine(Path(path).read_bytes()), "load the engine")

    def runner(self, engine: Any) -> Any:
        """Polygraphy's, on a new execution context."""
        name = "tensorrt_rtx" if is_rtx(self.trt) else "tensorrt"
        os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(is_rtx(self.trt)))
        sys.modules[name] = self.trt  # It knows no other flavour by name.
        from polygraphy.backend.trt import TrtRunner

        context = self.expect(engine.create_execution_context(), "make an execution context")
        runner = TrtRunner(context, optimization_profile=0)
        runner.activate()
        return runner

    def infer(self, runner: Any, inputs: Any) -> dict[str, Any]:
        """Inputs take the engine's types, and bfloat16 comes and goes as float32."""
        import numpy as np

        engine = runner.engine
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        types = {name: engine.get_tensor_dtype(name).name for name in names}
        dtypes = {name: np.dtype(DTYPES.get(own, own.lower())) for name, own in types.items()}
        feeds = {}
        for name in names:
            if engine.get_tensor_mode(name) != self.trt.TensorIOMode.INPUT:
                continue
            given = inputs.get(name_in_model(name, inputs))
            if given is None:
                raise RuntimeError(f"the engine has an input {name!r}, which the model lacks")
            array = given.view(np.uint32) >> 16 if types[name] == "BF16" else given
            feeds[name] = np.array(array, dtypes[name], order="C")
        runner.feeds = feeds  # The context keeps the addresses of those that are shapes.
        try:
            buffers = runner.infer(feeds, check_inputs=False, return_raw_buffers=True)
        except Exception as error:  # TensorRT's own message says more than Polygraphy's.
            self.errors.append(f"{type(error).__name__}: {error}")
            buffers = None
        self.expect(None if self.errors else buffers, "run the engine")
        outputs = {}
        for name, buffer in buffers.items():
            shape = tuple(buffer.shape)
            array = np.frombuffer(buffer.array.tobytes(), dtypes[name], int(np.prod(shape))).reshape(shape)
            outputs[name] = (array.astype(np.uint32) << 16).view(np.float32) if types[name] == "BF16" else array
        return outputs


def rtx_library() -> str | None:
    """The file of TensorRT-RTX that this process has loaded."""
    paths = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    return next((path for path in paths if "/libtensorrt_rtx.so" in path), None)


def describe(rtx_too: bool) -> dict[str, Any] | None:
    if trt := find(rtx_too):
        builds = hasattr(trt, "Builder") and hasattr(trt, "OnnxParser")
        facts = {"has_bindings": True, "builds": builds, "is_rtx": is_rtx(trt)}
        return {"package": trt.__name__, "version": trt.__version__, "rtx_library": rtx_library(), **facts}
    for name in ("libnvinfer.so", "libnvinfer.so.11", "libnvinfer.so.10", "libnvinfer.so.8"):
        try:
            number = ctypes.CDLL(name).getInferLibVersion()
        except OSError:
            continue
        major, rest = divmod(number, 10000 if number >= 10000 else 1000)
        facts = {"has_bindings": False, "builds": False, "is_rtx": False}
        return {"package": name, "version": f"{major}.{rest // 100}", **facts}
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


def parse(model: str, *libraries: str) -> dict[str, Any]:
    session = Session(libraries)
    _builder, _network, parser = session.start_network(strongly_typed=True)
    accepted = parser.parse_from_file(model)
    errors = parser_errors(parser) or [{"name": "", "op_type": "", "reason": text} for text in session.errors[:1]]
    return {"tensorrt": session.trt.__version__, "accepted": accepted, "errors": [] if accepted else errors}


def profile_of(builder: Any, network: Any, shapes: list[dict[str, list[int]]]) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if not tensor.is_shape_tensor and -1 not in tuple(tensor.shape):
            continue
        name = name_in_model(tensor.name, shapes[0])
        if name not in shapes[0]:
            raise RuntimeError(f"the input {name!r} is a shape, whose values TensorRT must know; add --input")
        setter = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
        setter(tensor.name, *(kind[name] for kind in shapes))
    return profile


def keep_in_float32(trt: Any, network: Any, config: Any, names: Container[str]) -> None:
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    for layer in map(network.get_layer, range(network.num_layers)):
        reals = [index for index in range(layer.num_outputs) if layer.get_output(index).dtype == trt.float32]
        if layer.name in names and reals:
            layer.precision = trt.float32
            for index in reals:
                layer.set_output_type(index, trt.float32)


def configure(trt: Any, network: Any, config: Any, settings: dict[str, Any]) -> None:
    for flag in ("fp16", "bf16", "int8"):
        if settings[flag]:
            config.set_flag(getattr(trt.BuilderFlag, flag.upper()))
    if not settings["tf32"]:
        config.clear_flag(trt.BuilderFlag.TF32)
    if not settings["faster_dynamic_shapes"]:
        config.set_preview_feature(trt.PreviewFeature.FASTER_DYNAMIC_SHAPES_0805, False)
    if settings["float32_layers"]:
        keep_in_float32(trt, network, config, set(settings["float32_layers"]))
    if settings["describes_layers"]:
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if settings["level"] is not None:
        config.builder_optimization_level = settings["level"]
    if is_legacy(trt) and hasattr(config, "builder_optimization_level"):  # From 8.6, take the defaults of 10.0.
        config.set_preview_feature(trt.PreviewFeature.PROFILE_SHARING_0806, True)
        layers = map(network.get_layer, range(network.num_layers))
        plugins = sum(layer.type == trt.LayerType.PLUGIN_V2 for layer in layers)
        if plugins <= settings["plugins_without_libraries"]:
            libraries = (trt.TacticSource.CUBLAS, trt.TacticSource.CUBLAS_LT, trt.TacticSource.CUDNN)
            config.set_tactic_sources(config.get_tactic_sources() & ~sum(1 << int(source) for source in libraries))


def build(model: str, path: str, timing_cache: str, *libraries: str, **settings: Any) -> None:
    session = Session(libraries)
    builder, network, parser = session.start_network(settings["strongly_typed"])
    try:
        is_parsed = parser.parse_from_file(model)
    except RuntimeError as error:  # As when an importer cannot open the library of its plugin
        raise ParserError(f"TensorRT cannot parse the model: {error}", []) from error
    if not is_parsed:
        errors = parser_errors(parser)
        causes = ["{op_type} {name!r}: {reason}".format_map(error) for error in errors if error["op_type"]]
        if is_legacy(session.trt):  # Only its log names the node, between lines that quote it.
            lines = [text for text in session.errors if "Error Code" in text or "While parsing" in text]
            causes = [" ".join([*lines[:2], *(error["reason"] for error in errors)])]
        cause = [*causes, *session.errors, "it gave no reason"][0]
        raise ParserError(f"TensorRT cannot parse the model: {cause}", errors)
    session.errors.clear()
    if settings["only_parses"]:
        Path(path).touch()
        return
    config = builder.create_builder_config()
    config.add_optimization_profile(profile_of(builder, network, settings["shapes"]))
    configure(session.trt, network, config, settings)
    if timing_cache:
        stored = Path(timing_cache).read_bytes() if os.path.exists(timing_cache) else b""
        cache = session.expect(config.create_timing_cache(stored), f"read the timing cache {timing_cache}")
        session.expect(config.set_timing_cache(cache, ignore_mismatch=False), f"use the timing cache {timing_cache}")
    engine = session.expect(builder.build_serialized_network(network, config), "build the engine")
    Path(path).write_bytes(engine)
    if timing_cache:
        partial = Path(f"{timing_cache}.{os.getpid()}.partial")
        partial.write_bytes(config.get_timing_cache().serialize())
        partial.replace(timing_cache)


def run(path: str, folder: str, *libraries: str, count: int) -> list[str]:
    """From inputsN.npz to outputsN.npz, whose arrays are numbered. Gives their names."""
    import numpy as np

    session = Session(libraries)
    runner = session.runner(session.load(path))
    outputs: dict[str, Any] = {}
    for index in range(count):
        outputs = session.infer(runner, np.load(os.path.join(folder, f"inputs{index}.npz")))
        np.savez(os.path.join(folder, f"outputs{index}.npz"), *outputs.values())
    return list(outputs)


def time(path: str, folder: str, *libraries: str, by_layer: bool) -> dict[str, Any]:
    """On inputs0.npz. A profiler cannot be taken off a context again, so the layers get one of their own."""
    import numpy as np

    session = Session(libraries)
    engine = session.load(path)
    runners = [session.runner(engine) for _ in range(1 + by_layer)]
    for runner in runners:
        session.infer(runner, np.load(os.path.join(folder, "inputs0.npz")))  # That binds its tensors.
    layers = measure_layers(session.trt, runners[1]) if by_layer else []
    return {**measure(runners[0]), "layers": layers}


def answer_to(request: dict[str, Any]) -> dict[str, Any]:
    function = FUNCTIONS[request["function"]]
    keywords = request["keywords"]
    signal.alarm(keywords.pop("seconds", 0))  # It ends the process, which nothing else does inside TensorRT.
    try:
        return {"result": function(*(os.fsdecode(bytes(path)) for path in request["paths"]), **keywords)}
    except ParserError as error:
        return {"error": str(error), "nodes": error.errors}
    except Exception as error:  # The bindings raise several kinds.
        return {"error": str(error) or type(error).__name__}
    finally:
        signal.alarm(0)


FUNCTIONS: dict[str, Any] = {"describe": describe, "parse": parse, "build": build, "run": run, "time": time}


def serve() -> None:
    """Answers the messages on descriptor 3: see src/runtime/clients/tensorrt_process.cpp."""
    stream = socket.socket(fileno=3).makefile("rwb")
    while length := stream.read(8):
        request = json.loads(stream.read(int.from_bytes(length, "little")))
        if request["function"] == "warm_up":  # It has no reply. What fails here fails again in the build.
            signal.alarm(request["seconds"])
            with contextlib.suppress(Exception):
                builder_of(find())
            signal.alarm(0)
            continue
        reply = json.dumps(answer_to(request), ensure_ascii=False).encode(errors="replace")
        sys.stdout.flush()
        stream.write(len(reply).to_bytes(8, "little") + reply)
        stream.flush()
    os._exit(0)  # Skips the clean-up of libraries, some of which crash in it.
