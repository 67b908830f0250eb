"""The two papers' models, their baselines, and the file that holds one."""

from railkern.models.maml import MAML
from railkern.models.protonet import ProtoNet
from railkern.models.spi_mcl import SPIMCL
from railkern.models.spi_mcl_config import SPIMCLConfig
from railkern.models.synchrony_net import SynchronyConfig, SynchronyNet
from railkern.models.tpn import TPN
from railkern.models.trained import TrainedModel
from railkern.models.untrained import Untrained

__all__ = [
    "MAML",
    "SPIMCL",
    "TPN",
    "ProtoNet",
    "SPIMCLConfig",
    "SynchronyConfig",
    "SynchronyNet",
    "TrainedModel",
    "Untrained",
]
