"""BEV pooling and pillar scatter in each spelling, through the command, against NumPy and ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support import DEVICE, Workshop, assert_close, error_of, onnxruntime_outputs, parse, plugsmith

POOL = "(depth, feat, rd, rf, rb, starts, lengths)"
MODEL = f"""g (float[K,3,2,2] depth, float[K,2,2,C] feat, int32[R] rd, int32[R] rf, int32[R] rb, int32[I] starts,
        int32[I] lengths, float[R,C] x, int32[R,4] geom, float[N,P,C] pillars, int32[N,P,4] coords, int32[N] count,
        float[P,C] flat, int64[P,4] flat_coords, int32[1] flat_count)
    => (float[1,4,5,C] pooled, float[1,4,5,C] halves, float[1,4,5,C] brains, float[1,2,4,4,C] summed,
        float[N,C,3,5] canvas, float[1,C,4,4] single) {{
    [pool] pooled = mmdeploy.bev_pool_v2 <out_height = 4, out_width = 5> {POOL}
    depth16 = Cast <to = 10> (depth) feat16 = Cast <to = 10> (feat)
    rd64 = Cast <to = 7> (rd) rf64 = Cast <to = 7> (rf) rb64 = Cast <to = 7> (rb)
    starts64 = Cast <to = 7> (starts) lengths64 = Cast <to = 7> (lengths)
    pooled16 = BEVPoolV2TRT <out_height = 4, out_width = 5> (depth16, feat16, rd64, rf64, rb64, starts64, lengths64)
    halves = Cast <to = 1> (pooled16)
    depthb = Cast <to = 16> (depth) featb = Cast <to = 16> (feat)
    pooledb = BEVPoolV2TRT2 <out_height = 4, out_width = 5> (depthb, featb, rd, rf, rb, starts64, lengths)
    brains = Cast <to = 1> (pooledb)
    [sum] summed = autoware.QuickCumsumCuda <batch_size = 1, dimension = 2, height = 4, width = 4>
        (x, geom, lengths, starts)
    [scatter] canvas = PillarScatterPlugin <dense_shape = [3, 5]> (pillars, coords, count)
    single = PPScatterPlugin <dense_shape = int64[2] {{4, 4}}> (flat, flat_coords, flat_count)
}}"""


def model_of(graph, opset=20):
    return parse(graph, opset, mmdeploy=1, autoware=1)


def make_inputs(channels=8, lengths=(1, 6, 3), batch=2):
    """Floats are small multiples of 1/2, so that the sums are exact in every type."""
    random = np.random.default_rng(channels)
    lengths = np.array(lengths, np.int32)
    points = lengths.sum()

    def halves(*shape):
        return random.integers(-2, 3, shape).astype(np.float32) / 2

    def places(count, height, width):
        return np.stack([[0] * count, [0] * count, *divmod(random.permutation(height * width)[:count], width)], 1)

    geom = np.array([[3, 1, 1, 0], [0, 2, 0, 0], [1, 3, 1, 0]])[: len(lengths)]  # Points in both slices
    return {
        "depth": halves(2, 3, 2, 2),
        "feat": halves(2, 2, 2, channels),
        "rd": random.integers(0, 24, points, np.int32),
        "rf": random.integers(0, 8, points, np.int32),
        "rb": np.repeat(np.array([19, 0, 7], np.int32)[: len(lengths)], lengths),
        "starts": (lengths.cumsum() - lengths).astype(np.int32),
        "lengths": lengths,
        "x": halves(points, channels),
        "geom": np.repeat(geom, lengths, 0).astype(np.int32),
        "pillars": halves(batch, 6, channels),
        "coords": np.array([places(6, 3, 5) for _ in range(batch)], np.int32).reshape(batch, 6, 4),
        "count": np.array([6, 2, 0][:batch], np.int32),
        "flat": halves(6, channels),
        "flat_coords": places(6, 4, 4),
        "flat_count": np.array([5], np.int32),
    }


def in_numpy(given):
    channels = given["x"].shape[1]
    pooled = np.zeros((20, channels), np.float32)
    terms = given["depth"].ravel()[given["rd"], None] * given["feat"].reshape(8, channels)[given["rf"]]
    np.add.at(pooled, given["rb"], terms)
    summed = np.zeros((1, 2, 4, 4, channels), np.float32)
    np.add.at(summed, tuple(given["geom"].T[[3, 2, 0, 1]]), given["x"])

    def scatter(features, coords, counts, height, width):
        canvas = np.zeros((len(counts), channels, height, width), np.float32)
        for image, count in enumerate(counts):
            canvas[image, :, coords[image, :count, 2], coords[image, :count, 3]] = features[image, :count]
        return canvas

    return dict.fromkeys(["pooled", "halves", "brains"], pooled.reshape(1, 4, 5, channels)) | {
        "summed": summed,
        "canvas": scatter(given["pillars"], given["coords"], given["count"], 3, 5),
        "single": scatter(given["flat"][None], given["flat_coords"][None], given["flat_count"], 4, 4),
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("bev"))
    shop.build(model_of(MODEL), "--optimize", inputs=make_inputs())
    return shop


def test_each_spelling_is_replaced_and_agrees_with_onnx_runtime(built):
    plugins = {plugin["name"]: plugin for plugin in built.report["plugins"]}
    assert {name: len(plugin["nodes"]) for name, plugin in plugins.items()} == {
        "PlugsmithBevPool": 3,
        "PlugsmithBevSum": 1,
        "PlugsmithPillarScatter": 2,
    }
    assert {(plugin["check"]["status"], plugin["check"]["oracle"]) for plugin in plugins.values()} == {
        ("passed", "onnxruntime")
    }


@pytest.mark.parametrize("sizes", [(8, (1, 6, 3), 2), (5, (4, 0, 9), 3), (3, (), 0)], ids=["even", "odd", "empty"])
def test_against_numpy(built, sizes):
    inputs = make_inputs(*sizes)
    assert_close(built.run(inputs), in_numpy(inputs), 0, 0)


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("rd", 9, 24, "ranks_depth[9] must be in the range from 0 to 23, but is 24"),
        ("rf", 2, -1, "ranks_feat[2] must be in the range from 0 to 7, but is -1"),
        ("rb", 0, 20, "ranks_bev[0] must be in the range from 0 to 19, but is 20"),
        ("rb", 1, 19, "intervals 0 and 1 both start in cell 19"),
        ("starts", 2, 10, "interval_starts[2] must be in the range from 0 to 9, but is 10"),
        ("lengths", 2, 4, "interval_lengths[2] must be in the range from 0 to 3, but is 4"),
        ("geom", (4, 2), 2, "geom_feats[4,2] must be in the range from 0 to 1, but is 2"),
        ("coords", (1, 1, 3), 5, "coords[1,1,3] must be in the range from 0 to 4, but is 5"),
        ("count", 0, 7, "count[0] must be in the range from 0 to 6, but is 7"),
    ],
)
def test_a_bad_index_is_named(built, name, at, value, message):
    inputs = make_inputs()
    inputs[name][at] = value
    assert message in error_of(*built.run_command(inputs))
    if name == "rd":
        flags = ["--input", built.npz(inputs), "--device", DEVICE]
        assert error_of("check", built.out, *flags).startswith(f'node "pool" (plugsmith::PlugsmithBevPool): {message}')


def test_padding_may_hold_anything(built):
    inputs = make_inputs(lengths=(1, 6))
    expected = in_numpy(inputs)
    for name, value in {"rd": -1, "rf": 99, "rb": -1, "geom": -1, "x": np.nan, "starts": -1, "lengths": 0}.items():
        inputs[name] = np.concatenate([inputs[name], np.full_like(inputs[name][:1], value)])
    inputs["coords"][1, 2:] = -1
    assert_close(built.run(inputs), expected, 0, 0)


def pool_alone(attributes="out_height = 4, out_width = 5", length="10", feat="2,2,2,8"):
    lists = ", ".join(f"int32[{length}] {name}" for name in ("rd", "rf", "rb", "starts", "lengths"))
    return model_of(
        f"""g (float[2,3,2,2] depth, float[{feat}] feat, {lists}) => (float[?,?,?,?] y) {{
            [pool] y = mmdeploy.bev_pool_v2 <{attributes}> {POOL} }}"""
    )


@pytest.mark.parametrize("length", ["10", "R"])
def test_made_up_indices_are_in_range(shop, length):
    shapes = ",".join(f"{name}:30" for name in ("rd", "rf", "rb", "starts", "lengths"))
    flags = ["--opt-shapes", shapes] if length == "R" else []
    result = plugsmith("build", shop.save(pool_alone(length=length)), "-o", shop.out, "--device", DEVICE, *flags)
    assert "warning" not in result.stderr
    (plugin,) = shop.report["plugins"]
    assert (plugin["check"]["status"], plugin["check"]["oracle"]) == ("passed", "onnxruntime")


def test_a_portable_model_runs_in_onnx_runtime(shop):
    model = model_of(MODEL.replace("<to = 16>", "<to = 1>"))
    shop.build(model, "--optimize", "--portable", "--no-check", engine=False)
    assert "BEVPool" not in onnx.printer.to_text(shop.rewired)
    assert_close(onnxruntime_outputs(shop.rewired, make_inputs()), in_numpy(make_inputs()), 0, 0)


def test_a_fork_is_left_to_a_spec(shop):
    (node,) = shop.scan(pool_alone("out_height = 4, out_width = 4, out_z = 2"))
    assert node["remedy"] == "spec"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (pool_alone("out_height = 4"), 'attribute "out_width" is required'),
        (pool_alone("out_height = 0, out_width = 5"), "must be positive, with a product below 2^31, but the grid is"),
        (pool_alone("out_height = 65536, out_width = 65536"), "with a product below 2^31"),
        (pool_alone(f"out_height = {2**32 + 4}, out_width = 5"), 'attribute "out_height" is out of range'),
        (pool_alone(feat="8"), "the features must be [...,C], but are [8]"),
        (pool_alone(length="5,2"), "must be 1-D and of one length"),
        (model_of(MODEL.replace("[3, 5]", "[3]")), "dense_shape must hold a height and a width"),
        (model_of(MODEL.replace("[N,P,4]", "[N,P,3]")), "must be [N,P,C], [N,P,4] and [N]"),
    ],
    ids=range(8),
)
def test_a_malformed_node_is_an_error(shop, model, message):
    assert message in error_of("scan", shop.save(model))
