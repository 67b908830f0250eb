"""From epochs, shaped as MNE's `epochs.get_data()` gives them, to a matrix for each band."""

import numpy as np
import torch
from matplotlib.figure import Figure

import railkern

fs, bands = 256, {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30)}

# Made-up EEG, in volts. An alpha rhythm reaches channels 4 to 7 some 20 ms after channels 0 to 3.
rng = np.random.default_rng(0)
epochs = 1e-5 * rng.normal(size=(60, 16, 4 * fs))
rhythm = 1e-5 * np.sin(2 * np.pi * (10 * np.arange(4 * fs) / fs + rng.random((60, 1, 1))))
epochs[:, :4] += rhythm
epochs[:, 4:8] += np.roll(rhythm, 5, -1)

x = torch.from_numpy(epochs)
matrices = railkern.synchrony(x, "wpli", bands=list(bands.values()), fs=fs).mean(0).numpy()
print(
    "channel 0 to 5:", *(f"{name} {m[0, 5]:.2f}" for name, m in zip(bands, matrices, strict=True))
)

figure = Figure(figsize=(11, 2.9), layout="constrained")
for axes, name, matrix in zip(figure.subplots(1, 4), bands, matrices, strict=True):
    image = axes.imshow(matrix, vmin=0, vmax=1)
    axes.set(title=name, xlabel="channel", xticks=range(0, 16, 4), yticks=range(0, 16, 4))
figure.colorbar(image, ax=figure.axes, label="wPLI")
figure.savefig("bands.png", dpi=110)
