"""The C++ kernels, in the build that suits this processor."""

import importlib

import torch

# Following torch's choice lets ATEN_CPU_CAPABILITY steer both libraries at once.
INSTRUCTION_SET = {"AVX512": "avx512", "AVX2": "avx2"}.get(
    torch.backends.cpu.get_cpu_capability(), "baseline"
)
kernels = importlib.import_module(f"railkern._cpu_{INSTRUCTION_SET}")
