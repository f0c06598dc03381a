"""Cost volumes, correlation and deformable aggregation. Expected samples are those of ONNX Runtime's GridSample."""

import ml_dtypes
import numpy as np
import pytest

from support import as_files, assert_close, onnxruntime_outputs, parse

RANDOM = np.random.default_rng(0)
SAMPLE = parse("g (float[N,C,H,W] x, float[N,A,B,2] grid) => (float[N,C,A,B] y) { y = GridSample (x, grid) }")


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def sample(image, x, y):
    """[N,C,H,W] at texels [N,A,B] gives [N,C,A,B]."""
    grid = np.stack([(2 * x + 1) / image.shape[3] - 1, (2 * y + 1) / image.shape[2] - 1], -1)
    return onnxruntime_outputs(SAMPLE, {"x": np.ascontiguousarray(image), "grid": grid.astype(np.float32)})["y"]


FLOAT_TYPES = pytest.mark.parametrize(
    "name, dtype, tolerance",
    [("float", np.float32, 1e-4), ("float16", np.float16, 1e-3), ("bfloat16", ml_dtypes.bfloat16, 8e-3)],
)


def typed(dtype, inputs):
    return as_files({name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in inputs.items()})


def assert_gives_in(dtype, tolerance, shop, model, inputs, expected, kind):
    assert {plugin["kind"] for plugin in shop.build(model, inputs=typed(dtype, inputs))["plugins"]} == {kind}
    got = {name: x.astype(np.float32) for name, x in shop.run(typed(dtype, inputs)).items()}
    assert_close(got, {name: x.astype(np.float32) for name, x in expected.items()}, tolerance, tolerance)


def rounded(dtype, *arrays):
    return [x.astype(dtype).astype(np.float32) for x in arrays]


@FLOAT_TYPES
def test_group_volume(shop, name, dtype, tolerance):
    graph = f"""g ({name}[N,6,H,W] left, {name}[N,6,H,W] right) => (plain, unit) {{
        plain = FFSGWCVolume <max_disp = 7, cv_group = 2, normalize = 0> (left, right)
        unit = FFSGWCVolume <max_disp = 7, cv_group = 2> (left, right) }}"""
    left, right = rounded(dtype, normal(2, 2, 3, 4, 5), normal(2, 2, 3, 4, 5))
    shifted = np.stack([np.pad(right, [(0, 0)] * 4 + [(d, 0)])[..., :5] for d in range(7)], 3)
    plain = (left[:, :, :, None] * shifted).sum(2)
    unit = plain / (np.linalg.norm(left, axis=2)[:, :, None] * np.linalg.norm(shifted, axis=2) + 1e-5)
    inputs = {"left": left.reshape(2, 6, 4, 5), "right": right.reshape(2, 6, 4, 5)}
    assert_gives_in(dtype, tolerance, shop, parse(graph), inputs, {"plain": plain, "unit": unit}, "tuned")


@FLOAT_TYPES
@pytest.mark.parametrize("dilation, ymajor", [(1, 0), (2, 1)])
def test_local_correlation(shop, dilation, ymajor, name, dtype, tolerance):
    graph = f"""g ({name}[N,H,W,5] first, {name}[N,S] second, {name}[N,2,H,W] coords) => (y) {{
        y = custom_ops.LocalCorrCudaPyramid <radius = 1, levels = 2, dilation = {dilation}, ymajor = {ymajor}>
            (first, second, coords) }}"""
    coords, first, *levels = rounded(
        dtype, 3 * normal(2, 2, 5, 7) + 3, normal(2, 5, 7, 5), normal(2, 5, 7, 5), normal(2, 2, 3, 5)
    )
    shifts = [
        (dilation * (b if ymajor else a), dilation * (a if ymajor else b)) for a in (-1, 0, 1) for b in (-1, 0, 1)
    ]
    expected = [
        np.einsum(
            "nhwc,nchw->nhw",
            first,
            sample(level.transpose(0, 3, 1, 2), coords[:, 0] / scale + dx, coords[:, 1] / scale + dy),
        )
        for level, scale in zip(levels, (1, 2), strict=True)
        for dx, dy in shifts
    ]
    inputs = {"first": first, "second": np.hstack([level.reshape(2, -1) for level in levels]), "coords": coords}
    expected = {"y": np.stack(expected, 1).reshape(2, 2, 9, 5, 7)}
    kind = "generated" if name == "float" else "tuned"
    assert_gives_in(dtype, tolerance, shop, parse(graph, custom_ops=1), inputs, expected, kind)


