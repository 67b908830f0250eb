"""A torch that lacks a private name gives the same results."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import railkern

# torch needs these names itself, so they are missing only while railkern looks for them.
WITHOUT_PRIVATE_NAMES = """
import sys, pytest, torch
from torch import _C

private = [
    (_C, "_any_requires_grad"),
    (_C, "_are_functorch_transforms_active"),
    (_C, "_AutoDispatchBelowAutograd"),
    (_C, "_len_torch_dispatch_stack"),
    (_C._autograd, "_profiler_enabled"),
    (_C._functorch, "is_legacy_batchedtensor"),
    (torch.jit, "is_tracing"),
    (torch, "_assert_async"),
    (torch, "_foreach_copy_"),
    (torch.autograd.forward_ad, "_current_level"),
    (torch.nn.modules.module, "_global_forward_hooks"),
]
with pytest.MonkeyPatch.context() as patch:
    for owner, name in private:
        patch.delattr(owner, name, raising=False)
    from railkern.ops import internals

assert not (internals._HAS_DUAL_LEVEL or internals._HAS_HOOK_TABLES)
assert "synchrony_forward" in set(torch.ops.railkern)
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""
TESTS = [
    "tests/ops/test_contract.py::test_gradcheck[cpp-pair_kmeans]",
    "tests/ops/test_contract.py::test_second_derivatives[cpp-synchrony]",
    "tests/ops/test_contract.py::test_a_broadcast_gradient[triton-instance_kmeans]",
    "tests/ops/test_fused.py::test_batched_gradients[cpp-synchrony]",
    "tests/ops/test_fused.py::test_function_transforms",
    "tests/ops/test_fused.py::test_forward_mode_on_the_bare_op_is_not_zero",
    "tests/ops/test_fused.py::test_a_setting_that_varies_is_compiled_once_more[weight-aot_eager]",
    "tests/ops/test_soft_kmeans.py::test_a_subclass_or_hook_is_not_bypassed[cpp]",
    "tests/nn/test_graphs.py::test_export[soft_kmeans-False]",
]


@pytest.mark.slow
def test_every_private_name_has_a_public_route(pytestconfig):
    command = [sys.executable, "-c", WITHOUT_PRIVATE_NAMES, "--cases", "all", *TESTS]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_one_module_holds_them_all():
    package = Path(railkern.__file__).parent
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*\._[a-zA-Z]|\._\w+_hooks\b")
    users = [path for path in package.rglob("*.py") if private.search(path.read_text())]
    assert users == [package / "ops" / "internals.py"]
