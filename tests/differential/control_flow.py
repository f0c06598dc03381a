"""Steps with If, Loop, Scan and sequences, in the forms that exporters write."""

from differential import steps
from differential.graph import Tensor, fixed, with_extent


def transform(g, x):
    """Something of the same type and shape."""
    step = g.pick(*steps.SAME_SHAPE, *([choose, iterate] if g.depth < 2 else []))
    return g.cast(step(g, x), x.dtype) if x.dtype == "float32" else g.op("Identity", x)


def condition_on(g, x):
    way = g.pick("constant", "rank", "extent", "input", "data")
    if way == "constant":
        return g.constant(g.pick(True, False), "bool")
    if way == "input":
        return g.input("bool", ())
    if way == "data":
        largest = g.op("ReduceMax", g.input("float32", x.shape), shape=(), keepdims=0)
        return g.op("Greater", largest, g.constant(1.8, "float32"), dtype="bool")
    number = g.op("Size", g.op("Shape", x), dtype="int64", shape=()) if way == "rank" else g.extent(x, 0, True)
    return g.op(g.pick("Equal", "Less"), number, g.constant(g.pick(2, 3)), dtype="bool")


def branch(g, condition, makers, shape):
    graphs = []
    for make in makers:
        body = g.body()
        result = make(body)
        graphs.append(body.finish([], [result]))
    return g.op("If", condition, dtype=result.dtype, shape=shape, then_branch=graphs[0], else_branch=graphs[1])


def choose(g, x):
    x = g.cast(x, "float32")
    return branch(g, condition_on(g, x), [lambda body: transform(body, x)] * 2, x.shape)


def choose_shape(g, x):
    other = g.pick(steps.repeat, steps.cut, steps.gather)
    return branch(g, condition_on(g, x), [lambda body: other(body, x), lambda body: body.op("Identity", x)], None)


def traced_squeeze(g, x):
    wider = g.unsqueeze(x, 1)
    is_one = g.op("Equal", g.extent(wider, 1, True), g.constant(1), dtype="bool")
    makers = [lambda body: body.with_axes("Squeeze", wider, [1], x.shape), lambda body: body.op("Identity", wider)]
    return branch(g, is_one, makers, x.shape)


def loop(g, x, states, make, ends=None):
    """Runs at most as often as x has rows. `make` gives the next states and the scan outputs."""
    ends = ends or g.pick("count", "count", "constant", "early", "counter", "data")
    rows = g.extent(x, 0, True) if ends != "constant" else g.computed(min(x.shape[0]))
    body = g.body()
    iteration, going = Tensor(g.name(), "int64", ()), Tensor(g.name(), "bool", ())
    count = Tensor(g.name(), "int64", ())
    inputs = [Tensor(g.name(), state.dtype, state.shape) for state in states]
    outputs = make(body, count if ends in ("counter", "data") else iteration, *inputs)
    counted = body.op("Add", count, body.constant(1))
    if ends in ("early", "data"):
        limit = body.op("Min", rows, body.op("ReduceMax", body.op("Abs", g.input("int64", fixed(2, 1))), keepdims=0))
        goes_on = body.op("Greater", limit, counted, dtype="bool")
    else:
        goes_on = body.op("Less", counted, rows, dtype="bool") if ends == "counter" else going
    trips = g.pick(None, g.constant(2**63 - 1)) if ends in ("counter", "data") else rows
    graph = body.finish([iteration, going, count, *inputs], [goes_on, counted, *outputs])
    results = [("int64", ()), *((y.dtype, None) for y in outputs)]
    return g.ops("Loop", [trips, g.constant(True, "bool"), g.constant(0), *states], results, body=graph)[1:]


def row_of(g, x, index):
    if g.pick(True, True, False):
        return g.op("Gather", x, index, shape=x.shape[1:])
    start = g.unsqueeze(index)
    row = g.op("Slice", x, start, g.op("Add", start, g.constant(1)), shape=with_extent(x.shape, 0, (1, 1)))
    return g.with_axes("Squeeze", row, [0], x.shape[1:])


def iterate(g, x):
    x = g.cast(x, "float32")
    (y,) = loop(g, x, [x], lambda body, index, state: [body.op("Add", transform(body, state), row_of(body, x, index))])
    return Tensor(y.name, y.dtype, x.shape)


def collect(g, x):
    x = steps.number(g, x)
    return loop(g, x, [], lambda body, index: [body.op("Neg", row_of(body, x, index))])[0]


def append(g, x):
    def grow(body, index, rows):
        parts = [rows, body.unsqueeze(row_of(body, x, index))]
        return [body.op("Concat", *(parts if g.pick(True, True, False) else parts[::-1]), axis=0)]

    x = steps.number(g, x)
    return loop(g, x, [x], grow)[0]


def decode(g, x):
    """Each step reads all that came before it."""

    def grow(body, index, rows):
        summary = body.reduce(g.pick("ReduceMax", "ReduceMean"), body.op("Softmax", rows, axis=0), 0, keeps=True)
        return [body.op("Concat", rows, body.op("Add", summary, row_of(body, x, index)), axis=0)]

    x = g.cast(x, "float32")
    return loop(g, x, [x], grow, g.pick("count", "constant", "early", "counter"))[0]


def prefixes(g, x):
    def summarize(body, index):
        prefix = body.op("Slice", x, body.constant([0]), body.unsqueeze(body.op("Add", index, body.constant(1))))
        return [body.reduce(g.pick("ReduceSum", "ReduceMin", "ReduceMean"), body.op("Tanh", prefix), 0)]

    x = g.cast(x, "float32")
    return loop(g, x, [], summarize)[0]


def find_in_loop(g, x):
    def count(body, index):
        is_set = body.op("Greater", body.unsqueeze(row_of(body, keys, index)), body.constant(0, "int32"), dtype="bool")
        found = body.op("NonZero", is_set, dtype="int64", shape=fixed(0, 0))
        return [body.op("ReduceSum", found, shape=(), keepdims=0)]

    keys = g.input("int32", x.shape)
    return loop(g, x, [], count)[0]


def sequence(g, x):
    x = steps.number(g, x)
    if g.pick(True, False):
        parts = g.op("SplitToSequence", x, axis=0, keepdims=g.pick(0, 1))
    else:
        parts = g.op("SequenceConstruct", x, g.op("Neg", x), g.pick(x, steps.repeat(g, x)))
    position = g.op("Neg", g.cast(g.input("bool", ()), "int64")) if g.pick(True, False) else g.computed(-1)
    return g.op("SequenceAt", parts, position, shape=None)


def scan(g, x):
    x = g.cast(x, "float32")
    body = g.body()
    state, row = (Tensor(g.name(), x.dtype, x.shape[1:]) for _ in range(2))
    total = body.op("Add", state, row)
    graph = body.finish([state, row], [total, body.op("Tanh", total)])
    outputs = [(x.dtype, x.shape[1:]), (x.dtype, x.shape)]
    return g.ops("Scan", [g.reduce("ReduceMin", x, 0), x], outputs, body=graph, num_scan_inputs=1)[1]


STEPS = [choose, choose_shape, traced_squeeze, iterate, collect, append, decode, prefixes, find_in_loop, sequence, scan]
