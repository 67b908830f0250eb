"""What goes with each front end by default."""

from dataclasses import dataclass, field

from railkern.data.datasets import Dataset
from railkern.data.recordings import Recording
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig
from railkern.models.spi_mcl_config import FrontEnd
from railkern.training.episodic import EpisodicSettings


@dataclass(frozen=True)
class Recipe:
    """A model, its training and its data. Without a ``window``, it takes the data set's."""

    config: SPIMCLConfig = field(default_factory=SPIMCLConfig)
    settings: EpisodicSettings = field(default_factory=EpisodicSettings)
    invents_classes: bool = True
    window: int | None = None

    def windows(self, dataset: Dataset, recordings: list[Recording]) -> Windows:
        """What to train on, from the data set's training recordings."""
        return Windows(
            dataset.invent(recordings) if self.invents_classes else recordings,
            dataset.window() if self.window is None else self.window,
        )


def usual_recipe(front_end: FrontEnd) -> Recipe:
    config = SPIMCLConfig(front_end)
    if config.has_resnet:
        return Recipe(config)
    # There is little for these to learn, and noise or gain would only hide what they measure.
    return Recipe(
        SPIMCLConfig(front_end, sensor_perturb=False, model_perturb=False),
        EpisodicSettings(episodes=500, gain_spread=0.0),
        invents_classes=False,
        window=4096 if front_end == "envelope" else None,
    )
