"""The vendors' nodes that the compiler serves, all in one model, against NumPy, ONNX Runtime and torchvision."""

import numpy as np
import pytest

from support import DEVICE, Workshop, assert_close, onnxruntime_outputs, parse

MODEL = """g (float[N,3,H,W] x, float[1] angle, float[2] centre, float[3,H,W] image, float[N,4,4] matrices,
        float[N,6,8] signal, float[N,5,2] a, float[1,5,2] b)
    => (float[N,3,H,W] highs, int64[N,3,H,W] high_at, float[N,3,H,W] lows, int32[N,3,H,W] low_at, float[N,3,H,W] top,
        float[N,3,H,W] bottom, float[N,3,H,W] left, float[N,3,H,W] right, float[3,H,W] smooth, float[3,H,W] blocky,
        float[N,4,4] inverse, float[N,4,4] inverse_trt, float[N,6,5,2] spectrum, float[N,6,8] back, float[N,6,8] lower,
        float[N,6,8] gelu, float[N,5,2] product, float[N,5,2] conjugate) <int64 k = {1}> {
    highs, high_at = mmcv.cummax <dim = -1> (x)
    lows, low_at = mmcv.cummin <dim = 2> (x)
    top = mmcv.MMCVCornerPool <mode = 0> (x)
    bottom = mmcv.MMCVCornerPool <mode = 1> (x)
    left = mmcv.MMCVCornerPool <mode = 2> (x)
    right = mmcv.MMCVCornerPool <mode = 3> (x)
    smooth = RotateTRT <interpolation = 0> (image, angle, centre)
    blocky = RotateTRT2 <interpolation = 1> (image, angle, centre)
    inverse = com.microsoft.Inverse (matrices)
    inverse_trt = InverseTRT (inverse)
    spectrum = com.microsoft.Rfft <signal_ndim = 2> (signal)
    back = com.microsoft.Irfft <signal_ndim = 2> (spectrum)
    lower = com.microsoft.Trilu <upper = 0> (signal, k)
    gelu = com.microsoft.Gelu (lower)
    product = com.microsoft.ComplexMul (a, b)
    conjugate = com.microsoft.ComplexMulConj (product, b)
}"""


def make_inputs(height=9, width=37, angle=25, centre=(17.3, 4.1)):
    random = np.random.default_rng(0)
    x = random.integers(-9, 10, (2, 3, height, width)).astype(np.float32)  # With many ties
    x[0, 0, 3, 2] = x[0, 0, 3, 4] = np.nan
    x[1, 1, 0, 0] = -np.inf
    shapes = {"image": (3, height, width), "matrices": (2, 4, 4), "signal": (2, 6, 8), "a": (2, 5, 2), "b": (1, 5, 2)}
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs["matrices"] += 3 * np.eye(4)[::-1]
    return inputs | {"x": x, "angle": np.float32([angle]), "centre": np.float32(centre)}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("vendors"))
    flags = ["--no-check"] if DEVICE == "cpu" else []  # Its probes of the scans take half a minute on the emulator.
    report = shop.build(parse(MODEL, mmcv=1, com_microsoft=1), *flags, inputs=make_inputs())
    assert {plugin["kind"] for plugin in report["plugins"]} == {"generated"}
    return shop


def running(function, x, axis):
    """The values, and for each the last place up to it that has that value."""
    values = function.accumulate(x, axis)
    places = np.indices(x.shape)[axis]
    return values, np.maximum.accumulate(np.where((x == values) | np.isnan(x), places, 0), axis)


def test_against_numpy_and_onnx_runtime(built):
    inputs = make_inputs()
    x, signal = inputs["x"], inputs["signal"]
    a, b = (inputs[name].view(np.complex64) for name in "ab")
    expected = dict(zip(["highs", "high_at"], running(np.maximum, x, 3), strict=True))
    lows, low_at = running(np.minimum, x, 2)
    expected |= {
        "lows": lows,
        "low_at": low_at.astype(np.int32),
        "top": np.flip(np.maximum.accumulate(np.flip(x, 2), 2), 2),
        "bottom": np.maximum.accumulate(x, 2),
        "left": np.flip(np.maximum.accumulate(np.flip(x, 3), 3), 3),
        "right": np.maximum.accumulate(x, 3),
        "inverse": np.linalg.inv(inputs["matrices"]),
        "inverse_trt": inputs["matrices"],
        "spectrum": np.fft.rfft2(signal)[..., None].astype(np.complex64).view(np.float32),
        "back": signal,
        "lower": np.tril(signal, 1),
        "product": (a * b).view(np.float32),
        "conjugate": (a * b * b.conj()).view(np.float32),
    }
    gelu = parse("g (float[2,6,8] x) => (float[2,6,8] gelu) { gelu = com.microsoft.Gelu (x) }", com_microsoft=1)
    expected |= onnxruntime_outputs(gelu, {"x": expected["lower"]})
    outputs = built.run(inputs)
    assert_close({name: outputs[name] for name in expected}, expected)


def test_a_quarter_turn_is_anticlockwise(built):
    inputs = make_inputs(7, 7, 90, (3.5, 3.5))
    outputs = built.run(inputs)
    for name in ("smooth", "blocky"):
        np.testing.assert_allclose(outputs[name], np.rot90(inputs["image"], 1, (1, 2)), atol=1e-5)


def test_against_pytorch(built):
    torch = pytest.importorskip("torch")
    transforms = pytest.importorskip("torchvision.transforms.functional")
    inputs = make_inputs()
    x, image = torch.from_numpy(inputs["x"]), torch.from_numpy(inputs["image"])
    expected = dict(zip(["highs", "high_at", "lows", "low_at"], [*x.cummax(-1), *x.cummin(2)], strict=True))
    for name, mode in {"smooth": "bilinear", "blocky": "nearest"}.items():
        expected[name] = transforms.rotate(image, 25, transforms.InterpolationMode(mode), center=[17.3, 4.1])
    outputs = built.run(inputs)
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value.numpy(), atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("mmcv.MMCVCornerPool <mode = 4> (x)", "the mode 0 (top)"),
        ("mmcv.cummax <dim = 4> (x)", "dim must be from -4 to 3, but is 4"),
        ("RotateTRT <interpolation = 0> (x, x, x)", "the image must be [C,H,W]"),
    ],
)
def test_a_malformed_node_is_refused_with_its_reason(shop, node, reason):
    (found,) = shop.scan(parse(f"g (float[1,2,3,4] x) => (float[1,2,3,4] y) {{ y = {node} }}", mmcv=1))
    assert found["remedy"] == "none"
    assert reason in found["advice"]
