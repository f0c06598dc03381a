"""plugsmith.torch.export, with both of PyTorch's exporters. The expected values are PyTorch's own."""

import importlib.util
import shutil
import sys

import numpy as np
import onnx
import pytest

import plugsmith
from support import ROOT, assert_close, execute

torch = pytest.importorskip("torch")

needs_onnxscript = pytest.mark.skipif(importlib.util.find_spec("onnxscript") is None, reason="there is no onnxscript")
pytestmark = [
    pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=needs_onnxscript)], ids=["script", "dynamo"]),
    pytest.mark.filterwarnings("ignore"),
]


@torch.library.custom_op("acme::soft_clip", mutates_args=())
def soft_clip(x: torch.Tensor, limit: float) -> torch.Tensor:
    return limit * torch.tanh(x / limit)


@torch.library.custom_op("acme::mixed", mutates_args=())
def mixed(
    parts: list[torch.Tensor], sizes: list[int], mode: str, bias: torch.Tensor | None, flag: bool = True, *, gain: float
) -> tuple[torch.Tensor, torch.Tensor]:
    return parts[0] * gain, parts[1].sum(1).int()


soft_clip.register_fake(lambda x, limit: torch.empty_like(x))
mixed.register_fake(lambda parts, *_, **__: (torch.empty_like(parts[0]), parts[1].sum(1).int()))


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, a, b):
        return self.function(a, b)


def export(shop, function, shapes, dynamo, **options):
    """With a dynamic batch."""
    example = tuple(torch.randn(2, *shape) for shape in shapes)
    axes = {"dynamic_axes": {"a": {0: "batch"}, "b": {0: "batch"}}, "input_names": ["a", "b"]}
    return plugsmith.torch.export(Call(function).eval(), example, shop.model, dynamo=dynamo, **axes, **options)


def op_types_of(exported):
    return {f"{node.domain}::{node.op_type}" for node in onnx.load(exported.model).graph.node}


def assert_reproduces(shop, function, shapes, *flags):
    """At another batch size, after TensorRT's parser and builder have taken it."""
    random = np.random.default_rng(0)
    inputs = {name: random.standard_normal((3, *shape), np.float32) for name, shape in zip("ab", shapes, strict=True)}
    shop.build(None, *flags, inputs=inputs)
    expected = function(*map(torch.from_numpy, inputs.values())).detach().numpy()
    assert_close({"y": shop.run(inputs).popitem()[1]}, {"y": expected}, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "opset, rank, node",
    [
        (13, 4, "mmdeploy::grid_sampler"),
        (18, 4, "::GridSample"),
        (17, 5, "mmdeploy::grid_sampler"),
        (20, 5, "::GridSample"),
    ],
)
def test_grid_sample(shop, dynamo, opset, rank, node):
    def function(image, grid):
        return torch.nn.functional.grid_sample(image.sin(), grid, "bilinear", "border", align_corners=True).relu()

    shapes = [(3, 4, 5, 6)[: rank - 1], (*(3, 2, 4)[: rank - 2], rank - 2)]
    exported = export(shop, function, shapes, dynamo, opset_version=opset)
    assert (node in op_types_of(exported), exported.spec) == (True, None)
    written = {entry.domain: entry.version for entry in onnx.load(exported).opset_import}[""]
    assert written == opset or (dynamo and written == 18 > opset)  # PyTorch converts it only if it can.
    assert_reproduces(shop, function, shapes, "--optimize")


def test_the_first_export_of_a_process_leaves_pytorchs_own_translations(shop, dynamo):
    program = f"""
import torch, plugsmith.torch
class Warp(torch.nn.Module):
    def forward(self, image, grid):
        return torch.nn.functional.grid_sample(image, grid, align_corners=True)
example = torch.zeros(1, 1, 2, 2), torch.zeros(1, 2, 2, 2)
plugsmith.torch.export(Warp(), example, "old.onnx", opset_version=13, dynamo={dynamo})
torch.onnx.export(Warp(), example, "new.onnx", opset_version=16, dynamo=False)"""
    execute(sys.executable, "-c", program, cwd=shop.folder)
    assert [node.op_type for node in onnx.load(shop.folder / "new.onnx").graph.node] == ["GridSample"]


@pytest.mark.parametrize("opset, has_mask", [(17, True), (17, False), (19, True), (20, False)])
def test_deformable_convolution(shop, dynamo, opset, has_mask):
    layer = pytest.importorskip("torchvision").ops.DeformConv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2, has_mask)
    layer.requires_grad_(False)

    def function(x, offset):
        return layer(x, offset, offset[:, :12].sigmoid() if has_mask else None)

    shapes = [(4, 7, 6), (24, 4, 4)]
    export(shop, function, shapes, dynamo, opset_version=opset)
    assert_reproduces(shop, function, shapes, "--optimize")


