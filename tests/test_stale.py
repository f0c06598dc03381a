"""Nothing that was compiled is used once its sources, or the headers that they include, have changed."""

import os
import shutil

import numpy as np
import pytest

from support import ROOT, contents, execute, json_of, needs_no_gpu, needs_nvcc, parse, plugsmith

CPU = ["--device", "cpu"]
LIBRARY = "cpu/libplugins.so"
X = np.float32([1, 2, 3])
SPEC = """Scale:
  inputs: {x: {shape: [N]}}
  outputs: {y: {shape: [N]}}
  support_format_combination: [float32+float32]
  reference: reference.py:double
"""
KERNEL = """#define HEADER "lib/factor.h"
#include HEADER
template <class T>
Status enqueue(const Arguments<T>& args) {
  return for_each(args.y, args.stream, [=] __device__(int n) { args.y(n) = args.x(n) * FACTOR; });
}
"""


def write_factor(folder, factor):
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    (folder / "lib/factor.h").write_text(f"#define FACTOR {factor}\n")


@pytest.fixture
def kernels(shop):
    """A scaffold whose kernel multiplies by the FACTOR of a header that it does not have."""
    (shop.folder / "spec.yaml").write_text(SPEC)
    (shop.folder / "reference.py").write_text("def double(x):\n    return 2 * x\n")
    plugsmith("new", shop.folder / "spec.yaml", "-o", shop.folder / "kernels")
    source = shop.folder / "kernels/Scale.cu"
    example = (ROOT / "examples/soft_clip/SoftClip.cu").read_text()
    start, end = example.index("template <class T>"), example.index("}  // namespace")
    source.write_text((example[:start] + KERNEL + example[end:]).replace("soft_clip", "scale"))
    shop.save(parse("g (float[N] x) => (float[N] y) { y = acme.Scale (x) }", acme=1))
    return source.parent


def factor_of(shop, **options):
    plugsmith("run", shop.out, "--input", shop.npz({"x": X}), *CPU, "-o", shop.folder / "y.npz", **options)
    (factor,) = set(np.load(shop.folder / "y.npz")["y"] / X)
    return factor


def test_headers_from_outside_count(shop, kernels):
    first, second = shop.folder / "first $place #1", shop.folder / "second"
    first.mkdir()
    env = {"CPATH": f"{first}:{second}"}
    build = ["build", shop.model, "-o", shop.out, "--spec", kernels, *CPU, "--no-check"]
    for folder, factor in ((second, 2), (second, 3), (first, 4), (first, 2)):  # The third hides the second.
        write_factor(folder, factor)
        if shop.out.exists():
            assert factor_of(shop, env=env) == factor
        plugsmith(*build, env=env)
        assert factor_of(shop) == factor
    assert plugsmith(*build, env=env).stderr == ""

    (kernels / "libplugins.so").write_bytes(b"installed by CMake, before the kernel's last edit")
    os.utime(kernels / "libplugins.so", (0, 0))
    plugsmith("check", kernels, *CPU, env=env)
    assert [path.name for path in kernels.glob("lib*")] == ["libplugins.so.bak"]
    write_factor(first, 5)
    plugsmith("check", kernels, *CPU, env=env, status=1)


@needs_nvcc
@needs_no_gpu
def test_nvccs_headers_count_and_check_renews_the_gpus_library(shop, kernels):
    env = {"NVCC_PREPEND_FLAGS": f"-I{shop.folder}/include", "CPLUS_INCLUDE_PATH": f"{shop.folder}/include"}
    write_factor(shop.folder / "include", 3)
    plugsmith("build", shop.model, "-o", shop.out, "--spec", kernels, "--arch", "90", "--no-check", env=env)
    before = (shop.out / "libplugins.so").read_bytes()
    write_factor(shop.folder / "include", 2)
    assert "libplugins.so was compiled again" in plugsmith("check", shop.out, "--no-engine", env=env).stderr
    assert (shop.out / "libplugins.so").read_bytes() != before


def build_negation(shop):
    """Gives the kernel's file."""
    shop.save("g (float[N] x) => (float[N] y) { y = Neg (x) }")
    plugsmith("build", shop.model, "-o", shop.out, "-t", "Neg", *CPU, "--no-check")
    (source,) = (shop.out / "src/generated").glob("*.cu")
    return source


def without_minus(text):
    assert "= -x" in text
    return text.replace("= -x", "= x")


def test_an_edit_in_the_folder_is_what_runs_and_what_it_ships(shop):
    source = build_negation(shop)
    right, built = source.read_text(), (shop.out / LIBRARY).read_bytes()
    (shop.out / "src/my notes.txt").write_text("Not a source")
    (shop.out / "src/.#lock.cu").symlink_to("an editor's")
    assert plugsmith("check", shop.out, *CPU).stderr == ""

    source.write_text(without_minus(right))
    os.utime(source, (0, 0))
    before = contents(shop.out)
    assert factor_of(shop) == 1
    assert contents(shop.out) == before
    (shop.out / "libplugins.so").write_bytes(b"for another machine")
    os.utime(shop.out / "libplugins.so", (-1, -1))
    assert not json_of("check", shop.out, *CPU, status=1)["passed"]
    assert (shop.out / LIBRARY).read_bytes() != built
    assert (shop.out / "libplugins.so.bak").read_bytes() == b"for another machine"
    assert not (shop.out / "libplugins.so").exists()

    source.write_text(right)
    plugsmith("check", shop.out, *CPU)
    assert (shop.out / LIBRARY).read_bytes() == built

    source.write_text(right + "// Mine\n")
    plugsmith("check", shop.out, *CPU)
    build_negation(shop)
    assert source.with_suffix(".cu.bak").read_text().endswith("// Mine\n")
    assert not (shop.out / f"{LIBRARY}.bak").exists()


def test_a_library_from_cmake_is_used_while_its_sources_stay(shop):
    source = build_negation(shop)
    right = source.read_text()
    source.write_text(without_minus(right))
    flags = ["-DPLUGSMITH_EMULATOR=ON", "-DCMAKE_BUILD_TYPE=Debug"]
    for command in (["-B", "build", *flags], ["--build", "build", "-j", "2"], ["--install", "build"]):
        execute("cmake", *command, cwd=shop.out)
    shop.out = shutil.copytree(shop.out, shop.folder / "moved", ignore=shutil.ignore_patterns("build"))
    os.utime(shop.out / LIBRARY, (0, 0))
    assert factor_of(shop, env={"CXX": "absent"}) == 1

    theirs = (shop.out / LIBRARY).read_bytes()
    (shop.out / "src/generated" / source.name).write_text(right)
    assert factor_of(shop) == -1
    plugsmith("check", shop.out, *CPU)
    assert (shop.out / f"{LIBRARY}.bak").read_bytes() == theirs
    assert factor_of(shop, env={"CXX": "absent"}) == -1
