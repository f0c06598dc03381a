"""Measures how the tool's time and memory grow with a model's nodes and weights. Needs no GPU, and 4 GB of disk.

docs/limits.md gives the method. The exit status is 1 if a target is missed.
"""

import argparse
import contextlib
import functools
import json
import os
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from plugsmith import NATIVE

Nodes = Iterator[onnx.NodeProto]
Row = dict[str, Any]

FEW, MANY = 10_000, 100_000
MOST_GROWTH = 15
"""Of the time, for ten times the nodes. Linear growth gives 10, and a little more once the tables leave the caches."""
MATRICES, SIDE = 16, 8192
WEIGHT_MEGABYTES = MATRICES * SIDE * SIDE * 4 >> 20
MOST_SCAN_MEGABYTES = 200


def node(op_type: str, step: int, *more: str, **attributes: Any) -> onnx.NodeProto:
    """From tensor `step` to the next."""
    return helper.make_node(op_type, [f"t{step}", *more], [f"t{step + 1}"], **attributes)


def sample(step: int) -> onnx.NodeProto:
    """TensorRT misreads this mode's name, so it needs a tuned plugin."""
    return node("GridSample", step, "grid", mode="cubic")


def normalize(step: int) -> onnx.NodeProto:
    """TensorRT lacks this norm, so it needs a generated plugin."""
    return node("LpNormalization", step, p=3)


def native(count: int) -> Nodes:
    return (node("Relu", step) for step in range(count))


def mixed(count: int) -> Nodes:
    """Of ten nodes, one needs a tuned plugin, and one a generated one."""
    for step in range(count):
        yield {0: sample(step), 5: normalize(step)}.get(step % 10, node("Relu", step))


def all_refused(count: int) -> Nodes:
    return (normalize(step) for step in range(count))


def expanded(count: int) -> Nodes:
    return (node("Gelu", step, domain="com.microsoft") for step in range(count))


def wide(count: int) -> Nodes:
    """One tensor has every other node as a reader."""
    for step in range(count // 2):
        yield helper.make_node("LpNormalization", ["t0"], [f"side{step}"], p=3)
        yield node("Add", step, f"side{step}")


def calls(count: int) -> Nodes:
    return (node("Block", step, "grid", domain="local") for step in range(count // 10))


def branches(count: int) -> Nodes:
    """Each If has a plugin's node in one branch."""
    kinds: list[Any] = [("then", "GridSample", ["grid"], {"mode": "cubic"}), ("else", "Relu", [], {})]
    for step in range(count // 4):
        bodies = {
            f"{kind}_branch": helper.make_graph(
                [helper.make_node(op_type, [f"t{2 * step}", *more], [f"{kind}{step}"], **mode)],
                kind,
                [],
                [helper.make_tensor_value_info(f"{kind}{step}", TensorProto.FLOAT, [1, 2, 4, 4])],
            )
            for kind, op_type, more, mode in kinds
        }
        yield helper.make_node("If", ["flag"], [f"t{2 * step + 1}"], **bodies)
        yield node("Relu", 2 * step + 1)


GRAPHS: list[Callable[[int], Nodes]] = [native, mixed, all_refused, expanded, wide, calls, branches]


def save(nodes: list[onnx.NodeProto], shape: list[int], path: Path, weights: list[TensorProto]) -> None:
    inputs = {"t0": shape, "grid": [1, 4, 4, 2], "bias": [4]}
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, extents) for name, extents in inputs.items()]
    values.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, [None] * 4)
    opsets = [helper.make_opsetid(*opset) for opset in (("", 20), ("com.microsoft", 1), ("local", 1))]
    body = [sample(0), *list(native(10))[1:]]
    block = [helper.make_function("local", "Block", ["t0", "grid"], ["t10"], body, opsets)]
    graph = helper.make_graph(nodes, "scale", values, [output], weights)
    functions = block if nodes[0].op_type == "Block" else []
    path.write_bytes(
        helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10).SerializeToString()
    )


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [str(NATIVE / "plugsmith"), *map(str, arguments)]
    environment = {**os.environ, "PLUGSMITH_PYTHON": sys.executable}
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment, preexec_fn=os.setpgrp)


def finish(process: subprocess.Popen[bytes], command: object) -> None:
    if process.wait() not in ((0, 1) if command == "scan" else (0,)):
        sys.exit(f"plugsmith {command} failed")


