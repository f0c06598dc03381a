"""Specs as people type them, and as `extract` and `tpg extract` write them."""

import json
import re

import jsonschema
import onnx
import pytest
import yaml

from support import ROOT, error_of, parse, plugsmith

PLAIN = """Mix:
  plugin_type: IPluginV2DynamicExt
  attributes:
    pads:
      datatype: int32[2]
      default_value: [1, 2]
    mode:
      datatype: char[]
      default_value: ['a', 'b']
  inputs:
    x:
      shape: 1x3x-1
    nothing:
      shape: 0x4
  outputs:
    y:
      shape: 16
  support_format_combination:
    - float32+int32+float32
    - float16:CHW2+int32+float16
"""
OTHER = "Other: {inputs: {}, outputs: {y: {shape: []}}, support_format_combination: float32}\n"
SHORT = """Op:
  attributes: {k: {datatype: int32}, f: {datatype: float32}, pads: {datatype: "int32[]"}}
  inputs: {x: {shape: [N, C]}}
  outputs: {y: {shape: [N, C]}}
  support_format_combination: [float32+float32]
"""


def generated(folder, text):
    folder.mkdir()
    (folder / "spec.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    plugsmith("new", folder / "spec.yaml", "-o", folder)
    return {path.name: path.read_text() for path in folder.glob("generated/mix_op/*")}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return generated(tmp_path_factory.mktemp("plain") / "spec", PLAIN)


def test_tpgs_spellings(plain):
    assert 'std::string mode = "ab";' in plain["op.h"]
    assert "Shape{0, 4}" in plain["op.cu"]
    assert "Shape{1, 3, kAnyExtent}" in plain["op.cu"]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\ufeff" + PLAIN,
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        ("# \u4e0d\u4e0a\n" + PLAIN).encode("utf-16-be"),
        PLAIN.encode("utf-32"),
        PLAIN.replace("  ", "\t"),
        PLAIN.replace(": ", ":\t").replace("\n", " \t\n"),
        PLAIN.replace("1x3x-1", "1X3 x -1"),
        PLAIN.replace("1x3x-1", "[1, 3, -1]"),
        PLAIN.replace("+", " + "),
        "```yaml\n" + PLAIN.replace(": ", ":\u00a0") + "```\n",
        PLAIN.replace("float", "FLOAT").replace("int32", "Int32").replace("CHW2", "chw2"),
        PLAIN.replace("float16", "fp16").replace("datatype", "datetype"),
        f"---\n{OTHER}---\n{PLAIN}...\n---\n",
        PLAIN.replace("x:\n      shape: 1x3x-1", "x:\n      <<: {shape: &it 1x3x-1}"),
    ],
    ids=lambda text: "",
)
def test_same_result_however_it_is_typed(plain, tmp_path, text):
    assert generated(tmp_path / "spec", text) == plain