def volume_by_shifts(end="far", odd_shift=None):
    """Of 40 disparities, so that the trial's first width is 81."""
    steps = """l{0} = Slice (left, by{0}, {1}, last)  p{0} = Pad (right, before{2})
        r{0} = Slice (p{0}, by{0}, width, last)  m{0} = Mul (l{0}, r{0})  s{0} = ReduceSum (m{0}, one)
        c{0} = Pad (s{0}, before{0})  u{0} = Unsqueeze (c{0}, two)"""
    constants = (f"int64[1] by{d} = {{{d}}}, int64[8] before{d} = {{0,0,0,{d},0,0,0,0}}" for d in range(40))
    nodes = (steps.format(d, end, d + (d == odd_shift)) for d in range(40))
    return f"""g (float16[N,4,H,W] left, float16[N,4,H,W] right) => (y) <{", ".join(constants)}, int64[1] one = {{1}},
        int64[1] two = {{2}}, int64[1] last = {{-1}}, int64[1] far = {{{2**62}}}, int64[1] fixed = {{81}}> {{
        width = {"Shape <start = 3> (left)" if end == "far" else "Identity (fixed)"}
        {" ".join(nodes)}  y = Concat <axis = 2> ({", ".join(f"u{d}" for d in range(40))}) }}"""


@pytest.mark.parametrize(
    "flaw, is_found", [({}, True), ({"odd_shift": 7}, False), ({"odd_shift": 22}, False), ({"end": "fixed"}, False)]
)
def test_a_volume_is_tried_at_each_disparity_and_at_two_widths(shop, flaw, is_found):
    assert bool(shop.scan(volume_by_shifts(**flaw))) == is_found


AGGREGATION = """g (T[N,S,C] features, int32[2,2,2] sizes, int32[2,2] starts, T[N,A,P,2,2] locations,
    T[N,A,P,2,2,2] weights) => (y, same, third) {
    y = SparseDrive.DeformableAggregation (features, sizes, starts, locations, weights)
    same = sparsedrivev2.DeformableAggregation (features, sizes, starts, locations, weights)
    third = custom.DeformableAttentionAggrPlugin (features, sizes, starts, locations, weights) }"""


