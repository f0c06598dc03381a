"""The workloads of the tuned GridSample."""

import ctypes
from collections.abc import Callable, Sequence

import torch

from workload import Shape, Workload


def identity_grid(size: Sequence[int]) -> torch.Tensor:
    """[*size, len(size)], with x first."""
    coordinates = torch.cartesian_prod(*(torch.linspace(-1, 1, extent) for extent in size))
    return coordinates.flip(-1).reshape(*size, len(size))


def smooth(data: Shape, pixels: Shape) -> torch.Tensor:
    return identity_grid(pixels) + 0.02 * torch.randn(data[0], *pixels, len(pixels))


def uniform(data: Shape, pixels: Shape) -> torch.Tensor:
    return torch.empty(data[0], *pixels, len(pixels)).uniform_(-1, 1)


def windows(data: Shape, pixels: Shape) -> torch.Tensor:
    """RAFT's lookup: image i is read in a window around texel i. As in RAFT, x varies along the window's first axis."""
    batch, _, height, width = data
    centres = smooth(data[1:], (height, width)).reshape(-1, 2)[torch.arange(batch) % (height * width)]
    steps = torch.cartesian_prod(*(torch.arange(extent) - extent // 2 for extent in pixels)).reshape(*pixels, 2)
    return centres[:, None, None] + steps * 2 / torch.tensor([width - 1, height - 1])


def workload(
    name: str,
    dtype: torch.dtype,
    grid: Callable[[Shape, Shape], torch.Tensor],
    sizes: list[tuple[Shape, Shape]],
    target: float,
    recorded_us: dict[str, float],
) -> Workload:
    """Each of `sizes` is the data's shape and the output's pixels. The first has the target."""
    tensor = f"{'float16' if dtype == torch.float16 else 'float'}[{', '.join('?' * len(sizes[0][0]))}]"
    aligned = grid is windows
    return Workload(
        name,
        f"""({tensor} x, {tensor} grid) => ({tensor} y) {{
            y = GridSample <mode = "linear", align_corners = {int(aligned)}> (x, grid) }}""",
        lambda data, pixels: [torch.randn(data, dtype=dtype), grid(data, pixels).to(dtype)],
        sizes[0],
        lambda data, places: torch.nn.functional.grid_sample(data, places, align_corners=aligned),
        target,
        recorded_us,
        list(sizes[1:]),
        peer_function="peer_grid_sample",
        peer_sizes=lambda x, _, y: [
            x.ndim,
            *((ctypes.c_int64 * x.ndim)(*tensor.shape) for tensor in (x, y)),
            x.element_size(),
            aligned,
        ],
    )


PLANES: list[tuple[Shape, Shape]] = [((1, 512, 128, 128), (200, 200)), ((1, 501, 127, 131), (199, 203))]
VOLUMES = [(4, 32, 16, 64, 64), (4, 31, 17, 63, 65), (3, 40, 20, 56, 72), (5, 24, 15, 66, 60)]

WORKLOADS = [
    workload(
        "grid_sample_smooth",
        torch.float16,
        smooth,
        [*PLANES, ((1, 576, 144, 144), (200, 200)), ((2, 200, 111, 150), (180, 225))],
        5.3,
        {"eager": 223, "compile": 156},
    ),
    workload(
        "grid_sample_random",
        torch.float16,
        uniform,
        [*PLANES, ((1, 448, 176, 176), (224, 224))],
        6.0,
        {"eager": 326, "compile": 201},
    ),
    workload(
        "grid_sample_5d",
        torch.float16,
        smooth,
        [(shape, shape[2:]) for shape in VOLUMES],
        1.7,
        {"eager": 55, "compile": 55},
    ),
    workload(
        "grid_sample_raft",
        torch.float32,
        windows,
        [((7040, 1, 55, 128), (9, 9)), ((6985, 1, 55, 127), (9, 9)), ((8160, 1, 60, 136), (7, 7))],
        1.0,
        {"eager": 13, "compile": 13},
    ),
]
