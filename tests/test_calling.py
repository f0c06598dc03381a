"""plugsmith.Plugin: on NumPy's arrays in a child process, and on DLPack tensors in this one."""

import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import real_tensorrt
from plugsmith import Error, Fault, Plugin
from support import (
    DEVICE,
    GALLERY,
    LEGACY,
    SAMPLES,
    WARP,
    needs_gpu,
    onnxruntime_outputs,
    parse,
    warp_inputs,
)

X = np.random.default_rng(0).standard_normal((2, 3, 7, 9), np.float32)

on_the_host = pytest.mark.skipif(DEVICE == "gpu", reason="these libraries are for the host")


@pytest.fixture(scope="module")
def warp(built_warp):
    return Plugin.from_node(built_warp.out, built_warp.rewired.graph.node[0])


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def on_device(torch, array):
    return torch.from_numpy(array).to("cuda" if DEVICE == "gpu" else "cpu")


def test_fields_tactics_shape_inputs_and_size_tensors():
    scale = Plugin(SAMPLES, "SampleScale", {"scale": 2.0, "shift": 3})
    for tactic in (None, 2):
        np.testing.assert_array_equal(scale(X, tactic=tactic)[0], X * 2 + 3, strict=True)
    np.testing.assert_array_equal(scale(X.T)[0], X.T * 2 + 3, strict=True)
    (filled,) = Plugin(SAMPLES, "SampleFill", shape_inputs=[1])(np.float32(7), [2, 3])
    np.testing.assert_array_equal(filled, np.full((2, 7), 7, np.float32), strict=True)
    kept, count = Plugin(SAMPLES, "SamplePositive")(X.ravel())
    assert (kept.tolist(), count) == (X[X > 0].tolist(), (X > 0).sum())


