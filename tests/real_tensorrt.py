"""NVIDIA's own binaries, which `make test` installs. None needs a GPU, and none can run an engine without one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HOME = Path(sys.prefix) / "tensorrt"
RELEASES = ("lean-10", "lean-11", "rtx")


def available():
    return HOME.is_dir()


def environment(release):
    """In which Python finds that release, and no other."""
    if not available():
        pytest.skip("TensorRT's wheels are not installed; `make test` installs them")
    folder = max(path for path in HOME.glob(f"{release}*") if path.suffix != ".partial")
    libraries = folder / "tensorrt_rtx_libs"
    if release == "rtx" and not (libraries / "libtensorrt_rtx.so").exists():
        subprocess.run(["ln", "-sf", "libtensorrt_rtx.so.1", libraries / "libtensorrt_rtx.so"], check=True)
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": paths, "LD_LIBRARY_PATH": str(libraries)}


def ask(release, *steps):
    """Runs steps of tensorrt_probe.py in one process, and gives their results."""
    child = subprocess.run(
        [sys.executable, Path(__file__).with_name("tensorrt_probe.py"), release.split("-")[0]],
        input=json.dumps(steps, default=str),
        env=environment(release),
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert child.returncode == 0, child.stdout[-500:] + child.stderr[-3000:]
    return [json.loads(line) for line in child.stdout.splitlines()]


def build_engine(model, libraries, shapes=None, route="load_library"):
    *_, result = ask("rtx", *([route, library] for library in libraries), ["build", model, shapes or {}])
    assert result["ok"], result["problems"]
    return result
