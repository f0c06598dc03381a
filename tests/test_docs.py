"""The manual: its commands and code are run, its flags exist, and its links lead somewhere."""

import functools
import importlib.util
import json
import re
import runpy
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import real_tensorrt
from support import DEVICE, GALLERY, ON_PATH, ROOT, WARP, execute, parse, plugsmith, warp_inputs

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
HAS_TORCH = importlib.util.find_spec("torch") is not None

NOT_RUN = ("trtexec", "tritonserver", "make", "pip", "scripts/", "cmake")
"""The first two are not to be had. CI is the next three, and test_folder.py and test_packages.py run CMake."""

ELSEWHERE = {"tutorial.md": "test_scaffold.py", "sparse.md": "ops/sparse/tests"}
"""Pages whose steps other tests take."""


def blocks_of(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)```", PAGES[page].read_text().replace("\\\n", ""), re.DOTALL | re.MULTILINE
    )


GRAPHS = {
    "debugging.md": "g (float[N,7,6,5] x) => (float[N,7,6,5] y) { y = acme.Good <scale = 3.0> (x) }",
    "moving.md": "g (int64[N] x) => (float[N,4] y) <int64 n = {4}, float[2] v = {0, 1}> { y = OneHot (x, n, v) }",
    "specs.md": "g (float[N] x) => (float[N] y) { y = acme.SoftClip <limit = 2.0> (x) }",
}
"""Each page's model.onnx, unless that is WARP."""


def set_the_scene(page, shop):
    """The files that the page speaks of."""
    inputs = warp_inputs()
    shop.save(parse(GRAPHS.get(page, WARP), acme=1)).rename(shop.folder / "model.onnx")
    shop.save(WARP).rename(shop.folder / "end2end.onnx")
    shop.npz({"x": inputs["x"]} if page in GRAPHS else inputs)
    shop.npz({"y": 3 * inputs["x"]}, "outputs.npz")
    (shop.folder / "libmine.so").symlink_to(GALLERY)
    (shop.folder / "model.engine").touch()


@pytest.fixture
def environment(tmp_path_factory):
    """`tensorrt` is TensorRT-RTX. Without a GPU there is no nvcc either, which saves time."""
    own = ON_PATH | ({} if DEVICE == "gpu" else {"CUDACXX": "absent"})
    if not real_tensorrt.available():
        return own
    aliases, rtx = tmp_path_factory.mktemp("aliases"), real_tensorrt.environment("rtx")
    for name in ("tensorrt", "tensorrt_rtx"):
        script = "import sys, tensorrt_rtx_libs, tensorrt_rtx_bindings\nsys.modules[__name__] = tensorrt_rtx_bindings"
        (aliases / f"{name}.py").write_text(script)
    paths = {"PYTHONPATH": f"{aliases}:{rtx['PYTHONPATH']}", "LD_LIBRARY_PATH": rtx["LD_LIBRARY_PATH"]}
    return own | paths | {"POLYGRAPHY_USE_TENSORRT_RTX": "1"}


def can_run(code):
    if re.search(r"\btorch\b", code) and not HAS_TORCH:
        return False
    return real_tensorrt.available() or not re.search("tensorrt|polygraphy|--engine|--parser", code)


def commands_of(page):
    return [line for text in blocks_of(page, "sh") for line in text.splitlines() if not line.startswith(NOT_RUN)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in ELSEWHERE and (commands_of(page) or blocks_of(page, "python"))]
)
def test_commands_and_code(shop, environment, page):
    code = [text for text in blocks_of(page, "python") if can_run(text)]
    if page == "pytorch.md" and not code:
        pytest.skip("there is no PyTorch")
    set_the_scene(page, shop)
    if code:  # RTX's builder crashes at exit without a GPU.
        ending = "[test() for name, test in list(vars().items()) if name.startswith('test_')]\nimport os\nos._exit(0)"
        (shop.folder / "page.py").write_text("\n".join([*code, ending]))
        execute(sys.executable, "page.py", cwd=shop.folder, env=environment)
    for line in filter(can_run, commands_of(page)):
        if page == "specs.md" and line.startswith("plugsmith check"):  # The reader has filled it in by now.
            shutil.copy(ROOT / "examples/soft_clip/SoftClip.cu", shop.folder / "kernels")
        status = (0, 1) if line.startswith("plugsmith scan") else 0
        execute("bash", "-ec", line, cwd=shop.folder, env=environment, status=status)


def test_readmes_transcript_is_real(shop, environment):
    """But for the device and its rounding. Three dots stand for lines that were left out."""
    runpy.run_path(ROOT / "examples/demo.py")["write_model"](shop.folder / "register.onnx", np.random.default_rng(0))
    shop.npz(dict.fromkeys(["moving", "fixed"], np.ones((2, 8, 12, 16, 16), np.float32)))
    (transcript,) = blocks_of("README.md", "console")
    for command, _, shown in (step.partition("\n") for step in transcript.split("$ ")[1:]):
        pattern = re.escape(shown.strip() + "\n").replace(re.escape("...\n"), "(.*\n)*")
        pattern = re.sub(r"NVIDIA[^,]*|\d\\\.\de\\-\d+", ".*", pattern).replace("Load", "(It has the emu.*\n)?Load")
        printed = execute("bash", "-c", command, cwd=shop.folder, env=environment, status=(0, 1)).stdout
        assert re.fullmatch(pattern, printed), printed


@functools.cache
def flags_of(command):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", plugsmith(*command.split(), "--help").stdout))


def uses_in(page):
    """Each command of a page, in a block or in its text, with its flags."""
    text = PAGES[page].read_text().replace("\\\n", "").replace("\n" + " " * 16, " ")
    for command, rest in re.findall(r"(?:^|`|\$ )plugsmith (tpg \w+|[a-z]+)((?: [^`#\n]*)?)", text, re.MULTILINE):
        if (
            command in ("scan", "build", "run", "check", "replay", "bench", "extract", "new", "doctor")
            or " " in command
        ):
            yield command, set(re.findall(r"(?<=[ \[])--?[a-z][\w-]*", rest))


def test_flags_exist_and_the_synopsis_has_them_all():
    for page in PAGES:
        for command, flags in uses_in(page):
            assert flags <= flags_of(command), f"{page}: {command}"
    short = {"--help", "--output", "--op-types", "--nodes"}
    for command, flags in list(uses_in("command-line.md"))[:9]:
        assert {flag for flag in flags_of(command) - short if flag.startswith("--")} <= flags, command


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page].read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"].read_text()


def test_chart(tmp_path):
    speedups = {"slow<1>": 0.5, "fast": 4, "fast@nearby": 3, "alone": None}
    rows = [{"workload": name, "speedup": speedup} for name, speedup in speedups.items()]
    (tmp_path / "results.json").write_text(json.dumps(rows))
    execute(sys.executable, ROOT / "bench/chart.py", "results.json", "-o", "chart.svg", cwd=tmp_path)
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    assert [part.text for part in chart if part.get("text-anchor") == "end"] == ["fast", "slow<1>"]
    (faster,), (slower,) = ([part for part in chart if part.get("class") == kind] for kind in ("faster", "slower"))
    assert float(faster.get("width")) == pytest.approx(2 * float(slower.get("width")), abs=0.2)
    assert float(faster.get("x")) == pytest.approx(float(slower.get("x")) + float(slower.get("width")), abs=0.2)


def test_each_folder_uses_only_those_before_it():
    order = re.search("^base -> .*", PAGES["architecture.md"].read_text(), re.MULTILINE)[0].split(" -> ")
    assert sorted(order) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    allowed = {f"src/{name}": order[: place + 1] for place, name in enumerate(order)}
    operators = {folder.name for folder in (ROOT / "ops").iterdir() if folder.is_dir()}
    for folder, own in (allowed | {"ops": allowed["src/plan"] + list(operators), "sdk": []}).items():
        for path in filter(lambda path: path.suffix in (".h", ".cpp", ".cu", ".cuh"), (ROOT / folder).rglob("*")):
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) & {*order, *operators} <= set(own), path
