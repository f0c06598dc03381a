"""NVIDIA's detection nodes through the whole path. The expected selections are ONNX Runtime's, on the standard node."""

import numpy as np
import pytest
from test_nms import random_inputs, standard

from support import assert_close, parse

EFFICIENT = "score_threshold = 0.3, iou_threshold = 0.5, max_output_boxes = 70"
KEEP = 70


def detections(boxes, scores, merges=False, background=-1, most=KEEP):
    """Scores are [N,B,classes]. Gives the count, and the boxes, scores, classes and places of the best."""
    images, _, classes = scores.shape
    scores = np.where(np.arange(classes) == background, 0, scores)
    lines = (boxes.repeat(classes, 1), scores.reshape(images, 1, -1)) if merges else (boxes, scores.transpose(0, 2, 1))
    image, label, place = standard(*lines, 0.5, 0.3).T
    place, label = divmod(place, classes) if merges else (place, label)
    outputs = [np.zeros((images, most, 4), np.float32), np.zeros((images, most), np.float32)]
    outputs += [np.zeros((images, most), np.int32) for _ in range(2)]
    for at in range(images):
        own = np.flatnonzero(image == at)
        own = own[np.argsort(-scores[at, place[own], label[own]])][:most]
        found = boxes[at, place[own]], scores[at, place[own], label[own]], label[own], place[own]
        for output, values in zip(outputs, found, strict=True):
            output[at, : len(own)] = values
    return [np.minimum(np.bincount(image), most).astype(np.int32)[:, None], *outputs]


def scene():
    inputs = random_inputs(count=61)
    return inputs["boxes"], np.ascontiguousarray(inputs["scores"].transpose(0, 2, 1)) + np.float32(1e-3)


def centred(boxes):
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1)


def test_the_efficient_nodes(shop):
    boxes, scores = scene()
    anchors = np.tile(np.float32([30, 30, 20, 10]), (1, 61, 1))
    moves = np.concatenate([(centred(boxes)[..., :2] - 30) / [20, 10], np.log(centred(boxes)[..., 2:] / [20, 10])], -1)
    inputs = {"boxes": boxes, "scores": scores, "logits": np.log(scores / (1 - scores)), "anchors": anchors}
    inputs |= {"centres": centred(boxes), "moves": moves.astype(np.float32)}
    nodes = {
        "a": (f"EfficientNMS_TRT <{EFFICIENT}, background_class = 1> (boxes, scores)", {"background": 1}),
        "b": (f"EfficientIdxNMS_TRT <{EFFICIENT}, score_activation = 1, box_coding = 1> (centres, logits)", {}),
        "c": (
            f"EfficientNMSX_TRT <{EFFICIENT}, class_agnostic = 1, background_class = 0> (boxes, scores)",
            {"merges": True, "background": 0},
        ),
        "d": (f"EfficientNMS_TRT <{EFFICIENT}, box_coding = 1> (moves, scores, anchors)", {}),
    }
    expected, body = {}, ""
    for key, (call, options) in nodes.items():
        names = [f"{key}{index}" for index in range(4 if call.startswith("EfficientNMS_") else 5)]
        expected |= zip(names, detections(boxes, scores, **options), strict=False)
        body += f"{', '.join(names)} = TRT.{call} "
    assert {expected["a0"].min(), expected["c0"].max()} != {KEEP}
    declared = ", ".join(
        f"float[{1 if name == 'anchors' else 'N'},B,{x.shape[2]}] {name}" for name, x in inputs.items()
    )
    model = parse(f"g ({declared}) => ({', '.join(expected)}) {{ {body} }}", TRT=1)
    assert [node["name"] for node in shop.scan(model)] == ["b0", "c0"]  # The others are NVIDIA's stock plugins.
    (plugin,) = shop.build(None, "--optimize", inputs=inputs)["plugins"]
    assert (plugin["name"], plugin["check"]["status"]) == ("PlugsmithDetect", "passed")
    assert_close(shop.run(inputs), expected, atol=1e-4)


@pytest.mark.parametrize("op_type", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
def test_the_batched_nodes_that_tensorrt_11_lacks(shop, op_type):
    boxes, scores = scene()
    model = f"""g (float[N,B,1,4] boxes, float[N,B,3] scores) => (count, found, best, labels) {{
        count, found, best, labels = {op_type} <shareLocation = 1, backgroundLabelId = -1, numClasses = 3, topK = 1000,
            keepTopK = 200, scoreThreshold = 0.3, iouThreshold = 0.5, clipBoxes = 0> (boxes, scores) }}"""
    inputs = {"boxes": boxes[:, :, None], "scores": scores}
    shop.build(model, "--no-check", inputs=inputs)
    count, found, best, labels, _ = detections(boxes, scores, most=200)
    labels = np.where(np.arange(200) < count, labels, -1).astype(np.float32)
    count = count if "Dynamic" in op_type else count.ravel()
    assert_close(shop.run(inputs), {"count": count, "found": found, "best": best, "labels": labels})


def test_equal_scores_stay_equal_overlaps_go_and_rotated_boxes_are_gaussians(shop):
    """Two unit squares a distance d apart have a ProbIoU of 1 - sqrt(1 - exp(-1.5 d²)), which is 0.5 at 0.438."""
    model = """g (float16[1,3,4] boxes, float16[1,3,5] turned, float16[1,3,1] scores) => (n, m, t) {
        n, b, s, c = EfficientNMS_TRT <score_threshold = 0.25, iou_threshold = 0.5, max_output_boxes = 3>
            (boxes, scores)
        m, t, u, v = EfficientRotatedNMS_TRT <score_threshold = 0.25, iou_threshold = 0.5, max_output_boxes = 3,
            box_coding = 1> (turned, scores) }"""
    inputs = {
        "boxes": np.float16([[[0, 0, 2, 1], [0, 0, 1, 1], [5, 5, 6, 6]]]),
        "turned": np.float16([[[0, 0, 1, 1, 0], [0.43, 0, 1, 1, 0.7], [0, 0.445, 1, 1, 2]]]),
        "scores": np.float16([[[0.9], [0.8], [0.25]]]),
    }
    shop.build(model, "--optimize", inputs=inputs)
    outputs = shop.run(inputs)
    assert (outputs["n"].item(), outputs["m"].item()) == (2, 2)
    np.testing.assert_array_equal(outputs["t"][0, :2], inputs["turned"][0, ::2])
