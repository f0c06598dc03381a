"""Steps without control flow. Each takes a tensor with at least one axis, and gives another."""

import numpy as np

from differential.graph import FLOATS, INTEGERS, fixed, is_fixed, with_extent


def real(g, x):
    return x if x.dtype in FLOATS[:2] else g.cast(x, "float32")


def number(g, x):
    return x if x.dtype in FLOATS + INTEGERS else g.cast(x, g.pick("float32", "int32"))


def image(g, x):
    """float32 [N, 2, H, W], which follows from x."""
    total = g.op("ReduceMax", g.cast(x, "float32"), shape=(), keepdims=0)
    shape = (g.pick((1, 1), (2, 3)), (2, 2), g.pick((8, 8), (7, 10)), g.pick((9, 9), (6, 11)))
    return g.op("Add", g.input("float32", shape), total)


def unary(g, x):
    if x.dtype == "bool":
        return g.op("Not", x)
    if x.dtype not in FLOATS[:2]:
        return g.op(g.pick("Abs", "Neg", "Sign") if x.dtype in INTEGERS else "Identity", x)
    newer = [name for name, since in (("HardSwish", 14), ("Mish", 18), ("Gelu", 20)) if g.opset >= since]
    return g.op(g.pick("Abs", "Neg", "Relu", "Tanh", "Sigmoid", "Softplus", "Erf", "Sin", "LeakyRelu", *newer), x)


def binary(g, x):
    if x.dtype == "bool":
        return g.op(g.pick("And", "Or", "Xor"), x, g.input("bool", x.shape[-1:]))
    other = g.pick(g.input, lambda dtype, _: g.weights(dtype))(x.dtype, x.shape[-1:])
    return g.op(g.pick("Add", "Sub", "Mul", "Max", "Min"), x, other)


def cast(g, x):
    if x.dtype in FLOATS:  # Only what is exact becomes an integer.
        return g.cast(x, g.pick("float32", "float32", "float16"))
    return g.cast(x, g.pick("float32", "float16", "int32", "int64", "bool"))


def select(g, x):
    x = number(g, x)
    condition = g.op(g.pick("Less", "Greater", "Equal"), g.input("int32", x.shape), g.weights("int32"), dtype="bool")
    return g.op("Where", condition, x, g.weights(x.dtype), dtype=x.dtype)


def clip(g, x):
    x = number(g, x)
    return g.op("Clip", x, g.weights(x.dtype), g.pick(None, g.weights(x.dtype)))


def integer_arithmetic(g, x):
    integers = g.input(g.pick(*INTEGERS), x.shape)
    op_type = g.pick("Div", "Mod", "Pow", *(["BitwiseAnd"] if g.opset >= 18 else []))
    result = g.op(op_type, integers, g.constant(g.pick(2, 3), integers.dtype))
    return g.op("Add", g.cast(result, "float32"), g.cast(x, "float32"))


def along_axis(g, x):
    x, axis = real(g, x), g.axis_of(x)
    if g.pick(True, False):
        return g.op("CumSum", x, g.computed(axis), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))
    return g.op(g.pick("Softmax", "LogSoftmax"), x, axis=axis)


def normalize(g, x):
    x = real(g, x)
    if g.opset >= 17 and is_fixed(x.shape[-1]) and g.pick(True, False):
        op_type = "RMSNormalization" if g.opset >= 23 else "LayerNormalization"
        return g.op(op_type, x, g.weights(x.dtype, x.shape[-1][0]), epsilon=0.5)
    mean = g.reduce("ReduceMean", g.op("Mul", x, x), x.rank - 1, keeps=True)
    return g.op("Div", x, g.op("Sqrt", g.op("Add", mean, g.constant(0.5, x.dtype))))


def quantize(g, x):
    dtype, zero = g.pick(("int8", 0), ("uint8", 128), ("uint8", 100), ("int8", -7))
    parameters = g.constant(0.0390625, "float32"), g.constant(zero, dtype)
    integers = g.op("QuantizeLinear", g.input("float32", x.shape), *parameters, dtype=dtype)
    moved = g.op("Transpose", integers, perm=range(x.rank)) if g.pick(True, False) else integers
    return g.op("Add", g.op("DequantizeLinear", moved, *parameters, dtype="float32"), g.cast(x, "float32"))