@pytest.mark.parametrize(
    "old, new, place, words",
    [
        ("outputs", "ouputs", "4:3", 'did you mean "outputs"?'),
        ("x: {shape", "x: {shpae", "3:16", 'did you mean "shape"?'),
        ("x: {shape: [N, C]}", "x: {shape:3}", "3:16", "put a space after the colon"),
        ("  outputs", "\toutputs", "4:1", "mixes tabs and spaces"),
        ('"int32[]"', "int32[]", "2:84", "put quotes around"),
        ("float32+float32", "float32", "5:32", "a type for each of 1 input and 1 output, but found 1"),
        ("float32+float32", "flaot32+float32", "5:32", 'did you mean "float32"?'),
        ("float32+float32", "float32:HWC8+float32", "5:32", "HWC8 needs 3 axes"),
        ("float32+float32", "need_user_to_specify", "5:32", "the model did not tell this"),
        ("int32}", "int8, default_value: 300}", "2:51", "300, which does not fit"),
        ("int32}", "int32, default_value: 1.5}", "2:52", 'expected int32, but found "1.5"'),
        ("y: {shape: [N, C]}", "y: {shape: [N, CC]}", "4:28", '"CC" is neither an attribute nor'),
        ("y: {shape: [N, C]}", "y: {shape: [N, C+]}", "4:28", "expected a number or a name at character 3"),
        ("y: {shape: [N, C]}", "y: {shape: [N, C*f]}", "4:28", 'formulas are of integers, but "f" is float32'),
        ("y: {shape: [N, C]}", "y: {shape: [N, pads]}", "4:28", 'write it as "pads[0]"'),
        ("y: {shape: [N, C]}", "y: {shape: [mni(N, C)]}", "4:25", 'did you mean "min"?'),
        ("y: {shape: [N, C]}", "y: {shape: NxC}", "4:24", "names need the brackets"),
        ("y: {shape: [N, C]}", "y: {shape: 1x1x1x1x1x1x1x1x1}", "4:24", "at most 8 axes"),
        ("y: {shape: [N, C]}", "y: {shape: [...]}", "4:25", "[...] stands alone"),
        ("y: {shape: [N, C]}", "y: {shape: [{at_most: N, name: K}, K+1]}", "4:48", "no arithmetic"),
        ("y: {shape: [N, C]}", "y: {shape: [N]}, y: {shape: [C]}", "4:30", '"y" is given already'),
        ("  support", "  reference: absent.py:f\n  support", "1:1", "there is no such file"),
        ("Op:\n", "Op: &a\n  workspace: *a\n", "2:14", "this alias is inside what it stands for"),
        (SHORT, ",", "1:1", "not valid YAML"),
        (SHORT, "", "1:1", "expected an operator"),
        (SHORT, "[" * 40, "1:17", "may nest 32 deep"),
        (
            SHORT,
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "12:12",
            "10000 YAML nodes",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_mistake_has_its_line_and_column(tmp_path, old, new, place, words):
    (tmp_path / "spec.yaml").write_text(SHORT.replace(old, new))
    message = error_of("new", "spec.yaml", "-o", "out", cwd=tmp_path)
    assert message.startswith(f"spec.yaml:{place}: ")
    assert words in message
    assert not (tmp_path / "out").exists()


def test_size_limit(tmp_path):
    (tmp_path / "spec.yaml").write_text(SHORT + "#" * 2**20)
    assert "a spec may have 1 MB" in error_of("new", tmp_path / "spec.yaml", "-o", tmp_path / "out")


def test_schema_takes_what_plugsmith_does():
    validator = jsonschema.Draft7Validator(json.loads((ROOT / "docs/spec.schema.json").read_text()))
    files = [*ROOT.glob("examples/*/spec.yaml"), ROOT / "tests/specs/spec.yaml"]
    for text in [PLAIN, SHORT, *(path.read_text() for path in files)]:
        validator.validate(yaml.safe_load(text))
    for old, new in [("outputs", "ouputs"), ("x: {shape", "x: {shpae"), ("{datatype: int32}", "{}")]:
        assert not validator.is_valid(yaml.safe_load(SHORT.replace(old, new)))


CUSTOM = parse(
    """g (float16[N,8,8,16] x, float16[N,8,8,36] offset, float16[N,8,8,18] mask, float[B,M] u, float[B,M,2] v)
        => (float16[N,8,8,16] y, float[B,?] w, float[B,M] p, float[B,M,2] q, float[2,2] z) {
        y = mmdeploy.TRTDCNv3 <kernel_h = 3, kernel_w = 3, pads = [1, 1], group = 2, offset_scale = 1.0, kind = "on",
                               seed = 1099511627776, plugin_version = "1"> (x, offset, mask)
        t = acme.Pick <k = 2> (u, v)
        w = acme.Pick (u)
        p = acme.Soften (u)
        q = acme.Soften (v)
        z = Det (v)
    }""",
    mmdeploy=1,
    acme=1,
)


def test_extract_marks_only_what_the_model_does_not_tell(shop):
    spec = shop.folder / "spec.yaml"
    assert [node["remedy"] for node in shop.scan(CUSTOM)] == ["spec"] * 5 + ["generated"]
    assert "Fill in each need_user_to_specify" in plugsmith("extract", shop.model, "-o", spec).stdout
    written = yaml.safe_load(spec.read_text())
    assert list(written) == ["TRTDCNv3", "Pick", "Soften"]
    assert written["TRTDCNv3"] == {
        "attributes": {
            "group": {"datatype": "int32", "example": 2},
            "kernel_h": {"datatype": "int32", "example": 3},
            "kernel_w": {"datatype": "int32", "example": 3},
            "kind": {"datatype": "char[]", "example": "on"},
            "offset_scale": {"datatype": "float32", "example": 1},
            "pads": {"datatype": "int32[]", "example": [1, 1]},
            "seed": {"datatype": "int64", "example": 2**40},
        },
        "inputs": {name: {"shape": ["N", 8, 8, last]} for name, last in [("x", 16), ("offset", 36), ("mask", 18)]},
        "outputs": {"y": {"shape": ["N", 8, 8, 16]}},
        "support_format_combination": ["float16+float16+float16+float16"],
    }
    assert written["Pick"]["attributes"] == {"k": {"datatype": "int32", "default_value": "need_user_to_specify"}}
    assert written["Pick"]["inputs"] == {"u": {"shape": ["B", "M"]}, "v": {"shape": ["B", "M", 2], "optional": True}}
    assert written["Pick"]["outputs"] == {"t": {"shape": ["B", -1]}}
    assert written["Soften"]["inputs"] == {"u": {"shape": ["..."]}}

    spec.write_text(spec.read_text().replace("need_user_to_specify", "1"))
    assert "may have your edits" in error_of("extract", shop.model, "-o", spec)
    assert {node["remedy"] for node in shop.scan(CUSTOM, "--spec", spec)} == {"spec", "generated"}
    plugsmith("new", spec, "-o", shop.folder / "kernels")
    header = (shop.folder / "kernels/generated/trtdcnv3_op/arguments.h").read_text()
    assert all(re.search(rf" {name};", header) for name in written["TRTDCNv3"]["attributes"])


def test_extract_takes_a_node_without_tensors(shop):
    model = parse("g (float[4] x) => (float[4] y) { y = Relu (x) }", acme=1)
    model.graph.node.add(op_type="Tick", domain="acme", name="tick")
    shop.save(model)
    plugsmith("extract", shop.model, "-o", shop.folder / "spec.yaml")
    assert yaml.safe_load((shop.folder / "spec.yaml").read_text())["Tick"]["inputs"] == {}


def test_nothing_to_extract(shop):
    shop.save("g (float[2,2] x) => (float y) { y = Det (x) }")
    assert "none was written" in plugsmith("extract", shop.model, "-o", shop.folder / "spec.yaml").stdout
    assert not (shop.folder / "spec.yaml").exists()


def test_tpgs_commands(shop):
    onnx.save(CUSTOM, shop.model)
    extract = ["tpg", "extract", "--onnx", shop.model, "--yaml"]
    plugsmith(*extract, shop.folder / "all.yml")
    written = yaml.safe_load((shop.folder / "all.yml").read_text())
    assert list(written) == ["TRTDCNv3", "Pick", "Soften", "Det"]
    assert written["TRTDCNv3"]["inputs"]["tpg_input_1"] == {"shape": "-1x8x8x36"}
    assert written["Soften"] == {
        "plugin_type": "IPluginV2DynamicExt",
        "inputs": {"tpg_input_0": {"shape": "need_user_to_specify"}},
        "outputs": {"tpg_output_0": {"shape": "need_user_to_specify"}},
        "support_format_combination": ["need_user_to_specify"],
    }

    hints = ["--io_tensors", "Soften:-1x4:-1x4", "--format_combinations", "Soften:float32+float32,int8+int8"]
    plugsmith(*extract, spec := shop.folder / "one.yml", "--custom_operators", "Soften", *hints)
    spec.write_text(spec.read_text().replace("Soften", "custom_add"))
    (shop.folder / "libnvinfer.so.8").touch()
    flags = ["--print", "--trt_lib_dir", shop.folder, "--trt_include_dir", "a", "--cuda_include_dir", "b"]
    printed = plugsmith("tpg", "generate", "--yaml", spec, "-o", shop.out, *flags).stdout
    assert "FormattedView<const T, 2> tpg_input_0;" in printed
    assert "for TensorRT 8" in printed
    name = "Custom_AddIPluginV2DynamicExt"
    assert f"lib{name}.so" in (shop.out / name / "Makefile").read_text()
    assert (shop.out / name / f"{name}.cu").exists()
