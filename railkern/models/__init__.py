"""The two papers' models, their baseline, and the file that holds one."""

from railkern.models.spi_mcl import SPIMCL
from railkern.models.spi_mcl_config import SPIMCLConfig
from railkern.models.synchrony_net import SynchronyConfig, SynchronyNet
from railkern.models.trained import TrainedModel
from railkern.models.untrained import Untrained

__all__ = ["SPIMCL", "SPIMCLConfig", "SynchronyConfig", "SynchronyNet", "TrainedModel", "Untrained"]
