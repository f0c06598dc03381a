"""Each family's model, from PyTorch through `build` and `run`."""

import numpy as np
import pytest

import families
from exporting import assert_reproduces, both_exporters, export, torch
from rewriting import types_in
from test_fusions import OPTIMIZE

pytestmark = pytest.mark.filterwarnings("ignore")


def plugins_for(shop, family, dynamo):
    return assert_reproduces(shop, family.model, family.make_inputs, dynamo, family.axes, flags=OPTIMIZE)


@both_exporters
@families.each_family
def test_family(shop, monkeypatch, make, dynamo):
    family = families.family_of(make, monkeypatch)
    assert family.plugins <= plugins_for(shop, family, dynamo)
    assert not family.absent & set(types_in(shop.rewired))


@pytest.mark.parametrize("make", [families.centerpoint, families.stereo])
def test_plugins_that_planning_adds_are_converted_too(shop, monkeypatch, make):
    """The activations' ranges are measured before those have a library."""
    family = families.family_of(make, monkeypatch)
    (inputs, _), (expected, _) = export(shop, family.model, family.make_inputs, False, family.axes)
    report = shop.build(None, *OPTIMIZE, "--fp16", "--no-check", inputs=inputs)
    assert {one["reason"].split(",")[0] for one in report["kept_in_float32"]} <= {"what becomes integers"}
    np.testing.assert_allclose(shop.run(inputs)["y0"], expected["y0"], 1e-2)


def test_a_volume_with_one_clipped_disparity_is_no_group_wise_one(shop, monkeypatch):
    family = families.family_of(families.stereo, monkeypatch, clips=True)
    assert "PlugsmithGroupVolume" not in plugins_for(shop, family, dynamo=False)


@both_exporters
def test_unrolled_sampling_of_any_cloud_from_any_point(shop, dynamo):
    def model(points, first):
        return (families.sample_by_assignment(points, 11, first),)

    def inputs(n):
        return torch.randn(3, n, 3), torch.tensor([5, 0, n - 1])

    plugins = assert_reproduces(shop, model, inputs, dynamo, (1, None), flags=OPTIMIZE)
    assert (plugins, "ArgMax" in types_in(shop.rewired)) == ({"PlugsmithFurthestPoints"}, False)
