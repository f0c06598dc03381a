"""Each spelling through the whole path. The expected values are ONNX Runtime's, on standard nodes."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support import as_files, assert_close, error_of, joined_cases, model_of, onnxruntime_outputs, parse

STRIDES = [2.0, 4.0, 8.0]
BINS = {"output_height": 3, "output_width": 9}


def random_inputs():
    """Some boxes cross the border, some are thinner than a texel, and they go to every level."""
    random = np.random.default_rng(0)
    sides = np.exp2(random.uniform(0, 6, (12, 1))) * random.uniform(0.7, 1.4, (12, 2))
    centres = random.uniform(0, (52, 40), (12, 2))
    images = random.integers(2, size=(12, 1))
    inputs = {f"x{level}": random.standard_normal((2, 5, 20 >> level, 26 >> level)) for level in range(3)}
    inputs["rois"] = np.hstack([images, centres - sides / 2, centres + sides / 2])
    inputs["turned"] = np.hstack([images, centres, sides, random.uniform(-4, 4, (12, 1))])
    return {name: array.astype(np.float32) for name, array in inputs.items()}


def standard(x, rois, opset=16, **attributes):
    inputs = {"x": x, "boxes": rois[:, 1:].astype(np.float32), "images": rois[:, 0].astype(np.int64)}
    node = helper.make_node("RoiAlign", list(inputs), ["y"], **attributes)
    return onnxruntime_outputs(model_of([node], inputs, opset), inputs)["y"]


def alignment(aligned):
    return {"coordinate_transformation_mode": "half_pixel" if aligned else "output_half_pixel"}


def by_points(x, image, centre, sides, angle, ratio, pool):
    """One box, in texels. ONNX Runtime gives each sample as the only one of a box with no size."""
    bins = np.array([BINS["output_width"], BINS["output_height"]])
    counts = np.full(2, ratio) if ratio else np.ceil(sides / bins).astype(int)
    across, down = np.meshgrid(
        *(((np.arange(n) + 0.5) / n - 0.5) * s for n, s in zip(bins * counts, sides, strict=True))
    )
    places = ((across + 1j * down) * np.exp(-1j * angle) + complex(*centre) + 0.5 + 0.5j).ravel()
    rois = np.stack([np.full(places.shape, image), *[places.real, places.imag] * 2], 1)
    samples = standard(x, rois, sampling_ratio=1).reshape(bins[1], counts[1], bins[0], counts[0], -1)
    return pool(samples, axis=(1, 3)).transpose(2, 0, 1)


def pooled(levels, rois, ratio, aligned, least, pool=np.mean, clockwise=False, growth=0):
    """mmdetection's RoI extractor."""
    boxes = []
    for image, *box in rois.astype(float):
        if len(box) == 5:
            centre, sides, angle = np.array(box[:2]), np.array(box[2:4]), -box[4] if clockwise else box[4]
            grown = sides * growth
        else:
            centre, sides, angle = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2]), 0
            grown = (sides + 1) * growth - 1
        level = int(np.clip(np.log2(np.sqrt(sides.prod()) / 6), 0, len(levels) - 1))
        sides = (grown if growth else sides) / STRIDES[level]
        wide = np.maximum(sides, least)
        centre = centre / STRIDES[level] - aligned / 2 + (0 if len(box) == 5 else (wide - sides) / 2)
        boxes.append(by_points(levels[level], image, centre, wide, angle, ratio, pool))
    return np.array(boxes, np.float32)


