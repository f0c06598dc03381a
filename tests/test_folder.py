"""The output folder: how it is written and replaced, the cache behind it, and that it builds by itself."""

import itertools
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest

import real_tensorrt
from support import (
    DEVICE,
    GENERATED,
    LIBRARY,
    WARP,
    Workshop,
    contents,
    error_of,
    execute,
    needs_no_gpu,
    needs_nvcc,
    parse,
    plugsmith,
    profile_of,
    warp_inputs,
)


def build(shop, *flags, **options):
    return plugsmith("build", shop.save(WARP), "-o", shop.out, "--device", DEVICE, *flags, **options)


def test_output_says_what_was_done_and_how_to_load_it(shop):
    text = build(shop).stdout
    assert 'node "sample" (GridSample)' in text
    assert "Check passed: PlugsmithGridSample" in text
    assert f"trtexec --onnx={shop.out}/model.onnx --staticPlugins={shop.out}/libplugins.so" in text
    assert "--optShapes=grid:2x4x9x2,x:2x7x6x5\n" in build(shop, "--input", shop.npz(warp_inputs())).stdout
    assert "load_library" in (shop.out / "README.md").read_text()


def test_same_model_elsewhere_gives_the_same_folder_and_compiles_nothing(shop):
    build(shop)
    (shop.folder / "elsewhere").mkdir()
    other = Workshop(shop.folder / "elsewhere")
    assert build(other).stderr == ""
    assert contents(other.out) == contents(shop.out)


@pytest.mark.parametrize("with_own_files", [False, True])
def test_nothing_of_the_users_is_lost(shop, with_own_files):
    build(shop)
    if with_own_files:
        (shop.out / "src/notes.txt").write_text("mine")
    for number, backup in enumerate(["op.h.bak", "op.h.bak2"]):
        (shop.out / "src/grid_sample/op.h").write_text(f"edit {number}")
        assert "op.h was changed by hand" in build(shop, "--namespace", "new").stderr
        assert (shop.out / "src/grid_sample" / backup).read_text() == f"edit {number}"
    assert not with_own_files or (shop.out / "src/notes.txt").read_text() == "mine"
    assert shop.report["namespace"] == "new"
    shop.assert_same_as_original(warp_inputs())

    build(shop, "--trt", "11.2")
    assert not (shop.out / LIBRARY).exists()
    assert (shop.out / "src/grid_sample/op.h.bak").read_text() == "edit 0"


def test_building_into_the_current_folder(shop):
    shop.save(WARP)
    inode = shop.folder.stat().st_ino
    for _ in range(2):
        plugsmith("build", "input.onnx", "-o", ".", "--device", DEVICE, cwd=shop.folder)
    assert shop.folder.stat().st_ino == inode
    assert shop.model.exists()
    assert (shop.folder / LIBRARY).exists()


def test_files_in_the_way_are_refused(shop):
    shop.out.mkdir()
    (shop.out / "README.md").write_text("mine")
    assert "README.md is in the way" in error_of("build", shop.save(WARP), "-o", shop.out)
    assert "expected a folder" in error_of("build", shop.model, "-o", shop.model)
    shutil.copy(shop.model, shop.folder / "model.onnx")
    assert "would replace the input" in error_of("build", shop.folder / "model.onnx", "-o", shop.folder)


