"""The channels, rate and window that suit a set of examples."""

from collections.abc import Sequence
from statistics import median_high
from typing import Any

import torch
from torch import Tensor

from railkern.checks import check_count, usable_device
from railkern.data.coupling import is_coupled
from railkern.data.recordings import Recording
from railkern.data.sensors import Sensors, shared_sensors
from railkern.data.windows import default_window
from railkern.diagnosis.measure.instruments import Instruments
from railkern.diagnosis.measure.lagged import LAGS
from railkern.models import TrainedModel
from railkern.models.trained import as_model

MOST_COUPLED = 128  # channels. Their covariance grows as the square
SAMPLES_PER_UNKNOWN = 10  # of the prediction, that the healthy examples must have between them


def instruments_for(
    recordings: Sequence[Recording],
    healthy: str | None,
    model: Any = None,
    window: int | None = None,
    device: torch.device | str | None = None,
) -> tuple[Instruments, list[Recording]]:
    """And the recordings, with a note on each that narrows the choice of channels."""
    device = None if device is None else usable_device(device)
    fs = _rate_of_every_class(recordings)
    if isinstance(model, TrainedModel):
        sensors = model.sensors._replace(fs=model.fs or fs)
    else:
        sensors, recordings = _sensors_of(recordings, healthy, fs)
    recordings = [sensors.completed(e) if e.label == healthy else e for e in recordings]
    matched = list(map(sensors.conform, recordings))

    size = default_window(matched) if window is None else check_count("window", window, 8)
    if model is not None:
        model = as_model(model, len(sensors.channels), size)
        if window is not None and window < model.window:
            raise ValueError(f"the model needs a window of {model.window} or more, got {window}")
        model.network.to(device)
        size = max(size, model.window)
    coupled = _predict_one_another([each for each in matched if healthy in (None, each.label)])
    return Instruments(sensors, size, usual_scale(matched), model, coupled), recordings


def _rate_of_every_class(recordings: Sequence[Recording]) -> float | None:
    """The lowest of the classes' usual rates, so that one slow recording narrows no other."""
    rates: dict[str, list[float]] = {}
    for each in recordings:
        if each.fs:
            rates.setdefault(each.label, []).append(each.fs)
    return min(map(median_high, rates.values()), default=None)


def _sensors_of(
    recordings: Sequence[Recording], healthy: str | None, fs: float | None
) -> tuple[Sensors, list[Recording]]:
    """A healthy recording with fewer channels than its like has no say in the choice."""
    usual = median_high([len(e.channels) for e in recordings if e.label == healthy] or [0])
    is_voter = [each.label != healthy or len(each.channels) >= usual for each in recordings]
    sensors, noted = shared_sensors([e for e, v in zip(recordings, is_voter, strict=True) if v])
    voters = iter(noted)
    kept = [next(voters) if v else e for e, v in zip(recordings, is_voter, strict=True)]
    return sensors._replace(fs=fs), kept


def usual_scale(recordings: Sequence[Recording]) -> Tensor:
    """``(C, 1)``: the median standard deviation of each channel, or 1 if it is dead."""
    some = recordings[:: -(-len(recordings) // 64)]
    stds = torch.stack(
        [each.x[:, :: max(each.x.shape[-1] // 4999, 1)].double().std(-1) for each in some]
    )
    return torch.where(stds > 0, stds, torch.nan).nanmedian(0).values.nan_to_num(1).float()[:, None]


def _predict_one_another(recordings: list[Recording]) -> bool:
    count, samples = len(recordings[0].channels), sum(each.x.shape[-1] for each in recordings)
    is_enough = samples >= SAMPLES_PER_UNKNOWN * (LAGS + 1) * count
    return count <= MOST_COUPLED and is_enough and is_coupled(recordings)