def spellings(inputs):
    """Each node's domain, type, inputs and attributes, and its output."""
    x, rois, turned = inputs["x0"], inputs["rois"], inputs["turned"]
    levels = [x, inputs["x1"], inputs["x2"]]
    for (ratio, aligned), domain in zip([(0, 1), (2, 0), (3, 1)], ["mmcv", "mmdeploy", ""], strict=True):
        single = {"spatial_scale": 0.5, "sampling_ratio": ratio, **BINS}
        pyramid = {"featmap_strides": STRIDES, "finest_scale": 6, "sampling_ratio": ratio, "aligned": aligned, **BINS}
        growth = 1.5 if ratio == 3 else 0
        pyramid["roi_scale_factor"] = growth or -1.0
        for flag, mode in enumerate(["max", "avg"]):
            pool = np.mean if flag else np.max
            yield (
                (
                    "",
                    "ROIAlign_TRT",
                    "x0 boxes images",
                    single | {"mode": flag, "coordinate_transformation_mode": aligned},
                ),
                standard(x, rois, mode=mode, **single, **alignment(aligned)),
            )
            yield (
                (domain, "MMCVRoiAlign", "x0 rois", single | {"mode": mode, "aligned": aligned}),
                pooled([x], rois, ratio, aligned, 1 - aligned, pool),
            )
            yield (
                (domain, "MMCVRoIAlignRotated", "x0 turned", single | {"clockwise": flag, "aligned": aligned}),
                pooled([x], turned, ratio, aligned, 1 - aligned, clockwise=flag),
            )
            yield (
                (domain, "MMCVMultiLevelRoiAlign", "rois x0 x1 x2", pyramid | {"pool_mode": flag}),
                pooled(levels, rois, ratio, aligned, 1 - aligned, pool, growth=growth),
            )
            yield (
                (domain, "MMCVMultiLevelRotatedRoiAlign", "turned x0 x1 x2", pyramid | {"clockwise": flag}),
                pooled(levels, turned, ratio, aligned, 1, clockwise=flag, growth=growth),
            )


