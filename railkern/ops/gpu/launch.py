"""Planning and starting kernels, from the host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, cast

import torch
from torch import Tensor
from triton import OutOfResources

from railkern.ops.guard import DoesNotFitError

# Two for each of an H100's 132 multiprocessors. It is the same on every card, so that the order of
# a sum is too.
PROGRAMS_TO_FILL = 264

_plans: list[Any] = []


class Launch:
    """A kernel, with all that a shape decides: its programs, and its arguments by name."""

    def __init__(self, kernel: Any, programs: int, **settings: Any) -> None:
        self._start = kernel[(programs,)] if programs else None
        # The kernels' speed and rounding count on fused multiply-adds.
        self._settings = settings | {"enable_fp_fusion": True}

    def __call__(self, first: Tensor, /, *args: Any, **named: Any) -> None:
        """Run on the current stream of the device that holds ``first``."""
        if self._start is None:
            return None
        if first.is_cuda and first.get_device() != torch.cuda.current_device():
            with torch.cuda.device(first.device):
                return self(first, *args, **named)
        try:
            self._start(first, *args, **named, **self._settings)
        except OutOfResources as error:
            raise DoesNotFitError(str(error)) from error


def planned[Planner: Callable[..., Any]](planner: Planner) -> Planner:
    """Runs a function of shapes once for each, since host time is part of every launch."""
    _plans.append(lru_cache(maxsize=256)(planner))
    return cast(Planner, _plans[-1])


def forget_plans() -> None:
    for plans in _plans:
        plans.cache_clear()


class Tile(NamedTuple):
    """One way to shape a kernel. What ``rows`` and ``columns`` count is the kernel's affair."""

    rows: int
    columns: int
    warps: int = 4
    stages: int = 2
    registers: int | None = None  # the most that a thread may take

    def options(self) -> dict[str, Any]:
        return {"num_warps": self.warps, "num_stages": self.stages, "maxnreg": self.registers}


class Tiles:
    """The shapes that a kernel may take, in order of preference."""

    by_name: ClassVar[dict[str, "Tiles"]] = {}

    def __init__(self, name: str, *choices: Tile) -> None:
        self.choices, self._pinned = choices, cast(Tile | None, None)
        Tiles.by_name[name] = self

    def pick(self, programs: Callable[[Tile], int] | None = None) -> Tile:
        """The first that fills a card, or else the one that gives the most programs."""
        if self._pinned or programs is None:
            return self._pinned or self.choices[0]
        return max(self.choices, key=lambda tile: min(programs(tile), PROGRAMS_TO_FILL))

    @contextmanager
    def pinned(self, tile: Tile) -> Iterator[None]:
        """Use this one at every shape and in every thread, in order to time or test it."""
        self._pin(tile)
        try:
            yield
        finally:
            self._pin(None)

    def _pin(self, tile: Tile | None) -> None:
        self._pinned = tile
        forget_plans()


def dense(tensor: Tensor | None) -> Any:
    """The tensor as kernels read it: contiguous, with no pending negation."""
    return None if tensor is None else tensor.contiguous().resolve_neg()


def rows_of(x: Tensor) -> Tensor:
    """``(..., L)`` to dense ``(rows, L)``."""
    return dense(x).view(-1, x.shape[-1])


def tiles(size: int, tile: int) -> int:
    return -(-size // tile)


def tile_for(size: int, least: int = 16, most: int = 1 << 30) -> int:
    """The least power of two that covers ``size``, within bounds."""
    return min(max(1 << (size - 1).bit_length(), least), most)


def parts_to_fill(programs: int, most: int) -> int:
    """Into how many parts to split each program's work, up to ``most``, to fill a card."""
    return max(min(tiles(PROGRAMS_TO_FILL, max(programs, 1)), most), 1)
