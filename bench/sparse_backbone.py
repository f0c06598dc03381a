"""The CenterPoint backbone, maps included, as one CUDA graph. bench/run.py calls `measure`."""

import importlib.util
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

import harness
import sparse_peer
from plugsmith._driver import Plugin
from sparse_models import Array, Network, Step, centerpoint, simulated_scan
from workload import Tensors

CAPACITY = 200_000
TARGET = 4.0
MOST_MEGABYTES = 400
TOLERANCE = math.sqrt(21) * 2**-11  # Each layer rounds to float16 once.


@dataclass(frozen=True)
class Scan:
    sweeps: int
    """Of the simulated scan that stands in for a file."""
    voxels: int
    spconv_us: float
    """spconv 2.3.8's summed kernel time on an H200, on the nuScenes frame of so many voxels."""


SCANS = {"sparse_multisweep": Scan(10, 79_745, 1727), "sparse_onesweep": Scan(1, 17_748, 1332)}


class Engine:
    """A built model of plugins alone. Like TensorRT, it reuses a tensor's memory after its last reader."""

    def __init__(self, net: Network, folder: Path, capacity: int = CAPACITY) -> None:
        out = harness.build(net.model(), folder, "--capacity", str(capacity))
        self.library = out / "libplugins.so"
        self.graph = onnx.load(out / "model.onnx").graph
        self.weights = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in self.graph.initializer
        }
        self.nodes = [node for node in self.graph.node if node.domain == "plugsmith"]  # The others sum `overflow`.
        self.last_reader = {name: node.name for node in self.nodes for name in node.input}
        self.plugins: dict[tuple[Any, ...], Plugin] = {}

    def __call__(self, features: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        values = self.weights | {self.graph.input[0].name: features, "indices": indices}
        for node in self.nodes:
            values |= self.run(node, [values[name] for name in node.input])
            values = {name: value for name, value in values.items() if self.last_reader.get(name) != node.name}
        return values[self.graph.output[0].name]

    def run(self, node: onnx.NodeProto, inputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        specs = harness.specs_of(inputs)
        if (node.name, specs) not in self.plugins:
            self.plugins[node.name, specs] = Plugin(self.library, node, specs)
        plugin = self.plugins[node.name, specs]
        outputs, workspace = harness.allocate(plugin)
        harness.enqueue(plugin, inputs, outputs, workspace)
        return dict(zip(node.output, outputs, strict=True))


def keys_of(sites: torch.Tensor, grid: tuple[int, ...]) -> torch.Tensor:
    """-1 outside the grid."""
    keys = sites[:, 0]
    for axis, extent in enumerate(grid, 1):
        keys = keys * extent + sites[:, axis]
    return keys.where(((sites[:, 1:] >= 0) & (sites[:, 1:] < torch.tensor(grid))).all(1), -1)


def gather_and_multiply(step: Step, sites: torch.Tensor, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A submanifold or strided layer without dilation. Gives its sites and their features."""
    size = step.window["size"]
    stride = torch.tensor((1, *step.window["stride"]))
    padding = torch.tensor((0, *(step.window["padding"] if step.kind == "strided" else (n // 2 for n in size))))
    offsets = torch.tensor([(0, *tap) for tap in itertools.product(*map(range, size))]) - padding
    targets = sites
    if step.kind == "strided":
        reached = (sites[:, None] - offsets).flatten(0, 1)
        reached = reached[(reached % stride == 0).all(1)] // stride
        targets = reached[keys_of(reached, step.output.grid) >= 0].unique(dim=0)
    known, rows = keys_of(sites, step.inputs[0].grid).sort()
    weights = torch.tensor(step.weights).double().flatten(1, -2)
    sums = torch.tensor(step.bias).double().repeat(len(targets), 1)
    for tap, offset in enumerate(offsets):
        wanted = keys_of(targets * stride + offset, step.inputs[0].grid)
        places = torch.searchsorted(known, wanted).clamp(max=len(known) - 1)
        sums += (features[rows[places]] * (known[places] == wanted)[:, None]) @ weights[:, tap].T
    return targets, sums


def reference(net: Network, features: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """In float64."""
    sites, values = {"indices": indices.long()}, {net.input.name: features.double()}
    for step in net.steps[:-1]:
        x, y = step.inputs[0], step.output
        if step.kind == "relu":
            values[y.name] = values[x.name].relu()
        elif step.kind == "add":
            values[y.name] = values[x.name] + values[step.inputs[1].name]
        else:
            sites[y.indices], values[y.name] = gather_and_multiply(step, sites[x.indices], values[x.name])
    dense = torch.zeros(net.batch, *y.grid, y.channels, dtype=torch.float64)
    dense[tuple(sites[y.indices].T)] = values[y.name]
    return dense.movedim(-1, 1).flatten(1, 2)


def check(what: str, got: torch.Tensor, wanted: torch.Tensor) -> float:
    error = float((got - wanted).norm() / wanted.norm())
    if not error < TOLERANCE:
        raise SystemExit(f"{what}: the output differs from PyTorch in float64 by {error:.1e}")
    return error


def at_capacity(engine: Engine, features: torch.Tensor, indices: torch.Tensor) -> tuple[Tensors, torch.Tensor, float]:
    """Captures the engine on another scan that fills its capacity, and replays it on this one, padded with -1.

    Gives the padded inputs, the output, and the megabytes that PyTorch had to reserve, inputs and weights included.
    """
    rows = torch.randn(CAPACITY, features.shape[1], dtype=features.dtype)
    sites = torch.tensor(np.resize(simulated_scan(2, seed=1), (CAPACITY, 4)))
    engine(rows, sites)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        before = torch.cuda.memory_reserved()
        dense = engine(rows, sites)
    used = torch.cuda.memory_reserved() - before + sum(x.nbytes for x in (rows, sites, *engine.weights.values()))
    rows[: len(features)] = features
    sites.fill_(-1)[: len(indices)] = indices
    graph.replay()
    return [rows, sites], dense.clone(), round(used / 1e6, 1)


def measure(name: str, voxels: Array | None, folder: Path) -> dict[str, Any]:
    """Without `voxels`, on a simulated scan."""
    scan = SCANS[name]
    indices = torch.tensor(simulated_scan(scan.sweeps) if voxels is None else voxels, dtype=torch.int32)
    torch.manual_seed(0)
    features = torch.randn(len(indices), 5, dtype=torch.float16)
    net = centerpoint("lidar")
    engine = Engine(net, folder / name)
    wanted = reference(net, features, indices)
    dense = engine(features, indices)
    errors = {"plugsmith": check(name, dense, wanted)}
    other = Engine(centerpoint("autoware"), folder / f"{name}_autoware")
    errors["autoware"] = check(f"{name} in Autoware's dialect", other(features, indices), wanted)
    padded, replayed, megabytes = at_capacity(engine, features, indices)
    if not torch.equal(replayed, dense):
        raise SystemExit(f"{name}: the replay of a graph that was captured on another scan differs")

    tenfold = Engine(centerpoint("lidar", batch=10), folder / f"{name}_tenfold", 10 * CAPACITY)
    many = features.repeat(10, 1), torch.cat([indices + torch.tensor([n, 0, 0, 0]).int() for n in range(10)])
    check(f"{name} ten times", tenfold(*many), wanted.expand(10, -1, -1, -1))
    times = harness.microseconds(
        {
            "plugsmith": lambda: engine(features, indices),
            "padded": lambda: engine(*padded),
            "tenfold": lambda: tenfold(*many),
            "floor": harness.floor([features, indices, dense]),
        }
    )
    gpu = torch.cuda.get_device_name()
    is_recorded = voxels is not None and len(voxels) == scan.voxels and ("H100" in gpu or "H200" in gpu)
    peers_us = {"spconv (recorded, H200)": scan.spconv_us} if is_recorded else {}
    if importlib.util.find_spec(sparse_peer.PACKAGE):
        peer = sparse_peer.backbone(net)
        errors["spconv-triton"] = check(f"{name} in spconv-triton", peer(features, indices), wanted)
        peers_us["spconv-triton"] = harness.kernel_microseconds(lambda: peer(features, indices))
    return {
        "workload": name,
        "gpu": gpu,
        "plugsmith_us": times["plugsmith"],
        "floor_us": times["floor"],
        "peers_us": peers_us,
        "speedup": round(min(peers_us.values()) / times["plugsmith"], 3) if peers_us else None,
        "target": TARGET,
        "relative_errors": errors,
        "scan": "simulated" if voxels is None else "given",
        "voxels": len(indices),
        "padded_us": times["padded"],
        "tenfold_us": times["tenfold"],
        "peak_megabytes": megabytes,
        "within_limits": megabytes < MOST_MEGABYTES and times["tenfold"] <= 10 * times["plugsmith"],
    }
