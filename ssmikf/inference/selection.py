"""Settling whatever the user left automatic."""

from typing import NamedTuple

from .. import kernels
from ..data.record import Record
from ..kernels.base import Kernel
from ..terms.noise import Noise
from ..terms.specification import TRANSIENT, Specification


class Request(NamedTuple):
    """A specification in which None stands for "auto"."""

    lags: dict[str, range | None]
    kernels: dict[str, Kernel | None]
    noise: Noise | None
    trend: str
    initial: str


def resolve(records: list[Record], request: Request) -> Specification:
    """Fill in the defaults: lags to a quarter of the record and at most 100, DC, and AR(1) noise."""
    window = range(min(max(map(len, records)) // 4, 100) + 1)
    chosen = {name: kernel or kernels.DC() for name, kernel in request.kernels.items()}
    if request.initial == "est":
        chosen[TRANSIENT] = request.kernels[TRANSIENT] or next(iter(chosen.values()))
    return Specification(
        {name: lags or window for name, lags in request.lags.items()},
        chosen,
        request.noise or Noise(1),
        request.trend,
        request.initial,
    )
