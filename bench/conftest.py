"""Times each contender of a group in turn, and prints railkern's ratio to the best other one."""

from collections import defaultdict

import numba
import pytest
import torch

from railkern.ops.native import INSTRUCTION_SET


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=torch.get_num_threads())


def pytest_configure(config):
    torch.set_num_threads(config.getoption("threads"))
    numba.set_num_threads(config.getoption("threads"))


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info.update(
        torch=torch.__version__, threads=torch.get_num_threads(), kernels=INSTRUCTION_SET
    )


@pytest.fixture
def race(benchmark, request):
    """race(run) times `run` as the test's `contender`, in a group with its other parameters."""
    settings = dict(request.node.callspec.params)
    benchmark.extra_info["contender"] = settings.pop("contender")
    name = request.node.originalname.removeprefix("test_")
    benchmark.group = " ".join([name, *map(str, settings.values())])
    torch.manual_seed(0)
    torch.compiler.reset()

    def time(run):
        for _ in range(3):  # compiles, plans and warms the allocator
            run()
        return benchmark(run)

    return time


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(dict)
    for result in config._benchmarksession.benchmarks:
        if result.stats.data:
            groups[result.group][result.extra_info["contender"]] = 1e3 * result.stats.median
    write = terminalreporter.write_line
    terminalreporter.section(f"median ms, {INSTRUCTION_SET}, {torch.get_num_threads()} threads")
    write("| Work | railkern | Best alternative | Its time | Ratio |\n|---|--:|---|--:|--:|")
    for group, times in groups.items():
        ours = times.pop("railkern", None)
        if ours and times:
            rival = min(times, key=times.get)
            ratio = times[rival] / ours
            write(f"| {group} | {ours:.3g} | {rival} | {times[rival]:.3g} | {ratio:.1f}x |")
