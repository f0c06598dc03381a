"""`build --optimize` and `bench`, with a simulated TensorRT whose times the tests choose."""

import html
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from polygraphy import cuda

import simulated_tensorrt
from plugsmith._timing import measure
from support import execute, json_of, parse, plugsmith

MODEL = """g (float[N,2,4,4] x, float[N,3,3,2] grid, float[1,4] boxes, int64[1] batch)
    => (float[] y, float[] z, float[] pooled) {
    [one] y = GridSample (x, grid)  negated = Neg (x)  [two] z = GridSample (negated, grid)
    [pool] pooled = RoiAlign <output_height = 2, output_width = 2> (x, boxes, batch) }"""
RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.standard_normal((1, 2, 4, 4), np.float32),
    "grid": RANDOM.uniform(-1, 1, (1, 3, 3, 2)).astype(np.float32),
    "boxes": np.float32([[0, 0, 3, 3]]),
    "batch": np.int64([0]),
}


def optimize(shop, *flags, inputs=True, **costs):
    flags = [*flags, *(["--input", shop.npz(INPUTS)] if inputs else [])]
    command = ["build", shop.save(parse(MODEL, 16)), "-o", shop.out, "--device", "cpu", "--optimize", *flags]
    return json_of(*command, env=simulated_tensorrt.environment(shop.folder, "10.3.0", **costs))


def replaced_in(report):
    return sorted(node for plugin in report["plugins"] for node in plugin["nodes"])


def test_only_the_winners_are_kept_and_replayed(shop):
    report = optimize(shop, GridSample=10, PlugsmithRoiAlign=10)
    found = report["optimization"]
    assert [(choice["nodes"], choice["kept"]) for choice in found["choices"]] == [
        (["one", "two"], True),
        (["pool"], False),
    ]
    assert (replaced_in(report), found["us"], found["plain_us"]) == (["one", "two"], 2 * 19 + 32 + 8, 2 * 180 + 32 + 8)

    flags = ["-o", shop.out, "--device", "cpu", "--optimize", "--no-check", "--replay", shop.out]
    assert replaced_in(json_of("build", shop.model, *flags)) == ["one", "two"]


def test_it_is_never_slower_than_tensorrt_alone(shop):
    report = optimize(shop, "--no-check")  # The plugins are as fast as the layers, but need reformats.
    assert (report["plugins"], report["optimization"]["us"]) == ([], report["optimization"]["plain_us"])
    assert not (shop.out / "cpu").exists()


def test_what_the_user_selects_stays(shop):
    assert replaced_in(optimize(shop, "--no-check", "-n", "pool")) == ["pool"]


@pytest.mark.parametrize("flags, inputs", [(["--optimize-timeout", "0"], True), ([], False)])
def test_without_time_or_shapes_all_are_kept(shop, flags, inputs):
    report = optimize(shop, "--no-check", *flags, inputs=inputs)
    assert (replaced_in(report), report["optimization"]) == (["one", "pool", "two"], None)


NAME = "<script>alert(1)</script>" + "long" * 60


@pytest.fixture
def bench(shop):
    model = parse(
        """g (float[N,2,4,4] x, float[N,3,3,2] grid) => (int64[4,K] y) {
        sampled = GridSample (x, grid)  [search] y = NonZero (sampled) }""",
        16,
    )
    model.graph.node[0].name = NAME
    shop.build(model, "-t", "GridSample", "--no-check", "--opt-shapes", "x:2x2x4x4,grid:2x3x3x2", engine=False)
    tensorrt = simulated_tensorrt.environment(shop.folder, "10.3.0", GridSample=4, NonZero=0)
    return lambda *flags: plugsmith("bench", shop.out, *flags, env=tensorrt).stdout


def test_fused_neighbours_are_kept_only_if_that_is_faster(shop):
    graph = "g (float[N,3,3] x) => (float[N] y) { [det] d = Det (x)  [relu] y = Relu (d) }"
    flags = ["--optimize", "--device", "cpu", "--input", shop.npz({"x": INPUTS["x"][0, :, :3, :3]})]
    for cost, nodes in ((100, ["det", "relu"]), (0, ["det"])):
        environment = simulated_tensorrt.environment(shop.folder, "10.3.0", Relu=cost)
        report = json_of("build", shop.save(graph), "-o", shop.out, *flags, env=environment)
        assert [plugin["nodes"] for plugin in report["plugins"]] == [nodes]


def test_bench_shows_where_the_time_goes(bench):
    found = json.loads(bench("--json"))
    costs = {"tensorrt": 0, "plugin": 36, "plugin_reformat": 1, "other_reformat": 0, "stall": 20}
    assert (found["engine"]["costs_us"], found["engine"]["captured"], found["original"]["us"]) == (costs, False, 164)
    text = bench()
    assert "Engine: 57.0 us, and it cannot be captured in a CUDA graph" in text
    assert "The engine is 2.88 times as fast as the original model's." in text
    assert re.search(r"20\.0 +35%  waits for sizes", text)


MEASURE = """<script>
const widths = line => [...line.children].map(layer => layer.getBoundingClientRect().width);
document.title = JSON.stringify({
  timelines: [...document.querySelectorAll(".timeline")].map(widths),
  colours: [...document.querySelector(".timeline").children].map(layer => getComputedStyle(layer).backgroundColor),
  scripts: document.scripts.length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  text: document.body.innerText,
});
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no Chromium")
@pytest.mark.parametrize("width", [500, 1400])
def test_the_page_in_a_browser(shop, bench, width):
    page = shop.folder / "page.html"
    bench("--html", page)
    page.write_text(page.read_text() + MEASURE)
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags = [f"--user-data-dir={shop.folder / 'browser'}", f"--window-size={width},900", "--dump-dom"]
    dom = execute(*browser, *flags, page.as_uri()).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))
    microsecond = sum(seen["timelines"][1]) / 164
    assert seen["timelines"][0] == pytest.approx([microsecond * us for us in (1, 36, 0, 20)], abs=0.5)
    assert (len(set(seen["colours"])), seen["scripts"], seen["overflow"]) == (4, 1, 0)
    assert NAME in seen["text"]


class Runtime:
    """CUDA's runtime library, with a clock that only the engine moves."""

    def __init__(self, captures):
        self.captures, self.now, self.marks = captures, 0, []

    def __getattr__(self, name):
        def call(*arguments):
            if name == "cudaEventRecord":
                self.marks.append(self.now)
            elif name == "cudaEventElapsedTime":
                arguments[0]._obj.value = self.marks[-1] - self.marks[-2]
            self.now += {"cudaGraphLaunch": 0.25, "cudaMemsetAsync": 64}.get(name, 0)
            return int(name == "cudaStreamEndCapture" and not self.captures)

        return call


@pytest.mark.parametrize("captures, microseconds", [(True, 250), (False, 500)])
def test_the_graph_is_timed_if_there_is_one_and_the_flush_is_not(monkeypatch, captures, microseconds):
    runtime = Runtime(captures)

    def enqueue(_stream):
        runtime.now += 0.5
        return True

    monkeypatch.setattr(cuda, "wrapper", lambda: SimpleNamespace(handle=runtime, check=lambda status: None))
    context, engine = SimpleNamespace(execute_async_v3=enqueue), SimpleNamespace(device_memory_size=7)
    found = measure(SimpleNamespace(stream=SimpleNamespace(ptr=1), context=context, engine=engine))
    assert found == {"us": microseconds, "enqueued_us": 500, "captured": captures, "device_bytes": 7}
