"""Turns a reference and its kernels into a differentiable, compilable torch op."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from railkern.ops import internals, settings
from railkern.ops.arguments import is_autocasting
from railkern.ops.backends import backend_for
from railkern.ops.guard import Guard
from railkern.ops.operands import SLOT, allocate_grads, reference_grads, replace_tensors, tensors_in

_library = torch.library.Library("railkern", "DEF")
_PLAIN_TYPES = {Tensor, torch.nn.Parameter}


class Kernels(NamedTuple):
    """One device's implementation of an op. Both functions fill tensors made for them.

    Attributes:
        forward: Called as ``forward(outputs, *args)``.
        backward: Called as ``backward(input_grads, output_grads, *args)``. There is one input
            gradient for each floating-point tensor in ``args``. An unused output's is ``None``.
            Without this function, gradients come from the reference.
        may_skip_first: Whether ``backward`` takes ``None`` for a first gradient that none wants.
        keeps_last: Whether ``output_grads`` ends with the op's last output itself.
    """

    forward: Callable[..., None]
    backward: Callable[..., None] | None = None
    may_skip_first: bool = False
    keeps_last: bool = False


class FusedOp:
    """Registers ``torch.ops.railkern.<name>`` and ``<name>_backward``, and picks the back end.

    Kernels give values and first-order gradients, and as a rule keep only their inputs in between.
    Every other derivative (forward mode, higher orders, batched gradients, ``torch.func``) comes
    from the reference.

    Args:
        name: The op's name.
        arguments: Its arguments, in schema syntax. The first is a tensor or a list of them.
        returns: ``"Tensor"`` or ``"Tensor[]"``.
        reference: The op in plain PyTorch.
        allocate: Makes the empty, contiguous result from the op's arguments.
        cpu: The C++ kernels. The Triton ones are ``railkern.ops.<name>.triton``: see ``Guard``.
        has_triton: Without those, every other device takes the reference.
        floats_vary: Whether a program may change the op's floats from call to call. Compiled code
            then takes ``<name>_varying`` once it has seen them change.
    """

    def __init__(
        self,
        name: str,
        arguments: str,
        returns: str = "Tensor",
        *,
        reference: Callable[..., Any],
        allocate: Callable[..., Any],
        cpu: Kernels,
        has_triton: bool = True,
        floats_vary: bool = False,
    ) -> None:
        self._reference = reference
        self._allocate = allocate
        self._name = name
        self._cpu = cpu
        guard = Guard(name, self._run_reference, allocate) if has_triton else None
        self._triton = guard and Kernels(guard.forward, guard.backward)
        self._returns = returns
        self._op = self._register(name, arguments, ())
        self._varying: tuple[int, ...] = ()
        if floats_vary:
            kinds = [argument.split()[0] for argument in arguments.split(",")]
            self._varying = tuple(index for index, kind in enumerate(kinds) if kind == "float")
            self._varying_op = self._register(
                f"{name}_varying", arguments.replace("float ", "Tensor "), self._varying
            )

    def __call__(self, *args: Any) -> Any:
        tensors = tensors_in(args)
        chosen = backend_for(tensors[0].device)
        if chosen == "reference" or (chosen == "triton" and not self._triton):
            return self._run_reference(args)
        if torch.compiler.is_compiling():
            return self._call_in_graph(args, tensors)
        if internals.is_transformed(tensors):
            return self._run_reference(args)
        if is_watched(tensors):
            return self._op(*args)
        # The dispatcher would cost as much as a small episode does, and nothing is watching it.
        if not needs_gradient(tensors):
            return self._forward(chosen, *args)
        forward, backward = partial(self._forward, chosen), partial(self._backward, chosen)
        return self._record(forward, backward, self._run_reference, args, tensors)

    def _call_in_graph(self, args: Sequence[Any], tensors: list[Tensor]) -> Any:
        if not (self._varying and settings.any_varies(args, self._varying)):
            return self._op(*args)
        if internals.is_transformed(tensors):
            return self._run_reference(args)
        return self._varying_op(*settings.to_tensors(args, self._varying))

    def _register(self, name: str, arguments: str, floats: tuple[int, ...]) -> Any:
        """Define an op and its gradient. At the positions ``floats``, tensors stand for floats."""

        def forward(*args: Any) -> Any:
            return self._forward(None, *settings.to_floats(args, floats))

        def backward(grads: Sequence[Tensor | None], *args: Any) -> list[Tensor]:
            return self._backward(None, grads, *settings.to_floats(args, floats))

        def reference(args: Sequence[Any]) -> Any:
            return self._run_reference(settings.to_floats(args, floats))

        def autograd_rule(*args: Any) -> Any:
            tensors = tensors_in(args)
            if internals.is_transformed(tensors):
                return reference(args)
            if not needs_gradient(tensors):
                return without_autograd(*args)
            return self._record(without_autograd, backward_op, reference, args, tensors)

        signature = f"({arguments}) -> {self._returns}"
        op = _define(name + signature, forward, self._allocate)
        if internals.below_autograd is None:
            without_autograd = _define(f"{name}_forward{signature}", forward, self._allocate)
        else:
            without_autograd = partial(_call_within, internals.below_autograd, op)
        backward_op = self._cpu.backward and _define(
            f"{name}_backward(Tensor?[] grads, {arguments}) -> Tensor[]",
            backward,
            lambda grads, *args: allocate_grads(args),
        )
        torch.library.impl(f"railkern::{name}", "Autograd", autograd_rule, lib=_library)
        return op

    def _kernels(self, chosen: str | None, args: Sequence[Any]) -> Kernels:
        """With none chosen, the call has come through the dispatcher."""
        if chosen is None:
            device = tensors_in(args)[0].device
            chosen = backend_for(device) if device.type == "cpu" else "triton"
        return self._triton if self._triton and chosen == "triton" else self._cpu

    def _run_reference(self, args: Sequence[Any]) -> Any:
        first = tensors_in(args)[0]
        if not is_autocasting(first):
            return self._reference(*args)
        with torch.autocast(first.device.type, enabled=False):
            return self._reference(*args)

    def _forward(self, chosen: str | None, *args: Any) -> Any:
        outputs = self._allocate(*args)
        self._kernels(chosen, args).forward(outputs, *args)
        return outputs

    def _backward(
        self, chosen: str | None, grads: Sequence[Tensor | None], *args: Any
    ) -> list[Tensor]:
        kernels = self._kernels(chosen, args)
        assert kernels.backward is not None
        # Below the dispatcher, requires_grad no longer tells what is wanted.
        skips = kernels.may_skip_first and chosen is not None and not args[0].requires_grad
        input_grads: list[Any] = [None] * skips + allocate_grads(args[skips:])
        kernels.backward(input_grads, grads, *args)
        return input_grads

    def _record(
        self,
        forward: Callable[..., Any],
        backward: Callable[..., list[Tensor]] | None,
        reference: Callable[..., Any],
        args: Sequence[Any],
        tensors: list[Tensor],
    ) -> Any:
        if self._cpu.backward is None:
            return reference(args)
        outputs = _Node.apply((forward, backward, reference, args, self._cpu.keeps_last), *tensors)
        return list(outputs) if self._returns == "Tensor[]" else outputs[0]


class _Node(torch.autograd.Function):
    """The autograd rule of every op."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *tensors: Tensor) -> tuple[Tensor, ...]:
        forward, ctx.kernel, ctx.reference, args, keeps_last = call
        ctx.template = replace_tensors(args, [SLOT] * len(tensors))
        outputs, ctx.inputs = tuple(tensors_in([forward(*args)])), len(tensors)
        ctx.save_for_backward(*tensors, *(outputs[-1:] if keeps_last else ()))
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        tensors, kept = saved[: ctx.inputs], saved[ctx.inputs :]
        given = [grad for grad in grads if grad is not None]
        if not given:
            return (None,) * (1 + len(tensors))
        if (
            torch.is_grad_enabled()
            or internals.is_transformed(given)
            or any(map(internals.is_batched_gradient, given))
        ):
            return None, *reference_grads(ctx.reference, ctx.template, tensors, grads)
        found = iter(ctx.kernel(grads + kept, *replace_tensors(ctx.template, tensors)))
        return None, *[next(found) if t.is_floating_point() else None for t in tensors]


def _define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(f"railkern::{name}", ("cpu", "cuda"), kernel, lib=_library)
    torch.library.register_fake(f"railkern::{name}", fake, lib=_library)
    return getattr(torch.ops.railkern, name).default


def _call_within(context: Callable[[], Any], op: Callable[..., Any], *args: Any) -> Any:
    with context():
        return op(*args)


def needs_gradient(tensors: list[Tensor]) -> bool:
    return torch.is_grad_enabled() and internals.any_requires_grad(tensors)


def is_watched(tensors: list[Tensor]) -> bool:
    """Whether a subclass, a mode or the profiler expects to see what is done to these."""
    return not _PLAIN_TYPES.issuperset(map(type, tensors)) or internals.may_be_watched()
