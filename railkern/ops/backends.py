"""Which implementation runs: C++ kernels, Triton kernels or plain PyTorch."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Literal

import torch

from railkern.checks import check_choice
from railkern.ops.internals import is_exporting, is_tracing
from railkern.ops.native import IS_BUILT, WHY_NOT_BUILT

HAS_TRITON = find_spec("triton") is not None
NAMES = ("auto", "reference", "triton")
DEFAULT = check_choice("RAILKERN_BACKEND", os.environ.get("RAILKERN_BACKEND") or "auto", NAMES)


class _State(threading.local):
    name = DEFAULT


_state = _State()


@contextmanager
def backend(name: Literal["auto", "reference", "triton"]) -> Iterator[None]:
    """Choose what runs railkern's ops and layers in this thread, within a ``with`` block.

    The environment variable ``RAILKERN_BACKEND`` makes the same choice for a whole process.

    Args:
        name: ``"auto"``, the default, takes a fused kernel where the device has one.
            ``"reference"`` takes plain PyTorch everywhere. ``"triton"`` sends CPU tensors to the
            Triton kernels too, for debugging them under ``TRITON_INTERPRET=1``.
    """
    if name not in NAMES:
        raise ValueError(f"backend must be 'auto', 'reference' or 'triton', got {name!r}")
    # A GPU's backward runs on another thread, where a checkpoint would not see this choice.
    is_eager = not torch.compiler.is_compiling()
    on_this_thread = torch.autograd.set_multithreading_enabled(False) if is_eager else nullcontext()
    previous, _state.name = _state.name, name
    try:
        with on_this_thread:
            yield
    finally:
        _state.name = previous


def backend_for(device: torch.device) -> str:
    """``"cpp"``, ``"triton"`` or ``"reference"``: what tensors on this device get now."""
    name, kind = _state.name, device.type
    # An exported or traced graph is meant to run elsewhere, so it gets standard operators.
    if name == "reference" or is_exporting() or is_tracing():
        return "reference"
    if kind == "cpu" and name == "auto" and not IS_BUILT:
        if not torch.compiler.is_compiling():
            _say_that_kernels_are_missing()
        return "reference"
    if kind == "cpu":
        return "cpp" if name == "auto" else name
    # The kernels' float32 products need the tensor cores of Ampere or later.
    if kind == "cuda" and HAS_TRITON and not torch.version.hip:
        return "triton" if torch.cuda.get_device_capability(device)[0] >= 8 else "reference"
    return "reference"


@cache
def _say_that_kernels_are_missing() -> None:
    warnings.warn(f"{WHY_NOT_BUILT} It runs on plain PyTorch, which is slower.", stacklevel=3)
