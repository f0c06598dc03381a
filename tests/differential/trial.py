"""One seed's graph, and what ONNX Runtime, plugsmith and TensorRT make of it."""

import json
import re

import numpy as np
import onnx
from onnx import helper

import real_tensorrt
from differential import control_flow, steps
from differential.graph import Graph, element_of, is_fixed
from support import LIBRARY, Workshop, onnxruntime_outputs, plugsmith, profile_of

TYPES = ("float32",) * 5 + ("float16", "float64", "int32", "int64", "bool", "uint8", "int8")
LACKED_BY_RTX = ("NonZero",)  # Other releases have it.


def random_model(seed):
    """With two sets of inputs."""
    random = np.random.default_rng(seed)
    g = Graph(random, int(random.choice([13, 16, 17, 18, 20, 21, 23])))
    shape = tuple(g.pick((2, 2), (3, 3), (4, 4), (2, 5), (3, 4)) for _ in range(g.pick(1, 2, 2, 3, 3, 4)))
    x = g.input(g.pick(*TYPES), shape)
    for _ in range(g.pick(2, 3, 4, 6)):
        if x.shape:
            x = g.pick(*g.pick(steps.SAME_SHAPE, steps.ANY_SHAPE, steps.ANY_SHAPE, control_flow.STEPS))(g, x)
    inputs = [
        helper.make_tensor_value_info(
            tensor.name,
            element_of(tensor.dtype),
            [extent[0] if is_fixed(extent) else "n{}_{}".format(*extent) for extent in tensor.shape],
        )
        for tensor in g.inputs
    ]
    output = helper.make_tensor_value_info(x.name, element_of(x.dtype), None)
    graph = helper.make_graph(g.nodes, "random", inputs, [output], g.initializers)
    opsets = [helper.make_opsetid("", g.opset), helper.make_opsetid("com.microsoft", 1)]
    cases = [{tensor.name: arrays[case] for tensor, arrays in g.inputs.items()} for case in (0, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), cases


def ask_tensorrt(release, path, libraries, cases, expected):
    """What is wrong with the engine, if anything."""
    values = {name: array.ravel().tolist() for name, array in cases[0].items() if array.dtype.kind == "i"}
    try:
        *_, built = real_tensorrt.ask(
            release, *(["load_library", library] for library in libraries), ["build", path, profile_of(*cases), values]
        )
    except AssertionError as crash:
        return f"TensorRT crashes: {str(crash)[-200:]}"
    if not built["ok"]:
        return (
            " ".join(problem for problem in built["problems"] if "Error" in problem or "ERROR" in problem)[:500] or "?"
        )
    for outputs in expected:
        for shape, array in zip(built["outputs"], outputs.values(), strict=True):
            if len(shape) != array.ndim or any(own not in (-1, n) for own, n in zip(shape, array.shape, strict=True)):
                return f"the engine's output is {shape}, and not {array.shape}"
    return None


def differs(got, wanted, has_float16):
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return True
    tolerance = 2e-2 if has_float16 else 1e-4
    finite = np.abs(wanted[np.isfinite(wanted)], dtype=float)
    return not np.allclose(got, wanted, tolerance, tolerance * finite.max(initial=1), equal_nan=True)


def run_trial(seed, folder, release="rtx", target="any"):
    """Gives the outcome, and any details. "native" and "built" are good, and "no case" is no trial."""
    model, cases = random_model(seed)
    try:
        expected = [onnxruntime_outputs(model, inputs) for inputs in cases]
    except Exception as error:  # ONNX Runtime has many kinds.
        return "no case", str(error)[:200]
    shop = Workshop(folder)
    path, text = shop.save(model), onnx.printer.to_text(model)
    if release != "rtx" and re.search(r"\bint8\b|to: int = 3\b|QuantizeLinear", text):
        return "no case", "without a GPU, TensorRT-RTX 1.4 builds nothing that has int8"
    scan = plugsmith("scan", path, "--trt", target, "--json", status=(0, 1, 2))
    forced = [op_type for op_type in LACKED_BY_RTX if f"= {op_type} " in text]
    if scan.returncode == 0 and not forced:
        fault = ask_tensorrt(release, path, [], cases, expected)
        return ("native, but refused", fault) if fault else ("native", "")
    nodes = json.loads(scan.stdout or "{}").get("nodes", [])
    needs_plugin = forced or any(node["remedy"] != "rewrite" for node in nodes if node["verdict"] != "slow")
    if release != "rtx" and needs_plugin:  # Earlier ones take none.
        return "flagged", ""

    flags = [
        "--trt",
        target,
        "--device",
        "cpu",
        "--no-engine",
        "--input",
        shop.npz(cases[0]),
        *(["-t", *forced] if forced else []),
    ]
    result = plugsmith("build", path, "-o", shop.out, *flags, "--json", status=(0, 1, 2, 3))
    if result.returncode == 2:
        return "error", result.stderr[-400:]
    report = json.loads(result.stdout)
    if report["unresolved"]:
        return "unresolved", str({node["advice"] for node in nodes} - {""})
    if not report["passed"]:
        return "failed its check", str(report["findings"] + report["unchecked"])[:500]
    for inputs, outputs in zip(cases, expected, strict=True):
        try:
            got = shop.run(inputs)
        except AssertionError as error:
            return "changed", str(error)[-400:]
        if any(
            differs(got[name], wanted, "to: int = 10" in text or "float16" in text) for name, wanted in outputs.items()
        ):
            return "changed", ""
    libraries = [shop.out / LIBRARY] if report["plugins"] else []
    fault = ask_tensorrt(release, shop.out / "model.onnx", libraries, cases, expected)
    return ("refused after build", fault) if fault else ("built", "with plugins" if libraries else "")
