"""`check` on libraries that plugsmith's sdk did not make: tests/plugins/gallery.cu and legacy.cpp, and NVIDIA's own."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import real_tensorrt
from support import (
    DEVICE,
    GALLERY,
    LEGACY,
    error_of,
    json_of,
    needs_gpu,
    needs_no_gpu,
    onnxruntime_outputs,
    parse,
    plugsmith,
)

X = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 7, 9)).astype(np.float32)
X[0, 0, 0, 0] = 1


def model_of(op_type, attributes="scale = 3.0", shape="N,3,H,W"):
    return parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ [it] y = acme.{op_type} <{attributes}> (x) }}", acme=1)


def check(shop, model, *flags, library=GALLERY, status=1, compared=True):
    given = ["--input", shop.npz({"x": X}), "--expect", shop.npz({"y": 3 * X}, "expected.npz")] if compared else []
    arguments = [library, "--model", shop.save(model), "--save", shop.folder / "cases", *given, *flags]
    return json_of("check", *arguments, status=status)


@pytest.mark.parametrize("name", ["Good", "GoodAllocator", "GoodOnlyInContext"])
def test_correct_plugins_get_no_finding(shop, name):
    result = check(shop, model_of(name), status=0)
    (plugin,) = result["plugins"]
    assert (result["findings"], plugin["check"]["status"], plugin["check"]["oracle"]) == ([], "passed", "--expect")
    assert {"capture", "clone", "empty", "leak", "serialization", "uninitialised"} < set(plugin["check"]["looked_for"])


FAULTS = [
    ("OnlyHalf", "format", "the nearest that it takes is (float16) -> (float16)"),
    ("SwapsExtents", "shape", "[2,3,9,7], but the reference's is [2,3,7,9]"),
    ("FreezesBatch", "shape", "after it asked getConstantValue of a dynamic extent"),
    ("ReassignsPointer", "unwritten", "378 of 378 elements never written"),
    ("DropsTail", "unwritten", "58 of 378 elements never written; all in the tail, from element 320 on"),
    ("WritesOneMore", "overrun", "outside output 0, of 1512 bytes"),
    ("WorkspaceForOptimum", "overrun", "outside the workspace, of 1512 bytes"),
    ("WritesInput", "input_modified", "changed input 0"),
    ("AddsToOutput", "uninitialised", "when the outputs start as NaN"),
    ("AddsToWorkspace", "uninitialised", "when the workspace starts as NaN"),
    ("WritesWildly", "crash", "enqueue"),
    ("Spins", "hang", "enqueue after 2 s"),
    ("DefaultStream", "stream", "on another stream than it was given"),
    ("Allocates", "capture", "cannot be captured"),
    ("Synchronises", "capture", "cannot be captured"),
    ("StoresNothing", "serialization", "the output is all zeros"),
    ("CloneForgets", "clone", "every value is 0.333333 times the right one"),
    ("SharesShapes", "clone", "when a second context runs beside the first"),
    ("BadTactic", "tactic", "with tactic 20, unlike with 10"),
    ("FailsOnEmpty", "empty", "on the empty float32[0,3,7,9]"),
    ("Leaks", "leak", "memory grows by"),
    ("LosesChannel", "mismatch", "126 of 378 elements wrong"),
    ("LosesChannel", "mismatch", "all in one channel: 1 on axis 1"),
    ("LosesBorder", "mismatch", "all within 1 of the border"),
    ("Transposes", "mismatch", "transposed to the axes [0,1,3,2]"),
    pytest.param("MisalignsVector", "misaligned", "misaligned", marks=needs_gpu),
    pytest.param("CopiesFromStack", "capture", "when its CUDA graph is replayed", marks=needs_gpu),
]


@pytest.mark.parametrize("name, kind, words", FAULTS)
def test_fault_is_diagnosed_and_reproduced(shop, name, kind, words):
    (finding,) = check(shop, model_of(name), *(["--timeout", 2] if kind == "hang" else []))["findings"]
    assert (finding["plugin"], finding["kind"]) == (name, kind), finding["message"]
    assert finding["message"].startswith('node "it"')
    assert words in finding["message"]
    assert ". Likely fix: " in finding["message"]
    np.testing.assert_array_equal(np.load(Path(finding["case"], "input_0.npy")), X, strict=True)
    assert Path(finding["case"], "input_0.bin").read_bytes() == X.tobytes()
    if kind != "hang":
        again = subprocess.run(shlex.split(finding["reproduce"]), capture_output=True, text=True)
        assert f"\n{kind}: " in again.stdout or (again.returncode < 0 and kind in ("crash", "overrun", "clone"))


@pytest.mark.parametrize(
    "name, kind", [("DropsTail", "unwritten"), ("StoresNothing", "serialization"), ("CloneForgets", "clone")]
)
def test_without_inputs_or_a_reference(shop, name, kind):
    assert [finding["kind"] for finding in check(shop, model_of(name), compared=False)["findings"]] == [kind]


def test_nothing_to_compare_with_is_skipped(shop):
    (plugin,) = check(shop, model_of("Good"), compared=False, status=3)["plugins"]
    assert plugin["check"]["status"] == "skipped"
    assert "give --expect or --reference" in " ".join(plugin["check"]["notes"])


@pytest.mark.parametrize(
    "op_type, attributes, kind, words",
    [
        ("Good", 'plugin_version = "2"', "not_found", 'it needs "Good" version "2" in namespace "", but'),
        ("Absent", "scale = 3.0", "not_found", 'offer "Good" version "1" in namespace ""'),
        ("Relu", "scale = 3.0", "not_found", "TensorRT has an importer of this name"),
        ("Good", "scael = 3.0", "attribute", 'Likely fix: spell it "scale"'),
        ("Good", "scale = 3", "attribute", "as float32, but the parser passes it as int32"),
    ],
)
def test_node_and_creator_disagree(shop, op_type, attributes, kind, words):
    (finding,) = check(shop, model_of(op_type, attributes), compared=False)["findings"]
    assert finding["kind"] == kind
    assert words in finding["message"]


def test_nodes_after_a_crash_are_still_checked(shop):
    nodes = "a = acme.WritesWildly <scale = 1.0> (x) y = acme.DropsTail <scale = 3.0> (a)"
    model = parse(f"g (float[2,3,7,9] x) => (float[2,3,7,9] y) <float[2,3,7,9] a> {{ {nodes} }}", acme=1)
    assert [finding["kind"] for finding in check(shop, model)["findings"]] == ["crash", "unwritten"]


@pytest.mark.parametrize("name, status", [("Good", 0), ("LosesBorder", 1)])
def test_references_beyond_the_plugin(shop, name, status):
    head = "g (float[N,3,H,W] x) => (float[N,3,H,W] y) <float three = {3.0}>"
    model = parse(f"{head} {{ a = Abs (x) b = acme.{name} <scale = 3.0> (a) y = Abs (b) }}", acme=1)
    assert check(shop, model, status=status)["plugins"][0]["check"]["status"] == ("passed", "failed")[status]

    onnx.save(parse(f"{head} {{ a = Abs (x) b = Mul (a, three) y = Abs (b) }}"), original := shop.folder / "o.onnx")
    result = check(shop, model, "--reference", original, compared=False, status=status)
    assert "the original model" in json.dumps(result)

    body = f'<domain: "acme", opset_import: ["": 20]> {name} <scale> (p) => (q) {{ s = Constant <value_float: float = @scale> () q = Mul (p, s) }}'  # noqa: E501
    defined = parse(f"{head} {{ y = acme.{name} <scale = 3.0> (x) }} {body}", acme=1)
    assert "the node's own definition" in json.dumps(check(shop, defined, compared=False, status=status))


@pytest.mark.parametrize("release", LEGACY)
@pytest.mark.parametrize(
    "name, kinds",
    [
        ("Dynamic", []),
        ("ChannelLast", []),
        ("Batched", []),
        ("UnderstatesSize", ["serialization"]),
        ("IgnoresBatch", ["unwritten"]),
    ],
)
def test_v2_plugins_that_link_to_an_absent_tensorrt(shop, release, name, kinds):
    result = check(shop, model_of(name, shape="N,3,7,9"), library=LEGACY[release], status=len(kinds))
    assert [finding["kind"] for finding in result["findings"]] == kinds
    assert result["plugins"][0]["check"]["status"] == ("failed" if kinds else "passed")


def test_listing():
    assert '"Batched", version "1", in namespace "": V2 for TensorRT 8\n  scale: float32\n' in (
        plugsmith("check", LEGACY[8]).stdout
    )


def test_trace(shop):
    trace = plugsmith(
        "check", GALLERY, "--model", shop.save(model_of("Good", shape="1,3,4,5")), "--trace", status=3
    ).stderr
    calls = re.findall(r"trace: (\w+)", trace)
    order = ["createPlugin", "getOutputShapes", "configurePlugin", "onShapeChange", "enqueue", "getFieldsToSerialize"]
    assert sorted(order, key=calls.index) == order
    assert re.search(r"enqueue\(float32\[1,3,4,5\] at 0x\w+ -> float32\[1,3,4,5\] at 0x\w+; workspace at 0x", trace)


def test_page_stands_alone_and_names_stay_text(shop):
    model = model_of("LosesBorder")
    model.graph.node[0].name = "<script>../alert</script>"
    (finding,) = check(shop, model, "--html", shop.folder / "page.html")["findings"]
    page = (shop.folder / "page.html").read_text()
    assert not re.search("<script|src=|href=", page)
    assert page.count("<svg") == 6
    assert '<rect x="0" y="6" width="9"' in page
    assert Path(finding["case"]).parent == shop.folder / "cases"


def test_bad_usage(shop):
    model = ["--model", shop.save(model_of("Good"))]
    inputs = ["--input", shop.npz({"x": X})]
    assert "add --input" in error_of("check", GALLERY, *model, "--expect", shop.npz({"y": X}, "y.npz"))
    assert 'no tensor "z"' in error_of("check", GALLERY, *model, *inputs, "--expect", shop.npz({"z": X}, "z.npz"))
    assert "add --model" in error_of("check", GALLERY, *inputs)
    assert "it has no case.json" in error_of("replay", shop.folder)


def test_sanitizer_names_the_line_of_a_read_that_guards_miss(shop):
    shop.build("g (float[N] x) => (float[N] y) { y = Neg (x) }", "-t", "Neg", "--no-check", engine=False)
    flags = ["--device", DEVICE, "--sanitize", "--save", shop.folder / "cases"]
    (source,) = (shop.out / "src/generated").glob("*.cu")
    kernel = """__global__ void peek(const float* x) { [[maybe_unused]] const volatile float value = *static_cast<const volatile float*>(x); }

