"""Shared by the tests in tests/ and in ops/."""

import pytest

pytest.register_assert_rewrite("support", "real_tensorrt", "rewriting")


@pytest.fixture
def shop(tmp_path):
    from support import Workshop

    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def built_warp(tmp_path_factory):
    """For tests that only read the folder."""
    from support import WARP, Workshop

    shop = Workshop(tmp_path_factory.mktemp("warp"))
    shop.build(WARP, "--all-variants", "--no-check", engine=False)
    return shop