def test_node_of_a_folder(warp):
    x, grid = warp_inputs().values()
    x = x.astype(ml_dtypes.bfloat16)
    expected = onnxruntime_outputs(parse(WARP), {"x": x.astype(np.float32), "grid": grid})["y"]
    (sampled,) = warp(x, grid)
    assert sampled.dtype == x.dtype
    np.testing.assert_allclose(np.maximum(sampled.astype(np.float32), 0), expected, rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize("name, words", [("WritesOneMore", "outside output 0"), ("WritesWildly", "enqueue")])
def test_a_fault_is_an_exception(name, words):
    with pytest.raises(Fault, match=words):
        Plugin(GALLERY, name, {"scale": 3.0})(X)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(Error, match=r"names no plugin\. It offers 'SampleScale' version '1' in 'samples'"):
        Plugin(SAMPLES, "SampleScale", version="2")
    with pytest.raises(Error, match="no field 'factor'; it declares scale, shift"):
        Plugin(SAMPLES, "SampleScale", {"factor": 2.0})
    with pytest.raises(Error, match="expected a plugin library, or a folder"):
        Plugin(tmp_path, "SampleScale")
    scale = Plugin(SAMPLES, "SampleScale", {"scale": 2.0})
    with pytest.raises(Error, match="tactics are 1, 2, but 5"):
        scale(X, tactic=5)
    with pytest.raises(Error, match="float64, which no plugin can take"):
        scale(X.astype(np.float64))


@on_the_host
def test_prepared_plugin_writes_the_callers_memory():
    prepared = Plugin(SAMPLES, "SampleScale", {"scale": 2.0, "shift": 3}).prepare(X)
    (output,) = prepared.outputs
    y, workspace = np.empty(output.shape, output.dtype), np.empty(prepared.workspace_bytes, np.uint8)
    prepared.enqueue([X], [y], workspace)
    np.testing.assert_array_equal(y, X * 2 + 3)
    shifted = np.empty(X.size + 1, np.float32)[1:].reshape(X.shape)
    for arguments, words in [
        (([X], [y]), "the workspace must have"),
        (([X], [y[:1]], workspace), "the outputs must be"),
        (([X], [y.astype(np.float16)], workspace), "the outputs must be"),
        (([np.asfortranarray(X)], [y], workspace), "input 0 must be contiguous"),
        (([X], [shifted], workspace), "output 0 must be aligned"),
        (([X.tolist()], [y], workspace), "input 0 must be a tensor with __dlpack__"),
    ]:
        with pytest.raises(Error, match=words):
            prepared.enqueue(*arguments)


@on_the_host
@pytest.mark.parametrize("library", LEGACY.values(), ids=lambda path: path.stem)
def test_v2_plugins_that_register_themselves(library):
    channel_last = Plugin(library, "ChannelLast", {"scale": 3.0})
    np.testing.assert_array_equal(channel_last(X)[0], 3 * X)
    with pytest.raises(Error, match="wants a tensor as float32:HWC"):
        channel_last.prepare(X)
    for name in ("Dynamic", "Batched"):
        Plugin(library, name, {"scale": 3.0}).prepare(X).enqueue([X], [y := np.empty_like(X)])
        np.testing.assert_array_equal(y, 3 * X)


@on_the_host
def test_library_that_was_built_again(tmp_path):
    for source, name in ((SAMPLES, "SampleScale"), (LEGACY[10], "Dynamic")):
        shutil.move(shutil.copy(source, tmp_path / "new.so"), tmp_path / "mine.so")
        assert Plugin(tmp_path / "mine.so", name, {"scale": 1.0}).prepare(X).outputs[0].shape == X.shape


@on_the_host
def test_beside_the_real_tensorrt():
    """The library's creators come to the driver, and TensorRT's registry stays as it was."""
    script = f"""
import numpy as np, plugsmith, tensorrt_lean_libs, tensorrt_lean_bindings as trt
x, y = np.ones((2, 4), np.float32), np.zeros((2, 4), np.float32)
plugsmith.Plugin({str(LEGACY[10])!r}, "Dynamic", {{"scale": 3.0}}).prepare(x).enqueue([x], [y])
print(y.sum(), "Dynamic" in [creator.name for creator in trt.get_plugin_registry().all_creators])"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=real_tensorrt.environment("lean-10"))
    assert printed == b"24.0 False\n"


def test_pytorch_tensors(torch, warp):
    x, grid = (on_device(torch, array) for array in warp_inputs().values())
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.bfloat16, 2**-8)):
        image = x.to(dtype).contiguous(memory_format=torch.channels_last).requires_grad_()
        expected = torch.nn.functional.grid_sample(image.float(), grid, align_corners=False)
        (sampled,) = warp(image, grid)
        assert (sampled.dtype, sampled.device) == (dtype, x.device)
        torch.testing.assert_close(sampled.float(), expected, rtol=tolerance, atol=1e-5)
    assert warp(x[:0], grid[:0])[0].shape == (0, 7, 4, 9)

    vector = x.flatten()[1:]
    kept, count = Plugin(SAMPLES, "SamplePositive")(vector)
    assert (kept.tolist(), count.item()) == (vector[vector > 0].tolist(), len(kept))
    (filled,) = Plugin(SAMPLES, "SampleFill", shape_inputs=[-1])(vector[0], torch.tensor([2, 1]))
    assert torch.equal(filled, vector[0].expand(2, 3))
    assert torch.equal(Plugin(GALLERY, "Good", {"scale": 3.0})(x)[0], 3 * x)


@needs_gpu
def test_streams_graphs_and_allocators(torch):
    x = on_device(torch, X)
    scale = Plugin(SAMPLES, "SampleScale", {"scale": 2.0})
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # Work on any other stream would run before `late` is written.
        late = x + 1
        assert torch.equal(scale(late)[0], 2 * late)

    prepared, y = scale.prepare(x), torch.empty_like(x)
    workspace = torch.empty(prepared.workspace_bytes, dtype=torch.uint8, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        prepared.enqueue([x], [y], workspace, torch.cuda.current_stream().cuda_stream)
    x += 5
    graph.replay()
    assert torch.equal(y, 2 * x)

    assert torch.equal(Plugin(GALLERY, "GoodAllocator", {"scale": 3.0})(x)[0], 3 * x)
    with pytest.raises(Error, match="for host memory, but the library is for the GPU"):
        scale(x.cpu())
    with pytest.raises(Error, match="output 0 must be on GPU 0"):
        prepared.enqueue([x], [y.cpu()], workspace)
