"""The table of what TensorRT refuses, against the real parser on every one of ONNX's own node cases."""

import copy
import csv
import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

import real_tensorrt
from plugsmith import NATIVE
from support import SHARED, freeze, needs_shared, node_cases, parse

RTX_RESEMBLES = "11.4"

# Without a GPU, RTX lacks the plugins through which the full product imports these.
UNDECIDABLE = {"DFT", "DeformConv", "NonZero", "RoiAlign", "ScatterElements"}

# NVIDIA documents Clip for floating-point types only. This one form of it happens to build for int8.
STRICTER = {"test_clip_default_int8_min"}

# These need a GPU to build, or their inputs' values, or have types in their bodies. CastLike's case has an empty
# constant, on which the parser fails if it is uint8.
NOT_RETYPED = {"Attention", "NonMaxSuppression", "ConstantOfShape", "Range", "If", "Loop", "Scan", "CastLike"}
TYPES = ("float16", "bfloat16", "int32", "int64", "int8", "uint8", "bool")


def refusals(path, release=RTX_RESEMBLES, verdict="refused"):
    result = subprocess.run([NATIVE / "plugsmith", "scan", path, "--trt", release, "--json"], capture_output=True)
    assert result.returncode in (0, 1), result.stderr
    return [node["reason"] for node in json.loads(result.stdout)["nodes"] if node["verdict"] == verdict]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For each case: its file, and the reasons for which `scan` refuses it."""
    folder = tmp_path_factory.mktemp("cases")
    found = {}
    for case in node_cases():
        decidable = not UNDECIDABLE & {node.op_type for node in case.model.graph.node}
        if decidable and "_expanded" not in case.name and case.name != "test_loop11":  # That one aborts the parser.
            path = folder / f"{case.name}.onnx"
            onnx.save(freeze(case.model, case.data_sets[0][0]), path)
            found[case.name] = path, refusals(path)
    return found


@pytest.fixture(scope="module")
def parsed(cases):
    return dict(zip(cases, real_tensorrt.ask("rtx", *(["parse", path] for path, _ in cases.values())), strict=True))


def test_an_output_of_another_shape_than_onnxs_is_never_called_native(cases, parsed):
    def fits(shape, expected):
        wanted = (to_array(expected) if isinstance(expected, onnx.TensorProto) else np.asarray(expected)).shape
        return len(shape) == len(wanted) and all(got in (-1, own) for got, own in zip(shape, wanted, strict=True))

    taken = [
        case for case in node_cases() if case.name in cases and parsed[case.name]["ok"] and not cases[case.name][1]
    ]
    differing = [case.name for case in taken if not all(map(fits, parsed[case.name]["outputs"], case.data_sets[0][1]))]
    assert len(taken) > 700
    assert {"test_lstm_batchwise", "test_maxpool_2d_ceil_output_size_reduce_by_one"} <= set(differing)
    assert [name for name in differing if not refusals(cases[name][0], verdict="wrong")] == []


def test_scan_agrees_with_the_parser(cases, parsed):
    assert len(cases) > 1500
    assert [name for name, (_, reasons) in cases.items() if not parsed[name]["ok"] and not reasons] == []

    # What the parser lets through must then fail in the builder.
    doubted = [name for name, (_, reasons) in cases.items() if parsed[name]["ok"] and reasons]
    built = real_tensorrt.ask("rtx", *(["build", cases[name][0], {}] for name in doubted))
    assert {name for name, result in zip(doubted, built, strict=True) if result["ok"]} == STRICTER


@needs_shared
def test_scan_agrees_with_the_builders_recorded_verdicts(cases):
    with (SHARED / "data/tensorrt_rtx_verdicts.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["case"] in cases]
    assert len(rows) > 1500
    assert {row["case"] for row in rows if row["frozen"] == "builds" and cases[row["case"]][1]} == STRICTER
    missed = [row for row in rows if row["frozen"] != "builds" and not cases[row["case"]][1]]
    assert {row["op_type"] for row in missed} == {"Attention", "NonMaxSuppression"}  # Their kernels need a GPU.


def in_other_types(case):
    """The case with the inputs of one type variable in another type that ONNX allows, for each such pair."""
    (node,) = case.model.graph.node
    given = [to_array(one) if isinstance(one, onnx.TensorProto) else one for one in case.data_sets[0][0]]
    schema = onnx.defs.get_schema(node.op_type, case.model.opset_import[0].version)
    variables = {name: schema.inputs[min(at, len(schema.inputs) - 1)].type_str for at, name in enumerate(node.input)}
    for constraint in schema.type_constraints:
        for name in TYPES:
            if constraint.type_param_str in variables.values() and f"tensor({name})" in constraint.allowed_type_strs:
                model, inputs = copy.deepcopy(case.model), list(given)
                element = onnx.TensorProto.DataType.Value(name.upper())
                for at, value in enumerate(model.graph.input):
                    if variables[value.name] == constraint.type_param_str:
                        value.type.tensor_type.elem_type = element
                        inputs[at] = np.asarray(inputs[at]).astype(onnx.helper.tensor_dtype_to_np_dtype(element))
                for output in model.graph.output:
                    output.ClearField("type")
                model = onnx.shape_inference.infer_shapes(freeze(model, inputs))
                for output, original in zip(model.graph.output, case.model.graph.output, strict=True):
                    if not output.type.tensor_type.elem_type:  # ONNX's inference cannot read Pad's int32 axes.
                        output.CopyFrom(original)
                yield f"{constraint.type_param_str}={name}", model


@pytest.mark.filterwarnings("ignore:.* encountered in cast")
def test_what_scan_takes_builds_in_every_type(cases, tmp_path):
    """For each operator and number of inputs, the first case that TensorRT takes."""
    chosen = {}
    for case in node_cases():
        node, *others = case.model.graph.node
        is_plain = not others and not node.domain and node.op_type not in NOT_RETYPED and "Window" not in node.op_type
        if is_plain and case.name in cases and not cases[case.name][1]:
            chosen.setdefault((node.op_type, len(node.input)), case)
    taken = []
    for case in chosen.values():
        for types, model in in_other_types(case):
            onnx.save(model, path := tmp_path / f"{case.name} {types}.onnx")
            taken += [] if refusals(path) else [path]
    built = real_tensorrt.ask("rtx", *(["build", path, {}] for path in taken))
    assert len(taken) > 500
    assert {path.stem: one["problems"] for path, one in zip(taken, built, strict=True) if not one["ok"]} == {}


CONSTANTS = """int8[2,2] table = {1,2,3,4}, uint8[2,2] bytes = {1,2,3,4}, int32[2] bias = {1,2}, float one = {1},
    int8 zero = {0}, float minus = {-1}, float16 half = {14336},
    float[4] middle = {1,2,2,1}, float[4] first = {2,1,1,1}"""
FORMS = [
    ("float[1,1,3,3,3] x, float[1,2,2,2,3] g", 'y = GridSample <mode = "linear"> (x, g)'),
    ("float[1,1,3,3,3] x, float[1,2,2,2,3] g", 'y = GridSample <mode = "cubic"> (x, g)'),
    ("float[1,1,3] x, float[1,2,1] g", "y = GridSample (x, g)"),
    ("float16[1,1,3,3] x, float[1,2,2,2] g", "y = GridSample (x, g)"),
    ("bfloat16[1,1,3,3] x, bfloat16[1,2,2,2] g", "y = GridSample (x, g)"),
    ("int32[1,1,3,3] x, float[1,2,2,2] g", "y = GridSample (x, g)"),
    ("float[1,1,3,3,3,3] x", "y = MaxPool <kernel_shape = [2, 2, 2, 2]> (x)"),
    ("float[2,2] x", 'y = Einsum <equation = "IJ->JI"> (x)'),
    ("float[2,2] x", "y = LpNormalization <p = 3> (x)"),
    ("float[2,2] x, int64[1] a", "y = ReduceSum (x, a)"),
    ("int32[3] x", "y = ReduceLogSum (x)"),
    ("int32[3] x", "y = ReduceLogSumExp (x)"),
    ("float[N,M] x", "y = Hardmax (x)"),
    ("float[N,M] x", "y = EyeLike (x)"),
    ("float[1,1,1,1,1,1,1,1,2] x", "y = Relu (x)"),
    ("float[3] x, float[3,2] w", "y = MatMul (x, w)"),
    ("float[2,1,3] x, float[1,8,3] w, float[1,8,2] r", "y = LSTM <hidden_size = 2, input_forget = 1> (x, w, r)"),
    ("float16[3,2,2] x, float16[1,2,2] w, int32[2] n", 'y = RNN <hidden_size = 2> (x, w, w, "", n)'),
    ("float[1,1,2,2] x, float[4] scales", 'y = Resize (x, "", scales)'),
    *(
        ("float[2,3,4,5] x", f'y = Resize <mode = "{mode}"> (x, "", {scales})')
        for mode in ("nearest", "linear", "cubic")
        for scales in ("middle", "first")
    ),
    *(
        (
            "float[2,3,4,5] x",
            f'y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"{more}> (x, "", middle)',
        )
        for more in ("", ', nearest_mode = "floor"')
    ),
    *(("float[2,4,4,4] x", f"y = LRN <size = {size}> (x)") for size in (4, 15, 17)),
    ("float[2,4,4] x", "y = LRN <size = 3> (x)"),
    ("float[N,4,H,W] x, float[2,4,3,3] w", "y = Conv (x, w)"),
    ("float[1,2,5,5] x, float[N,2,3,3] w", "v = Relu (w) y = Conv (x, v)"),
    ("float[1,1,3,3,3,3] x, float[1,1,2,2,2,2] w", "y = Conv (x, w)"),
    ("float[N,4,H,W] x, float[4,2,3,3] w", "y = ConvTranspose (x, w)"),
    ("float[1,C,5,5] x, float[4,2,3,3] w", "y = ConvTranspose (x, w)"),
    ("float[1,2,H,W] x, float[2,2,3,3] w", "y = ConvTranspose <output_shape = [6, 6]> (x, w)"),
    *(
        ("float[1,2,4,4] x, float[2,2,3,3] w", f"y = ConvTranspose <output_shape = [6, {width}]> (x, w)")
        for width in (7, 8)
    ),
    ("float[N,H,L,4] x, float[9,2] c, int64[N,L] p", "y = RotaryEmbedding (x, c, c, p)"),
    ("float[1,2,3,D] x, float[9,2] c, int64[1,3] p", "y = RotaryEmbedding (x, c, c, p)"),
    ("float[1,2,L,4] c, float[1,2,1,4] u, int64[1] i", "y = TensorScatter (c, u, i)"),
    ("int8[4,4] x, float[2,4] s", "y = DequantizeLinear <axis = 0, block_size = 2> (x, s)"),
    ("int8[4,4,4] x, float[2,4,4] s", "y = DequantizeLinear <axis = 0, block_size = 2> (x, s)"),
    ("float[2] x", "v = DequantizeLinear (bias, one) y = Add (x, v)"),
    ("float[2] x", "v = DequantizeLinear (table, one, zero) y = Add (x, v)"),
    ("float[2] x", "t = Identity (table) v = DequantizeLinear (t, one, zero) y = Add (x, v)"),
    ("float[2] x", "z = Identity (zero) q = QuantizeLinear (x, one, z) y = DequantizeLinear (q, one, z)"),
    ("float[2] x", "y = QuantizeLinear (x, minus, zero)"),
    ("int8[2] x", "y = DequantizeLinear (x, minus, zero)"),
    ("float[2] x", "y = QuantizeLinear (x, half, zero)"),
    ("float16[2] x", "y = QuantizeLinear (x, one, zero)"),
    ("float[2] x", "v = Cast <to = 1> (table) y = Add (x, v)"),
    ("int64[2] i", "v = Gather (table, i) y = DequantizeLinear (v, one, zero)"),
    ("int64[2] i", "v = Gather (bytes, i) y = Cast <to = 1> (v)"),
    ("int64[2] i", "y = Gather (bytes, i)"),
]


def test_forms_that_onnx_has_no_case_for(tmp_path):
    steps = []
    for index, (inputs, nodes) in enumerate(FORMS):
        model = onnx.shape_inference.infer_shapes(parse(f"g ({inputs}) => (y) <{CONSTANTS}> {{ {nodes} }}", 24))
        onnx.save(model, tmp_path / f"{index}.onnx")
        dims = {value.name: value.type.tensor_type.shape.dim for value in model.graph.input}
        shapes = {name: [[dim.dim_value or extent for dim in own] for extent in (3, 4)] for name, own in dims.items()}
        steps.append(["build", tmp_path / f"{index}.onnx", shapes])
    outcomes = zip(FORMS, steps, real_tensorrt.ask("rtx", *steps), strict=True)
    assert [(form, built["problems"]) for form, step, built in outcomes if built["ok"] == bool(refusals(step[1]))] == []


def test_what_only_strong_types_forbid_is_left_to_earlier_releases(shop):
    model = shop.save("g (float16[1,2,3,3] x) => (float16[1,2,3,3] y) { y = MeanVarianceNormalization (x) }")
    assert refusals(model, "8.6") == []
    assert (
        refusals(model, "any") == refusals(model, "10.3") == ["TensorRT has this operator only for float32 from 10.0"]
    )


@pytest.mark.parametrize("count, attributes", [(3840, ""), (3841, ""), (5, "<sorted = 0>")])
def test_top_k(shop, count, attributes):
    model = shop.save(
        f"g (float[9000] x) => (float[K] y) <int64[1] k = {{{count}}}> {{ y, i = TopK {attributes} (x, k) }}"
    )
    (result,) = real_tensorrt.ask("rtx", ["build", model, {}])
    assert result["ok"] == (refusals(model) == []), result["problems"]
