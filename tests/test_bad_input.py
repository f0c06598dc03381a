"""Each gets one clear message and status 2, and leaves no folder behind."""

import random
import subprocess

import numpy as np
import pytest
from onnx.helper import make_attribute, make_sparse_tensor
from onnx.numpy_helper import from_array

from plugsmith import NATIVE, worker
from support import DEVICE, WARP, error_of, needs_no_gpu, needs_nvcc, parse, warp_inputs

GOOD = parse(WARP).SerializeToString()


def build_error(shop, *flags, **options):
    message = error_of("build", shop.model, "-o", shop.out, *flags, **options)
    assert not [path for path in shop.folder.iterdir() if path.is_dir()]
    return message


@pytest.mark.parametrize(
    "contents, words",
    [
        (b"", "the file is empty"),
        (b"<html>Not found</html>", "something else"),
        (GOOD[: len(GOOD) // 2], "truncated"),
        (GOOD[:2], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint"),
    ],
    ids=["empty", "text", "half", "header", "lfs", "zip"],
)
def test_not_a_model(shop, contents, words):
    shop.model.write_bytes(contents)
    message = build_error(shop)
    assert message.startswith(f"{shop.model}: expected an ONNX model, but")
    assert words in message


def test_no_file(shop):
    assert "No such file" in build_error(shop)
    assert "this is a folder" in error_of("scan", shop.folder)
    assert "it has no valid report.json" in error_of("check", shop.folder)


@pytest.mark.parametrize(
    "body, words",
    [
        ("[p] a = Add (x, b) [q] b = Relu (a) y = Relu (b)", 'these nodes feed one another: "q", "p"'),
        ("y = Relu (y)", 'feed one another: "y"'),
        ("y = Relu (ghost)", 'it reads "ghost", which is no input'),
        ("y = Relu (x) y = Neg (x)", "is also produced by"),
        ("y = CenterCropPad ()", "expected at least 2 inputs and 1 output, but it has 0 and 1"),
        ("y = plugsmith.PlugsmithGridSample <grid_range = 0.0> (x, x)", '"grid_range" must be positive'),
        ("z = Relu (x)", 'nothing produces the output "y"'),
        (
            'y = f.F (x) } <domain: "f", opset_import: ["f": 1]> F (a) => (b) { b = f.F (a)',
            'function "f::F" calls itself',
        ),
    ],
)
def test_malformed_graph(shop, body, words):
    shop.save(f"g (float[1] x) => (float[1] y) {{ {body} }}")
    assert words in build_error(shop)


def test_each_coordinate_of_a_sparse_constant_must_be_inside(shop):
    model = parse("g () => (float[2,3] y) { y = Constant () }")
    values, indices = from_array(np.ones(1, np.float32)), from_array(np.array([[0, 5]]))
    model.graph.node[0].attribute.append(make_attribute("sparse_value", make_sparse_tensor(values, indices, [2, 3])))
    assert "an index outside its shape, [2,3]" in error_of("scan", shop.save(model))


def test_damaged_array_files_are_read_or_refused(shop):
    dice = random.Random(1)
    np.save(shop.folder / "a.npy", np.ones((2, 3), np.float32))
    np.savez_compressed(shop.folder / "b.npz", x=np.ones((2, 3), np.float32))
    wholes = [path.read_bytes() for path in (shop.folder / "a.npy", shop.folder / "b.npz", shop.npz({"x": np.ones(3)}))]
    path, refusals = shop.folder / "damaged", 0
    for _ in range(1000):
        damaged = bytearray(dice.choice(wholes))
        at = dice.randrange(len(damaged))
        damaged[at : at + dice.randrange(3)] = dice.choice(
            [b"", b"\0", b"\xff", b"9" * 12, b"(", b"-", b"O", b"V", b"U"]
        )
        path.write_bytes(damaged)
        try:
            _, arrays = worker.load(worker.Request({"path": list(bytes(path))}, b"", []))
        except worker.RequestError as error:
            assert str(error).startswith(f"{path}: ")
            refusals += 1
            continue
        for array in arrays:
            description, data = worker.encode(array)
            assert description["element"] == worker.OPAQUE or len(data) == array.nbytes
    assert refusals > 500


def test_damaged_models_never_crash(shop):
    model = parse(
        """g (float[N,2,4,4] x, float[N,3,3,2] grid, bool c) => (float y) <int64[2] s = {2, -1}, int64[1] k = {2}> {
            a = mmcv.grid_sampler <padding_mode = 1> (x, grid)
            b, i = MaxPool <kernel_shape = [2, 2], pads = [0, 0, 1, 1]> (a)
            d = Reshape (b, s)
            e, j = TopK (d, k)
            y = If (c) <then_branch = t () => (float u) { u = f.F (e) },
                        else_branch = n () => (float v) { v = Det (e) }>
        } <domain: "f", opset_import: ["": 20]> F (p) => (q) { q = Einsum <equation = "ii"> (p) }""",
        f=1,
    )
    dice = random.Random(1)
    for _ in range(300):
        damaged = bytearray(model.SerializeToString())
        damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 2, 8, 0x7F, 0xFF, dice.randrange(256)])
        shop.model.write_bytes(damaged)
        result = subprocess.run([NATIVE / "plugsmith", "scan", shop.model, "--json"], capture_output=True, timeout=60)
        assert result.returncode in (0, 1, 2), damaged.hex()


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda a: {"image": a["x"], "grid": a["grid"]}, 'no input "image"; its inputs are "x", "grid"'),
        (lambda a: {"x": a["x"]}, 'input "grid" has no value'),
        (lambda a: {**a, "x": a["x"].astype(np.float64)}, 'input "x" must be float32, but is float64'),
        (lambda a: {**a, "grid": a["grid"][..., :1]}, "must have the shape [?,?,?,2], but has [2,4,9,1]"),
        (lambda a: {**a, "x": np.array([{}], object)}, "expected a .npy or .npz file"),
    ],
)
def test_wrong_inputs(shop, change, words):
    shop.save(WARP)
    assert words in build_error(shop, "--input", shop.npz(change(warp_inputs())))


