"""The CenterPoint backbone at its full size."""

import numpy as np
import pytest
from dense_reference import centerpoint, simulated_scan

from support import SHARED, needs_gpu

pytestmark = pytest.mark.parametrize("dialect", ["lidar", "autoware"])


def test_tensorrt_builds_it_for_up_to_its_capacity(shop, dialect):
    net = centerpoint(dialect)
    shop.build(net.model(), "--no-check", engine=False)
    rows = (1, 80_000, 200_000)
    shapes = {net.input.name: [(n, 5) for n in rows], "indices": [(n, 4) for n in rows]}
    assert shop.engine(shapes)["plugins"] == 27


@needs_gpu
def test_it_agrees_with_pytorch_on_a_scan(shop, dialect):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    from sparse_backbone import TOLERANCE, reference

    path = SHARED / f"data/nuscenes_{'multi' if dialect == 'lidar' else 'one'}sweep_voxels.npy"
    indices = np.load(path) if path.exists() else simulated_scan(3)
    features = np.random.default_rng(0).standard_normal((len(indices), 5)).astype(np.float16)
    net = centerpoint(dialect)
    inputs = {net.input.name: features, "indices": indices}
    report = shop.build(net.model(), inputs=inputs)
    assert {plugin["check"]["status"] for plugin in report["plugins"]} == {"passed"}
    got, overflow = shop.run(inputs).values()
    assert overflow == 0
    with torch.device("cuda"):
        wanted = reference(net, torch.tensor(features), torch.tensor(indices)).cpu().numpy()
    assert np.linalg.norm(got - wanted) < TOLERANCE * np.linalg.norm(wanted)
    np.testing.assert_array_equal(next(iter(shop.run(inputs).values())), got)
