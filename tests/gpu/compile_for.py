"""Compiles every Triton kernel with no GPU: python -m tests.gpu.compile_for CAPABILITY NAME...

The ops run on CPU tensors, and each launch is compiled where it would have run, with the very
specialisation that it would get. NAME may also be `main` or `other`.
Prints a line of JSON for each kernel.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial

os.environ.pop("TRITON_INTERPRET", None)

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

import railkern


def signal_op(op, *shape, dtype=torch.float32):
    return op(torch.ones(shape, dtype=dtype, requires_grad=True))


def distances(rows, columns, dtype=torch.float32):
    a, b = (torch.ones(n, 512, dtype=dtype, requires_grad=True) for n in (rows, columns))
    return railkern.scaled_distance(a, b, a_scale=0.3, b_scale=0.3, pair_scale=0.3)


def kmeans(
    scale=None, paths=1, queries=50, features=512, ways=5, shots=5, dtype=torch.float32, **settings
):
    support, query = (
        torch.ones(n, features, dtype=dtype, requires_grad=True) for n in (ways * shots, queries)
    )
    if isinstance(scale, type):
        scale = scale(features).to(dtype)
    labels = torch.arange(ways).repeat(shots)
    result = railkern.soft_kmeans(
        [support] * paths, labels, [query] * paths, scale=scale, **settings
    )
    return result.log_probs.sum() + result.prototypes[0].sum() + result.path_log_probs[0].sum()


SIGNAL_OPS = {
    "sensor_perturb": railkern.sensor_perturb,
    "analytic_signal": railkern.analytic_signal,
    "synchrony": railkern.synchrony,
    "plv": partial(railkern.synchrony, measure="plv"),
}
# These must not spill registers.
MAIN = {name: partial(signal_op, op, 75, 58, 243) for name, op in SIGNAL_OPS.items()} | {
    "scaled_distance": partial(distances, 50, 5),
    "many distances": partial(distances, 1000, 1000),
    "soft_kmeans": kmeans,
    "groups": partial(
        signal_op,
        railkern.nn.UnevenGroupConv1d([range(40), range(40, 58)], [44, 20], 7, padding=3),
        75,
        58,
        243,
    ),
    "instance": partial(kmeans, railkern.nn.InstanceScale, paths=2, steps=1),
    "pair": partial(kmeans, railkern.nn.PairScale, paths=2, steps=1),
}
# These must compile: long rows, float64, and the sizes of 1 that Triton turns into constants.
OTHER = {
    "long": lambda: sum(signal_op(op, 2, 20_000).abs().sum() for op in SIGNAL_OPS.values()),
    "longest window": lambda: signal_op(railkern.sensor_perturb, 3, 512),
    "shortest": lambda: sum(signal_op(op, 1, 2).abs().sum() for op in SIGNAL_OPS.values()),
    "float64 signals": lambda: signal_op(
        lambda x: railkern.synchrony(railkern.sensor_perturb(x)), 3, 243, dtype=torch.float64
    ),
    "float64 distances": partial(distances, 1, 40, torch.float64),
    "float64 episode": partial(
        kmeans, railkern.nn.InstanceScale, dtype=torch.float64, query_weight=torch.ones(50)
    ),
    "smallest episode": partial(kmeans, 0.3, queries=1, features=1, ways=1, shots=1, steps=0),
}


class NoGpu:
    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


def resources(compiled):
    ptx = compiled.asm["ptx"]
    target = re.search(r"\.target (\w+)", ptx)[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            get_ptxas(compiled.metadata.target.arch).path,
            "-v",
            f"-arch={target}",
            "-o",
            f"{folder}/out",
            "-",
        ]
        report = subprocess.run(
            command, input=ptx, capture_output=True, text=True, check=True
        ).stderr
    return {
        "kernel": compiled.name,
        "registers": int(re.search(r"Used (\d+) registers", report)[1]),
        "spilled": sum(map(int, re.findall(r"(\d+) bytes spill stores", report))),
        "shared": compiled.metadata.shared,
        "plain_tf32": "inputPrecision = tf32 " in compiled.asm["ttir"],
        "asserts": "__assertfail" in ptx,
    }


def main(capability, names):
    triton.runtime.driver.set_active(NoGpu(capability))
    launches = []

    def compile_only(self, *args, grid, warmup, run=triton.JITFunction.run, **kwargs):
        launches.append(run(self, *args, grid=grid, warmup=True, **kwargs))

    triton.JITFunction.run = compile_only
    for name in {"main": MAIN, "other": OTHER}.get(names[0], names):
        launches.clear()
        with railkern.backend("triton"):
            out = (MAIN | OTHER)[name]()
            forward_launches = len(launches)
            out.abs().sum().backward()
        for compiled in {each.hash: each for each in launches}.values():
            facts = {"work": name, "forward_launches": forward_launches}
            print(json.dumps(facts | resources(compiled)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
