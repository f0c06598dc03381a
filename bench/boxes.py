"""The workloads of the tuned RoiAlign and of non-maximum suppression. torchvision is the peer."""

import itertools

import torch
import torchvision

from workload import Shape, Tensors, Workload


def random_boxes(count: int, width: float = 1000, height: float = 600) -> torch.Tensor:
    corners = torch.rand(count, 2) * torch.tensor([width, height])
    return torch.cat([corners, corners + 32 + 160 * torch.rand(count, 2)], 1)


def features_and_boxes(features: Shape, count: int) -> Tensors:
    batch, _, height, width = features
    boxes = random_boxes(count, 1000 * width / 304, 600 * height / 200)
    return [torch.randn(features), boxes, torch.randint(batch, (count,))]


def boxes_and_scores(scores: Shape) -> Tensors:
    """The scores are distinct, so that there is one right order. The limit keeps every box."""
    images, classes, count = scores
    ranks = torch.randperm(images * classes * count).view(scores)
    boxes = random_boxes(images * count).view(images, count, 4)
    return [boxes, ranks / ranks.numel(), torch.tensor([count]), torch.tensor([0.7])]


def triples(boxes: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """A call for each class, as torchvision's batched_nms makes for many boxes. The first's rows cost one padding."""
    rows = []
    for image, label in itertools.product(*map(range, scores.shape[:2])):
        rows.append(
            torch.nn.functional.pad(torchvision.ops.nms(boxes[image], scores[image, label], 0.7)[:, None], (2, 0))
        )
        if image + label > 0:
            rows[-1][:, 0], rows[-1][:, 1] = image, label
    return rows[0] if len(rows) == 1 else torch.cat(rows)


def detector_outputs(shape: Shape) -> Tensors:
    """In each image, 400 objects have five boxes each. Their scores pass 0.25, and are distinct in float16."""
    images, count, _ = shape
    boxes = random_boxes(images * count, 450, 450).view(images, count, 4)
    scores = torch.rand(shape) ** 8 / 5
    for image in range(images):
        places = torch.randperm(count)[:2000].view(400, 5)
        boxes[image, places] = boxes[image, places[:, :1]] + 4 * torch.randn(400, 5, 4)
        passing = (torch.randperm(2000) + 0x3410).short().view(torch.float16).float()
        scores[image, places, torch.randint(shape[2], (400, 1))] = passing.view(400, 5)
    return [boxes.half(), scores.half()]


def detections(boxes: torch.Tensor, scores: torch.Tensor) -> Tensors:
    rows = []
    for own_boxes, own_scores in zip(boxes.float(), scores.float(), strict=True):
        places, labels = (own_scores >= 0.25).nonzero().unbind(1)
        apart = own_boxes[places].double() + 1000 * labels[:, None]
        kept = torchvision.ops.nms(apart, own_scores[places, labels].double(), 0.45)[:300]
        found = own_boxes[places[kept]], own_scores[places[kept], labels[kept]], labels[kept]
        rows.append([torch.tensor([len(kept)]), *found])
    return [torch.stack(column) for column in zip(*rows, strict=True)]


WORKLOADS = [
    Workload(
        "roi_align",
        """(float[?, ?, ?, ?] x, float[?, 4] boxes, int64[?] images) => (float[?, ?, 7, 7] y) {
            y = RoiAlign <output_height = 7, output_width = 7, spatial_scale = 0.25, sampling_ratio = 2>
                (x, boxes, images) }""",
        features_and_boxes,
        ((1, 256, 200, 304), 1000),
        lambda x, rois: torchvision.ops.roi_align(x, rois, 7, 0.25, 2, True),
        3.8,
        {"eager": 345},
        [((1, 255, 199, 301), 997), ((1, 256, 256, 336), 1200), ((2, 192, 168, 257), 1100)],
        peer_inputs=lambda x, boxes, images: [x, torch.cat([images[:, None].float(), boxes], 1)],
        tolerance=1e-4,  # Beyond texel 256, float32's places are 3e-5 apart.
    ),
    Workload(
        "nms",
        """(float[?, ?, 4] boxes, float[?, ?, ?] scores, int64[1] most, float[1] iou) => (int64[?, 3] kept) {
            kept = NonMaxSuppression (boxes, scores, most, iou) }""",
        boxes_and_scores,
        ((1, 1, 2000),),
        triples,
        12.0,
        {"eager": 571},
        [((1, 1, 1777),), ((1, 1, 2503),), ((2, 20, 1000),), ((1, 1, 30000),)],
        synchronises=True,
        expected=lambda boxes, scores: triples(boxes.float().cpu(), scores.float().cpu()).to(boxes.device),
        peer_inputs=lambda boxes, scores, *_: [boxes, scores],
    ),
    Workload(
        "efficient_nms",
        """(float16[?, ?, 4] boxes, float16[?, ?, ?] scores)
            => (int32[?, 1] count, float16[?, 300, 4] found, float16[?, 300] best, int32[?, 300] labels) {
            count, found, best, labels = TRT.EfficientNMS_TRT
                <score_threshold = 0.25, iou_threshold = 0.45, max_output_boxes = 300> (boxes, scores) }""",
        detector_outputs,
        ((1, 8400, 80),),
        detections,
        1.5,
        {},
        [((1, 8399, 79),), ((2, 6300, 91),)],
        synchronises=True,
        peer_function="peer_efficient_nms",
    ),
]
