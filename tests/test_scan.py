"""What `scan` says, release by release. test_verdicts.py holds it to the real parser."""

import pytest

import real_tensorrt
from support import SAMPLES, WARP, error_of, parse, plugsmith


def test_every_problem_is_listed_at_once(shop):
    model = parse(
        """
        g (float[1,2,4,4] x, float[1,3,3,2] grid, bool flag) => (float[1,2] y, int64[1,2,2,2] where) {
            [pool] pooled, where = MaxPool <kernel_shape = [2, 2], dilations = [2, 2]> (x)
            [warp] warped = GridSample <mode = "cubic"> (x, grid)
            y = If (flag) <
                then_branch = yes () => (float[1,2] a) { [det] a = Det (x) },
                else_branch = no () => (float[1,2] b) { b = local.Wrapper (x) }>
        }
        <domain: "local", opset_import: ["": 20, "acme": 1]>
        Wrapper (p) => (q) { [inner] q = acme.Magic (p) }""",
        local=1,
    )
    nodes = shop.scan(model)
    assert [(node["name"], node["domain"], node["verdict"], node["remedy"]) for node in nodes] == [
        ("pool", "", "refused", "generated"),
        ("warp", "", "wrong", "tuned"),
        ("det", "", "refused", "generated"),
        ("inner", "acme", "refused", "spec"),
    ]
    assert nodes[0]["reason"] == "TensorRT has no dilated pooling; TensorRT does not give MaxPool's indices"
    text = plugsmith("scan", shop.model, status=1).stdout
    assert 'node "inner" (acme::Magic) in function "local::Wrapper"' in text
    assert "pass a library that has one with --plugins" in text


@pytest.mark.parametrize(
    "node, last_bad, first_good",
    [
        ("Gelu (x)", "8.6", "10.0"),
        ("RMSNormalization (x, x)", "10.14", "10.15.1.29"),
        ('ScatterND <reduction = "none"> (x, i, x)', "10.8", "10.9"),
        ("Unsqueeze (x, i)", "10.6", "10.7"),
        ('Einsum <equation = "...ii->..."> (x)', "10.11", "10.12"),
        ('GridSample <mode = "linear"> (x, x)', "11.1", "11.2"),
    ],
)
def test_verdict_depends_on_the_release(shop, node, last_bad, first_good):
    model = parse(f"g (float[2,2,2,2] x, int64[1] i) => (y) {{ y = {node} }}", 23)
    assert len(shop.scan(model, "--trt", last_bad)) == 1
    assert shop.scan(model, "--trt", first_good) == []
    assert len(shop.scan(model)) == (last_bad != "8.6")


def test_types_and_ranks_are_inferred_through_vendor_nodes(shop):
    model = parse(
        """
        g (float[1,2,4,4,4] x, float[1,3,3,3,3] grid) => (y) {
            [vendor] sampled = mmdeploy.grid_sampler (x, grid)
            smooth = com.microsoft.FastGelu (sampled)
            [last] y = GridSample <mode = "nearest"> (smooth, smooth)
        }"""
    )
    nodes = shop.scan(model)
    assert [node["name"] for node in nodes] == ["vendor", "smooth", "last"]
    assert nodes[2]["reason"] == "TensorRT has no 5-D GridSample before 11.2"


SQUEEZED = "u = Squeeze (x, axes) "  # The number of its axes is not known, so neither is its rank.
CARRIED = """v = Loop (step, "", x) <body = b (int64 i, bool c, float[] old) => (bool d, float[] new) {
    d = Identity (c) bits = Cast <to = 6> (old) [new] flipped = BitwiseNot (bits) new = Cast <to = 1> (flipped) }>"""


