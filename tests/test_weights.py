"""Models with external data."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

from support import (
    DEVICE,
    WARP,
    assert_close,
    error_of,
    onnxruntime_outputs,
    parse,
    plugsmith,
    set_location,
    warp_inputs,
)


def weighted_model():
    model = parse(
        """g (float[2,7,6,5] x) => (float[2,7,36] y) {
            shifted = Add (x, bias)
            sampled = GridSample <mode = "cubic"> (shifted, grid)
            y = Reshape (sampled, shape)
        }"""
    )
    weights = {"bias": warp_inputs()["x"][::-1], "grid": warp_inputs()["grid"], "shape": np.array([2, 7, 36])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


@pytest.mark.parametrize("one_file", [True, False])
def test_the_folder_stands_alone(shop, one_file):
    inputs = {"x": warp_inputs()["x"]}
    expected = onnxruntime_outputs(weighted_model(), inputs)
    onnx.save(
        weighted_model(), shop.model, save_as_external_data=True, all_tensors_to_one_file=one_file, size_threshold=0
    )
    plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE, "--input", shop.npz(inputs))
    for path in shop.folder.iterdir():
        if path.is_file():
            path.unlink()
    assert onnx.load(shop.out / "model.onnx").graph.initializer[1].raw_data == warp_inputs()["grid"].tobytes()
    assert_close(shop.run(inputs), expected)


def test_weights_of_more_than_2_gb(shop):
    count = 2**29 + 5
    model = parse(WARP.replace("y = Relu (sampled)", "last = Gather (table, at) y = Mul (sampled, last)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(count - 1), "at"))
    set_location(model.graph.initializer.add(name="table", data_type=1, dims=[count]), location="table.bin", offset=12)
    with open(shop.folder / "table.bin", "wb") as file:
        file.seek(12 + 4 * (count - 1))
        file.write(np.float32(3).tobytes())
    shop.model.write_bytes(model.SerializeToString())
    try:
        shop.build(None, engine=False)
        assert (shop.out / "model.onnx.data").stat().st_size == 4 * count
        expected = 3 * onnxruntime_outputs(parse(WARP.replace("Relu", "Identity")), warp_inputs())["y"]
        assert_close(shop.run(warp_inputs()), {"y": expected})
    finally:
        (shop.out / "model.onnx.data").unlink(missing_ok=True)


def with_a_large_image(shop, model):
    del model.graph.input[0]
    image = np.random.default_rng(0).random((1, 1, 4100, 4100), np.float32)
    set_location(model.graph.initializer.add(name="x", data_type=1, dims=image.shape), location="x.bin", offset=12)
    (shop.folder / "x.bin").write_bytes(bytes(12) + image.tobytes())
    return model


def test_the_whole_model_check_copies_no_large_weight_for_a_vendors_reference(shop):
    """The reference of cummax is plugsmith's interpreter, which cannot map a file."""
    graph = "g (float[1,1,H,W] x) => (y) { values, places = mmcv.cummax <dim = 3> (x) y = ReduceMax (values) }"
    shop.model.write_bytes(with_a_large_image(shop, parse(graph, mmcv=1)).SerializeToString())
    plugsmith("build", shop.model, "-o", shop.out, "--device", DEVICE, "--no-engine", status=3)
    assert "only `plugsmith check` makes" in shop.report["whole_model"]["reason"]


def test_a_plugins_own_large_weight_is_read_from_its_file(shop):
    model = with_a_large_image(shop, parse(WARP))
    (plugin,) = shop.build(model, inputs={"grid": warp_inputs(1)["grid"]}, engine=False)["plugins"]
    assert (plugin["check"]["status"], plugin["check"]["oracle"]) == ("passed", "onnxruntime")
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32):
        assert "the model's activations" in plugin["check"]["inputs"]
    else:  # It reserves room for a second copy.
        assert any("not compared" in note for note in plugin["check"]["notes"])
    assert any("64 MB only once" in note for note in plugin["check"]["notes"])


