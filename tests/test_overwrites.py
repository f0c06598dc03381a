"""No command replaces what it reads, and commands that write one folder at once leave one whole result."""

import fcntl
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from support import ROOT, WARP, Workshop, contents, error_of, parse, plugsmith, warp_inputs

CPU = "--device cpu --no-check"


def save_with_data(path, location):
    model = parse(WARP)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(3, np.float32), "unused"))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with one of everything that a command may be given."""
    shop = Workshop(tmp_path_factory.mktemp("overwrites"))
    folder = shop.folder
    save_with_data(shop.model, "new.onnx.data")
    save_with_data(folder / "reference.onnx", "weights.bin")
    for name in ("d.npz", "e.npz"):
        shop.npz(warp_inputs(), name)
    np.save(folder / "a=b.npy", warp_inputs()["x"])
    shutil.copytree(ROOT / "examples/soft_clip", folder / "op")
    plugsmith("new", "op/spec.yaml", "-o", "kernels", cwd=folder)
    with open(folder / "kernels/SoftClip.cu", "a") as kernel:
        kernel.write('#include "../helper.h"\n')
    for name in ("helper.h", "other.so", "m.engine"):
        (folder / name).write_text("// Mine")
    plugsmith("build", "input.onnx", "-o", "out", *CPU.split(), cwd=folder)
    plugsmith("check", "out", "--device", "cpu", "--no-engine", "--save", "cases", cwd=folder)
    min((folder / "cases").iterdir()).rename(folder / "cases/one")
    shutil.copy(shop.out / "model.onnx", shop.out / "edited.onnx")  # Its data is out/model.onnx.data.
    shutil.copy(folder / "op/reference.py", folder / "kernels/generated")
    shutil.copy(folder / "op/spec.yaml", folder / "kernels/generated/spec.schema.json")
    (folder / "soft.npz").symlink_to("d.npz")
    (folder / "hard.npz").hardlink_to(folder / "d.npz")
    (folder / "deep").symlink_to("out/src")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        *(f"run out --input d.npz -o {path}" for path in ("d.npz", "soft.npz", "hard.npz", "deep/../../d.npz")),
        "run out --input soft.npz -o absent/../d.npz",
        "run out --input x=a=b.npy -o a=b.npy",
        "run out --input d.npz --plugins other.so -o other.so",
        *(
            f"run out --input d.npz -o out/{name}"
            for name in ("model.onnx.data", "report.json", "originals.onnx", "libplugins.so", "src/plugins.cpp")
        ),
        "check out --html out/model.onnx",
        "check out --reference reference.onnx --html reference.onnx",
        "check out --reference reference.onnx --html weights.bin",
        "check out --input d.npz --expect e.npz --html e.npz",
        "check out --engine m.engine --html m.engine",
        "check out --input x=cases/one/input_0.npy --save cases",
        "check other.so --model reference.onnx --html other.so",
        "check other.so --model reference.onnx --html weights.bin",
        "check other.so --model out/model.onnx --html out/originals.onnx",
        "check other.so --spec op/spec.yaml --html op/reference.py",
        *(f"check kernels --html {path}" for path in ("op/spec.yaml", "helper.h", "kernels/scaffold.json")),
        "replay cases/one --html cases/one/input_0.bin",
        "replay cases/one --html out/cpu/libplugins.so",
        "build out/edited.onnx -o out",
        "build input.onnx -o absent/../out --plugins out/cpu/libplugins.so",
        "build input.onnx -o out --input d.npz --engine d.npz",
        "build input.onnx -o out --spec kernels --engine kernels/SoftClip.cu",
        "extract input.onnx -o new.onnx.data",
        "new kernels/generated/spec.schema.json -o kernels",
        "tpat -i input.onnx -o new.onnx -t GridSample",
        "tpg extract --onnx input.onnx --yaml input.onnx",
    ],
)
def test_an_input_is_never_replaced(home, command):
    before = contents(home), sorted(home.iterdir())
    assert "would replace the input" in error_of(*command.split(), cwd=home)
    assert (contents(home), sorted(home.iterdir())) == before


def test_an_engine_is_none_of_the_folders_files(home):
    assert "a file of its own" in error_of("build", "input.onnx", "-o", "new", "--engine", "new/report.json", cwd=home)


def test_inputs_and_results_may_lie_in_the_output_folder(home, tmp_path):
    out = shutil.copytree(home / "out", tmp_path / "out")
    inputs = shutil.copy(home / "d.npz", out)
    plugsmith("build", home / "input.onnx", "-o", out, "--input", inputs, *CPU.split())
    for _ in range(2):
        plugsmith("run", out, "--input", inputs, "--device", "cpu", "-o", out / "y.npz")
    assert (out / "d.npz").read_bytes() == (home / "d.npz").read_bytes()


def at_once(folder, *commands, cwd):
    """Holds the folder's lock until every command waits for it. Gives their exit statuses."""
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    words = [[sys.executable, "-m", "plugsmith", *command.split()] for command in commands]
    children = [subprocess.Popen(one, cwd=cwd, stderr=subprocess.PIPE, text=True) for one in words]
    waiting = [any("waiting for another command" in line for line in child.stderr) for child in children]
    os.close(lock)
    with ThreadPoolExecutor() as pool:
        list(pool.map(subprocess.Popen.communicate, children))
    assert all(waiting)
    return sorted(child.returncode for child in children)


@pytest.mark.parametrize("with_own_file", [False, True])
def test_builds_into_one_folder_take_turns(shop, with_own_file):
    shop.save(WARP)
    commands = [f"build input.onnx -o out {CPU} {flags}" for flags in ("--namespace new", "--trt 11.2")]
    shop.out.mkdir()
    if with_own_file:
        (shop.out / "notes.txt").write_text("mine")
    wholes = []
    for command in commands:
        plugsmith(*command.split(), cwd=shop.folder)
        wholes.append(contents(shop.out))
    assert at_once(shop.out, *commands, *commands, cwd=shop.folder) == [0] * 4
    assert contents(shop.out) in wholes


def test_of_two_specs_for_one_scaffold_one_is_refused(shop):
    shop.out.mkdir()
    for name in "AB":
        text = "{inputs: {}, outputs: {y: {shape: []}}, support_format_combination: float32}"
        (shop.folder / f"{name}.yaml").write_text(f"{name}: {text}")
    assert at_once(shop.out, "new A.yaml -o out", "new B.yaml -o out", cwd=shop.folder) == [0, 2]
    assert len(list(shop.out.glob("*.cu"))) == 1


def test_tpat_takes_turns(shop):
    shop.save(WARP)
    (shop.folder / "trt_plugin").mkdir()
    command = "tpat -i input.onnx -o models/new.onnx -t GridSample --device cpu"
    assert at_once(shop.folder / "trt_plugin", command, cwd=shop.folder) == [0]