@pytest.mark.parametrize(
    "nodes",
    [
        'v = STFT (signal, step, "", step)',  # PyTorch leaves out the signal's last axis.
        "v = ConvTranspose (x, x)",
        "size = Size (x) v = HannWindow (size)",
        CARRIED,
        SQUEEZED + "v = Conv (u, x)",
        SQUEEZED + "v = MaxPool <kernel_shape = [2, 2]> (u)",
        SQUEEZED + "v = Transpose <perm = [1, 0]> (u)",
        SQUEEZED + "v = Gemm (u, u)",
    ],
)
def test_plain_ranks_that_onnx_loses_are_restored(shop, nodes):
    model = parse(
        f"""g (float[N,C,H,W] x, float[N,L] signal, int64[K] axes) => (y) <int64 step = {{4}}> {{
            {nodes} whole = Cast <to = 6> (v) [last] y = BitwiseNot (whole)
        }}"""
    )
    remedies = {node["name"]: node["remedy"] for node in shop.scan(model, "--trt", "11.4")}
    assert remedies["last"] == remedies.get("new", "generated") == "generated"


def test_rank_behind_an_unknown_node_is_not_guessed(shop):
    model = parse('g (float[4] x) => (y) { u = acme.Magic (x) y = GridSample <mode = "nearest"> (u, u) }')
    assert "of unknown rank" in shop.scan(model)[1]["reason"]


def test_vendor_node_with_a_built_in_name_is_wrong(shop):
    (node,) = shop.scan(parse("g (float[4] x) => (y) { y = acme.Relu (x) }"))
    assert node["verdict"] == "wrong"


def test_stock_plugins_are_left(shop):
    assert shop.scan(parse("g (float[1,9,4] b, float[1,9,2] s) => (n) { n, o, p, q = EfficientNMS_TRT (b, s) }")) == []


def test_plugins_serve_by_name_version_and_namespace(shop):
    def scan(node, *flags):
        return shop.scan(parse(f"g (float[4] x) => (y) {{ y = {node} (x) }}"), "--plugins", SAMPLES, *flags)

    assert scan('SampleScale <plugin_namespace = "samples">') == []
    assert scan("samples.SampleScale", "--trt", "10.10") == []
    (missed,) = scan("samples.SampleScale", "--trt", "10.9")
    assert (
        'seeks version "1" in namespace "", but --plugins offers version "1" in namespace "samples"' in missed["advice"]
    )
    assert len(scan('SampleScale <plugin_namespace = "samples", plugin_version = "2">')) == 1


def test_all_malformed_nodes_are_named_together(shop):
    model = shop.save(
        'g (float[1,1,2,2] x) => (a, b) { a = GridSample <mode = "p"> (x, x) b = GridSample <mode = "q"> (x, x) }'
    )
    message = error_of("scan", model)
    assert 'but is "p"' in message
    assert 'but is "q"' in message


@pytest.mark.parametrize(
    "release, verdict", [("lean-10", "wrong"), ("lean-11", "No plugin is needed for TensorRT 11.4")]
)
def test_installed_release(shop, release, verdict):
    own = real_tensorrt.environment(release)
    result = plugsmith("scan", shop.save(WARP), "--trt", "installed", status=int(verdict == "wrong"), env=own)
    assert result.stdout.startswith(verdict)


@pytest.mark.parametrize(
    "maker, remedy",
    [
        ("SplitToSequence (x, most)", "rewrite"),
        ("SplitToSequence (x)", "rewrite"),
        ("SequenceInsert (one)", "none"),
        ("SequenceMap <body = b () => (float[?] z) { z = Relu (x) }> (one)", "none"),
    ],
    ids=["largest size", "many parts", "nothing to insert", "body without inputs"],
)
def test_odd_sequences(shop, maker, remedy):
    head = f"g (float[100000000] x) => (float[?] y) <int64 most = {{{2**63 - 1}}}>"
    body = f"one = SequenceConstruct (x) parts = {maker} y = ConcatFromSequence <axis = 0> (parts)"
    assert {node["name"]: node["remedy"] for node in shop.scan(f"{head} {{ {body} }}")}["y"] == remedy


def test_a_plugin_gets_no_shape_input_on_10_0(shop):
    model = "g (float[1,4,16] x, int64[2] s) => (float[1,1,?,?] y) <int64[2] b = {2, 2}> { y = Col2Im (x, s, b) }"
    (node,) = shop.scan(model, "--trt", "10.0")
    assert "passes no shape to a plugin" in node["advice"]
    assert [node["remedy"] for node in shop.scan(model, "--trt", "10.1")] == ["generated"]
