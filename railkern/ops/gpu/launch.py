"""Starting kernels, from the host."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

# Rows up to this length are transformed as matrix products inside the fused kernels.
LONGEST_WINDOW = 512


def launch(kernel: Any, programs: int, first: Tensor, *args: Any, **settings: Any) -> None:
    """Run ``kernel(first, *args)`` on the current stream of the device that holds ``first``."""
    if programs == 0:
        return
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[(programs,)](first, *args, **settings)


def dense(tensor: Tensor | None) -> Any:
    """The tensor as kernels read it: contiguous, with no pending negation."""
    return None if tensor is None else tensor.contiguous().resolve_neg()


def rows_of(x: Tensor) -> Tensor:
    """``(..., L)`` to dense ``(rows, L)``."""
    return dense(x).view(-1, x.shape[-1])


def is_window(x: Tensor) -> bool:
    return x.dtype == torch.float32 and x.shape[-1] <= LONGEST_WINDOW


def tiles(size: int, tile: int) -> int:
    return -(-size // tile)


def tile_for(size: int, least: int = 16, most: int = 1 << 30) -> int:
    """The least power of two that covers ``size``, within bounds."""
    return min(max(1 << (size - 1).bit_length(), least), most)


def along_rows(x: Tensor) -> tuple[int, dict[str, Any]]:
    """Programs and settings for a kernel that walks along whole rows of ``(rows, L)``."""
    long = x.shape[-1] > 16384
    block = 4096 if long else tile_for(x.shape[-1] // 4, most=1024)
    rows = max(1024 // block, 1)
    return tiles(len(x), rows), {"ROWS": rows, "BLOCK": block, "num_warps": 16 if long else 4}
