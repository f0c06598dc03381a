"""Deformable attention as exporters write it, in ONNX's text syntax."""

import itertools

import numpy as np

LEVELS = [(8, 8), (4, 4), (2, 2)]


def attention_inputs(batch=2, levels=LEVELS, queries=5, heads=2, channels=8, points=(4, 4, 4), dtype=np.float32):
    random = np.random.default_rng(batch)
    weights = random.random((batch, queries, heads, sum(points)))
    return {
        "value": random.standard_normal((batch, sum(h * w for h, w in levels), heads, channels)).astype(dtype),
        "places": random.uniform(-0.2, 1.2, (batch, queries, heads, sum(points), 2)).astype(dtype),
        "weights": (weights / weights.sum(-1, keepdims=True)).astype(dtype),
    }


def chain(
    levels=LEVELS,
    heads=2,
    channels=8,
    points=(4, 4, 4),
    style="detr",
    element="float",
    queries=5,
    sampling="",
    sizes_given=False,
    edits=(),
):
    """The "detr" style gathers each level's points and stacks the samples; "dfine" splits and joins them. Each of
    `edits` is a text to find, and what takes its place."""
    count, areas = len(levels), [h * w for h, w in levels]
    ends = list(itertools.accumulate(areas))

    def integers(*values):
        return f"Constant <value = int64[{len(values)}] {{{', '.join(map(str, values))}}}> ()"

    def names(stem):
        return ", ".join(f"{stem}{level}" for level in range(count))

    text = f"""
        two = Constant <value = float {{2}}> ()  one = Constant <value = float {{1}}> ()
        like_two = CastLike (two, places)  like_one = CastLike (one, places)
        last = {integers(-1)}  second = {integers(1)}  third = {integers(2)}  fourth = {integers(3)}
        n = Shape <end = 1> (value)  q = Shape <start = 1, end = 2> (places)
        m = {integers(heads)}  d = {integers(channels)}  nm = Mul (n, m)  c = Mul (m, d)
        doubled = Mul (like_two, places)
        grids = Sub (doubled, like_one)"""
    text += "areas = ReduceProd <keepdims = 0, axes = [1]> (sizes)" if sizes_given else f"areas = {integers(*areas)}"
    if style == "detr":
        text += f"""
        {names("part")} = Split <axis = 1> (value, areas)
        by_level_shape = {integers(0, 0, 0, count, points[0], 2)}
        by_level = Reshape (grids, by_level_shape)"""
    else:
        text += f"""
        planar = Transpose <perm = [0, 2, 3, 1]> (value)
        moved = Transpose <perm = [0, 2, 1, 3, 4]> (grids)
        folded_shape = Concat <axis = 0> (nm, q, last, third)
        folded = Reshape (moved, folded_shape)
        counts = {integers(*points)}
        {names("grid")} = Split <axis = 2> (folded, counts)"""
    for i, size in enumerate(levels):
        text += f"""
        index{i} = Constant <value = int64 {{{i}}}> ()
        size{i} = {f"Gather (sizes, index{i})" if sizes_given else integers(*size)}
        plane_shape{i} = Concat <axis = 0> (nm, d, size{i})"""
        if style == "detr":
            text += f"""
        flat{i} = Transpose <perm = [0, 2, 3, 1]> (part{i})
        own{i} = Gather <axis = 3> (by_level, index{i})
        moved{i} = Transpose <perm = [0, 2, 1, 3, 4]> (own{i})
        grid_shape{i} = {integers(-1, queries, points[i], 2)}
        grid{i} = Reshape (moved{i}, grid_shape{i})"""
        else:
            text += f"""
        start{i} = {integers(ends[i] - areas[i])}  end{i} = {integers(ends[i])}
        flat{i} = Slice (planar, start{i}, end{i}, fourth)"""
        text += f"""
        plane{i} = Reshape (flat{i}, plane_shape{i})
        [sample{i}] sampled{i} = GridSample {sampling} (plane{i}, grid{i})
        piece{i} = {f"Unsqueeze (sampled{i}, fourth)" if style == "detr" else f"Identity (sampled{i})"}"""
    text += f"""
        joined = Concat <axis = 3> ({names("piece")})
        samples_shape = {integers(0, 0, 0, -1)}
        samples = Reshape (joined, samples_shape)
        by_head = Transpose <perm = [0, 2, 1, 3]> (weights)
        shares_shape = Concat <axis = 0> (nm, second, q, last)
        shares = Reshape (by_head, shares_shape)
        [weigh] terms = Mul (samples, shares)
        [sum] sums = ReduceSum <keepdims = 0> (terms, last)
        planar_shape = Concat <axis = 0> (n, c, q)
        planar_result = Reshape (sums, planar_shape)
        y = Transpose <perm = [0, 2, 1]> (planar_result)"""
    texels = "S" if sizes_given else ends[-1]
    text = f"""attention ({element}[N, {texels}, {heads}, {channels}] value,
        {element}[N, {queries}, {heads}, {sum(points)}, 2] places,
        {element}[N, {queries}, {heads}, {sum(points)}] weights
        {f", int64[{count}, 2] sizes" if sizes_given else ""}) => ({element}[N, ?, ?] y) {{ {text} }}"""
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text
