"""Every default of training, as a recipe that follows from the data and the user's options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import torch

from railkern.checks import check_choice, refuse_unused
from railkern.data.coupling import is_coupled
from railkern.data.datasets import Dataset
from railkern.data.recordings import Recording
from railkern.data.sources import open_dataset
from railkern.data.windows import Windows, default_window
from railkern.groups import find_groups
from railkern.models import SPIMCLConfig, SynchronyConfig
from railkern.models.front_ends import FRONT_ENDS
from railkern.models.spi_mcl import can_drop
from railkern.models.trained import config_of
from railkern.notes import tell_about
from railkern.ops.bands import Bands
from railkern.ops.synchrony import MEASURES
from railkern.training.episodic import EpisodicSettings
from railkern.training.invention import with_invented_classes
from railkern.training.supervised import SupervisedSettings

MODELS = ("spi-mcl", "protonet", "tpn", "maml", "synchrony")
OPTIONS: tuple[str, ...] = (
    "model",
    "backbone",
    "front_end",
    "window",
    "episodes",
    "width",
    "lags",
    "ways",
    "shots",
)
OPTIONS += ("queries", "learning_rate", "scale", "sensor_perturb", "model_perturb", "seed")
OPTIONS += ("invents_classes", "gain_spread", "groups", "grouping", "linkage")
LONGEST_WINDOW = 256  # a network's time and size grow with it
_GROUPING = ("groups", "grouping", "linkage")
_CLASSIFIER_OPTIONS = ("model", "window", "episodes", "width", "lags", "learning_rate", "seed")

Options = Mapping[str, Any]  # those of `railkern.train` that the user gave


@dataclass(frozen=True)
class Recipe:
    """A model, its training and its data. Without a ``window``, it takes the data's."""

    config: Any = field(default_factory=SPIMCLConfig)
    settings: Any = field(default_factory=EpisodicSettings)
    invents_classes: bool = True
    window: int | None = None

    @classmethod
    def usual(cls, front_end: str = "spectrum") -> "Recipe":
        """For a few-shot model on this front end."""
        front = FRONT_ENDS[check_choice("front_end", front_end, FRONT_ENDS)]
        config = SPIMCLConfig(
            front_end,
            sensor_perturb=front.feeds_resnet,
            model_perturb=front.feeds_resnet,
            lags=front.lags or SPIMCLConfig.lags,
        )
        settings = EpisodicSettings(
            front.episodes,
            gain_spread=EpisodicSettings.gain_spread if front.augments else 0.0,
            sensor_gains=front.sensor_gains,
        )
        return cls(config, settings, front.augments, front.window)

    @classmethod
    def for_data(cls, recordings: list[Recording], options: Options) -> "Recipe":
        """The defaults, before the options that change them."""
        if check_choice("model", options.get("model", MODELS[0]), MODELS) == "synchrony":
            lags = SPIMCLConfig.lags if is_coupled(recordings) else 0
            return cls(SynchronyConfig((), (), lags=lags), SupervisedSettings(), False)
        if "front_end" in options:
            return cls.usual(options["front_end"])
        if "backbone" in options:
            return cls.usual("waveform")
        may_whiten = "groups" not in options and options.get("lags") != 0
        return cls.usual("coherence" if may_whiten and is_coupled(recordings) else "spectrum")

    @classmethod
    def stored_in(cls, header: Mapping[str, Any], real_classes: int) -> "Recipe":
        """That of a model file or a checkpoint, whose data had so many classes."""
        config, record = config_of(dict(header)), header["training"]
        kind = SupervisedSettings if isinstance(config, SynchronyConfig) else EpisodicSettings
        settings = kind(
            **{each.name: record[each.name] for each in fields(kind) if each.name in record}
        )
        return cls(config, settings, record["classes"] > real_classes, header["window"])

    def sparing_levels(self, dataset: Dataset, recordings: list[Recording]) -> "Recipe":
        """With random gains no larger than half of what the classes' own levels vary by."""
        if not dataset.is_level_telling or isinstance(self.settings, SupervisedSettings):
            return self
        windows = Windows(recordings, usual_window(dataset, recordings), limit=32)
        levels = torch.cat([x.var(-1).mean(-1).log() / 2 for x in windows.batches()])
        spreads = torch.stack(
            [levels[windows.labels == k].std(correction=0) for k in windows.labels.unique()]
        )
        spread = min(float(spreads.nan_to_num(0).median()) / 2, self.settings.gain_spread)
        return replace(self, settings=replace(self.settings, gain_spread=round(spread, 2)))

    def windows(self, dataset: Dataset, recordings: list[Recording]) -> Windows:
        """What to train on, from the data set's training recordings."""
        window = usual_window(dataset, recordings) if self.window is None else self.window
        if self.invents_classes:
            recordings = with_invented_classes(recordings, window, dataset.has_like_sensors)
        return Windows(recordings, window)

    def applied(
        self, options: Options, dataset: Dataset, recordings: list[Recording]
    ) -> tuple["Recipe", Windows]:
        """With the user's options, and the windows to train on."""
        is_classifier = isinstance(self.config, SynchronyConfig)
        self._refuse_idle(options, recordings, is_classifier)
        given = {name: value for name, value in options.items() if name != "groups"}
        given["steps"] = options.get("episodes")
        if "model" in options and not is_classifier:
            given["method"] = options["model"]
        if "backbone" in options:
            given["backbone"] = type(options["backbone"]).__name__
        config, settings = (_with(part, given) for part in (self.config, self.settings))
        recipe = _with(Recipe(config, settings, self.invents_classes, self.window), given)

        windows = recipe.windows(dataset, recordings)
        wants_groups = "groups" in options or (is_classifier and not config.groups)
        if wants_groups:
            how = {name: options[name] for name in _GROUPING[1:] if name in options}
            found = find_groups(windows.batches(), options.get("groups"), seed=settings.seed, **how)
            config = replace(config, groups=found)
        if is_classifier:
            config = replace(config, classes=windows.classes)
        elif "queries" not in options:
            spare = int(windows.labels.bincount().min()) - settings.shots
            settings = replace(settings, queries=max(min(settings.queries, spare), 1))
        return replace(recipe, config=config, settings=settings, window=windows.length), windows

    def _refuse_idle(
        self, options: Options, recordings: list[Recording], is_classifier: bool
    ) -> None:
        """An option that would change nothing is more likely a mistake than a wish."""

        def refuse(reason: str, *names: str) -> None:
            refuse_unused({name: options.get(name) for name in names}, f"has no effect {reason}")

        if options.get("grouping") == "none":
            refuse("without a grouping", "groups")
        if options.get("grouping", MEASURES[0]) not in MEASURES:
            refuse("unless groups come from synchrony", "linkage")
        if is_classifier:
            refuse("on a classifier", *(options.keys() - {*_CLASSIFIER_OPTIONS, *_GROUPING}))
            return
        front, backbone = FRONT_ENDS[self.config.front_end], options.get("backbone")
        with_front_end = f"with the {self.config.front_end} front end"
        if "groups" not in options:
            refuse("without groups", "grouping", "linkage")
        if options.get("model", self.config.method) != "spi-mcl":
            refuse("except on SPI-MCL", "scale", "sensor_perturb", "model_perturb")
        if not front.lags and (options.get("lags") != 0 or not is_coupled(recordings)):
            refuse(with_front_end, "lags")
        if backbone is not None:
            refuse("with your own backbone", "width", "groups")
            if not can_drop(backbone):
                refuse("unless the backbone takes drop_last", "model_perturb")
        elif not front.feeds_resnet:
            refuse(with_front_end, "width", "groups", "model_perturb")
        if not front.augments and options.get("invents_classes") is False:
            refuse(with_front_end, "invents_classes")


def usual_window(dataset: Dataset, recordings: list[Recording]) -> int:
    return dataset.window or default_window(recordings, LONGEST_WINDOW)


def recordings_to_group(
    data: Any, window: int | None, bands: Bands | None, reading: dict[str, Any]
) -> tuple[str, list[Recording], int]:
    """The data's name, its training recordings, and a window that resolves any bands."""
    dataset = open_dataset(data, None, reading)
    recordings = dataset.labelled("train")
    tell_about(recordings)
    fs = recordings[0].fs or 0
    needed = [round(8 * fs / (high - low)) for low, high in bands or () if high > low]
    usual = max([usual_window(dataset, recordings), *needed])
    return dataset.name, recordings, usual if window is None else window


def _with(part: Any, given: Options) -> Any:
    """A dataclass, with those of its fields that are given."""
    names = [each.name for each in fields(part) if given.get(each.name) is not None]
    return replace(part, **{name: given[name] for name in names})