@FLOAT_TYPES
@pytest.mark.parametrize("points, channels", [(3, 6), (13, 16), (101, 16)])
def test_deformable_aggregation(shop, name, dtype, tolerance, points, channels):
    model = parse(AGGREGATION.replace("T[", f"{name}["), SparseDrive=1, sparsedrivev2=1, custom=1)
    sizes, starts = np.int32([[[4, 5], [2, 3]], [[3, 3], [1, 2]]]), np.int32([[0, 20], [26, 35]])
    features, locations, weights = rounded(
        dtype, normal(2, 37, channels), normal(2, 9, points, 2, 2) / 2 + 0.5, normal(2, 9, points, 2, 2, 2)
    )
    locations[0, :4, 0, 0, 0] = 0, 1, np.nan, 6e4
    is_seen = ((locations > 0) & (locations < 1)).all(-1)
    expected = 0
    for camera, level in np.ndindex(2, 2):
        (height, width), start = sizes[camera, level], starts[camera, level]
        image = features[:, start : start + height * width].reshape(2, height, width, -1).transpose(0, 3, 1, 2)
        x, y = np.moveaxis(np.where(is_seen[..., None], locations, -9)[:, :, :, camera] * [width, height] - 0.5, -1, 0)
        shares = weights[:, :, :, camera, level].repeat(channels // 2, -1)
        expected += np.einsum("ncap,napc->nac", sample(image, x, y), shares)
    inputs = {"features": features, "sizes": sizes, "starts": starts, "locations": locations, "weights": weights}
    assert_gives_in(dtype, tolerance, shop, model, inputs, dict.fromkeys(["y", "same", "third"], expected), "generated")
    wild = shop.run(typed(dtype, inputs) | {"sizes": sizes * 10**8, "starts": -(starts**6)})
    assert np.isfinite(wild["y"]).all()  # No index leaves the features.
    empty = inputs | {"locations": locations[:, :0], "weights": weights[:, :0]}
    assert shop.run(typed(dtype, empty))["y"].shape == (2, 0, channels)
    without_points = inputs | {"locations": locations[:, :, :0], "weights": weights[:, :, :0]}
    np.testing.assert_array_equal(shop.run(typed(dtype, without_points))["y"], np.zeros((2, 9, channels)))


@FLOAT_TYPES
def test_dcn_v4_is_dcn_v3_with_one_tensor(shop, name, dtype, tolerance):
    """DCNv3's tuned kernel is held to its own definition elsewhere. DL4AGX's GridSample is BEVFormer's."""
    window = (
        "kh = 3, kw = 3, sh = 1, sw = 1, ph = 2, pw = 1, dh = 2, dw = 1, group = 2, group_channels = 3, offscale = 1.5"
    )
    graph = f"""g (float[N,H,W,6] x, float[N,H,W,48] joined, float[N,H,W,32] offsets, float[N,H,W,16] mask,
            float[N,2,4,4] grid) => (v3, v4, fused, petr, bevformer) {{
        v3 = TRTDCNv3 <kernel_h = 3, kernel_w = 3, pad_h = 2, pad_w = 1, dilation_h = 2, group = 2, group_channels = 3,
            offset_scale = 1.5, remove_center = 1> (x, offsets, mask)
        v4 = custom_op.DCNv4_Plugin <{window}, remove_center = 1> (x, joined)
        both = Concat <axis = 3> (x, joined)
        fused = custom_op.DCNv4FuseOffset_Plugin <{window}, remove_center = 1> (both)
        petr = custom_op.GridSamplePlugin <mode = 0, padding_mode = 1, align_corners = 1> (x, grid)
        bevformer = GridSampler2DTRT <interpolation_mode = 0, padding_mode = 1, align_corners = 1> (x, grid) }}"""
    joined = normal(2, 5, 4, 2, 24)
    inputs = {"joined": joined, "offsets": joined[..., :16], "mask": joined[..., 16:]}
    inputs = {name: x.reshape(2, 5, 4, -1) for name, x in inputs.items()} | {
        "x": normal(2, 5, 4, 6),
        "grid": 6 * normal(2, 2, 4, 4),
    }
    shop.build(parse(graph.replace("float[", f"{name}["), custom_op=1), "--no-check", inputs=typed(dtype, inputs))
    got = shop.run(typed(dtype, inputs))
    assert_close(got, got | {"v4": got["v3"], "fused": got["v3"], "petr": got["bevformer"]}, tolerance, tolerance)


@FLOAT_TYPES
def test_autowares_nodes(shop, name, dtype, tolerance):
    graph = """g (float[N,3] x, int64[M] offsets, int64[N] keys)
        => (total, mean, most, order, values, inverse, counts, n) {
        total = autoware.SegmentCSR <reduce = "sum"> (x, offsets)
        mean = autoware.SegmentCSR <reduce = "mean"> (x, offsets)
        most = autoware.SegmentCSR <reduce = "max"> (x, offsets)  order = autoware.Argsort (keys)
        values, inverse, counts, n = autoware.CustomUnique (keys) }"""
    (x,), offsets, keys = rounded(dtype, normal(20, 3)), np.int64([0, 3, 3, 4, 20]), RANDOM.integers(-4, 4, 20) << 40
    inputs, segments = typed(dtype, {"x": x, "offsets": offsets, "keys": keys}), np.split(x, offsets[1:-1])
    expected = {
        name: np.float32([function(rows, 0) if len(rows) else np.zeros(3) for rows in segments])
        for name, function in (("total", np.sum), ("mean", np.mean), ("most", np.max))
    }
    expected |= zip(
        ["values", "inverse", "counts"], np.unique(keys, return_inverse=True, return_counts=True), strict=True
    )
    expected |= {"order": keys.argsort(stable=True), "n": np.int64([len(expected["values"])])}
    shop.build(parse(graph.replace("float[", f"{name}["), autoware=1), "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), typed(dtype, expected), tolerance, tolerance)
    whole = shop.run(inputs | {"offsets": np.int64([-5, 2**40])})["total"]
    assert_close({"y": whole}, typed(dtype, {"y": x.sum(0, keepdims=True)}), tolerance, tolerance)
    empty = shop.run({key: array[:0] for key, array in inputs.items()} | {"offsets": np.int64([0, 0])})
    assert (empty["most"].tolist(), empty["n"].item()) == ([[0, 0, 0]], 0)
