"""Train briefly on simulated faults, export the model, and run it in onnxruntime.

onnxruntime has no build for Python 3.15 yet, so run this under 3.14.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime
import torch

import railkern
from railkern.data.simulator import simulate
from railkern.export import export

recordings = {name: simulate(name, 30) for name in ("normal", "coil_spring_1")}
model = railkern.train(recordings, front_end="residual", lags=4, window=243, episodes=10)
windows = torch.stack(simulate("normal", 3, run=1).x.split(243, dim=-1))

with TemporaryDirectory() as folder:
    export(model, Path(folder) / "model.onnx")
    session = onnxruntime.InferenceSession(Path(folder) / "model.onnx")
(features,) = session.run(None, {"windows": windows.numpy()})
error = abs(features - model.embed(windows).numpy()).max()
print(f"features {features.shape}, within {error:.0e} of PyTorch's")
