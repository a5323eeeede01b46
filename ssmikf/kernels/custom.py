"""A kernel from any SDE that the user writes down."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..kalman.chain import Chain, repeated
from ..kalman.compiled import Array
from .base import Hyper, SDEKernel
from .sde import SDE, discretize

_SCANNED = 40  # roughly the most points in the opening scan


class SSMi(SDEKernel):
    """The kernel (10) of ``dx = A x dt + B(t) dW``, ``x(0) ~ N(0, O)``, ``g = C x``.

    Each of `A`, `B`, `C`, `O` and `fade` is a constant, or a function whose arguments are named
    after the hyperparameters that it uses. `B` may also take ``t``, an array of times.

    Parameters
    ----------
    A : float, array_like of shape (p, p), or callable
    B : float, array_like of shape (p,) or (p, m), or callable
    C : float, array_like of shape (p,) or (outputs, p), or callable
        With several rows it is the joint prior of the responses of as many outputs (section 7). Its
        `chain`, `matrix` and `draw` then run through the outputs at lag 1, then at lag 2, and so on.
    O : float, array_like of shape (p,) or (p, p), or callable
        A number or a vector is the diagonal.
    params : dict, optional
        The bounds ``(lower, upper)`` of each hyperparameter. Positive ones are searched on a log scale.
    fade : float or callable
        `B` is multiplied by ``exp(-fade t)``. Giving an exponential decay here, and not inside
        `B`, makes long windows faster.
    frequency : str, optional
        A hyperparameter that is a frequency in radians per step, to be started from the data.
    name : str
    **values : float
        Hyperparameters to hold fixed.

    Examples
    --------
    >>> kernel = SSMi(
    ...     A=lambda beta: -beta,
    ...     B=lambda t, beta: np.exp(-beta * t) / (t + 1),
    ...     C=1,
    ...     params={"beta": (0.001, 5)},
    ... )
    >>> kernel.stability().status
    'stable'
    """

    output: int | None = None  # the row of C that `row` has picked

    def __init__(
        self,
        A: Any,
        B: Any,
        C: Any,
        O: Any = 0.0,
        *,
        params: Mapping[str, tuple[float, float]] | None = None,
        fade: Any = 0.0,
        frequency: str | None = None,
        name: str = "ssmi",
        **values: float,
    ) -> None:
        self.name = name
        self.frequency = frequency
        self.bounds = dict(params or {})
        for label, bounds in self.bounds.items():
            if label in ("t", "snr", "length", "size", "rng", "stepped"):
                raise ValueError(f"{label!r} is reserved; give the hyperparameter another name")
            if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
                raise ValueError(f"the bounds of {label!r} must be finite (lower, upper), not {bounds!r}")
        if frequency is not None and frequency not in self.bounds:
            raise ValueError(f"frequency names {frequency!r}, which is not in params")
        self._given = {"A": A, "B": B, "C": C, "O": O, "fade": fade}
        self._takes = {letter: self._arguments(letter) for letter in self._given}
        super().__init__(**values)
        self._check({h.name: h.grid[len(h.grid) // 2] if h.grid else h.upper for h in self.hypers(1)} | self.values)

    def hypers(self, length: int) -> list[Hyper]:
        count = min(max(round(_SCANNED ** (1 / max(len(self.bounds), 1))), 2), 9)
        hypers = []
        for name, (lower, upper) in self.bounds.items():
            grid = (np.geomspace if lower > 0 else np.linspace)(lower, upper, 2 * count + 1)[1::2].tolist()
            hypers.append(Hyper(name, lower, upper, [] if name == self.frequency else grid))
        return hypers

    def sde(self, **values: complex) -> SDE:
        drift = np.atleast_2d(self._value("A", values))
        states = len(drift)

        def diffusion(t: Array) -> Array:
            entries = self._value("B", values, t)
            return np.moveaxis(entries.reshape(states, -1, len(t)), -1, 0)

        start = self._value("O", values)
        fade = self._value("fade", values).item()
        rows = self._value("C", values).reshape(-1, states)
        return SDE(
            drift,
            diffusion if "t" in self._takes["B"] else self._value("B", values).reshape(states, -1),
            rows if self.outputs > 1 else rows[self.output or 0],
            start if start.ndim == 2 else start * np.eye(states),
            fade,
            max(-np.linalg.eigvals(drift.real).real.max(), 0.0) if fade else None,
        )

    def row(self, output: int) -> "SSMi":
        if self.outputs == 1:
            return self
        if output not in range(self.outputs):
            raise ValueError(f"kernel {self.name!r} has the rows 0 to {self.outputs - 1}, not {output!r}")
        return self._picking(output, 1)

    @property
    def whole(self) -> "SSMi":
        """The kernel of which this one is a `row`."""
        return self._picking(None, self._rows)

    def _picking(self, output: int | None, outputs: int) -> "SSMi":
        kernel = copy.copy(self)
        kernel.output = output
        kernel.outputs = outputs
        return kernel

    def build(self, length: int, stepped: bool, **values: Any) -> Chain:
        sde = self.sde(**values)
        if self.outputs == 1:
            return discretize(sde, length, stepped)
        # The state stands still while each row of C reads it.
        chain = discretize(sde._replace(C=np.ones(len(sde.A))), length, stepped)
        shape = length * self.outputs, *chain.initial.shape
        transition = np.broadcast_to(np.eye(chain.states, dtype=chain.initial.dtype), shape).copy()
        noise = np.zeros_like(transition)
        transition[self.outputs - 1 :: self.outputs] = repeated(chain.transition, length)
        noise[self.outputs - 1 :: self.outputs] = repeated(chain.noise, length)
        output = (chain.output[:, None] * sde.C).reshape(shape[:2])
        return Chain(transition, noise, chain.initial, output, len(output))

    def _arguments(self, letter: str) -> list[str]:
        if not callable(self._given[letter]):
            return []
        allowed = [*self.bounds, "t"] if letter == "B" else list(self.bounds)
        arguments = inspect.signature(self._given[letter]).parameters.values()
        for argument in arguments:
            if argument.name not in allowed and argument.default is argument.empty:
                raise ValueError(f"{letter} takes {argument.name!r}, but may take only {allowed}")
        return [argument.name for argument in arguments if argument.name in allowed]

    def _value(self, letter: str, values: Mapping[str, complex], t: Array | None = None) -> Array:
        """Evaluate one matrix. A user's function may not be analytic, so a complex step is passed on by differences."""
        given = self._given[letter]
        takes = self._takes[letter]
        real = {name: values[name].real for name in takes if name != "t"}
        function: Callable[..., Any] = given if callable(given) else lambda: given

        def at(**moved: float) -> Array:
            if t is None:
                return np.asarray(function(**real | moved), float)
            return _over_times(function(t=t, **real | moved), t)

        out = at()
        for name, value in real.items():
            if values[name].imag:
                lower, upper = self.bounds[name]
                step = 1e-5 * (value if lower > 0 else (upper - lower) / 10)
                left = max(value - step, min(lower, value))
                right = min(value + step, max(upper, value))
                out = out + 1j * values[name].imag * (at(**{name: right}) - at(**{name: left})) / (right - left)
        return out

    def _check(self, values: dict[str, float]) -> None:
        drift = np.atleast_2d(self._value("A", values))
        t = np.linspace(0, 3, 7)
        states = len(drift)
        try:
            diffusion = self._value("B", values, t)[..., 0] if "t" in self._takes["B"] else self._value("B", values)
        except (TypeError, ValueError) as error:
            raise ValueError(f"B must work on an array of times, as NumPy's functions do: {error}") from error
        output = self._value("C", values)
        start = self._value("O", values)
        for letter, matrix, fits in [
            ("A", drift, drift.shape == (states, states)),
            ("B", diffusion, diffusion.ndim <= 2 and len(np.atleast_1d(diffusion)) == states),
            ("C", output, output.size == states or output.shape[1:] == (states,)),
            ("O", start, start.shape in [(), (states,), (states, states)]),
        ]:
            if not fits:
                raise ValueError(f"{letter} has shape {matrix.shape}, which does not suit {states} states")
            if not np.isfinite(matrix).all():
                raise ValueError(f"{letter} is not finite at {values}")
        self.outputs = self._rows = output.size // states
        start = self.sde(**values).O
        if not np.allclose(start, start.T) or np.linalg.eigvalsh(start)[0] < -1e-12 * np.abs(start).max():
            raise ValueError("O must be symmetric and positive semidefinite")
        if not all(self.row(output).matrix(states + 4, **values).any() for output in range(self.outputs)):
            raise ValueError("this kernel is zero: neither B nor O reaches the output C x")


def _over_times(entries: Any, t: Array) -> Array:
    """Stack nested lists, whose entries are numbers or arrays over `t`, with time last."""
    if isinstance(entries, list | tuple):
        return np.stack([_over_times(entry, t) for entry in entries])
    array = np.asarray(entries, float)
    return array if array.shape[-1:] == t.shape else np.repeat(array[..., None], len(t), -1)
