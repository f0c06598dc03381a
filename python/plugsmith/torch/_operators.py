"""Operators that become one node each. Their bodies are plain PyTorch, for the trace and the comparison to run on."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from plugsmith.torch._nodes import Translation, Writer


def define(schema: str, body: Any, fake: Any) -> Any:
    name = schema.partition("(")[0]
    torch.library.custom_op(f"plugsmith::{name}", body, mutates_args=(), schema=schema[len(name) :]).register_fake(fake)
    return getattr(torch.ops.plugsmith, name)


def run_scan(
    u: Tensor, delta: Tensor, rates: Tensor, into: Tensor, out_of: Tensor, *optional: Any
) -> tuple[Tensor, Tensor]:
    skip, gate, bias, softplus, float32_output = optional
    steps = delta.float() if bias is None else delta.float() + bias[:, None]
    steps = functional.softplus(steps) if softplus else steps
    into, out_of = (maps.float().repeat_interleave(u.shape[1] // maps.shape[1], 1) for maps in (into, out_of))
    state, result = steps.new_zeros(*u.shape[:2], rates.shape[1]), torch.zeros_like(steps)
    for at in range(u.shape[2]):
        step = steps[..., at, None]
        state = (step * rates).exp() * state + step * u[..., at, None] * into[..., at]
        result[..., at] = (state * out_of[..., at]).sum(-1)
    result = result if skip is None else result + skip[:, None] * u
    result = result if gate is None else result * functional.silu(gate.float())
    return (result if float32_output else result.to(u.dtype)).contiguous(), state


selective_scan = define(
    "selective_scan(Tensor u, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor? D, Tensor? z, Tensor? bias,"
    " bool softplus, bool float32_output) -> (Tensor, Tensor)",
    run_scan,
    lambda u, _, rates, *rest: (
        u.new_empty(u.shape, dtype=torch.float32 if rest[-1] else u.dtype),
        u.new_empty((*u.shape[:2], rates.shape[1]), dtype=torch.float32),
    ),
)


def squares_between(centres: Tensor, points: Tensor) -> Tensor:
    """[B,M,3] and [B,N,3] give [B,M,N]."""
    gaps = centres.float().unsqueeze(2) - points.float().unsqueeze(1)
    return (gaps * gaps).sum(-1)


def run_sampling(points: Tensor, samples: int, skips_origin: bool) -> Tensor:
    indices = points.new_zeros((len(points), samples), dtype=torch.int64)
    distances = points.new_full(points.shape[:2], 1e10, dtype=torch.float32)
    distances[(points.float().square().sum(-1) <= 1e-3) & skips_origin] = -1
    for sample in range(1, samples):
        chosen = points[torch.arange(len(points)), indices[:, sample - 1], None]
        distances = distances.fmin(squares_between(chosen, points)[:, 0])
        indices[:, sample] = distances.argmax(1)
    return indices.int()


furthest_points = define(
    "furthest_points(Tensor points, int samples, bool skips_origin) -> Tensor",
    run_sampling,
    lambda points, samples, _: points.new_empty((points.shape[0], samples), dtype=torch.int32),
)


def run_query(points: Tensor, centres: Tensor, least: float, radius: float, samples: int) -> Tensor:
    squares, count = squares_between(centres, points), points.shape[1]
    hits = (squares == 0) | ((squares >= least * least) & (squares < radius * radius))
    order = torch.arange(count, device=points.device).where(hits, count).sort().values
    indices = functional.pad(order, (0, samples), value=count)[..., :samples]
    return indices.where(indices < count, indices[..., :1] % count).int()


ball_query = define(
    "ball_query(Tensor points, Tensor centres, float least, float radius, int samples) -> Tensor",
    run_query,
    lambda _, centres, *rest: centres.new_empty((*centres.shape[:2], rest[-1]), dtype=torch.int32),
)


def run_segments(rows: Tensor, offsets: Tensor, reduce: str) -> Tensor:
    result = torch.segment_reduce(rows.double(), reduce, offsets=offsets, unsafe=True).to(rows.dtype)
    result[offsets[1:] == offsets[:-1]] = 0
    return result


segment_csr = define(
    "segment_csr(Tensor rows, Tensor offsets, str reduce) -> Tensor",
    run_segments,
    lambda rows, offsets, _: rows.new_empty((offsets.shape[0] - 1, *rows.shape[1:])),
)


def sample_level(features: Tensor, start: int, size: list[int], locations: Tensor) -> Tensor:
    """Features [N,S,C] at locations [N,Q,P,2], which run from 0 to 1, give [N,Q,P,C]."""
    image = features[:, start : start + size[0] * size[1]].transpose(1, 2).unflatten(2, size)
    return functional.grid_sample(image.float(), 2 * locations.float() - 1, align_corners=False).permute(0, 2, 3, 1)


def run_aggregation(features: Tensor, sizes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    is_seen = ((locations > 0) & (locations < 1)).all(-1, keepdim=True)
    weights = (weights * is_seen[..., None]).repeat_interleave(features.shape[2] // weights.shape[5], -1)
    terms = [
        sample_level(features, int(start), sizes[camera, level].tolist(), locations[..., camera, :])
        * weights[..., camera, level, :]
        for camera, levels in enumerate(starts)
        for level, start in enumerate(levels)
    ]
    return torch.stack(terms).sum((0, 3)).to(features.dtype)


deformable_aggregation = define(
    "deformable_aggregation(Tensor features, Tensor sizes, Tensor starts, Tensor locations, Tensor weights) -> Tensor",
    run_aggregation,
    lambda features, *rest: features.new_empty((*rest[-1].shape[:2], features.shape[2])),
)


def scan_node(graph: Writer, *arguments: Any) -> list[Any]:
    *tensors, softplus, float32_output = arguments
    flags = {"delta_softplus": softplus, "out_float": float32_output}
    attributes = {name: int(graph.constant(flag, name)) for name, flag in flags.items()}
    return graph.node("mamba_ssm::SelectiveScan", [graph.tensors(one)[0] for one in tensors], attributes, 2)


def node_of(name: str, tensors: int, **kinds: type) -> Translation:
    """The operator's arguments are so many tensors, and then those attributes."""

    def translate(graph: Writer, *arguments: Any) -> list[Any]:
        given = zip(kinds.items(), arguments[tensors:], strict=True)
        attributes = {key: kind(graph.constant(one, f"{name}'s {key}")) for (key, kind), one in given}
        return graph.node(name, arguments[:tensors], attributes)

    return translate


TRANSLATIONS = {
    "plugsmith::selective_scan": scan_node,
    "plugsmith::furthest_points": node_of("mmcv::FurthestPointSampling", 1, npoint=int, skips_origin=int),
    "plugsmith::ball_query": node_of("mmcv::BallQuery", 2, min_radius=float, radius=float, nsample=int),
    "plugsmith::segment_csr": node_of("autoware::SegmentCSR", 2, reduce=str),
    "plugsmith::deformable_aggregation": node_of("SparseDrive::DeformableAggregation", 5),
}
