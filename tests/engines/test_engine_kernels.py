"""Each tuned operator and each example spec, in real engines."""

import numpy as np
import pytest
from deployment import assert_engine_is_right, assert_refused_by_name, both_precisions, refused_nodes

from support import ROOT, parse

RANDOM = np.random.default_rng(0)


def reals(*shape, low=-1.0, high=1.0):
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def halves(*shape):
    return reals(*shape).astype(np.float16)


def boxes(*shape):
    """Far from any threshold of overlap: each is alone, or nearly the twin of another."""
    corners = 10 * RANDOM.integers(0, 4, (*shape, 2)) + reals(*shape, 2) / 8
    return np.concatenate([corners, corners + 8], -1).astype(np.float32)


def scores(*shape):
    """Distinct in float16 too."""
    return (RANDOM.permutation(np.prod(shape)).reshape(shape) / 512 + 0.25).astype(np.float32)


def samplers(n):
    return {
        "image": reals(n, 16, 9 + n, 12),
        "grid": reals(n, 7, 5 * n, 2),
        "volume": reals(n, 4, 5, 6, 7),
        "grid3": reals(n, 3, 4, 5, 3),
        "boxes": boxes(5 * n) / 4,
        "images": RANDOM.integers(0, n, 5 * n),
    }


def deformable(n):
    return {
        "x": reals(n, 16, 8, 10),
        "weights": reals(8, 16, 3, 3),
        "offsets": reals(n, 18, 8, 10),
        "mask": reals(n, 9, 8, 10),
        "nhwc": reals(n, 8, 8, 16),
        "shifts": reals(n, 8, 8, 36),
        "shares": reals(n, 8, 8, 18),
    }


def attention(n):
    return {"value": reals(n, 20, 2, 8), "where": reals(n, 5 * n, 2, 2, 4, 2, low=0), "much": reals(n, 5 * n, 2, 2, 4)}


