"""A pytest plugin that runs part of a suite: its quick cases, the rest, or a shard."""

import subprocess
import zlib
from collections import Counter

import pytest


def pytest_addoption(parser):
    parser.addoption("--shard", default="0/1", help="run share I of N, written I/N")
    parser.addoption(
        "--cases",
        choices=["quick", "rest", "all"],
        default="quick",
        help="quick samples Triton's sweeps and omits exhaustive tests, rest adds what CI has time "
        "for, and all is every case",
    )
    parser.addoption(
        "--rotation",
        type=int,
        help="which sample of Triton's sweeps to take; by default, the commit decides",
    )


def rotation_of_commit(folder):
    """0 outside a git checkout."""
    command = "git rev-parse --short=6 HEAD"
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    return int(done.stdout[:6], 16) if done.returncode == 0 else 0


def pytest_terminal_summary(terminalreporter, config):
    if (cases := config.getoption("cases")) != "all":
        options = f"--cases {cases} --rotation {config.option.rotation}"
        terminalreporter.write_line(f"To repeat this sample of Triton's cases: pytest {options}")


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # or a commit during start-up would part the workers
        config.option.rotation = config.workerinput["rotation"]
    elif config.option.rotation is None:
        config.option.rotation = rotation_of_commit(config.rootpath)
    config.addinivalue_line("markers", "triton: runs the Triton kernels; set by the device fixture")
    config.addinivalue_line("markers", "alone: needs all of a card's memory")
    config.addinivalue_line("markers", "exhaustive: too slow to be among the quick cases")
    config.addinivalue_line(
        "markers",
        "sampled(n, rest=3): of Triton's cases, which take seconds to interpret, every nth is "
        "quick and every rest-th joins the rest; 0 takes none",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["rotation"] = node.config.option.rotation


def pytest_collection_modifyitems(config, items):
    shard, shards = map(int, config.getoption("shard").split("/"))
    seen = Counter()

    def tier(item):
        if item.get_closest_marker("exhaustive"):
            return "rest"
        mark = item.get_closest_marker("sampled")
        if not (mark and item.get_closest_marker("triton")):
            return "quick"
        index = seen[item.function] + config.option.rotation
        seen[item.function] += 1
        quick, rest = mark.args[0], mark.kwargs.get("rest", 3)
        if quick and index % quick == 0:
            return "quick"
        return "rest" if rest and index % rest == rest - 1 else "all"

    def is_wanted(item):
        is_chosen = config.getoption("cases") in ("all", tiers[item])
        return is_chosen and zlib.crc32(item.nodeid.encode()) % shards == shard

    tiers = {item: tier(item) for item in items}
    if config.getoption("cases") == "all":
        items.sort(key=lambda item: tiers[item] != "quick")  # a run that is cut short covers most
    wanted = [is_wanted(item) for item in items]
    config.hook.pytest_deselected(items=[i for i, w in zip(items, wanted, strict=True) if not w])
    items[:] = [item for item, keep in zip(items, wanted, strict=True) if keep]