def contributed(g, x):
    x = g.cast(x, "float32")
    if is_fixed(x.shape[-1]) and x.rank == 3:
        return g.op("com.microsoft::SkipLayerNormalization", x, x, g.weights(x.dtype, x.shape[-1][0]), epsilon=0.5)
    return g.op("com.microsoft::" + g.pick("Gelu", "FastGelu", "QuickGelu"), x)


def reduce(g, x):
    x = x if x.dtype in ("uint8", "int8") else number(g, x)
    sums = ["ReduceSum", "ReduceMean", "ReduceL2", "ReduceLogSumExp"] if x.dtype in FLOATS else []
    return g.reduce(g.pick("ReduceMax", "ReduceMin", *sums), x, g.axis_of(x), keeps=x.rank == 1 or g.pick(True, False))


def find_largest(g, x):
    keys, axis = g.input(g.pick("float32", "int32", "float16"), x.shape), g.axis_of(x)
    index = g.op("ArgMax", keys, dtype="int64", shape=with_extent(x.shape, axis, (1, 1)), axis=axis)
    return g.op("GatherElements", x, index, shape=index.shape, axis=axis)


def sort(g, x):
    x, axis = number(g, x), g.axis_of(x)
    if g.pick(True, False, False):
        x = g.op("Add", g.input("float32", ((1, 1), g.pick((5000, 5000), (40, 4500)))), g.weights("float32"))
        axis = 1
    count, extent = g.pick((g.extent(x, axis), x.shape[axis]), (g.computed([1]), (1, 1)))
    shape = with_extent(x.shape, axis, extent)
    return g.ops("TopK", [x, count], [(x.dtype, shape), ("int64", shape)], axis=axis, largest=g.pick(0, 1))[0]


def transpose(g, x):
    order = g.random.permutation(x.rank).tolist()
    return g.op("Transpose", x, shape=tuple(x.shape[axis] for axis in order), perm=order)


def squeeze(g, x):
    wider = g.unsqueeze(x, g.axis_of(x)) if x.rank < 5 else x
    shape = tuple(extent for extent in wider.shape if extent != (1, 1))
    return g.op("Squeeze", wider, shape=shape) if shape else wider


def reshape(g, x):
    rest = tuple(int(np.prod([extent[case] for extent in x.shape[1:]])) for case in (0, 1))
    target = g.op("Concat", g.extent(x, 0), g.computed([-1]), axis=0)
    return g.op("Reshape", x, target, shape=(x.shape[0], rest))


