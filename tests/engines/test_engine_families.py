"""Each family's model, from PyTorch to a real engine in one CUDA graph. The expected values are PyTorch's."""

import pytest
from deployment import assert_engine_is_right, both_precisions

import families
from exporting import export

pytestmark = pytest.mark.filterwarnings("ignore")


@both_precisions
@families.each_family
def test_family(shop, monkeypatch, make, precision):
    family = families.family_of(make, monkeypatch)
    cases, expected = export(shop, family.model, family.make_inputs, False, family.axes)
    flags = ["--optimize", "-t", "InstanceNormalization"]  # TensorRT 8.6.0's own needs cuDNN.
    report = assert_engine_is_right(shop, cases, expected, precision, *flags)
    assert family.plugins <= {plugin["name"].partition("_")[0] for plugin in report["plugins"]}
