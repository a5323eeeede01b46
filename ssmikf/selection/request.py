"""The arguments of `FIR` that describe the model, read into a `Request`."""

from dataclasses import replace
from typing import Any

from .. import kernels
from ..terms.noise import Noise
from ..terms.specification import INITIALS, TRANSIENT, TRENDS, choice, per_input, read_lags, read_seasons, split_listed
from .candidate import Request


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
