"""A share of the random graphs of tests/differential, from the tables alone to real engines and their values.
What `scan` calls native must be right. What the tables miss of the others, healing must mend.

$PLUGSMITH_TEST_SEEDS, such as 1000:1200, takes other seeds.
"""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from deployment import PYTHON, build_engine, lend_packages

from differential.trial import differs, random_model
from support import onnxruntime_outputs, plugsmith

SEEDS = range(*map(int, os.environ.get("PLUGSMITH_TEST_SEEDS", "0:32").split(":")))


class Builder:
    """See builder.py. After a crash, or an error that may have spoilt CUDA's context, it starts again."""

    def __init__(self, folder):
        lend_packages(folder)
        self.command, self.process = [PYTHON, Path(__file__).with_name("builder.py"), folder], None

    def run(self, **request):
        self.process = self.process or subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
        self.process.stdin.flush()
        error = json.loads(self.process.stdout.readline() or '"TensorRT crashes"')
        if error and "cannot parse" not in error:
            self.stop()
        return error

    def stop(self):
        if self.process is not None:
            self.process.communicate()
        self.process = None


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    one = Builder(tmp_path_factory.mktemp("builder"))
    yield one
    one.stop()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_is_right_or_refused_by_name(shop, builder, seed):
    model, cases = random_model(seed)
    try:
        expected = [onnxruntime_outputs(model, inputs) for inputs in cases]
    except Exception:  # ONNX Runtime has many kinds.
        pytest.skip("ONNX Runtime does not run it")
    files = [shop.npz(inputs, f"inputs{index}.npz") for index, inputs in enumerate(cases)]
    is_native = plugsmith("scan", shop.save(model), "--trt", "installed", status=(0, 1)).returncode == 0
    flags = ["--trt", "installed", "--device", "gpu", "--no-engine", "--no-check", "--input", files[0]]
    said = plugsmith("build", shop.model, "-o", shop.out, *flags, status=(0, 1)).stdout
    if shop.report["unresolved"]:
        print("refused by name:", said)
        return

    trtexec = next(line for line in said.splitlines() if line.startswith("  trtexec "))
    error = builder.run(
        folder=shop.folder,
        model=shop.model if is_native else shop.out / "model.onnx",
        libraries=list(shop.out.glob("libplugins.so")),
        flags=shlex.split(trtexec),
    )
    kind, text = "native" if is_native else "built", onnx.printer.to_text(model)
    is_rounded = "--fp16" in trtexec or "MatMul" in text or "Conv" in text  # Products are in TF32.

    def is_wrong(index):
        (wanted,), got = expected[index].values(), np.load(shop.folder / f"outputs{index}.npz")["arr_0"]
        return differs(got.astype(wanted.dtype), wanted, is_rounded)

    if error or is_wrong(0) or is_wrong(1):
        assert not is_native, error or "the engine's values are wrong"
        report = build_engine(shop, cases, "float32")
        assert report["engine"]["status"] == "passed"
        assert report["healing"]["blamed"] or not report["healing"]["faster_dynamic_shapes"], error
        print("healed:", report["healing"]["blamed"], report["healing"]["wrong_results"])
    else:
        print("right:", kind)