def test_inputs_that_do_not_fit_each_other(shop):
    shop.build(WARP)
    inputs = {"x": warp_inputs(1)["x"], "grid": warp_inputs(2)["grid"]}
    words = "must have the same batch size, but are [1,7,6,5] and [2,4,9,2]"
    assert words in error_of(*shop.run_command(inputs))
    assert words in error_of("check", shop.out, "--input", shop.npz(inputs), "--device", DEVICE)


def test_input_files_as_people_write_them(shop):
    inputs = warp_inputs()
    shop.build(WARP, inputs=inputs)
    expected = shop.run(inputs)["y"]
    np.save(shop.folder / "x=1.npy", np.asfortranarray(inputs["x"]).astype(">f4"))
    np.savez_compressed(shop.folder / "rest.npz", **{"in:grid": inputs["grid"], "out:y": expected})
    given = ["--input", f"x={shop.folder}/x=1.npy", "--input", shop.folder / "rest.npz"]
    np.testing.assert_array_equal(shop.run({}, *given)["y"], expected)

    flags = ["run", shop.out, "--device", DEVICE, "--output", shop.folder / "o.npz", "--input"]
    assert 'no input "z"' in error_of(*flags, "z=x.npy")
    assert "expected NAME=FILE.npy or FILE.npz" in error_of(
        *flags, shop.folder / "rest.npz", "--input", f"x={shop.folder}/rest.npz"
    )
    assert "No such file" in error_of(*flags, "x=absent.npy")
    assert "it is something else" in error_of(*flags, f"x={shop.model}")
    assert not (shop.folder / "o.npz").exists()


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--trt", "ten"], "expected a release such as 10.3"),
        (["--trt", "7.2"], "the oldest release that plugsmith knows is 8.0"),
        (["--device", "tpu"], "tpu"),
        (["--frobnicate"], "--frobnicate"),
        (["--arch", "hopper"], "expected compute capabilities such as 87,90"),
        (["--opt-shapes", "x:1x2xQx4"], "expected shapes such as"),
        (["--opt-shapes", "z:1"], 'no input "z"'),
        (["--max-shapes", "x:1x2"], "must have the shape [?,?,?,?], but has [1,2]"),
        (["--plugins", "absent.so"], "cannot load it as a library"),
        (["--plugins", NATIVE / "libplugsmith_driver.so"], "exports getCreators"),
    ],
)
def test_bad_flags(shop, flags, words):
    shop.save(WARP)
    assert words in build_error(shop, *flags)


def test_no_command():
    assert "expected one of the commands scan, build, run, check, replay" in error_of("bulid")


def test_no_nvcc(shop):
    shop.save(WARP)
    assert "install the CUDA toolkit, or use --device cpu" in build_error(
        shop, "--device", "gpu", env={"CUDACXX": "absent"}
    )


def test_compiler_failure_is_shown(shop):
    shop.save(WARP)
    assert "repair that compiler" in build_error(shop, "--device", "cpu", env={"CXX": "false"})


@needs_nvcc
def test_architecture_that_nvcc_lacks(shop):
    shop.save(WARP)
    assert "but not for sm_11" in build_error(shop, "--device", "gpu", "--no-check", "--arch", "11")


@needs_no_gpu
def test_no_gpu(shop):
    shop.build(WARP)
    assert "the NVIDIA driver finds none" in error_of("bench", shop.out)
    assert "the NVIDIA driver finds none" in error_of("check", shop.out, "--device", "gpu")
