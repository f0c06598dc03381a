"""The command at a terminal: `doctor`, completion and colour."""

import os
import pty
import shutil
import subprocess
import sys

import onnxruntime
import pytest

import real_tensorrt
from support import DEVICE, ON_PATH, WARP, json_of, plugsmith


def parts_of(**options):
    return {part["name"]: part for part in json_of("doctor", **options)["parts"]}


def test_doctor_says_what_it_found():
    parts = parts_of(env=real_tensorrt.environment("lean-11") if real_tensorrt.available() else {})
    assert parts["onnxruntime"]["detail"] == onnxruntime.__version__
    assert parts["C++ compiler"]["detail"].startswith(subprocess.getoutput("c++ -dumpversion"))
    assert parts["GPU"]["status"] == "found" or DEVICE != "gpu"
    assert parts["TensorRT"]["detail"].startswith("tensorrt_lean_bindings 11.4") == real_tensorrt.available()


def test_doctor_says_what_is_missing(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise OSError")
    path = f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"
    parts = parts_of(status=1, env={"CUDACXX": "absent", "CXX": "absent", "PYTHONPATH": path})
    statuses = [parts[name]["status"] for name in ("nvcc", "C++ compiler", "onnxruntime", "onnx")]
    assert statuses == ["missing", "problem", "problem", "found"]
    assert "pip install onnxruntime" in parts["onnxruntime"]["detail"]
    assert "problem  Python" in plugsmith("doctor", status=1, env={"PLUGSMITH_PYTHON": "absent"}).stdout


@pytest.mark.parametrize(
    "line, expected",
    [
        ("b", ["build", "bench"]),
        ("_", []),
        ("build model.onnx --op", ["--op-types", "--optimize", "--opt-shapes", "--optimize-timeout"]),
        ("run out --device ''", ["auto", "gpu", "cpu"]),
        ("run out --device = c", ["cpu"]),
        ("tpg g", ["generate"]),
        ("tpg generate --no", ["--no_makefile"]),
        ("completion z", ["zsh"]),
        ("scan mod", []),
    ],
)
def test_completion_in_bash(line, expected):
    script = f"""source <(plugsmith completion bash); complete -p plugsmith >/dev/null
        COMP_WORDS=(plugsmith {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _plugsmith plugsmith; echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-ec", script], env=ON_PATH, text=True).split() == expected


@pytest.mark.skipif(shutil.which("fish") is None, reason="there is no fish")
def test_completion_in_fish(shop):
    script = "plugsmith completion fish | source; complete -C 'plugsmith scan --par'; complete -C 'plugsmith scan in'"
    printed = subprocess.check_output(["fish", "-c", script], env=ON_PATH, cwd=shop.save(WARP).parent, text=True)
    assert [line.split()[0] for line in printed.splitlines()] == ["--parser", "input.onnx"]


@pytest.mark.parametrize(
    "variables, is_coloured",
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour(shop, variables, is_coloured):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    subprocess.run([sys.executable, "-m", "plugsmith", "scan", shop.save(WARP)], stdout=theirs, env=environment)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert terminal.read(100).startswith(b"\033[1;31mwrong:\033[0m " if is_coloured else b"wrong: ")
