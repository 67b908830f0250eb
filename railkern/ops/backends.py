"""The switch between fused kernels and plain PyTorch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

_state = threading.local()


@contextmanager
def backend(name: Literal["auto", "reference"]) -> Iterator[None]:
    """Choose what runs railkern's ops and layers in this thread, within a ``with`` block.

    Args:
        name: ``"auto"``, the default, takes a fused kernel where the device has one.
            ``"reference"`` takes plain PyTorch everywhere.
    """
    if name not in ("auto", "reference"):
        raise ValueError(f"backend must be 'auto' or 'reference', got {name!r}")
    previous = reference_requested()
    _state.reference = name == "reference"
    try:
        yield
    finally:
        _state.reference = previous


def reference_requested() -> bool:
    return getattr(_state, "reference", False)
