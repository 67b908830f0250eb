"""What the compiler can tell without a card: whether the kernels are shaped to fill one."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.gpu.works import HUNGRY, LARGE, MAIN, OTHER, SIGNAL_OPS

pytest.importorskip("triton")
pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]

MULTIPROCESSORS = 132  # of an H100
MOST_SHARED_BYTES = 99 * 1024  # of the smallest card that has the kernels
MOST_ARGUMENTS = 40  # as the driver sees them, where each path of an episode brings up to five
# Bytes of a thread's stack, where registers spill. A few words stay in the first-level cache.
MOST_STACK = 64
# The gradient through a learned scale does spill, in the one launch that an episode takes.
MOST_STACK_OF = {"_soft_kmeans_backward": 640}
# The launches that torch makes beside ours: a seed, the list of classes, and joining the groups'
# weights and biases.
LIBRARY = {"aten::randint", "aten::arange", "aten::cat"}


@pytest.fixture
def compiled(pytestconfig):
    """Gives the launches of these works, after checking what must hold for any."""

    def launches(capability, works):
        command = [sys.executable, "-m", "tests.gpu.compile_for", str(capability), *works]
        done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        found = [json.loads(line) for line in done.stdout.splitlines()]
        ours = [launch for launch in found if "kernel" in launch]
        assert {launch["work"] for launch in ours} == {work.removesuffix("!") for work in works}
        for launch in ours:
            assert not launch["plain_tf32"], launch
            assert launch["shared"] <= MOST_SHARED_BYTES, launch
            assert launch["asserts"] == (launch["kernel"] == "fill_tables"), launch
        return ours, {launch["library"] for launch in found if "library" in launch}

    return launches


def assert_fits(launch):
    assert launch["stack"] <= MOST_STACK_OF.get(launch["kernel"], MOST_STACK), launch
    assert launch["arguments"] <= MOST_ARGUMENTS, launch
    if launch["kernel"] != "_soft_kmeans_backward":
        assert launch["resident"] >= 2, launch
    if not launch["kernel"].startswith("_soft_kmeans"):
        assert launch["repeats"] == 1, launch


@pytest.mark.parametrize("capability", [80, 90], ids="sm_{}".format)
def test_the_papers_shapes(compiled, capability):
    launches, library = compiled(capability, MAIN)
    assert library <= LIBRARY
    assert max(Counter((each["work"], each["way"]) for each in launches).values()) <= 2
    for launch in launches:
        assert_fits(launch)
        if launch["work"] in SIGNAL_OPS or launch["kernel"] == "fill_tables":
            assert launch["programs"] >= MULTIPROCESSORS, launch
            # A second wave that is nearly empty takes as long as a full one.
            assert not 1 < launch["waves"] < 1.5, launch
    (steps,) = [
        each
        for each in launches
        if (each["work"], each["kernel"]) == ("soft_kmeans", "_soft_kmeans")
    ]
    assert steps["steps_touch_memory"] is False


def test_large_work_fills_the_card(compiled):
    launches, _ = compiled(90, [f"{work}!" for work in LARGE])
    for launch in launches:
        assert_fits(launch)
    # The last launch of long rows' synchrony only adds up the pieces' sums.
    idle = [
        (each["work"], each["kernel"]) for each in launches if each["programs"] < MULTIPROCESSORS
    ]
    assert idle == [("long synchrony", "_sum_pairs")]


def test_the_limits_of_each_route(compiled):
    compiled(90, OTHER)


@pytest.mark.parametrize(("capability", "work"), list(zip([86, 89], HUNGRY, strict=True)))
def test_the_cards_with_least_shared_memory_hold_a_default_scale(compiled, capability, work):
    compiled(capability, [work])


def test_a_float64_episode(compiled):
    """With no conversion before its product, this is the first to crash Triton 3.6's compiler."""
    compiled(90, ["float64 episode!"])
