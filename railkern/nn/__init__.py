"""Layers over the ops."""

from railkern.nn.front_ends import LogSpectrum, Standardize
from railkern.nn.perturb import SensorPerturb
from railkern.nn.resnet import ResNet12
from railkern.nn.scales import InstanceScale, PairScale

__all__ = ["InstanceScale", "LogSpectrum", "PairScale", "ResNet12", "SensorPerturb", "Standardize"]
