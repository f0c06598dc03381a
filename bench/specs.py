"""Users' own kernels, from examples/: three in Triton, each beside its launch by Triton, and one through `for_each`."""

import importlib
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from generated import floats, halves
from workload import Workload

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def kernels() -> Any:
    """It needs Triton."""
    if "kernels" not in sys.modules:
        sys.path.append(str(EXAMPLES / "triton"))
    return importlib.import_module("kernels")


def gated(x: Tensor, gate: Tensor) -> Tensor:
    y = torch.empty_like(x)
    kernels().gated[(-(-x.numel() // 1024),)](x, gate, y, x.numel(), 1.0, BLOCK=1024)
    return y


def normalize(x: Tensor, weight: Tensor) -> Tensor:
    y = torch.empty_like(x)
    kernels().normalize[(len(x),)](x, weight, y, x.shape[1], 1e-5, BLOCK=1024)
    return y


def product(a: Tensor, b: Tensor) -> Tensor:
    c = a.new_empty(len(a), b.shape[1])
    kernels().product[lambda tile: (-(-len(a) // tile["ROWS"]), -(-c.shape[1] // tile["COLUMNS"]))](
        a, b, c, *c.shape, len(b)
    )
    return c


def in_triton(launch: Any, inputs: str, sizes: tuple[Any, ...], in_pytorch: Any) -> Workload:
    return Workload(
        f"triton_{launch.__name__}",
        f"({inputs}) => (float16[?, ?] y) {{ y = acme.{launch.__name__.title()} (a, b) }}",
        halves,
        sizes,
        in_pytorch,
        0.95,
        {},
        flags=("--spec", str(EXAMPLES / "triton/spec.yaml")),
        only_peers={"Triton": launch},
    )


def soft_clip(name: str, element: str) -> Workload:
    return Workload(
        name,
        f"({element}[?] x) => ({element}[?] y) {{ y = acme.SoftClip <limit = 0.5> (x) }}",
        floats if element == "float" else halves,
        ((1 << 25,),),
        lambda x: 0.5 * torch.tanh(2 * x),
        1 / 1.15,
        {},
        flags=("--spec", str(EXAMPLES / "soft_clip/spec.yaml")),
        only_peers={},
    )


MATRICES = "float16[?, ?] a, float16[?, ?] b"
TRITON = [
    in_triton(gated, MATRICES, ((8192, 4096),) * 2, lambda x, gate: x * functional.silu(gate)),
    in_triton(
        normalize,
        "float16[?, ?] a, float16[?] b",
        ((32768, 1024), (1024,)),
        lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-5),
    ),
    in_triton(product, MATRICES, ((4096, 4096),) * 2, lambda a, b: (a @ b).relu()),
]
WORKLOADS = [*TRITON, soft_clip("for_each_f32", "float"), soft_clip("for_each_f16", "float16")]