def test_vendors_spellings(shop):
    inputs = random_inputs()
    inputs |= {"boxes": inputs["rois"][:, 1:].copy(), "images": inputs["rois"][:, 0].astype(np.int32)}
    nodes, expected = [], {}
    for index, ((domain, op_type, names, attributes), output) in enumerate(spellings(inputs)):
        nodes.append(helper.make_node(op_type, names.split(), [f"y{index}"], domain=domain, **attributes))
        expected[f"y{index}"] = output
    model = model_of(nodes, inputs, 11)
    found = [(node["op_type"][:4], node["verdict"], node["remedy"]) for node in shop.scan(model)]
    assert found == [("MMCV", "refused", "tuned")] * 24  # NVIDIA's own plugin serves the others.
    shop.build(model, "--optimize", "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), expected, atol=2e-5)  # These samples' places are rounded another way.


def test_the_check_passes_each_spelling_on_its_own_samples(shop):
    graph = """g (float[N, C, H, W] x, float[N, C, A, B] z, float16[K, 5] r, float[K, 6] t) => (a, b, c) {
        a = mmcv.MMCVRoiAlign <spatial_scale = 0.25> (x, r)
        b = mmcv.MMCVRoIAlignRotated (x, t)
        c = mmdeploy.MMCVMultiLevelRoiAlign <featmap_strides = [4.0, 8.0], output_width = 2> (r, x, z) }"""
    (plugin,) = shop.build(parse(graph, 11), engine=False)["plugins"]
    assert (plugin["name"], plugin["check"]["status"]) == ("PlugsmithRoiAlign", "passed")
    assert plugin["check"]["oracle"] == "onnxruntime, plugsmith's double-precision reference"


@pytest.mark.parametrize("opset, dtype", [(10, np.float16), (22, ml_dtypes.bfloat16)])
def test_onnxs_node_at_each_opset(shop, opset, dtype):
    x, rois = (random_inputs()[name].astype(dtype) for name in ("x0", "rois"))
    inputs = {"x": x, "boxes": rois[:, 1:], "images": rois[:, 0].astype(np.int64)}
    settings = [
        {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.5, **BINS, **aligned}
        for (mode, ratio), aligned in itertools.product(
            [("avg", 0), ("max", 2)], [{}, alignment(0)][: 1 + (opset > 10)]
        )
    ]
    nodes = [helper.make_node("RoiAlign", list(inputs), [f"y{index}"], **own) for index, own in enumerate(settings)]
    model = model_of(nodes, inputs, opset)
    assert len(shop.scan(model)) == (len(nodes) if dtype == ml_dtypes.bfloat16 else 0)
    (plugin,) = shop.build(model, "-t", "RoiAlign", inputs=as_files(inputs))["plugins"]
    assert (plugin["kind"], plugin["check"]["oracle"], plugin["check"]["notes"]) == ("tuned", "onnxruntime", [])
    outputs = {name: y.astype(np.float32) for name, y in shop.run(as_files(inputs)).items()}
    wide = x.astype(np.float32)
    expected = {f"y{index}": standard(wide, rois, min(opset, 16), **own) for index, own in enumerate(settings)}
    assert_close(outputs, expected, rtol=float(ml_dtypes.finfo(dtype).eps) / 2, atol=1e-6)


def test_onnxs_own_cases(shop):
    model, inputs, expected = joined_cases("test_roialign")
    assert len(expected) == 3
    shop.build(model, "--optimize", "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), expected, rtol=1e-3, atol=1e-7)


def test_no_boxes_and_images_that_are_not_there(shop):
    graph = """g (float[N, 1, 4, 4] x, float[K, 4] boxes, int64[K] images) => (float[K, 1, 1, 1] y) {
        y = RoiAlign (x, boxes, images) }"""
    images = np.array([0, 1, -1, 2**32])
    inputs = {
        "x": np.ones((1, 1, 4, 4), np.float32),
        "boxes": np.tile(np.float32([0, 0, 3, 3]), (4, 1)),
        "images": images,
    }
    shop.build(graph, "--optimize", "--portable", inputs=inputs | {"images": 0 * images})
    assert "an index must be from 0 to 0" in error_of("check", shop.out, "--input", shop.npz(inputs))
    np.testing.assert_allclose(shop.run(inputs)["y"].ravel(), [1, 0, 0, 0], rtol=1e-6)
    assert shop.run(inputs | {"boxes": inputs["boxes"][:0], "images": images[:0]})["y"].shape == (0, 1, 1, 1)


def test_torchvision_agrees(shop):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    inputs = {name: random_inputs()[name] for name in ("x0", "rois")}
    inputs["rois"][0, 1:] = inputs["rois"][0, [3, 4, 1, 2]]
    nodes, expected = [], {}
    for ratio, aligned in [(0, 0), (2, 1)]:
        own = {"spatial_scale": 0.5, "sampling_ratio": ratio, "aligned": aligned}
        nodes.append(helper.make_node("MMCVRoiAlign", list(inputs), [f"y{ratio}"], **own, **BINS))
        y = torchvision.ops.roi_align(*map(torch.from_numpy, inputs.values()), (3, 9), 0.5, ratio, bool(aligned))
        expected[f"y{ratio}"] = y.numpy()
    shop.build(model_of(nodes, inputs), "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), expected)


@pytest.mark.parametrize(
    "node, message",
    [
        ('mmcv.MMCVRoiAlign <mode = "mean"> (x, r)', 'attribute "mode" must be one of "avg", "max", but is "mean"'),
        ("mmcv.MMCVRoiAlign <output_height = 0> (x, r)", "height and width must be from 1 to 4096, but are 0 and 7"),
        ("mmcv.MMCVRoiAlign <use_torchvision = 1> (x, r)", 'but it has "use_torchvision"'),
        ("mmcv.MMCVRoIAlignRotated (x, r)", "the boxes must be [K,6], but are [9,5]"),
        ("MMCVMultiLevelRoiAlign <featmap_strides = [4.0]> (r, x, x)", "a stride for each of its 2 levels, but has 1"),
        ("MMCVMultiLevelRoiAlign <featmap_strides = [0.0]> (r, x)", "each level's scale must be finite"),
    ],
)
def test_malformed_nodes_are_named(shop, node, message):
    assert message in error_of("scan", shop.save(f"g (float[1, 2, 8, 8] x, float[9, 5] r) => (y) {{ y = {node} }}"))
