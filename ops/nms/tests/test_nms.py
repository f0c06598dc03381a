"""Each spelling through the whole path. The expected selections are ONNX Runtime's, on the standard node."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support import as_files, assert_close, error_of, joined_cases, model_of, onnxruntime_outputs, parse

DETECTOR = """g (float[N, B, 4] boxes, float[N, C, B] scores) => (int64[K, 3] kept, float[N, K, 4] chosen)
    <int64[1] most = {1000}, float[1] iou = {0.7}, int64 last = {2}> {
    [nms] kept = NonMaxSuppression (boxes, scores, most, iou)
    places = Gather <axis = 1> (kept, last)
    chosen = Gather <axis = 1> (boxes, places)
}"""


def random_inputs(images=2, classes=3, count=150, reach=60):
    random = np.random.default_rng(count)
    corners = random.uniform(0, reach, (images, count, 2))
    boxes = np.concatenate([corners, corners + random.uniform(10, 30, corners.shape)], -1)
    scores = random.permutation(images * classes * count).reshape(images, classes, count) / (images * classes * count)
    return {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}


def standard(boxes, scores, iou, threshold=-1, most=10**6, **attributes):
    inputs = {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32), "most": np.array([most])}
    inputs |= {"iou": np.float32([iou]), "threshold": np.float32([threshold])}
    node = helper.make_node("NonMaxSuppression", list(inputs), ["y"], **attributes)
    return onnxruntime_outputs(model_of([node], inputs), inputs)["y"]


def turned(boxes):
    """The same scene, turned as a whole. Every second box has its sides swapped, and a quarter turn more."""
    centres = ((boxes[..., :2] + boxes[..., 2:]) / 2 @ [1, 1j]) * np.exp(0.6j)
    result = np.stack(
        [centres.real, centres.imag, *np.moveaxis(boxes[..., 2:] - boxes[..., :2], -1, 0), np.full(centres.shape, 0.6)],
        -1,
    )
    result[:, ::2, ..., 2:] = result[:, ::2][..., [3, 2, 4]] + [0, 0, np.pi / 2]
    return result.astype(np.float32)


def test_two_thousand_boxes_are_slow_natively_and_select_the_same(shop):
    inputs = random_inputs(1, 1, 2000, 100)
    (node,) = shop.scan(parse(DETECTOR, 11))
    assert (node["verdict"], node["remedy"]) == ("slow", "tuned")
    assert shop.build(None, engine=False)["plugins"] == []
    (plugin,) = shop.build(None, "--optimize", "--portable", inputs=inputs)["plugins"]
    assert (plugin["name"], plugin["check"]["status"], plugin["check"]["oracle"]) == (
        "PlugsmithNms",
        "passed",
        "onnxruntime",
    )
    assert len(standard(**inputs, iou=0.7)) > 1000
    shop.assert_same_as_original(inputs)
    (call,) = (node for node in shop.rewired.graph.node if node.name == "nms")
    assert helper.get_node_attr_value(call, "most_per_class") == 1000  # It bounds the size tensor.
    assert shop.run(random_inputs(count=0))["kept"].shape == (0, 3)


def test_onnxs_own_cases(shop):
    model, inputs, expected = joined_cases("test_nonmaxsuppression")
    assert len(expected) >= 10  # ONNX 1.23 has so many, and 1.24 one more.
    shop.build(model, "-t", "NonMaxSuppression", "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), expected)


@pytest.mark.parametrize("dtype, index", [(np.float16, np.int64), (ml_dtypes.bfloat16, np.int32)])
def test_optional_inputs_in_narrow_types(shop, dtype, index):
    boxes, scores = (array.astype(dtype) for array in random_inputs(1, 2, 40, 20).values())
    inputs = {
        "b": boxes,
        "s": scores,
        "most": np.array(9, index),
        "iou": np.float32([0.3]),
        "least": np.array([0.5], dtype),
    }
    forms = {
        "b s": np.zeros((0, 3), np.int64),
        "b s most": standard(boxes, scores, 0, most=9),
        "b s most  least": standard(boxes, scores, 0, 0.5, 9),
        "b s most iou least": standard(boxes, scores, 0.3, 0.5, 9),
        "b s most iou ": standard(boxes, scores, 0.3, most=9, center_point_box=1),
    }
    nodes = [
        helper.make_node("NonMaxSuppression", form.split(" "), [f"y{place}"], center_point_box=int(form.endswith(" ")))
        for place, form in enumerate(forms)
    ]
    report = shop.build(model_of(nodes, inputs), "--optimize", inputs=as_files(inputs))
    assert {plugin["check"]["status"] for plugin in report["plugins"]} == {"passed"}
    assert_close(shop.run(as_files(inputs)), {f"y{place}": rows for place, rows in enumerate(forms.values())})


def detections(boxes, scores, shown, top, keep, background):
    """mmdeploy's outputs for `boxes` [N,B,classes or 1,4], of which `shown` is what the node is given."""
    images, count, classes = scores.shape
    rows = np.zeros((images, keep, shown.shape[-1] + 1), np.float32)
    labels, places = np.full((2, images, keep), -1, np.int32)
    for image in range(images):
        found = []
        for label in set(range(classes)) - {background}:
            best, variant = np.argsort(-scores[image, :, label])[:top], label % boxes.shape[2]
            kept = standard(boxes[None, image, best, variant], scores[None, None, image, best, label], 0.4, 0.2)
            found += [(scores[image, box, label], label, variant, box) for box in best[kept[:, 2]]]
        for row, (score, label, variant, box) in enumerate(sorted(found, reverse=True)[:keep]):
            rows[image, row] = *shown[image, box, variant], score
            labels[image, row], places[image, row] = label, variant * count + box
    return rows, labels, places


