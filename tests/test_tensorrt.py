"""What uses TensorRT's Python bindings: `scan --parser`, `build --engine`, `check`'s engine, and plugsmith.load."""

import sys

import pytest

import real_tensorrt
from support import DEVICE, LIBRARY, ROOT, WARP, error_of, execute, json_of, needs_gpu, plugsmith, warp_inputs

STAND_IN = ROOT / "tests/stand_in"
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
    model = shop.save("g (float[2] x, float[3] y) => (float[2] z) { [sum] z = Add (x, y) }")
    result = plugsmith(
        "build", model, "-o", shop.out, "--engine", engine, status=1, env=real_tensorrt.environment("rtx")
    )
    assert "Engine failed\nengine: TensorRT cannot parse" in result.stdout
    assert engine.read_text() == "old"


def test_engine_is_refused_before_anything_compiles(shop):
    command = ["build", shop.save(WARP), "-o", shop.out, "--engine"]
    assert 'dynamic input "x"; add --opt-shapes or --input' in error_of(*command, "e")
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


@needs_gpu
def test_check_compares_an_engine(shop, built_warp):
    def check(engine, status):
        flags = ["--engine", engine, "--input", shop.npz(warp_inputs())]
        return json_of("check", built_warp.out, *flags, status=status, env={"PYTHONPATH": path})

    path = f"{STAND_IN}:{':'.join(sys.path)}"
    result = check(built_warp.model, 0)["engine"]
    assert (result["status"], result["reference"]) == ("passed", "plugsmith's own run")
    assert result["max_abs_error"] < 1e-5
    for engine, words in ((shop.save(WARP.replace("linear", "nearest")), 'output "y"'), (__file__, "is no engine")):
        (finding,) = check(engine, 1)["findings"]
        assert (finding["kind"], words in finding["message"]) == ("engine", True), finding


def test_stand_in_has_only_tensorrts_names():
    script = """
import tensorrt, tensorrt_rtx_libs, tensorrt_rtx_bindings as real
for name, own in vars(tensorrt).items():
    if getattr(own, "__module__", "") == "tensorrt":
        members = getattr(own, "__members__", vars(own))
        print(name, *(key for key in members if key[0] != "_" and not hasattr(getattr(real, name), key)))"""
    lines = python("rtx", script, STAND_IN)
    assert "IExecutionContext" in lines
    assert [line for line in lines if " " in line] == []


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
