"""TPAT's flags, function and files."""

import onnx
import pytest

import plugsmith as package
import real_tensorrt
from support import DEVICE, error_of, needs_no_gpu, plugsmith

MODEL = """g (float[N,1,6] x) => (float[N,6,6] y) <int64[3] twice = {1,2,1}, int64[3] thrice = {1,3,1}> {
    ["/a/Tile"] a = Tile (x, twice) [first] b = Abs (a) [middle] c = Tile (b, thrice) [last] y = Abs (c)
}"""


def test_flags_names_and_files(shop):
    shop.save(MODEL)
    flags = [
        "-n",
        "/a/Tile",
        "-t",
        "Abs",
        "-p",
        '{"middle": "MyTile"}',
        "-dynamic=true",
        "-min=1",
        "-opt",
        "3",
        "-max=8",
    ]
    printed = plugsmith("tpat", "-i", shop.model, "-o", "new.onnx", *flags, "--device", DEVICE, cwd=shop.folder).stdout
    names = [node.op_type for node in onnx.load(shop.folder / "new.onnx").graph.node]
    assert names == ["tpat__a_Tile", "tpat_first", "MyTile", "tpat_last"]
    assert printed.count("Check passed") == 4
    folder = shop.folder / "trt_plugin"
    assert all((folder / f"src/{name}{suffix}").is_file() for name in names for suffix in (".cu", ".h"))
    if real_tensorrt.available():
        libraries = [folder / f"lib/{name}.so" for name in names]
        built = real_tensorrt.build_engine(shop.folder / "new.onnx", libraries, {"x": [[1, 1, 6], [8, 1, 6]]}, "dlopen")
        assert built["plugins"] == 4


@needs_no_gpu
def test_function_shares_a_plugin_between_identical_nodes(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    monkeypatch.setenv("CUDACXX", "none")
    shop.save("g (int32[2,3] x) => (int32[2,3] y) { [one] a = BitwiseNot (x) [two] y = BitwiseNot (a) }")
    assert package.onnx2plugin(shop.model, "new.onnx", node_types=["BitwiseNot"]) == ["tpat_one"]
    assert [node.op_type for node in onnx.load("new.onnx").graph.node] == ["tpat_one"] * 2
    with pytest.raises(RuntimeError, match="no node with"):
        package.onnx2plugin(shop.model, "new.onnx", node_names=["three"])
    shop.save("g (float[1,4,5,3] x, float[1,4,5,2] flow) => (float[1,4,5,3] y) { y = DenseWarpLayer_TRT (x, flow) }")
    with pytest.raises(package.Fault, match="has not passed"):
        package.onnx2plugin(shop.model, "new.onnx", node_types=["DenseWarpLayer_TRT"])


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "no -n, -t or -p"),
        (["-p", "{middle: x}"], "expected JSON"),
        (["-p", '{"middle": "Tile"}'], "would never look for the plugin"),
        (["-t", "Abs", "-dynamic", "true"], "needs -min, -opt and -max"),
    ],
)
def test_bad_flags(shop, flags, words):
    assert words in error_of("tpat", "-i", shop.save(MODEL), "-o", "new.onnx", *flags, cwd=shop.folder)
