"""Every private name of torch that railkern uses, each with a public route in its absence.

The private names are quicker, or tell what no public one does. A release of torch that drops one
must cost only speed.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as all_modules


def _find(path: str) -> Any:
    """``torch.<path>``, or ``None``."""
    found: Any = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


_any_requires_grad = _find("_C._any_requires_grad")
_are_transforms_active = _find("_C._are_functorch_transforms_active")
_assert_async = _find("_assert_async")
_count_dispatch_modes = _find("_C._len_torch_dispatch_stack")
_foreach_copy = _find("_foreach_copy_")
_is_legacy_batched = _find("_C._functorch.is_legacy_batchedtensor")
_is_profiling = _find("_C._autograd._profiler_enabled")
_is_tracing = _find("jit.is_tracing")

# These change as a program runs, so they are read where they are used.
_HAS_DUAL_LEVEL = hasattr(forward_ad, "_current_level")
_HAS_EXPORT_FLAG = hasattr(torch.compiler, "_is_exporting_flag")
_HAS_HOOK_TABLES = all(
    hasattr(nn.Module(), f"_{kind}_hooks") and hasattr(all_modules, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
)

# Within it, an op skips its autograd rule. Without it, FusedOp registers a twin that has none.
below_autograd: Callable[[], AbstractContextManager[None]] | None = _find(
    "_C._AutoDispatchBelowAutograd"
)


def any_requires_grad(tensors: Sequence[Tensor]) -> bool:
    if _any_requires_grad is None:
        return any(tensor.requires_grad for tensor in tensors)
    return _any_requires_grad(*tensors)


def is_exporting() -> bool:
    # Under torch 2.11, the public function also answers True within torch.compile.
    if _HAS_EXPORT_FLAG:
        return torch.compiler._is_exporting_flag  # type: ignore[attr-defined]
    return torch.compiler.is_exporting()


def is_tracing() -> bool:
    """``torch.jit.trace`` is gone from torch 2.16, and this question may follow it."""
    return _is_tracing is not None and _is_tracing()


def may_be_watched() -> bool:
    """Whether a dispatch mode or the profiler may be waiting to see ops."""
    if _count_dispatch_modes is None or _is_profiling is None:
        return True
    return _count_dispatch_modes() > 0 or _is_profiling()


def is_transformed(tensors: Sequence[Tensor]) -> bool:
    """Whether a ``torch.func`` transform or forward-mode differentiation may act on these."""
    if _are_transforms_active is not None and _HAS_DUAL_LEVEL:
        return _are_transforms_active() or forward_ad._current_level >= 0
    if torch.compiler.is_dynamo_compiling():
        return False  # the op's autograd rule asks again, where the probe can run
    try:
        _TransformProbe.apply()
    except RuntimeError:
        return True
    return any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)


class _TransformProbe(torch.autograd.Function):
    """``torch.func`` refuses to apply a function that has no ``setup_context``."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def is_batched_gradient(gradient: Tensor) -> bool:
    """Whether it comes from ``is_grads_batched``, whose tensors have no memory of their own."""
    if _is_legacy_batched is not None:
        return _is_legacy_batched(gradient)
    try:
        gradient.untyped_storage()
    except RuntimeError:
        return True
    return False


def may_have_hooks(module: nn.Module) -> bool:
    """Whether calling the module may run a hook: its own, or one for all modules."""
    return not _HAS_HOOK_TABLES or bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_backward_hooks
        or all_modules._global_backward_pre_hooks
    )


def assert_on_device(condition: Tensor, message: str) -> None:
    """Fail unless the one value in ``condition`` is true, without making the host wait for it."""
    if _assert_async is not None:
        _assert_async(condition, message)
    elif not (torch.compiler.is_compiling() or condition.is_meta or condition):
        raise RuntimeError(message)


def copy_each(targets: list[Tensor], sources: list[Tensor]) -> None:
    """Copy each source to its target, in one launch."""
    if _foreach_copy is not None:
        _foreach_copy(targets, sources)
        return
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