def seconds(*arguments: object) -> float:
    """Of processor time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    finish(start(*arguments), arguments[0])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def megabytes(*arguments: object) -> float:
    """The largest sum of the resident peaks of those of its processes that live at one time, mapped files included."""
    process = start(*arguments)
    most = 0
    while process.poll() is None:
        peaks = set()  # A process that is being spawned shows its parent's.
        for other in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError):  # It may have ended.
                if os.getpgid(int(other)) == process.pid:
                    peaks.add(int(Path("/proc", other, "status").read_text().split("VmHWM:")[1].split()[0]))
        most = max(most, sum(peaks))
        time.sleep(0.002)
    finish(process, arguments[0])
    return most / 1024


def measure_nodes(graph: Callable[[int], Nodes], folder: Path) -> Iterator[Row]:
    for count in (FEW, MANY):
        save(list(graph(count)), [1, 2, 4, 4], folder / f"{count}.onnx", [])
    for command, *flags in (["scan"], ["build", "-o", str(folder / graph.__name__), "--device", "cpu", "--no-check"]):
        rounds = [[seconds(command, folder / f"{count}.onnx", *flags) for count in (FEW, MANY)] for _ in range(2)]
        few, many = map(min, *rounds)  # The first may compile.
        growth = many / few
        yield {
            "workload": f"{command} {graph.__name__}",
            "few_seconds": round(few, 2),
            "many_seconds": round(many, 2),
            "growth": round(growth, 1),
            "met": growth <= MOST_GROWTH,
        }


def external(name: str, element: int, shape: list[int], folder: Path, offset: int = 0) -> TensorProto:
    """Zeros, in a file that takes no room."""
    tensor = TensorProto(name=name, data_type=element, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "weights", "offset": offset}.items():
        tensor.external_data.add(key=key, value=str(value))
    with open(folder / "weights", "wb") as file:
        file.truncate(WEIGHT_MEGABYTES << 20)
    return tensor


PADDED_SPEC = """Peek:
  inputs:
    table:
      shape: -1x-1x-1x-1
  outputs:
    found:
      shape: 1x1x1x1
  support_format_combination: ["float16:HWC8+float16"]
"""
PADDED_KERNEL = """#include "peek_op/arguments.h"

namespace plugsmith::peek_op {

template <class T>
Status enqueue(const Arguments<T>& args) {
  return for_each(args.found, args.stream,
                  [=] __device__(int n, int c, int y, int x) { args.found(n, c, y, x) = args.table(n, c, y, x); });
}

}  // namespace plugsmith::peek_op
"""


def measure_table(
    name: str, reader: onnx.NodeProto, table: TensorProto, folder: Path, status: str, *flags: object
) -> Row:
    """All the weights are one table, which a plugin reads."""
    graph = helper.make_graph(
        [reader],
        "table",
        [helper.make_tensor_value_info("at", TensorProto.INT64, [4])],
        [helper.make_empty_tensor_value_info("found")],
        [table],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    (folder / "table.onnx").write_bytes(model.SerializeToString())
    unchecked = ["--allow-unchecked"] if status == "skipped" else []
    peak = megabytes("build", folder / "table.onnx", "-o", folder / name, "--device", "cpu", *unchecked, *flags)
    (folder / name / "model.onnx.data").unlink()
    check = json.loads((folder / name / "report.json").read_text())["plugins"][0]["check"]
    met = peak < 1.5 * WEIGHT_MEGABYTES and check["status"] == status
    return {"workload": f"build own {name} weight", "megabytes": round(peak), "check": check["status"], "met": met}


def measure_own_weight(folder: Path) -> Iterator[Row]:
    gather = helper.make_node("Gather", ["table", "at"], ["found"])
    rows = (WEIGHT_MEGABYTES << 20) // (SIDE * 4)
    table = external("table", TensorProto.FLOAT, [rows, SIDE], folder)
    yield measure_table("float32", gather, table, folder, "passed", "-t", "Gather")
    table = external("table", TensorProto.FLOAT16, [2 * rows, SIDE], folder)
    yield measure_table("float16", gather, table, folder, "skipped", "-t", "Gather")

    (folder / "spec.yaml").write_text(PADDED_SPEC)
    (folder / "Peek.cu").write_text(PADDED_KERNEL)
    table = external("table", TensorProto.FLOAT16, [1, 64, rows // 32, SIDE], folder)
    peek = helper.make_node("Peek", ["table"], ["found"])
    yield measure_table("padded", peek, table, folder, "skipped", "--spec", folder / "spec.yaml")


def measure_weights(folder: Path) -> Iterator[Row]:
    """Matrix products, and then a plugin's node."""
    weights = [
        external(f"w{step}", TensorProto.FLOAT, [SIDE, SIDE], folder, step * SIDE * SIDE * 4)
        for step in range(MATRICES)
    ]
    nodes = [*(node("MatMul", step, f"w{step}") for step in range(MATRICES)), sample(MATRICES)]
    save(nodes, [1, 1, 2, SIDE], folder / "large.onnx", weights)
    inputs = {"t0": (1, 1, 2, SIDE), "grid": (1, 4, 4, 2), "bias": (4,)}
    arrays: dict[str, Any] = {name: np.ones(shape, np.float32) for name, shape in inputs.items()}
    np.savez(folder / "inputs.npz", flag=np.array(True), **arrays)
    save([sample(0)], [1, 1, 2, SIDE], folder / "small.onnx", [])
    flags = ["-o", folder / "out", "--device", "cpu"]
    seconds("build", folder / "small.onnx", *flags)  # So that no compiler is measured
    for name, most, arguments in (
        ("scan weights", MOST_SCAN_MEGABYTES, ["scan", folder / "large.onnx"]),
        ("build weights", 1.5 * WEIGHT_MEGABYTES, ["build", folder / "large.onnx", *flags]),
        (
            "build weights --input",
            1.5 * WEIGHT_MEGABYTES,
            ["build", folder / "large.onnx", *flags, "--input", folder / "inputs.npz"],
        ),
    ):
        peak = megabytes(*arguments)
        (folder / "out/model.onnx.data").unlink(missing_ok=True)
        yield {"workload": name, "megabytes": round(peak), "met": peak < most}


