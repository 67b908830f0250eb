"""Lets an op's Triton kernels run only where they have been seen to work."""

import contextvars
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from railkern.ops.operands import allocate_grads, reference_grads, replace_tensors, tensors_in

# Of a result's largest entry: over ten times what rounding gives on any sample.
TOLERANCE = {torch.float32: 1e-3, torch.float64: 1e-9}

type Draw = Callable[..., Tensor]  # draw(*shape) is standard normal
type Route = tuple[Any, ...]


class DoesNotFitError(Exception):
    """At this shape, a kernel needs more shared memory or threads than the device has."""


class MismatchError(Exception):
    """A kernel's result is not its reference's."""


class Guard:
    """The Triton kernels of one op, with its reference to take their place.

    Before a route's first use on a device, a trial compares it with the reference, forward and
    backward. After a failed trial or launch, the op takes the reference on that device.

    Beside ``forward`` and ``backward``, the module ``railkern.ops.<name>.triton`` has:

    - ``route_of(*args)``, a tuple that tells which kernels a call runs, with its dtype first;
    - ``sample(draw, *route[1:])``, small arguments that run the same. Its defaults are the usual
      route.
    """

    by_name: ClassVar[dict[str, "Guard"]] = {}

    def __init__(
        self, name: str, reference: Callable[[Sequence[Any]], Any], allocate: Callable[..., Any]
    ) -> None:
        self.name, self._reference, self._allocate = name, reference, allocate
        self.passed: set[tuple[torch.device, Route]] = set()
        self.failures: dict[torch.device, str] = {}
        Guard.by_name[name] = self

    def forward(self, outputs: Any, *args: Any) -> None:
        def by_reference() -> None:
            _fill(tensors_in([outputs]), tensors_in([self._reference(args)]))

        self._run(lambda: self._module.forward(outputs, *args), by_reference, args)

    def backward(self, d_in: list[Tensor], d_out: Sequence[Tensor | None], *args: Any) -> None:
        def by_reference() -> None:
            _fill(d_in, self._gradients(d_out, args))

        self._run(lambda: self._module.backward(d_in, d_out, *args), by_reference, args)

    def examine(self, device: torch.device) -> str | None:
        """Try the usual route. Returns why the op takes the reference there, if it does."""
        try:
            self._admit(device, (torch.float32,))
        except Exception as error:
            self.failures[device] = _in_a_line(error)
        return self.failures.get(device)

    @cached_property
    def _module(self) -> ModuleType:
        return import_module(f"railkern.ops.{self.name}.triton")

    def _run(
        self, by_kernels: Callable[[], None], by_reference: Callable[[], None], args: Sequence[Any]
    ) -> None:
        device, failure = tensors_in(args[:1])[0].device, None
        try:
            if device not in self.failures and self._admit(device, self._module.route_of(*args)):
                by_kernels()
                return
        except torch.OutOfMemoryError:
            raise
        except DoesNotFitError:
            pass
        except Exception as error:  # Triton, its compilers and the driver each have their own
            failure = _in_a_line(error)
        # Where the arguments are at fault, this raises, and the kernels are not blamed.
        by_reference()
        if failure:
            self._give_up(device, failure)

    def _admit(self, device: torch.device, route: Route) -> bool:
        if (device, route) in self.passed:
            return True
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return False  # a trial waits for the device, which would end the capture
        # A new thread has none of the caller's modes, hooks, autocast or graph memory pool.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(contextvars.copy_context().run, self._try_out, device, route).result()
        self.passed.add((device, route))
        return True

    def _try_out(self, device: torch.device, route: Route) -> None:
        dtype, rng = route[0], np.random.default_rng(0)

        def draw(*shape: int) -> Tensor:
            return torch.from_numpy(rng.standard_normal(shape, np.float32)).double()

        exact = self._module.sample(draw, *route[1:])
        expected = tensors_in([self._reference(exact)])
        d_out = [draw(*y.shape) * (1 + 2j if y.is_complex() else 1) for y in expected]
        args = replace_tensors(exact, _narrowed(tensors_in(exact), device, dtype))

        outputs, d_in = self._allocate(*args), allocate_grads(args)
        for result in tensors_in([outputs, d_in]):
            result.fill_(torch.nan)
        self._module.forward(outputs, *args)
        _compare("values", tensors_in([outputs]), expected, TOLERANCE[dtype])
        self._module.backward(d_in, _narrowed(d_out, device, dtype), *args)
        _compare("gradients", d_in, self._gradients(d_out, exact), TOLERANCE[dtype])

    def _gradients(self, d_out: Sequence[Tensor | None], args: Sequence[Any]) -> list[Tensor]:
        """The reference's, for each floating-point tensor."""
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors_in(args)]
        found = reference_grads(self._reference, args, leaves, d_out)
        return [
            torch.zeros_like(leaf) if gradient is None else gradient
            for leaf, gradient in zip(leaves, found, strict=True)
            if leaf.requires_grad
        ]

    def _give_up(self, device: torch.device, reason: str) -> None:
        # One cause, such as a missing compiler, stops every op, and is told once.
        if all(guard.failures.get(device) != reason for guard in Guard.by_name.values()):
            warnings.warn(
                f"railkern's Triton kernels for {self.name} failed on {device}: {reason}. Plain "
                "PyTorch takes their place, which is slower. `railkern info` tries every op.",
                RuntimeWarning,
                stacklevel=1,
            )
        self.failures[device] = reason


def _fill(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source.detach())


def _narrowed(tensors: list[Tensor], device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    """Double-precision tensors in the precision of ``dtype``. Integers stay as they are."""
    narrow = {torch.float64: dtype, torch.complex128: dtype.to_complex()}
    return [x.to(device, narrow.get(x.dtype, x.dtype)) for x in tensors]


def _compare(what: str, found: list[Tensor], expected: list[Tensor], tolerance: float) -> None:
    for ours, exact in zip(found, expected, strict=True):
        error = ((ours.cpu() - exact).abs().max() / exact.abs().max()).item()
        if not error <= tolerance:
            raise MismatchError(f"their {what} differ from the reference's by {error:.1e}")


def _in_a_line(error: Exception) -> str:
    """A compiler's message ends with its cause."""
    lines = [line.strip(" .") for line in str(error).splitlines() if line.strip(" ^")]
    return lines[-1] if lines else type(error).__name__
