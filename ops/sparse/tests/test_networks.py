"""Sparse networks in both dialects, through the command, against dense layers in ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import pytest
from dense_reference import Network, centerpoint, expected, simulated_scan, voxels

from support import DEVICE, error_of, json_of, plugsmith

DIALECTS = ["lidar", "autoware"]


def assert_matches(outputs, wanted, layers=1):
    """Each layer may add one rounding of float16, at the size of the largest value."""
    assert outputs
    wanted = {"overflow": np.zeros(1), **wanted}
    for name, got in outputs.items():
        step = {"float16": 2**-10, "float32": 1e-5, "int32": 0}[got.dtype.name]
        assert got.shape == wanted[name].shape, name
        np.testing.assert_allclose(got, wanted[name], 0, layers**0.5 * step * np.abs(wanted[name]).max(initial=0))


def build_and_compare(shop, net, inputs, *flags):
    report = shop.build(net.model(), *flags, inputs=inputs)
    wanted = "skipped" if "--no-check" in flags else "passed"
    assert {plugin["check"]["status"] for plugin in report["plugins"]} == {wanted}
    assert_matches(shop.run(inputs), expected(net, inputs), len(net.steps))


def kinds_of(shop):
    return Counter(node.op_type.removeprefix("PlugsmithSparse") for node in shop.rewired.graph.node)


def set_attributes(node, **values):
    kept = [attribute for attribute in node.attribute if attribute.name not in values]
    del node.attribute[:]
    node.attribute.extend(kept + [onnx.helper.make_attribute(*item) for item in values.items()])


def test_an_inverse_layer_returns_to_the_rows_of_the_input(shop):
    net = Network("lidar", (8, 8, 8), 4)
    net.expose(net.add(net.layer("inverse", net.layer("strided", net.input, 4, 3, 2, 1), 4), net.input))
    inputs = {**voxels(net, 3), "indices": np.array([[0, 4, 4, 4], [0, 0, 0, 0], [0, 1, 1, 1]], np.int32)}
    build_and_compare(shop, net, inputs)
    assert kinds_of(shop) == {"Resample": 1, "LookUp": 1, "Conv": 2}
    assert [value.name for value in shop.rewired.graph.input] == ["0", "indices"]


@pytest.mark.parametrize(("dialect", "channels", "outputs"), [("lidar", 9, 32), ("autoware", 3, 7)])
def test_any_channel_counts(shop, dialect, channels, outputs):
    net = Network(dialect, (16, 16, 16), channels)
    net.expose(net.layer("subm", net.input, outputs))
    build_and_compare(shop, net, voxels(net, 100, corner=7))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_centerpoint_becomes_plugins_alone(shop, dialect):
    grid = (41, 48, 48)
    net = centerpoint(dialect, grid, width=4)
    indices = simulated_scan(1, grid)[::40]
    inputs = {**voxels(net, len(indices)), "indices": indices}
    remedies = Counter((node["op_type"], node["remedy"]) for node in shop.scan(net.model()))
    assert remedies["SparseConvolution" if dialect == "lidar" else "ImplicitGemm", "tuned"] == 21
    assert {remedy for _, remedy in remedies} <= {"tuned", "rewrite"}
    build_and_compare(shop, net, inputs, "--no-check")
    assert kinds_of(shop) == {"LookUp": 1, "Resample": 4, "Conv": 21, "Densify": 1}


@pytest.mark.parametrize("seed", range(4))
def test_random_networks(shop, seed):
    random = np.random.default_rng(seed)
    rank = 2 + seed // 2
    dialect, dtype = DIALECTS[seed % 2], "float32" if seed in (0, 3) else "float16"
    net = Network(dialect, tuple(random.integers(12, 16, rank).tolist()), 3, dtype, batch=2)

    def axes(least, most):
        return tuple(random.integers(least, most + 1, rank).tolist())

    x = net.layer("subm", net.input, 5, tuple(2 * n + 1 for n in axes(0, 2)), dilation=axes(1, 2))
    down = net.layer("strided", net.relu(x), 9, axes(2, 3), axes(2, 3), axes(0, 1), axes(1, 2))
    y = net.add(net.layer("subm", net.layer("subm", down, 8, 1), 9), down)
    net.expose(y)
    net.dense(net.relu(net.layer("transposed", net.relu(y), 3, 2, axes(1, 2))))
    if dialect == "lidar":
        net.expose(net.layer("inverse", net.layer("pool", x, 5, axes(2, 3), 2, axes(0, 1)), 6))
    else:
        net.declare(net.graph.output, y.indices, [None, rank + 1], "int32")
    build_and_compare(shop, net, voxels(net, 20, seed), *(["--no-check"] if seed >= 2 else []))


def test_tensorrt_8_takes_a_dense_output_but_no_sparse_one(shop):
    net = Network("autoware", (7, 7), 3, "float32")
    x = net.layer("strided", net.input, 4, 3, 2, 1)
    net.dense(x)
    inputs = voxels(net, 10)
    shop.build(net.model(), "--trt", "8.6", inputs=inputs, engine=False)
    assert_matches(shop.run(inputs), expected(net, inputs))
    net.expose(x)
    (refused,) = [node for node in shop.scan(net.model(), "--trt", "8.6") if node["remedy"] == "none"]
    assert "before TensorRT 10.0" in refused["advice"]


def test_keys_of_64_bits(shop):
    """The same voxels, moved into the far corner of a huge grid."""
    nets = [Network("autoware", (extent,) * 3, 4) for extent in (12, 200_012)]
    for net in nets:
        y = net.layer("subm", net.layer("strided", net.layer("subm", net.input, 4), 4, 2, 2), 4)
        net.expose(y)
        net.declare(net.graph.output, y.indices, [None, 4], "int32")
    inputs = voxels(nets[0], 60)
    wanted = expected(nets[0], inputs)
    inputs["indices"][:, 1:] += 200_000
    wanted[y.indices][:, 1:] += 100_000
    shop.build(nets[1].model(), "--no-check", inputs=inputs)
    assert_matches(shop.run(inputs), wanted, 3)


def test_no_voxels_repeated_voxels_and_voxels_outside_the_grid(shop):
    net = Network("lidar", (6, 6, 6), 3)
    x = net.layer("subm", net.input, 4)
    down = net.layer("strided", x, 4, 3, 2, 1)
    net.expose(x)
    net.expose(down)
    dense = net.dense(down)
    inputs = voxels(net, 20)
    shop.build(net.model(), "--no-check", inputs=inputs)

    empty = shop.run({name: array[:0] for name, array in inputs.items()})
    assert empty[x.name].shape == empty[down.name].shape == (0, 4)
    assert not empty[dense].any()

    strays = np.array([inputs["indices"][7], [-1, -1, -1, -1], [0, 6, 0, 0], [1, 2, 2, 2]], np.int32)
    more = {
        "0": np.vstack([inputs["0"], np.full((4, 3), 9, np.float16)]),
        "indices": np.vstack([inputs["indices"], strays]),
    }
    wanted = expected(net, inputs)
    wanted[x.name] = np.vstack([wanted[x.name], wanted[x.name][7], *[net.steps[0].bias] * 3])
    assert_matches(shop.run(more), wanted, 2)


def test_a_layer_that_may_overflow_gives_the_model_an_output_that_says_so(shop):
    net = Network("lidar", (8, 8, 8), 3)
    y = net.layer("strided", net.input, 4, 3, 2, 1)
    net.expose(y)
    set_attributes(net.graph.node[0], batch_size=1, output_bound=10)
    few, many = voxels(net, 1), voxels(net, 30)
    shop.build(net.model(), "--no-check", inputs=few)
    assert shop.run(few)["overflow"].tolist() == [0]
    assert_matches(shop.run(many), {y.name: expected(net, many)[y.name][:10], "overflow": np.ones(1)})
    assert "more sites than its capacity, 10" in plugsmith(*shop.run_command(many)).stderr
    given = ["--input", shop.npz(many, "many.npz"), "--device", DEVICE]
    findings = json_of("check", shop.out, *given, status=1)["findings"]
    assert [finding["kind"] for finding in findings] == ["overflow"]
    assert "\noverflow: " in plugsmith("replay", findings[0]["case"], status=1).stdout

    shop.build(None, "--capacity", 4**3, "--no-check", inputs=few)  # Every cell of its grid
    assert [output.name for output in shop.rewired.graph.output] == [y.name]
    shop.build(None, "--capacity", 4**3, "--overflow-output", inputs=many)
    assert [output.name for output in shop.rewired.graph.output] == [y.name, "overflow"]
    assert_matches(shop.run(many), expected(net, many))


def test_the_overflow_output_can_be_had_without_a_layer_that_makes_sites(shop):
    net = Network("lidar", (8, 8, 8), 3)
    net.expose(net.layer("subm", net.input, 4))
    inputs = voxels(net, 30)
    shop.build(net.model(), "--overflow-output", "--no-check", inputs=inputs)
    assert shop.run(inputs)["overflow"].tolist() == [0]


def test_what_fuses_what_takes_padded_rows_and_what_takes_only_those_in_use(shop):
    net = Network("autoware", (9, 9), 3, "float32")
    x = net.layer("strided", net.input, 4, 3, 2, 1)
    scale, bias, mean, variance = np.random.default_rng(0).uniform(0.5, 2, (4, 4)).astype(np.float32)
    normal = net.node("BatchNormalization", x.name, *map(net.constant, (scale, bias, mean, variance)), epsilon=0.1)
    leaky = net.node("LeakyRelu", net.node("Sub", normal, net.constant(mean)), alpha=0.3)
    wide = net.node("Concat", net.node("Tanh", leaky), leaky, axis=1)
    centred = net.node("Sub", wide, net.node("ReduceMean", wide, axes=[0]))
    y = net.layer("subm", type(x)(centred, 8, x.grid, x.indices), 2)
    net.expose(y)
    count = net.graph.node[0].output[4]
    net.declare(net.graph.output, count, [], "int32")
    inputs = voxels(net, 12)
    shop.build(net.model(), "--no-check", inputs=inputs)
    nodes = {node.op_type: node for node in shop.rewired.graph.node}
    assert not nodes.keys() & {"BatchNormalization", "LeakyRelu", "Add"}
    assert nodes["Concat"].output[0].endswith("_padded")

    last = net.steps.pop()
    first = expected(net, inputs)
    rows = (first[x.name] - mean) / np.sqrt(variance + 0.1) * scale + bias - mean
    rows = np.where(rows < 0, 0.3 * rows, rows)
    rows = np.hstack([np.tanh(rows), rows])
    net.input, net.steps = last.inputs[0], [last]
    wanted = expected(net, {centred: rows - rows.mean(0), "indices": first[x.indices]})
    assert_matches(shop.run(inputs), {**wanted, count: np.array(len(rows))}, 4)


def test_the_whole_model_is_compared_with_unfused_layers(shop):
    net = Network("lidar", (9, 9), 3, "float32")
    x = net.layer("strided", net.input, 4, 3, 2, 1)
    statistics = np.random.default_rng(0).uniform(0.5, 2, (4, 4)).astype(np.float32)
    normal = net.node("BatchNormalization", x.name, *map(net.constant, statistics))
    net.dense(net.relu(type(x)(normal, 4, x.grid, x.indices)))
    inputs = voxels(net, 12)
    assert shop.build(net.model(), inputs=inputs)["passed"]

    model = shop.rewired  # A wrong fold, which each plugin alone computes faithfully
    (affine,) = [tensor for tensor in model.graph.initializer if tensor.name.endswith("_affine")]
    affine.CopyFrom(onnx.numpy_helper.from_array(1.1 * onnx.numpy_helper.to_array(affine), affine.name))
    onnx.save(model, shop.out / "model.onnx")
    report = json_of("check", shop.out, "--input", shop.npz(inputs), "--device", DEVICE, status=1)
    assert [finding["kind"] for finding in report["findings"]] == ["mismatch"]
    assert "(BatchNormalization)" in report["findings"][0]["message"].split("the fault is in what replaced")[1]


def test_autowares_other_spellings_with_weights_that_are_inputs(shop):
    net = Network("autoware", (7, 7, 7), 4)
    x = net.layer("strided", net.input, 6, 3, 2, 1)
    net.expose(net.relu(net.layer("subm", x, 5)))
    inputs = voxels(net, 15)
    wanted = expected(net, inputs)
    pairs, gemm, _, _, fused, add, relu = net.graph.node
    pairs.op_type, gemm.op_type = "GetIndicePairs", "IndiceConv"
    del pairs.output[4]
    fused.input.append(add.input[1])
    fused.output[0] = relu.output[0]
    set_attributes(fused, act_type=1)
    del net.graph.node[5:]
    for tensor in net.graph.initializer[2:]:
        inputs[tensor.name] = onnx.numpy_helper.to_array(tensor)
        net.declare(net.graph.input, tensor.name, list(tensor.dims))
    del net.graph.initializer[2:]
    shop.build(net.model(), "--no-check", inputs=inputs)
    assert_matches(shop.run(inputs), wanted, 2)


def test_a_map_that_the_application_computes(shop):
    net = Network("autoware", (5, 5), 4, "float32")
    y = net.layer("subm", net.input, 3, (1, 2))
    net.expose(y)
    pairs = net.graph.node.pop(0).output
    del net.graph.input[1]
    features = voxels(net, 4)["features"]
    inputs = {"features": features, pairs[1]: np.array([[3, -1, 0], [1, 2, -1]], np.int32)}
    inputs |= {pairs[2]: np.zeros((3, 1), np.int32), pairs[3]: np.arange(3, dtype=np.int32)}
    for name, shape in zip(pairs[1:4], ([2, "m"], ["m", 1], ["m"]), strict=True):
        net.declare(net.graph.input, name, shape, "int32")
    shop.build(net.model(), "--no-check", inputs=inputs)
    gathered = np.vstack([features, np.zeros(4)])[inputs[pairs[1]]]
    wanted = np.einsum("tmi,oti->mo", gathered, net.steps[0].weights[:, 0]) + net.steps[0].bias
    assert_matches(shop.run(inputs), {y.name: wanted})


@pytest.mark.parametrize("fill", [0, 1])
def test_a_scatter_densifies_only_into_zeros(shop, fill):
    net = Network("autoware", (6, 8), 3, batch=2)
    x = net.layer("strided", net.input, 4, 2, 2)
    places = net.node("Gather", net.node("Cast", x.indices, to=onnx.TensorProto.INT64), net.constant([2, 0, 1]), axis=1)
    name = net.node("ScatterND", net.constant(np.full((4, 2, 3, 4), fill, np.float16)), places, x.name)
    net.declare(net.graph.output, name, [4, 2, 3, 4])
    inputs = voxels(net, 9)
    shop.build(net.model(), "--no-check", inputs=inputs)
    assert ("Densify" in kinds_of(shop)) == (fill == 0)
    sparse, dense = expected(net, inputs), np.full((4, 2, 3, 4), fill, np.float32)
    dense[tuple(sparse[x.indices].T[[2, 0, 1]])] = sparse[x.name]
    assert_matches(shop.run(inputs), {name: dense})


def test_the_forms_of_an_export_for_quantization_run_unless_marked_int8(shop):
    net = Network("lidar", (4, 5, 3), 4)
    x = net.relu(net.layer("subm", net.input, 8))
    dense = net.dense(net.add(net.layer("subm", x, 8), x))
    inputs = voxels(net, 20)
    wanted = expected(net, inputs)[dense].reshape(1, 8, 4, 5, 3).transpose(0, 1, 4, 2, 3).reshape(1, 24, 4, 5)
    first, relu, _, add, scatter, reshape = net.graph.node
    set_attributes(first, activation="ReLU", precision="fp16", output_precision="fp16", input_dynamic_range=4.0)
    set_attributes(scatter, format="xyz", output_layout="NCHW")
    first.output[0] = relu.output[0]
    add.op_type = "QuantAdd"
    set_attributes(add, precision="fp16", input0_dynamic_range=1.0)
    set_attributes(reshape, dims=wanted.shape)
    reshape.input[0] = net.node("Transpose", scatter.output[0], dims=[0, 1, 4, 2, 3])
    net.graph.node.remove(relu)
    del net.graph.output[:]
    net.declare(net.graph.output, dense, wanted.shape)
    plugsmith("build", shop.save(net.model()), "-o", shop.out, "--device", DEVICE)
    assert kinds_of(shop) == {"LookUp": 1, "Conv": 2, "Densify": 1}
    assert_matches(shop.run(inputs), {dense: wanted}, 2)


@pytest.mark.parametrize(
    ("dialect", "op_type", "changes", "message"),
    [
        ("lidar", "ScatterDense", {"output_layout": "NCHW32"}, '"output_layout" must be "NCHW", but is "NCHW32"'),
        ("lidar", "ScatterDense", {"format": "yxz"}, '"format" must be "xyz" or "zyx"'),
        ("lidar", "Add", {"precision": "int8"}, '"precision" must be "fp16"'),
        ("lidar", "SparseConvolution", {"output_precision": "int8"}, '"output_precision" must be "fp16"'),
        ("lidar", "SparseConvolution", {"activation": "LeakyReLU"}, 'it has no "act_alpha"'),
        ("lidar", "SparseConvolution", {"rulebook": "shared"}, 'it shares the "rulebook" "shared"'),
        ("autoware", "ImplicitGemm", {"output_scale": 2.0}, '"output_scale" must be 1, but is 2'),
        ("autoware", "ImplicitGemm", {"input_scale": 0.5}, 'its attribute "input_scale" is unknown'),
    ],
)
def test_an_attribute_that_would_change_the_result_is_refused(shop, dialect, op_type, changes, message):
    net = Network(dialect, (4, 5, 3), 4)
    net.dense(net.add(net.layer("subm", net.input, 8), net.layer("subm", net.input, 8, dilation=2)))
    for node in net.graph.node:
        if node.op_type == op_type:
            set_attributes(node, **changes)
    assert message in error_of("scan", shop.save(net.model()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel_size": [3, 3]}, '"kernel_size" must have 3 values, but has 2'),
        ({"kernel_size": [3, 3, 1], "output_spatial_shape": [4, 4, 5]}, "for 9 taps"),
        ({"stride": [2, 0, 2]}, '"stride" must be from 1'),
        ({"output_spatial_shape": [4, 4, 5]}, "its output is on the grid [4, 4, 4]"),
        ({"input_spatial_shape": [1 << 30] * 3}, "less than 2^62 cells"),
        ({"groups": 2}, '"groups" must be 1'),
        ({"inverse": 1}, "an inverse layer must follow a strided one"),
        ({"activation": "Swish"}, 'but is "Swish"'),
        ({"output_bound": -1}, '"output_bound" must be from 1'),
    ],
)
def test_a_malformed_layer_is_named(shop, changes, message):
    net = Network("lidar", (8, 8, 8), 4)
    net.expose(net.layer("strided", net.input, 4, 3, 2, 1))
    set_attributes(net.graph.node[0], **changes)
    error = error_of("scan", shop.save(net.model()))
    assert error.startswith('node "SparseConvolution0"')
    assert message in error


def test_graphs_and_flags_that_cannot_work(shop):
    net = Network("lidar", (8, 8), 4)
    net.expose(net.add(net.layer("strided", net.input, 4, 3, 2, 1), net.layer("strided", net.input, 4, 2, 2)))
    assert "must lie on the same sites" in error_of("scan", shop.save(net.model()))

    net = Network("autoware", (8, 8), 4)
    net.expose(net.layer("subm", net.input, 4))
    assert "--portable" in error_of("build", shop.save(net.model()), "-o", shop.out, "--portable")
    net.declare(net.graph.output, net.graph.node[0].output[2], [None, 1], "int32")
    assert "only its convolutions may read output 2" in error_of("scan", shop.save(net.model()))

    shop.save("plain (float[2] x) => (float[2] y) { y = Relu (x) }")
    assert "for sparse layers" in error_of("build", shop.model, "-o", shop.out, "--capacity", 5)