def birds_eye(n):
    cells = np.sort(RANDOM.permutation(16)[: 4 * n]).astype(np.int32)
    pillars = np.stack([0 * cells, 0 * cells, cells // 4, cells % 4], -1)
    return {
        "depth": reals(1, 5, 3, 4),
        "feat": reals(1, 3, 4, 8),
        "depths": RANDOM.integers(0, 60, 12 * n, np.int32),
        "feats": RANDOM.integers(0, 12, 12 * n, np.int32),
        "cells": np.repeat(cells, 3),
        "starts": np.arange(0, 12 * n, 3, np.int32),
        "lengths": np.full(4 * n, 3, np.int32),
        "points": reals(12 * n, 8),
        "places": np.repeat(pillars[:, ::-1], 3, 0),
        "pillars": reals(4 * n, 8),
        "coords": pillars,
        "count": np.int32([4 * n - 1]),
    }


def detections(n):
    return {"own": boxes(n, 30, 1), "chances": scores(n, 30, 3), "all": boxes(1, 30), "classes": scores(1, 2, 30)}


def sequences(n):
    return {
        "u": reals(n, 4, 100 * n),
        "delta": reals(n, 4, 100 * n),
        "A": reals(4, 3, low=-2, high=-0.1),
        "maps": reals(n, 3, 100 * n),
    }


def clouds(n):
    """Whole coordinates, whose distances are exact in any precision."""
    return {"points": np.round(8 * reals(n, 50 * n, 3)), "centres": np.round(8 * reals(n, 5, 3))}


KERNELS = {
    "samplers": (
        """g (float[N,16,H,12] image, float[N,7,W,2] grid, float[N,4,5,6,7] volume, float[N,3,4,5,3] grid3,
              float[K,4] boxes, int64[K] images) => (a, b, c) {
            a = GridSample <mode = "linear"> (image, grid)
            b = GridSample <mode = "linear"> (volume, grid3)
            c = RoiAlign <output_height = 3, output_width = 4, sampling_ratio = 2> (image, boxes, images) }""",
        samplers,
        {"GridSample", "RoiAlign"},
    ),
    "deformable": (
        """g (float[N,16,8,10] x, float[8,16,3,3] weights, float[N,18,8,10] offsets, float[N,9,8,10] mask,
              float[N,8,8,16] nhwc, float[N,8,8,36] shifts, float[N,8,8,18] shares) => (a, b) {
            a = DeformConv <pads = [1, 1, 1, 1]> (x, weights, offsets, "", mask)
            b = mmdeploy.TRTDCNv3 <kernel_h = 3, kernel_w = 3, stride_h = 1, stride_w = 1, pad_h = 1, pad_w = 1,
                dilation_h = 1, dilation_w = 1, group = 2, group_channels = 8, offset_scale = 1.0>
                (nhwc, shifts, shares) }""",
        deformable,
        {"DeformConv", "DeformAggregate"},
    ),
    "attention": (
        """g (float[N,20,2,8] value, float[N,Q,2,2,4,2] where, float[N,Q,2,2,4] much) => (a)
            <int64[2,2] shapes = {4, 4, 2, 2}, int64[2] starts = {0, 16}> {
            a = mmdeploy.MMCVMultiScaleDeformableAttention (value, shapes, starts, where, much) }""",
        attention,
        {"DeformAttention"},
    ),
    "birds_eye": (
        """g (float[1,5,3,4] depth, float[1,3,4,8] feat, int32[R] depths, int32[R] feats, int32[R] cells,
              int32[I] starts, int32[I] lengths, float[R,8] points, int32[R,4] places, float[I,8] pillars,
              int32[I,4] coords, int32[1] count) => (a, b, c) {
            a = mmdeploy.bev_pool_v2 <out_height = 4, out_width = 4>
                (depth, feat, depths, feats, cells, starts, lengths)
            b = mmdeploy.QuickCumsumCuda <batch_size = 1, dimension = 1, height = 4, width = 4>
                (points, places, lengths, starts)
            c = mmdeploy.PPScatterPlugin <dense_shape = [4, 4]> (pillars, coords, count) }""",
        birds_eye,
        {"BevPool", "BevSum", "PillarScatter"},
    ),
    "detections": (
        """g (float[N,30,1,4] own, float[N,30,3] chances, float[1,30,4] all, float[1,2,30] classes) => (a, b, c) {
            a, b = mmdeploy.TRTBatchedNMS <topk = 30, keep_topk = 10, num_classes = 3, background_label_id = -1,
                iou_threshold = 0.5, score_threshold = 0.1, is_normalized = 0, clip_boxes = 0> (own, chances)
            c = NonMaxSuppression <max_output_boxes_per_class = 8, iou_threshold = 0.5, score_threshold = 0.1>
                (all, classes) }""",
        detections,
        {"BatchedNms", "Nms"},
    ),
    "fixed_detections": (
        """g (float[N,30,4] corners, float[N,30,5] turned, float[N,30,3] chances) => (a, b, c, d, places, rotated) {
            a, b, c, d = EfficientNMS_TRT <score_threshold = 0.1, iou_threshold = 0.5, max_output_boxes = 10>
                (corners, chances)
            e, f, h, i, places = EfficientIdxNMS_TRT <score_threshold = 0.1, iou_threshold = 0.5, max_output_boxes = 10>
                (corners, chances)
            j, rotated, k, l = EfficientRotatedNMS_TRT <score_threshold = 0.1, iou_threshold = 0.5, box_coding = 1,
                max_output_boxes = 10> (turned, chances) }""",
        lambda n: {
            "corners": boxes(n, 30),
            "turned": np.concatenate([boxes(n, 30)[..., :2], np.tile(np.float32([8, 6, 0.5]), (n, 30, 1))], -1),
            "chances": scores(n, 30, 3),
        },
        {"Detect"},
    ),
    "state_space": (
        """g (float[N,4,L] u, float[N,4,L] delta, float[4,3] A, float[N,3,L] maps) => (a, b) {
            a, b = mamba_ssm.SelectiveScan <delta_softplus = 1> (u, delta, A, maps, maps, "", u) }""",
        sequences,
        {"SelectiveScan"},
    ),
    "correlations": (
        """g (float16[N,4,6,W] left, float16[N,4,6,W] right, float16[N,5,8,24] first, float16[N,1152] second,
              float[N,2,5,8] centres) => (a, b) {
            a = FFSGWCVolume <max_disp = 11, cv_group = 2> (left, right)
            b = custom_ops.LocalCorrCudaPyramid <radius = 2, levels = 2> (first, second, centres) }""",
        lambda n: {
            "left": halves(n, 4, 6, 13 + n),
            "right": halves(n, 4, 6, 13 + n),
            "first": halves(n, 5, 8, 24),
            "second": halves(n, 1152),
            "centres": 4 * abs(reals(n, 2, 5, 8)),
        },
        {"GroupVolume", "LocalCorrelation"},
    ),
    "point_clouds": (
        """g (float[N,P,3] points, float[N,5,3] centres) => (a, b) {
            a = FurthestPointSampling <npoint = 9> (points)
            b = BallQuery <radius = 4.5, nsample = 6> (centres, points) }""",
        clouds,
        {"FurthestPoints", "BallQuery"},
    ),
}

SPECS = {
    "correlation": (
        "g (float[N,4,H,6] a, float[N,4,H,6] b) => (y) { y = acme.Correlation (a, b) }",
        lambda n: {"a": reals(n, 4, 5 + n, 6), "b": reals(n, 4, 5 + n, 6)},
    ),
    "soft_clip": (
        "g (float[N,5] x) => (y) { y = acme.SoftClip <limit = 0.5> (x) }",
        lambda n: {"x": reals(100 * n, 5)},
    ),
    "triton": (
        """g (float16[M,64] x, float16[64,48] w, float16[48] weight) => (y) {
            product = acme.Product (x, w)
            gated = acme.Gated <scale = 0.5> (product, product)
            y = acme.Normalize (gated, weight) }""",
        lambda n: {"x": halves(50 * n, 64), "w": halves(64, 48), "weight": halves(48)},
    ),
    "suppress_boxes": (
        "g (float[N,5] x, float[N] s) => (y) { y = acme.SuppressBoxes (x, s) }",
        lambda n: {"x": np.pad(boxes(9 * n), ((0, 0), (0, 1))), "s": scores(9 * n)},
    ),
}


@both_precisions
@pytest.mark.parametrize("family", KERNELS)
def test_tuned_operators(shop, family, precision):
    graph, inputs, plugins = KERNELS[family]
    shop.save(parse(graph, mmdeploy=1, mamba_ssm=1, custom_ops=1))
    report = assert_engine_is_right(shop, [inputs(1), inputs(3)], None, precision, "--optimize")
    assert {plugin["name"].removeprefix("Plugsmith") for plugin in report["plugins"]} == plugins


GENERATED = {
    "dcn_v4": (
        """g (float[N,5,4,6] x, float[N,5,4,56] joined) => (y) {
            y = custom_op.DCNv4_Plugin <kh = 3, kw = 3, sh = 1, sw = 1, ph = 1, pw = 1, dh = 1, dw = 1, group = 2,
                group_channels = 3, offscale = 1.0> (x, joined) }""",
        lambda n: {"x": reals(n, 5, 4, 6), "joined": reals(n, 5, 4, 56)},
    ),
    "autoware": (
        """g (float[N,3] x, int32[4] ends, int32[N] given) => (most, order, inverse) {
            offsets = Cast <to = 7> (ends)  keys = Cast <to = 7> (given)
            most = autoware.SegmentCSR <reduce = "max"> (x, offsets)  order = autoware.Argsort (keys)
            values, inverse, counts, n = autoware.CustomUnique (keys) }""",
        lambda n: {
            "x": reals(9 * n, 3),
            "ends": np.int32([0, 3, 3, 9 * n]),
            "given": RANDOM.integers(0, 5, 9 * n, np.int32),
        },
    ),
}


@both_precisions
@pytest.mark.parametrize("family", GENERATED)
def test_generated_operators_of_vendors(shop, family, precision):
    graph, inputs = GENERATED[family]
    shop.save(parse(graph, custom_op=1, autoware=1))
    assert assert_engine_is_right(shop, [inputs(1), inputs(3)], None, precision, "--optimize")["plugins"]


@both_precisions
def test_an_operator_whose_meaning_is_a_guess(shop, precision):
    shop.save("g (float[N,6,7,8] x, float[N,6,7,2] flow) => (y) { y = DenseWarpLayer_TRT (x, flow) }")
    cases = [{"x": reals(n, 6, 7, 8), "flow": reals(n, 6, 7, 2)} for n in (1, 3)]
    report = assert_engine_is_right(shop, cases, None, precision, "--allow-unchecked")
    assert report["unchecked"]


def test_plugins_between_convolutions(shop):
    """TensorRT may choose their channel-last signatures."""
    shop.save("""g (float[N,16,H,12] x, float[N,H,12,2] grid, float[N,18,H,12] offsets, float[16,16,3,3] w) => (y)
        <float[4] scales = {1, 1, 2, 2}> {
        a = Conv <pads = [1,1,1,1]> (x, w)  b = GridSample (a, grid)
        c = Conv <pads = [1,1,1,1]> (b, w)  d = DeformConv <pads = [1,1,1,1]> (c, w, offsets)
        e = Conv <pads = [1,1,1,1]> (d, w)  f = Resize <mode = "linear"> (e, , scales)
        y = Conv <pads = [1,1,1,1]> (f, w) }""")
    cases = [
        {"x": reals(n, 16, 8 + n, 12), "grid": reals(n, 8 + n, 12, 2), "offsets": reals(n, 18, 8 + n, 12)}
        | {"w": reals(16, 16, 3, 3) / 8}
        for n in (1, 3)
    ]
    assert_engine_is_right(shop, cases, None, "fp16", "-t", "GridSample", "DeformConv", "Resize")
    assert str(shop.rewired).count("plugsmith_combinations") == 3


def test_every_example_is_tried():
    assert {path.parent.name for path in ROOT.glob("examples/*/spec.yaml")} == SPECS.keys()


@both_precisions
@pytest.mark.parametrize("example", SPECS)
def test_example_specs(shop, example, precision):
    graph, inputs = SPECS[example]
    shop.save(parse(graph, acme=1))
    flags = ["--spec", ROOT / "examples" / example / "spec.yaml"]
    has_count = example == "suppress_boxes"
    if has_count and refused_nodes(shop, *flags):  # By TensorRT 8
        assert_refused_by_name(shop, ["y"], *flags)
    else:
        assert_engine_is_right(shop, [inputs(1), inputs(3)], None, precision, *flags, captures=not has_count)
