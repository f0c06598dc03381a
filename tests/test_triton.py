"""Specs whose kernels are in Triton. Without a GPU, launches go to a driver that logs them, and are compared with what
Triton's own launcher makes of the same call."""

import json
import shutil
import sys
import textwrap

import numpy as np
import pytest

import real_tensorrt
from support import DEVICE, ROOT, Workshop, error_of, execute, needs_gpu, needs_nvcc, parse, plugsmith

pytest.importorskip("triton", reason="there is no Triton")

EXAMPLE = ROOT / "examples/triton"
MODEL = """g (float16[M,K] x, float16[K,N] w, float16[N] weight) => (float16[M,N] y) {
    product = acme.Product (x, w)
    gated = acme.Gated <scale = 0.5> (product, product)
    y = acme.Normalize (gated, weight)
}"""

CALL = """
import sys, numpy as np, plugsmith.plugin
library, name, tactic, offset, *shapes = sys.argv[1:]
plugsmith.plugin.ALIGNMENT = 1  # Else the wrapper would refuse an odd address.
def array(shape):
    raw = np.zeros(np.prod(shape) + 64, np.float16)
    return raw[-raw.ctypes.data % 64 // 2 + int(offset) :][: np.prod(shape)].reshape(shape)
*inputs, output = [array(eval(shape)) for shape in shapes]
plugin = plugsmith.Plugin(library, name, {"scale": 0.5} if name == "Gated" else {})
plugin.prepare(*inputs, tactic=int(tactic) or None).enqueue(inputs, [output], np.zeros(256, np.uint8), 0)
print([one.ctypes.data for one in (*inputs, output)])
"""

