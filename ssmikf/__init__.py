"""Impulse responses and distributed lags with state-space priors."""

import gc
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import databank, kernels, terms
    from .batch import fit_many
    from .models.additive import Additive
    from .models.cross_check import cross_check
    from .models.fir import FIR
    from .models.loading import load
    from .models.outputs import MultiFIR
    from .models.smoother import Smoother
    from .results.additive import AdditiveResults
    from .results.fir import FIRResults
    from .results.outputs import MultiFIRResults
    from .results.smoother import SmootherResults

# Names are imported on first use, so that the command's help is instant.
_HOMES = {
    "Additive": "models.additive",
    "AdditiveResults": "results.additive",
    "FIR": "models.fir",
    "FIRResults": "results.fir",
    "MultiFIR": "models.outputs",
    "MultiFIRResults": "results.outputs",
    "Smoother": "models.smoother",
    "SmootherResults": "results.smoother",
    "cross_check": "models.cross_check",
    "fit_many": "batch",
    "load": "models.loading",
}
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
    "fit_many",
    "kernels",
    "load",
    "terms",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Importing statsmodels and numba makes little garbage, and looking for it slows start-up.
    collecting = gc.isenabled()
    gc.disable()
    try:
        module = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
    finally:
        if collecting:
            gc.enable()
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
