"""A model's structure, with nothing left automatic, and the reading of its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..kernels.base import Kernel
from .noise import Noise

MAX_LAGS = 20_000_000
TRENDS = {"n": [], "c": ["const"], "ct": ["const", "trend"]}
INITIALS = ("auto", "nw", "pw", "est")
TRANSIENT = "transient"  # the name that initial="est" gives its kernel
Value = TypeVar("Value")


@dataclass(frozen=True)
class Specification:
    """What `FIR` was asked for. `lags` and `kernels` are keyed by input, or by TRANSIENT."""

    lags: dict[str, range]
    kernels: dict[str, Kernel]
    noise: Noise
    trend: str
    initial: str


def choice(value: Any, allowed: Any, what: str) -> str:
    """Check that `value` is one of a few names."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def per_input(value: Any, names: list[str], read: Callable[[Any], Value], what: str) -> dict[str, Value | None]:
    """Spread one setting, or a dict of them, over the inputs. "auto" becomes None."""
    given = {str(k): v for k, v in value.items()} if isinstance(value, Mapping) else dict.fromkeys(names, value)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{what} names {unknown[0]!r}, but the inputs are {names}")
    settings = {name: given.get(name, "auto") for name in names}
    return {name: None if isinstance(v, str) and v == "auto" else read(v) for name, v in settings.items()}


def read_lags(lags: Any) -> range:
    """Return the window that a `lags` setting means."""
    if isinstance(lags, int | np.integer) and not isinstance(lags, bool) and lags >= 0:
        lags = range(int(lags) + 1)
    if not isinstance(lags, range) or lags.step != 1 or len(lags) == 0:
        raise ValueError(f"lags must be 'auto', a whole number n for 0..n, or range(a, b) with a < b, not {lags!r}")
    if max(lags.stop, -lags.start) > MAX_LAGS:
        raise ValueError(f"lags stop at {MAX_LAGS:,} either side of zero, and {lags} goes beyond that")
    return lags


def sides(lags: range) -> list[range]:
    """Split a window into its lags from zero upwards and its leads from -1 downwards."""
    both = range(max(lags.start, 0), lags.stop), range(min(lags.stop, 0) - 1, lags.start - 1, -1)
    return [side for side in both if side]
