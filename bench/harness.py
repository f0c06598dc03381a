"""What every benchmark does: build a model, call its plugins on PyTorch's tensors, and time things on the GPU."""

import statistics
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from plugsmith import NATIVE
from plugsmith._driver import Plugin, TensorSpec
from workload import Tensors

Run = Callable[[], Any]

FLUSH_BYTES = 256 << 20
ROUNDS = 201


def build(model: onnx.ModelProto, folder: Path, *flags: str) -> Path:
    """Gives the output folder."""
    folder.mkdir()
    source, out = folder / "in.onnx", folder / "out"
    onnx.save(model, source)
    command = [
        str(NATIVE / "plugsmith"),
        "build",
        str(source),
        "-o",
        str(out),
        "--device",
        "gpu",
        "--no-check",
        "--no-engine",
        *flags,
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return out


def specs_of(tensors: Tensors) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(str(x.dtype).removeprefix("torch."), tuple(x.shape)) for x in tensors)


def allocate(plugin: Plugin) -> tuple[Tensors, torch.Tensor]:
    """Its outputs and its workspace."""
    outputs = [torch.empty(spec.shape, dtype=getattr(torch, spec.dtype)) for spec in plugin.outputs]
    return outputs, torch.empty(plugin.workspace_bytes, dtype=torch.uint8)


def enqueue(plugin: Plugin, inputs: Tensors, outputs: Tensors, workspace: torch.Tensor) -> None:
    stream = torch.cuda.current_stream().cuda_stream
    plugin.enqueue([x.data_ptr() for x in inputs], [y.data_ptr() for y in outputs], workspace.data_ptr(), stream)


def floor(tensors: Sequence[torch.Tensor]) -> Run:
    """A copy that moves as many bytes as these have, half in and half out."""
    source = torch.rand(sum(tensor.nbytes for tensor in tensors) // 8)
    target = torch.empty_like(source)
    return lambda: target.copy_(source)


def kernel_microseconds(run: Run) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        for _ in range(10):
            run()
    return float(round(sum(event.device_time_total for event in trace.key_averages()) / 10, 2))


def microseconds(runs: dict[str, Run], rounds: int = ROUNDS) -> dict[str, float]:
    """Medians of graph replays with a cold L2. The contenders take turns, so that a drift in clocks hits all alike."""
    graphs = {name: torch.cuda.CUDAGraph() for name in runs}
    for name, run in runs.items():
        run()
        with torch.cuda.graph(graphs[name]):
            run()
    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32)
    events: dict[str, list[Any]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, graph in graphs.items():
            start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            flush.zero_()
            start.record()
            graph.replay()
            stop.record()
            events[name].append((start, stop))
    torch.cuda.synchronize()
    return {
        name: round(1e3 * statistics.median(a.elapsed_time(b) for a, b in pairs), 2) for name, pairs in events.items()
    }
