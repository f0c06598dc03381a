"""The workloads that the kernel compiler serves."""

import torch
from torch.nn import functional

from workload import Shape, Tensors, Workload


def floats(*shapes: Shape) -> Tensors:
    return [torch.randn(shape) for shape in shapes]


def halves(*shapes: Shape) -> Tensors:
    return [torch.randn(shape, dtype=torch.float16) for shape in shapes]


def pooled(x: torch.Tensor) -> Tensors:
    """ONNX counts indices over the whole tensor, and PyTorch within a plane."""
    values, indices = functional.max_pool2d(x, 2, 2, return_indices=True)
    return [values, indices + torch.arange(x.shape[0] * x.shape[1]).view(*x.shape[:2], 1, 1) * x[0, 0].numel()]


def within_planes(x: torch.Tensor, indices: torch.Tensor) -> Tensors:
    return [x, indices % (4 * x[0, 0].numel())]


def scatter_inputs(data: Shape, count: int) -> Tensors:
    indices = torch.randint(data[0], (count, 1)).expand(-1, data[1]).contiguous()
    return [torch.randn(data), indices, torch.randn(count, data[1])]


def col2im(name: str, shape: Shape, image: Shape, target: float, recorded_us: dict[str, float]) -> Workload:
    return Workload(
        name,
        f"""(float16[N, C, L] x) => (float16[N, D, H, W] y)
            <int64[2] image = {{{image[0]}, {image[1]}}}, int64[2] block = {{7, 7}}> {{
            y = Col2Im <strides = [3, 3], pads = [3, 3, 3, 3]> (x, image, block) }}""",
        halves,
        (shape,),
        lambda x: functional.fold(x, (image[0], image[1]), 7, padding=3, stride=3),
        target,
        recorded_us,
    )


def antialiased(x: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(x, (518, 518), mode="bicubic", antialias=True)


WORKLOADS = [
    Workload(
        "tile",
        "(float[A, B, C] x) => (float[A, D, C] y) <int64[3] repeats = {1, 20, 1}> { y = Tile (x, repeats) }",
        floats,
        ((32000, 1, 32),),
        lambda x: x.repeat(1, 20, 1),
        1.0,
        {"eager": 54, "compile": 30},
        [((31999, 1, 33),), ((17001, 2, 36),)],
    ),
    Workload(
        "resize_linear",
        """(float16[N, C, H, W] x) => (float16[N, C, A, B] y) <float[4] scales = {1, 1, 2, 2}> {
            y = Resize <mode = "linear"> (x, "", scales) }""",
        halves,
        ((4, 256, 128, 128),),
        lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"),
        2.3,
        {"eager": 436, "compile": 140},
        [((4, 255, 127, 129),), ((3, 300, 120, 160),)],
    ),
    Workload(
        "resize_antialias",
        """(float[N, C, H, W] x) => (float[N, C, A, B] y) <int64[2] sizes = {518, 518}> {
            y = Resize <mode = "cubic", antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1, axes = [2, 3]>
                (x, "", "", sizes) }""",
        floats,
        ((8, 3, 1080, 1920),),
        antialiased,
        3.8,
        {"eager": 484, "compile": 483},
        [((7, 3, 1081, 1919),), ((8, 3, 1200, 1600),)],
        tolerance=2e-4,  # A float32 position near 2000 is only good to 1e-4 of a pixel.
    ),
    Workload(
        "max_pool_indices",
        """(float16[N, C, H, W] x) => (float16[N, C, A, B] y, int64[N, C, A, B] indices) {
            y, indices = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) }""",
        halves,
        ((8, 64, 360, 480),),
        lambda x: functional.max_pool2d(x, 2, 2, return_indices=True),
        0.98,
        {"eager": 266, "compile": 137},
        [((8, 63, 361, 479),)],
        expected=pooled,
    ),
    Workload(
        "max_unpool",
        """(float16[N, C, H, W] x, int64[N, C, H, W] indices) => (float16[N, C, A, B] y) {
            y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (x, indices) }""",
        lambda shape: pooled(*halves(shape)),
        ((8, 64, 360, 480),),
        lambda x, indices: functional.max_unpool2d(x, indices, (2, 2), (2, 2)),
        1.8,
        {"eager": 298, "compile": 267},
        [((8, 63, 362, 478),)],
        peer_inputs=within_planes,
    ),
    col2im("col2im", (8, 1960, 11520), (240, 432), 5.0, {"eager": 2293, "compile": 859}),
    Workload(
        "scatter_add",
        """(float[A, B] data, int64[K, B] indices, float[K, B] updates) => (float[A, B] y) {
            y = ScatterElements <reduction = "add"> (data, indices, updates) }""",
        scatter_inputs,
        ((40000, 64), 300000),
        lambda data, indices, updates: data.scatter_add(0, indices, updates),
        1.1,
        {"eager": 126, "compile": 112},
        [((39999, 65), 290001)],
    ),
    Workload(
        "cumsum",
        "(float[A, B] x) => (float[A, B] y) <int64 axis = {1}> { y = CumSum (x, axis) }",
        floats,
        ((4096, 4096),),
        lambda x: x.cumsum(1),
        1.1,
        {"eager": 181, "compile": 57},
        [((4095, 4097),), ((5000, 3000),)],
    ),
    Workload(
        "add_layernorm_gelu",
        """(float16[R, C] x, float16[R, C] skip, float16[C] scale, float16[C] bias) => (float16[R, C] y) {
            sum = Add (x, skip)
            normal = LayerNormalization (sum, scale, bias)
            y = Gelu (normal) }""",
        lambda shape: halves(shape, shape, shape[1:], shape[1:]),
        ((32768, 768),),
        lambda x, skip, scale, bias: functional.gelu(functional.layer_norm(x + skip, scale.shape, scale, bias)),
        1.0,
        {"eager": 161, "compile": 61},
        [((32767, 769),), ((25000, 1024),), ((40001, 600),)],
    ),
    Workload(
        "topk",
        "(float[A, B] x) => (float[A, K] y, int64[A, K] i) <int64[1] k = {5000}> { y, i = TopK (x, k) }",
        floats,
        ((4, 324000),),
        lambda x: x.topk(5000),
        4.5,
        {"eager": 168},
        [((5, 299999),)],
        expected=lambda x: [part[:, :5000] for part in x.sort(descending=True, stable=True)],
        peer_function="peer_topk",
    ),
    Workload(
        "unique",
        """(int64[N] x) => (int64[K] y, int64[N] inverse, int64[K] counts) { y, "", inverse, counts = Unique (x) }""",
        lambda shape: [torch.randint(2**40, (shape[0] // 4,))[torch.randint(shape[0] // 4, shape)]],
        ((200000,),),
        lambda x: torch.unique(x, return_inverse=True, return_counts=True),
        2.0,
        {"eager": 109},
        [((233333,),)],
        synchronises=True,
    ),
    Workload(
        "rfft2",
        """(float[N, C, H, W, 1] x) => (float[N, C, H, B, 2] y) <int64 across = {3}, int64 down = {2}> {
            rows = DFT <onesided = 1> (x, "", across)
            y = DFT (rows, "", down) }""",
        lambda shape: floats((*shape, 1)),
        ((4, 192, 64, 64),),
        lambda x: torch.view_as_real(torch.fft.rfft2(x[..., 0])),
        1.4,
        {"eager": 26},
        [((4, 191, 63, 65),), ((4, 192, 60, 72),)],
    ),
]

NEARBY = [col2im("col2im@7x2009x11745", (7, 2009, 11745), (241, 433), 0.8 * 5.0, {})]
"""Those whose graphs differ too."""
