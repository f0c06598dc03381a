"""Whole engines, each beside the one that TensorRT builds alone. They need TensorRT's bindings.

`build` compares the engine with the original model, and `plugsmith bench` then times both engines, whole and by layer.
Where TensorRT refuses the original, the peer is the engine of an earlier plugsmith. No engine may need more device
memory than that one.
"""

import functools
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import networks
import sparse_models
from plugsmith import NATIVE

Arrays = dict[str, Any]
RANDOM = np.random.default_rng(0)
OPTIMIZED = ("--fp16", "--optimize")


@dataclass(frozen=True)
class Engine:
    write: Callable[[Path], Arrays]
    """Saves the model, and gives its inputs."""
    flags: tuple[str, ...]
    target: float
    first_release_us: float | None = None
    """On an H200 with TensorRT 8.6."""
    level: int = 3


def write_graph(body: str, element: str, shapes: dict[str, list[int]], constants: Arrays, path: Path) -> Arrays:
    dtype = np.float16 if element == "float16" else np.float32
    inputs = {name: RANDOM.standard_normal(shape) for name, shape in shapes.items()}
    if "grid" in inputs:
        rows, columns = (np.linspace(-1, 1, extent) for extent in shapes["grid"][1:3])
        inputs["grid"] = np.stack(np.meshgrid(columns, rows), -1) + 0.02 * inputs["grid"]
    declared = ", ".join(f"{element}{shape} {name}" for name, shape in shapes.items())
    output = f"{element}[{','.join('?' * len(shapes['x']))}] y"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g ({declared}) => ({output}) {{{body}}}')
    for name, value in constants.items():
        typed = value.astype(dtype) if value.dtype == np.float64 else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(typed, name))
    onnx.save(model, path)
    return {name: value.astype(dtype) for name, value in inputs.items()}


def between_convolutions(node: str, element: str, shapes: dict[str, list[int]], target: float, **more: Any) -> Engine:
    body = f"a = Conv <pads = [1,1,1,1]> (x, w)  t = Relu (a)  u = {node}  y = Conv <pads = [1,1,1,1]> (u, v)"
    weights = {name: RANDOM.standard_normal((shapes["x"][1], shapes["x"][1], 3, 3)) / 30 for name in "wv"}
    write = functools.partial(write_graph, body, element, shapes, weights | more)
    return Engine(write, ("--fp16", "-t", node.split()[0]), target)


def alone(node: str, element: str, shape: list[int], target: float, **constants: Any) -> Engine:
    write = functools.partial(write_graph, f"y = {node}", element, {"x": shape}, constants)
    return Engine(write, ("-t", node.split()[0]), target)


def network(make: Callable[[], networks.Network], target: float, first: float | None = None, level: int = 3) -> Engine:
    return Engine(functools.partial(networks.export, make), OPTIMIZED, target, first, level)


def write_backbone(voxels: Any, path: Path) -> Arrays:
    backbone = sparse_models.centerpoint("lidar")
    onnx.save(backbone.model(), path)
    features = RANDOM.standard_normal((len(voxels), 5)).astype(np.float16)
    return {backbone.input.name: features, "indices": voxels.astype(np.int32)}


def all_engines(voxels: Any = None) -> dict[str, Engine]:
    """`voxels` are those of the multi-sweep scan. Without them, a scan is simulated."""

    def write_centerpoint(path: Path) -> Arrays:
        return write_backbone(sparse_models.simulated_scan(10) if voxels is None else voxels, path)

    engines = {}
    for kind, element in (("f16", "float16"), ("weak", "float")):
        sampled = {"x": [4, 128, 128, 128], "grid": [4, 128, 128, 2]}
        engines[f"conv_grid_sample_conv_{kind}"] = between_convolutions("GridSample (t, grid)", element, sampled, 1.65)
        resize, scales = 'Resize <mode = "linear"> (t, , scales)', np.array([1, 1, 2, 2], np.float32)
        engines[f"conv_resize_conv_{kind}"] = between_convolutions(
            resize, element, {"x": [4, 64, 128, 128]}, 1.0, scales=scales
        )
    engines |= {
        "transpose": alone("Transpose <perm = [0,2,3,1]> (x)", "float16", [8, 256, 96, 96], 1.0),
        "column_sum": alone("ReduceSum (x, axes)", "float", [1 << 20, 16], 2000, axes=np.array([0])),
        "segnet": network(networks.segnet, 1.5, 2765),
        "lama": network(networks.lama, 2.0, 1130),
        "dcn_stage": network(networks.dcn_stage, 1.35, 1964, level=1),
        "warp3d": network(networks.warp3d, 1.15, 220),
        "centerpoint": Engine(write_centerpoint, ("--capacity", "200000"), 1.2, None if voxels is None else 513),
        "deformable_detr": network(networks.deformable_detr, 1.5, level=1),
        "rt_detr": network(networks.rt_detr, 1.1, level=1),
        "raft": Engine(
            functools.partial(networks.export, networks.raft), (*OPTIMIZED, "-t", "LayerNormalization"), 1.3, level=1
        ),
    }
    return {f"engine_{name}": engine for name, engine in engines.items()}


