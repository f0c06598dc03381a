"""The workloads of the tuned deformable attention."""

import functools
import itertools

import torch

from grid_sample import smooth
from harness import Run
from workload import Shape, Tensors, Workload


def make_inputs(dtype: torch.dtype, sizes: Shape) -> Tensors:
    """`sizes` are the first level's height and width, the batch, and the queries: 0 for an encoder's, one per texel."""
    height, width, batch, queries = sizes
    levels = [(-(-height >> level), -(-width >> level)) for level in range(4)]
    starts = list(itertools.accumulate((h * w for h, w in levels), initial=0))
    shapes = torch.tensor(levels, dtype=torch.int32)
    texels = torch.cat([(smooth((1,), level).reshape(-1, 2) + 1) / 2 for level in levels])
    centres = torch.rand(queries, 2) if queries else texels
    offsets = 2 * torch.randn(batch, len(centres), 8, 4, 4, 2) / shapes.flip(1).view(4, 1, 2)
    return [
        torch.randn(batch, starts[-1], 8, 32, dtype=dtype),
        shapes,
        torch.tensor(starts[:-1], dtype=torch.int32),
        (centres.view(-1, 1, 1, 1, 2) + offsets).to(dtype),
        torch.randn(batch, len(centres), 8, 16).softmax(-1).unflatten(-1, (4, 4)).to(dtype),
    ]


def by_level(value: torch.Tensor, shapes: torch.Tensor, _: torch.Tensor, *rest: torch.Tensor) -> Tensors:
    """PyTorch needs the levels' sizes on the host, so it gets each level as a view [N,H,W,M,D]."""
    sizes = shapes.tolist()
    parts = value.split([height * width for height, width in sizes], 1)
    return [*rest, *(part.unflatten(1, size) for part, size in zip(parts, sizes, strict=True))]


def in_pytorch(locations: torch.Tensor, weights: torch.Tensor, *levels: torch.Tensor) -> torch.Tensor:
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    samples = [
        torch.nn.functional.grid_sample(level.permute(0, 3, 4, 1, 2).flatten(0, 1), grid, align_corners=False)
        for level, grid in zip(levels, grids.unbind(2), strict=True)
    ]
    sums = (torch.cat(samples, -1) * weights.transpose(1, 2).flatten(0, 1).flatten(-2)[:, None]).sum(-1)
    return sums.reshape(len(weights), -1, weights.shape[1]).transpose(1, 2).contiguous()


def by_deformops(value: torch.Tensor, shapes: torch.Tensor, starts: torch.Tensor, *rest: torch.Tensor) -> Run:
    from deformops.registry import msda

    return functools.partial(msda, value, shapes.long(), starts.long(), *rest, method="linear")


def workload(
    name: str, dtype: torch.dtype, sizes: list[Shape], targets: tuple[float, float], recorded_us: Shape
) -> Workload:
    """`targets` are over deformops, and over any other peer."""
    element = "float16" if dtype == torch.float16 else "float"
    return Workload(
        name,
        f"""({element}[?, ?, ?, ?] value, int32[?, 2] shapes, int32[?] starts, {element}[?, ?, ?, ?, ?, 2] locations,
             {element}[?, ?, ?, ?, ?] weights) => ({element}[?, ?, ?] y) {{
            y = MMCVMultiScaleDeformableAttention (value, shapes, starts, locations, weights) }}""",
        lambda own: make_inputs(dtype, own),
        (sizes[0],),
        in_pytorch,
        targets[0],
        dict(zip(("eager", "compile", "nvidia"), recorded_us, strict=True)),
        [(other,) for other in sizes[1:]],
        peer_inputs=by_level,
        packages={"deformops": by_deformops},
        peer_targets=dict.fromkeys(("eager", "compile", "nvidia"), targets[1]),
        peer_function="peer_attention",
        peer_sizes=lambda value, *rest: [
            *value.shape,
            *(rest[3].shape[axis] for axis in (3, 1, 4)),
            value.element_size(),
        ],
    )


ENCODERS: list[Shape] = [(100, 137, 1, 0), (100, 167, 1, 0), (67, 93, 2, 0)]
DECODERS: list[Shape] = [(100, 137, 1, 900), (100, 167, 1, 1001), (67, 93, 2, 499)]

WORKLOADS = [
    workload("attention_encoder_f16", torch.float16, ENCODERS, (2.7, 5.0), (2686, 1615, 280)),
    workload("attention_decoder_f16", torch.float16, DECODERS, (1.8, 1.8), (181, 112, 26)),
    workload("attention_encoder_f32", torch.float32, ENCODERS, (2.0, 2.5), (2357, 2578, 273)),
]
