"""Every spelling of deformable convolution, through the command, against ONNX Runtime and torchvision."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import Workshop, assert_close, error_of, onnxruntime_outputs, parse

# Nothing is square, so that an exchange of height and width shows.
STANDARD = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 2], "group": 2, "offset_group": 3}
WINDOW = {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 2]}
MMCV = WINDOW | {"groups": 2, "deform_groups": 3}
SCALARS = ["two", "one", "one", "two", "one", "two", "two", "three"]
V1, V2 = ["x", "offset", "w"], ["x", "offset", "mask", "w"]

# By output: the domain, the type, the inputs and the attributes.
SPELLINGS = {
    "onnx": ("", "DeformConv", ["x", "w", "offset"], STANDARD | {"kernel_shape": [2, 3]}),
    "onnx_bias": ("", "DeformConv", ["x", "w", "offset", "bias", ""], STANDARD),
    "onnx_mask": ("", "DeformConv", ["x", "w", "offset", "", "mask"], STANDARD),
    "onnx_uneven": ("", "DeformConv", ["x", "w", "offset", "bias", "mask"], STANDARD | {"pads": [2, 1, 0, 3]}),
    "mmcv_v1": ("mmcv", "MMCVDeformConv2d", V1, MMCV | {"bias": 0, "im2col_step": 32}),
    "mmdeploy_v1": ("mmdeploy", "MMCVDeformConv2d", V1, MMCV | {"padding": [1, 1, 2, 2]}),
    "mmcv_v2": ("mmcv", "MMCVModulatedDeformConv2d", V2, MMCV),
    "mmdeploy_v2": ("mmdeploy", "MMCVModulatedDeformConv2d", [*V2, "bias"], MMCV),
    "bevformer": ("", "ModulatedDeformableConv2dTRT", V2, MMCV),
    "bevformer_2": ("", "ModulatedDeformableConv2dTRT2", [*V2, "bias"], MMCV),
    "nvidia": ("", "ModulatedDeformConv2d", [*V2, "bias"], WINDOW | {"group": 2, "deformable_group": 3}),
    "torchvision": ("torchvision", "deform_conv2d", ["x", "w", "offset", "mask", "bias", *SCALARS, "yes"], {}),
    "torchvision_v1": ("torchvision", "deform_conv2d", ["x", "w", "offset", "dummy", "bias", *SCALARS, "no"], {}),
}
CONSTANTS = {"one": 1, "two": 2, "three": 3, "yes": True, "no": False, "dummy": np.zeros((1, 1), np.float32)}


def tensors(batch=2, height=7, width=6):
    random = np.random.default_rng(batch)
    pixels = ((height + 2) // 2, width)
    shapes = {"x": (batch, 12, height, width), "w": (4, 6, 2, 3), "bias": (4,)}
    shapes |= {"offset": (batch, 36, *pixels), "mask": (batch, 18, *pixels)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def model_of(spellings, opset=20, element=TensorProto.FLOAT):
    """Its inputs and outputs are float32, whatever the nodes' type."""
    nodes, used = [], {name for _, _, inputs, _ in spellings.values() for name in inputs}
    for name, (domain, op_type, inputs, attributes) in spellings.items():
        own = [f"own_{tensor}" if tensor in tensors() else tensor for tensor in inputs]
        nodes.append(helper.make_node(op_type, own, [f"own_{name}"], name, domain=domain, **attributes))
        nodes.append(helper.make_node("Cast", [f"own_{name}"], [name], to=TensorProto.FLOAT))
    shapes = {"x": ["N", 12, "H", "W"], "w": [4, 6, 2, 3], "bias": [4]}
    shapes |= {"offset": ["N", 36, "A", "B"], "mask": ["N", 18, "A", "B"]}
    graph = helper.make_graph(
        [helper.make_node("Cast", [name], [f"own_{name}"], to=element) for name in shapes] + nodes,
        "spellings",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 4, "A", "B"]) for name in spellings],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in CONSTANTS.items() if name in used],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def by_onnxruntime(spellings, inputs):
    standard = {}
    for name, (_, op_type, own, attributes) in spellings.items():
        optional = [tensor if tensor in own else "" for tensor in ("bias", "mask")]
        window = attributes if op_type == "DeformConv" else STANDARD
        standard[name] = ("", "DeformConv", ["x", "w", "offset", *optional], window)
    return onnxruntime_outputs(model_of(standard), inputs)


@pytest.fixture(scope="module")
def all_spellings(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("spellings"))
    shop.build(model_of(SPELLINGS), "--optimize", inputs=tensors())
    return shop