template <class Index>
Status run(Problem& problem) {
  if (const auto size = problem.call.inputs[0].size(); size % 2 == 1) {  // Padding follows it.
    PLUGSMITH_TRY(launch(peek, {1, 1, 0, problem.stream}, problem.x + size));
  }
"""  # noqa: E501
    source.write_text(source.read_text().replace("template <class Index>\nStatus run(Problem& problem) {\n", kernel))
    (finding,) = json_of("check", shop.out, *flags, status=1)["findings"]
    assert finding["kind"] == "overrun"
    assert re.search(rf"{source.name}:\d+", finding["message"])


NVIDIAS = [*real_tensorrt.HOME.glob("lean-*/*/libnvinfer_vc_plugin.so.*")]
NVIDIAS = NVIDIAS or [Path(path) for path in os.environ.get("PLUGSMITH_TEST_VC_PLUGINS", "").split()]
ROI_ALIGN = """g (float[N,5,20,24] x, float[K,4] rois, int32[K] images) => (float[K,5,3,4] y) {
    WIDEN y = NODE, output_height = 3, output_width = 4, sampling_ratio = 2, spatial_scale = 0.5> (x, rois, INDICES)
}"""


def check_roi_align(shop, library, status=0):
    plugin = ROI_ALIGN.replace(
        "NODE", 'ROIAlign_TRT <plugin_version = "2", mode = 1, coordinate_transformation_mode = 1'
    )
    original = ROI_ALIGN.replace("NODE", 'RoiAlign <mode = "avg"').replace("WIDEN", "wide = Cast <to = 7> (images)")
    random = np.random.default_rng(0)
    corners = random.uniform(0, 20, (6, 2))
    inputs = {
        "x": random.standard_normal((2, 5, 20, 24), np.float32),
        "rois": np.hstack([corners, corners + random.uniform(4, 20, (6, 2))]).astype(np.float32),
        "images": random.integers(0, 2, 6, np.int32),
    }
    expected = onnxruntime_outputs(parse(original.replace("INDICES", "wide"), 16), inputs)
    flags = ["--input", shop.npz(inputs), "--expect", shop.npz(expected, "expected.npz")]
    model = parse(plugin.replace("WIDEN", "").replace("INDICES", "images"), 16)
    return check(shop, model, *flags, library=library, compared=False, status=status)["plugins"][0]["check"]


@pytest.mark.parametrize("library", NVIDIAS, ids=lambda path: path.name)
class TestNvidiasOwnPlugin:
    def test_listed(self, library):
        (creator,) = json_of("check", library)["creators"]
        assert (creator["name"], creator["version"], creator["interface"]) == ("ROIAlign_TRT", "2", "V3")
        assert {"name": "spatial_scale", "type": "float32"} in creator["fields"]

    @needs_gpu
    def test_matches_onnxruntime(self, shop, library):
        assert check_roi_align(shop, library)["status"] == "passed"

    @needs_no_gpu
    def test_is_skipped_without_a_gpu(self, shop, library):
        result = check_roi_align(shop, library, status=3)
        assert result["status"] == "skipped"
        assert "its kernels were not run, because they need a GPU" in result["notes"]


@needs_gpu
def test_library_without_code_for_this_gpu(shop):
    (finding,) = check(shop, model_of("Good"), library=GALLERY.with_name("libgallery_elsewhere.so"))["findings"]
    assert finding["kind"] == "unwritten"
    assert "it has sm_120" in finding["message"]
