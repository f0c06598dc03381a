"""Each skeleton at the sizes where its behaviour changes, from one library, against NumPy or ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support import Workshop, assert_close, needs_gpu, onnxruntime_outputs, parse, part_of

GRAPHS = {
    "add": "(float16[?,?] a, float16[?,?] b) => (float16[?,?] y) { s = Add (a, b) y = Relu (s) }",
    "softmax": "(float[?,?] a) => (float[?,?] y) { y = Softmax (a) }",
    "columns": "(float[?,20,?] a) => (float[?,?,?] y) { y = Softmax <axis = 1> (a) }",
    "classes": "(float[?,3,?] a) => (float[?,?,?] y) { y = Softmax <axis = 1> (a) }",
    "total": "(float[?,?] a) => (float y) { y = ReduceMax <keepdims = 0> (a) }",
    "cumsum": "(int32[?,?,?] a) => (int32[?,?,?] y) <int64 axis = {1}> { y = CumSum (a, axis) }",
    "top": "(float[?,?] a, int64[1] k) => (float[?,?] y, int64[?,?] i) { y, i = TopK (a, k) }",
    "unique": "(int64[?] a) => (int64[?] y, int64[?] i, int64[?] v, int64[?] c) { y, i, v, c = Unique (a) }",
    "rows": "(float[?,?] a) => (float[?,?] y, int64[?] i) { y, i = Unique <axis = 0, sorted = 0> (a) }",
    "real": "(float[?,?,1] a) => (float[?,?,2] y) { y = DFT <onesided = 1> (a) }",
    "strided": '(float[?,?,?,2] a) => (float[?,?,?,2] y) <int64 axis = {1}> { y = DFT <inverse = 1> (a, "", axis) }',
    "plane": """(float[?,?,?,1] a) => (float[?,?,?,2] y) <int64 across = {2}, int64 down = {1}> {
        rows = DFT <onesided = 1> (a, "", across) y = DFT (rows, "", down) }""",
    "half": "(float16[?,?] a, float16[?,?] b) => (float16[?,?] y) { y = MatMul (a, b) }",
    "single": "(float[?,?] a, float[?,?] b) => (float[?,?] y) { y = Gemm <transA = 1, transB = 1> (a, b) }",
    "bytes": "(uint8[?,?] a, int8[?,?] b) => (int32[?,?] y) <uint8 z = {255}> { y = MatMulInteger (a, b, z) }",
    "det": "(float[?,?,?] a) => (float[?] y) { y = Det (a) }",
    "twice": """(float16[?,?,?,?] a) => (float16[?,?,?,?] y) <float[4] s = {1,1,2,2}> {
        y = Resize <mode = "linear"> (a, "", s) }""",
    "smooth": """(float[?,?,?,?] a, int64[2] b) => (float[?,?,?,?] y) {
        y = Resize <mode = "cubic", antialias = 1, exclude_outside = 1, axes = [2, 3]> (a, "", "", b) }""",
    "unpool": """(float[?,?,?,?] a, int64[?,?,?,?] b) => (float[?,?,?,?] y) {
        y = MaxUnpool <kernel_shape = [2,2], strides = [2,2]> (a, b) }""",
}
RANDOM = np.random.default_rng(0)


class Library:
    def __init__(self, folder):
        self.shop = Workshop(folder)
        self.parts = {name: onnx.compose.add_prefix(parse(f"g {text}"), f"{name}/") for name, text in GRAPHS.items()}
        model = parse("g () => () {}")
        for part in self.parts.values():
            model.graph.MergeFrom(part.graph)
        self.shop.build(model, "--no-check", "-t", *{node.op_type for node in model.graph.node}, engine=False)
        self.rewired = self.shop.rewired

    def run(self, name, cases):
        """One run for all cases: the plugin's part of the model is copied for each."""
        model, inputs = parse("g () => () {}", plugsmith=1), {}
        part = part_of(self.rewired, f"{name}/")
        if name == "columns":  # Its declared length only chose the schedule.
            part.graph.input[0].type.tensor_type.shape.dim[1].Clear()
        for index, arrays in enumerate(cases):
            model.graph.MergeFrom(onnx.compose.add_prefix_graph(part.graph, f"{index}/"))
            inputs |= {f"{index}/{value.name}": array for value, array in zip(part.graph.input, arrays, strict=True)}
        onnx.save(model, self.shop.out / "model.onnx")
        outputs = self.shop.run(inputs)
        return [[outputs[f"{index}/{value.name}"] for value in part.graph.output] for index in range(len(cases))]

    def expect(self, name, cases, reference, tolerance=0.0):
        for arrays, outputs in zip(cases, self.run(name, cases), strict=True):
            expected = reference(*arrays)
            for got, want in zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
                assert got.shape == want.shape
                limit = tolerance * np.abs(want).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=0, atol=limit, err_msg=str([a.shape for a in arrays]))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("skeletons"))


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def as_pairs(spectrum):
    return np.stack([spectrum.real, spectrum.imag], -1)


