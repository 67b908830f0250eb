"""Show the versions in use, and which back end each device gets."""

import argparse
from importlib import import_module

import torch

import railkern
from railkern.data.names import counted
from railkern.ops import native
from railkern.ops.backends import DEFAULT, HAS_TRITON, backend_for
from railkern.ops.guard import Guard
from railkern.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> None:
    # Its distribution has several names, such as pytorch-triton, so the module is asked.
    triton = f"triton {import_module('triton').__version__}" if HAS_TRITON else "no triton"
    print(f"railkern {railkern.__version__}, torch {torch.__version__}, {triton}")
    if DEFAULT != "auto":
        print(f"RAILKERN_BACKEND is {DEFAULT}")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    print(f"cpu: {_cpu() if DEFAULT == 'auto' else _on(torch.device('cpu'))}")
    if accelerator is None:
        print("no GPU or other accelerator")
        return
    for index in range(torch.accelerator.device_count()):
        device = torch.device(accelerator.type, index)
        name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
        print(f"{device}{name}: {_on(device)}")


def _on(device: torch.device) -> str:
    if backend_for(device) != "triton":
        return "reference (plain PyTorch)"
    lines = ["Triton kernels, each op compared with its reference on a small input"]
    for name, guard in progress_bar(sorted(Guard.by_name.items()), "trying the kernels", "op"):
        failure = guard.examine(device)
        lines.append(f"  {name}: {f'takes the reference: {failure}' if failure else 'agrees'}")
    return "\n".join(lines)


def _cpu() -> str:
    threads = counted(torch.get_num_threads(), "thread")
    if not native.IS_BUILT:
        return f"reference (plain PyTorch), {threads}\n{native.WHY_NOT_BUILT}"
    if not native.HAS_THREADS:
        threads = f"1 thread, since the compiler had no OpenMP; torch has {threads}"
    built = f" (built: {', '.join(native.BUILT_SETS)})" if len(native.BUILT_SETS) > 1 else ""
    return f"C++ kernels, {native.INSTRUCTION_SET}{built}, {threads}"