def cut(g, x):
    axis = g.axis_of(x)
    if g.pick(True, False):
        return g.op("Slice", x, *map(g.computed, ([-1], [-(2**31) + 9], [axis], [-1])))
    half = g.op("Div", g.op("Add", g.extent(x, axis), g.constant(1)), g.constant(2))
    shape = with_extent(x.shape, axis, tuple((extent + 1) // 2 for extent in x.shape[axis]))
    return g.op("Slice", x, g.computed([0]), half, g.computed([axis]), shape=shape)


def repeat(g, x):
    axis = g.axis_of(x)
    shape = with_extent(x.shape, axis, tuple(2 * extent for extent in x.shape[axis]))
    if g.pick(True, False):
        return g.op("Concat", x, x, shape=shape, axis=axis)
    return g.op("Tile", x, g.computed([2 if own == axis else 1 for own in range(x.rank)]), shape=shape)


def pad(g, x):
    axis = g.axis_of(x)
    before, after = g.pick((1, 0), (1, 1), (-1, 1)) if min(x.shape[axis]) > 1 else (0, 1)
    pads = [[amount if own == axis else 0 for own in range(x.rank)] for amount in (before, after)]
    modes = ["edge", *(["reflect"] if min(x.shape[axis]) > 2 else []), *(["wrap"] if g.opset >= 19 else [])]
    shape = with_extent(x.shape, axis, tuple(extent + before + after for extent in x.shape[axis]))
    mode = g.pick("constant", *(modes if before >= 0 else []))
    return g.op("Pad", x, g.computed(pads[0] + pads[1]), shape=shape, mode=mode)


def gather(g, x):
    axis = g.axis_of(x)
    return g.op("Gather", x, g.computed([-1, 0, 0]), shape=with_extent(x.shape, axis, (3, 3)), axis=axis)


def scatter(g, x):
    x = number(g, x)
    reduction = {"reduction": g.pick("none", "add")} if g.opset >= 16 else {}
    return g.op("ScatterND", x, g.constant([[0]]), g.input(x.dtype, (*fixed(1), *x.shape[1:])), **reduction)


def multiply(g, x):
    x = number(g, x)
    other = g.input(x.dtype, (x.shape[-1], (3, 3)))
    if x.rank == 2 and g.pick(True, False):
        return g.op("Einsum", x, other, shape=(x.shape[0], (3, 3)), equation=g.pick("ij,jk->ik", "...j,jk->...k"))
    return g.op("MatMul", x, other, shape=(*x.shape[:-1], (3, 3)))


def convolve(g, x):
    x = image(g, x)
    weights = g.weights("float32", 3, 2, 3, 3) if g.pick(True, True, False) else g.input("float32", fixed(3, 2, 3, 3))
    if g.pick(True, False, False):
        return g.op("com.microsoft::FusedConv", x, weights, shape=None, activation="Relu")
    return g.op("Conv", x, weights, shape=with_extent(x.shape, 1, (3, 3)), pads=[1] * 4)


def pool(g, x):
    op_type = g.pick("MaxPool", "AveragePool")
    if g.pick(True, False, False, False):
        return g.op(
            op_type, g.input("float32", fixed(1, 1, 320, 330)), shape=None, kernel_shape=[g.pick(300, 320), 320]
        )
    window = {"kernel_shape": [g.pick(2, 3)] * 2, "strides": [g.pick(1, 2, 3)] * 2, "pads": [g.pick(0, 1)] * 4}
    dilation = {"dilations": [g.pick(1, 1, 2)] * 2} if op_type == "MaxPool" else {}
    return g.op(op_type, image(g, x), shape=None, ceil_mode=g.pick(0, 1), **window, **dilation)


def resample(g, x):
    x = image(g, x)
    if g.opset >= 16 and g.pick(True, False):
        grid = g.input("float32", (x.shape[0], *fixed(4, 5, 2)))
        mode = g.pick("linear", "cubic") if g.opset >= 20 else g.pick("bilinear", "bicubic")
        return g.op("GridSample", x, grid, shape=(*x.shape[:2], *fixed(4, 5)), mode=mode)
    sizes = g.op("Concat", g.extent(x, 0), g.computed([2, 5]), g.extent(x, 2), axis=0)
    shape = (*x.shape[:2], (5, 5), x.shape[2])
    return g.op("Resize", x, None, None, sizes, shape=shape, mode=g.pick("linear", "cubic"))


def size_from_data(g, x):
    source = g.input(g.pick("float32", "int64", "bool"), g.pick(fixed(3), fixed(2, 3), ((2, 3),)))
    count = g.op("ReduceMax", g.op("Abs", g.cast(source, "int64")), shape=(), keepdims=0)
    end = g.unsqueeze(g.op("Add", count, g.constant(1)))
    return g.op("Slice", x, g.constant([0]), end, shape=None)


SAME_SHAPE = [
    unary,
    unary,
    binary,
    binary,
    select,
    clip,
    integer_arithmetic,
    along_axis,
    normalize,
    quantize,
    contributed,
]
ANY_SHAPE = [cast, cast, reduce, reduce, find_largest, sort, transpose, squeeze, reshape, cut, repeat, pad, gather]
ANY_SHAPE += [scatter, multiply, convolve, pool, resample, size_from_data]
