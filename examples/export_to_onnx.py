"""Train briefly on simulated faults, export the embedder, and run it in onnxruntime."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime

from railkern.data.simulator import simulate
from railkern.data.windows import Windows
from railkern.export import to_onnx
from railkern.models import SPIMCLConfig
from railkern.training.episodic import EpisodicSettings, train

windows = Windows([simulate(name, 30) for name in ("normal", "coil_spring_1")], length=243)
model = train(windows, SPIMCLConfig("residual", lags=4), EpisodicSettings(episodes=10, ways=2))

with TemporaryDirectory() as folder:
    to_onnx(model, Path(folder) / "embedder.onnx")
    session = onnxruntime.InferenceSession(Path(folder) / "embedder.onnx")
(features,) = session.run(None, {"windows": windows[:3].numpy()})
error = abs(features - model.few_shot.clean(windows[:3]).detach().numpy()).max()
print(f"features {features.shape}, within {error:.0e} of PyTorch's")
