"""SensorPerturb as a data set's transform. Each worker draws its own noise."""

import numpy as np
from torch.utils.data import DataLoader, Dataset

from railkern.nn import SensorPerturb


class Augmented(Dataset):
    def __init__(self, windows: np.ndarray) -> None:
        self.windows, self.transform = windows, SensorPerturb(noise=0.05)

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.transform(self.windows[index])


if __name__ == "__main__":
    windows = np.random.default_rng(0).normal(size=(64, 8, 243)).astype(np.float32)
    for batch in DataLoader(Augmented(windows), batch_size=32, num_workers=2):
        print(batch.shape)
