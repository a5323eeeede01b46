"""What every term of an `Additive` model offers.

A term has flat effects, and may have one of two things more: coefficients with a Markov prior, which
become columns of the regression; or a process along time, which the Kalman filter carries.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .. import kernels
from ..data.frame import Axis, Frame, series_of
from ..kalman.compiled import Array
from ..kernels.base import Kernel
from ..kernels.processes import FromKernel, Process, Walk
from .units import Unit

MAX_CELLS = 500_000_000  # of a regression matrix that is written out


class Columns(NamedTuple):
    """A term's part in some rows.

    Attributes
    ----------
    flat : ndarray, shape (rows, effects)
    basis : ndarray or sparse array, shape (rows, coefficients), optional
    loading : ndarray, optional
        What multiplies the process along time, if not 1; or with a column for each of its states, their weights.
    fresh : ndarray, optional
        Prior variance that the coefficients do not hold, over their mean prior variance.
    """

    flat: Array
    basis: Any = None
    loading: Array | None = None
    fresh: Array | None = None


class Term:
    """One part of the linear predictor. A model works on a copy, so a term can be used again."""

    timed = False  # whether it runs along the model's time
    centred = False  # whether it is shown about its mean over the rows
    size = 0  # its coefficients
    delay = 0  # how many of the first are zero
    variance_name = "ratio"  # of the parameter that sizes its processes
    origin = 0.0  # the log of that size at which one step adds about the noise's variance
    adaptive = 0  # the order of the walk of their log variance, if that changes in time

    def __init__(self, data: Any, name: str | None, default: str, **options: Any) -> None:
        self.options = options  # its other arguments, for saving
        label = getattr(data, "name", None)
        self.name = str(next(each for each in (name, label, default) if each is not None))
        self.column = None if data is None else self.name if label is None else str(label)
        self.data = None if data is None else series_of(data, self.name)
        self.effects: list[str] = []
        self.kernels: list[Kernel] = []
        self.processes: list[Process] = []

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    @property
    def series(self) -> dict[str, Any]:
        """The data that it was given, by the name of their column."""
        return {} if self.column is None else {self.column: self.data}

    @property
    def blocks(self) -> list[tuple[str, int, int]]:
        """The label, length and delay of each run of coefficients that has a prior of its own."""
        return [(self.name, self.size, self.delay)] * bool(self.kernels)

    def opened(self, frame: Frame) -> Self:
        """Return the copy that belongs to the model of `frame`."""
        return copy.copy(self)

    def read(self, frame: Frame) -> Any:
        """Return what the term needs to know of each row."""
        return np.broadcast_to(1.0, frame.length) if self.column is None else frame.numbers(self.column)

    def unknown(self, values: Any, strict: bool = False) -> Array:
        """Mark the rows that the term cannot give. If `strict`, refuse those that are not merely missing."""
        return np.asarray(pd.isna(values))

    def settle(self, values: Any, time: Axis) -> None:
        """Fix levels, knots and priors, given the rows that are fitted."""

    def columns(self, values: Any, positions: Array) -> Columns:
        """Return the term's part in rows with these values, at these positions in time."""
        raise NotImplementedError

    def units(self, basis: Any) -> Unit:
        """Return the unit of the basis in which the size of the prior is a mean variance."""
        return Unit(0.0, self.size**-0.5)

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        """Return the labels that the term is shown at, and the values that give it there."""
        raise NotImplementedError


def read_order(order: Any, kernel: Any) -> tuple[int, Kernel | None]:
    """Return the order of a random walk, or 0 and a kernel."""
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}; pass a kernel for any other prior")
    return (int(order), None) if kernel is None else (0, kernels.get(kernel))


def processes_along(order: int, kernel: Kernel | None, axis: Axis) -> list[Process]:
    """Return the priors that `read_order` stands for."""
    span = axis.read(axis.labels[-1:]).item()
    return [Walk(order, axis.lattice)] if kernel is None else [FromKernel(part, span) for part in kernel.parts]
