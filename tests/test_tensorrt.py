"""What uses TensorRT's Python bindings: `scan --parser`, `build --engine`, `check`'s engine, and plugsmith.load."""

import ast
import sys

import pytest

import real_tensorrt
from support import DEVICE, LIBRARY, ROOT, WARP, error_of, execute, json_of, plugsmith, warp_inputs

SHAPES = "x:{0}x7x6x5,grid:{0}x4x9x2"


def python(release, script, folder):
    """RTX's builder crashes at exit without a GPU, so the script ends without clean-up."""
    words = [sys.executable, "-uc", f"import os, plugsmith\n{script}\nos._exit(0)"]
    return execute(*words, env=real_tensorrt.environment(release), cwd=folder).stdout.splitlines()


def test_scan_asks_the_parser(shop, built_warp):
    rtx = real_tensorrt.environment("rtx")
    model = "g (float[2,2] x) => (float y) { [known] y = Det (x) }"
    answer = json_of("scan", shop.save(model), "--parser", env=rtx, status=1)["parser"]
    assert not answer["accepted"]
    assert {(error["name"], error["op_type"], error["listed"]) for error in answer["errors"]} == {
        ("known", "Det", True)
    }

    # TensorRT has this layer, and TensorRT-RTX has not.
    unlisted = shop.save("g (float[2] x) => (int64[1,N] y) { [it] y = NonZero (x) }")
    assert "`build -n it` replaces it too" in plugsmith("scan", unlisted, "--parser", env=rtx, status=1).stdout

    rewired = [built_warp.out / "model.onnx", "--plugins", built_warp.out / LIBRARY, "--parser"]
    assert plugsmith("scan", *rewired, env=rtx).stdout.endswith("accepts the model.\n")


def test_build_writes_an_engine(shop):
    engine = shop.folder / "engines/warp.engine"
    flags = ["--engine", engine, "--max-shapes", SHAPES.format(3), "--input", shop.npz(warp_inputs())]
    arguments = ["build", shop.save(WARP), "-o", shop.out, "--device", "cpu", *flags]
    report = json_of(*arguments, env=real_tensorrt.environment("rtx"))
    assert (report["engine"]["status"], report["engine"]["file"]) == ("skipped", str(engine))
    assert report["namespace"].encode() in engine.read_bytes()
    assert list(engine.parent.iterdir()) == [engine]


def test_engine_that_tensorrt_refuses(shop):
    engine = shop.folder / "old.engine"
    engine.write_text("old")
    model = shop.save("g (float[2] x) => (int64[1,N] y) { y = NonZero (x) }")  # TensorRT-RTX lacks it.
    result = plugsmith(
        "build",
        model,
        "-o",
        shop.out,
        "--device",
        "cpu",
        "--engine",
        engine,
        status=1,
        env=real_tensorrt.environment("rtx"),
    )
    assert "Engine failed\nengine: TensorRT cannot parse" in result.stdout
    assert engine.read_text() == "old"


def test_engine_is_refused_before_anything_compiles(shop):
    command = ["build", shop.save(WARP), "-o", shop.out, "--engine"]
    assert 'dynamic input "grid"; add --opt-shapes or --input' in error_of(*command, "e")
    shapes = ["--opt-shapes", SHAPES.format(2)]
    assert "must be in order" in error_of(*command, "e", *shapes, "--max-shapes", SHAPES.format(1))
    assert "would replace the input" in error_of(*command, shop.model, *shapes)
    assert "expected a file of its own" in error_of(*command, shop.folder / "other.onnx", *shapes)
    assert "but this Python has none" in error_of(*command, "e", *shapes)
    assert "only tensorrt_lean" in error_of(*command, "e", *shapes, env=real_tensorrt.environment("lean-10"))
    assert not shop.out.exists()


def test_check_says_that_no_engine_ran(built_warp):
    reason = "this Python has no TensorRT" if DEVICE == "gpu" else "TensorRT runs one only on a GPU"
    assert f"Engine skipped: {reason}\n" in plugsmith("check", built_warp.out, "--device", DEVICE).stdout


def test_an_engine_that_cannot_run_here_has_not_passed(built_warp):
    result = json_of("check", built_warp.out, "--device", "cpu", "--engine", __file__, status=3)
    assert result["unchecked"] == ["the engine: TensorRT runs one only on a GPU"]


def test_the_bindings_may_be_in_another_python(shop):
    rtx = real_tensorrt.environment("rtx")
    other = shop.folder / "python"
    other.write_text(f'''#!/bin/sh
        PYTHONPATH={rtx["PYTHONPATH"]} LD_LIBRARY_PATH={rtx["LD_LIBRARY_PATH"]} exec {sys.executable} "$@"''')
    other.chmod(0o755)
    command = ["build", shop.save("g (float[2] x) => (float[2] y) { y = Relu (x) }"), "-o", shop.out, "--engine"]
    timings = shop.folder / "timings"
    flags = [shop.folder / "engine", "--builder-level", "0", "--timing-cache", timings]
    plugsmith(*command, *flags, env={"PLUGSMITH_TENSORRT_PYTHON": str(other)})
    assert (shop.folder / "engine").stat().st_size > 0
    assert "is no program" in error_of(*command, "e", env={"PLUGSMITH_TENSORRT_PYTHON": "absent"})


@pytest.mark.parametrize("name", ["_engine.py", "_tensorrt.py", "_timing.py"])
def test_what_runs_beside_the_bindings_is_python_3_8(name):
    tree = ast.parse((ROOT / "python/plugsmith" / name).read_text(), feature_version=(3, 8))
    later = {"removeprefix", "removesuffix", "cache"}
    assert not later & {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


@pytest.mark.parametrize("release", real_tensorrt.RELEASES)
def test_load(shop, built_warp, release):
    script = f"""
import shutil
shutil.copytree({str(built_warp.out)!r}, "out"), shutil.copytree("out", "twin")
assert plugsmith.load("out") == plugsmith.load("out")
import tensorrt_{release.split("-")[0]}_bindings as trt
print(*(one.name for one in trt.get_plugin_registry().all_creators if one.plugin_namespace.startswith("plugsmith")))
os.replace(shutil.copy("out/{LIBRARY}", "new.so"), "out/{LIBRARY}")
for path in ("twin", "out", "absent"):
    try:
        plugsmith.load(path)
    except plugsmith.Error as error:
        print("error:", error)"""
    names, *errors = (line for line in python(release, script, shop.folder) if not line.startswith("["))
    assert names == "PlugsmithGridSample"
    for error, words in zip(
        errors, ("another --namespace", "was built again", "expected a plugin library"), strict=True
    ):
        assert words in error


def test_load_without_tensorrt(built_warp):
    import plugsmith

    with pytest.raises(plugsmith.Error, match="no TensorRT in this Python"):
        plugsmith.load(built_warp.out)
