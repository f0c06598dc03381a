"""The workloads of the tuned deformable convolution."""

from typing import Any

import torch
import torchvision

from workload import Shape, Tensors, Workload


def by_torchvision(x: torch.Tensor, weights: torch.Tensor, offsets: torch.Tensor, mask: torch.Tensor) -> Any:
    return torchvision.ops.deform_conv2d(x, offsets, weights, padding=1, mask=mask)


def workload(
    name: str,
    shapes: list[Shape],
    target: float,
    recorded_us: dict[str, float],
    dtype: torch.dtype = torch.float16,
    groups: int = 1,
    offset_groups: int = 1,
) -> Workload:
    """A 3x3 window with a mask, and as many outputs as channels. The first shape has the target."""

    def make_inputs(shape: Shape) -> Tensors:
        batch, channels, *size = shape
        weights = (channels, channels // groups, 3, 3)
        per_tap = [(batch, values * 9 * offset_groups, *size) for values in (2, 1)]
        return [torch.randn(own, dtype=dtype) for own in (shape, weights, *per_tap)]

    tensor = f"{'float16' if dtype == torch.float16 else 'float'}[?, ?, ?, ?]"
    return Workload(
        name,
        f"""({tensor} x, {tensor} weights, {tensor} offsets, {tensor} mask) => ({tensor} y) {{
            y = DeformConv <pads = [1, 1, 1, 1], group = {groups}, offset_group = {offset_groups}>
                (x, weights, offsets, "", mask) }}""",
        make_inputs,
        (shapes[0],),
        by_torchvision,
        target,
        recorded_us,
        [(shape,) for shape in shapes[1:]],
    )


def aggregation_inputs(shape: Shape) -> Tensors:
    taps = (*shape[:3], GROUPS, 9)
    tensors = [torch.randn(shape), torch.randn(*taps, 2), torch.randn(taps).softmax(-1)]
    return [tensor.flatten(3).half() for tensor in tensors]


def by_grid_sample(x: torch.Tensor, offsets: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    batch, height, width, _ = x.shape
    steps = torch.arange(9, device=x.device)
    columns = torch.arange(width, device=x.device).view(-1, 1, 1) + steps // 3 - 1
    rows = torch.arange(height, device=x.device).view(-1, 1, 1, 1) + steps % 3 - 1
    across, down = offsets.view(batch, height, width, GROUPS, 9, 2).unbind(-1)
    grid = torch.stack([(2 * (columns + across) + 1) / width - 1, (2 * (rows + down) + 1) / height - 1], -1)
    planes = x.permute(0, 3, 1, 2).reshape(batch * GROUPS, -1, height, width)
    grid = grid.permute(0, 3, 1, 2, 4, 5).reshape(batch * GROUPS, -1, 9, 2)
    weights = mask.view(batch, -1, GROUPS, 9).transpose(1, 2).reshape(batch * GROUPS, 1, -1, 9)
    sums = (torch.nn.functional.grid_sample(planes, grid, align_corners=False) * weights).sum(-1)
    return sums.view(batch, -1, height, width).permute(0, 2, 3, 1).contiguous()


GROUPS = 4
LAYERS: list[Shape] = [(6, 256, 58, 100), (5, 250, 61, 97), (6, 256, 64, 112), (6, 512, 29, 50), (2, 128, 100, 168)]

# Only the first has a target of its own. The others should not lose.
WORKLOADS = [
    workload("deform_conv", LAYERS, 1.8, {"eager": 199}),
    workload("deform_conv_f32", LAYERS[:1], 1.0, {}, torch.float32),
    workload("deform_conv_narrow", [(1, 64, 128, 128), (4, 32, 128, 128), (4, 16, 128, 128)], 1.0, {}),
    workload("deform_conv_groups", [(2, 512, 50, 84)], 1.0, {}, groups=32),
    workload("deform_conv_offset_groups", [(5, 64, 180, 320)], 1.0, {}, offset_groups=8),
    Workload(
        "dcn_v3",
        f"""(float16[?, ?, ?, ?] x, float16[?, ?, ?, ?] offsets, float16[?, ?, ?, ?] mask) => (float16[?, ?, ?, ?] y) {{
            y = TRTDCNv3 <kernel_h = 3, kernel_w = 3, pad_h = 1, pad_w = 1, group = {GROUPS}> (x, offsets, mask) }}""",
        aggregation_inputs,
        ((1, 200, 304, 64),),
        by_grid_sample,
        1.0,
        {},
    ),
]
