"""Times plugsmith beside its peers and the floor, in one process, on the same inputs. Needs a GPU and PyTorch.

docs/performance.md gives the method. The exit status is 1 if a target is missed.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch

# PyTorch is often in another environment than the one that `make` set up.
sys.path.extend(map(str, Path(__file__).resolve().parent.parent.glob(".venv/lib/python*/site-packages")))

from plugsmith import NATIVE
from plugsmith._driver import Plugin, TensorSpec
from workloads import NEARBY, WORKLOADS, GridSample

Run = Callable[[], torch.Tensor]

FLUSH_BYTES = 256 << 20
ROUNDS = 201


def type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def through_plugsmith(workload: GridSample, inputs: list[torch.Tensor], folder: Path) -> Run:
    """The workload as a model whose extents are all dynamic, through `plugsmith build`."""
    element = {"float16": onnx.TensorProto.FLOAT16, "float32": onnx.TensorProto.FLOAT}[type_name(inputs[0])]
    values = [onnx.helper.make_tensor_value_info(name, element, [None] * inputs[0].ndim) for name in ("x", "grid", "y")]
    graph = onnx.helper.make_graph([workload.node(["x", "grid"], "y")], "workload", values[:2], values[2:])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)]), folder / "in.onnx")
    command = [
        "build",
        str(folder / "in.onnx"),
        "-o",
        str(folder / "out"),
        "--optimize",
        "--device",
        "gpu",
        "--no-check",
    ]
    subprocess.run([NATIVE / "plugsmith", *command], check=True, stdout=subprocess.DEVNULL)

    node = onnx.load(folder / "out/model.onnx").graph.node[0]
    plugin = Plugin(folder / "out/libplugins.so", node, [TensorSpec(type_name(x), tuple(x.shape)) for x in inputs])
    output = torch.full(plugin.outputs[0].shape, torch.nan, dtype=inputs[0].dtype)
    workspace = torch.empty(plugin.workspace_bytes, dtype=torch.uint8)

    def run() -> torch.Tensor:
        stream = torch.cuda.current_stream().cuda_stream
        plugin.enqueue([x.data_ptr() for x in inputs], [output.data_ptr()], workspace.data_ptr(), stream)
        return output

    return run


def through_library(path: str, workload: GridSample, inputs: list[torch.Tensor], like: torch.Tensor) -> Run:
    function = ctypes.CDLL(path).peer_grid_sample
    output = torch.full_like(like, torch.nan)
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (*inputs, output)]
    shapes = [(ctypes.c_int64 * like.ndim)(*tensor.shape) for tensor in (inputs[0], output)]

    def run() -> torch.Tensor:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if function(stream, *pointers, like.ndim, *shapes, like.element_size(), workload.align_corners) != 0:
            raise RuntimeError("it does not take this workload")
        return output

    return run


def relative_error(got: torch.Tensor, expected: torch.Tensor) -> float:
    return float((got.double() - expected).norm() / expected.norm())


def microseconds(runs: dict[str, Run]) -> dict[str, float]:
    """Medians of graph replays with a cold L2. The contenders take turns, so that a drift in clocks hits all alike."""
    graphs = {name: torch.cuda.CUDAGraph() for name in runs}
    for name, run in runs.items():
        run()
        with torch.cuda.graph(graphs[name]):
            run()
    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32)
    events: dict[str, list[Any]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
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


def measure(workload: GridSample, libraries: dict[str, str], folder: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    inputs = workload.inputs()
    expected = workload.in_pytorch(*(x.double() for x in inputs))
    ours = through_plugsmith(workload, inputs, folder)
    error = relative_error(ours(), expected)
    if not error < max(
        torch.finfo(inputs[0].dtype).eps, 2e-5
    ):  # Float32 positions carry about 1e-5 texels of rounding.
        sys.exit(f"{workload.name}: plugsmith differs from PyTorch in float64 by {error:.1e}")

    torch.compiler.reset()
    compiled = torch.compile(workload.in_pytorch, dynamic=False)
    peers: dict[str, Run] = {"eager": lambda: workload.in_pytorch(*inputs), "compile": lambda: compiled(*inputs)}
    peers |= {name: through_library(path, workload, inputs, ours()) for name, path in libraries.items()}
    errors = {"plugsmith": error}
    for name, run in list(peers.items()):
        try:
            errors[name] = relative_error(run(), expected)
            if not errors[name] < 0.1:  # A peer may round its positions to 16 bits.
                raise RuntimeError(f"its relative error is {errors[name]:.2f}")
        except Exception as failure:  # torch.compile has many ways to fail.
            print(f"{workload.name}: {name} is left out: {failure}", file=sys.stderr)
            del peers[name]

    source = torch.rand(sum(tensor.nbytes for tensor in (*inputs, ours())) // 8)
    target = torch.empty_like(source)
    times = microseconds({"plugsmith": ours, "floor": lambda: target.copy_(source), **peers})
    gpu = torch.cuda.get_device_name()
    peers_us = {name: times[name] for name in peers}
    if "H100" in gpu:
        peers_us |= {f"{name} (recorded)": time for name, time in workload.recorded_us.items() if name not in peers}
    return {
        "workload": workload.name,
        "gpu": gpu,
        "plugsmith_us": times["plugsmith"],
        "floor_us": times["floor"],
        "peers_us": peers_us,
        "speedup": round(min(peers_us.values()) / times["plugsmith"], 3),
        "target": round(workload.target, 2),
        "relative_errors": errors,
    }


def missed(row: dict[str, Any]) -> bool:
    return bool(row["speedup"] < row["target"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=[workload.name for workload in WORKLOADS])
    parser.add_argument("--nearby", action="store_true", help="also time nearby shapes, odd ones included")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=LIBRARY.so", help="also time this kernel")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU, but PyTorch finds none")
    if not all("=" in peer for peer in arguments.peer):
        parser.error("--peer takes NAME=LIBRARY.so")
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for workload in WORKLOADS + (NEARBY if arguments.nearby else []):
            if arguments.only is None or workload.name.partition("@")[0] in arguments.only:
                rows.append(row := measure(workload, dict(peer.split("=", 1) for peer in arguments.peer), Path(folder)))
                peers = "  ".join(f"{name} {time:6.1f}" for name, time in row["peers_us"].items())
                print(
                    f"{row['workload']:36} {row['plugsmith_us']:6.1f} us  floor {row['floor_us']:5.1f}  {peers}  "
                    f"{row['speedup']:.2f}x, target {row['target']}{'  MISSED' if missed(row) else ''}",
                    flush=True,
                )
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2) + "\n")
    return int(any(map(missed, rows)))


if __name__ == "__main__":
    sys.exit(main())