def command(program: Path, *words: Any) -> Any:
    result = subprocess.run([str(program), *map(str, words), "--json"], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{words[0]} ended with {result.returncode}: {result.stdout[-2000:]}{result.stderr[-2000:]}")
    return json.loads(result.stdout)


@dataclass
class Prepared:
    """An engine's model and inputs, in a folder of their own. Building takes minutes, so several go side by side."""

    name: str
    engine: Engine
    folder: Path
    earlier: Path | None
    """The program of an earlier release."""

    def common_flags(self) -> list[Any]:
        effort = ["--builder-level", self.engine.level, "--timing-cache", self.folder / "timings"]
        return ["--input", self.folder / "inputs.npz", *effort]

    def write(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "inputs.npz").exists():
            np.savez(self.folder / "inputs.npz", **self.engine.write(self.folder / "in.onnx"))

    def build(self) -> None:
        """Also has `bench` build all its engines, so that later only their timing needs the GPU to itself."""
        start = ["build", self.folder / "in.onnx", "--trt", "installed", *self.engine.flags]
        command(NATIVE / "plugsmith", *start, "-o", self.folder / "out", "--optimize-timeout", 0, *self.common_flags())
        self.time("out")
        if self.earlier is not None:
            self.build_earlier(self.earlier)

    def build_earlier(self, program: Path) -> None:
        flags = [flag for flag in self.engine.flags if flag != "--fp16"]
        start = ["build", self.folder / "in.onnx", "--trt", "8.6", "--no-check", *flags]
        report = command(program, *start, "-o", self.folder / "earlier")
        # The first release has no such key, from which `bench` takes the builder's flag.
        precision = "fp16" if "--fp16" in self.engine.flags else None
        (self.folder / "earlier/report.json").write_text(json.dumps(report | {"precision": precision}))
        self.time("earlier")

    def time(self, name: str) -> Any:
        kept = ["--keep", self.folder / "engines"]
        return command(NATIVE / "plugsmith", "bench", self.folder / name, *kept, *self.common_flags())

    def peers(self, original: Any, earlier: Any, gpu: str) -> dict[str, float]:
        if "us" in original:
            return {"TensorRT": original["us"]}
        if "us" in earlier:
            return {"earlier plugsmith": earlier["us"]}
        recorded = self.engine.first_release_us
        return {"first release (recorded)": recorded} if recorded and "H200" in gpu else {}

    def measure(self, gpu: str) -> dict[str, Any]:
        timings = self.time("out")
        ours = timings["engine"]
        if "us" not in ours:
            raise RuntimeError(f"{self.name}: {ours['error']}")
        earlier = timings["earlier"] = {} if self.earlier is None else self.time("earlier")["engine"]
        peers = self.peers(timings["original"], earlier, gpu)
        return {
            "workload": self.name,
            "gpu": gpu,
            "plugsmith_us": ours["us"],
            "floor_us": None,
            "peers_us": peers,
            "speedup": round(min(peers.values()) / ours["us"], 3) if peers else None,
            "target": self.engine.target,
            "within_limits": ours["device_bytes"] <= earlier.get("device_bytes", ours["device_bytes"]),
            "timings": timings,
        }
