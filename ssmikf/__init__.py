"""Impulse responses and distributed lags with state-space priors."""

import gc

# Importing statsmodels and numba makes little garbage, and looking for it slows start-up.
_collecting = gc.isenabled()
gc.disable()
try:
    from . import databank, kernels, terms
    from .models.additive import Additive
    from .models.additive_results import AdditiveResults
    from .models.cross_check import cross_check
    from .models.fir import FIR
    from .models.fir_results import FIRResults
    from .models.outputs import MultiFIR, MultiFIRResults
    from .models.smoother import Smoother, SmootherResults
finally:
    if _collecting:
        gc.enable()

__all__ = [
    "FIR",
    "Additive",
    "AdditiveResults",
    "FIRResults",
    "MultiFIR",
    "MultiFIRResults",
    "Smoother",
    "SmootherResults",
    "cross_check",
    "databank",
    "kernels",
    "terms",
]
