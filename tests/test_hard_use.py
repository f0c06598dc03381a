"""The limits and promises of docs/limits.md. The command runs under caps on its memory and its time."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from plugsmith import NATIVE
from support import (
    DEVICE,
    GENERATED,
    ROOT,
    WARP,
    assert_close,
    contents,
    needs_nvcc,
    onnxruntime_outputs,
    parse,
    plugsmith,
    set_location,
    warp_inputs,
)

HOSTILE = "../a\"b'\\\n*/ ``` $(touch pwned) `touch pwned` ${X};@ROOT@ <script> %s {} é\x1b[31m??/"


def capped(*arguments, status=0, megabytes=None, seconds=120, env=None, stdout=subprocess.PIPE, cwd=None):
    """Gives its output and messages together. With `megabytes`, it has room for no compiler and no Python."""

    def restrict():
        os.setpgrp()
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, ((megabytes or 8192) << 20,) * 2)

    result = subprocess.run(
        [NATIVE / "plugsmith", *arguments],
        env={**os.environ, "PLUGSMITH_PYTHON": sys.executable, **(env or {})},
        stdout=stdout,
        stderr=subprocess.PIPE,
        preexec_fn=restrict,
        timeout=600,
        cwd=cwd,
    )
    text = ((result.stdout or b"") + result.stderr).decode(errors="replace")
    assert result.returncode == status, text
    return text


def quickly(*arguments, status=2, **options):
    return capped(*arguments, status=status, megabytes=200, seconds=5, **options)


def build(shop, *flags, **options):
    return capped("build", shop.model, "-o", shop.out, "--device", "cpu", "--no-check", *flags, **options)


def nested(depth):
    model = parse("g (float[1] x, bool c) => (float[1] y0) { y0 = Relu (x) }")
    graph = model.graph
    for level in range(depth):
        node = graph.node[0]
        node.op_type, node.input[0] = "If", "c"
        for name in ("else_branch", "then_branch"):
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.node.add(op_type="Relu", input=["x"], output=[f"{name}{level}"])
            graph.output.add(name=f"{name}{level}")
    return model


def test_subgraphs_may_nest_64_deep(shop):
    for depth, status, words in ((64, 0, "No plugin is needed"), (65, 2, "nest 64 deep"), (400, 2, "more than 64")):
        shop.model.write_bytes(nested(depth).SerializeToString())
        assert words in quickly("scan", shop.model, status=status)


@pytest.mark.parametrize("depth, calls, words", [(70, 1, "may nest 64 deep"), (30, 2, "may have 1000000 nodes")])
def test_functions_are_measured_before_they_are_inlined(shop, depth, calls, words):
    header = '<domain: "f", opset_import: ["": 20, "f": 1]>'
    text = f"g (float[1] x) => (float[1] y) {{ y = f.F0 (x) }} {header} F{depth} (a) => (b) {{ b = Relu (a) }}"
    for level in range(depth):
        body = " ".join(f"a{call + 1} = f.F{level + 1} (a{call})" for call in range(calls))
        text += f" {header} F{level} (a0) => (a{calls}) {{ {body} }}"
    assert words in quickly("build", shop.save(text), "-o", shop.out)
    assert not shop.out.exists()


@pytest.mark.parametrize("node, with_eight", [("Relu", []), ("com.microsoft.Gelu", ["rewrite"])])
def test_a_ninth_axis_is_refused(shop, node, with_eight):
    for rank, remedies in ((8, with_eight), (9, ["none"])):
        shape = ",".join("2" * rank)
        found = shop.scan(parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = {node} (x) }}", com_microsoft=1))
        assert [entry["remedy"] for entry in found] == remedies
    assert "at most 8" in quickly("build", shop.model, "-o", shop.out, "--device", "cpu", status=1)


@pytest.mark.parametrize(
    "text, words",
    [
        ("#" * 2**21, "a spec may have 1 MB"),
        ("[" * 500_000, "may nest 32 deep"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "10000 YAML nodes"),
        ("a: [" + "0," * 400_000 + "]", "10000 YAML nodes"),
    ],
    ids=["size", "depth", "aliases", "nodes"],
)
def test_a_spec_beyond_the_limits_is_refused(shop, text, words):
    (shop.folder / "spec.yaml").write_text(text)
    assert words in quickly("new", shop.folder / "spec.yaml", "-o", shop.out)


def with_external(shop, dims, element=TensorProto.FLOAT, **entries):
    """The file has 4 GB, but takes no room."""
    model = parse("g (float[?] x) => (float[?] y) { y = Add (x, w) }")
    tensor = model.graph.initializer.add(name="w", data_type=element, dims=dims)
    set_location(tensor, **{"location": "weights", **entries})
    with open(shop.folder / "weights", "wb") as file:
        file.truncate(4 << 30)
    shop.model.write_bytes(model.SerializeToString())
    return shop.model


def test_scan_reads_no_weights_whatever_they_claim(shop):
    quickly("scan", with_external(shop, [1 << 30]), status=0)
    quickly("scan", with_external(shop, [1], length=4 << 30), status=0)
    assert "are float32 and int4" in quickly("scan", with_external(shop, [2], TensorProto.INT4), status=1)
    for dims in ([1 << 32, 1 << 32], [-1], [1 << 62]):
        assert "no negative extent and at most 2^56 elements" in quickly("scan", with_external(shop, dims))
    for location in (sys.executable, "a/../../weights"):
        assert "must be inside the model's folder" in quickly("scan", with_external(shop, [1], location=location))


def test_a_long_chain_needs_no_deep_stack(shop):
    model = parse("g (float[2] x) => (float[2] y) <uint8[2] t0 = {1, 2}> { y = Identity (x) }")
    model.graph.ClearField("node")
    model.graph.node.extend(helper.make_node("Identity", [f"t{step}"], [f"t{step + 1}"]) for step in range(50_000))
    model.graph.node.append(helper.make_node("BitwiseNot", ["t50000"], ["t"]))
    model.graph.node.append(helper.make_node("Cast", ["t"], ["y"], to=1))
    shop.save(model)
    capped("scan", shop.model, status=1, megabytes=500, seconds=20)


@pytest.mark.parametrize("more", [b"", b"\xff\xfe\0" + b"long" * 300], ids=["text", "bytes"])
def test_hostile_names_in_every_place_of_a_model(shop, more):
    model = parse(
        """NAME0 (float[NAME1,7,6,5] NAME2, float[NAME1,4,9,2] NAME3, bool NAME4) => (float[NAME1,7,4,9] NAME5)
            <float[9] NAME6 = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
            [NAME7] NAME8 = GridSample <mode = "cubic"> (NAME2, NAME3)
            [NAME9] NAME5 = If (NAME4) <
                then_branch = NAMEa () => (float[NAME1,7,4,9] NAMEb) { [NAMEc] NAMEb = NAMEd.NAMEe (NAME8, NAME6) },
                else_branch = NAMEf () => (float[NAME1,7,4,9] NAMEg) { NAMEg = Identity (NAME8) }>
        } <domain: "NAMEd", opset_import: ["com.microsoft": 1]> NAMEe (NAMEh, NAMEi) => (NAMEj) {
            [NAMEk] NAMEj = com.microsoft.BiasGelu <NAMEl = "NAMEm"> (NAMEh, NAMEi) }""",
        com_microsoft=1,
        NAMEd=1,
    )
    model.producer_name = model.doc_string = model.graph.node[0].doc_string = "NAMEn"
    # Protobuf's Python side takes no invalid text, so a marker of the same length stands in for that.
    marker = "#" * len(more)

    def spoil(message):
        for field, value in message.ListFields():
            values = value if field.is_repeated else [value]
            for index, item in enumerate(values):
                if field.message_type:
                    spoil(item)
                elif isinstance(item, str | bytes) and "NAME" in str(item):
                    item = f"{item}{HOSTILE}{marker}" if isinstance(item, str) else HOSTILE.encode()
                    values.__setitem__(index, item) if field.is_repeated else setattr(message, field.name, item)

    spoil(model)
    shop.model.write_bytes(model.SerializeToString().replace(marker.encode(), more))
    before = shop.model.read_bytes()
    flags = ["--device", "cpu"]
    said = capped("scan", shop.model, status=1, cwd=shop.folder)
    assert len(json.loads(capped("scan", shop.model, "--json", status=1))["nodes"]) == 2
    said += capped("build", shop.model, "-o", shop.out, *flags, "-t", "BiasGelu", cwd=shop.folder)
    assert [plugin["check"]["status"] for plugin in shop.report["plugins"]] == ["passed"] * 2
    if not more:
        given = {"NAME2": warp_inputs()["x"], "NAME3": warp_inputs()["grid"], "NAME4": np.array(True)}
        flags += ["--input", shop.npz({name + HOSTILE: value for name, value in given.items()})]
        said += capped("run", shop.out, *flags, "-o", shop.folder / "y.npz", cwd=shop.folder)
        assert list(np.load(shop.folder / "y.npz")) == ["NAME5" + HOSTILE]
        said += capped("build", shop.model, "-o", shop.out, *flags, "--no-check", "-t", "BiasGelu", cwd=shop.folder)
        said += capped("check", shop.out, *flags, "--html", shop.folder / "page.html", cwd=shop.folder)
        assert "<script>" not in (shop.folder / "page.html").read_text()
    written = [data for path, data in contents(shop.out).items() if path.suffix not in (".onnx", ".so")]
    assert "\x1b" not in said and not any(b"\x1b" in data for data in written)
    assert "pwned" not in (shop.out / "CMakeLists.txt").read_text()
    assert not [*shop.folder.rglob("*pwned*"), *shop.folder.parent.glob("*pwned*")]
    assert shop.model.read_bytes() == before


def test_hostile_names_of_an_unknown_operator_reach_its_spec_and_scaffold(shop):
    node = helper.make_node(HOSTILE, [HOSTILE], ["y"], HOSTILE, domain=HOSTILE, **{HOSTILE: HOSTILE})
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [HOSTILE, 3]) for name in (HOSTILE, "y")]
    shop.save(helper.make_model(helper.make_graph([node], "g", values[:1], values[1:])))
    spec = shop.folder / "s.yaml"
    said = quickly("scan", shop.model, status=1) + quickly("extract", shop.model, "-o", spec, status=0)
    said += quickly("new", spec, "-o", shop.out, status=0)
    assert "\x1b" not in said
    assert not [path for path in shop.folder.rglob("*") if set(path.name) & set("$`\"'; \n")]
    (found,) = json.loads(quickly("scan", shop.model, "--spec", spec, "--json", status=1))["nodes"]
    assert found["remedy"] == "spec"


@needs_nvcc
def test_a_name_never_reaches_nvccs_shell(shop):
    """nvcc runs its steps through a shell, and TPAT's files are named for their nodes."""
    model = parse(GENERATED)
    model.graph.node[0].name = HOSTILE + "long" * 100
    shop.save(model)
    plugsmith("tpat", "-i", shop.model, "-o", "new.onnx", "-t", "BitwiseNot", cwd=shop.folder)
    name = onnx.load(shop.folder / "new.onnx").graph.node[0].op_type
    assert not set(name) & set("$`")
    assert (shop.folder / "trt_plugin/lib" / f"{name}.so").exists()


