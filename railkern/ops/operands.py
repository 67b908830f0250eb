"""The tensors among an op's arguments, and their gradients.

Arguments are tensors, lists of tensors or constants. torch's pytrees take ten times as long.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from railkern.ops import internals

SLOT = object()  # stands for a tensor in a template of arguments
_CONSTANT_TYPES = {int, float, bool, str, type(None)}  # for which isinstance is slow to say no


def allocate_grads(args: Sequence[Any]) -> list[Tensor]:
    return [
        torch.empty_like(tensor, memory_format=torch.contiguous_format)
        for tensor in tensors_in(args)
        if tensor.is_floating_point()
    ]


def tensors_in(args: Sequence[Any]) -> list[Tensor]:
    tensors = []
    for arg in args:
        kind = type(arg)
        if kind is list:
            tensors += arg
        elif kind not in _CONSTANT_TYPES and isinstance(arg, Tensor):
            tensors.append(arg)
    return tensors


def replace_tensors(args: Sequence[Any], replacements: Iterable[Any]) -> list[Any]:
    supply = iter(replacements)
    replaced = []
    for arg in args:
        if type(arg) is list:
            replaced.append([next(supply) for _ in arg])
        else:
            replaced.append(next(supply) if arg is SLOT or isinstance(arg, Tensor) else arg)
    return replaced


def reference_grads(
    reference: Callable[..., Any],
    template: Sequence[Any],
    tensors: Sequence[Tensor],
    grads: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """Gradients that can be batched, and differentiated again."""

    def used_outputs(varied: dict[int, Tensor]) -> list[Tensor]:
        inputs = [varied.get(index, tensor) for index, tensor in enumerate(tensors)]
        outputs = tensors_in([reference(replace_tensors(template, inputs))])
        return [out for out, grad in zip(outputs, grads, strict=True) if grad is not None]

    varied = {index: tensor for index, tensor in enumerate(tensors) if tensor.requires_grad}
    given = [grad for grad in grads if grad is not None]
    if internals.is_transformed(given) or not _can_record():
        (found,) = torch.func.vjp(used_outputs, varied)[1](given)
    else:
        # torch.func would refuse to run under the hooks of checkpointing or of save_on_cpu.
        with torch.enable_grad():
            # A tensor that is two inputs needs two names, to get each gradient once.
            varied = {index: tensor.view_as(tensor) for index, tensor in varied.items()}
            outputs = used_outputs(varied)
        live = [index for index, output in enumerate(outputs) if output.requires_grad]
        gradients = torch.autograd.grad(
            [outputs[index] for index in live],
            list(varied.values()),
            [given[index] for index in live],
            create_graph=torch.is_grad_enabled(),
            allow_unused=True,
        )
        found = dict(zip(varied, gradients, strict=True))
    return [found.get(index) for index in range(len(tensors))]


def _can_record() -> bool:
    """Autograd is off within a registered op, whatever the grad mode."""
    with torch.enable_grad():
        return torch.ones((), device="cpu", requires_grad=True).clone().requires_grad
