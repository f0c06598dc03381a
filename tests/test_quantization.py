"""Quantized models, as ONNX Runtime's own quantizers write them. ONNX Runtime gives the values."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from rewriting import RANDOM, build_without_library, graph_of, node, normal, types_in
from support import json_of, onnxruntime_outputs, plugsmith

MS = "com.microsoft::"
IMAGE = {"x": normal(2, 3, 8, 8)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([IMAGE])

    def get_next(self):
        return next(self.batches, None)


def residual_network(shop):
    nodes = [
        node("Conv", "x w1 b", "a", pads=[1] * 4),
        node("Relu", "a", "r"),
        node("MaxPool", "r", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p w2 b", "c", pads=[1] * 4),
        node("Add", "c p", "s"),
        node("Sigmoid", "s", "g"),
        node("Mul", "s g", "m"),
        node("Concat", "m p", "j", axis=1),
        node("GlobalAveragePool", "j", "v"),
        node("Flatten", "v", "f"),
        node("Gemm", "f w3 b", transB=1),
    ]
    weights = {"w1": normal(4, 3, 3, 3) / 4, "w2": normal(4, 4, 3, 3) / 4, "w3": normal(4, 8), "b": normal(4)}
    model = graph_of(nodes, IMAGE, weights, dynamic=["x"])
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["N", 4]))
    onnx.save(model, shop.folder / "real.onnx")
    return shop.folder / "real.onnx"


def quantize(shop, form, activations, is_symmetric):
    quantization.quantize_static(
        residual_network(shop),
        shop.model,
        Calibration(),
        quantization.QuantFormat[form],
        per_channel=True,
        reduce_range=True,  # Else ONNX Runtime's own sums saturate on some CPUs.
        activation_type=quantization.QuantType[activations],
        extra_options={"ActivationSymmetric": is_symmetric},
    )
    return 1.01 * next(
        onnx.numpy_helper.to_array(x).item() for x in onnx.load(shop.model).graph.initializer if x.name == "y_scale"
    )


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
@pytest.mark.parametrize("activations", ["QInt8", "QUInt8"])
def test_symmetric_models_stay_in_int8(shop, form, activations):
    step = quantize(shop, form, activations, True)
    model = onnx.load(shop.model)
    for tensor in model.graph.initializer:  # The quantizer uses the whole of uint8 for what is never negative.
        if tensor.name.endswith("zero_point") and not tensor.dims and tensor.data_type == onnx.TensorProto.UINT8:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(128, np.uint8), tensor.name))
        elif tensor.name.endswith("zero_point") and not tensor.dims and tensor.data_type == onnx.TensorProto.INT8:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(0, np.int8), tensor.name))
    report = build_without_library(shop, model, IMAGE, tolerance=step)
    assert report["quantized_layers"] == {"int8": 3, "float": 0}


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_other_zero_points_keep_their_values_and_lose_int8(shop, form):
    step = quantize(shop, form, "QUInt8", False)
    assert "3 of 3 quantized layers lose int8" in plugsmith("scan", shop.model, status=1).stdout
    assert build_without_library(shop, None, IMAGE, tolerance=step)["quantized_layers"] == {"int8": 0, "float": 3}
    assert " --noTF32" in (shop.out / "README.md").read_text()


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_requantize_keeps_int8_and_reports_the_change(shop, form):
    step = quantize(shop, form, "QUInt8", False)
    report = build_without_library(shop, None, IMAGE, flags=["--requantize"], tolerance=12 * step)
    assert report["quantized_layers"] == {"int8": 3, "float": 0}
    change = np.abs(shop.run(IMAGE)["y"] - onnxruntime_outputs(shop.model, IMAGE)["y"]).max()
    assert report["whole_model"]["max_abs_error"] == pytest.approx(change, abs=1.01 * step)
    assert "--requantize changes" in report["whole_model"]["notes"][0]
    assert json_of("check", shop.out, "--input", shop.npz(IMAGE), "--no-engine")["passed"]


def test_dynamic_quantization(shop):
    quantization.quantize_dynamic(residual_network(shop), shop.model, weight_type=quantization.QuantType.QUInt8)
    assert build_without_library(shop, None, IMAGE, tolerance=1e-3)["quantized_layers"] == {"int8": 0, "float": 3}


def test_the_other_operators_on_integers(shop):
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node(MS + "QLinearLeakyRelu", "q scale zero scale zero", "leaky", alpha=0.31),
        node(MS + "QLinearSoftmax", "q scale zero fine none", "soft", axis=1, opset=13),
        node("QLinearMatMul", "q scale zero w fine zero scale zero", "product"),
        node(MS + "DynamicQuantizeMatMul", "x w fine zero", "dynamic"),
        node(MS + "MatMulIntegerToFloat", "q w scale fine zero zero", "real"),
        node("MatMulInteger", "q w zero zero", "sums"),
    ]
    constants = {"scale": np.float32(0.023), "fine": np.float32(1 / 256), "zero": np.uint8(117), "none": np.uint8(0)}
    constants["w"] = RANDOM.integers(256, size=(6, 4), dtype=np.uint8)
    inputs = {"x": normal(5, 6)}
    build_without_library(shop, graph_of(nodes, inputs, constants, dynamic=["x"]), inputs, tolerance=1e-4)


@pytest.mark.parametrize("reader, stays_int8", [("Relu", False), ("MatMul", True)])
def test_an_unsigned_input_is_only_quantized_again_for_a_product(shop, reader, stays_int8):
    nodes = [
        node("DequantizeLinear", "x scale middle", "real"),
        node("Transpose", "real", "moved"),
        node(reader, "real moved" if reader == "MatMul" else "moved"),
    ]
    inputs = {"x": RANDOM.integers(256, size=(3, 5), dtype=np.uint8)}
    build_without_library(shop, graph_of(nodes, inputs, {"scale": np.float32(0.25), "middle": np.uint8(128)}), inputs)
    assert ("QuantizeLinear" in types_in(shop.rewired)) == stays_int8


def block_product(depth, bits, zero_points, dtype="float32", rows=6, opset=17):
    blocks = -(-depth // 32)
    constants = {
        "w": RANDOM.integers(256, size=(rows, blocks, 32 * bits // 8), dtype=np.uint8),
        "scales": (0.01 + np.abs(normal(rows * blocks)) / 2**bits).astype(dtype),
        "zeros": RANDOM.integers(256, size=rows * -(-blocks * bits // 8), dtype=np.uint8),
    }
    inputs = {"x": normal(2, 3, depth, dtype=dtype)}
    nodes = [
        node(MS + "MatMulNBits", "x w scales" + " zeros" * zero_points, "p", K=depth, N=rows, bits=bits, block_size=32),
        node("ReduceMean", "p", axes=[1]),  # Its axes become an input in the opset that int4 needs.
    ]
    return graph_of(nodes, inputs, constants, opset, dynamic=["x"]), inputs


@pytest.mark.parametrize(
    "depth, zero_points, dtype",
    [(64, False, "float32"), (96, True, "float32"), (40, True, "float32"), (64, False, "float16")],
)
def test_blocks_of_4_bits_stay_so(shop, depth, zero_points, dtype):
    build_without_library(
        shop, *block_product(depth, 4, zero_points, dtype), tolerance=1e-4 if dtype == "float32" else 2e-2
    )
    assert onnx.TensorProto.INT4 in [tensor.data_type for tensor in shop.rewired.graph.initializer]


@pytest.mark.parametrize("bits, flags", [(8, []), (4, ["--trt", "8.6"])])
def test_blocks_that_the_target_lacks_become_reals(shop, bits, flags):
    build_without_library(shop, *block_product(64, bits, True), flags=flags, tolerance=1e-4)
    assert "DequantizeLinear" not in types_in(shop.rewired)


def test_external_blocks_change_their_sign_bits_as_they_are_copied(shop):
    model, inputs = block_product(128, 4, False, rows=64)
    expected = onnxruntime_outputs(model, inputs)
    onnx.save(model, shop.model, save_as_external_data=True, location="weights", size_threshold=1024)
    build_without_library(shop, None, inputs, expected=[expected], tolerance=1e-4)
    assert json_of("check", shop.out, "--no-engine")["passed"]


@pytest.mark.parametrize("zero_point, stays_int4", [(8, True), (5, False)])
def test_unsigned_4_bit_weights(shop, zero_point, stays_int4):
    constants = {
        "w": RANDOM.integers(16, size=(64, 4)).astype(ml_dtypes.uint4),
        "scales": 0.01 + np.abs(normal(2, 4)),
        "zeros": np.full((2, 4), zero_point).astype(ml_dtypes.uint4),
    }
    nodes = [node("DequantizeLinear", "w scales zeros", "real", axis=0, block_size=32), node("MatMul", "x real")]
    inputs = {"x": normal(3, 64)}
    build_without_library(shop, graph_of(nodes, inputs, constants, 21), inputs, tolerance=1e-4)
    assert ("DequantizeLinear" in types_in(shop.rewired)) == stays_int4


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, np.uint8])
def test_embeddings_in_blocks(shop, dtype):
    constants = {
        "table": RANDOM.integers(8, size=(5, 32)).astype(dtype),
        "scales": normal(5, 4 if dtype == np.uint8 else 2),
    }
    inputs = {"ids": np.int64([[4, 0, 2]])}
    lookup = node(MS + "GatherBlockQuantized", "table ids scales", block_size=16)
    build_without_library(shop, graph_of([lookup], inputs, constants, 21), inputs)