def test_paths_with_spaces_and_accents(shop):
    home = shop.folder / "mes modèles; $HOME 'x' \udcff"
    (home / "tmp").mkdir(parents=True)
    model = parse("g (float[3] x) => (float[3] y) { y = com.microsoft.BiasGelu (x, b) }", com_microsoft=1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([9, 19, 29]), "b"))
    onnx.save(model, shop.folder / "-le réseau.onnx", save_as_external_data=True, location="poids é", size_threshold=0)
    for name in ("-le réseau.onnx", "poids é"):
        (shop.folder / name).rename(home / name)
    np.save(home / "entrée 1.npy", np.ones(3, np.float32))
    options = {"cwd": home, "env": {"TMPDIR": str(home / "tmp")}}
    flags = ["--device", "cpu", "--input", "x=entrée 1.npy"]
    assert "Check passed" in capped(
        "build", "./-le réseau.onnx", "-o", "la sortie", "-t", "BiasGelu", *flags, **options
    )
    capped("run", "la sortie", *flags, "-o", "le résultat.npz", **options)
    np.testing.assert_allclose(np.load(home / "le résultat.npz")["y"], [10, 20, 30])


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory):
    library = tmp_path_factory.mktemp("mishaps") / "mishaps.so"
    subprocess.run(["c++", "-shared", "-fPIC", ROOT / "tests/mishaps.cpp", "-o", library, "-ldl"], check=True)
    return lambda under, **how: (
        {"LD_PRELOAD": str(library), "MISHAP_UNDER": str(under)}
        | {f"MISHAP_{name.upper()}": str(value) for name, value in how.items()}
    )


