"""Times plugsmith beside its peers and a copy of as many bytes, in one process, on the same inputs.

It needs a GPU, PyTorch and torchvision. docs/performance.md gives the method.
The exit status is 1 if a target is missed.
"""

import argparse
import ctypes
import functools
import importlib.util
import json
import runpy
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

# PyTorch is often in another environment than the one that `make` set up.
sys.path.extend(map(str, Path(__file__).resolve().parent.parent.glob(".venv/lib/python*/site-packages")))

import attention
import bev
import boxes
import deform_conv
import engines
import families
import generated
import grid_sample
import harness
import regions
import sparse_backbone
import specs
from harness import Run
from plugsmith._driver import Plugin
from workload import Tensors, Workload

WORKLOADS = [
    workload
    for module in (grid_sample, generated, attention, deform_conv, bev, boxes, families, specs)
    for workload in module.WORKLOADS
]


def as_list(outputs: Any) -> Tensors:
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)


def build(workload: Workload, folder: Path) -> Path:
    model = workload.model()
    return harness.build(model, folder, *workload.flags, "-t", *(node.op_type for node in model.graph.node))


def through_plugsmith(folder: Path, inputs: Tensors) -> Run:
    """The model's one node. An output whose size depends on the data comes at its full capacity."""
    graph = onnx.load(folder / "model.onnx").graph
    (node,) = graph.node
    by_name = dict(zip((value.name for value in graph.input), inputs, strict=True))
    inputs = [by_name[name] for name in node.input]
    plugin = Plugin(folder / "libplugins.so", node, harness.specs_of(inputs))
    outputs, workspace = harness.allocate(plugin)
    for output in outputs:
        output.fill_(-1)

    def run() -> Tensors:
        harness.enqueue(plugin, inputs, outputs, workspace)
        return outputs[: len(graph.output)]

    return run


def through_library(path: str, workload: Workload, inputs: Tensors, like: torch.Tensor) -> Run:
    def run() -> torch.Tensor:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if function(stream, *pointers, *sizes) != 0:
            raise RuntimeError("it does not take this workload")
        return output

    function = getattr(ctypes.CDLL(path), workload.peer_function)
    output = torch.full_like(like, torch.nan)
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (*inputs, output)]
    sizes = workload.peer_sizes(*inputs, output)
    return run


def relative_error(outputs: Any, expected: Tensors) -> float:
    """The largest of any output. Integers must be exact."""
    pairs = [(got[: len(want)], want) for got, want in zip(as_list(outputs), expected, strict=False)]
    errors = [
        float((got.double() - want).norm() / want.norm() if want.is_floating_point() else (got != want).any())
        for got, want in pairs
    ]
    return float(np.max(errors))  # Python's max may pass over a NaN.


