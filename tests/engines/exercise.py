"""Runs a stored engine as an application would. It runs in the Python of TensorRT's bindings: see deployment.py.

Usage: exercise.py FOLDER capture|plain LIBRARY... It reads FOLDER/engine, inputs0.npz and inputs1.npz, and writes what
each way of running gives to FOLDER/WAY.npz.
"""

import ctypes
import os
import sys

import numpy as np

folder, mode, *libraries = sys.argv[1:]
sys.path.insert(0, folder)

from plugsmith._engine import Session  # noqa: E402


def replay(runner, outputs):
    """Captures the context's last run in a CUDA graph, spoils the outputs, and has the graph write them again."""
    from polygraphy import cuda

    def call(name, *arguments):
        cuda.wrapper().check(getattr(cuda.wrapper().handle, name)(*arguments))

    stream, graph, ready = ctypes.c_void_p(runner.stream.ptr), ctypes.c_void_p(), ctypes.c_void_p()
    call("cudaStreamBeginCapture", stream, 0)
    session.expect(runner.context.execute_async_v3(stream.value), "run under capture")
    call("cudaStreamEndCapture", stream, ctypes.byref(graph))
    call("cudaGraphInstantiateWithFlags", ctypes.byref(ready), graph, ctypes.c_ulonglong(0))
    buffers = runner.output_allocator.buffers
    for buffer in buffers.values():
        call("cudaMemsetAsync", ctypes.c_void_p(buffer.ptr), 0x55, ctypes.c_size_t(buffer.nbytes), stream)
    call("cudaGraphLaunch", ready, stream)
    runner.stream.synchronize()
    return {
        name: np.frombuffer(buffers[name].numpy().tobytes(), array.dtype, array.size).reshape(array.shape)
        for name, array in outputs.items()
    }


def save(way, outputs):
    np.savez(os.path.join(folder, f"{way}.npz"), **outputs)


session = Session(libraries)
engine = session.load(os.path.join(folder, "engine"))
inputs = [dict(np.load(os.path.join(folder, f"inputs{index}.npz"))) for index in range(2)]
runners = [session.runner(engine) for _ in inputs]

# Each context sees both shapes, while the other has the opposite one.
for turn in range(2):
    for context, runner in enumerate(runners):
        case = (turn + context) % 2
        outputs = session.infer(runner, inputs[case])
        save(f"context{context}_case{case}", outputs)
if mode == "capture":
    save(f"graph_case{case}", replay(runner, outputs))
os._exit(0)
