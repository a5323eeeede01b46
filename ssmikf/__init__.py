"""Impulse responses and distributed lags with state-space priors."""

from . import kernels
from .models.cross_check import cross_check
from .models.fir import FIR
from .models.fir_results import FIRResults

__all__ = ["FIR", "FIRResults", "cross_check", "kernels"]
