"""However the nodes are chosen, the rewired model means the same. Nothing is compiled: ONNX Runtime runs the
local functions of `--portable`, which are the regions."""

import random

import numpy as np
import onnx
import pytest

from support import assert_close, onnxruntime_outputs, parse, plugsmith

CONSTANTS = "int64[1] flat = {-1}, int64[1] front = {0}, int64 zero = {0}, int64 one = {1}"
INPUTS = {"x": np.linspace(-1, 1, 15, dtype=np.float32).reshape(5, 3), "flag": np.array(True)}

# What exporters write around shapes. Each gives "@y" from the tensors "#a" and "#b" and the int64 scalar "#n", and may
# give another such scalar, "@n". All tensors have the shape of x.
IDIOMS = [
    "@y = Add (#a, #b)",
    "@y = Sin (#a)",
    "@s = Shape (#a) @n = Gather (@s, zero) @f = Cast <to = 1> (@n) @y = Div (#b, @f)",
    "@n = Add (#n, one) @f = Cast <to = 1> (@n) @y = Div (#a, @f)",
    "@s = Shape (#a) @v = Reshape (#b, flat) @y = Reshape (@v, @s)",
    "@s = Shape (#a) @z = ConstantOfShape (@s) @y = Sub (@z, #b)",
    """@s = Shape (#a) @l = Reshape (@s, flat) @r = Shape (@l) @o = ConstantOfShape <value = int64[1] {1}> (@r)
       @m = Mul (@l, @o) @y = Expand (#b, @m)""",
    "@u = Unsqueeze (#n, front) @z = ConstantOfShape (@u) @n = Size (@z) @f = Cast <to = 1> (@n) @y = Div (#a, @f)",
    """@y = If (flag) <then_branch = t () => (float[N,3] @t) { @t = Sin (#a) },
                       else_branch = e () => (float[N,3] @e) { @e = Neg (#b) }>""",
]


def random_model(dice):
    tensors, scalars, lines = ["x"], ["one"], []
    for step in range(12):
        text = dice.choice(IDIOMS)
        for slot, names in (("#a", tensors[-3:]), ("#b", tensors), ("#n", scalars)):
            text = text.replace(slot, dice.choice(names))
        lines.append(text.replace("@", f"v{step}"))
        tensors.append(f"v{step}y")
        scalars += [f"v{step}n"] if "@n" in text else []
    outputs = ", ".join(f"float[N,3] {name}" for name in tensors[-2:])
    return parse(f"g (float[N,3] x, bool flag) => ({outputs}) <{CONSTANTS}> {{ {' '.join(lines)} }}")


@pytest.fixture
def idle_compiler(tmp_path):
    (path := tmp_path / "c++").write_text(
        '#!/bin/sh\nfor word; do [ "$last" = -o ] && echo >"$word"; last=$word; done\n:'
    )
    path.chmod(0o755)
    return {"CXX": str(path), "PLUGSMITH_CACHE": str(tmp_path / "cache")}


def test_any_choice_of_nodes_keeps_the_meaning(shop, idle_compiler):
    plugins = 0
    for seed in range(60):
        dice = random.Random(seed)
        model = random_model(dice)
        names = sorted({name for node in model.graph.node for name in node.output if dice.random() < 0.7})
        flags = ["-n", *names, *(["-t", "Sin"] if "Sin" in onnx.printer.to_text(model) else [])]
        flags += ["--portable", "--device", "cpu", "--no-check"]
        plugsmith("build", shop.save(model), "-o", shop.out, *flags, env=idle_compiler)
        onnx.checker.check_model(shop.rewired, full_check=True)
        assert_close(onnxruntime_outputs(shop.rewired, INPUTS), onnxruntime_outputs(model, INPUTS))
        plugins += len(shop.report["plugins"])
    assert plugins > 200