AS_TRITON_WOULD = """
import hashlib, json, sys, triton, kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

class Tensor:
    dtype = triton.language.float16
    def __init__(self, address): self.address = address
    def data_ptr(self): return self.address

name, architecture, addresses, numbers, settings = json.loads(sys.argv[1])
kernel = getattr(kernels, name)
kernel = kernel.fn if hasattr(kernel, "configs") else kernel
target = GPUTarget("cuda", architecture, 32)
backend = make_backend(target)
binder = create_function_from_signature(kernel.signature, kernel.params, backend)
bound, specialization, options = binder(*map(Tensor, addresses), *numbers, **settings)
options, *source = kernel._pack_args(backend, settings, bound, specialization, options)
compiled = triton.compile(ASTSource(kernel, *source), target, vars(options))
open(sys.argv[2], "wb").write(compiled.asm["cubin"])
print(json.dumps({"threads": 32 * compiled.metadata.num_warps, "shared": compiled.metadata.shared}))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("triton"))
    flags = ["--spec", EXAMPLE / "spec.yaml", "--device", "cpu", "--arch", "80,90"]
    shop.result = plugsmith("build", shop.save(parse(MODEL, acme=1)), "-o", shop.out, *flags, status=3)
    return shop


@pytest.fixture(scope="module")
def launch(built):
    """Calls a plugin on the host's memory, in a library that takes the logging driver for a GPU's."""
    library, log = built.folder / "libplugins.so", built.folder / "log"
    sources = sorted(path for path in built.out.glob("src/**/*") if path.suffix in (".cpp", ".cu"))
    (built.folder / "all.cpp").write_text("".join(f'#include "{path}"\n' for path in sources))
    execute("c++", "-std=c++17", "-shared", "-fPIC", "-I", built.out / "src", built.folder / "all.cpp", "-o", library)
    execute("c++", "-shared", "-fPIC", ROOT / "tests/triton_driver.cpp", "-o", built.folder / "libcuda.so.1")

    def call(name, *shapes, tactic=0, offset=0, gpu="90 232448", status=0):
        log.write_text("")
        environment = {"LD_LIBRARY_PATH": str(built.folder), "LAUNCH_LOG": str(log), "GPU": gpu}
        result = execute(
            sys.executable, "-c", CALL, library, name, tactic, offset, *shapes, env=environment, status=status
        )
        if status or not log.read_text():
            return result.stderr
        return json.loads(log.read_text()) | {
            "addresses": json.loads(result.stdout),
            "cubin": log.with_suffix(".cubin"),
        }

    return call


@needs_nvcc
def test_nvcc_takes_the_launches(shop):
    flags = ["--spec", EXAMPLE / "spec.yaml", "--device", "gpu", "--arch", "90", "--no-check"]
    plugsmith("build", shop.save(parse(MODEL, acme=1)), "-o", shop.out, *flags)
    assert "libcuda" not in execute("ldd", shop.out / "libplugins.so").stdout


def test_without_a_gpu_it_builds_and_says_that_it_was_not_checked(built):
    assert [plugin["check"]["status"] for plugin in built.report["plugins"]] == ["skipped"] * 3
    assert "not run, because they need a GPU" in built.result.stdout
    assert not built.report["findings"]
    assert str(EXAMPLE) not in "".join(path.read_text() for path in built.out.glob("src/*_op/*"))
    if real_tensorrt.available():
        shapes = {"x": [(4, 16)], "w": [(16, 32)], "weight": [(32,)]}
        assert (
            real_tensorrt.build_engine(built.out / "model.onnx", [built.out / "cpu/libplugins.so"], shapes)["plugins"]
            == 3
        )


LARGE = {"ROWS": 128, "COLUMNS": 128, "DEPTH": 64, "num_warps": 8, "num_stages": 4}
SMALL = {"ROWS": 64, "COLUMNS": 64, "DEPTH": 32, "num_warps": 4, "num_stages": 3}


@pytest.mark.parametrize(
    "name, shapes, flags, numbers, settings, grid",
    [
        ("Gated", [(4, 512)] * 3, {}, [2048, 0.5], {"BLOCK": 1024}, [2, 1, 1]),
        ("Gated", [(2051,)] * 3, {"offset": 1}, [2051, 0.5], {"BLOCK": 1024}, [3, 1, 1]),
        ("Normalize", [(7, 1024), (1024,), (7, 1024)], {}, [1024, 1e-5], {"BLOCK": 1024}, [7, 1, 1]),
        ("Normalize", [(7, 1040), (1040,), (7, 1040)], {}, [1040, 1e-5], {"BLOCK": 8192}, [7, 1, 1]),
        ("Product", [(130, 64), (64, 256), (130, 256)], {"tactic": 1}, [130, 256, 64], LARGE, [2, 2, 1]),
        ("Product", [(130, 64), (64, 256), (130, 256)], {"tactic": 2}, [130, 256, 64], SMALL, [3, 4, 1]),
        ("Product", [(130, 64), (64, 256), (130, 256)], {"gpu": "87 49152"}, [130, 256, 64], SMALL, [3, 4, 1]),
    ],
)
def test_a_launch_is_tritons_own(built, launch, name, shapes, flags, numbers, settings, grid):
    got = launch(name, *shapes, **flags)
    call = [name.lower(), 80 if "gpu" in flags else 90, got["addresses"], numbers, settings]
    environment = {"PYTHONPATH": str(EXAMPLE), "TRITON_DISABLE_LINE_INFO": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    own = built.folder / "own.cubin"
    expected = json.loads(execute(sys.executable, "-c", AS_TRITON_WOULD, json.dumps(call), own, env=environment).stdout)
    assert got["cubin"].read_bytes() == own.read_bytes()
    assert (got["threads"], got["shared"], got["grid"]) == (expected["threads"], expected["shared"], grid)
    bits = [int(np.float32(one).view(np.uint32)) if isinstance(one, float) else one for one in numbers]
    assert got["parameters"][: len(bits) + 5] == [*got["addresses"], *bits, 0, 0]


def test_each_assumption_of_alignment_is_guarded(launch):
    def cubin(shape, offset):
        return launch("Gated", shape, shape, shape, offset=offset)["cubin"].read_bytes()

    assert cubin((32,), 1) == cubin((33,), 0) != cubin((32,), 0)


def test_calls_that_no_variant_serves(launch):
    assert launch("Normalize", (0, 8), (8,), (0, 8)) == ""  # Nothing is launched.
    assert "needs BLOCK >= C" in launch("Normalize", (1, 8200), (8200,), (1, 8200), status=1)
    assert "build it again with --arch 120" in launch("Gated", (8,), (8,), (8,), gpu="120 99000", status=1)
    assert "more than this GPU's 100 bytes" in launch("Product", *[(64, 64)] * 3, gpu="90 100", status=1)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("count: x_size, ", "", "expected a value for the parameter count"),
        ("count: x_size", "count: x_sise", 'a tensor\'s NAME_size, but found "x_sise"'),
        ("count: x_size", "count: x_size, cnt: 2", "the kernel has no parameter cnt"),
        ("BLOCK: 1024}", "BLOCK: x_size}", "BLOCK is constexpr"),
        ("BLOCK: 1024}", "BLOCK: 1000}", "does not compile"),
        ("x_size, BLOCK)", "x_size, BLOK)", 'did you mean "BLOCK"'),
        ("kernels.py:gated", "kernels.py:tl", "expected a @triton.jit function"),
        ("kernels.py:gated", "absent.py:gated", "there is no such file"),
        ("[ceil_div(x_size, BLOCK)]", "[1, 1, 1, 1]", "a grid has 1 to 3 extents"),
        ("BLOCK: 1024}", "BLOCK: 1024}\n    zeroed: [x]", "expected the name of an output or a workspace buffer"),
    ],
)
def test_mistakes(shop, old, new, message):
    spec = shutil.copytree(EXAMPLE, shop.folder / "mine") / "spec.yaml"
    spec.write_text(spec.read_text().replace(old, new, 1))
    model = shop.save(parse("g (float[N] x) => (float[N] y) { y = acme.Gated (x, x) }", acme=1))
    error = error_of("build", model, "-o", shop.out, "--spec", spec, "--device", "cpu", "--arch", "90")
    assert message in error
    assert "spec.yaml:" in error


def test_the_examples_kernels_agree_with_their_references(tmp_path):
    """In Triton's interpreter."""
    pytest.importorskip("torch", reason="there is no PyTorch")
    script = """
        import torch, kernels, reference
        x, w, y = torch.randn(70, 40), torch.randn(40, 40), torch.empty(70, 40)
        def compare(expected): torch.testing.assert_close(y, torch.tensor(expected).float(), atol=1e-4, rtol=1e-4)
        kernels.gated[3,](x, x * 2, y, 2800, 0.5, 1024)
        compare(reference.gated(x.numpy(), x.numpy() * 2, 0.5))
        kernels.normalize[70,](x, w, y, 40, 0.1, 64)
        compare(reference.normalize(x.numpy(), w[0].numpy(), 0.1))
        kernels.product.fn[2, 1](x, w, y, 70, 40, kernels.tl.constexpr(40), 64, 64, 32)
        compare(reference.product(x.numpy(), w.numpy()))
    """
    environment = {"PYTHONPATH": str(EXAMPLE), "TRITON_INTERPRET": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    execute(sys.executable, "-c", textwrap.dedent(script), env=environment, cwd=tmp_path)


@needs_gpu
def test_on_the_gpu(shop):
    plugsmith(
        "build", shop.save(parse(MODEL, acme=1)), "-o", shop.out, "--spec", EXAMPLE / "spec.yaml", "--device", DEVICE
    )
    assert [plugin["check"]["status"] for plugin in shop.report["plugins"]] == ["passed"] * 3