def test_vendors_spellings(shop):
    boxes, scores = random_inputs().values()
    shared, own = boxes[:, :, None], np.stack([np.roll(boxes, label, 1) for label in range(3)], 2)
    last = scores.transpose(0, 2, 1).copy()
    inputs = {"b": boxes, "s": scores, "line": boxes[0], "ranks": scores[0, 0], "turned": turned(boxes)}
    inputs |= {"shared": shared, "own": own, "own_turned": turned(own), "last": last}
    nodes, expected = [], {}

    def add(domain, op_type, names, outputs, **attributes):
        results = {f"y{len(nodes)}_{place}": output for place, output in enumerate(outputs)}
        nodes.append(helper.make_node(op_type, names.split(), results, domain=domain, iou_threshold=0.4, **attributes))
        expected.update(results)

    for offset in (0, 1):
        kept = standard(boxes[:1] + np.array([0, 0, offset, offset]), scores[:1, :1], 0.4)
        add("mmcv", "NonMaxSuppression", "line ranks", [kept[:, 2]], offset=offset)
    least = float(scores[0, 0, standard(boxes, scores, 0.4)[9, 2]])
    kept = standard(boxes, scores, 0.4, least - 1e-4, 30)  # The box with that very score stays.
    padded = np.pad(kept, [(0, 2 * 3 * 30 - len(kept)), (0, 0)], constant_values=-1)
    add("", "NonMaxSuppression", "b s", [padded], score_threshold=least, max_output_boxes_per_class=30)
    add("mmdeploy", "NMSRotated", "turned s", [standard(boxes, scores, 0.4, 0.2)], score_threshold=0.2)
    for op_type, name, upright, top, keep, background, outputs in [
        ("TRTBatchedNMS", "shared", shared, 100, 20, -1, 3),
        ("TRTBatchedNMS", "own", own, 30, 70, 1, 3),
        ("TRTBatchedRotatedNMS", "own_turned", own, 5000, 50, -1, 2),
    ]:
        results = detections(upright, last, inputs[name], top, keep, background)[:outputs]
        attributes = {"topk": top, "keep_topk": keep, "background_label_id": background, "num_classes": 3}
        attributes |= {"score_threshold": 0.2, "is_normalized": 0, "clip_boxes": 0} | (
            {"return_index": 1} if outputs == 3 else {}
        )
        add("mmdeploy", op_type, f"{name} last", results, **attributes)
    clipped = detections(shared, last, shared.clip(0, 1), 150, 9, 0)[:2]  # mmdeploy's defaults
    add("", "TRTBatchedNMS", "shared last", clipped, score_threshold=0.2, keep_topk=9)

    model = model_of(nodes, inputs, 11)
    found = [(node["verdict"], node["remedy"]) for node in shop.scan(model)]
    assert found == [("wrong", "tuned")] * 3 + [("refused", "tuned")] * 5
    shop.build(model, "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), expected, rtol=0, atol=0)


def test_the_check_passes_each_spelling_on_its_own_samples(shop):
    graph = """g (float[B, 4] l, float[B] r, float[1, B, 5] t, float16[1, 2, B] s,
        float16[1, B, 2, 5] o, float[1, B, 2] p) => (a, b, c, d) {
        a = mmcv.NonMaxSuppression <iou_threshold = 0.5, offset = 1> (l, r)
        b = mmdeploy.NMSRotated <iou_threshold = 0.3, score_threshold = 0.1> (t, s)
        c, d = mmdeploy.TRTBatchedRotatedNMS <iou_threshold = 0.3, keep_topk = 10, clip_boxes = 0> (o, p) }"""
    plugins = shop.build(parse(graph, 11), engine=False)["plugins"]
    assert {plugin["name"]: plugin["check"]["status"] for plugin in plugins} == {
        "PlugsmithNms": "passed",
        "PlugsmithBatchedNms": "passed",
    }


def test_rotated_boxes_at_any_angles_agree_with_shapely(shop):
    shapely = pytest.importorskip("shapely")
    inputs = random_inputs(1, 1, 300)
    inputs["boxes"] = boxes = turned(inputs["boxes"])
    boxes[..., 4] = np.random.default_rng(0).uniform(-7, 7, 300)
    x, y, width, height, angle = boxes[0].astype(float).T[..., None]
    corners = x + 1j * y + np.exp(1j * angle) * (width * [1, -1, -1, 1] + 1j * height * [1, 1, -1, -1]) / 2
    outlines = shapely.polygons(np.stack([corners.real, corners.imag], -1))
    ious = shapely.area(shapely.intersection(outlines, outlines[:, None])) / shapely.area(
        shapely.union(outlines, outlines[:, None])
    )
    nodes, expected = [], {}
    for iou in (0.0, 0.1, 0.5, 0.7):
        nodes.append(helper.make_node("NMSRotated", list(inputs), [f"y{iou}"], iou_threshold=iou, score_threshold=-1.0))
        kept = []
        for box in np.argsort(-inputs["scores"][0, 0]):
            kept += [] if (ious[box, kept] > iou).any() else [box]
        expected[f"y{iou}"] = np.array([[0, 0, box] for box in kept])
    shop.build(model_of(nodes, inputs), "--no-check", inputs=inputs)
    assert_close(shop.run(inputs), expected)


def test_it_stays_native_where_no_plugin_can_have_a_size_tensor(shop):
    assert shop.scan(parse(DETECTOR, 11), "--trt", "8.6") == []
    graph = """g (bool go, TYPE[1, 9, 4] b, TYPE[1, 1, 9] s, int64[1] most) => (int64[K, 3] y) {
        y = If (go) <then_branch = yes () => (int64[K, 3] a) { a = NonMaxSuppression (b, s, most) },
                     else_branch = no () => (int64[1, 3] z) { z = Constant <value = int64[1, 3] {0, 0, 0}> () }> }"""
    assert [node["remedy"] for node in shop.scan(graph.replace("TYPE", "float"))] == ["rewrite"]  # It leaves the If.
    assert [node["remedy"] for node in shop.scan(graph.replace("TYPE", "bfloat16"))] == ["tuned"]


@pytest.mark.parametrize(
    "node, message",
    [
        (
            "y = NonMaxSuppression (s, b)",
            "the boxes must be [N,B,4] and the scores [N,classes,B], but they are [1,2,9]",
        ),
        ("y = NonMaxSuppression <center_point_box = 2> (b, s)", '"center_point_box" must be 0 or 1, but is 2'),
        ('y = NonMaxSuppression (b, s, "", s)', "a limit or a threshold must be one number, but is [1,2,9]"),
        ("y = mmdeploy.NMSRotated (b, s)", "the boxes must be [N,B,5]"),
        ("y, z = TRTBatchedNMS <keep_topk = -1> (o, p)", "a positive number of detections, but keeps -1"),
        ("y, z = TRTBatchedNMS <keep_topk = 5, num_classes = 3> (o, p)", "the scores must have 3 classes"),
        ("y, z = TRTBatchedNMS <keep_topk = 5, return_index = 1> (o, p)", "3 outputs, but it has 2 and 2"),
    ],
)
def test_malformed_nodes_are_named(shop, node, message):
    graph = f"g (float[1, 9, 4] b, float[1, 2, 9] s, float[1, 9, 1, 4] o, float[1, 9, 2] p) => (y) {{ {node} }}"
    assert message in error_of("scan", shop.save(graph))
