"""Races the ops on shapes drawn from a seed, and prints the worst ratios first.

    python -m bench.sweep --seed 1 --threads 2 [--count 40] [--compiled] [OP ...]

Sizes are log-uniform. A draw is rejected if its input passes 256 MB or its arithmetic would take
over half a second. `--compiled` adds torch.compile, which takes some seconds for every shape.

"Ceiling" is the time that the work must take on this machine, over railkern's time: its least
multiply-adds at the rate of a large matrix product, or its input and output at the rate of a copy,
whichever is longer.
"""

import argparse
import math
import os
import random
import statistics
import time
from typing import NamedTuple

import torch
from tqdm import tqdm

import railkern
from bench.ops import test_episode_ops as episodes
from bench.ops import test_signal_ops as signals
from bench.rivals import torch_ops
from bench.work import Shape, keep_freed_memory
from railkern.ops.native import INSTRUCTION_SET

MOST_VALUES, MOST_PRODUCTS = 64e6, 2e10
SECONDS = 0.03  # that each contender runs for, in at least three calls


class Race(NamedTuple):
    """`prepare()` gives each contender as a function of nothing."""

    shape: object
    products: float
    values: float
    prepare: object


def between(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def next_prime(n):
    return n if all(n % k for k in range(2, math.isqrt(n) + 1)) else next_prime(n + 1)


def signal_race(op, rng, rivals):
    length, channels = between(rng, 32, 200_000), between(rng, 1, 512)
    if rng.random() < 1 / 3:
        length = next_prime(length)
    shape = Shape(between(rng, 1, 1000), channels, length)
    samples = math.prod(shape)
    transforms = {"log_spectrum": 3}.get(op, 2)
    products = samples * (transforms * math.log2(length) + (op == "composite") * 1.5 * channels)

    def prepare():
        x = signals.vibration(shape)
        runs = {name: signals.contend(op, name) for name in signals.contenders(op, rivals)}
        return {name: lambda run=run: run(x) for name, run in runs.items()}

    # The rivals make many copies, so the limit on values is eight times as strict.
    return Race(shape, products, 2 * samples if 8 * samples < MOST_VALUES else math.inf, prepare)


def kmeans_race(_, rng, rivals):
    ways, queries, features = sizes_of_an_episode(rng)
    task = episodes.Task(between(rng, 1, 1000), ways, rng.choice([1, 5]), queries, features)
    by_rows = (2 * task.steps + 1) * ways * queries * features
    by_gram = (queries / 2 + 2 * ways) * queries * features + task.steps * ways * queries**2
    values = (queries + ways * (task.shots + 1)) * features + queries * ways

    def prepare():
        inputs = task.draw()
        names = [*rivals, *(f"{name}-gram" for name in rivals if name != "numba")]
        wanted = [name for name in names if episodes.may_win(name, task)]
        runs = {name: episodes.kmeans(name, task) for name in ["railkern", *wanted]}
        return {name: lambda run=run: run(*inputs) for name, run in runs.items()}

    return Race(task, task.episodes * min(by_rows, by_gram), task.episodes * values, prepare)


def distance_race(_, rng, rivals):
    (columns, rows, features), batch = sizes_of_an_episode(rng), between(rng, 1, 1000)
    values = batch * ((rows + columns) * features + rows * columns)

    def prepare():
        a, b = (torch.randn(batch, count, features) for count in (rows, columns))
        a_scale, b_scale = (torch.rand(batch, count) + 0.5 for count in (rows, columns))
        names = [name for name in rivals if name != "numba"]
        runs = {name: getattr(torch_ops, name)(torch_ops.scaled_distance) for name in names}
        found = {name: lambda run=run: run(a, b, a_scale, b_scale) for name, run in runs.items()}
        return found | {
            "railkern": lambda: railkern.scaled_distance(a, b, a_scale=a_scale, b_scale=b_scale)
        }

    shape = Shape(batch, rows, columns, features)
    return Race(shape, math.prod(shape), values, prepare)


def sizes_of_an_episode(rng):
    """Classes, queries and features."""
    return between(rng, 2, 1000), between(rng, 10, 20_000), between(rng, 16, 16_000)


RACES = {
    "sensor_perturb": signal_race,
    "composite": signal_race,
    "log_spectrum": signal_race,
    "soft_kmeans": kmeans_race,
    "scaled_distance": distance_race,
}


def draw(op, rng, rivals):
    while True:
        race = RACES[op](op, rng, rivals)
        if race.values <= MOST_VALUES and race.products <= MOST_PRODUCTS:
            return race


def timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def seconds_of(run, hopeless=math.inf):
    """The median. A contender whose second call is hopeless gets no third."""
    run()
    times = [timed(run)]
    while times[0] < hopeless and (len(times) < 3 or sum(times) < SECONDS):
        times.append(timed(run))
    return statistics.median(times)


def best_of_two_rounds(runs):
    """Each contender's seconds. A spell in which the machine is busy seldom spoils both rounds."""
    times = dict.fromkeys(runs, math.inf)
    for name in [*runs, *reversed(runs)]:
        rivals = [seconds for other, seconds in times.items() if other not in (name, "railkern")]
        hopeless = math.inf if name == "railkern" else 1.5 * min(rivals, default=math.inf)
        if not 2 * hopeless < times[name] < math.inf:
            times[name] = min(times[name], seconds_of(runs[name], hopeless))
    return times


def ceilings():
    """Multiply-adds and values moved, in a second."""
    start = time.perf_counter()
    a, product = torch.randn(1536, 1536), torch.empty(1536, 1536)
    source, copy = torch.ones(2**25), torch.ones(2**25)
    # A new process's threads may share one core for a while.
    while time.perf_counter() < start + 1:
        torch.mm(a, a, out=product)
    multiplying = seconds_of(lambda: torch.mm(a, a, out=product))
    return 1536**3 / multiplying, 2**26 / seconds_of(lambda: copy.copy_(source))


@torch.no_grad()
def sweep(op, rng, count, rivals, rates):
    rows = []
    for _ in tqdm(range(count), op, disable=None, leave=False):
        race = draw(op, rng, rivals)
        torch.compiler.reset()
        times = best_of_two_rounds(race.prepare())
        ours = times.pop("railkern")
        rival = min(times, key=times.get)
        least = {"products": race.products / rates[0], "memory": race.values / rates[1]}
        limit = max(least, key=least.get)
        share = f"{least[limit] / ours:.0%} of {limit}"
        rows.append((times[rival] / ours, f"{race.shape} | {1e3 * ours:.3g} | {rival} | {share}"))
    return sorted(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ops", nargs="*", default=list(RACES), metavar="OP", help=", ".join(RACES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40, help="shapes for each op")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--compiled", action="store_true")
    args = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(args.threads)
    os.environ["NUMBA_NUM_THREADS"] = str(args.threads)

    rivals, rates = ["eager", *["compiled"] * args.compiled, "numba"], ceilings()
    print(f"{INSTRUCTION_SET}, {args.threads} threads, seed {args.seed}: ", end="")
    print(f"{rates[0] / 1e9:.0f} billion multiply-adds and {4 * rates[1] / 1e9:.0f} GB a second")
    for op in args.ops:
        rows = sweep(op, random.Random(f"{op} {args.seed}"), args.count, rivals, rates)
        median = statistics.median(ratio for ratio, _ in rows)
        print(f"\n{op}: worst {rows[0][0]:.2f}x, median {median:.1f}x\n")
        print("| Ratio | Shape | ms | Best rival | Ceiling |\n|--:|---|--:|---|--:|")
        print("\n".join(f"| {ratio:.2f}x | {text} |" for ratio, text in rows), flush=True)
