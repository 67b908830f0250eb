"""Compiles Triton kernels with no GPU: python -m tests.gpu.compile_for CAPABILITY WORK...

The ops run on CPU tensors, and each launch is compiled where it would have run, with the very
specialisation that it would get. Prints a line of JSON for each launch, the library's included.
A work that ends in "!" is run forward only.
"""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
import warnings
from functools import cache
from typing import NamedTuple

os.environ.pop("TRITON_INTERPRET", None)

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget

import railkern
from railkern.ops import internals
from tests.gpu.interpreter import without_trials
from tests.gpu.works import WORKS


class Card(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # of each, like the rest
    warps: int = 64
    blocks: int = 32


CARDS = {
    80: Card(108, 164 * 1024),  # an A100
    86: Card(82, 100 * 1024, warps=48, blocks=16),  # an RTX 3090
    89: Card(128, 100 * 1024, warps=48, blocks=24),  # an RTX 4090
    90: Card(132, 228 * 1024),  # an H100
}
# What a multiprocessor of any of them has, and the units in which it hands that out.
REGISTERS, REGISTER_UNIT, SHARED_RESERVE = 65536, 8, 1024


class NoGpu:
    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


def resident_blocks(card, registers, warps, shared):
    of_warp = 32 * REGISTER_UNIT * math.ceil(registers / REGISTER_UNIT)
    by_registers = 4 * (REGISTERS // 4 // of_warp) // warps  # each quarter has its own file
    by_memory = card.shared_bytes // (shared + SHARED_RESERVE)
    return min(by_registers, by_memory, card.warps // warps, card.blocks)


def repeats(ttgir):
    """How many warps do the same part of a product, at worst: they overhang a small tile."""
    layout = r"(#mma\d*) = .*warpsPerCTA = \[(\d+), (\d+)\].*instrShape = \[(\d+), (\d+)"
    layouts = {name: list(map(int, sizes)) for name, *sizes in re.findall(layout, ttgir)}
    worst = 1
    for rows, columns, name in re.findall(r"dot .*-> tensor<(\d+)x(\d+)xf\d+, (#mma\d*)>", ttgir):
        down, across, height, width = layouts[name]
        busy = min(down, math.ceil(int(rows) / height)) * min(
            across, math.ceil(int(columns) / width)
        )
        worst = max(worst, down * across // busy)
    return worst


def steps_touch_memory(ttgir):
    """Whether a loop with a softmax in it loads or stores global memory; None if there is none."""
    loops = re.findall(r"^( +)[^\n]*scf\.for (.*?)^\1}", ttgir, re.MULTILINE | re.DOTALL)
    steps = [body for _, body in loops if "math.exp" in body]
    return any(re.search(r"tt\.(load|store)|async_copy", body) for body in steps) if steps else None


@cache
def resources(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", report).groups())
    ptx, metadata = compiled.asm["ptx"], compiled.metadata
    card = CARDS[metadata.target.arch]
    return {
        "kernel": compiled.name,
        "registers": registers,
        "stack": stack,
        "warps": metadata.num_warps,
        "shared": metadata.shared,
        "resident": resident_blocks(card, registers, metadata.num_warps, metadata.shared),
        "repeats": repeats(compiled.asm["ttgir"]),
        "arguments": len(re.findall(rf"\.param .*{compiled.name}_param_\d+", ptx)),
        "steps_touch_memory": steps_touch_memory(compiled.asm["ttgir"]),
        "plain_tf32": "inputPrecision = tf32 " in compiled.asm["ttir"],
        "asserts": "__assertfail" in ptx,
    }


class Launches(TorchDispatchMode):
    """Notes the launches of Triton, which it compiles, and those that torch would make."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __enter__(self):
        def compile_only(kernel, *args, grid, warmup, **kwargs):
            compiled = self._run(kernel, *args, grid=grid, warmup=True, **kwargs)
            found, card = resources(compiled), CARDS[compiled.metadata.target.arch]
            waves = grid[0] / (max(found["resident"], 1) * card.multiprocessors)
            self.seen.append(found | {"programs": grid[0], "waves": round(waves, 2)})

        self._run, triton.JITFunction.run = triton.JITFunction.run, compile_only
        return super().__enter__()

    def __exit__(self, *error):
        triton.JITFunction.run = self._run
        return super().__exit__(*error)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if not (op.is_view or "empty" in op.name()):
            self.seen.append({"library": op.name()})
        return op(*args, **(kwargs or {}))


def launches_of(work):
    op, inputs = WORKS[work.removesuffix("!")]()
    with Launches():
        op(*inputs)  # makes any tables
    with Launches() as forward:
        out = op(*inputs)
    with Launches() as backward:
        if not work.endswith("!"):
            torch.autograd.grad(out, inputs, torch.empty_like(out))
    ways = {"forward": forward, "backward": backward}
    name = {"work": work.removesuffix("!")}
    return [name | {"way": way} | each for way, found in ways.items() for each in found.seen]


def main(capability, works):
    triton.runtime.driver.set_active(NoGpu(capability))
    warnings.filterwarnings("error", "railkern's Triton kernels|TRITON_")
    # Take the route that a call takes on a card, when nothing watches it.
    internals.may_be_watched = lambda: False
    from railkern.ops.soft_kmeans.triton import forward

    sys.modules[forward.__module__].check_values = lambda *_: None
    with railkern.backend("triton"), without_trials():
        for work in works:
            for launch in launches_of(work):
                print(json.dumps(launch), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
