"""Small made-up recordings."""

from dataclasses import replace

import numpy as np
import torch

from railkern.data.readers import read
from railkern.data.recordings import Recording
from railkern.diagnosis import Diagnoser
from railkern.models import SPIMCLConfig

EXAMPLES = {"healthy": 1, "ball": 3, "outer": 5}


def tones(classes=6, samples=4000, noise=0.5, first=0):
    """One two-channel recording a class, each humming at its own frequency."""
    time = torch.arange(samples)
    return [
        Recording(
            torch.sin((0.4 + 0.22 * k) * time) + noise * torch.randn(2, samples),
            1000.0,
            ("left", "right"),
            f"tone {k:02}",
            f"tone{k}.npy",
        )
        for k in range(first, first + classes)
    ]


def machine(kind, samples=16_000, fs=1000.0):
    """``(2, samples)``: noise, with a resonance in the second channel whose pitch is the kind's."""
    hertz = torch.fft.rfftfreq(samples, 1 / fs)
    gain = (hertz < 400) * torch.stack(
        [1 + 0 * hertz, 1 + 8 / (1 + ((hertz - 60 * kind) / 12) ** 2)]
    )
    spectrum = torch.fft.rfft(torch.randn(2, samples)) * (gain + 0.01)
    return torch.fft.irfft(spectrum, samples) * (fs / 1000) ** 0.5


def diagnoser_of(kinds=EXAMPLES):
    return Diagnoser.from_examples({name: machine(kind) for name, kind in kinds.items()}, fs=1000)


def bearing(order, rpm, resonance):
    """Five seconds of knocks, so many to a turn of the shaft."""
    turns = torch.arange(60_000) * (rpm / 60 / 12_000)
    since = (turns * order % 1) / order * (60 * 12_000 / rpm)
    x = (-since / 8).exp() * torch.sin(resonance * since) + 0.1 * torch.randn(60_000)
    return read(x, fs=12_000, speed=rpm)


def knocks(period, resonance, samples):
    """A knock every ``period`` samples rings at ``resonance`` cycles a sample, over noise."""
    time = torch.arange(samples) % period
    ringing = (-time / 6).exp() * torch.sin(2 * torch.pi * resonance * time)
    strengths = torch.randn(samples // period + 1).repeat_interleave(period)
    return strengths[:samples] * ringing + 0.05 * torch.randn(samples)


def write_folder(folder, kinds=(1, 2, 3), files=2):
    for kind in kinds:
        (folder / f"kind{kind}").mkdir(parents=True)
        for n in range(files):
            np.savez(
                folder / f"kind{kind}" / f"{n}.npz", x=machine(kind), fs=1000, channels=["a", "b"]
            )
    return folder


def untrained(examples, config=None):
    config = replace(config or SPIMCLConfig(), method="untrained")
    return config.build(*examples.shape[1:], examples)