def test_inverse(shop, dynamo):
    def function(a, b):
        return torch.linalg.inv(a + 5 * torch.eye(3)) + torch.inverse(b + 5 * torch.eye(3))

    assert "com.microsoft::Inverse" in op_types_of(export(shop, function, [(3, 3)] * 2, dynamo))
    assert_reproduces(shop, function, [(3, 3)] * 2)


def test_own_operator_with_its_spec(shop, dynamo):
    def function(a, b):
        return soft_clip(a + b, 2).relu()

    spec = shutil.copytree(ROOT / "examples/soft_clip", shop.folder / "mine") / "spec.yaml"
    before = spec.read_text()
    exported = export(shop, function, [(8,)] * 2, dynamo, spec=spec, op_types={"acme::soft_clip": "SoftClip"})
    assert (exported.spec, spec.read_text()) == (spec, before)
    assert_reproduces(shop, function, [(8,)] * 2, "--spec", spec)

    spec.write_text(before.replace("limit", "bound"))
    with pytest.raises(plugsmith.Error, match=r"limit|bound"):
        export(shop, function, [(8,)] * 2, dynamo, spec=spec, op_types={"acme::soft_clip": "SoftClip"})


def test_spec_is_written_from_the_schema(shop, dynamo):
    yaml = pytest.importorskip("yaml")
    exported = export(shop, lambda a, b: mixed([a, b], [1, 2], "fast", None, gain=3), [(4,), (5,)], dynamo)
    ((name, spec),) = yaml.safe_load(exported.spec.read_text()).items()
    assert (name, len(spec["inputs"]), len(spec["outputs"])) == ("mixed", 2, 2)
    assert {key: (value["datatype"], value["example"]) for key, value in spec["attributes"].items()} == {
        "sizes": ("int32[]", [1, 2]),
        "mode": ("char[]", "fast"),
        "flag": ("int32", 1),
        "gain": ("float32", 3),
    }
    assert spec["support_format_combination"] == ["float32+float32+float32+int32"]
    assert [node.remedy for node in plugsmith.scan(exported, specs=exported.spec).nodes] == ["spec"]


def test_nothing_stays_changed(shop, dynamo):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.ReLU(inplace=True))
    plugsmith.torch.export(model, torch.randn(2, 3, 3), shop.model, dynamo=dynamo)
    assert (model.training, model[0].num_batches_tracked) == (True, 0)
    with pytest.raises(Exception, match="inv"):
        torch.onnx.export(Call(lambda a, b: torch.linalg.inv(a + b)), (torch.eye(2),) * 2, shop.model, dynamo=dynamo)
    with pytest.raises(plugsmith.Error, match="the model calls no acme::absent"):
        plugsmith.torch.export(model, torch.randn(2, 3), shop.model, dynamo=dynamo, op_types={"acme::absent": "A"})


def test_an_operator_that_is_called_only_while_exporting(shop, dynamo):
    def function(a, b):
        return soft_clip(a + b, 2) if torch.onnx.is_in_onnx_export() else 2 * torch.tanh((a + b) / 2)

    assert "acme::soft_clip" in op_types_of(export(shop, function, [(3,)] * 2, dynamo))


def test_control_flow(shop, dynamo):
    if not dynamo:
        pytest.skip("TorchScript's exporter has no torch.cond")

    def function(a, b):
        return torch.cond(a.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (b,))

    assert "::If" in op_types_of(export(shop, function, [(3,)] * 2, dynamo))
    assert_reproduces(shop, function, [(3,)] * 2)


@pytest.mark.parametrize("kind", ["while_loop", "scan"])
def test_loops_export_where_they_do_in_pytorch(shop, dynamo, kind):
    def function(a, b):
        if kind == "scan":
            return torch._higher_order_ops.scan(lambda total, x: (total + x, total * x), a[0].clone(), b)[1]
        return torch.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * b), (torch.tensor(0), a))[1]

    def succeeds(exporter):
        try:
            exporter(Call(function).eval(), (torch.ones(2, 3), torch.ones(2, 3)), shop.model, dynamo=dynamo)
        except Exception:  # The exporters have many kinds.
            return False
        return True

    if not succeeds(torch.onnx.export):
        pytest.skip("this exporter has no such loop")
    assert succeeds(plugsmith.torch.export)


def test_running_extremes(shop, dynamo):
    def function(a, b):
        return a.cummax(1)[0] + b.cummin(-1)[1]

    export(shop, function, [(5,)] * 2, dynamo)
    assert_reproduces(shop, function, [(5,)] * 2)


def test_a_dynamic_axis_that_was_traced_as_a_constant(shop, dynamo, caplog):
    export(shop, lambda a, b: a.reshape(a.shape[0], -1) + b / b.shape[0], [(3,)] * 2, dynamo)
    assert "traced as a constant" not in caplog.text
    if not dynamo:  # The other refuses such a model itself.
        export(shop, lambda a, b: a + b / int(b.shape[0]), [(3,)] * 2, dynamo)
        assert "the dynamic axis batch was traced as a constant" in caplog.text
