"""A quick share of the campaign in tests/differential."""

import pytest

from differential.trial import run_trial

ONCE_WRONG = [10245, 10266, 10272, 10710, 10838, 20311, 20474, 20498, 20514, 20520, 20649, 30426, 30703, 30789, 31299]


@pytest.mark.parametrize("seed", [*range(60), *ONCE_WRONG])
def test_a_random_graph_becomes_an_engine(tmp_path, seed):
    outcome, details = run_trial(seed, tmp_path)
    if outcome == "no case":
        pytest.skip(f"ONNX Runtime does not run it: {details}")
    assert outcome in ("native", "built"), details
