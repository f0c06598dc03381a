"""The manylinux wheels of `make wheels`. That for aarch64 does the main job under qemu."""

import sys
import zipfile

import numpy as np
import pytest

from support import ROOT, assert_close, execute, onnxruntime_outputs, parse, warp_inputs

MODEL = """g (float[N,C,H,W] x, float[N,A,B,2] grid) => (float[N,C,A,B] y) <int64 axis = {3}> {
    sampled = GridSample <mode = "cubic"> (x, grid)
    shares = Softmax (sampled)
    y = CumSum (shares, axis)
}"""


def wheel_for(machine):
    (wheel,) = ROOT.glob(f"dist/manylinux/plugsmith-*manylinux_2_35_{machine}.whl")
    return wheel


def assert_does_the_main_job(shop, program, environment):
    inputs, outputs = warp_inputs(), shop.folder / "outputs.npz"
    flags = ["--device", "cpu", "--input", shop.npz(inputs)]
    build = ["build", shop.save(parse(MODEL)), "-o", shop.out, "-t", "Softmax", "CumSum", "--timeout", "300"]
    execute(*program, *build, *flags, env=environment)
    assert {plugin["kind"] for plugin in shop.report["plugins"]} == {"tuned", "generated"}
    execute(*program, "run", shop.out, *flags, "--output", outputs, env=environment)
    assert_close(dict(np.load(outputs)), onnxruntime_outputs(shop.model, inputs))


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_nothing_had_to_be_bundled(machine):
    assert not [name for name in zipfile.ZipFile(wheel_for(machine)).namelist() if ".libs/" in name]


def test_x86_64_in_a_clean_environment(shop):
    python = shop.folder / "clean/bin/python"
    execute(sys.executable, "-m", "venv", "--without-pip", shop.folder / "clean")
    execute(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", wheel_for("x86_64"))
    assert_does_the_main_job(shop, [python.with_name("plugsmith")], {})


def test_aarch64_under_qemu(shop):
    """The program and the library that it builds are emulated. The compiler and ONNX Runtime are this machine's."""
    program = shop.folder / "plugsmith"
    program.write_bytes(zipfile.ZipFile(wheel_for("aarch64")).read("plugsmith/native/plugsmith"))
    program.chmod(0o755)
    environment = {"CXX": "aarch64-linux-gnu-g++", "PLUGSMITH_PYTHON": sys.executable}
    assert_does_the_main_job(shop, ["qemu-aarch64", program], environment)
    assert "AArch64" in execute("readelf", "--file-header", shop.out / "cpu/libplugins.so").stdout
