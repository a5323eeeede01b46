"""Fahrmeir's general model (1)-(2), as a term:

    η(t) gets design(t) . β(t),        β(t + 1) = transition β(t) + ξ(t),        ξ(t) ~ N(0, ratio σ² shocks)

β at the first time is N(0, ratio σ² start). A diffuse state starts at zero, and has a flat effect for where it starts.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from ..data.frame import Axis, Frame, same_series, series_of
from ..kalman.chain import Chain, thin
from ..kalman.compiled import Array
from ..kernels.processes import Process
from .specification import choice
from .term import Columns
from .timed import Timed, require_lattice, whole_steps

_UNIT_CIRCLE = 1 + 1e-3  # repeated eigenvalues of 1 are computed about this badly


@dataclass(frozen=True)
class _Markov(Process):
    """`chain` holds one step, and starts at position 0."""

    chain: Chain

    def at(self, positions: Array, **values: Any) -> Chain:
        steps = np.rint(positions).astype(np.int64)
        lead = thin(self.chain, steps[:1], self.chain.initial)
        initial = lead.transition[0] @ lead.initial @ lead.transition[0].T + lead.noise[0]
        return thin(self.chain, np.diff(steps), initial)._replace(initial=initial)


class StateSpace(Timed):
    """States that follow a transition of your own, one step of the model's time at a time.

    Parameters
    ----------
    transition : array_like, shape (p, p)
    design : sequence of length p, or a table with p columns
        What multiplies each state: a number, or a series with a value for each row.
    shocks : array_like, shape (p, p) or (p,), optional
        The covariance or the variances of one step's shocks, up to the factor ``ratio`` times the
        noise variance. By default the identity.
    start : "diffuse", "stationary" or array_like
        The covariance of the first state, in the same form and unit. An infinite variance makes that state diffuse.
    name : str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(5, 0.1, 100)
    >>> res = Additive(y, [StateSpace([[1.0]], [1.0], name="level")], constant=False).fit()
    >>> round(res.get_term("level").estimate[-1].item(), 1)
    5.0
    """

    def __init__(
        self, transition: Any, design: Any, shocks: Any = None, start: Any = "diffuse", *, name: str = "states"
    ) -> None:
        self.transition = np.atleast_2d(np.array(transition, float))
        count = len(self.transition)
        if self.transition.shape != (count, count) or not np.isfinite(self.transition).all():
            raise ValueError(
                f"transition must be a square matrix of finite numbers, not of shape {np.shape(transition)}"
            )
        radius = np.abs(np.linalg.eigvals(self.transition)).max()
        if radius > _UNIT_CIRCLE:
            raise ValueError(f"transition has an eigenvalue of size {radius:.4g}, so the states would explode")
        self.shocks = _covariance(np.ones(count) if shocks is None else shocks, count, "shocks")
        if isinstance(start, str) and choice(start, ("diffuse", "stationary"), "start") == "stationary":
            if radius > 1 - 1e-9:
                raise ValueError("start='stationary' needs a transition whose eigenvalues lie inside the unit circle")
            start = linalg.solve_discrete_lyapunov(self.transition, self.shocks)
        start = np.full(count, np.inf) if isinstance(start, str) else np.array(start, float)
        self.start = _covariance(np.where(start == np.inf, 0.0, start), count, "start")
        self.diffuse = np.flatnonzero((start.diagonal() if start.ndim == 2 else np.ravel(start)) == np.inf)
        self.design, self._series = _read_design(design, count, name)
        saved = {
            "transition": self.transition,
            "design": self.design,
            "shocks": self.shocks,
            "start": np.atleast_1d(start),
        }
        super().__init__(None, name, name, **saved)
        self.effects = [f"{name}.start{k}" for k in self.diffuse]

    @property
    def series(self) -> dict[str, Any]:
        return self._series

    def read(self, frame: Frame) -> Array:
        entries = (
            frame.numbers(each) if isinstance(each, str) else np.full(frame.length, each) for each in self.design
        )
        return np.column_stack(list(entries))

    def unknown(self, values: Array, strict: bool = False) -> Array:
        return np.asarray(np.isnan(values).any(axis=1))

    def settle(self, values: Array, time: Axis) -> None:
        require_lattice(time, "a transition counts")
        self.time = time
        # The states are in the user's units, so the search for `ratio` centres on where they matter.
        reached = self.shocks + self.start
        for _ in self.transition[1:]:
            reached = self.shocks + self.start + self.transition @ reached @ self.transition.T
        variance = np.einsum("ti,ij,tj->", values, reached, values) / len(values)
        if not variance > 0:
            raise ValueError(f"no shock of {self.name!r} reaches the outcome through its design")
        self.origin = -math.log(variance)
        typical = np.sqrt(np.mean(values**2, axis=0))[None]
        self.processes = [_Markov(Chain(self.transition[None], self.shocks[None], self.start, typical, 1))]

    def columns(self, values: Array, positions: Array) -> Columns:
        steps = whole_steps(positions, self.name)
        if (steps < 0).any():
            raise ValueError(f"{self.name!r} starts at the model's first time, and says nothing earlier")
        carried = values.copy()  # design(t) transition^t, by repeated squaring
        power = self.transition
        for bit in range(int(steps.max(initial=0)).bit_length()):
            use = (steps >> bit) & 1 == 1
            carried[use] = carried[use] @ power
            power = power @ power
        return Columns(carried[:, self.diffuse], loading=values)

    def shown(self, at: Any, state: int = 0) -> tuple[pd.Index, Any]:
        if state not in range(len(self.design)):
            raise ValueError(f"{self.name!r} has the states 0 to {len(self.design) - 1}, not {state!r}")
        labels = super().shown(at)[0]
        return labels, np.tile(np.eye(len(self.design))[state], (len(labels), 1))


def _covariance(given: Any, count: int, name: str) -> Array:
    matrix = np.atleast_1d(np.array(given, float))
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    if matrix.shape != (count, count) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be {count} finite variances, or a covariance matrix of that size")
    sd = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    correlation = matrix / sd / sd[:, None]
    if not np.allclose(correlation, correlation.T, atol=1e-8) or np.linalg.eigvalsh(correlation)[0] < -1e-8:
        raise ValueError(f"{name} must be symmetric and positive semidefinite")
    return (matrix + matrix.T) / 2


def _read_design(design: Any, count: int, name: str) -> tuple[list[float | str], dict[str, Any]]:
    """Return a number or the name of a column for each state, and the series by those names."""
    if isinstance(design, pd.DataFrame):
        design = [column.rename(str(label)) for label, column in design.items()]
    elif isinstance(design, np.ndarray) and design.ndim == 2:
        design = list(design.T)
    if not isinstance(design, list | tuple | np.ndarray) or len(design) != count:
        raise ValueError(f"design must have an entry for each of the {count} states: a number or a series")
    entries: list[float | str] = []
    series: dict[str, Any] = {}
    for k, entry in enumerate(design):
        if isinstance(entry, str):  # as a saved model has it
            entries.append(entry)
            series[entry] = None
        elif np.ndim(entry) == 0:
            entries.append(float(entry))
        else:
            label = str(getattr(entry, "name", None) or f"{name}{k}")
            if label in series and not same_series(series[label], entry):
                raise ValueError(f"the design of {name!r} has two different series named {label!r}")
            entries.append(label)
            series[label] = series_of(entry, label)
    return entries, series
