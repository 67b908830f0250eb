"""Classifiers with the interfaces of easyfsl and learn2learn, on an image backbone."""

import torch
from torch import nn

from railkern.adapters import PrototypicalClassifier, SoftKMeans

backbone = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten())
patterns, labels = torch.randn(5, 3, 16, 16), torch.arange(5).repeat(4)
support, query = patterns[labels] + torch.randn(2, 20, 3, 16, 16)

classifier = SoftKMeans(backbone)
classifier.process_support_set(support, labels)
print("as in easyfsl:", (classifier(query).argmax(1) == labels).float().mean().item())

head = PrototypicalClassifier()
head.fit_(backbone(support), labels)
print("as in learn2learn:", (head(backbone(query)).argmax(1) == labels).float().mean().item())
