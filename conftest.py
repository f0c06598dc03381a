"""Shared by the tests in tests/ and in ops/."""

import pytest

pytest.register_assert_rewrite("support", "real_tensorrt")


@pytest.fixture
def shop(tmp_path):
    from support import Workshop

    return Workshop(tmp_path)