def test_all_spellings_share_one_plugin(all_spellings):
    (plugin,) = all_spellings.report["plugins"]
    assert (plugin["name"], plugin["kind"], plugin["nodes"]) == ("PlugsmithDeformConv", "tuned", list(SPELLINGS))
    assert (plugin["check"]["status"], plugin["check"]["oracle"]) == ("passed", "onnxruntime")
    assert not all_spellings.rewired.graph.initializer
    for inputs in (tensors(), tensors(1, 4, 9)):
        assert_close(all_spellings.run(inputs), by_onnxruntime(SPELLINGS, inputs), atol=2e-5)
    assert {y.shape for y in all_spellings.run(tensors(0)).values()} == {(0, 4, 4, 6)}


def test_against_torchvision(all_spellings):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    inputs = tensors()
    inputs["offset"][0, :, 0] *= 50
    outputs = all_spellings.run(inputs)
    x, w, bias, offset, mask = (torch.from_numpy(array).double() for array in inputs.values())
    for name, (_, _, own, _) in SPELLINGS.items():
        if name != "onnx_uneven":
            optional = {"bias": bias if "bias" in own else None, "mask": mask if "mask" in own else None}
            expected = torchvision.ops.deform_conv2d(x, offset, w, **WINDOW, **optional)
            np.testing.assert_allclose(outputs[name], expected.numpy(), rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(("element", "step"), [(TensorProto.FLOAT16, 2**-10), (TensorProto.BFLOAT16, 2**-7)])
def test_16_bits_at_an_old_opset(shop, element, step):
    spellings = {name: SPELLINGS[name] for name in ("mmdeploy_v2", "torchvision_v1")}
    inputs = {name: np.round(array * 16) / 16 for name, array in tensors().items()}  # Exact in both types
    report = shop.build(model_of(spellings, 13, element), inputs=inputs)
    assert report["plugins"][0]["check"]["status"] == "passed"
    outputs = shop.run(inputs)
    for name, expected in by_onnxruntime(spellings, inputs).items():
        assert np.linalg.norm(outputs[name] - expected) < step / 2 * np.linalg.norm(expected)


@pytest.mark.parametrize("opset", [13, 20])
def test_portable_models(shop, opset):
    spellings = {"y": SPELLINGS["torchvision"]}
    shop.build(model_of(spellings, opset), "--portable", "--no-check", engine=False)
    (function,) = shop.rewired.functions
    if opset < 19:
        assert [node.op_type for node in function.node] == ["Constant"] * 9 + ["deform_conv2d"]
        assert function.input == [function.node[-1].input[index] for index in (0, 1, 2, 4, 3)]
    else:
        assert_close(onnxruntime_outputs(shop.rewired, tensors()), by_onnxruntime(spellings, tensors()))


def test_constant_weights_in_a_branch_and_single_numbers(shop):
    def graph(node):
        return f"""g (float[1,2,4,4] x, float[1,2,3,3] offset, bool flag) => (float[1,1,3,3] y)
            <float[1,2,1,1] w = {{2, -1}}, int64[1] axes = {{1}}> {{
            y = If (flag) <then_branch = a () => (float[1,1,3,3] p) {{ p = {node} }},
                           else_branch = b () => (float[1,1,3,3] q) {{ q = ReduceMax (offset, axes) }}> }}"""

    random = np.random.default_rng(0)
    inputs = {"x": random.random((1, 2, 4, 4), np.float32), "offset": random.random((1, 2, 3, 3), np.float32)}
    inputs["flag"] = np.array(True)
    shop.build(parse(graph("mmcv.MMCVDeformConv2d <stride = 2, padding = [1]> (x, offset, w)"), mmcv=1), inputs=inputs)
    standard = parse(graph("DeformConv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w, offset)"))
    assert_close(shop.run(inputs), onnxruntime_outputs(standard, inputs))


def test_other_ranks_and_types_are_generated(shop):
    model = """g (float[1,2,5] x, float[3,2,2] w, float[1,2,4] d, float[1,1,3,3,3] u, float[1,1,1,1,1] v,
                  float[1,3,4,3,3] e, double[1,1,2,2] a, double[1,1,1,1] b, double[1,2,2,2] c)
        => (float[1,3,4] y, float[1,1,4,3,3] z, double[1,1,2,2] t) {
        y = DeformConv (x, w, d)
        z = DeformConv <pads = [1, 0, 0, 0, 0, 0]> (u, v, e)
        t = DeformConv (a, b, c) }"""
    assert {node["remedy"] for node in shop.scan(model, "--trt", "10.0")} == {"generated"}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mmcv_v2", {"stride": [0, 1]}, '"strides" must be from 1'),
        ("mmcv_v2", {"dilation": [1, 1, 1]}, '"dilations" must have 2 values'),
        ("mmcv_v2", {"groups": 3}, "for 3 groups"),
        ("mmcv_v2", {"deform_groups": 2}, "the offsets must be [N,2*offset_group*kh*kw,Ho,Wo], here [?,24,?,?]"),
        ("mmcv_v2", {"deform_groups": 5}, "a multiple of the 5 offset groups"),
        ("mmcv_v2", {"clamp": 1}, 'it has "clamp"'),
        ("mmdeploy_v1", {"padding": [1, 2, 1, 2]}, "(h, h, w, w)"),
        ("onnx_uneven", {"kernel_shape": [3, 3]}, '"kernel_shape" is [3,3]'),
    ],
)
def test_malformed_nodes(shop, name, change, message):
    domain, op_type, inputs, attributes = SPELLINGS[name]
    error = error_of("scan", shop.save(model_of({name: (domain, op_type, inputs, attributes | change)})))
    assert f'node "{name}"' in error
    assert message in error


