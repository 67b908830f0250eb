"""An easyfsl evaluation, ported by its import line. Needs `pip install easyfsl` to compare."""

import time

import torch
from easyfsl.methods import TIM as TheirTIM  # before
from easyfsl.utils import evaluate

from railkern.adapters import TIM  # after


def task() -> tuple[object, ...]:
    """Five ways, five shots and 75 queries, as easyfsl's task sampler gives them."""
    centres = torch.randn(5, 640)
    labels = [torch.arange(5).repeat(count) for count in (5, 15)]
    support, query = ((0.22 * centres[y] + torch.randn(len(y), 640) + 0.3).relu() for y in labels)
    return support, labels[0], query, labels[1], list(range(5))


torch.manual_seed(0)
tasks = [task() for _ in range(20)]
for name, classifier in [("easyfsl", TheirTIM), ("railkern", TIM)]:
    model = classifier(feature_normalization=2)
    evaluate(model, tasks[:1], device="cpu", use_tqdm=False)  # the first call loads libraries
    start = time.perf_counter()
    accuracy = evaluate(model, tasks, device="cpu", use_tqdm=False)
    print(f"{name}: accuracy {accuracy:.1%} in {time.perf_counter() - start:.3f} s")
