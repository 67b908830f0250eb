"""The C++ kernels, in the widest build that this processor runs."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

_SETS = ("baseline", "avx2", "avx512")
BUILT_SETS = tuple(name for name in _SETS if find_spec(f"railkern._cpu_{name}"))

# Following torch's choice lets ATEN_CPU_CAPABILITY steer both libraries at once.
WIDEST_SET = {"AVX512": "avx512", "AVX2": "avx2"}.get(
    torch.backends.cpu.get_cpu_capability(), "baseline"
)
INSTRUCTION_SET = next(
    (name for name in _SETS[_SETS.index(WIDEST_SET) :: -1] if name in BUILT_SETS), None
)
IS_BUILT = INSTRUCTION_SET is not None

WHY_NOT_BUILT = (
    f"railkern's CPU kernels were built for {BUILT_SETS[0]}, which torch does not use here. "
    "Build them again on this machine, with `pip install --force-reinstall --no-deps "
    "--no-cache-dir` and railkern's source, or install a portable wheel."
    if BUILT_SETS
    else "railkern was installed without its CPU kernels, which need GCC 12+ or Clang 16+ on "
    "Linux or macOS."
)


class _NotBuilt:
    """Lets the ops name their kernels. ``backend_for`` then never picks them."""

    has_threads = False

    def __getattr__(self, name: str) -> Any:
        def refuse(*args: Any) -> None:
            raise ImportError(f"{name} has no CPU kernel: {WHY_NOT_BUILT}")

        return refuse


kernels: Any = import_module(f"railkern._cpu_{INSTRUCTION_SET}") if IS_BUILT else _NotBuilt()
HAS_THREADS: bool = kernels.has_threads
