"""The plan as a value. tests/plan/plan_test.cpp has its structure."""

import numpy as np
import onnx

from support import ROOT, assert_close, execute, onnxruntime_outputs, parse, plugsmith

MIXED = """
g (float[N, 3, 3] x, bool flag) => (float[N] d, float[M, 3, 3] joined, float[N, 3, 3] chosen, float[N, 3, 3] upper) {
    d = Det (x)
    doubled = Add (x, x)
    list = SequenceConstruct (x, doubled)
    joined = ConcatFromSequence <axis = 0> (list)
    chosen = If (flag) <
        then_branch = a () => (float[N, 3, 3] t) { t = ReduceL2 <noop_with_empty_axes = 1> (doubled) },
        else_branch = b () => (float[N, 3, 3] e) { e = Neg (doubled) }>
    upper = Trilu (x)
}"""


def test_every_subset_of_the_replacements_computes_the_same(shop, tmp_path):
    (folder := tmp_path / "subsets").mkdir()
    execute(ROOT / "build/tests/subsets", shop.save(parse(MIXED, 18)), folder)
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 3, 3), np.float32), "flag": np.array(True)}
    expected = onnxruntime_outputs(shop.model, inputs)
    assert len({path.read_bytes() for path in folder.iterdir()}) == 2**4
    for path in folder.iterdir():
        onnx.checker.check_model(path, full_check=True)
        assert_close(onnxruntime_outputs(path, inputs), expected)


def test_scan_and_build_make_the_same_plan(shop):
    model = shop.save(parse(MIXED, 18))
    scanned = plugsmith("scan", model, "--dump-plan", status=1).stderr
    assert scanned.count("replace ") == 4
    assert scanned in plugsmith("build", model, "-o", shop.out, "--device", "cpu", "--no-check", "--dump-plan").stderr
