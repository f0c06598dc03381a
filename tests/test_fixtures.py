"""What earlier releases wrote, which every later one must go on reading. Add to tests/fixtures; never rewrite it."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx.parser
import pytest

from support import ROOT, WARP, Workshop, assert_close, execute, onnxruntime_outputs, parse, plugsmith, warp_inputs

FIXTURES = ROOT / "tests/fixtures"
STORED = json.loads((FIXTURES / "fields.json").read_text())
LIBRARY = "cpu/libplugins.so"


def build(shop, out):
    flags = ["--spec", shop.folder / "spec/spec.yaml", "--device", "cpu", "--no-check"]
    flags += ["-t", "GridSample", "Gelu"]  # The upgrade step for an engine whose nodes are now rewritten
    return plugsmith("build", shop.model, "-o", out, *flags)


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """The fixtures' model and spec, built by this release."""
    shop = Workshop(tmp_path_factory.mktemp("fixtures"))
    spec = shutil.copytree(FIXTURES / "spec", shop.folder / "spec")
    plugsmith("new", spec / "spec.yaml", "-o", spec / "kernels")
    (spec / "Affine.cu").replace(spec / "kernels/Affine.cu")
    shop.save(onnx.parser.parse_model((FIXTURES / "model.txt").read_text()))
    build(shop, shop.out)
    return shop


def test_an_old_folder_runs_with_a_new_library_and_can_be_built_again(today, shop):
    shutil.copytree(FIXTURES / "folder", shop.out)
    shutil.copytree(today.out / "cpu", shop.out / "cpu")
    rows = np.float32([[-5, -4.5, -4], [-3, 0, 1]])
    gelu = parse("g (float[2,3] x) => (float[2,3] y) { y = Gelu (x) }")
    warp = parse(WARP.replace('"cubic"', '"linear", padding_mode = "border"').replace("Relu", "Identity"))
    expected = onnxruntime_outputs(gelu, {"x": 2 * rows + 7})
    expected["sampled"] = onnxruntime_outputs(warp, warp_inputs())["y"]
    flags = ["--input", shop.npz(warp_inputs() | {"rows": rows}), "--device", "cpu"]
    plugsmith("run", shop.out, *flags, "-o", shop.folder / "y.npz")
    assert_close(dict(np.load(shop.folder / "y.npz")), expected)
    checked = plugsmith("check", shop.out, *flags).stdout
    assert (checked.count("Check passed"), checked.count("against reference.py:affine")) == (3, 1)

    shutil.rmtree(shop.out / "cpu")
    assert "warning" not in build(today, shop.out).stderr
    assert shop.report == today.report


@pytest.fixture(scope="module")
def tuned_library(tmp_path_factory):
    """Every operator of ops/, without its kernels."""
    text = '#include "plugsmith/tensorrt/library.h"\n'
    types = []
    for header in sorted(ROOT.glob("ops/*/op.h")):
        text += f'#include "{header.parent.name}/op.h"\n'
        names = re.findall(r"struct (\w+) : \w+ \{\n  static constexpr const char\* kName", header.read_text())
        assert len(names) == header.read_text().count("* kName")
        types += [f"Idle<plugsmith::{header.parent.name}::{name}>" for name in names]
    text += f"""template <class Op> struct Idle : Op {{
        plugsmith::Status enqueue(const plugsmith::Call&) const {{ return {{}}; }} }};
        const char kPluginNamespace[] = "";
        PLUGSMITH_LIBRARY(kPluginNamespace, {", ".join(types)})"""
    library = tmp_path_factory.mktemp("tuned") / "libtuned.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-Isdk", "-Iops", "-xc++", "-", "-ldl"]
    subprocess.run(["c++", *flags, "-o", library], input=text, text=True, cwd=ROOT, check=True)
    return library


def restored_by(library):
    return json.loads(execute(ROOT / "build/tests/restore", library, FIXTURES / "fields.json").stdout)


def test_the_fields_of_old_engines_are_restored(today, tuned_library):
    restored = restored_by(today.out / LIBRARY) | restored_by(tuned_library)
    assert restored.keys() == STORED.keys()
    for name, stored in STORED.items():
        assert restored[name]["version"] == stored["version"], name
        assert {field: restored[name]["fields"].get(field) for field in stored["fields"]} == stored["fields"], name
