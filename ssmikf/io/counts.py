"""A FIR of counts in the files that hold it as an additive model: those of format 1, and the first of format 2."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..problem.explicit.generalized import given_rows
from ..problem.explicit.latent import SIZE
from ..selection.candidate import Request
from ..selection.forms.explicit import as_alternatives
from ..terms import AR, Lags, Seasonal, Trend
from ..terms.noise import Noise
from ..terms.specification import Specification
from ..terms.timed import Line


def as_fir(
    frame: Any,
    terms: list,
    family: str,
    constant: bool,
    record: Any,
    tried: list,
    rivals: list,
    piloted: dict,
    **fit: Any,
) -> dict[str, Any]:
    """Return the state of the same FIR, with its record and specification."""
    lagged = {term.name: term for term in terms if isinstance(term, Lags)}
    trend = "c" if constant else "n"
    walk = 0
    for term in terms:
        if isinstance(term, Trend):
            walk = 0 if isinstance(term, Line) else term.order
            trend = ("ct", "level", "smooth")[walk]
    seasons = tuple(term.period for term in terms if isinstance(term, Seasonal))
    noise = Noise(sum(isinstance(term, AR) for term in terms), walk=walk, seasons=seasons)
    padded = any(len(frame.columns[name]) > len(record.inputs[name].values) for name in lagged)
    lags: Any = {name: term.lags for name, term in lagged.items()}
    kernels: Any = {name: term.kernel for name, term in lagged.items()}
    delays = {name: term.delay for name, term in lagged.items()}
    spec = Specification(lags, kernels, noise, trend, "pw" if padded else "auto", delays)
    if SIZE in frame.columns:
        sizes = np.full(len(record), np.nan if np.ndim(frame.columns[SIZE]) else frame.columns[SIZE], float)
        sizes[given_rows(record)] = frame.numbers(SIZE)
        record = replace(record, weights=sizes)
    return fit | {
        "model": "FIR",
        "problem": {"records": [record], "spec": spec, "scaling": None, "pads": []},
        "request": Request(lags, kernels, noise, False, trend, spec.initial, family),
        "engine": "auto",
        "noise_variance": "profile",
        "selection": {"start": None, "alternatives": as_alternatives(spec, rivals, piloted), "tried": tried},
        "applied": False,
        "continues": True,
    }
