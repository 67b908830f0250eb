"""A pytest plugin that runs part of a suite: one shard of it, or a sample of its Triton cases."""

import zlib
from collections import Counter


def pytest_addoption(parser):
    parser.addoption("--shard", default="0/1", help="run share I of N, written I/N")
    parser.addoption("--every-case", action="store_true", help="ignore sampled marks")


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "sampled(n): Triton runs every nth case, or none for 0, since each takes seconds to "
        "interpret or compile",
    )


def pytest_collection_modifyitems(config, items):
    shard, shards = map(int, config.getoption("shard").split("/"))
    seen = Counter()

    def is_wanted(item):
        mark = item.get_closest_marker("sampled")
        if mark and "triton" in item.name and not config.getoption("every_case"):
            seen[item.function] += 1
            if mark.args[0] == 0 or (seen[item.function] - 1) % mark.args[0]:
                return False
        return zlib.crc32(item.nodeid.encode()) % shards == shard

    wanted = [is_wanted(item) for item in items]
    config.hook.pytest_deselected(items=[i for i, w in zip(items, wanted, strict=True) if not w])
    items[:] = [item for item, keep in zip(items, wanted, strict=True) if keep]
