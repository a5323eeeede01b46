"""A model's structure, with nothing left automatic, and the reading of its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ..data.record import Track
from ..kernels.base import Kernel
from .noise import Noise

MAX_LAGS = 20_000_000
TRENDS = {"n": [], "c": ["const"], "ct": ["const", "trend"], "level": ["const"], "smooth": ["const", "trend"]}
INITIALS = ("auto", "nw", "pw", "est")
TRANSIENT = "transient"  # the name that initial="est" gives its kernel
Value = TypeVar("Value")


@dataclass(frozen=True)
class Specification:
    """What a model is. The dicts are keyed by input; `kernels` may also hold TRANSIENT.

    Attributes
    ----------
    delays : dict of int
        How many of the window's first lags are zero.
    settling : dict of int
        How many rows after the input's start are left out.
    integrated : dict of float
        Inputs whose running sum, about this level, drives the output.
    gap_costs : dict of Track
        By lag, the squared response over the most error variance that a gap in the input may add to a row.
    df : float
        The degrees of freedom of the innovations.
    """

    lags: dict[str, range]
    kernels: dict[str, Kernel]
    noise: Noise
    trend: str
    initial: str
    delays: dict[str, int] = field(default_factory=dict)
    settling: dict[str, int] = field(default_factory=dict)
    integrated: dict[str, float] = field(default_factory=dict)
    gap_costs: dict[str, Track] = field(default_factory=dict)
    df: float = np.inf

    @property
    def polynomial(self) -> list[str]:
        """The trend's flat effects. Integrated noise or input needs them too, for where it starts or drifts."""
        needed = max(len(TRENDS[self.trend]), self.noise.differences, 2 * bool(self.integrated))
        return TRENDS["ct"][:needed]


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


def read_seasons(seasonal: Any) -> tuple[float, ...]:
    """Return the periods that a `seasonal` setting means."""
    periods = [] if seasonal is None else np.ravel(seasonal).tolist()
    if not all(isinstance(period, int | float) and 2 <= period < np.inf for period in periods):
        raise ValueError(f"seasonal must be a period of at least 2 steps, or a list of them, not {seasonal!r}")
    return tuple(sorted(set(map(float, periods))))
