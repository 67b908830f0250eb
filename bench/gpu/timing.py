"""Timing by device events."""

import itertools
import statistics
from functools import cache

import torch

ROTATED_BYTES = 200 << 20  # several times the second-level cache


class EventTimer:
    """Runs a function on one set of inputs after another, directly and from CUDA graphs."""

    def __init__(self, run, draw):
        first = draw()
        self.result = run(*first)
        self.bytes_moved = sum(tensor.nbytes for tensor in (*first, self.result))
        sets = [first, *(draw() for _ in range(min(ROTATED_BYTES // self.bytes_moved + 1, 15)))]
        side, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            run(*first)
        graphs = [torch.cuda.CUDAGraph() for _ in sets]
        for graph, inputs in zip(graphs, sets, strict=True):
            with torch.cuda.graph(graph, pool, side):
                run(*inputs)
        self._ways = {
            "launched": lambda: [run(*inputs) for inputs in sets],
            "replayed": lambda: [graph.replay() for graph in graphs],
        }
        self._count, self._laps = len(sets), {way: [] for way in self._ways}

    def lap(self):
        for way, run_all in self._ways.items():
            self._laps[way].append(milliseconds(run_all) / self._count)

    def medians(self):
        return {way: statistics.median(laps) for way, laps in self._laps.items()}


def milliseconds(function):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    function()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


@cache
def ceilings():
    """This card's measured bytes a second in a copy, and float32 operations a second in cuBLAS."""
    a, b = torch.randn(2, 8192, 8192)

    def seconds(function):
        return min(map(milliseconds, itertools.repeat(function, 5))) / 1e3

    return 2 * a.nbytes / seconds(lambda: b.copy_(a)), 2 * 8192**3 / seconds(lambda: a @ b)
