"""The unit in which a series is standardized."""

from typing import NamedTuple

from scipy.linalg import blas

from ..kalman.compiled import Array


class Unit(NamedTuple):
    """A series is stored as (value - centre) / scale."""

    centre: float
    scale: float

    @classmethod
    def of(cls, values: Array, centre: float) -> "Unit":
        """Return the unit in which `values` have a mean square of one about `centre`."""
        deviations = values - centre
        return cls(centre, blas.dnrm2(deviations) / len(values) ** 0.5)  # nrm2 cannot overflow

    def standardize(self, values: Array) -> Array:
        """Return `values` in this unit."""
        return (values - self.centre) / self.scale
