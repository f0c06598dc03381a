"""The models whose kernels mutation.py edits, each with a source of random inputs that owes nothing to `check`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser

from sparse_models import Array, Network

Inputs = list[Array]


class Dice:
    """Shapes and values for one run of a sweep."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.scale = [1, 4, 1, 30, 1, 1e-3, 1, 1e-7][seed % 8]

    def extent(self, most: int) -> int:
        """Log-uniform, and often a multiple of 8."""
        extent = int(math.exp(self.random.uniform(0, math.log(most + 1))))
        return -(-extent // 8) * 8 if extent > 4 and self.random.random() < 0.5 else extent

    def shape(self, rank: int, most: int = 100_000) -> list[int]:
        extents: list[int] = []
        for _ in range(rank):
            extents.append(self.extent(max(most // math.prod(extents), 1)))
        return [int(extent) for extent in self.random.permutation(extents)]

    def reals(self, *shape: int, dtype: Any = np.float32) -> Array:
        """With zeros and ties."""
        values = self.random.standard_normal(shape)
        values = np.where(self.random.random(shape) < 0.1, np.round(values), values)
        return np.asarray(values * (self.scale if dtype == np.float32 else np.clip(self.scale, 1e-3, 4)), dtype)

    def within(self, least: float, most: float, *shape: int) -> Array:
        return self.random.uniform(least, most, shape).astype(np.float32)

    def integers(self, least: int, end: int, *shape: int, dtype: Any = np.int64) -> Array:
        return np.asarray(self.random.integers(least, end, shape), dtype)


@dataclass(frozen=True)
class Subject:
    family: str
    name: str
    model: onnx.ModelProto
    sources: list[str]
    """Patterns under the output folder's src/."""
    inputs: Callable[[Dice], Inputs]
    flags: tuple[str, ...] = ("--optimize",)


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20, "mmdeploy": 1]> g {graph}')


def generated(family: str, name: str, headers: str, graph: str, inputs: Callable[[Dice], Inputs]) -> Subject:
    model = parse(graph)
    sources = ["generated/*.cu", *(f"plugsmith/kernels/{header}.h" for header in headers.split())]
    return Subject(family, name, model, sources, inputs, ("-t", *sorted({node.op_type for node in model.graph.node})))


def tuned(family: str, name: str, model: str | onnx.ModelProto, inputs: Callable[[Dice], Inputs]) -> Subject:
    sources = [f"{family}/*.cuh", f"{family}/*.cu"]
    return Subject(family, name, parse(model) if isinstance(model, str) else model, sources, inputs)


def broadcast_inputs(dice: Dice) -> Inputs:
    shape = dice.shape(2)
    return [dice.reals(*(1 if dice.random.random() < 0.2 else extent for extent in shape)) for _ in range(2)]


def scatter_inputs(dice: Dice) -> Inputs:
    rows, columns = dice.shape(2, 30_000)
    count = dice.extent(max(30_000 // rows, 1))
    return [dice.reals(rows, columns), dice.integers(-columns, columns, rows, count), dice.reals(rows, count)]


def norm_inputs(dice: Dice) -> Inputs:
    rows, columns = dice.shape(2)
    return [dice.reals(*shape, dtype=np.float16) for shape in ((rows, columns), (columns,), (columns,))]


def product_inputs(dice: Dice) -> Inputs:
    batch, rows, depth, columns = dice.extent(3), dice.extent(200), dice.extent(200), dice.extent(200)
    return [dice.reals(batch, rows, depth), dice.reals(batch, depth, columns)]


def convolution_inputs(dice: Dice) -> Inputs:
    channels = dice.extent(24)
    image = dice.reals(dice.extent(3), channels, dice.extent(24), dice.extent(24), dtype=np.float16)
    return [image, dice.reals(dice.extent(100), channels, 3, 3, dtype=np.float16)]


def sort_inputs(dice: Dice) -> Inputs:
    rows, columns = dice.shape(2, 40_000)
    return [dice.reals(rows, max(columns, 5))]


def grid_inputs(dice: Dice, rank: int) -> Inputs:
    if rank == 2 and dice.random.random() < 0.15:
        texels, pixels = dice.integers(110, 200, 2).tolist(), dice.integers(90, 110, 2).tolist()
        batch, channels = 1, int(dice.random.integers(3, 20))
    else:
        texels, pixels = ([dice.extent(60 if rank == 2 else 14) for _ in range(rank)] for _ in range(2))
        batch, channels = dice.extent(4), dice.extent(60)
    return [dice.reals(batch, channels, *texels), dice.within(-1.3, 1.3, batch, *pixels, rank)]


def roi_inputs(dice: Dice) -> Inputs:
    batch, height, width, count = dice.extent(3), dice.extent(120), dice.extent(120), dice.extent(1500)
    size = np.array([width, height], np.float32)
    corners = dice.within(-0.2, 1, count, 2) * size
    boxes = np.concatenate([corners, corners + dice.within(0, 0.8, count, 2) * size], 1)
    return [dice.reals(batch, dice.extent(max(400 // count, 1)), height, width), boxes, dice.integers(0, batch, count)]


def nms_inputs(dice: Dice) -> Inputs:
    batch, count = dice.extent(3), dice.extent(3000)
    corners = dice.within(0, dice.extent(300), batch, count, 2)
    boxes = np.concatenate([corners, corners + dice.within(1, 30, batch, count, 2)], 2)
    return [boxes, np.round(dice.within(0, 1, batch, dice.extent(max(4000 // count, 1) % 20 + 1), count), 3)]


def attention_inputs(dice: Dice) -> Inputs:
    shapes = np.array([[dice.extent(24), dice.extent(24)] for _ in range(4)])
    sizes = shapes.prod(1)
    batch, texels = dice.extent(2), int(sizes.sum())
    queries = texels if dice.random.random() < 0.4 else dice.extent(400)
    places = dice.within(-0.1, 1.1, batch, queries, 8, 4, 4, 2)
    weights = dice.within(0, 0.125, batch, queries, 8, 4, 4)
    return [dice.reals(batch, texels, 8, 32), shapes, sizes.cumsum() - sizes, places, weights]


def deform_inputs(dice: Dice) -> Inputs:
    batch, channels, height, width = dice.extent(3), dice.extent(48), dice.extent(20), dice.extent(20)
    outputs = dice.extent(160)
    return [
        dice.reals(batch, channels, height, width),
        dice.within(-1, 1, outputs, channels, 3, 3),
        dice.within(-3, 3, batch, 18, height, width),
        dice.reals(outputs),
        dice.within(0, 1, batch, 9, height, width),
    ]


def pool_inputs(dice: Dice) -> Inputs:
    intervals = min(dice.extent(400), 400)
    lengths = dice.integers(1, 1 + dice.extent(max(12_000 // intervals, 1)), intervals)
    points = int(lengths.sum())
    ranks = [dice.integers(0, 96, points), dice.integers(0, 32, points)]
    lists = [*ranks, np.repeat(dice.random.permutation(400)[:intervals], lengths), lengths.cumsum() - lengths, lengths]
    features = dice.reals(2, 4, 4, dice.extent(600))
    return [dice.within(0, 1, 2, 3, 4, 4), features, *(one.astype(np.int32) for one in lists)]


def sparse_model() -> onnx.ModelProto:
    net = Network("autoware", (16, 24, 24), 5, batch=2)
    net.dense(net.layer("strided", net.relu(net.layer("subm", net.input, 32)), 24, 3, 2, 1))
    return net.model()


def sparse_inputs(dice: Dice) -> Inputs:
    grid = (2, 16, 24, 24)
    sites = np.stack(np.unravel_index(dice.random.permutation(math.prod(grid))[: dice.extent(1500)], grid), 1)
    return [dice.reals(len(sites), 5, dtype=np.float16), sites.astype(np.int32)]


# fmt: off
SUBJECTS = [
    generated("map", "gelu", "map lanes functions", "(float[N,C] x) => (float[N,C] y) { y = Gelu (x) }",
              lambda dice: [dice.reals(*dice.shape(2))]),
    generated("map", "broadcast", "map lanes",
              "(float[A,B] a, float[C,D] b) => (float[?,?] y) { t = Tanh (a) y = Mul (t, b) }", broadcast_inputs),
    generated("map", "max_pool", "map lanes functions", """(float[N,C,H,W] x) => (float[N,C,?,?] y, int64[N,C,?,?] at)
              { y, at = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x) }""",
              lambda dice: [dice.reals(dice.extent(3), dice.extent(8), 1 + dice.extent(60), 2 * dice.extent(40)
                                       + dice.extent(2) // 2)]),
    generated("map", "scatter", "map", """(float[N,C] x, int64[N,K] at, float[N,K] u) => (float[N,C] y)
              { y = ScatterElements <axis = 1, reduction = "add"> (x, at, u) }""", scatter_inputs),
    generated("rows", "softmax", "rows teams", "(float[N,C] x) => (float[N,C] y) { y = Softmax (x) }",
              lambda dice: [dice.reals(*dice.shape(2))]),
    generated("rows", "layer_norm", "rows teams", """(float16[N,C] x, float16[C] gain, float16[C] shift)
              => (float16[N,C] y) { y = LayerNormalization (x, gain, shift) }""", norm_inputs),
    generated("product", "matmul", "product tiles",
              "(float[B,M,K] a, float[B,K,N] b) => (float[B,M,N] y) { y = MatMul (a, b) }", product_inputs),
    generated("product", "convolution", "product tiles", """(float16[N,C,H,W] x, float16[M,C,3,3] w)
              => (float16[N,M,H,W] y) { y = Conv <pads = [1,1,1,1]> (x, w) }""", convolution_inputs),
    generated("scan", "cumsum", "scan teams",
              "(float[N,L,C] x) => (float[N,L,C] y) <int64 axis = {1}> { y = CumSum (x, axis) }",
              lambda dice: [dice.reals(*dice.shape(3, 50_000))]),
    generated("sort", "top_k", "sort select",
              "(float[N,L] x) => (float[N,5] y, int64[N,5] at) <int64[1] k = {5}> { y, at = TopK (x, k) }",
              sort_inputs),
    tuned("grid_sample", "plane",
          "(float[N,C,H,W] x, float[N,A,B,2] grid) => (float[N,C,A,B] y) { y = GridSample (x, grid) }",
          lambda dice: grid_inputs(dice, 2)),
    tuned("grid_sample", "volume", """(float[N,C,D,H,W] x, float[N,E,A,B,3] grid) => (float[N,C,E,A,B] y)
          { y = GridSample <padding_mode = "reflection"> (x, grid) }""", lambda dice: grid_inputs(dice, 3)),
    tuned("roi_align", "average", """(float[N,C,H,W] x, float[R,4] boxes, int64[R] images) => (float[R,C,7,7] y)
          { y = RoiAlign <output_height = 7, output_width = 7> (x, boxes, images) }""", roi_inputs),
    tuned("nms", "nms", """(float[N,B,4] boxes, float[N,C,B] scores) => (int64[?,3] kept)
          <int64[1] most = {200}, float[1] overlap = {0.45}, float[1] least = {0.2}>
          { kept = NonMaxSuppression (boxes, scores, most, overlap, least) }""", nms_inputs),
    tuned("deform_attention", "attention", """(float[N,S,8,32] value, int64[4,2] shapes, int64[4] starts,
          float[N,Q,8,4,4,2] places, float[N,Q,8,4,4] weights) => (float[N,Q,256] y)
          { y = mmdeploy.MMCVMultiScaleDeformableAttention (value, shapes, starts, places, weights) }""",
          attention_inputs),
    tuned("deform_conv", "deform_conv", """(float[N,C,H,W] x, float[M,C,3,3] w, float[N,18,H,W] offsets, float[M] bias,
          float[N,9,H,W] mask) => (float[N,M,H,W] y)
          { y = DeformConv <pads = [1,1,1,1]> (x, w, offsets, bias, mask) }""",
          deform_inputs),
    tuned("bev", "bev_pool", """(float[K,3,4,4] depth, float[K,4,4,C] features, int32[R] a, int32[R] b, int32[R] c,
          int32[I] starts, int32[I] lengths) => (float[1,20,20,C] y)
          { y = mmdeploy.bev_pool_v2 <out_height = 20, out_width = 20> (depth, features, a, b, c, starts, lengths) }""",
          pool_inputs),
    tuned("sparse", "sparse", sparse_model(), sparse_inputs),
]
# fmt: on
