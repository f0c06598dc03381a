"""The wheel, and what `cmake --install` gives, each used far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from plugsmith import Plugin
from support import ROOT, WARP, needs_nvcc

WHEELS = sorted(ROOT.glob("dist/plugsmith-*.whl"))

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(mine LANGUAGES CXX {language})
find_package(plugsmith 0.1 REQUIRED)
add_library(mine SHARED samples.cu)
set_source_files_properties(samples.cu PROPERTIES LANGUAGE {language})
target_link_libraries(mine PRIVATE plugsmith::{target})
"""


def run(*words, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    result = subprocess.run(words, capture_output=True, text=True, env=environment | options.pop("env", {}), **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.skipif(not WHEELS, reason="there is no wheel in dist/; `make` builds it")
def test_wheel_does_the_main_job_in_a_clean_environment(tmp_path):
    names = zipfile.ZipFile(WHEELS[-1]).namelist()
    assert {name.rpartition("/")[2] for name in names} > {"LICENSE", "NOTICE", "py.typed"}
    assert all(name.startswith("plugsmith") for name in names)

    python = tmp_path / "clean/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "clean")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", WHEELS[-1])
    demo = shutil.copy(ROOT / "examples/demo.py", tmp_path)
    assert "Check passed" in run(python, demo, "out", cwd=tmp_path, env={"CUDACXX": "absent"})  # test_demo.py has nvcc.
    assert f"{python}\n" in run(python.with_name("plugsmith"), "doctor")

    for binary in tmp_path.glob("clean/lib/*/site-packages/plugsmith/native/*"):
        lines = run("readelf", "--dynamic", binary).splitlines()
        needed = {line.partition("[")[2].partition(".")[0] for line in lines if "NEEDED" in line or "PATH)" in line}
        assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libgcc_s", "libm", "libstdc++"}


@pytest.mark.skipif(not WHEELS, reason="there is no wheel in dist/; `make` builds it")
def test_the_extras_bring_a_compiler_and_a_builder(tmp_path):
    """In the oldest Python at hand, with no toolkit in reach."""
    oldest = [*Path.home().glob(".pyenv/versions/3.10*/bin/python"), shutil.which("python3.10") or sys.executable][0]
    python = tmp_path / "clean/bin/python"
    run(oldest, "-m", "venv", "--without-pip", tmp_path / "clean")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", f"{WHEELS[-1]}[cuda,tensorrt]")
    demo = shutil.copy(ROOT / "examples/demo.py", tmp_path)
    bare = {"PATH": "/usr/bin:/bin", "CUDA_HOME": "/absent", "LD_LIBRARY_PATH": ""}
    said = run(python, demo, "out", cwd=tmp_path, env=bare)
    assert re.search(r"TensorRT-RTX \S+ builds the model", said)
    assert "the runtime of CUDA 13.0," in (tmp_path / "out/README.md").read_text()
    assert "/nvidia/cu13/bin/nvcc" in run(python.with_name("plugsmith"), "doctor", env=bare)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (ROOT / "build/cmake_install.cmake").exists():
        pytest.skip("there is no build folder")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved since")


def test_installed_command(shop, prefix):
    command = [prefix / "bin/plugsmith", "build", shop.save(WARP), "-o", shop.out, "--device", "cpu"]
    assert "Check passed" in run(*command, env={"PLUGSMITH_PYTHON": sys.executable})


@pytest.mark.parametrize("language, target", [("CXX", "emulator"), pytest.param("CUDA", "sdk", marks=needs_nvcc)])
def test_installed_sdk(tmp_path, prefix, language, target):
    shutil.copy(ROOT / "tests/plugins/samples.cu", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(language=language, target=target))
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CUDA_ARCHITECTURES=87", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert "_Z" not in run("nm", "-D", "--defined-only", tmp_path / "build/libmine.so")
    plugin = Plugin(tmp_path / "build/libmine.so", "SampleScale", {"scale": 2.0})
    if target == "emulator":
        assert plugin(np.float32([1, 2]))[0].tolist() == [2, 4]
