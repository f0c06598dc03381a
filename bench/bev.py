"""The workloads of BEV pooling and pillar scatter."""

import math

import torch

from workload import Shape, Tensors, Workload

SIDE = 200
CANVAS = (496, 432)
POOL = f"""(float16[?,?,?,?] depth, float16[?,?,?,?] features, int32[?] at_depth, int32[?] at_feature, int32[?] cells,
    int32[?] starts, int32[?] lengths) => (float16[1,{SIDE},{SIDE},?] y) {{
    y = BEVPoolV2TRT <out_height = {SIDE}, out_width = {SIDE}> (depth, features, at_depth, at_feature, cells, starts,
        lengths) }}"""
SCATTER = f"""(float16[?,?,?] features, int32[?,?,4] coords, int32[?] count) => (float16[?,?,?,?] y) {{
    y = PillarScatterPlugin <dense_shape = {list(CANVAS)}> (features, coords, count) }}"""


def pool_inputs(shape: Shape, at_depth: torch.Tensor, cells: torch.Tensor) -> Tensors:
    """`shape` is cameras, depths, height, width and channels. `cells` are sorted."""
    cameras, depths, height, width, channels = shape
    at_feature = at_depth // (depths * height * width) * height * width + at_depth % (height * width)
    lengths = cells.unique_consecutive(return_counts=True)[1]
    return [
        torch.rand(shape[:4], dtype=torch.float16),
        torch.randn(cameras, height, width, channels, dtype=torch.float16),
        *(indices.int() for indices in (at_depth, at_feature, cells, lengths.cumsum(0) - lengths, lengths)),
    ]


def at_random(shape: Shape, points: int, intervals: int) -> Tensors:
    cells = torch.randperm(SIDE * SIDE)[torch.randint(intervals, (points,))]
    return pool_inputs(shape, torch.randperm(math.prod(shape[:4]))[:points], cells.sort()[0])


def from_cameras(shape: Shape) -> Tensors:
    """A ring of cameras that look out over 102.4 m of ground. A cell has from one point to more than a thousand."""
    cameras, depths, height, width, _ = shape
    yaw, ahead, up, right = torch.meshgrid(
        torch.arange(cameras) * 2 * math.pi / cameras,
        1 + torch.arange(depths) / 2,
        torch.linspace(-0.235, 0.235, height),
        torch.linspace(-0.65, 0.65, width),
        indexing="ij",
    )
    ground = torch.view_as_real(torch.complex(ahead + 1, ahead * right) * torch.exp(1j * yaw))
    x, y = ((ground / 102.4 + 0.5) * SIDE).floor().long().unbind(-1)
    seen = (x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE) & ((ahead * up).abs() < 2)
    cells, order = (y * SIDE + x)[seen].sort(stable=True)
    return pool_inputs(shape, seen.flatten().nonzero()[order, 0], cells)


def pool(
    depth: torch.Tensor, features: torch.Tensor, at_depth: torch.Tensor, at_feature: torch.Tensor, cells: torch.Tensor
) -> torch.Tensor:
    wide = torch.promote_types(depth.dtype, torch.float32)
    terms = depth.flatten()[at_depth, None].to(wide) * features.flatten(0, 2)[at_feature].to(wide)
    sums = torch.zeros(SIDE * SIDE, features.shape[-1], dtype=wide).index_add_(0, cells, terms)
    return sums.to(depth.dtype).view(1, SIDE, SIDE, -1)


def pillars(shape: Shape, filled: int) -> Tensors:
    cells = torch.randperm(math.prod(CANVAS))[: shape[1]]
    coords = torch.stack([0 * cells, 0 * cells, cells // CANVAS[1], cells % CANVAS[1]], 1)
    return [torch.randn(shape, dtype=torch.float16), coords[None].int(), torch.tensor([filled]).int()]


def filled_pillars(features: torch.Tensor, coords: torch.Tensor, count: torch.Tensor) -> Tensors:
    return [features[0, :count], (coords[0, :count, 2] * CANVAS[1] + coords[0, :count, 3]).long()]


def scatter(features: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
    canvas = torch.zeros(features.shape[1], math.prod(CANVAS), dtype=features.dtype)
    return canvas.index_copy_(1, cells, features.t()).view(1, -1, *CANVAS)


FRUSTUM = (6, 160, 32, 88, 128)

WORKLOADS = [
    Workload(
        "bev_pool",
        POOL,
        at_random,
        (FRUSTUM, 700_000, 29_351),
        pool,
        4.3,
        {"eager": 1672, "compile": 186},
        [((6, 159, 31, 89, 127), 701_003, 28_001), ((7, 118, 33, 90, 112), 810_000, 33_000)],
        peer_inputs=lambda *inputs: list(inputs[:5]),
    ),
    Workload(
        "bev_pool_cameras", POOL, from_cameras, (FRUSTUM,), pool, 3.2, {}, peer_inputs=lambda *inputs: list(inputs[:5])
    ),
    Workload(
        "pillar_scatter",
        SCATTER,
        pillars,
        ((1, 40_000, 64), 12_000),
        scatter,
        1.0,
        {},
        [((1, 39_999, 63), 30_000)],
        peer_inputs=filled_pillars,
    ),
]
