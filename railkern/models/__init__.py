"""Few-shot models, and the file that holds one."""

from railkern.models.spectrum import SpectrumBaseline
from railkern.models.spi_mcl import SPIMCL, SPIMCLConfig
from railkern.models.trained import TrainedModel

__all__ = ["SPIMCL", "SPIMCLConfig", "SpectrumBaseline", "TrainedModel"]
