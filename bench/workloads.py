"""What bench/run.py times: each workload's inputs, its ONNX node, its PyTorch equivalent and its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import onnx
import torch

Shape = tuple[int, ...]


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


@dataclass(frozen=True)
class GridSample:
    name: str
    dtype: torch.dtype
    data: Shape
    pixels: Shape
    grid: Callable[[Shape, Shape], torch.Tensor]
    target: float
    """How many times faster than the fastest peer plugsmith should be."""
    recorded_us: dict[str, float]
    """The peers' times on an H100, which stand in there for a peer that cannot run."""
    align_corners: bool = False

    def inputs(self) -> list[torch.Tensor]:
        return [torch.randn(self.data, dtype=self.dtype), self.grid(self.data, self.pixels).to(self.dtype)]

    def node(self, inputs: Sequence[str], output: str) -> onnx.NodeProto:
        return onnx.helper.make_node(
            "GridSample", inputs, [output], mode="linear", align_corners=int(self.align_corners)
        )

    def in_pytorch(self, data: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.grid_sample(data, grid, align_corners=self.align_corners)

    def at(self, data: Shape, pixels: Shape) -> "GridSample":
        """A nearby shape, where the target should hold within 20%."""
        name = f"{self.name}@{'x'.join(map(str, data))}"
        return replace(self, name=name, data=data, pixels=pixels, target=0.8 * self.target, recorded_us={})


SMOOTH = GridSample(
    "grid_sample_smooth", torch.float16, (1, 512, 128, 128), (200, 200), smooth, 3.2, {"eager": 223, "compile": 156}
)
RANDOM = replace(
    SMOOTH, name="grid_sample_random", grid=uniform, target=3.0, recorded_us={"eager": 326, "compile": 201}
)
VOLUME = GridSample(
    "grid_sample_5d", torch.float16, (4, 32, 16, 64, 64), (16, 64, 64), smooth, 1.6, {"eager": 55, "compile": 55}
)
RAFT = GridSample(
    "grid_sample_raft", torch.float32, (7040, 1, 55, 128), (9, 9), windows, 1.0, {"eager": 13, "compile": 13}, True
)

WORKLOADS = [SMOOTH, RANDOM, VOLUME, RAFT]

NEARBY = [
    SMOOTH.at((1, 501, 127, 131), (199, 203)),
    SMOOTH.at((1, 576, 144, 144), (200, 200)),
    SMOOTH.at((2, 200, 111, 150), (180, 225)),
    RANDOM.at((1, 501, 127, 131), (199, 203)),
    RANDOM.at((1, 448, 176, 176), (224, 224)),
    VOLUME.at((4, 31, 17, 63, 65), (17, 63, 65)),
    VOLUME.at((3, 40, 20, 56, 72), (20, 56, 72)),
    VOLUME.at((5, 24, 15, 66, 60), (15, 66, 60)),
    RAFT.at((6985, 1, 55, 127), (9, 9)),
    RAFT.at((8160, 1, 60, 136), (7, 7)),
]
