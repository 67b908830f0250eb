"""Few-shot models, and the file that holds one."""

from railkern.models.spi_mcl import SPIMCL, SPIMCLConfig
from railkern.models.spectrum import SpectrumBaseline

__all__ = ["SPIMCL", "SPIMCLConfig", "SpectrumBaseline"]
