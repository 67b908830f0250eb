"""A trained network together with what it expects of its input, and its file."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from railkern import storage
from railkern.models.spi_mcl import SPIMCL, SPIMCLConfig

_KIND = "railkern model"
_CONFIGS = {"spi_mcl": SPIMCLConfig}


@dataclass(frozen=True)
class TrainedModel:
    """What a model file holds.

    Attributes:
        network: The module.
        config: What built it.
        channels: The names of its input rows, in order.
        fs: The sample rate that it was trained at.
        window: Samples in its input.
        training: How it was trained, for the record.
    """

    network: SPIMCL
    config: SPIMCLConfig
    channels: tuple[str, ...]
    fs: float
    window: int
    training: dict[str, Any] = field(default_factory=dict)

    def header(self) -> dict[str, Any]:
        (model,) = (name for name, kind in _CONFIGS.items() if isinstance(self.config, kind))
        return {
            "model": model,
            "config": asdict(self.config),
            "channels": list(self.channels),
            "fs": self.fs,
            "window": self.window,
            "training": self.training,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write(Path(path), _KIND, self.header(), self.network.state_dict())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TrainedModel":
        """Open a model file. The network is on the CPU, in eval mode."""
        header, weights = storage.read(Path(path), _KIND)
        try:
            config = _CONFIGS[header["model"]](**header["config"])
            channels, window = tuple(header["channels"]), header["window"]
            # With no storage yet, a header that claims a huge network costs nothing to refuse.
            with torch.device("meta"):
                network = config.build(len(channels), window)
            network.load_state_dict(weights, assign=True)
            return cls(network.eval(), config, channels, header["fs"], window, header["training"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise ValueError(
                f"{path} does not hold the model that it describes: {cause}"
            ) from error
