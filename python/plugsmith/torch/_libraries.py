"""What stands in for other libraries' functions during an export. Each has the signature of its original."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from plugsmith._program import Error
from plugsmith.torch import _operators

EXTENSIONS = ("selective_scan_cuda", "causal_conv1d_cuda", "mmcv._ext", "pointnet2_ops._ext")


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
    float32_output: bool = False,
    **_: Any,
) -> Any:
    def grouped(maps: Tensor) -> Tensor:
        if maps.dim() == 2:  # The same at all times, and for each channel its own
            return maps[None, :, :, None].expand(u.shape[0], -1, -1, u.shape[2]).to(u.dtype)
        return (maps if maps.dim() == 4 else maps.unsqueeze(1)).to(u.dtype)

    if A.is_complex():
        raise Error("the selective scan is exported only with a real A")
    gate = None if z is None else z.to(u.dtype)
    inputs = (u, delta.to(u.dtype), A, grouped(B), grouped(C), D, gate, delta_bias)
    result, state = _operators.selective_scan(*inputs, bool(delta_softplus), float32_output)
    return (result, state) if return_last_state else result


def vmamba_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = True,
    oflex: bool = True,
    backend: str | None = None,
) -> Any:
    return selective_scan(u, delta, A, B, C, D, None, delta_bias, delta_softplus, float32_output=bool(oflex))


def is_four_way(
    in_channel_first: bool = True,
    out_channel_first: bool = True,
    one_by_one: bool = False,
    scans: int = 0,
    force_torch: bool = False,
) -> bool:
    return in_channel_first and out_channel_first and not one_by_one and scans == 0


def cross_scan(x: Tensor, *options: Any, **keywords: Any) -> Any:
    """[B,C,H,W] gives [B,4,C,H*W]: by rows, by columns, and each of those backwards."""
    if not is_four_way(*options, **keywords):
        return NotImplemented
    forwards = torch.stack([x.flatten(2), x.transpose(2, 3).flatten(2)], 1)
    return torch.cat([forwards, forwards.flip(3)], 1)


def cross_merge(y: Tensor, *options: Any, **keywords: Any) -> Any:
    """[B,4,C,H,W] gives the sum of the four directions, [B,C,H*W]."""
    if not is_four_way(*options, **keywords):
        return NotImplemented
    by_rows, by_columns = (y[:, way].flatten(2) + y[:, way + 2].flatten(2).flip(2) for way in range(2))
    return by_rows + by_columns.reshape(*y.shape[:1], y.shape[2], y.shape[4], y.shape[3]).transpose(2, 3).flatten(2)


def causal_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, activation: str | None = None
) -> Tensor:
    padded = functional.pad(x, (int(weight.shape[1]) - 1, 0))
    result = functional.conv1d(padded, weight.unsqueeze(1), bias, groups=int(weight.shape[0]))
    return functional.silu(result) if activation else result


def mamba_inner(
    xz: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor | None,
    x_proj_weight: Tensor,
    delta_proj_weight: Tensor,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    A: Tensor,
    B: Tensor | None = None,
    C: Tensor | None = None,
    D: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = True,
) -> Tensor:
    x, gate = xz.chunk(2, 1)
    x = causal_convolution(x, conv1d_weight.squeeze(1), conv1d_bias, activation="silu")
    projected, rank, states = x_proj_weight @ x, int(delta_proj_weight.shape[1]), int(A.shape[1])
    maps = (projected[:, rank : rank + states] if B is None else B, projected[:, -states:] if C is None else C)
    result = selective_scan(x, delta_proj_weight @ projected[:, :rank], A, *maps, D, gate, delta_bias, delta_softplus)
    return functional.linear(result.transpose(1, 2), out_proj_weight, out_proj_bias)


def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    """[B,C,N] at [B,...] give [B,C,...]."""
    flat = indices.flatten(1).long().unsqueeze(1).expand(-1, features.shape[1], -1)
    return features.gather(2, flat).reshape(*features.shape[:2], *indices.shape[1:])


def nearest(k: int, points: Tensor, centres: Tensor | None = None, transposed: bool = False) -> Tensor:
    clouds = [one.transpose(1, 2) if transposed else one for one in (points if centres is None else centres, points)]
    return _operators.squares_between(*clouds).topk(k, largest=False).indices.transpose(1, 2).int()


def three_nearest(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    squares, indices = _operators.squares_between(target, source).topk(3, largest=False)
    return squares.sqrt().to(target.dtype), indices.int()


def voxelization(
    points: Tensor,
    voxel_size: Any,
    coors_range: Any,
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Any:
    """There are always `max_voxels` rows, so that no size depends on the data. Spare ones have the cell -1."""
    least, most, size = (torch.tensor(list(one)) for one in (coors_range[:3], coors_range[3:], voxel_size))
    grid = ((most - least) / size).round()
    places = ((points[:, :3].float() - least) / size).floor()
    is_inside = ((places >= 0) & (places < grid)).int().amin(1) > 0
    x, y, z = places.where(is_inside[:, None], -torch.ones(())).int().unbind(1)
    cells = torch.stack([z, y, x], 1)
    if -1 in (max_points, max_voxels):
        return cells

    width, height = (round((coors_range[axis + 3] - coors_range[axis]) / voxel_size[axis]) for axis in range(2))
    # A last point that is outside fills what is spare, also in an empty cloud.
    points, cells = functional.pad(points, (0, 0, 0, 1)), functional.pad(cells, (0, 0, 0, 1), value=-1)
    z, y, x = cells.unbind(1)
    keys = (z * height + y) * width + x
    ascending, order = keys.sort(stable=True)
    positions = torch.arange(points.shape[0])
    last = positions[-1]
    starts_voxel = (torch.searchsorted(ascending, ascending) == positions) & (ascending >= 0)
    firsts = torch.cat([order.where(starts_voxel, last), last.expand(max_voxels)]).sort(stable=True)[0][:max_voxels]
    begins, ends = (torch.searchsorted(ascending, keys[firsts], right=right) for right in (False, True))
    counts = (ends - begins).clamp(max=max_points) * (firsts < last)
    slots = torch.arange(max_points)
    members = order[(begins[:, None] + slots).minimum(last)].where(slots < counts[:, None], last)
    return points[members], cells[firsts], counts.int()


def scatter_extreme(
    kind: str, src: Tensor, index: Tensor, dim: int = -1, out: None = None, dim_size: Any = None
) -> tuple[Tensor, Tensor]:
    """A place that nothing reaches has 0, and the length of `src` as its position."""
    if out is not None:
        raise Error("torch-scatter's maximum and minimum are exported only without `out`")
    dim, length = dim % src.dim(), src.shape[dim]

    def along(vector: Tensor) -> Tensor:
        return vector.reshape(-1, *[1] * (src.dim() - dim - 1)).expand_as(src)

    index = along(index) if index.dim() == 1 else index.expand_as(src)
    shape = [*src.shape[:dim], index.max() + 1 if dim_size is None else dim_size, *src.shape[dim + 1 :]]
    limits = torch.finfo(src.dtype) if src.is_floating_point() else torch.iinfo(src.dtype)
    best = src.new_full(shape, limits.min if kind == "amax" else limits.max).scatter_reduce(dim, index, src, kind)
    positions = along(torch.arange(length, device=src.device)).where(src == best.gather(dim, index), length)
    positions = (index.new_zeros(shape) + length).scatter_reduce(dim, index, positions, "amin")
    return best.where(positions < length, torch.zeros_like(best)), positions


def segment_csr(src: Tensor, indptr: Tensor, out: None = None, reduce: str = "sum") -> Any:
    if out is not None or indptr.dim() != 1:
        raise Error("segment_csr is exported only for a vector of offsets, and without `out`")
    return _operators.segment_csr(src, indptr, "sum" if reduce == "add" else reduce)


TENSOR_SPLIT = torch.tensor_split


def tensor_split(x: Tensor, indices: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """transformers' state-space layers split at a computed index, for which TorchScript writes an invalid Tile."""
    if not isinstance(indices, list | tuple):
        return tuple(TENSOR_SPLIT(x, indices, dim))
    before = [slice(None)] * (dim % x.dim())
    return tuple(x[(*before, slice(*ends))] for ends in zip([0, *indices], [*indices, None], strict=True))


