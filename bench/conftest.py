"""Times each contender of a group in turn, and prints railkern's ratio to the best other one."""

import os
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from railkern.ops.native import INSTRUCTION_SET


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=torch.get_num_threads())
    parser.addoption("--device", default="cpu", help="for the networks")
    parser.addoption("--table", type=Path, help="also write the table of ratios to this file")


def pytest_configure(config):
    torch.set_num_threads(config.getoption("threads"))
    os.environ["NUMBA_NUM_THREADS"] = str(config.getoption("threads"))


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info.update(
        torch=torch.__version__, threads=torch.get_num_threads(), kernels=INSTRUCTION_SET
    )


@pytest.fixture
def device(request):
    return torch.device(request.config.getoption("device"))


@pytest.fixture
def race(benchmark, request, device):
    """race(run) times `run` as the test's `contender`, in a group with its other parameters."""
    settings = dict(request.node.callspec.params)
    benchmark.extra_info["contender"] = settings.pop("contender")
    name = request.node.originalname.removeprefix("test_")
    benchmark.group = " ".join([name, *map(str, settings.values())])
    torch.manual_seed(0)
    torch.compiler.reset()

    def time(run):
        def run_and_wait():
            result = run()
            torch.cuda.synchronize(device)
            return result

        timed = run_and_wait if device.type == "cuda" else run
        for _ in range(3):  # compiles, plans and warms the allocator
            timed()
        return benchmark(timed)

    return time


def ratio_row(work, times, ceiling):
    ours = times.pop("railkern", None)
    if not (ours and times):
        return None
    rival = min(times, key=times.get)
    row = f"| {work} | {ours:.3g} | {rival} | {times[rival]:.3g} | {times[rival] / ours:.1f}x |"
    return row + (f" {ceiling[0] / ours:.0%} of {ceiling[1]} |" if ceiling else "")


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    groups, ceilings = defaultdict(dict), {}
    for result in config._benchmarksession.benchmarks:
        if not result.stats.data:
            continue
        info = result.extra_info
        median = 1e3 * result.stats.median * info.get("repeats", 1)
        for way, time in info.get("milliseconds", {"": median}).items():
            work = f"{result.group} {way}".strip()
            groups[work][info["contender"]], ceilings[work] = time, info.get("ceiling")
    rows = [ratio_row(work, times, ceilings[work]) for work, times in groups.items()]
    on_gpu = any(ceilings.values())
    machine = (
        torch.cuda.get_device_name()
        if on_gpu or config.getoption("device") != "cpu"
        else f"{INSTRUCTION_SET}, {torch.get_num_threads()} threads"
    )
    lines = [
        f"Median ms: {machine}, torch {torch.__version__}\n",
        "| Work | railkern | Best alternative | Its time | Ratio |" + on_gpu * " Ceiling |",
        "|---|--:|---|--:|--:|" + on_gpu * "--:|",
        *filter(None, rows),
    ]
    terminalreporter.write_line("\n".join(lines))
    if path := config.getoption("table"):
        path.write_text("\n".join(lines) + "\n")