def test_map_with_tails_broadcasts_and_nothing(library):
    shapes = [((3, 1367), (3, 1367)), ((4, 8), (1, 8)), ((5, 1), (1, 7)), ((0, 4), (1, 4)), ((1, 1), (1, 1))]
    cases = [[normal(*shape, dtype=np.float16) for shape in pair] for pair in shapes]
    library.expect("add", cases, lambda a, b: np.maximum(a + b, 0))


def softmax(a):
    terms = np.exp(a.astype(float))
    return terms / terms.sum(1, keepdims=True)


def test_columns_from_one_thread_to_beyond_the_registers(library):
    shapes = [(2, 1, 70), (1, 16, 131), (3, 20, 23), (1, 130, 40), (1, 600, 19), (1, 2051, 9), (0, 3, 2), (2, 5, 1)]
    library.expect("columns", [[normal(*shape)] for shape in shapes], softmax, 1e-6)
    library.expect("classes", [[normal(*shape)] for shape in [(2, 3, 64), (1, 3, 1031), (3, 3, 1)]], softmax, 1e-6)


def test_rows_from_one_thread_to_beyond_the_registers(library):
    cases = [
        [normal(*shape)] for shape in [(70, 1), (9, 5), (5, 128), (3, 513), (2, 8192), (2, 8200), (1, 8211), (0, 3)]
    ]
    library.expect("softmax", cases, softmax, 1e-6)
    library.expect("total", [[normal(*shape)] for shape in [(1, 1), (7, 3001), (8, 4096)]], np.max)


def test_scan(library):
    shapes = [(3, 16, 1), (2, 257, 1), (1, 4100, 1), (1, 21001, 2), (2, 30, 9), (2, 0, 1)]
    cases = [[RANDOM.integers(-9, 9, shape, np.int32)] for shape in shapes]
    library.expect("cumsum", cases, lambda a: a.cumsum(1))


def test_top_k_keeps_ties_in_order(library):
    sizes = [(37, 3, 2), (3, 512, 512), (2, 513, 100), (1, 2600, 2600), (2, 9000, 4000), (1, 5000, 1), (2, 7, 0)]
    cases = [[normal(rows, length).round(1), np.array([k])] for rows, length, k in sizes]
    cases.append([np.zeros((1, 6000), np.float32), np.array([700])])
    cases += [[normal(1, length), np.array([k])] for length, k in [(5000, 255), (5000, 256), (2**19 + 1, 600)]]
    library.expect("top", cases, lambda a, k: (-np.sort(-a)[:, : k[0]], np.argsort(-a, kind="stable")[:, : k[0]]))


def test_unique(library):
    sizes = [(1, 5), (700, 9), (2000, 3000), (4000, 9), (4000, 3000), (0, 1)]
    cases = [[RANDOM.integers(-span, span, count) * 2**33] for count, span in sizes]
    library.expect("unique", cases, lambda a: np.unique(a, return_index=True, return_inverse=True, return_counts=True))

    def first_of_each(a):
        firsts = np.sort(np.unique(a, axis=0, return_index=True)[1])
        return a[firsts], firsts

    library.expect(
        "rows",
        [[RANDOM.integers(0, 9, shape).astype(np.float32)] for shape in [(900, 3), (2600, 3), (5, 1)]],
        first_of_each,
    )


def test_fourier_of_any_length(library):
    lengths = [1, 2, 6, 16, 64, 77, 130, 202, 400, 1009, 4096, 4099, 6000]
    cases = [[normal(3 if length > 200 else 70, length, 1)] for length in lengths]
    library.expect("real", cases, lambda a: as_pairs(np.fft.rfft(a[..., 0].astype(float))), 1e-5)
    cases = [
        [normal(2, length, inner, 2)] for length, inner in [(1, 3), (8, 33), (64, 5), (105, 1), (34, 4), (2310, 2)]
    ]
    library.expect(
        "strided", cases, lambda a: as_pairs(np.fft.ifft(a[..., 0] + 1j * a[..., 1].astype(float), axis=1)), 1e-5
    )