def test_torchvisions_scalars_must_be_constant(shop):
    model = model_of({"y": SPELLINGS["torchvision"]})
    del model.graph.initializer[0]
    model.graph.input.append(helper.make_tensor_value_info("one", TensorProto.INT64, []))
    assert [node["remedy"] for node in shop.scan(model)] == ["spec"]


def dcnv3_by_grid_sample(x, offset, mask, kernel, stride, pad, dilation, groups, scale, remove_center):
    """As InternImage's PyTorch version has it: one GridSample, here ONNX Runtime's. Pairs are (x, y)."""
    batch, height, width, channels = x.shape
    taps = np.stack(np.meshgrid(*map(np.arange, kernel), indexing="ij"), -1).reshape(-1, 2)
    taps = np.delete(taps, len(taps) // 2, 0) if remove_center else taps
    reach = np.multiply(dilation, np.subtract(kernel, 1)) // 2
    centres = np.stack(np.meshgrid(*map(np.arange, offset.shape[2:0:-1])), -1) * stride - pad + reach
    offset = offset.reshape(*offset.shape[:3], groups, len(taps), 2)
    places = centres[:, :, None, None] + (taps * dilation - reach + offset) * scale
    grid = (
        ((2 * places + 1) / [width, height] - 1).transpose(0, 3, 1, 2, 4, 5).reshape(batch * groups, -1, len(taps), 2)
    )
    planes = x.transpose(0, 3, 1, 2).reshape(batch * groups, -1, height, width)
    sample = parse("g (float[?,?,?,?] x, float[?,?,?,2] grid) => (float[?,?,?,?] y) { y = GridSample (x, grid) }")
    samples = onnxruntime_outputs(sample, {"x": planes, "grid": grid.astype(np.float32)})["y"]
    samples = samples.reshape(batch, groups, -1, *offset.shape[1:3], len(taps))
    return np.einsum("ngchwt,nhwgt->nhwgc", samples, mask.reshape(offset.shape[:5])).reshape(
        *offset.shape[:3], channels
    )


def test_dcnv3(shop):
    model = parse(
        """g (float[N,8,8,16] x, float[N,8,8,36] zeros, float[N,8,8,18] ninths, float[N,4,6,56] offset,
              float[N,4,6,28] mask) => (float[N,8,8,16] mean, float[N,4,6,16] y) {
        mean = mmdeploy.TRTDCNv3 <kernel_h = 3, kernel_w = 3, stride_h = 1, stride_w = 1, pad_h = 1, pad_w = 1,
            dilation_h = 1, dilation_w = 1, group = 2, group_channels = 8, offset_scale = 1.0, im2col_step = 256>
            (x, zeros, ninths)
        y = mmdeploy.TRTDCNv3 <kernel_h = 3, kernel_w = 5, stride_h = 2, stride_w = 1, pad_h = 2, pad_w = 1,
            dilation_h = 2, dilation_w = 1, group = 2, group_channels = 8, offset_scale = 1.5, remove_center = 1>
            (x, offset, mask) }""",
        opset=16,
        mmdeploy=1,
    )
    random = np.random.default_rng(0)
    x, offset, mask = (
        random.standard_normal((2, *shape), np.float32) for shape in [(8, 8, 16), (4, 6, 56), (4, 6, 28)]
    )
    inputs = {"x": x, "offset": offset, "mask": mask}
    inputs |= {"zeros": np.zeros((2, 8, 8, 36), np.float32), "ninths": np.full((2, 8, 8, 18), 1 / 9, np.float32)}
    (plugin,) = shop.build(model, inputs=inputs)["plugins"]
    assert (plugin["name"], plugin["check"]["oracle"]) == ("PlugsmithDeformAggregate", "onnxruntime")
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    expected = {
        "mean": np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).mean((4, 5)),
        "y": dcnv3_by_grid_sample(x, offset, mask, (5, 3), (1, 2), (1, 2), (1, 2), 2, 1.5, True),
    }
    assert_close(shop.run(inputs), expected)

    model.graph.node[0].attribute[9].i = 4
    onnx.save(model, shop.model)
    assert '"group_channels" is 8, but' in error_of("scan", shop.model)
