"""The folder that `new` writes, from the first run to a tested kernel."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import real_tensorrt
from support import (
    DEVICE,
    ON_PATH,
    ROOT,
    error_of,
    execute,
    json_of,
    needs_no_gpu,
    needs_nvcc,
    parse,
    plugsmith,
)

EXAMPLE = ROOT / "examples/soft_clip"
MODEL = parse("g (float[N] x) => (float[N] y) { y = acme.SoftClip <limit = 2.0> (x) }", acme=1)


@pytest.fixture
def spec(shop):
    shutil.copy(EXAMPLE / "reference.py", shop.folder)
    return Path(shutil.copy(EXAMPLE / "spec.yaml", shop.folder))


def test_from_nothing_to_a_tested_kernel(shop, spec):
    kernels = shop.folder / "my kérnels"
    assert "run `plugsmith new" in error_of("build", shop.save(MODEL), "-o", shop.out, "--spec", spec)
    plugsmith("new", spec, "-o", kernels)
    unwritten = plugsmith("build", shop.model, "-o", shop.out, "--spec", spec, "--device", DEVICE, status=1)
    assert "`enqueue` is not written yet; write it in SoftClip.cu" in unwritten.stdout

    kernel = (EXAMPLE / "SoftClip.cu").read_text()
    assert len(kernel.splitlines()) < 20
    (kernels / "SoftClip.cu").write_text(kernel)
    header = kernels / "generated/soft_clip_op/arguments.h"
    header.write_text("// An edit")
    spec.write_text(spec.read_text().replace("  inputs:", "    more: {datatype: int32, default_value: 0}\n  inputs:"))
    assert "kept as" in plugsmith("new", spec, "-o", kernels).stderr
    assert (kernels / "SoftClip.cu").read_text() == kernel
    assert "int32_t more;" in header.read_text()

    emulator = f"-DPLUGSMITH_EMULATOR={'ON' if DEVICE == 'cpu' else 'OFF'}"
    for command in (["cmake", "-B", "build", emulator, "-DCMAKE_BUILD_TYPE=Debug"], ["cmake", "--build", "build"]):
        execute(*command, cwd=kernels, env=ON_PATH)
    tested = execute("ctest", "-V", cwd=kernels / "build", env=ON_PATH)
    assert "3 nodes against reference.py:forward" in tested.stdout
    if real_tensorrt.available():  # As with tpg, the scaffold's own library serves the model as it was exported.
        assert real_tensorrt.build_engine(shop.model, [kernels / "build/libplugins.so"], {"x": [(4,)]})["plugins"] == 1


def test_unwritten_shapes_and_hostile_names(shop):
    names = ['a"\\\n*/ #error', "class", "stream", "T", "x\\"]
    operator = {
        "attributes": {name: {"datatype": "char[]", "default_value": name} for name in names},
        "inputs": {name: {"shape": ["T", "N"]} for name in names},
        "outputs": {"class": {"shape": [-1]}},
        "support_format_combination": ["+".join(["float32"] * 6)],
    }
    operator["attributes"].pop("T")
    (shop.folder / "$a;b.yaml").write_text(json.dumps({'../Op";\n@X@\\': operator}))
    plugsmith("new", shop.folder / "$a;b.yaml", "-o", shop.folder / "kernels")
    assert {path.name for path in (shop.folder / "kernels").glob("*.cu")} == {"Op_X.cu"}
    assert r'set(spec "../\$a\;b.yaml")' in (shop.folder / "kernels/CMakeLists.txt").read_text()
    (finding,) = json_of("check", shop.folder / "kernels", "--device", DEVICE, status=1)["findings"]
    assert "`shapes` is not written yet; write it in Op_X.cu" in finding["message"]


def test_nothing_of_the_users_is_overwritten(shop, spec):
    (shop.folder / "CMakeLists.txt").write_text("mine")
    assert "CMakeLists.txt is in the way" in error_of("new", spec, "-o", shop.folder)
    assert (shop.folder / "CMakeLists.txt").read_text() == "mine"
    for name in ("one", "two"):
        plugsmith("new", spec, "-o", shop.folder / name)
    assert "has two kernels" in error_of("build", shop.save(MODEL), "-o", shop.out, "--spec", spec)
    assert "is the scaffold of" in error_of("new", EXAMPLE / "spec.yaml", "-o", shop.folder / "one")


@needs_nvcc
@needs_no_gpu
def test_existing_cuda_that_only_nvcc_compiles(shop, spec):
    (shop.folder / "old").mkdir()
    (shop.folder / "old/clip.cu").write_text(
        "#include <cuda_fp16.h>\ntemplate <class T>\n__global__ void clip(const T* x, T* y) { *y = *x; }\n"
    )
    plugsmith("new", spec, "-o", shop.folder / "kernels")
    source = shop.folder / "kernels/SoftClip.cu"
    launch = "clip<<<1, 1, 0, args.stream>>>(args.x.data, args.y.data);\n  return {};"
    source.write_text(
        '#include "../old/clip.cu"\n' + source.read_text().replace('return not_written("enqueue");', launch)
    )
    result = plugsmith("build", shop.save(MODEL), "-o", shop.out, "--spec", source.parent, "--arch", "90", status=3)
    assert "compile with nvcc only" in result.stderr
    assert shop.report["plugins"][0]["check"]["status"] == "skipped"
    assert (shop.out / "src/user/soft_clip_op/old/clip.cu").exists()
    assert (shop.out / "libplugins.so").exists()


@pytest.mark.parametrize("exports", [False, True], ids=["from the export on", "from PyTorch on"])
def test_tutorial(shop, exports):
    """Writes each file that the page shows, and runs its commands."""
    if exports:
        pytest.importorskip("torch")
    else:
        onnx.save(
            parse("g (float[batch,8] x) => (float[batch,8] y) { y = acme.SoftClip <limit = 0.5> (x) }", acme=1),
            shop.folder / "model.onnx",
        )
        np.savez(shop.folder / "inputs.npz", x=(x := np.linspace(-2, 2, 16, dtype="f4").reshape(2, 8)))
        np.savez(shop.folder / "expected.npz", y=np.tanh(2 * x) / 2)
    page = (ROOT / "docs/tutorial.md").read_text()
    for name, language, text in re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL):
        if name:
            (shop.folder / name).write_text(
                text if exports or "torch" not in text else (EXAMPLE / "reference.py").read_text()
            )
        for line in text.splitlines() if language == "sh" else []:
            words = line.split("#")[0].split()
            if words[0] == "plugsmith":
                device = ["--device", DEVICE] if words[1] in ("build", "check") else []
                plugsmith(*words[1:], *device, status=int(words[1] == "scan"), cwd=shop.folder)
            elif words[0] == "python" and exports:
                execute(sys.executable, *words[1:], cwd=shop.folder)
    assert shop.report["plugins"][0]["check"]["oracle"] == "reference.py:forward"
    if real_tensorrt.available():
        assert shop.engine({"x": [(2, 8)]})["plugins"] == 1
