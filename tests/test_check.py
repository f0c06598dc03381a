"""The checks pass what is right, and catch faults that are planted in an output folder's own sources."""

import shutil

import pytest

from support import DEVICE, LIBRARY, WARP, json_of, needs_gpu, plugsmith, warp_inputs

PLANTED = """
#include "grid_sample/problem.h"
#include "plugsmith/device.h"

namespace plugsmith::grid_sample {

__global__ void kernel(const float* input, float* output, int64_t count) { BODY }

template <>
Status run<float>(const Problem& problem) {
  return launch(kernel, {1, 64, 256, problem.stream}, static_cast<const float*>(problem.input),
                static_cast<float*>(problem.output), problem.batch * problem.channels * problem.pixels());
}

template <>
Status run_warp<float>(const Problem&) { return {}; }

}
"""


def check(shop, *flags, status=1):
    return json_of("check", shop.out, "--device", DEVICE, *flags, status=status)


def edit(shop, name, change):
    """Without its library, a folder is compiled from its sources."""
    source = shop.out / "src/grid_sample" / name
    edited = change(source.read_text())
    assert edited != source.read_text()
    source.write_text(edited)
    (shop.out / LIBRARY).unlink()


def test_report_and_check_of_a_good_folder(shop):
    report = shop.build(WARP, "--min-shapes", "x:1x1x1x1,grid:1x1x1x2", "--max-shapes", "'x':3X9x20x20, grid:3x30x30x2")
    assert (report["format"], report["tensorrt"], report["unresolved"]) == (1, "any", [])
    (plugin,) = report["plugins"]
    assert (plugin["name"], plugin["kind"], plugin["nodes"]) == ("PlugsmithGridSample", "tuned", ["sample"])
    assert (plugin["check"]["status"], plugin["check"]["device"], plugin["check"]["oracle"]) == (
        "passed",
        DEVICE,
        "onnxruntime",
    )
    assert 0 < plugin["check"]["max_abs_error"] < 1e-6
    assert "the model's activations from generated inputs" in plugin["check"]["inputs"]

    result = check(shop, "--input", shop.npz(warp_inputs()), status=0)
    assert (result["passed"], result["findings"]) == (True, [])
    assert result["plugins"][0]["check"]["inputs"] == ["generated values", "the model's activations"]


def test_no_check_says_skipped(shop):
    check = shop.build(WARP, "--no-check")["plugins"][0]["check"]
    assert (check["status"], check["oracle"], check["max_abs_error"]) == ("skipped", None, None)


def test_tolerance_flags(shop):
    flags = ["-t", "GridSample", "--device", DEVICE, "--rtol", "0", "--atol", "0"]
    result = plugsmith("build", shop.save(WARP.replace("cubic", "linear")), "-o", shop.out, *flags, status=1)
    assert "Check failed" in result.stdout
    assert shop.report["plugins"][0]["check"]["status"] == "failed"
    assert check(shop, "--atol", "1e-6", status=0)["passed"]


@pytest.mark.parametrize(
    "body, kind, words",
    [
        ("", "unwritten", "735 of 735 elements never written"),
        ("for (int i = 0; i < count; ++i) output[i] = 0;", "mismatch", "against onnxruntime, output 0 has"),
        ("output[count] = 0;", "overrun", "wrote outside output 0, of 2940 bytes"),
        (
            "output[int64_t{1} << 44] = 0;",
            "crash",
            "illegal memory access" if DEVICE == "gpu" else "(Segmentation fault) in enqueue",
        ),
        ("store(output, load<Vector<float, 4>>(input + 1));", "misaligned", "misaligned"),
    ],
)
def test_planted_fault(shop, body, kind, words):
    shop.build(WARP, engine=False)
    edit(shop, "float32.cu", lambda _: PLANTED.replace("BODY", body))
    result = check(shop)
    (finding,) = result["findings"]
    assert (result["passed"], finding["plugin"], finding["kind"]) == (False, "PlugsmithGridSample", kind)
    assert finding["message"].startswith('node "sample"')
    assert words in finding["message"]


@pytest.mark.skipif(DEVICE == "gpu", reason="on a GPU, a race need not show")
def test_missing_barrier_in_the_real_kernel(shop):
    shop.build(WARP.replace("cubic", "linear"), "-t", "GridSample", engine=False)
    edit(shop, "staged.cuh", lambda text: text.replace("__syncthreads();", "", 1))
    assert [finding["kind"] for finding in check(shop)["findings"]] in (["mismatch"], ["unwritten"])


def test_library_of_another_model(shop):
    shop.build(WARP, "--namespace", "theirs", engine=False)
    shutil.copy(shop.out / LIBRARY, shop.folder / "theirs.so")
    shop.build(WARP, "--namespace", "ours", engine=False)
    shutil.copy(shop.folder / "theirs.so", shop.out / LIBRARY)
    (finding,) = check(shop)["findings"]
    assert finding["kind"] == "not_found"
    assert (
        'in namespace "ours", but the libraries offer "PlugsmithGridSample" version "1" in namespace "theirs"'
        in finding["message"]
    )


@needs_gpu
def test_no_code_for_this_gpu(shop):
    result = plugsmith("build", shop.save(WARP), "-o", shop.out, "--device", "gpu", "--arch", "120", status=1)
    assert result.stdout.count("the library has no code for this GPU") == 1
    assert "it was built for sm_120; build it again with --arch" in result.stdout
    assert "no code for this GPU" in plugsmith(*shop.run_command(warp_inputs()), status=1).stderr


@needs_gpu
def test_bench_captures_each_node_in_a_graph(shop):
    shop.build(WARP, "--opt-shapes", "x:1x32x300x300,grid:1x300x300x2")
    (row,) = json_of("bench", shop.out, "--no-engine")["plugins"]
    assert (row["node"], row["inputs"]) == ("sample", ["float32[1,32,300,300]", "float32[1,300,300,2]"])
    assert row["plugsmith_us"] > 0
    assert row["floor_us"] > 0
    assert (
        '"sample" on the model\'s activations'
        in plugsmith("bench", shop.out, "--input", shop.npz(warp_inputs())).stdout
    )
