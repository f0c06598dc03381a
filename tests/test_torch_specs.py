"""The specs that plugsmith.torch.export writes from PyTorch's operators."""

import sys

import pytest
import yaml

from support import DEVICE, execute, json_of

pytest.importorskip("torch", reason="there is no PyTorch")
pytest.importorskip("onnxscript", reason="there is no onnxscript")
pytest.importorskip("triton", reason="there is no Triton")

SCRIPT = """
import sys
import torch, triton, triton.language as tl
from torch.library import triton_op, wrap_triton
import plugsmith

SIZES = [triton.Config({"BLOCK": size}) for size in (256, 1024)]

@triton.jit
def square(value):
    return value * value

@triton.autotune(SIZES, key=["count"])
@triton.jit
def scaled_squares(source, target, count, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, factor * square(tl.load(source + at, mask=at < count)), mask=at < count)

@triton.jit
def add_rows(source, target, stride, width, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.atomic_add(target + at, tl.load(source + tl.program_id(0) * stride + at, mask=at < width), mask=at < width)

@triton_op("acme::energy", mutates_args=())
def energy(x: torch.Tensor, factor: float) -> torch.Tensor:
    squares, sums = torch.empty_like(x), x.new_zeros(x.shape[1])
    grid = lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)
    wrap_triton(scaled_squares)[grid](x, squares, x.numel(), factor)
    wrap_triton(add_rows)[x.shape[0],](squares, sums, x.stride(0), x.shape[1], triton.next_power_of_2(x.shape[1]))
    return sums

@torch.library.custom_op("acme::stretch", mutates_args=())
def stretch(rows: torch.Tensor, times: int) -> torch.Tensor:
    return rows.repeat_interleave(times, 0)

@stretch.register_fake
def _(rows, times):
    return rows.new_empty(rows.shape[0] * times, rows.shape[1])

class Model(torch.nn.Module):
    def forward(self, x):
        return energy(x, 0.5) + energy(x + 1, 2.0) if sys.argv[1] == "energy" else stretch(x, 3)

x = torch.randn(5, 24)
print("exporting")
axes = {"dynamic_shapes": [{0: "batch"}]} if sys.argv[2] == "True" else {"dynamic_axes": {"x": {0: "batch"}}}
plugsmith.torch.export(Model().eval(), x, "model.onnx", input_names=["x"], dynamo=sys.argv[2] == "True", **axes)
"""


def export(folder, operator, dynamo, script=SCRIPT):
    (folder / "script.py").write_text(script)
    said = execute(sys.executable, "script.py", operator, dynamo, cwd=folder).stderr
    return yaml.safe_load((folder / "model.spec.yaml").read_text())[operator], said


def test_a_triton_op_needs_no_line_by_hand(tmp_path):
    spec, _ = export(tmp_path, "energy", True)
    assert (spec["inputs"], spec["outputs"]) == ({"x": {"shape": ["D0", 24]}}, {"output_0": {"shape": [24]}})
    assert spec["workspace"] == {"buffer_0": {"datatype": "float32", "shape": ["D0", 24]}}
    first, second = spec["triton"]
    assert first["arguments"] == {"source": "x", "target": "buffer_0", "count": "24 * D0", "factor": "factor"}
    assert eval(first["grid"][0].replace("/", "//"), {"D0": 11, "BLOCK": 256}) == 2
    assert second["arguments"] == {"source": "buffer_0", "target": "output_0", "stride": 24, "width": 24, "BLOCK": 32}
    assert (second["grid"], second["zeroed"]) == (["D0"], ["output_0"])
    assert "exporting" not in (tmp_path / "model_energy.py").read_text()

    flags = ["--spec", "model.spec.yaml", "--device", DEVICE, *(["--arch", "90"] if DEVICE == "cpu" else [])]
    report = json_of("build", "model.onnx", "-o", "out", *flags, cwd=tmp_path, status=0 if DEVICE == "gpu" else 3)
    assert (report["findings"], report["unresolved"], len(report["plugins"])) == ([], [], 1)

    export(tmp_path, "energy", True, SCRIPT.replace("value * value", "value * value + 1"))
    assert "value * value + 1" in (tmp_path / "model_energy.py").read_text()


def test_a_triton_op_that_also_computes_in_pytorch(tmp_path):
    spec, said = export(tmp_path, "energy", True, SCRIPT.replace("return sums", "return sums.sqrt()"))
    assert "triton" not in spec
    assert "it also calls aten.sqrt.default; move that out of the operator" in said


@pytest.mark.parametrize("dynamo", [True, False])
def test_names_shapes_and_reference_are_the_operators(tmp_path, dynamo):
    spec, _ = export(tmp_path, "stretch", dynamo)
    assert spec["inputs"] == {"rows": {"shape": ["D0", "D1"]}}
    assert spec["outputs"] == {"output_0": {"shape": ["D0 * times", "D1"]}}
    execute(sys.executable, "-m", "plugsmith", "new", "model.spec.yaml", "-o", "kernels", cwd=tmp_path)
    kernel = tmp_path / "kernels/stretch.cu"
    body = "for_each(args.output_0, args.stream, [=](int i, int j) { args.output_0(i, j) = args.rows(ROW, j); })"
    skeleton = kernel.read_text().replace('not_written("enqueue")', body)
    for row, status in (("i / args.times", 0), ("i % args.D0", 1)):
        kernel.write_text(skeleton.replace("ROW", row).replace("[=](", "[=] __device__("))
        json_of("check", "kernels", "--device", DEVICE, cwd=tmp_path, status=status)
