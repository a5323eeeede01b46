"""The hyperparameter vector, and the coordinates z in which it is searched."""

import math
from typing import NamedTuple

import numpy as np

from ..kalman.compiled import Array


class Parameter(NamedTuple):
    """A name, and bounds on z. The parameter is exp(z) if `log`, else z."""

    name: str
    lower: float
    upper: float
    log: bool = False
    step: float = 1e-3  # for differences

    @classmethod
    def between(cls, name: str, lower: float, upper: float) -> "Parameter":
        """Return a parameter with these bounds of its own, on a log scale if they are positive."""
        return cls(name, math.log(lower), math.log(upper), True) if lower > 0 else cls(name, lower, upper)


def levinson(partial: Array) -> tuple[Array, Array]:
    """Return the coefficients and autocovariances of the AR process with these partial autocorrelations.

    The innovations have unit variance.
    """
    coefficients: list = []
    correlations = [1.0]
    left = 1.0
    for value in partial.tolist():
        correlations.append(value * left + sum(a * r for a, r in zip(coefficients, correlations[::-1])))
        coefficients = [a - value * b for a, b in zip(coefficients, coefficients[::-1])] + [value]
        left *= 1 - value * value
    return np.array(coefficients, partial.dtype), np.array(correlations, partial.dtype) / left


def partial_autocorrelations(coefficients: Array) -> Array:
    """Invert `levinson`."""
    partial = np.empty_like(coefficients)
    for order in range(len(coefficients) - 1, -1, -1):
        partial[order] = value = coefficients[order]
        if not abs(value.real) < 1:
            raise ValueError("the noise parameters must describe a stationary and invertible process")
        coefficients = (coefficients[:order] + value * coefficients[:order][::-1]) / (1 - value**2)
    return partial


class Space:
    """All parameters. In the slices `ar` and `ma`, tanh(z) are partial autocorrelations."""

    def __init__(self, parameters: list[Parameter], ar: slice, ma: slice) -> None:
        self.names = [parameter.name for parameter in parameters]
        self.lower = np.array([parameter.lower for parameter in parameters])
        self.upper = np.array([parameter.upper for parameter in parameters])
        self.log = np.array([parameter.log for parameter in parameters], bool)
        self.steps = np.array([parameter.step for parameter in parameters])
        self.signed = [(where, sign) for where, sign in ((ar, 1), (ma, -1)) if where.stop > where.start]
        self.polynomials = [where for where, _ in self.signed]

    def separable(self, index: int) -> bool:
        """Return whether a parameter depends on its own coordinate alone."""
        return not any(where.start <= index < where.stop != where.start + 1 for where in self.polynomials)

    def parameter(self, index: int, value: float) -> float:
        """Return a separable parameter, given its own coordinate."""
        return self.to_params(value * np.eye(len(self.names))[index])[index]

    def to_params(self, z: Array) -> Array:
        """Return the parameters at `z`."""
        params = np.exp(z, where=self.log, out=z.copy())
        for where, sign in self.signed:
            params[where] = sign * levinson(np.tanh(z[where]))[0]
        return params

    def from_params(self, params: Array) -> Array:
        """Return the z of some parameters."""
        for name, value, log in zip(self.names, params, self.log):
            if not np.isfinite(value) or (log and value.real <= 0):
                raise ValueError(f"{name} must be {'positive and ' if log else ''}finite, not {value}")
        z = np.log(params, where=self.log, out=params.copy())
        for where, sign in self.signed:
            z[where] = np.arctanh(partial_autocorrelations(sign * params[where]))
        return z