POINTS: dict[str, Callable[..., Any]] = {
    "grouping_operation": gather_points,
    "three_nn": three_nearest,
    "three_interpolate": lambda features, indices, weight: (gather_points(features, indices) * weight[:, None]).sum(-1),
}

REPLACEMENTS: dict[str, dict[str, Callable[..., Any]]] = {
    r"mamba_ssm\.ops\.selective_scan_interface": {
        "selective_scan_fn": selective_scan,
        "selective_scan_ref": selective_scan,
        "mamba_inner_fn": mamba_inner,
    },
    r"transformers\.models\..*": {"mamba_selective_scan": selective_scan},
    r"causal_conv1d\.causal_conv1d_interface": {"causal_conv1d_fn": causal_convolution},
    r"(.*\.)?(csms6s|vmamba)": {"selective_scan_fn": vmamba_scan},
    r"(.*\.)?(csm_triton|vmamba)": {"cross_scan_fn": cross_scan, "cross_merge_fn": cross_merge},
    r"mmcv\.ops": {
        "furthest_point_sample": lambda points, count: _operators.furthest_points(points, int(count), False),
        "ball_query": lambda least, radius, count, *clouds: _operators.ball_query(*clouds, least, radius, count),
        "gather_points": gather_points,
        "knn": nearest,
        **POINTS,
    },
    r"mmcv\.ops\.voxelize": {"voxelization": voxelization},
    r"(.*\.)?pointnet2_utils": {
        "furthest_point_sample": lambda points, count: _operators.furthest_points(points, int(count), True),
        "ball_query": lambda radius, count, points, centres: _operators.ball_query(points, centres, 0.0, radius, count),
        "gather_operation": gather_points,
        **POINTS,
    },
    r"torch_scatter": {
        "scatter_max": functools.partial(scatter_extreme, "amax"),
        "scatter_min": functools.partial(scatter_extreme, "amin"),
        "segment_csr": segment_csr,
    },
    r".*\.mmdet3d_plugin\.ops": {"deformable_aggregation_function": _operators.deformable_aggregation},
}
"""By a pattern for the name of the module that has them. With NotImplemented, one leaves a call to its original."""