def test_fourier_of_planes_in_one_block_and_in_two_launches(library):
    in_one = [(64, 64), (63, 65), (60, 72), (17, 38), (22, 39), (2, 300), (729, 1)]
    in_two = [(6, 8), (1, 600), (100, 96), (131, 8)]
    cases = [[normal(2, height, width, 1)] for height, width in in_one + in_two] + [[normal(0, 32, 32, 1)]]
    library.expect("plane", cases, lambda a: as_pairs(np.fft.rfft2(a[..., 0].astype(float))), 1e-6)
    assert any("run_plane_fourier" in path.read_text() for path in library.shop.out.glob("src/generated/*.cu"))


def test_products(library):
    sizes = [(1, 1, 1), (65, 33, 31), (16, 72, 64), (384, 256, 40), (3, 5, 0)]
    cases = [[normal(m, k, dtype=np.float16), normal(k, n, dtype=np.float16)] for m, n, k in sizes]
    library.expect("half", cases, lambda a, b: a.astype(float) @ b, 2**-10)
    library.expect(
        "single", [[normal(k, m), normal(n, k)] for m, n, k in sizes], lambda a, b: a.T.astype(float) @ b.T, 1e-6
    )


def test_integer_products_stay_exact_beyond_what_float_counts(library):
    cases = [[RANDOM.integers(0, 9, (5, k), np.uint8), RANDOM.integers(120, 128, (k, 8), np.int8)] for k in (7, 2048)]
    library.expect("bytes", cases, lambda a, b: (a.astype(int) - 255) @ b)


def test_determinants(library):
    cases = [[normal(count, size, size)] for count, size in [(70, 1), (9, 4), (3, 5), (2, 24)]]
    cases.append([np.array([[[1, 2], [2, 4]], [[0, 1], [2, 0]], [[0, 0], [0, 0]]], np.float32)])
    library.expect("det", cases, lambda a: np.linalg.det(a.astype(float)), 1e-4)


def test_resize_at_even_and_odd_sizes(library):
    single = parse("g " + GRAPHS["twice"].replace("float16", "float"))
    cases = [[normal(*shape, dtype=np.float16)] for shape in [(1, 2, 4, 8), (1, 1, 3, 4), (2, 1, 5, 7), (1, 1, 1, 1)]]
    library.expect("twice", cases, lambda a: onnxruntime_outputs(single, {"a": a.astype(np.float32)})["y"], 2**-10)


def test_antialiased_resize_with_windows_of_any_length(library):
    """Some tiles are partial, and some windows take several steps down or across."""
    sizes = [((2, 40, 700), (19, 190)), ((1, 150, 9), (3, 20)), ((1, 5, 1500), (9, 2)), ((3, 1, 1), (2, 3))]
    cases = [[normal(1, *shape), np.array(size)] for shape, size in sizes]
    model = parse("g " + GRAPHS["smooth"])
    library.expect("smooth", cases, lambda a, b: onnxruntime_outputs(model, {"a": a, "b": b})["y"], 1e-4)


def test_unpooling_with_indices_outside_their_windows(library):
    values = normal(1, 2, 3, 4)
    indices = RANDOM.permutation(4 * values.size)[: values.size].reshape(values.shape)
    expected = onnxruntime_outputs(parse("g " + GRAPHS["unpool"]), {"a": values, "b": indices})
    assert_close({"y": library.run("unpool", [[values, indices]])[0][0]}, expected)


@needs_gpu
def test_more_than_2_to_the_31_elements(shop):
    shop.build(
        """g (float16[?,1] a, float16[1,?] b) => (float16[?,?] corner)
            <int64[2] first = {-3,-3}, int64[2] end = {99999,99999}> {
            [add] sum = Add (a, b) same = Identity (sum) [cut] corner = Slice (same, first, end) }""",
        *("-n", "add", "cut", "--no-check"),
        engine=False,
    )
    model = shop.rewired  # The Identity kept the two plugins apart. Without it, their 4 GB stay on the device.
    model.graph.node.remove(next(node for node in model.graph.node if node.op_type == "Identity"))
    model.graph.node[-1].input[0] = "sum"
    assert [node.domain for node in model.graph.node] == ["plugsmith"] * 2
    onnx.save(model, shop.out / "model.onnx")
    a, b = normal(46500, 1, dtype=np.float16), normal(1, 46400, dtype=np.float16)
    np.testing.assert_array_equal(shop.run({"a": a, "b": b})["corner"], a[-3:] + b[:, -3:])