@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_a_weight_that_changes_form_for_a_plugin_stays_external(shop, dtype):
    """It is converted, or packed with a tail, in several pieces."""
    table = np.random.default_rng(0).integers(0, 256, (5 << 20) // min(np.dtype(dtype).itemsize, 4) + 3).astype(dtype)
    model = parse("g (int64[N] at) => (float[N] y) { picked = Gather (table, at) y = Cast <to = 1> (picked) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, shop.model, save_as_external_data=True, location="table.bin")
    inputs = {"at": np.array([0, 1, 1 << 20, len(table) - 9, -2, -1])}
    shop.build(None, "-t", "Gather", "Cast", "--no-check", inputs=inputs)
    assert (shop.out / "model.onnx").stat().st_size < 10_000
    np.testing.assert_array_equal(shop.run(inputs)["y"], table[inputs["at"]])


def move_into_a_cache(folder, cache, link):
    """As Hugging Face keeps a repository: each file is a link to a blob of another name. Gives the snapshot."""
    snapshot = cache / "snapshots/main"
    (cache / "blobs").mkdir(parents=True)
    for number, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        blob, place = path.rename(cache / f"blobs/{number}"), snapshot / path.relative_to(folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        link(os.path.relpath(blob, place.parent) if link is os.symlink else blob, place)
    return snapshot


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("needs_evaluator", [False, True])
def test_model_and_data_may_be_links_into_a_cache(shop, link, needs_evaluator):
    (folder := shop.folder / "repository/onnx").mkdir(parents=True)
    model = weighted_model()
    if needs_evaluator:  # ONNX Runtime has no Atan of float64.
        detour = "a = Cast <to = 11> (bias) b = Atan (a) c = Tan (b) same = Cast <to = 1> (c)"
        model.graph.node[0].input[1] = "same"
        for node in reversed(parse(f"g () => () {{ {detour} }}").graph.node):
            model.graph.node.insert(0, node)
        with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
            onnxruntime_outputs(model, {})
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=100)
    path = move_into_a_cache(folder.parent, shop.folder / "cache", link) / "onnx/m.onnx"
    inputs = {"x": warp_inputs()["x"]}
    flags = ["--device", DEVICE, "--input", shop.npz(inputs)]
    plugsmith("build", path, "-o", shop.out, "-t", "GridSample", *flags)
    shop.out = move_into_a_cache(shop.out, shop.folder / "another cache", link)
    plugsmith("check", shop.out, "--reference", path, "--no-engine", *flags)
    assert_close(shop.run(inputs), onnxruntime_outputs(weighted_model(), inputs))


def test_a_model_in_a_cache_names_no_file_outside_its_folder(shop):
    (folder := shop.folder / "repository").mkdir()
    onnx.save(weighted_model(), folder / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    snapshot = move_into_a_cache(folder, shop.folder / "cache", os.symlink)
    blob = (snapshot / "weights").resolve()
    (shop.folder / "outside").write_bytes(blob.read_bytes())
    (snapshot / "link").symlink_to(shop.folder / "outside")
    model = onnx.load(snapshot / "m.onnx", load_external_data=False)
    for location in (f"../../blobs/{blob.name}", blob, "link"):
        set_location(model.graph.initializer[0], location=location)
        (snapshot / "m.onnx").write_bytes(model.SerializeToString())
        assert "must be inside the model's folder" in error_of("scan", snapshot / "m.onnx")


@pytest.mark.parametrize(
    "entries, words",
    [
        ({"location": "absent.bin"}, 'external data in "absent.bin", but that file is missing'),
        ({"location": "short.bin"}, "needs 1680 bytes at offset 0"),
        ({"location": "short.bin", "offset": "-4"}, "must be a count of bytes"),
        ({"location": "../outside.bin"}, "must be inside the model's folder"),
        ({"location": "link.bin"}, "must be inside the model's folder"),
    ],
)
def test_bad_external_data(shop, entries, words):
    (folder := shop.folder / "model").mkdir()
    (folder / "short.bin").write_bytes(bytes(100))
    (shop.folder / "outside.bin").write_bytes(bytes(4000))
    os.symlink(shop.folder / "outside.bin", folder / "link.bin")
    model = weighted_model()
    model.graph.initializer[0].ClearField("raw_data")
    set_location(model.graph.initializer[0], **entries)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    message = error_of("build", folder / "m.onnx", "-o", shop.out)
    assert '"bias"' in message
    assert words in message
    assert not shop.out.exists()