def old_and_new(shop, with_own_file):
    """Leaves the old folder in place. With a file of the user's in it, it is updated file by file."""
    shop.save(WARP)
    states = []
    for name in ("new", "old"):
        build(shop, "--namespace", name)
        if with_own_file:
            (shop.out / "notes.txt").write_text("mine")
        states.append(contents(shop.out))
    return states[::-1]


@pytest.mark.parametrize("with_own_file, rename", [(False, 1), (True, 1), (True, 20)])
def test_a_killed_build_leaves_a_whole_folder(shop, mishaps, with_own_file, rename):
    old, new = old_and_new(shop, with_own_file)
    build(shop, "--namespace", "new", env=mishaps(shop.out, kill=rename), status=-signal.SIGKILL)
    assert contents(shop.out) == (new if with_own_file else old)
    (scratch,) = shop.folder.glob(".plugsmith-scratch-*")
    os.utime(scratch, (0, 0))
    assert "warning" not in build(shop, "--namespace", "new")
    assert contents(shop.out) == new
    assert sorted(path.name for path in shop.folder.iterdir()) == ["input.onnx", "out"]


@pytest.mark.parametrize("with_own_file", [False, True])
def test_a_full_disk_leaves_the_old_folder_whole(shop, mishaps, with_own_file):
    old, new = old_and_new(shop, with_own_file)
    text = sum(len(data) for path, data in new.items() if path.suffix != ".so")
    for room in (1, text // 2, text - 100):  # In the model, in the sources, and in the report
        assert "No space left" in build(shop, "--namespace", "new", env=mishaps(shop.folder, room=room), status=2)
        assert contents(shop.out) == old
        assert sorted(path.name for path in shop.folder.iterdir()) == ["input.onnx", "out"]


def test_a_folder_in_a_files_place_stops_the_update_before_it_starts(shop):
    old_and_new(shop, True)
    (shop.out / "src/plugins.cpp").unlink()
    (shop.out / "src/plugins.cpp").mkdir()
    before = contents(shop.out)
    assert "plugins.cpp: cannot put a file there" in build(shop, "--namespace", "new", status=2)
    assert contents(shop.out) == before


def test_results_that_cannot_be_written_are_an_error(shop):
    with open("/dev/full", "w") as full:
        assert "No space left" in quickly("scan", shop.save(WARP), "--json", stdout=full)


def test_one_cache_through_mishaps_sharing_and_damage(shop, mishaps):
    cache = shop.folder / "ma mémoire; $HOME"
    own = {"PLUGSMITH_CACHE": str(cache)}
    shop.save(GENERATED)
    assert "No space left" in build(shop, env=own | mishaps(cache, room=1000), status=2)
    build(shop, env=own | mishaps(cache, kill=2), status=-signal.SIGKILL)  # Between an entry's sum and the entry
    assert not shop.out.exists()

    def build_into(name):
        capped("build", shop.model, "-o", shop.folder / name, "--device", "cpu", "--no-check", env=own)
        return contents(shop.folder / name)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(build_into, ["out", "other"])
    assert first == second

    (library,) = cache.glob("*.so")
    checksum = library.with_name(library.name + ".sum")
    for path, damage in [(library, bytes(library.stat().st_size)), (checksum, b""), (library, None), (checksum, None)]:
        path.unlink()
        path.mkdir() if damage is None else path.write_bytes(damage)
        assert "building in 1 step;" in build(shop, env=own)
        assert contents(shop.out) == first
    for path in (library, min(cache.glob("*.o"), key=os.path.getsize)):
        path.write_bytes(path.read_bytes()[:-100])
    assert "building in 2 steps;" in build(shop, env=own)
    assert contents(shop.out) == first
    assert "building" not in build(shop, env=own)


def test_generated_sources_depend_on_neither_paths_nor_time(shop):
    shop.save(GENERATED)
    build(shop)
    moved = shutil.copy(shop.model, shop.folder / "another name.onnx")
    os.utime(moved, (0, 0))
    capped("build", moved, "-o", "é/out", "--device", "cpu", "--no-check", cwd=shop.folder, env={"TZ": "Asia/Tokyo"})
    assert contents(shop.folder / "é/out") == contents(shop.out)


def test_run_takes_names_that_are_not_utf8(shop):
    model = parse(WARP.replace("(x, grid)", "(moved, grid)").replace("[sample]", "moved = Neg (x)"))
    expected = onnxruntime_outputs(model, warp_inputs())["y"]
    model.graph.input[0].name = model.graph.node[0].input[0] = "x###"
    model.graph.output[0].name = model.graph.node[-1].output[0] = "y###"
    shop.model.write_bytes(model.SerializeToString().replace(b"###", b"\xff__"))
    capped("build", shop.model, "-o", shop.out, "--device", DEVICE, "--no-check")
    outputs = shop.run({"x\ufffd__": warp_inputs()["x"], "grid": warp_inputs()["grid"]})
    assert_close(outputs, {"y\ufffd__": expected})