def measure(workload: Workload, libraries: dict[str, str], folder: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    inputs = workload.make_inputs(*workload.sizes)
    theirs = workload.peer_inputs(*inputs) if workload.peer_inputs else inputs
    precise = [x.double() if x.is_floating_point() else x for x in theirs]
    expected = as_list((workload.expected or workload.in_pytorch)(*precise))
    ours = through_plugsmith(folder, inputs)
    errors = {"plugsmith": relative_error(ours(), expected)}
    if not errors["plugsmith"] < max(workload.tolerance, 2**-10 if inputs[0].dtype == torch.float16 else 0):
        sys.exit(f"{workload.name}: plugsmith differs from PyTorch in float64 by {errors['plugsmith']:.1e}")

    torch.compiler.reset()
    compiled = torch.compile(workload.in_pytorch, dynamic=False)
    peers: dict[str, Run] = {"eager": lambda: workload.in_pytorch(*theirs)}
    if not workload.synchronises:
        peers["compile"] = lambda: compiled(*theirs)
    if workload.only_peers is not None:
        peers = {name: functools.partial(function, *theirs) for name, function in workload.only_peers.items()}
    peers |= {name: prepare(*inputs) for name, prepare in workload.packages.items() if importlib.util.find_spec(name)}
    for name, path in libraries.items():
        if path.endswith(".py"):
            if function := runpy.run_path(path).get(workload.peer_function):
                peers[name] = functools.partial(function, *inputs)
        elif workload.peer_function and hasattr(ctypes.CDLL(path), workload.peer_function):
            peers[name] = through_library(path, workload, inputs, ours()[0])
    for name, run in list(peers.items()):
        try:
            errors[name] = relative_error(run(), expected[:1])
            if not errors[name] < 0.1:  # A peer may round its positions to 16 bits.
                raise RuntimeError(f"its relative error is {errors[name]:.2f}")
        except Exception as failure:  # torch.compile has many ways to fail.
            print(f"{workload.name}: {name} is left out: {failure}", file=sys.stderr)
            del peers[name]

    floor = harness.floor([*inputs, *ours()])
    summed = {"eager": peers["eager"]} if workload.synchronises and "eager" in peers else {}
    captured = {name: run for name, run in peers.items() if name not in summed}
    times = harness.microseconds({"plugsmith": ours, "floor": floor} | captured)
    times |= {name: harness.kernel_microseconds(run) for name, run in summed.items()}
    gpu = torch.cuda.get_device_name()
    peers_us = {name: times[name] for name in peers} or {"copy": times["floor"]}
    if "H100" in gpu:
        ran = {name.lower() for name in peers}
        peers_us |= {f"{name} (recorded)": time for name, time in workload.recorded_us.items() if name not in ran}
    return {
        "workload": workload.name,
        "gpu": gpu,
        "plugsmith_us": times["plugsmith"],
        "floor_us": times["floor"],
        "peers_us": peers_us,
        "speedup": round(min(peers_us.values()) / times["plugsmith"], 3),
        "target": round(workload.target_beside(peers_us), 2),
        "relative_errors": errors,
    }


def missed(row: dict[str, Any]) -> bool:
    """Without a peer, there is no speedup to judge."""
    return bool(row["speedup"] is not None and row["speedup"] < row["target"]) or not row.get("within_limits", True)


def show(row: dict[str, Any]) -> dict[str, Any]:
    peers = "  ".join(f"{name} {time:6.1f}" for name, time in row["peers_us"].items())
    copy = "" if row["floor_us"] is None else f"copy {row['floor_us']:5.1f}  "
    verdict = "no peer" if row["speedup"] is None else f"{row['speedup']:.2f}x, target {row['target']}"
    more = "".join(
        f"  {key} {row[key]}" for key in ("voxels", "padded_us", "tenfold_us", "peak_megabytes") if key in row
    )
    print(
        f"{row['workload']:36} {row['plugsmith_us']:6.1f} us  {copy}{peers}  "
        f"{verdict}{more}{'  MISSED' if missed(row) else ''}",
        flush=True,
    )
    return row


def read_scans(parser: argparse.ArgumentParser, flags: list[str]) -> dict[str, Any]:
    """The files that --scan names, and else those in ../shared/data, if that is there."""
    data = Path(__file__).resolve().parents[2] / "shared/data"
    paths = {name: data / f"nuscenes_{name.removeprefix('sparse_')}_voxels.npy" for name in sparse_backbone.SCANS}
    for name, _, path in (flag.partition("=") for flag in flags):
        if name not in paths or not Path(path).is_file():
            parser.error(f"--scan takes NAME=FILE.npy, with a file that exists and one of {', '.join(paths)}")
        paths[name] = Path(path)
    return {name: np.load(path) if path.is_file() else None for name, path in paths.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*(workload.name for workload in WORKLOADS), *sparse_backbone.SCANS, *engines.all_engines(), "regions"]
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=names)
    parser.add_argument(
        "--scan", action="append", default=[], metavar="NAME=FILE.npy", help="a sparse workload's voxels"
    )
    parser.add_argument("--nearby", action="store_true", help="also time nearby shapes, odd ones included")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=FILE", help="also time its kernels")
    parser.add_argument("--engines", action="store_true", help="also time whole engines, which needs TensorRT")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the engines' folders and timing caches here")
    parser.add_argument("--earlier", type=Path, metavar="PROGRAM", help="a plugsmith whose engines are a peer")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU, but PyTorch finds none")
    if not all("=" in peer for peer in arguments.peer):
        parser.error("--peer takes NAME=LIBRARY.so or NAME=FILE.py")
    libraries = dict(peer.split("=", 1) for peer in arguments.peer)
    scans = read_scans(parser, arguments.scan)
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)

    nearby = [other for workload in WORKLOADS for other in workload.neighbours()] + generated.NEARBY
    chosen = [
        workload
        for workload in WORKLOADS + (nearby if arguments.nearby else [])
        if arguments.only is None or workload.name.partition("@")[0] in arguments.only
    ]
    by_graph = {workload.graph: workload for workload in chosen}
    graphs = list(by_graph)
    rows = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        built = list(pool.map(build, by_graph.values(), [Path(folder, str(index)) for index in range(len(graphs))]))
        for workload in chosen:
            rows.append(show(measure(workload, libraries, built[graphs.index(workload.graph)])))
        for name, voxels in scans.items():
            if arguments.only is None or name in arguments.only:
                rows.append(show(sparse_backbone.measure(name, voxels, Path(folder))))
        if arguments.only is None or "regions" in arguments.only:
            rows += map(show, regions.measure(regions.build(Path(folder, "regions"))))
        prepared = [
            engines.Prepared(name, engine, (arguments.keep or Path(folder)) / name, arguments.earlier)
            for name, engine in engines.all_engines(scans["sparse_multisweep"]).items()
            if (arguments.engines if arguments.only is None else name in arguments.only)
        ]
        for one in prepared:
            one.write()
        list(pool.map(engines.Prepared.build, prepared))
        rows += [show(one.measure(torch.cuda.get_device_name())) for one in prepared]
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2) + "\n")
    return int(any(map(missed, rows)))


if __name__ == "__main__":
    sys.exit(main())
