"""Making small models, and running the command on them as a user would."""

import copy
import functools
import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest

import real_tensorrt

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

DEVICE = os.environ.get("PLUGSMITH_TEST_DEVICE", "cpu")
LIBRARY = "libplugins.so" if DEVICE == "gpu" else "cpu/libplugins.so"
SAMPLES = ROOT / ("build/tests/gpu/libsamples_gpu.so" if DEVICE == "gpu" else "build/tests/libsamples.so")
GALLERY = SAMPLES.with_name(SAMPLES.name.replace("samples", "gallery"))
LEGACY = {release: ROOT / f"build/tests/liblegacy{release}.so" for release in (8, 10, 11)}
ON_PATH = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="there is no nvcc")
needs_gpu = pytest.mark.skipif(DEVICE != "gpu", reason="needs a GPU; `make gpu-tests` runs it")
needs_no_gpu = pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="needs a machine without a GPU")
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared folder of exported models")

WARP = """
warp (float[N, C, H, W] x, float[N, A, B, 2] grid) => (float[N, C, A, B] y) {
    [sample] sampled = GridSample <mode = "cubic"> (x, grid)
    y = Relu (sampled)
}"""
GENERATED = "g (int32[N] x) => (int32[N] y) { y = BitwiseNot (x) }"


def execute(*words, status=0, env=None, **options):
    """`status` is the exit status that it must have, or a tuple of those that it may. `env` adds to our own."""
    result = subprocess.run(
        list(map(str, words)),
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        **options,
    )
    allowed = status if isinstance(status, tuple) else (status,)
    assert result.returncode in allowed, f"{result.args}\n{result.stdout}{result.stderr}"
    return result


def plugsmith(*arguments, **options):
    return execute(sys.executable, "-m", "plugsmith", *arguments, **options)


def json_of(*arguments, **options):
    return json.loads(plugsmith(*arguments, "--json", **options).stdout)


def error_of(*arguments, **options):
    """The one message of a command that is given bad input."""
    result = plugsmith(*arguments, status=2, **options)
    assert result.stdout == ""
    assert result.stderr.count("plugsmith: error: ") == 1, result.stderr
    return result.stderr.partition("plugsmith: error: ")[2]


def parse(graph, opset=20, **domains):
    """A model from ONNX's text syntax. In the name of a domain, "_" stands for ".", unless the graph has it so."""
    names = {name if f"{name}." in graph else name.replace("_", "."): version for name, version in domains.items()}
    imports = "".join(f', "{name}": {version}' for name, version in names.items())
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{imports}]>\n{graph}')


@functools.cache
def node_cases():
    """ONNX's own test cases, with their expected outputs."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def model_of(nodes, inputs, opset=20):
    """Every extent is dynamic, and the outputs have no declared type, as vendors' exporters leave them."""
    helper = onnx.helper
    values = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        for name, array in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, "test", values, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def joined_cases(prefix):
    """ONNX's own cases of one operator as one model, with its inputs and its expected outputs."""
    nodes, inputs, expected = [], {}, {}
    for case in (case for case in node_cases() if case.name.startswith(prefix)):
        (node,) = onnx.compose.add_prefix(case.model, case.name).graph.node
        nodes.append(node)
        inputs |= zip(node.input, map(np.asarray, case.data_sets[0][0]), strict=True)
        expected |= zip(node.output, case.data_sets[0][1], strict=True)
    return model_of(nodes, inputs, 22), inputs, expected


def as_files(arrays):
    """bfloat16 travels as float32."""
    return {name: x.astype(np.float32) if x.dtype.name == "bfloat16" else x for name, x in arrays.items()}


def freeze(model, inputs):
    """Small inputs after the first become initializers, as real models hold them."""
    model = copy.deepcopy(model)
    for value, array in list(zip(model.graph.input, inputs, strict=False))[1:]:
        if not isinstance(array, np.ndarray | np.generic):
            continue
        if array.ndim == 0 or (array.dtype.kind in "iu" and array.size <= 64) or value.name in ("scales", "roi"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
            model.graph.input.remove(value)
    return model


def part_of(model, prefix):
    """Of a model that was joined from several, what is left of the one whose names start with `prefix`."""
    part = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph={"name": "part"})
    part.graph.node.extend(node for node in model.graph.node if any(name.startswith(prefix) for name in node.output))
    for field in ("input", "output", "value_info", "initializer"):
        getattr(part.graph, field).extend(item for item in getattr(model.graph, field) if item.name.startswith(prefix))
    return part


def set_location(tensor, **entries):
    tensor.data_location = onnx.TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def profile_of(*cases):
    """For an engine that takes each of these sets of inputs."""
    return {name: [inputs[name].shape for inputs in cases] for name in cases[0]}


def warp_inputs(batch=2):
    random = np.random.default_rng(0)
    return {
        "x": random.standard_normal((batch, 7, 6, 5), np.float32),
        "grid": random.uniform(-1.2, 1.2, (batch, 4, 9, 2)).astype(np.float32),
    }


def onnxruntime_outputs(model, inputs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def assert_close(outputs, expected, rtol=1e-5, atol=1e-5):
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, rtol=rtol, atol=atol, err_msg=name, strict=True)


class Workshop:
    """A folder with one model in it, and that model's output folder."""

    def __init__(self, folder):
        self.folder = folder
        self.model = folder / "input.onnx"
        self.out = folder / "out"

    def save(self, model):
        onnx.save(parse(model) if isinstance(model, str) else model, self.model)
        return self.model

    def npz(self, arrays, name="inputs.npz"):
        np.savez(self.folder / name, **arrays)
        return self.folder / name

    def scan(self, model, *flags):
        result = plugsmith("scan", self.save(model), "--json", *flags, status=(0, 1))
        nodes = json.loads(result.stdout)["nodes"]
        assert result.returncode == any(node["verdict"] != "slow" for node in nodes)
        return nodes

    def build(self, model, *flags, inputs=None, engine=True):
        """Also puts the result before ONNX's checker, and before TensorRT's parser and builder."""
        if model is not None:
            self.save(model)
        given = ["--input", self.npz(inputs)] if inputs else []
        plugsmith("build", self.model, "-o", self.out, "--device", DEVICE, *given, *flags)
        onnx.checker.check_model(self.out / "model.onnx", full_check=True)
        if engine and real_tensorrt.available():
            built = self.engine(profile_of(inputs or warp_inputs()))
            assert built["plugins"] == onnx.printer.to_text(self.rewired.graph).count("= plugsmith.")
            assert not [problem for problem in built["problems"] if "not found in plugin node" in problem]
        return self.report

    def engine(self, shapes, route="load_library"):
        return real_tensorrt.build_engine(self.out / "model.onnx", [self.out / LIBRARY], shapes, route)

    def run_command(self, inputs):
        outputs = self.folder / "outputs.npz"
        return ["run", self.out, "--input", self.npz(inputs), "--device", DEVICE, "--output", outputs]

    def run(self, inputs, *flags):
        plugsmith(*self.run_command(inputs), *flags)
        return dict(np.load(self.folder / "outputs.npz"))

    def assert_same_as_original(self, inputs):
        assert_close(self.run(inputs), onnxruntime_outputs(self.model, inputs))

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def rewired(self):
        return onnx.load(self.out / "model.onnx", load_external_data=False)
