import torch
from torch import Tensor


def lagged_dots(x: Tensor, lags: int) -> Tensor:
    rows, runs = x.transpose(0, 1), x.shape[2] - lags
    first = rows[..., :runs].flatten(1)
    return torch.stack(
        [rows[..., lag : lag + runs].flatten(1) @ first.T for lag in range(lags + 1)]
    )
