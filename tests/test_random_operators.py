"""Random operators give fresh samples, and with a seed, the same series in every instance."""

import numpy as np
import pytest

from plugsmith import Plugin
from support import DEVICE, Workshop, needs_gpu

MODEL = """g (float[1,64] x) => (int32[1,64] drawn, float[1,64] flips, float[1,64] kept, float[1,64] noise,
                                int32[1,64] seeded) <float half = {0.5}, bool training = {1}> {
    drawn = Multinomial <sample_size = 64> (x)
    flips = Bernoulli (x)
    kept = Dropout (x, half, training)
    noise = RandomNormalLike (x)
    seeded = Multinomial <sample_size = 64, seed = 3.0> (x)
}"""
UNSEEDED = ["drawn", "flips", "kept", "noise"]
X = np.full((1, 64), 0.5, np.float32)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("random"))
    shop.build(MODEL, "-t", "RandomNormalLike", "--no-check", inputs={"x": X})
    return shop


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def prepare(torch, shop, output):
    """Gives a new instance of the output's plugin, as a function that runs it, and the tensor that it writes."""
    (node,) = [node for node in shop.rewired.graph.node if output in node.output]
    x = torch.from_numpy(X).to("cuda" if DEVICE == "gpu" else "cpu")
    prepared = Plugin.from_node(shop.out, node).prepare(x)
    y = torch.empty_like(x, dtype=torch.int32 if output in ("drawn", "seeded") else torch.float32)
    workspace = torch.empty(prepared.workspace_bytes, dtype=torch.uint8, device=x.device)

    def enqueue():
        prepared.enqueue([x], [y], workspace, torch.cuda.current_stream().cuda_stream if DEVICE == "gpu" else 0)

    return enqueue, y


def series(run, y):
    results = []
    for _ in range(3):
        run()
        results.append(tuple(y.flatten().tolist()))
    return results


def test_only_a_seed_makes_two_processes_agree(built):
    first, second = built.run({"x": X}), built.run({"x": X})
    assert [name for name in first if np.array_equal(first[name], second[name])] == ["seeded"]


@pytest.mark.parametrize("output", UNSEEDED)
def test_every_call_of_every_instance_is_fresh(built, torch, output):
    assert len({*series(*prepare(torch, built, output)), *series(*prepare(torch, built, output))}) == 6


def test_every_instance_gives_a_seeds_series(built, torch):
    first = series(*prepare(torch, built, "seeded"))
    assert len(set(first)) == 3
    assert series(*prepare(torch, built, "seeded")) == first


@needs_gpu
@pytest.mark.parametrize("output", [*UNSEEDED, "seeded"])
def test_every_replay_of_a_cuda_graph_is_fresh(built, torch, output):
    enqueue, y = prepare(torch, built, output)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        enqueue()
    replays = series(graph.replay, y)
    assert len(set(replays)) == 3
    assert (replays == series(*prepare(torch, built, output))) == (output == "seeded")
