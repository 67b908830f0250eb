"""Writes the files in this folder. Run it with railkern as it was at commit 583016e.

    python make.py

NumPy's RandomState never changes, so the tests can make the same recordings again.
"""

import json
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
KINDS = {"healthy": 0, "loose": 1, "worn": 2}


def noise(rows, run):
    return np.random.RandomState(run).randn(rows, 4000)


def hum(kind, run):
    return 0.3 * noise(2, run) + np.sin((0.5 + 0.6 * kind) * np.arange(4000))


def coupled(kind, run):
    """Three sources reach eight sensors, and a fault changes the paths to two of them."""
    paths = np.sin(np.arange(24.0) ** 2).reshape(8, 3)
    if kind:
        paths[2 * kind : 2 * kind + 2] += 0.05 * paths[:2, ::-1] + 0.03
    sources = noise(11, run)
    return paths @ sources[:3] + 0.01 * sources[3:]


SETS = {"plain": hum, "trained": hum, "coupled": coupled}


def examples(signal, runs=2):
    return {name: [signal(k, 10 * k + n) for n in range(runs)] for name, k in KINDS.items()}


def main():
    import railkern
    from railkern.diagnosis import Diagnoser, classify

    quick = {"fs": 1000, "window": 64, "seed": 3}
    model = railkern.train(examples(hum, 4), width=2, episodes=6, **quick)
    classifier = railkern.train(
        examples(hum, 4), model="synchrony", groups=1, width=4, episodes=300, **quick
    )
    classifier.save(HERE / "classifier.model")
    expected = {"classifier": [classify(classifier, hum(k, 50)).label for k in KINDS.values()]}
    for name, signal in SETS.items():
        trained = model if name == "trained" else None
        diagnoser = Diagnoser.from_examples(examples(signal), trained, fs=1000, window=128)
        diagnoser.save(HERE / f"{name}.examples")
        expected[name] = [diagnoser.diagnose(signal(k, 50)).label for k in KINDS.values()]
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