def test_failed_write_leaves_the_old_folder_whole(shop):
    build(shop)
    before = contents(shop.out)
    build(shop, "--no-check", status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    assert contents(shop.out) == before
    assert sorted(path.name for path in shop.folder.iterdir()) == ["input.onnx", "out"]


def test_later_format_is_refused(shop):
    build(shop)
    (shop.out / "report.json").write_text('{"format": 2, "plugins": []}')
    assert "it has format 2, but this plugsmith reads up to 1" in error_of("check", shop.out)


def test_without_nvcc_auto_builds_for_the_emulator(shop):
    result = plugsmith("build", shop.save(WARP), "-o", shop.out, env={"CUDACXX": "absent"})
    assert "there is no nvcc" in result.stderr
    assert shop.report["plugins"][0]["check"]["device"] == "cpu"
    assert not (shop.out / "libplugins.so").exists()


def assert_tensorrt_takes(shop, inputs):
    if real_tensorrt.available():
        library, (plugin,) = shop.out / "libplugins.so", shop.report["plugins"]
        for release, route in itertools.product(("lean-10", "lean-11"), ("load_library", "dlopen")):
            assert real_tensorrt.ask(release, [route, library], ["creators", shop.report["namespace"]])[1] == [
                plugin["name"]
            ]
        shapes = profile_of(inputs)
        for route in ("load_library", "dlopen"):
            assert real_tensorrt.build_engine(shop.out / "model.onnx", [library], shapes, route)["plugins"] == 1


@needs_nvcc
@needs_no_gpu
def test_without_a_gpu_auto_builds_both_libraries(shop):
    plugsmith("build", shop.save(GENERATED), "-o", shop.out)
    assert (shop.report["architectures"], shop.report["plugins"][0]["check"]["device"]) == (["75", "80", "90"], "cpu")
    release = re.search(r"release ([\d.]+)", execute("nvcc", "--version").stdout)[1]
    assert f"the runtime of CUDA {release}," in (shop.out / "README.md").read_text()
    assert_tensorrt_takes(shop, {"x": np.zeros(3)})
    listing = subprocess.run(
        ["nm", "-D", "--defined-only", shop.out / "libplugins.so"], capture_output=True, text=True, check=True
    )
    assert [line.split()[-1] for line in listing.stdout.splitlines()] == [
        "getCreators",
        "plugsmithNeedsGpu",
        "plugsmithSetErrorHandler",
        "plugsmithSetMisfitHandler",
        "plugsmithSetWideOffsets",
        "setLoggerFinder",
    ]
    assert "add --no-check" in error_of("build", shop.model, "-o", shop.out, "--device", "gpu")


def build_with_cmake(shop, model, *flags):
    plugsmith("build", shop.save(model), "-o", shop.out, "--device", DEVICE, "--optimize")
    shop.out = shop.out.rename(shop.folder / "on a Jetson")
    (shop.out / LIBRARY).unlink()
    for command in (["-B", "build", *flags], ["--build", "build", "-j", "2"], ["--install", "build"]):
        subprocess.run(["cmake", *command], cwd=shop.out, check=True)


def test_folder_builds_by_itself_for_the_emulator(shop):
    build_with_cmake(shop, GENERATED, "-DPLUGSMITH_EMULATOR=ON")
    assert (shop.out / "cpu/libplugins.so").exists()
    assert "passed" in plugsmith("check", shop.out, "--device", "cpu").stdout


@needs_nvcc
def test_folder_builds_by_itself_with_nvcc(shop):
    model = """g (float[1, C, H, W] x, float[R, 4] boxes, int64[R] images) => (float[R, C, 2, 2] y) {
        y = RoiAlign <output_height = 2, output_width = 2> (x, boxes, images) }"""
    inputs = {"x": warp_inputs(1)["x"], "boxes": np.float32([[0.5, 1, 3, 4]]), "images": np.int64([0])}
    build_with_cmake(shop, model, *([] if DEVICE == "gpu" else ["-DCMAKE_CUDA_ARCHITECTURES=87"]))
    assert shop.report["plugins"][0]["kind"] == "tuned"
    assert (shop.out / "libplugins.so").exists()
    assert_tensorrt_takes(shop, inputs)
    shop.assert_same_as_original(inputs)


def test_only_the_variants_that_the_model_reaches_are_compiled(shop):
    half = parse(WARP.replace("float", "float16").replace("cubic", "nearest"))
    for flags, types in ([], ["float32"]), (["--all-variants"], ["bfloat16", "float16", "float32"]):
        shop.build(WARP, "--no-check", "--namespace", "ours", *flags, engine=False)
        assert sorted(path.stem for path in shop.out.glob("src/grid_sample/*.cu")) == types
        shutil.copy(shop.out / LIBRARY, shop.folder / f"{len(types)}.so")

    shop.build(half, "-t", "GridSample", "--no-check", "--namespace", "ours", engine=False)
    check = ["--model", shop.out / "model.onnx", "--reference", shop.model, "--device", DEVICE]
    assert "Check passed" in plugsmith("check", shop.folder / "3.so", *check).stdout
    shop.build(WARP.replace("cubic", "nearest"), "-t", "GridSample", "--no-check", "--namespace", "ours", engine=False)
    assert "--all-variants" in plugsmith("check", shop.folder / "1.so", *check, status=1).stdout
