"""Whole models for the engine benchmark, at their real sizes and with random weights."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

import plugsmith.torch

Network = tuple[nn.Module, tuple[Tensor, ...]]


class Composed(nn.Module):  # type: ignore[misc]
    """A function of some layers, and then of the inputs."""

    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*self.layers, *inputs)


def block(inputs: int, outputs: int, size: int = 3) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, padding=size // 2), nn.BatchNorm2d(outputs), nn.ReLU())


def segnet() -> Network:
    def forward(encoder: Any, decoder: Any, x: Tensor) -> Tensor:
        pooled = []
        for stage in encoder:
            x = stage(x)
            size = x.shape[2:]
            x, places = functional.max_pool2d(x, 2, return_indices=True)
            pooled.append((places, size))
        for stage in decoder:
            places, size = pooled.pop()
            x = stage(functional.max_unpool2d(x, places, 2, output_size=size))
        return x

    def stages(all_widths: list[list[int]]) -> nn.Module:
        return nn.ModuleList(nn.Sequential(*itertools.starmap(block, itertools.pairwise(one))) for one in all_widths)

    down = [[3, 64, 64], [64, 128, 128], [128, 256, 256, 256], [256, 512, 512, 512], [512] * 4]
    up = [widths[::-1] for widths in down[:0:-1]] + [[64, 64, 12]]
    return Composed(forward, stages(down), stages(up)), (torch.rand(4, 3, 352, 480),)


def lama() -> Network:
    def unit(narrow: Any, mix: Any, widen: Any, x: Tensor) -> Tensor:
        y = narrow(x)
        spectrum = torch.fft.rfftn(y, dim=(-2, -1), norm="ortho")
        parts = mix(torch.stack((spectrum.real, spectrum.imag), dim=2).flatten(1, 2)).unflatten(1, (-1, 2))
        back = torch.fft.irfftn(torch.complex(parts[:, :, 0], parts[:, :, 1]), y.shape[2:], (-2, -1), "ortho")
        return x + widen(y + back)

    units = [Composed(unit, block(384, 192, 1), block(384, 384, 1), nn.Conv2d(192, 384, 1)) for _ in range(6)]
    return nn.Sequential(block(8, 384), *units, block(384, 8)), (torch.rand(4, 8, 64, 64),)


def dcn_stage() -> Network:
    from torchvision.ops import DeformConv2d

    def bottleneck(narrow: Any, predict: Any, deform: Any, norm: Any, widen: Any, x: Tensor) -> Tensor:
        y = narrow(x)
        offsets, mask = predict(y).split([18, 9], 1)
        return functional.relu(x + widen(functional.relu(norm(deform(y, offsets, mask.sigmoid())))))

    def layers() -> list[nn.Module]:
        deform = DeformConv2d(256, 256, 3, padding=1, bias=False)
        return [
            block(1024, 256, 1),
            nn.Conv2d(256, 27, 3, padding=1),
            deform,
            nn.BatchNorm2d(256),
            nn.Conv2d(256, 1024, 1),
        ]

    bottlenecks = [Composed(bottleneck, *layers()) for _ in range(6)]
    return nn.Sequential(block(8, 1024, 1), *bottlenecks, block(1024, 8, 1)), (torch.rand(6, 8, 58, 100),)


def warp3d() -> Network:
    identity = functional.affine_grid(torch.eye(3, 4)[None], [1, 1, 16, 64, 64], align_corners=False)

    def forward(before: Any, flow: Any, after: Any, x: Tensor) -> Tensor:
        y = before(x).relu()
        return after(functional.grid_sample(y, identity + 0.05 * flow(y).permute(0, 2, 3, 4, 1), align_corners=False))

    layers = [nn.Conv3d(inputs, outputs, 3, padding=1) for inputs, outputs in ((8, 32), (32, 3), (32, 8))]
    return Composed(forward, *layers), (torch.rand(4, 8, 16, 64, 64),)


def detections(detector: Any, image: Tensor) -> tuple[Tensor, Tensor]:
    found = detector(image)
    return found.logits, found.pred_boxes


def calibrated(detector: nn.Module, image: Tensor) -> Network:
    """Gives each batch norm the statistics of its input. Else random weights take the activations out of float16's
    range."""

    def measure(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))

    hooks = [layer.register_forward_pre_hook(measure) for layer in detector.modules() if hasattr(layer, "running_var")]
    with torch.no_grad():
        detector.eval()(image)
    for hook in hooks:
        hook.remove()
    return Composed(detections, detector), (image,)


def deformable_detr() -> Network:
    import transformers

    backbone = transformers.ResNetConfig(out_features=["stage2", "stage3", "stage4"])
    config = transformers.DeformableDetrConfig(backbone_config=backbone, disable_custom_kernels=True)
    return calibrated(transformers.DeformableDetrForObjectDetection(config), torch.rand(1, 3, 800, 1088))


def rt_detr() -> Network:
    import transformers

    return calibrated(
        transformers.RTDetrV2ForObjectDetection(transformers.RTDetrV2Config()), torch.rand(1, 3, 640, 640)
    )


def raft() -> Network:
    from torchvision.models.optical_flow import raft_large

    last_flow = Composed(lambda network, a, b: network(a, b, num_flow_updates=6)[-1], raft_large())
    return last_flow, (torch.rand(1, 3, 440, 1024), torch.rand(1, 3, 440, 1024))


def normalize_natively(path: Path, rank: int) -> None:
    """TensorRT 8.6.0 gives InstanceNormalization to cuDNN. Later parsers take the layer of LayerNormalization."""
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, -1] + [1] * (rank - 2)), "along_channels"))
    nodes = []
    for node in model.graph.node:
        if node.op_type == "InstanceNormalization":
            for position in (1, 2):
                shaped = f"{node.output[0]}_{position}"
                nodes.append(onnx.helper.make_node("Reshape", [node.input[position], "along_channels"], [shaped]))
                node.input[position] = shaped
            node.op_type = "LayerNormalization"
            node.attribute.append(onnx.helper.make_attribute("axis", 2))
        nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, path)


def export(make: Callable[[], Network], path: Path) -> dict[str, Any]:
    """Gives the inputs. TorchScript's exporter lacks unpooling and the FFT."""
    torch.manual_seed(0)
    with torch.device("cpu"):
        model, example = make()
        names = [f"input_{index}" for index in range(len(example))]
        dynamo = make in (segnet, lama)
        settings: dict[str, Any] = {"dynamo": dynamo, "opset_version": 18 if dynamo else 17, "input_names": names}
        plugsmith.torch.export(model.eval(), example, path, compare=False, **settings)
    if make in (raft, deformable_detr):  # The latter's are group norms.
        normalize_natively(path, 4 if make is raft else 3)
    return {name: tensor.numpy() for name, tensor in zip(names, example, strict=True)}
