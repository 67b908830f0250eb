"""What users have stored must keep its meaning. Migrate such files; do not edit these figures.

Each weight is made from its own name, so a renamed, reshaped or reused one changes the output.
"""

import json
import zlib

import pytest
import safetensors.torch
import torch

from railkern.models import SPIMCLConfig, SynchronyConfig, TrainedModel

FEW_SHOT = {
    "width": 2,
    "scale": "pair",
    "sensor_perturb": False,
    "model_perturb": True,
    "lags": 2,
    "groups": [],
    "tapers": 3,
}
CLASSIFIER = {"groups": [[0, 2], [1]], "classes": ["a", "b"], "width": 4, "lags": 2}
STORED = [
    ("spi_mcl", FEW_SHOT | {"front_end": "spectrum"}, -1.37399151),
    ("spi_mcl", FEW_SHOT | {"front_end": "waveform", "groups": [[0, 2], [1]]}, -9.72051588),
    ("spi_mcl", FEW_SHOT | {"front_end": "residual", "scale": "instance"}, 13.6403181),
    ("spi_mcl", FEW_SHOT | {"front_end": "envelope"}, -20.3592150),
    ("synchrony", CLASSIFIER, -0.16898201),
]


def made_from(name, shape):
    return (
        (torch.arange(shape.numel(), dtype=torch.float64) ** 2 + zlib.crc32(name.encode()))
        .sin()
        .view(shape)
    )


@pytest.mark.parametrize(("kind", "config", "expected"), STORED)
def test_a_model_of_format_1_gives_the_same_outputs(tmp_path, kind, config, expected):
    blank = (SPIMCLConfig if kind == "spi_mcl" else SynchronyConfig)(**config).build(3, 256)
    weights = blank.state_dict()
    for name, value in weights.items():
        if value.is_floating_point():
            value.copy_(made_from(name, value.shape) / 2 + name.endswith(("var", "std")))
    header = {
        "model": kind,
        "config": config,
        "channels": ["x", "y", "z"],
        "fs": 9.0,
        "window": 256,
        "training": {},
    }
    metadata = {"kind": "railkern model", "format_version": "1", "header": json.dumps(header)}
    safetensors.torch.save_file(weights, tmp_path / "model", metadata)

    network = TrainedModel.load(tmp_path / "model").network.double()
    x = made_from("x", torch.Size([4, 3, 256]))
    y = network(x) if kind == "synchrony" else network.clean(x)
    total = (y * made_from("y", y.shape)).sum()
    if kind == "spi_mcl":
        total += network(x[:2], torch.arange(2), x[2:], steps=0).log_probs.sum()
    assert total.item() == pytest.approx(expected, rel=1e-6)
