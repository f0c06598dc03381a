"""Workloads of state-space, stereo, flow, driving and point-cloud models. --peer adds the vendors' kernels."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional

from generated import halves
from grid_sample import smooth
from workload import Shape, Tensors, Workload


def scan_inputs(data: Shape, groups: int, states: int, is_gated: bool) -> Tensors:
    batch, channels, length = data
    u, delta, gate, *maps = halves(data, data, data, *[(batch, groups, states, length)] * 2)
    rates, skip, bias = -torch.rand(channels, states) - 0.5, torch.rand(channels), torch.rand(channels) - 3
    return [u, delta, rates, *maps, skip, *[gate] * is_gated, bias]


def selective_scan(u: Tensor, delta: Tensor, rates: Tensor, inputs: Tensor, outputs: Tensor, *rest: Tensor) -> Tensor:
    """By doubling, so that it takes few steps."""
    skip, *gate, bias = rest
    inputs, outputs = (maps.repeat_interleave(len(rates) // maps.shape[1], 1) for maps in (inputs, outputs))
    steps = functional.softplus(delta + bias[:, None])[:, :, None]
    decays, states = torch.exp(steps * rates[..., None]), steps * u[:, :, None] * inputs
    for distance in (1 << bit for bit in range((u.shape[2] - 1).bit_length())):
        states = states + decays * functional.pad(states[..., :-distance], (distance, 0))
        decays = decays * functional.pad(decays[..., :-distance], (distance, 0))
    y = (states * outputs).sum(2) + skip[:, None] * u
    return (y * functional.silu(gate[0]) if gate else y).to(u.dtype)


def scan_workload(name: str, sizes: list[Shape], groups: int, states: int, is_gated: bool, target: float) -> Workload:
    sequences, maps = "float16[?, ?, ?]", "float16[?, ?, ?, ?]"
    return Workload(
        name,
        f"""({sequences} u, {sequences} delta, float[?, ?] A, {maps} B, {maps} C, float[?] D,
             {f"{sequences} z," * is_gated} float[?] bias) => ({sequences} y) {{
            y = mamba_ssm.SelectiveScan <delta_softplus = 1> (u, delta, A, B, C, D, {"z" * is_gated}, bias) }}""",
        lambda data: scan_inputs(data, groups, states, is_gated),
        (sizes[0],),
        selective_scan,
        target,
        {},
        [(other,) for other in sizes[1:]],
        peer_function="peer_selective_scan",
    )


def group_volume(left: Tensor, right: Tensor) -> Tensor:
    left, right = left.unflatten(1, (8, -1)), right.unflatten(1, (8, -1))
    shifted = functional.pad(right, (47, 0)).unfold(-1, right.shape[-1], 1).flip(-2).transpose(3, 4)
    lengths = left.norm(dim=2)[:, :, None] * shifted.norm(dim=2)
    return (left[:, :, :, None] * shifted).sum(2) / (lengths + 1e-5)


def correlation_inputs(shape: Shape) -> Tensors:
    """The flow is smooth, but for noise of a pixel."""
    batch, height, width, channels = shape
    levels = [(batch, (height >> level) * (width >> level) * channels) for level in range(4)]
    places = (smooth((batch,), (height, width)).float() + 1) / 2 * torch.tensor([width - 1, height - 1])
    first, *pyramid = halves(shape, *levels)
    return [first, torch.cat(pyramid, 1), places.permute(0, 3, 1, 2).half().contiguous()]


def local_correlation(first: Tensor, second: Tensor, places: Tensor) -> Tensor:
    """As RAFT does it, from all pairs."""
    batch, height, width, channels = first.shape
    sizes = [(height >> level, width >> level) for level in range(4)]
    shifts = torch.cartesian_prod(*[torch.arange(-4, 5)] * 2)
    centres = places.permute(0, 2, 3, 1).reshape(-1, 1, 1, 2)
    windows = []
    for level, (part, size) in enumerate(
        zip(second.split([h * w * channels for h, w in sizes], 1), sizes, strict=True)
    ):
        pairs = (first.flatten(1, 2) @ part.unflatten(1, (-1, channels)).mT).view(-1, 1, *size)
        x, y = (2 * (centres / 2**level + shifts) + 1).unbind(-1)
        grid = torch.stack([x / size[1] - 1, y / size[0] - 1], -1)
        windows.append(functional.grid_sample(pairs, grid, align_corners=False).view(batch, height, width, -1))
    return torch.stack(windows, 1).permute(0, 1, 4, 2, 3).contiguous()


def aggregation_inputs(sizes: Shape) -> Tensors:
    """Each anchor's points lie close together. One of the six cameras sees them, and sometimes a second."""
    anchors, points, height, width = sizes
    levels = [(height >> level, width >> level) for level in range(4)] * 6
    starts = list(itertools.accumulate((h * w for h, w in levels), initial=0))
    across = 4.8 * torch.rand(anchors, 1, 1) - 0.8 * torch.arange(6)
    centres = torch.stack([across % 4.8, torch.rand(anchors, 1, 1).expand(-1, 1, 6)], -1)
    return [
        *halves((1, starts[-1], 256)),
        torch.tensor(levels, dtype=torch.int32).view(6, 4, 2),
        torch.tensor(starts[:-1], dtype=torch.int32).view(6, 4),
        (centres + 0.03 * torch.randn(1, anchors, points, 6, 2)).half(),
        torch.randn(1, anchors, points * 24, 8).softmax(2).view(1, anchors, points, 6, 4, 8).half(),
    ]


