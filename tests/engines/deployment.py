"""Takes a model to a real engine with one `build`, and then runs that engine from its file."""

import os
import sys
from pathlib import Path

import numpy as np
import polygraphy
import pytest

import plugsmith as package
from plugsmith.commands import shapes_text
from support import execute, json_of, onnxruntime_outputs, plugsmith

PYTHON = os.environ.get("PLUGSMITH_TENSORRT_PYTHON", sys.executable)
QUICK = ["--trt", "installed", "--device", "gpu", "--builder-level", "0"]

both_precisions = pytest.mark.parametrize("precision", ["float32", "fp16"])


def shapes_flag(cases, pick, shape_input):
    numbers = {name: [x[name].ravel() if name == shape_input else x[name].shape for x in cases] for name in cases[0]}
    return shapes_text({name: list(pick(each, axis=0)) for name, each in numbers.items() if len(each[0])})


def build_engine(shop, cases, precision, *flags, status=0, shape_input=None):
    """Its profile spans the two sets of inputs. `build` compares it with the original on the first."""
    least, most = (shapes_flag(cases, pick, shape_input) for pick in (np.min, np.max))
    ranges = ["--min-shapes", least, "--max-shapes", most]
    flags = [*flags, *(ranges if ranges[1] != ranges[3] else []), *(["--fp16"] if precision == "fp16" else [])]
    target = ["-o", shop.out, "--engine", shop.folder / "engine", "--input", shop.npz(cases[0])]
    return json_of("build", shop.model, *target, *QUICK, "--optimize-timeout", "0", *flags, status=status)


def lend_packages(folder):
    """Puts there what a script needs in the Python of TensorRT's bindings."""
    (folder / "polygraphy").symlink_to(Path(polygraphy.__file__).parent)
    (folder / "plugsmith").mkdir()
    for name in ("_engine.py", "_tensorrt.py", "_timing.py"):
        (folder / "plugsmith" / name).symlink_to(Path(package.__file__).with_name(name))
    (folder / "plugsmith/__init__.py").touch()


def exercise(shop, cases, captures):
    """What each way of running gives, with the number of its case: see exercise.py."""
    lend_packages(shop.folder)
    for index, inputs in enumerate(cases):
        shop.npz(inputs, f"inputs{index}.npz")
    script = Path(__file__).with_name("exercise.py")
    execute(PYTHON, script, shop.folder, "capture" if captures else "plain", *shop.out.glob("libplugins.so"))
    results = {path.stem: dict(np.load(path)) for path in shop.folder.glob("*_case?.npz")}
    assert len(results) == 4 + captures
    return [(way, int(way[-1]), outputs) for way, outputs in results.items()]


def difference(got, expected, tolerance):
    """Empty if they agree to that share of the expected values' norm. Integers must be equal."""
    if got.shape != expected.shape:
        return f"has the shape {got.shape}, not {expected.shape}"
    if expected.dtype.kind != "f":
        return "" if np.array_equal(got, expected) else f"is {got.ravel()[:8]}, not {expected.ravel()[:8]}"
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return "differs where it should be NaN or infinite"
    error, norm = (np.linalg.norm(x[finite].astype(float)) for x in (got.astype(float) - expected, expected))
    return "" if error <= tolerance * norm + 1e-6 else f"is off by {error:.2g}, where its norm is {norm:.2g}"


def assert_engine_is_right(shop, cases, expected, precision, *flags, captures=True, jumps=lambda name: False, **more):
    """`expected` has the outputs for each case, or is None for plugsmith's own run, which `build` has checked.

    In float16, an output that `jumps` with its inputs' rounding is left to `build`, which knows by how much it may.
    """
    report = build_engine(shop, cases, precision, *flags, **more)
    assert (report["passed"], report["engine"]["status"]) == (True, "passed")
    expected = expected or [shop.run(inputs) for inputs in cases]
    tolerance = 2e-2 if "--fp16" in (shop.out / "README.md").read_text() else 4e-3  # Products are in TF32.
    wrong = [
        f"{way}: {name} {problem}"
        for way, case, outputs in exercise(shop, cases, captures)
        for name, value in expected[case].items()
        if (problem := difference(outputs[name], value, tolerance)) and not (precision == "fp16" and jumps(name))
    ]
    assert not wrong, "\n".join(wrong)
    return report


def assert_agrees_with_onnxruntime(shop, model, cases, *flags, precision="float32", **more):
    shop.save(model)
    expected = [onnxruntime_outputs(shop.model, inputs) for inputs in cases]
    return assert_engine_is_right(shop, cases, expected, precision, *flags, **more)


def refused_nodes(shop, *flags):
    """Those that `build` would leave unresolved, by name."""
    nodes = json_of("scan", shop.model, "--trt", "installed", *flags, status=(0, 1))["nodes"]
    return {node["name"]: node["advice"] for node in nodes if node["remedy"] == "none"}


def assert_refused_by_name(shop, names, *flags):
    result = plugsmith("build", shop.model, "-o", shop.out, "--trt", "installed", "--no-check", *flags, status=1)
    assert set(names) <= set(shop.report["unresolved"])
    assert "unresolved: " in result.stdout
