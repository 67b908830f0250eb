"""Training few-shot models on episodes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, nll_loss

from railkern.checks import check_count, check_number
from railkern.data.episodes import EpisodeSampler, ways_among
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig, TrainedModel
from railkern.models.few_shot import FewShotModel
from railkern.training.augment import with_random_gains, with_sensor_gains
from railkern.training.loop import new_model, optimise
from railkern.training.seeding import seeded


@dataclass(frozen=True)
class EpisodicSettings:
    """How to train. ``docs/spi-mcl.md`` shows how the defaults were chosen.

    Attributes:
        ways: Classes in an episode: by default five, or all if there are fewer.
        all_class_weight: Of a cross-entropy over all training classes, beside the episode's loss.
        loss_on_mean: Put the episode's loss on the paths' mean confidence, not on the clean path.
        gain_spread: Of :func:`with_random_gains`, which each window goes through.
        sensor_gains: The std of a random gain on each channel of each window.
    """

    episodes: int = 3000
    ways: int | None = None
    shots: int = 1
    queries: int = 10
    learning_rate: float = 3e-3
    all_class_weight: float = 1.0
    loss_on_mean: bool = True
    seed: int = 0
    gain_spread: float = 0.5
    sensor_gains: float = 0.0

    def __post_init__(self) -> None:
        check_count("episodes", self.episodes, low=1)
        check_count("seed", self.seed, low=0)
        check_number("learning_rate", self.learning_rate)
        check_number("all_class_weight", self.all_class_weight)
        check_number("gain_spread", self.gain_spread)
        check_number("sensor_gains", self.sensor_gains)


def train_few_shot(
    windows: Windows,
    config: SPIMCLConfig | None = None,
    settings: EpisodicSettings | None = None,
    *,
    backbone: nn.Module | None = None,
    record: dict[str, Any] | None = None,
    **run: Any,
) -> TrainedModel:
    """Train a new model on these windows' classes, with ``record`` in its file.

    ``run`` is as for :func:`fit`.
    """
    config, settings = config or SPIMCLConfig(), settings or EpisodicSettings()
    model = new_model(windows, config, settings, record, backbone)
    fit(model.few_shot, windows, settings, model.header(), **run)
    return model


def fit(
    network: FewShotModel,
    windows: Windows,
    settings: EpisodicSettings,
    identity: dict[str, Any] | None = None,
    *,
    device: torch.device | str = "cpu",
    checkpoint: Path | None = None,
    progress: bool = False,
) -> None:
    """Train any few-shot model in place. A checkpoint of another ``identity`` is refused."""
    ways = ways_among(len(windows.classes), settings.ways)
    sampler = EpisodeSampler(windows, ways, settings.shots, settings.queries)
    with seeded(settings.seed), torch.no_grad():
        features = network.to(device).eval().features_of(network.embed(windows[:2].to(device)))
        head = nn.Linear(features.shape[1], len(windows.classes))

    def next_loss() -> Tensor:
        episode = sampler.sample(1)
        index, count = torch.cat([episode.support[0], episode.query[0]]), episode.support.numel()
        shift = int(torch.randint(windows.length, ()))
        x = windows.shifted(index, shift).to(device)
        paths = network.embed(
            with_random_gains(with_sensor_gains(x, settings.sensor_gains), settings.gain_spread)
        )
        support, query = zip(*(path.tensor_split([count]) for path in paths), strict=True)
        result = network.classify(
            support, episode.support_labels.to(device), query, num_classes=ways
        )
        log_probs = result.log_probs if settings.loss_on_mean else result.path_log_probs[0]
        classes = windows.labels[index].repeat(len(paths)).to(device)
        all_class_loss = cross_entropy(head(network.features_of(paths)), classes)
        episode_loss = nll_loss(log_probs, episode.query_labels.to(device))
        return episode_loss + settings.all_class_weight * all_class_loss

    optimise(
        nn.ModuleDict({"network": network, "head": head}).to(device),
        next_loss,
        steps=settings.episodes,
        learning_rate=settings.learning_rate,
        seed=settings.seed,
        identity=identity or asdict(settings) | windows.record(),
        checkpoint=checkpoint,
        progress=progress,
    )
