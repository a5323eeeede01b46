"""A model's structure, with nothing left automatic, and the reading of its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..data.record import Track
from ..kernels.base import Kernel
from .knots import Knots
from .noise import Noise
from .prior import labels

MAX_LAGS = 20_000_000
LONG = 1500  # single lags of a response that reverberates
TRENDS = {"n": [], "c": ["const"], "ct": ["const", "trend"], "level": ["const"], "smooth": ["const", "trend"]}
INITIALS = ("auto", "nw", "pw", "est")
TRANSIENT = "transient"  # the name that initial="est" gives its kernel
Value = TypeVar("Value")


class Branch(NamedTuple):
    """One term of a response: a kernel over `length` lags from `delay` on.

    The other fields are those of its `Knots`. With no spacing it has a coefficient for every lag.
    """

    kernel: Kernel
    delay: int
    length: int
    spacing: float = 0.0
    offset: float = 1.0
    carrier: float = 0.0

    @property
    def knots(self) -> Knots | None:
        """Its knots, counted from its delay."""
        return Knots(self.length, self.spacing, self.offset, self.carrier) if self.spacing else None


class Past(NamedTuple):
    """What an input was before it was recorded: at its "first" or "last" value, its "mean" or "zero".

    `transient` multiplies the prior variance of the response to its departures from that. It is 0 for a plant at rest.
    """

    level: str
    transient: float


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
    branches : dict of tuple of Branch
        Terms whose sum is the response at lags from zero up. They take the place of its kernel and delay.
    pasts : dict of Past
        Where the data settled what initial="auto" would otherwise guess from the input.
    slope : bool
        Whether there is a linear trend, even if `trend` has none.
    shifts : tuple of float
        The times at which the level shifts.
    cycles : tuple of float
        The frequencies, in radians per step, of sinusoids in the disturbance.
    floor : float
        The least variance of the innovations, in the user's units.
    listed : dict of tuple of int
        The only lags of a window at which the response is not zero.
    own : str
        In the predictor form, the input that is the output's own past.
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
    branches: dict[str, tuple[Branch, ...]] = field(default_factory=dict)
    pasts: dict[str, Past] = field(default_factory=dict)
    slope: bool = False
    shifts: tuple[float, ...] = ()
    cycles: tuple[float, ...] = ()
    floor: float = 0.0
    listed: dict[str, tuple[int, ...]] = field(default_factory=dict)
    own: str = ""

    @property
    def inputs(self) -> list[str]:
        """The names of the user's inputs."""
        return [name for name in self.lags if name != self.own]

    @property
    def polynomial(self) -> list[str]:
        """The trend's flat effects. Integrated noise or input needs them too, for where it starts."""
        needed = max(len(TRENDS[self.trend]), self.noise.differences, bool(self.integrated), 2 * self.slope)
        return TRENDS["ct"][:needed]

    def onset(self, name: str) -> int:
        """Return the lag at which the last term of a response sets in."""
        if name in self.branches:
            return max(branch.delay for branch in self.branches[name])
        return self.lags[name][0] + self.delays.get(name, 0)

    def reverberates(self, name: str = "") -> bool:
        """Return whether the choice for an input, or for any, was a coefficient for each of thousands of lags."""
        terms = (term for each, own in self.branches.items() if name in ("", each) for term in own)
        return any(not term.spacing and term.length >= LONG for term in terms)

    def reach(self, name: str) -> range:
        """Return all the lags at which an input acts. Its branches may run on past the window that is reported."""
        ends = [branch.delay + branch.length for branch in self.branches.get(name, ())]
        return range(self.lags[name].start, max([self.lags[name].stop, *ends]))

    def describe(self, name: str = "") -> str:
        """Return an input's prior in words, or with no name the disturbance."""
        if not name:
            parts = ["drift"] * (self.noise.walk > 0) + ["slope"] * self.slope + ["level shift"] * len(self.shifts)
            return " + ".join([str(self.noise), *parts, *(f"cycle({2 * np.pi / each:.4g})" for each in self.cycles)])
        first = max(self.lags[name].start, 0)
        terms = self.branches.get(name) or [Branch(self.kernels[name], first + self.delays.get(name, 0), 0)]
        return " + ".join(f"{each.kernel!r}{f' from lag {each.delay}' * (each.delay > first)}" for each in terms)

    def labels(self, name: str) -> list[str]:
        """Return what the parameters of each term of a response start with."""
        terms = [branch.kernel for branch in self.branches[name]] if name in self.branches else self.kernels[name].parts
        return labels(name, terms)


def choice(value: Any, allowed: Any, what: str) -> str:
    """Check that `value` is one of a few names."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def whole_number(value: Any, name: str, least: int = 1, most: float = np.inf) -> int:
    """Check that `value` is one, within bounds."""
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        allowed = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}")
    return int(value)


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
        raise ValueError(
            f"lags must be 'auto', a whole number n for 0..n, range(a, b) with a < b, or for FIR a list or a duration, "
            f"not {lags!r}"
        )
    if max(lags.stop, -lags.start) > MAX_LAGS:
        raise ValueError(f"lags stop at {MAX_LAGS:,} either side of zero, and {lags} goes beyond that")
    return lags


def split_listed(lags: Any, names: list[str]) -> tuple[Any, dict[str, tuple[int, ...]]]:
    """Return a `lags` setting with each list as the window around it, and the lists that leave lags out."""
    settings = {str(k): v for k, v in lags.items()} if isinstance(lags, Mapping) else dict.fromkeys(names, lags)
    listed: dict[str, tuple[int, ...]] = {}
    for name, setting in settings.items():
        if isinstance(setting, list | np.ndarray) or (isinstance(setting, range) and setting.step != 1):
            chosen = sorted(set(np.ravel(setting).tolist()))
            if not chosen or any(type(lag) is not int for lag in chosen):
                raise ValueError(f"lags must be whole numbers, and at least one, not {setting!r}")
            settings[name] = range(chosen[0], chosen[-1] + 1)
            listed |= {name: tuple(chosen)} if len(chosen) < len(settings[name]) else {}
    return settings, listed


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