def by_level(features: Tensor, sizes: Tensor, _: Tensor, *rest: Tensor) -> Tensors:
    """PyTorch gets each level as [cameras,C,H,W]."""
    shapes = sizes[0].tolist()
    parts = features.view(6, -1, features.shape[2]).split([height * width for height, width in shapes], 1)
    return [*rest, *(part.mT.unflatten(2, shape).contiguous() for part, shape in zip(parts, shapes, strict=True))]


def deformable_aggregation(locations: Tensor, weights: Tensor, *levels: Tensor) -> Tensor:
    grid = 2 * locations[0].permute(2, 0, 1, 3) - 1
    is_seen = ((locations > 0) & (locations < 1)).all(-1)
    samples = torch.stack([functional.grid_sample(level, grid, align_corners=False) for level in levels], 1)
    shares = (weights * is_seen[..., None, None])[0].permute(2, 3, 4, 0, 1)
    return (samples.unflatten(2, (8, -1)) * shares[:, :, :, None]).sum((0, 1, 5)).flatten(0, 1).T[None].contiguous()


def furthest_points(points: Tensor) -> Tensor:
    distances = torch.full(points.shape[:2], 1e10, dtype=points.dtype)
    chosen = [torch.zeros(len(points), 1, dtype=torch.int64)]
    for _ in range(4095):
        last = points.gather(1, chosen[-1][..., None].expand(-1, 1, 3))
        distances = torch.minimum(distances, (points - last).square().sum(2))
        chosen.append(distances.argmax(1, keepdim=True))
    return torch.cat(chosen, 1).int()


WORKLOADS = [
    scan_workload("selective_scan_vision", [(1, 384, 64000), (1, 380, 60001), (2, 768, 16000)], 4, 1, False, 1.5),
    scan_workload("selective_scan_language", [(1, 1536, 2048), (1, 1500, 2001), (2, 1024, 1800)], 1, 16, True, 1.3),
    Workload(
        "group_volume",
        """(float16[?, ?, ?, ?] left, float16[?, ?, ?, ?] right) => (float16[?, ?, ?, ?, ?] y) {
            y = FFSGWCVolume <max_disp = 48, cv_group = 8> (left, right) }""",
        lambda shape: halves(shape, shape),
        ((1, 224, 176, 176),),
        group_volume,
        2.0,
        {},
        [((1, 216, 135, 239),)],
        peer_function="peer_group_volume",
    ),
    Workload(
        "local_correlation",
        """(float16[?, ?, ?, ?] first, float16[?, ?] second, float16[?, 2, ?, ?] places) => (float16[?, ?, ?, ?, ?] y) {
            y = custom_ops.LocalCorrCudaPyramid <radius = 4, levels = 4> (first, second, places) }""",
        correlation_inputs,
        ((1, 55, 128, 256),),
        local_correlation,
        2.0,
        {},
        [((2, 47, 99, 192),)],
        peer_function="peer_local_correlation",
    ),
    Workload(
        "deformable_aggregation",
        """(float16[?, ?, ?] features, int32[?, ?, 2] sizes, int32[?, ?] starts, float16[?, ?, ?, ?, 2] locations,
            float16[?, ?, ?, ?, ?, ?] weights) => (float16[?, ?, ?] y) {
            y = SparseDrive.DeformableAggregation (features, sizes, starts, locations, weights) }""",
        aggregation_inputs,
        ((900, 13, 64, 176),),
        deformable_aggregation,
        5.0,
        {},
        [((100, 300, 64, 176),), ((1001, 11, 63, 175),)],
        peer_inputs=by_level,
        peer_function="peer_deformable_aggregation",
    ),
    Workload(
        "furthest_points",
        "(float[?, ?, 3] points) => (int32[?, 4096] y) { y = FurthestPointSampling <npoint = 4096> (points) }",
        lambda shape: [torch.randint(2048, shape).float()],  # Their distances are exact, so there is one right result.
        ((1, 16384, 3),),
        furthest_points,
        1.5,
        {},
        [((2, 15001, 3),)],
        synchronises=True,
        peer_function="peer_furthest_points",
    ),
]