def measure_first_build(folder: Path) -> Iterator[Row]:
    """By the clock, from an empty cache, with the default devices and architectures."""
    random = np.random.default_rng(0)
    runpy.run_path(str(Path(__file__).parent.parent / "examples/demo.py"))["write_model"](folder / "demo.onnx", random)
    kinds = ["BitwiseNot (whole{0})", "BitwiseXor (whole{0}, whole{0})", "CumProd (x{0}, axis)", "Det (x{0})"]
    kinds += ["Log1p (x{0})", "LpNormalization <p = 3> (x{0})"]
    count = 30
    shapes = [",".join(["N", *["3"] * (step // len(kinds)), "4,4"]) for step in range(count)]
    inputs = ", ".join(f"float[{shape}] x{step}, int32[{shape}] whole{step}" for step, shape in enumerate(shapes))
    nodes = " ".join(f"y{step} = {kinds[step % len(kinds)].format(step)}" for step in range(count))
    outputs = ", ".join(f"y{step}" for step in range(count))
    text = f'<ir_version: 10, opset_import: ["": 28]> g ({inputs}) => ({outputs}) <int64 axis = {{1}}> {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "generated.onnx")
    for name, most in (("demo", 15), ("generated", 60)):
        command = [
            sys.executable,
            "-m",
            "plugsmith",
            "build",
            f"{folder}/{name}.onnx",
            "-o",
            f"{folder}/{name}",
            "--json",
        ]
        began = time.monotonic()
        output = subprocess.check_output(command, env=os.environ | {"PLUGSMITH_CACHE": str(folder / f"{name}.cache")})
        elapsed, plugins = time.monotonic() - began, len(json.loads(output)["plugins"])
        yield {
            "workload": f"first build {name}",
            "plugins": plugins,
            "seconds": round(elapsed, 1),
            "met": elapsed < most,
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads: dict[str, Callable[[Path], Iterator[Row]]] = {
        **{graph.__name__: functools.partial(measure_nodes, graph) for graph in GRAPHS},
        "weights": measure_weights,
        "own_weight": measure_own_weight,
        "first_build": measure_first_build,
    }
    parser.add_argument("--only", nargs="+", choices=list(workloads), default=list(workloads))
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            for row in workloads[name](Path(folder)):
                figures = "  ".join(f"{key} {value}" for key, value in row.items() if key not in ("workload", "met"))
                print(f"{row['workload']:24} {figures}{'' if row['met'] else '  MISSED'}", flush=True)
                rows.append(row)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2) + "\n")
    return int(not all(row["met"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
