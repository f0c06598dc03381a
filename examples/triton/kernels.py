"""Three Triton kernels: a fused elementwise one, a row reduction and a tiled product. spec.yaml launches them."""

import triton
import triton.language as tl


@triton.jit
def gated(x, gate, y, count, scale, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, mask=at < count).to(tl.float32)
    opening = tl.load(gate + at, mask=at < count).to(tl.float32)
    tl.store(y + at, scale * value * opening * tl.sigmoid(opening), mask=at < count)


@triton.jit
def normalize(x, weight, y, C, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * C + columns
    row = tl.load(x + at, mask=columns < C, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / C + epsilon)
    tl.store(y + at, row * scale * tl.load(weight + columns, mask=columns < C), mask=columns < C)


@triton.autotune(
    [
        triton.Config({"ROWS": 128, "COLUMNS": 128, "DEPTH": 64}, num_warps=8, num_stages=4),
        triton.Config({"ROWS": 64, "COLUMNS": 64, "DEPTH": 32}, num_warps=4, num_stages=3),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def product(a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, K, DEPTH):
        steps = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * K + steps[None, :], mask=(rows < M) & (steps[None, :] < K), other=0)
        right = tl.load(b + steps[:, None] * N + columns, mask=(steps[:, None] < K) & (columns < N), other=0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * N + columns, tl.maximum(sums, 0), mask=(rows < M) & (columns < N))
