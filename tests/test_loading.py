"""One library, by both of TensorRT's routes, in NVIDIA's own registries of 10.x, 11.x and RTX."""

import pytest

from real_tensorrt import RELEASES, ask
from support import LIBRARY, SAMPLES, WARP, Workshop

NAME = "PlugsmithGridSample"
pytestmark = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    paths = {}
    for namespace in ("one", "two"):
        shop = Workshop(tmp_path_factory.mktemp(namespace))
        shop.build(WARP, "--namespace", namespace, engine=False)
        paths[namespace] = shop.out / LIBRARY
    return paths


@pytest.mark.parametrize(
    "routes", [["load_library"], ["dlopen"], ["dlopen", "load_library"], ["load_library", "dlopen"]], ids="+".join
)
def test_each_route_finds_the_creator(release, libraries, routes):
    *loads, listed, created = ask(
        release,
        *([route, libraries["one"]] for route in routes),
        ["creators", "one"],
        ["create", NAME, "one", {"mode": 2}],
    )
    assert False not in loads
    assert listed == [NAME]
    assert created["name"] == NAME
    assert created["fields"][:3] == ["mode", "padding_mode", "align_corners"]


@pytest.mark.parametrize("load, unload", [("load_library", "deregister_library"), ("dlopen", "dlclose")])
def test_unloading_leaves_nothing_behind(release, libraries, load, unload):
    steps = [[load, libraries["one"]], [unload, libraries["one"]], ["creators", "one"]]
    _, _, after, _, again = ask(release, *steps, steps[0], steps[2])
    assert (after, again) == ([], [NAME])


def test_libraries_load_side_by_side(release, libraries):
    loads = [["load_library", libraries["one"]], ["dlopen", libraries["two"]], ["load_library", SAMPLES]]
    listed = ask(release, *loads, *(["creators", namespace] for namespace in ("one", "two", "samples")))[3:]
    assert listed == [[NAME], [NAME], ["SampleFill", "SamplePositive", "SampleScale"]]


def test_bad_field_fails_cleanly(release, libraries):
    assert ask(release, ["dlopen", libraries["one"]], ["create", NAME, "one", {"mode": 9}])[1]["name"] is None
