"""Times an engine that a Polygraphy runner has run once.

The program carries this file into the Python that has TensorRT's bindings, which may be 3.8.
"""

from __future__ import annotations

import ctypes
import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any

MOST_RUNS, FEWEST_RUNS, PATIENCE_US = 51, 5, 5e6
PROFILED_RUNS = 7
FLUSH_BYTES = 256 << 20
"""More than any GPU's L2 cache holds."""


class Stream:
    """The calls of the CUDA runtime that Polygraphy does not wrap."""

    def __init__(self, runner: Any) -> None:
        from polygraphy import cuda

        self.wrapper = cuda.wrapper()
        self.handle = ctypes.c_void_p(runner.stream.ptr)
        self.junk = self.create("cudaMalloc", ctypes.c_size_t(FLUSH_BYTES))
        self.start, self.end = self.create("cudaEventCreate"), self.create("cudaEventCreate")

    def call(self, name: str, *arguments: Any) -> None:
        self.wrapper.check(getattr(self.wrapper.handle, name)(*arguments))

    def create(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        created = ctypes.c_void_p()
        self.call(name, ctypes.byref(created), *arguments)
        return created

    def median_us(self, launch: Callable[[], object]) -> float:
        """Each run starts from a cold L2 cache."""
        times: list[float] = []
        while len(times) < FEWEST_RUNS or (len(times) < MOST_RUNS and sum(times) < PATIENCE_US):
            self.call("cudaMemsetAsync", self.junk, 0, ctypes.c_size_t(FLUSH_BYTES), self.handle)
            self.call("cudaEventRecord", self.start, self.handle)
            launch()
            self.call("cudaEventRecord", self.end, self.handle)
            self.call("cudaStreamSynchronize", self.handle)
            milliseconds = ctypes.c_float()
            self.call("cudaEventElapsedTime", ctypes.byref(milliseconds), self.start, self.end)
            times.append(1000 * milliseconds.value)
        return statistics.median(times)

    def capture(self, launch: Callable[[], bool]) -> ctypes.c_void_p | None:
        """An executable graph, unless the launch does what capture forbids, such as waiting for the GPU."""
        graph = ctypes.c_void_p()
        self.call("cudaStreamBeginCapture", self.handle, 0)
        is_launched = launch()
        if self.wrapper.handle.cudaStreamEndCapture(self.handle, ctypes.byref(graph)) != 0 or not is_launched:
            return None
        return self.create("cudaGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))


def measure(runner: Any) -> dict[str, Any]:
    """`us` is that of a CUDA graph if the engine can be `captured`, and else `enqueued_us`, that of plain launches."""
    stream, engine = Stream(runner), runner.engine

    def enqueue() -> bool:
        return bool(runner.context.execute_async_v3(stream.handle.value))

    enqueued = stream.median_us(enqueue)
    graph = stream.capture(enqueue)  # A failed capture may spoil the context, so it comes last.
    memory = "device_memory_size_v2" if hasattr(type(engine), "device_memory_size_v2") else "device_memory_size"
    return {
        "us": enqueued
        if graph is None
        else stream.median_us(lambda: stream.call("cudaGraphLaunch", graph, stream.handle)),
        "enqueued_us": enqueued,
        "captured": graph is not None,
        "device_bytes": getattr(engine, memory),
    }


def measure_layers(trt: Any, runner: Any) -> list[dict[str, Any]]:
    """What TensorRT's inspector says of each layer, with the median of what its profiler says."""
    times = defaultdict(list)

    class Profiler(trt.IProfiler):  # type: ignore[misc]
        def report_layer_time(self, name: str, milliseconds: float) -> None:
            times[name].append(1000 * milliseconds)

    runner.context.profiler = runner.profiler = Profiler()  # The runner keeps it alive.
    for _ in range(PROFILED_RUNS):
        runner.context.execute_async_v3(runner.stream.ptr)
        runner.stream.synchronize()
    text = runner.engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    return [
        {
            "name": layer["Name"],
            "type": layer["LayerType"],
            "us": statistics.median(times[layer["Name"]] or [0]),
            "inputs": [tensor["Name"] for tensor in layer.get("Inputs", [])],
            "outputs": [tensor["Name"] for tensor in layer.get("Outputs", [])],
            "format": next((tensor["Format/Datatype"] for tensor in layer.get("Outputs", [])), ""),
        }
        for layer in json.loads(text, strict=False)["Layers"]
    ]