def either(replacement: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original, updated=())  # PyTorch asks its own functions for their names.
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = replacement(*arguments, **keywords)
        return original(*arguments, **keywords) if result is NotImplemented else result

    return call


@contextlib.contextmanager
def replaced(model: Any) -> Iterator[bool]:
    """Also under the names that other modules and the model's layers have given them. Says whether there were any."""
    namespaces = {
        name: vars(module) for name, module in list(sys.modules.items()) if isinstance(module, types.ModuleType)
    }
    by_identity = {
        id(namespace[name]): replacement
        for pattern, functions in REPLACEMENTS.items()
        for module, namespace in namespaces.items()
        if re.fullmatch(pattern, module)
        for name, replacement in functions.items()
        if callable(namespace.get(name))
    }
    by_identity |= {id(TENSOR_SPLIT): tensor_split} if by_identity else {}
    namespaces.pop(__name__)
    layers = [layer.__dict__ for layer in model.modules()] if isinstance(model, torch.nn.Module) else []
    originals = [
        (namespace, name, value)
        for namespace in (*namespaces.values(), *layers)
        for name, value in list(namespace.items())
        if id(value) in by_identity
    ]
    try:
        for namespace, name, value in originals:
            namespace[name] = either(by_identity[id(value)], value)
        yield bool(originals)
    finally:
        for namespace, name, value in originals:
            namespace[name] = value


class AbsentExtension(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: Any, **__: Any) -> None:
            raise Error(f"{self.__name__}.{name} is not installed, and plugsmith has nothing to put in its place")

        return refuse


def stub_extensions() -> None:
    """Lets mamba-ssm, causal-conv1d, mmcv and pointnet2 be imported without their compiled parts. Call it first."""
    for name in EXTENSIONS:
        package = importlib.util.find_spec(name.partition(".")[0]) if name not in sys.modules else None
        folders = package.submodule_search_locations if package and "." in name else None
        if name not in sys.modules and importlib.machinery.PathFinder.find_spec(name, folders) is None:
            sys.modules[name] = AbsentExtension(name)
            sys.modules[name].__spec__ = importlib.machinery.ModuleSpec(name, None)
