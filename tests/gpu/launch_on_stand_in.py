"""Runs works through Triton's real driver: python -m tests.gpu.launch_on_stand_in MODE WORK...

TRITON_LIBCUDA_PATH names the folder of the stand-in built from libcuda.c. In the mode "trusting"
there are no trials. In the mode "guarded" all is as a user has it. For each work, it prints
whether the values and gradients are the reference's.
"""

import ctypes
import os
import sys
from contextlib import nullcontext

os.environ.pop("TRITON_INTERPRET", None)

import torch
from triton.backends.nvidia.driver import CudaDriver

import railkern
from tests.gpu.interpreter import without_trials
from tests.gpu.works import WORKS


def driver():
    """All is Triton's own, but for the three questions that it would ask torch."""
    found = CudaDriver()
    found.get_current_device = lambda: 0
    found.get_current_stream = lambda device: 0
    found.get_device_capability = lambda device: (8, 6)
    return found


def value_and_gradients(op, inputs, backend):
    torch.manual_seed(0)
    with railkern.backend(backend):
        out = op(*inputs)
        return [out, *torch.autograd.grad(out, inputs, torch.ones_like(out))]


def main(mode, works):
    ctypes.CDLL(f"{os.environ['TRITON_LIBCUDA_PATH']}/libcuda.so.1")
    # Triton makes its driver at the first launch, and that is when it needs a C compiler.
    sys.modules["triton.runtime.driver"]._create_driver = driver
    for work in works:
        op, inputs = WORKS[work]()
        for x in inputs:
            x.data.uniform_(0.5, 2)
        with without_trials() if mode == "trusting" else nullcontext():
            found = value_and_gradients(op, inputs, "triton")
        expected = value_and_gradients(op, inputs, "reference")
        agrees = all(map(torch.allclose, found, expected))
        print(f"{work} {'agrees' if agrees else 'was not computed'}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
