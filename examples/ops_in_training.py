"""The ops in a training loop of your own."""

import torch

import railkern

torch.manual_seed(0)
backbone = railkern.nn.ResNet12(in_channels=3, width=4)
scale = railkern.nn.InstanceScale(railkern.nn.ResNet12.features(width=4, length=64))
optimiser = torch.optim.AdamW([*backbone.parameters(), *scale.parameters()], 3e-3)
labels = torch.arange(4).repeat(6)  # the first four are the support

for step in range(31):
    pitch = (0.3 + 0.5 * labels)[:, None, None]
    x = torch.sin(pitch * torch.arange(64)) + 0.5 * torch.randn(24, 3, 64)
    paths = [backbone(x).flatten(1), backbone(railkern.sensor_perturb(x)).flatten(1)]
    support, query = [path[:4] for path in paths], [path[4:] for path in paths]
    result = railkern.soft_kmeans(support, labels[:4], query, steps=1, scale=scale)
    loss = torch.nn.functional.nll_loss(result.log_probs, labels[4:])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
