"""Models with one node that TensorRT 8.6 computes wrongly or cannot build, for the simulated one and the real one."""

import numpy as np
from onnx import numpy_helper

from support import parse

RANDOM = np.random.default_rng(0)
INPUTS = {"x": RANDOM.standard_normal((4, 4, 4), np.float32)}
WEIGHTS = {
    "w": RANDOM.standard_normal((1, 4, 4), np.float32),
    "r": RANDOM.standard_normal((1, 4, 4), np.float32),
    "rows": np.int64([[0], [2]]),
    "updates": RANDOM.standard_normal((2, 4, 4), np.float32),
    "small": np.int64([1, 4, 2, 2]),
    "first": np.int64([0]),
    "twice": np.int64([1, 1, 2, 2]),
    "cube": np.int64([4, 4, 4]),
    "large": np.float32(500),
    "step": np.float32(0.0625),
}

# Each takes `a`, and gives `b` of the same shape.
SILENT_FAULTS = {
    "Resize": """image = Unsqueeze (a, first)
        [culprit] shrunk = Resize <mode = "linear", antialias = 1> (image, "", "", small)
        tiled = Tile (shrunk, twice)  b = Reshape (tiled, cube)""",
    "ScatterND": '[culprit] b = ScatterND <reduction = "add"> (a, rows, updates)',
    "RNN": "[culprit] states = RNN <hidden_size = 4, layout = 1> (a, w, r)  b = Reshape (states, cube)",
}
OVERFLOW = """[scale] wide = Mul (a, large)  [square] squared = Mul (wide, wide)  [root] length = Sqrt (squared)
    b = Div (length, large)"""
# A float16 model's norm, as transformers writes it. TensorRT 8 takes the casts for mere hints.
OVERFLOW_BETWEEN_CASTS = """wide = Mul (a, large)  exact = Cast <to = 1> (wide)  [square] squared = Mul (exact, exact)
    [mean] power = ReduceMean <axes = [2]> (squared)  [root] length = Sqrt (power)  unit = Div (exact, length)
    b = Cast <to = 10> (unit)"""


def hide(body, before=311, after=200, dtype=np.float32, opset=18):
    """Between so many nodes that lose no information, and add little error in float16."""

    def chain(source, target, length):
        names = [source, *(f"{target}{index}" for index in range(length - 1)), target]
        steps = ("Neg ({})", "Transpose <perm = [1, 2, 0]> ({})", "Add ({}, step)", "Transpose <perm = [0, 2, 1]> ({})")
        return " ".join(f"{names[at + 1]} = {steps[at % 4].format(names[at])}" for at in range(length))

    nodes = f"{chain('x', 'a', before)} {body} {chain('b', 'y', after)}"
    declared = "float16[4,4,4]" if dtype == np.float16 else "float[4,4,4]"
    model = parse(f"g ({declared} x) => ({declared} y) {{ {nodes} }}", opset)
    read = {name for node in model.graph.node for name in node.input}
    for name in sorted(read & set(WEIGHTS)):
        value = WEIGHTS[name].astype(dtype) if WEIGHTS[name].dtype == np.float32 else WEIGHTS[name]
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def sized_by_reals(reduction="ReduceMax", keepdims=1):
    """It pads to a square, or crops to one. TensorRT 8.6 fails at the norm, long after the cause."""
    return parse(
        f"""g (float[H,W,8] x) => (float[?,?,8] y)
        <int64[2] planes = {{0, 1}}, int64[3] before = {{0, 0, 0}}, int64[1] none = {{0}},
            float[8] scale = {{1, 2, 3, 4, 5, 6, 7, 8}}> {{
        shape = Shape (x)  extents = Gather (shape, planes)  reals = Cast <to = 1> (extents)
        [extreme] side = {reduction} <keepdims = {keepdims}> (reals)
        whole = Cast <to = 7> (side)  after = Sub (whole, extents)  pads = Concat <axis = 0> (before, after, none)
        square = Pad (x, pads)  y = LayerNormalization (square, scale, scale) }}""",
        17,
    )


IMAGES = [{"x": np.random.default_rng(0).standard_normal((*extents, 8), np.float32)} for extents in ((3, 5), (7, 6))]

QUANTIZED_VECTOR = """g (float[N] x) => (float[N] y) <float scale = {0.25}, int8 zero = {0}> {
    scaled = Mul (x, scale)  q = QuantizeLinear (scaled, scale, zero)  [real] r = DequantizeLinear (q, scale, zero)
    y = Relu (r) }"""
