"""The arguments of `FIR` that describe the model, read into a `Request`."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import kernels
from ..data.record import Record
from ..terms.noise import Noise
from ..terms.specification import (
    INITIALS,
    TRANSIENT,
    TRENDS,
    choice,
    per_input,
    read_lags,
    read_seasons,
    split_listed,
    whole_number,
)
from .candidate import Request
from .constants import MOST_EXACT


def read_request(
    names: list[str], lags: Any, kernel: Any, noise: Any, trend: str, seasonal: Any, initial: str, family: str
) -> Request:
    """Return what is asked of the inputs `names`. Lags are in steps."""
    auto_noise = isinstance(noise, str) and noise == "auto"
    lags, listed = split_listed(lags, names)
    if initial == "est" and TRANSIENT in names:
        raise ValueError(f"initial='est' keeps the name {TRANSIENT!r} for itself; rename that input")
    walk = {"level": 1, "smooth": 2}.get(choice(trend, TRENDS, "trend"), 0)
    return Request(
        per_input(lags, names, read_lags, "lags"),
        per_input(kernel, [*names, TRANSIENT] if initial == "est" else names, kernels.get, "kernel"),
        replace(Noise() if auto_noise else Noise.parse(noise), walk=walk, seasons=read_seasons(seasonal)),
        auto_noise,
        trend,
        choice(initial, INITIALS, "initial"),
        family,
        listed,
    )


def with_predictor(request: Request, predictor: Any, records: list[Record], plain: bool) -> Request:
    """Add what is asked of the predictor form. `plain` says that the settings outside the request allow it."""
    needs = {
        "an exact engine, a profiled noise variance, and no pool or nonlinear input": plain,
        "white Gaussian noise, with no random trend or seasonal": request.noise.white and request.family == "gaussian",
        "no weights or aggregate": all(each.weights is None and each.periods is None for each in records),
        "no negative lags": all(lags is None or lags.start >= 0 for lags in request.lags.values()),
        "initial='auto', 'nw' or 'pw'": request.initial != "est",
    }
    unmet = [what for what, met in needs.items() if not met]
    if isinstance(predictor, str):
        choice(predictor, ["auto"], "predictor, unless it is a bool or a number,")
        return request._replace(predictor="auto" if request.auto_noise and not unmet else False)
    if isinstance(predictor, bool | np.bool_):
        predictor = bool(predictor)
    else:
        predictor = whole_number(predictor, "predictor", 1, MOST_EXACT)
    if predictor and unmet:
        raise ValueError(f"the predictor form needs {unmet[0]}")
    return request._replace(predictor=predictor, auto_noise=request.auto_noise and not predictor)
